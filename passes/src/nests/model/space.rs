//! The iteration space: the loops of a nest with affine bounds, its parameters, and what is assumed of them.

use super::bounds::Reader;
use crate::analysis::dependence::system::{Linear, Solver, System};
use crate::analysis::scev::{Atom, Comparison, Expr, Scev, Sign, Term};
use crate::loops::guard::Predicate;
use crate::loops::site::{Site, Verdict, require};
use crate::nests::tree::For;
use hopt_ir::analysis::Loop;
use hopt_ir::{Function, IntPredicate, Opcode, Value};

const MAX_DEPTH: usize = 7;
const MAX_LOOPS: usize = 24;
const MAX_PARAMETERS: usize = 24;
/// Coefficients of bounds stay below this, and those of subscripts below its square, so that no form overflows.
pub(super) const MAX_COEFFICIENT: u64 = 1 << 14;
/// The bits that a counter may fill, and those of an offset into an array.
const COUNTER_BITS: i32 = 36;
pub(super) const OFFSET_BITS: i32 = 58;
/// The bits that the guard may allow each symbol, in order of preference.
const SYMBOL_BITS: [i32; 5] = [28, 24, 17, 13, 10];

/// A loop of the source. Its counter rises by one from `first`, while `stride` times it is at most `last`.
#[derive(Debug)]
pub(crate) struct SourceLoop {
    pub(crate) view: For,
    pub(crate) lp: Loop,
    /// The loops around it, and itself.
    pub(crate) path: Vec<usize>,
    pub(crate) first: Expr,
    pub(crate) last: Expr,
    stride: i64,
    /// The lower and the upper bound, as rows that are at least zero.
    pub(crate) bounds: [Linear; 2],
}

/// In its expressions, `Atom::Iteration` stands for the counter of a loop, which need not start at zero.
#[derive(Debug)]
pub(crate) struct Space {
    /// Each before those inside it.
    pub(crate) loops: Vec<SourceLoop>,
    /// The depth of the deepest statement.
    pub(crate) depth: usize,
    /// Products of symbols.
    pub(crate) parameters: Vec<Expr>,
    /// Rows over the parameters that are at least zero.
    pub(crate) context: Vec<Linear>,
    /// The invariants that the guard keeps small.
    pub(crate) symbols: Vec<Atom>,
    assumed: Vec<Expr>,
    /// Values whose signed and unsigned readings are taken to agree.
    wide: Vec<Value>,
}

impl Space {
    pub(super) fn new(func: &Function, site: Site<'_>, scev: &Scev<'_>, solver: &Solver) -> Verdict<Self> {
        let loops = site.loops;
        let deepest = site.blocks().iter().map(|&block| loops.block_depth(block)).max().unwrap_or(0);
        let depth = (deepest + 1 - loops.depth(site.lp)) as usize;
        require(depth <= MAX_DEPTH, "the nest is too deep")?;
        let [parameters, assumed] = [Vec::new(), Vec::new()];
        let (context, symbols, wide) = Default::default();
        let mut space = Self { loops: Vec::new(), depth, parameters, context, symbols, assumed, wide };
        let mut pending = vec![(loops.op(site.lp).ok_or("it is no `for`")?, Vec::new())];
        while let Some((op, mut path)) = pending.pop() {
            let view = For::of(func, op).ok_or("its branches are not structured")?;
            let lp = loops.headed_by(view.body).ok_or("it was made in this round")?;
            require(space.loops.len() < MAX_LOOPS, "the nest has too many loops")?;
            let mut reader = Reader { space: &mut space, func, scev, solver, root: site.lp, path: &path };
            let (first, last, stride, bounds) = reader.range(view, lp).ok_or("a loop's bounds are not affine")?;
            path.push(space.loops.len());
            let inner = view.ops(func).into_iter().rev().filter(|&op| func.opcode(op) == Opcode::For);
            pending.extend(inner.map(|op| (op, path.clone())));
            space.loops.push(SourceLoop { view, lp, path, first, last, stride, bounds });
        }
        Ok(space)
    }

    /// The number of variables that the model itself uses.
    pub(crate) fn width(&self) -> usize {
        self.depth + self.parameters.len()
    }

    pub(crate) fn is_parameter(&self, variable: usize) -> bool {
        (self.depth..self.width()).contains(&variable)
    }

    pub(crate) fn depth_of(&self, source: usize) -> usize {
        self.loops[source].path.len() - 1
    }

    pub(crate) fn is_innermost(&self, source: usize) -> bool {
        self.loops.get(source + 1).is_none_or(|next| !next.path.contains(&source))
    }

    /// The context, and the bounds of the loops of `path`.
    pub(crate) fn domain(&self, path: &[usize]) -> Vec<Linear> {
        self.context.iter().chain(path.iter().flat_map(|&source| &self.loops[source].bounds)).cloned().collect()
    }

    /// An expression of scalar evolution in terms of the counters.
    pub(super) fn in_counters(&self, expr: &Expr) -> Expr {
        expr.substitute(&|atom| {
            let source = self.loops.iter().find(|source| *atom == Atom::Iteration(source.lp))?;
            Some(&Expr::from(atom.clone()) - &source.first)
        })
    }

    /// `expr` with each integer of 32 bits read as signed. The guard sees to it that none of them is negative.
    pub(super) fn signed(&mut self, func: &Function, expr: &Expr) -> Expr {
        for atom in expr.atoms() {
            if let Atom::Value(value, Sign::Unsigned) = *atom
                && func.ty(value).bits() >= 32
                && !self.wide.contains(&value)
            {
                self.wide.push(value);
                self.add_symbol(&Atom::Value(value, Sign::Signed));
            }
        }
        expr.substitute(&|atom| match *atom {
            Atom::Value(value, _) if self.wide.contains(&value) => Some(Atom::Value(value, Sign::Signed).into()),
            _ => Some(atom.clone().into()),
        })
    }

    pub(super) fn add_symbol(&mut self, atom: &Atom) {
        if !self.symbols.contains(atom) && !matches!(atom, Atom::Iteration(_)) {
            self.symbols.push(atom.clone());
        }
    }

    /// The depth of the loop of `path` that `atom` is the counter of.
    pub(crate) fn counter(&self, atom: &Atom, path: &[usize]) -> Option<usize> {
        path.iter().position(|&source| *atom == Atom::Iteration(self.loops[source].lp))
    }

    /// `expr`, whose atoms are counters of `path` or invariant, as a linear form. New parameters are added.
    pub(super) fn linear(&mut self, expr: &Expr, path: &[usize]) -> Option<Linear> {
        (expr.offset().unsigned_abs() < 1 << COUNTER_BITS).then_some(())?;
        let mut form = Linear::constant(expr.offset().into());
        for Term { atoms, coefficient } in expr.terms() {
            (coefficient.unsigned_abs() < MAX_COEFFICIENT * MAX_COEFFICIENT).then_some(())?;
            let variable = match &atoms[..] {
                [atom @ Atom::Iteration(_)] => self.counter(atom, path)?,
                _ if atoms.iter().any(|atom| matches!(atom, Atom::Iteration(_))) => return None,
                _ => self.parameter(Expr::sum([Term { atoms: atoms.clone(), coefficient: 1 }], 0))?,
            };
            form.add_term(variable, *coefficient);
        }
        Some(form)
    }

    fn parameter(&mut self, product: Expr) -> Option<usize> {
        if let Some(position) = self.parameters.iter().position(|known| *known == product) {
            return Some(self.depth + position);
        }
        (self.parameters.len() < MAX_PARAMETERS).then_some(())?;
        product.atoms().for_each(|atom| self.add_symbol(atom));
        self.context.push(Linear::variable(self.width()));
        self.parameters.push(product);
        Some(self.width() - 1)
    }

    /// An invariant that `expr` does not exceed in the loops of `path`, if each step has a known sign.
    pub(crate) fn highest(&self, expr: &Expr, path: &[usize]) -> Option<Expr> {
        path.iter().rev().try_fold(expr.clone(), |expr, &source| {
            let SourceLoop { lp, first, last, stride, .. } = &self.loops[source];
            let (rest, step) = expr.split(&Atom::Iteration(*lp));
            let end = if self.is_never_negative(&step) {
                &step.divided_exactly(*stride).unwrap_or(step) * last
            } else {
                self.is_never_negative(&-&step).then(|| &step * first)?
            };
            Some(&rest + &end)
        })
    }

    pub(super) fn lowest(&self, expr: &Expr, path: &[usize]) -> Option<Expr> {
        Some(-&self.highest(&-expr, path)?)
    }

    fn is_never_negative(&self, step: &Expr) -> bool {
        let is_assumed = |assumed: &Expr| assumed == step;
        !step.any_atom(&|atom| matches!(atom, Atom::Iteration(_)))
            && (step.offset() >= 0 && step.terms().iter().all(|term| term.coefficient > 0)
                || self.assumed.iter().any(is_assumed))
    }

    /// Has the guard check that the invariant `expr` is not negative.
    pub(super) fn assume(&mut self, expr: Expr) {
        if !self.is_never_negative(&expr) {
            expr.atoms().for_each(|atom| self.add_symbol(atom));
            self.assumed.push(expr);
        }
    }

    /// How much has been assumed so far.
    pub(super) fn assumptions(&self) -> [usize; 4] {
        [self.parameters.len(), self.context.len(), self.symbols.len(), self.assumed.len()]
    }

    /// Forgets what has been assumed since [`Self::assumptions`] gave these numbers.
    pub(super) fn retract(&mut self, [parameters, context, symbols, assumed]: [usize; 4]) {
        self.parameters.truncate(parameters);
        self.context.truncate(context);
        self.symbols.truncate(symbols);
        self.assumed.truncate(assumed);
    }

    /// Whether none of `exprs` is negative in the loops of `path`.
    pub(super) fn proves(&mut self, exprs: &[Expr], path: &[usize], solver: &Solver) -> bool {
        exprs.iter().all(|expr| self.linear(expr, path).is_some_and(|form| solver.implies(&self.domain(path), &form)))
    }

    /// Makes sure that none of `exprs` is negative in the loops of `path`, unless only trivial nests would pass the check.
    pub(super) fn ensure(&mut self, exprs: &[Expr], path: &[usize], solver: &Solver) -> Option<()> {
        let (mut needed, mut rows) = (Vec::new(), Vec::new());
        for expr in exprs {
            if !self.proves(std::slice::from_ref(expr), path, solver) {
                needed.push(self.lowest(expr, path)?);
                rows.push(self.linear(needed.last()?, path)?);
            }
        }
        let past_the_first = path.iter().map(|&source| &self.loops[source].bounds[0] + -1);
        let witness = System([self.domain(path), rows.clone(), past_the_first.collect()].concat());
        (rows.is_empty() || !solver.is_empty(witness)).then_some(())?;
        self.context.extend(rows);
        needed.into_iter().for_each(|expr| self.assume(expr));
        Some(())
    }

    /// The checks of the symbols, under which neither a counter nor one of `offsets` wraps.
    pub(super) fn predicates(&self, offsets: &[Expr]) -> Verdict<Vec<Predicate>> {
        let fits = |&bits: &i32| {
            let is_within = |expr: &Expr, limit| self.magnitude(expr, 2f64.powi(bits)) < 2f64.powi(limit);
            let mut bounds = self.loops.iter().flat_map(|source| [&source.first, &source.last]);
            bounds.all(|bound| is_within(bound, COUNTER_BITS))
                && offsets.iter().chain(&self.assumed).all(|offset| is_within(offset, OFFSET_BITS))
        };
        let bits = SYMBOL_BITS.into_iter().find(fits).ok_or("its subscripts may wrap")?;
        let small = self.symbols.iter().map(|symbol| Comparison::new(symbol.clone(), IntPredicate::Ult, 1 << bits));
        let assumed = self.assumed.iter().map(|expr| Comparison::new(expr.clone(), IntPredicate::Sge, 0));
        Ok(small.chain(assumed).map(Predicate::Compare).collect())
    }

    fn magnitude(&self, expr: &Expr, symbol: f64) -> f64 {
        let of_atom = |atom: &Atom| match self.loops.iter().find(|source| *atom == Atom::Iteration(source.lp)) {
            Some(source) => self.magnitude(&source.first, symbol).max(self.magnitude(&source.last, symbol)).max(1.0),
            None => symbol,
        };
        let of_term = |term: &Term| (term.coefficient as f64).abs() * term.atoms.iter().map(of_atom).product::<f64>();
        expr.terms().iter().map(of_term).sum::<f64>() + (expr.offset() as f64).abs()
    }
}
