//! Widens counters, and the arithmetic on them, to 64 bits, so that their extensions go.
//!
//! An extension moves through an operation only by that operation's own `nsw` or `nuw`.

use crate::analysis::scev::Sign;
use crate::loops::site::Site;
use hopt_ir::{Block, Builder, Flags, Function, InsertPoint, Op, Opcode, Type, Value};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// The most additions between a counter and its next value.
const MAX_INCREMENTS: usize = 64;

/// Says how many counters were widened, and how many extensions went.
pub(super) fn widen(func: &mut Function, site: Site<'_>) -> (usize, usize) {
    let (mut counters, mut extensions) = (0, 0);
    for sign in [Sign::Signed, Sign::Unsigned] {
        let mut widener = Widener::new(site, sign);
        let ops = site.ops(func);
        let derived = widener.derived(func, &ops);
        let is_removable = |&op: &Op| widener.extends(func, op) && derived.contains(&func.operand(op, 0));
        let removable: Vec<Op> = ops.iter().copied().filter(is_removable).collect();
        if removable.is_empty() {
            continue;
        }
        let needed = needed(func, &derived, &removable);
        let narrow: Vec<Op> = ops.iter().copied().filter(|op| needed.contains(op)).collect();
        widener.build(func, &narrow);
        for &op in &removable {
            func.replace_op(op, widener.wide[&func.operand(op, 0)]);
        }
        widener.retire(func);
        counters += narrow.iter().filter(|&&op| func.is_phi(op)).count();
        extensions += removable.len();
    }
    for sign in [Sign::Signed, Sign::Unsigned] {
        Widener::new(site, sign).widen_comparisons(func);
    }
    (counters, extensions)
}

/// The derived operations that the `extensions` depend on.
fn needed(func: &Function, derived: &FxHashSet<Value>, extensions: &[Op]) -> FxHashSet<Op> {
    let (mut needed, mut pending) = (FxHashSet::default(), extensions.to_vec());
    while let Some(op) = pending.pop() {
        let inputs =
            func.operands(op).iter().filter(|&value| derived.contains(value)).filter_map(|&value| func.def_op(value));
        pending.extend(inputs.filter(|&input| needed.insert(input)));
    }
    needed
}

struct Widener<'a> {
    site: Site<'a>,
    sign: Sign,
    /// The wide twin of each narrow value.
    wide: IndexMap<Value, Value, FxBuildHasher>,
    /// The extensions of invariants, each with the preheader that it is in.
    extended: FxHashMap<(Value, Block), Value>,
}

impl<'a> Widener<'a> {
    fn new(site: Site<'a>, sign: Sign) -> Self {
        Self { site, sign, wide: IndexMap::default(), extended: FxHashMap::default() }
    }

    fn flag(&self) -> Flags {
        if self.sign == Sign::Signed { Flags::NSW } else { Flags::NUW }
    }

    fn extends(&self, func: &Function, op: Op) -> bool {
        let matches = match func.opcode(op) {
            Opcode::SExt => self.sign == Sign::Signed,
            Opcode::ZExt => self.sign == Sign::Unsigned || func.flags(op).contains(Flags::NNEG),
            _ => false,
        };
        matches && func.ty(func.result(op)) == Type::I64
    }

    /// Whether the extension of the result of `op` is `op` of the extended operands.
    fn commutes(&self, func: &Function, op: Op) -> bool {
        match func.opcode(op) {
            Opcode::Add | Opcode::Sub | Opcode::Mul => func.flags(op).contains(self.flag()),
            Opcode::Shl => {
                func.flags(op).contains(self.flag())
                    && func.as_int(func.operand(op, 1)).is_some_and(|amount| amount >= 0)
            }
            Opcode::Or => func.flags(op).contains(Flags::DISJOINT),
            _ => false,
        }
    }

    /// Whether `phi` is a narrow counter of this loop that never wraps.
    fn is_counter(&self, func: &Function, phi: Op) -> bool {
        let (site, current) = (self.site, func.result(phi));
        let mut value = func.incoming(phi, site.back_edge(func));
        for _ in 0..MAX_INCREMENTS {
            let Some(op) = func.def_op(value).filter(|&op| self.commutes(func, op) && site.contains(func.block_of(op)))
            else {
                break;
            };
            value = match (func.opcode(op), func.operand_array(op).map(|operand| site.is_invariant(func, operand))) {
                (Opcode::Add | Opcode::Sub, [false, true]) => func.operand(op, 0),
                (Opcode::Add, [true, false]) => func.operand(op, 1),
                _ => break,
            };
        }
        value == current && func.ty(current).is_int() && (2..64).contains(&func.ty(current).bits())
    }

    /// The counters, and the values that are computed from them without wrapping.
    fn derived(&self, func: &Function, ops: &[Op]) -> FxHashSet<Value> {
        let counters = func.phis(self.site.header).filter(|&phi| self.is_counter(func, phi));
        let mut derived: FxHashSet<Value> = counters.map(|phi| func.result(phi)).collect();
        for &op in ops {
            if self.commutes(func, op) && func.operands(op).iter().any(|operand| derived.contains(operand)) {
                derived.insert(func.result(op));
            }
        }
        derived
    }

    /// Makes the twins of `narrow`, in which each operation but a phi follows its operands.
    fn build(&mut self, func: &mut Function, narrow: &[Op]) {
        for &op in narrow {
            let twin = if func.is_phi(op) {
                let phi = func.add_phi(self.site.header, Type::I64);
                func.result(phi)
            } else {
                let [left, right] = func.operand_array(op).map(|operand| self.operand(func, operand, op));
                // What does not wrap in fewer bits, read either way, has no signed overflow in 64.
                let flags = Flags::NSW | self.flag();
                let opcode = if func.opcode(op) == Opcode::Or { Opcode::Add } else { func.opcode(op) };
                Builder::before(func, op).binary_with(opcode, flags, left, right)
            };
            func.set_value_name(twin, func.value_name(func.result(op)).cloned());
            self.wide.insert(func.result(op), twin);
        }
        for &phi in narrow.iter().filter(|&&op| func.is_phi(op)).collect::<Vec<_>>() {
            let twin = func.def_op(self.wide[&func.result(phi)]).expect("the twin is a phi");
            for edge in func.predecessors(self.site.header).to_vec() {
                let incoming = self.operand(func, func.incoming(phi, edge), edge.op);
                func.set_incoming(twin, edge, incoming);
            }
        }
    }

    /// The 64-bit form of `value` for `user`: its twin, or an extension outside as many loops as can be.
    fn operand(&mut self, func: &mut Function, value: Value, user: Op) -> Value {
        if let Some(&twin) = self.wide.get(&value) {
            return twin;
        }
        if let Some(bits) = func.as_bits(value) {
            return func.int(Type::I64, self.sign.extend(bits as i64, func.ty(value).bits()));
        }
        let (loops, signed) = (self.site.loops, self.sign == Sign::Signed);
        let around = loops.loop_of(func.block_of(user)).into_iter().flat_map(|lp| loops.ancestors(lp));
        let Some(outermost) = around.take_while(|&lp| loops.is_invariant(func, lp, value)).last() else {
            return Builder::before(func, user).resize(value, Type::I64, signed);
        };
        let preheader = self.site.at(outermost).preheader(func);
        let extend = || Builder::at(func, func.before_terminator(preheader)).resize(value, Type::I64, signed);
        *self.extended.entry((value, preheader)).or_insert_with(extend)
    }

    /// Compares wide values in place of their low bits, where that takes no extension in the loop.
    fn widen_comparisons(&mut self, func: &mut Function) {
        for op in self.site.ops(func) {
            let compared = func.results(op).first().and_then(|&result| func.as_icmp(result));
            // Extending the sign keeps both orders; extending with zeros keeps only the unsigned one.
            let Some((_, left, right)) = compared.filter(|test| self.sign == Sign::Signed || !test.0.is_signed())
            else {
                continue;
            };
            let twin = |value: Value| {
                let low = func.defined_by(value, Opcode::Trunc).filter(|&low| func.flags(low).contains(self.flag()))?;
                Some(func.operand(low, 0))
                    .filter(|&wide| func.ty(wide) == Type::I64 && !self.site.is_invariant(func, wide))
            };
            let sides = [left, right].map(|side| (side, twin(side)));
            let is_free = |&(side, twin): &(Value, Option<Value>)| twin.is_some() || self.site.is_invariant(func, side);
            if sides.iter().all(is_free) && sides.iter().any(|side| side.1.is_some()) {
                let operands = sides.map(|(side, twin)| twin.unwrap_or_else(|| self.operand(func, side, op)));
                func.set_operands(op, &operands);
            }
        }
    }

    /// Makes the remaining users of the narrow values use the low bits of the twins.
    fn retire(&self, func: &mut Function) {
        let narrow_ops: Vec<Op> = self.wide.keys().filter_map(|&value| func.def_op(value)).collect();
        for (&op, (&narrow, &twin)) in narrow_ops.iter().zip(&self.wide) {
            if func
                .users(narrow)
                .any(|user| func.results(user).first().is_none_or(|result| !self.wide.contains_key(result)))
            {
                let at = if func.is_phi(op) { func.after(op) } else { InsertPoint::Before(op) };
                let (ty, loc) = (func.ty(narrow), func.loc(op));
                let mut builder = Builder::at(func, at).located(loc);
                let low = builder.cast(Opcode::Trunc, twin, ty);
                builder.flagged(low, self.flag());
                func.replace_uses(narrow, low);
            }
        }
        narrow_ops.into_iter().for_each(|op| func.erase_op(op));
    }
}
