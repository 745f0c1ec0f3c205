//! Scalar evolution: integers and addresses as polynomials in the iteration numbers of loops.
//!
//! All arithmetic is in 64 bits. A narrower value is described by its signed or its unsigned
//! extension, and an extension is pushed through an operation only by that operation's own `nsw`
//! or `nuw`. So each answer means *the value is poison, or it equals this expression*. No flag is
//! kept in an expression, and none can leak to code that is built from one.
//!
//! An analysis has a scope, which is one loop. Induction variables of loops outside the scope are
//! plain unknowns, so whatever is invariant in the scope can be computed in front of it.

mod expand;
mod expr;
mod facts;
mod show;
mod sweep;
#[cfg(test)]
mod tests;
mod trip_count;

pub(crate) use expand::Expander;
pub(crate) use expr::{Affine, Atom, Comparison, Expr, Sign, Term};
pub(crate) use facts::Facts;
pub(crate) use trip_count::TripCount;

use hopt_ir::analysis::{Carried, Dominators, Loop, Loops};
use hopt_ir::{Attr, Block, Edge, Flags, Function, Op, Opcode, Type, Value, ValueDef};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::hash::Hash;

/// Operands are followed this deep; beyond it a value is an unknown.
const MAX_DEPTH: u32 = 80;
/// A larger polynomial becomes an unknown.
const MAX_ATOMS: usize = 24;

/// Which extension is wanted; none when only the value's own bits matter.
type View = Option<Sign>;

/// The evolution of the values in and before one loop. It works on natural loops and on `for`.
pub(crate) struct Scev<'a> {
    pub(super) func: &'a Function,
    pub(super) loops: &'a Loops,
    pub(super) dominators: &'a Dominators,
    pub(super) scope: Loop,
    assumed_invariant: Vec<Value>,
    opaque_invariants: bool,
    known: RefCell<FxHashMap<(Value, View), Expr>>,
    facts: RefCell<FxHashMap<Block, Facts<'a>>>,
    exit_counts: RefCell<FxHashMap<(Loop, Edge), Option<TripCount>>>,
    depth: Cell<u32>,
}

/// One link of the chain from an induction variable to its next value: `amount * scale` is added.
pub(crate) struct Increment {
    pub(crate) op: Op,
    pub(crate) amount: Value,
    pub(crate) scale: i64,
}

/// Whether values of this type are analysed.
pub(crate) fn is_analysed(ty: Type) -> bool {
    (ty.is_int() || ty.is_ptr()) && ty.bits() <= 64
}

/// The entry of `table` for `key`, which `compute` gives the first time.
fn remembered<K: Eq + Hash, V: Clone>(table: &RefCell<FxHashMap<K, V>>, key: K, compute: impl FnOnce() -> V) -> V {
    if let Some(known) = table.borrow().get(&key) {
        return known.clone();
    }
    let value = compute();
    table.borrow_mut().insert(key, value.clone());
    value
}

fn no_wrap_flag(sign: Sign) -> Flags {
    if sign == Sign::Signed { Flags::NSW } else { Flags::NUW }
}

impl<'a> Scev<'a> {
    pub(crate) fn new(func: &'a Function, loops: &'a Loops, dominators: &'a Dominators, scope: Loop) -> Self {
        Self {
            func,
            loops,
            dominators,
            scope,
            assumed_invariant: Vec::new(),
            opaque_invariants: false,
            known: RefCell::default(),
            facts: RefCell::default(),
            exit_counts: RefCell::default(),
            depth: Cell::new(0),
        }
    }

    /// Treats these values of the loop as invariant. The caller makes that true.
    pub(crate) fn assuming_invariant(self, assumed_invariant: Vec<Value>) -> Self {
        Self { assumed_invariant, ..self }
    }

    /// Looks into values from outside the scope only for constant offsets and extensions, so that expansions reuse them.
    pub(crate) fn with_opaque_invariants(self) -> Self {
        Self { opaque_invariants: true, ..self }
    }

    /// An expression whose low bits are `value`. For an address or an `i64`, that is all of it.
    pub(crate) fn of(&self, value: Value) -> Expr {
        self.view(value, None)
    }

    /// `value`, extended to 64 bits.
    pub(crate) fn extended(&self, value: Value, sign: Sign) -> Expr {
        self.view(value, Some(sign))
    }

    /// Whether `expr` is the same throughout one run of `lp`.
    pub(crate) fn is_invariant(&self, expr: &Expr, lp: Loop) -> bool {
        !expr.any_atom(&|atom| match *atom {
            Atom::Value(value, _) => {
                !self.loops.is_invariant(self.func, lp, value) && !self.assumed_invariant.contains(&value)
            }
            Atom::Iteration(inner) => self.loops.encloses(lp, inner),
            _ => false,
        })
    }

    /// `expr` as a start and a step, if it changes by the same amount in each iteration of `lp`.
    pub(crate) fn affine(&self, expr: &Expr, lp: Loop) -> Option<Affine> {
        let (start, step) = expr.split(&Atom::Iteration(lp));
        (self.is_invariant(&start, lp) && self.is_invariant(&step, lp)).then_some(Affine { start, step })
    }

    /// [`Self::affine`] of [`Self::of`], for a value of any type.
    pub(crate) fn affine_value(&self, value: Value, lp: Loop) -> Option<Affine> {
        is_analysed(self.func.ty(value))
            .then(|| self.affine(&self.seen_from(self.loops.header(lp), value, None), lp))?
    }

    fn view(&self, value: Value, view: View) -> Expr {
        let ty = self.func.ty(value);
        let view = view.filter(|_| ty.bits() < 64);
        let sign = view.unwrap_or(Sign::Signed);
        if let Some(bits) = self.func.as_bits(value).filter(|_| ty.is_int()) {
            return sign.extend(bits as i64, ty.bits().min(64)).into();
        }
        if let Some(known) = self.known.borrow().get(&(value, view)) {
            return known.clone();
        }
        let unknown = Expr::from(Atom::Value(value, sign));
        if self.depth.get() == MAX_DEPTH || !is_analysed(ty) {
            return unknown;
        }
        // A cycle that leads back here finds the unknown, which is never invariant.
        self.known.borrow_mut().insert((value, view), unknown.clone());
        self.depth.update(|depth| depth + 1);
        let expr = self.analyse(value, view).filter(|expr| expr.atoms().count() <= MAX_ATOMS).unwrap_or(unknown);
        self.depth.update(|depth| depth - 1);
        self.known.borrow_mut().insert((value, view), expr.clone());
        expr
    }

    /// `value` as an operand in `block`. What a finished loop left behind is an unknown.
    pub(crate) fn seen_from(&self, block: Block, value: Value, view: View) -> Expr {
        let home = self.func.def_block(value).and_then(|home| self.loops.loop_of(home));
        if home.is_some_and(|home| !self.loops.contains(home, block)) {
            return Atom::Value(value, view.filter(|_| self.func.ty(value).bits() < 64).unwrap_or(Sign::Signed)).into();
        }
        self.view(value, view)
    }

    fn analyse(&self, value: Value, view: View) -> Option<Expr> {
        match self.func.def(value) {
            ValueDef::Result(op) if self.func.is_phi(op) => self.recurrence(value, self.func.block_of(op), view),
            ValueDef::Result(op) if self.is_opaque(op) => None,
            ValueDef::Result(op) => self.operation(op, view),
            ValueDef::Argument(block) => self.recurrence(value, block, view),
            ValueDef::Constant(_) => {
                let (symbol, offset) = self.func.as_address(value)?;
                Some(&Expr::from(Atom::Value(self.func.existing_address(symbol, 0)?, Sign::Signed)) + offset)
            }
            ValueDef::Placeholder => None,
        }
    }

    fn is_opaque(&self, op: Op) -> bool {
        let func = self.func;
        let adds_constant =
            || matches!(func.opcode(op), Opcode::Add | Opcode::PtrAdd) && func.as_int(func.operand(op, 1)).is_some();
        self.opaque_invariants
            && !self.loops.contains(self.scope, func.block_of(op))
            && !adds_constant()
            && !matches!(func.opcode(op), Opcode::SExt | Opcode::ZExt)
    }

    fn operation(&self, op: Op, view: View) -> Option<Expr> {
        let (func, flags) = (self.func, self.func.flags(op));
        let operand = |index, view| self.seen_from(func.block_of(op), func.operand(op, index), view);
        let exact = view.is_none_or(|sign| flags.contains(no_wrap_flag(sign)));
        Some(match func.opcode(op) {
            Opcode::Add if exact => &operand(0, view) + &operand(1, view),
            Opcode::Or if flags.contains(Flags::DISJOINT) => &operand(0, view) + &operand(1, view),
            Opcode::Sub if exact => &operand(0, view) - &operand(1, view),
            Opcode::Mul if exact => &operand(0, view) * &operand(1, view),
            Opcode::Shl if exact => {
                let amount = func.as_bits(func.operand(op, 1)).filter(|&amount| amount < 64)?;
                &operand(0, view) * (1 << amount)
            }
            Opcode::Xor if view != Some(Sign::Unsigned) && func.as_int(func.operand(op, 1)) == Some(-1) => {
                &-&operand(0, view) + -1
            }
            Opcode::PtrAdd => {
                let Attr::Scale(scale) = *func.attr(op) else { return None };
                &operand(0, None) + &(&operand(1, None) * scale)
            }
            Opcode::Trunc if exact && is_analysed(func.ty(func.operand(op, 0))) => operand(0, view),
            Opcode::SExt if view != Some(Sign::Unsigned) => operand(0, Some(Sign::Signed)),
            Opcode::ZExt if flags.contains(Flags::NNEG) => operand(0, Some(Sign::Signed)),
            Opcode::ZExt => operand(0, Some(Sign::Unsigned)),
            _ if self.loops.op(self.scope).is_some() => self.bound_operation(op)?,
            _ => return None,
        })
    }

    /// Reads back the operations that the count of a raised loop was expanded to.
    fn bound_operation(&self, op: Op) -> Option<Expr> {
        let func = self.func;
        (func.results(op).len() == 1 && func.ty(func.result(op)) == Type::I64).then_some(())?;
        let operand = |index| self.seen_from(func.block_of(op), func.operand(op, index), None);
        Some(match func.opcode(op) {
            Opcode::SMax => operand(0).greater(Sign::Signed, operand(1)),
            Opcode::UMax => operand(0).greater(Sign::Unsigned, operand(1)),
            Opcode::SMin => operand(0).lesser(Sign::Signed, operand(1)),
            Opcode::UMin => operand(0).lesser(Sign::Unsigned, operand(1)),
            Opcode::UDiv if func.as_int(func.operand(op, 1))? > 0 => operand(0).quotient(operand(1)),
            _ => return None,
        })
    }

    fn recurrence(&self, value: Value, header: Block, view: View) -> Option<Expr> {
        let lp = self.loops.headed_by(header).filter(|&lp| self.loops.encloses(self.scope, lp))?;
        let operand = |value| self.seen_from(header, value, view);
        let (initial, step) = match self.loops.op(lp) {
            Some(op) if self.func.opcode(op) == Opcode::For && self.func.block_args(header)[0] == value => {
                let [lower, _, step] = *self.func.operands(op).first_chunk()?;
                (view != Some(Sign::Unsigned)).then(|| (lower, operand(step)))?
            }
            _ => {
                let carried = self.carried(value, lp)?;
                let mut step = Expr::default();
                let Some(increments) = self.increments(carried, lp) else {
                    // A value may also trail another counter by one iteration, as `n` does in `while (n--)`.
                    let ahead = self.affine(&operand(carried.next), lp)?;
                    let trailing = ahead.at(&(&Expr::from(Atom::Iteration(lp)) + -1));
                    return (ahead.at(&(-1).into()) == operand(carried.initial)).then_some(trailing);
                };
                for increment in increments {
                    view.is_none_or(|sign| self.func.flags(increment.op).contains(no_wrap_flag(sign))).then_some(())?;
                    step = &step + &(&operand(increment.amount) * increment.scale);
                }
                (carried.initial, step)
            }
        };
        self.is_invariant(&step, lp).then(|| Affine { start: operand(initial), step }.at(&Atom::Iteration(lp).into()))
    }

    fn carried(&self, value: Value, lp: Loop) -> Option<Carried> {
        let (func, loops) = (self.func, self.loops);
        let Some(phi) = func.def_op(value) else {
            return loops.carried(func, lp)?.into_iter().find(|carried| carried.current == value);
        };
        let (entry, back) = (loops.entry_edge(func, lp)?, loops.back_edge(func, lp)?);
        Some(Carried { current: value, initial: func.incoming(phi, entry), next: func.incoming(phi, back) })
    }

    /// The additions that lead from a carried value to its next one, last first, if nothing else does.
    pub(crate) fn increments(&self, carried: Carried, lp: Loop) -> Option<Vec<Increment>> {
        let (mut chain, mut value) = (Vec::new(), carried.next);
        while value != carried.current {
            let (previous, increment) = self.increment(value, lp).filter(|_| chain.len() < MAX_DEPTH as usize)?;
            chain.push(increment);
            value = previous;
        }
        Some(chain)
    }

    /// Splits `value` into another value of the loop and an invariant that is added to it.
    fn increment(&self, value: Value, lp: Loop) -> Option<(Value, Increment)> {
        let func = self.func;
        let op = func.def_op(value).filter(|&op| self.loops.loop_of(func.block_of(op)) == Some(lp))?;
        let is_invariant = |value| self.is_invariant(&self.seen_from(func.block_of(op), value, None), lp);
        let (varying, scale) = match (func.opcode(op), func.attr(op)) {
            // Analysing the varying side now would record it as unknown, since its recurrence is not yet solved.
            (Opcode::Add, _) if self.loops.is_invariant(func, lp, func.operand(op, 0)) => (1, 1),
            (Opcode::Add, _) => (usize::from(!is_invariant(func.operand(op, 1))), 1),
            (Opcode::Sub, _) => (0, -1),
            (Opcode::PtrAdd, &Attr::Scale(scale)) => (0, scale),
            _ => return None,
        };
        let amount = func.operand(op, 1 - varying);
        is_invariant(amount).then(|| (func.operand(op, varying), Increment { op, amount, scale }))
    }

    /// Whether a 64-bit `value` moves through `lp` without ever wrapping, or else becomes poison.
    fn never_wraps(&self, mut value: Value, sign: Sign, lp: Loop) -> bool {
        let func = self.func;
        let holds = |increment: &Increment| {
            let flags = func.flags(increment.op);
            // An unsigned amount with its top bit set would be taken for a step in the other direction.
            let small = || sign == Sign::Signed || func.as_int(increment.amount).is_some_and(|amount| amount >= 0);
            (flags.contains(no_wrap_flag(sign)) && small())
                || (sign == Sign::Unsigned && flags.contains(Flags::INBOUNDS))
        };
        for _ in 0..MAX_DEPTH {
            match self.increment(value, lp) {
                Some((previous, increment)) if holds(&increment) => value = previous,
                _ => break,
            }
        }
        match func.def_op(value).map(|op| (func.opcode(op), func.block_of(op))) {
            Some((Opcode::ZExt, _)) => true,
            Some((Opcode::SExt, _)) => sign == Sign::Signed,
            Some((Opcode::Phi, block)) if block == self.loops.header(lp) => {
                let chain = self.carried(value, lp).and_then(|carried| self.increments(carried, lp));
                chain.is_some_and(|chain| chain.iter().all(holds))
            }
            _ => false,
        }
    }

    /// What the `icmp` that computes `condition` says, as an operand in `block`.
    pub(crate) fn comparison(&self, block: Block, condition: Value) -> Option<Comparison> {
        let (predicate, left, right) =
            self.func.as_icmp(condition).filter(|compare| is_analysed(self.func.ty(compare.1)))?;
        let side = |value| self.seen_from(block, value, Some(Sign::of(predicate)));
        Some(Comparison::new(side(left), predicate, side(right)))
    }
}
