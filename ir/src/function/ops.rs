//! Operations: creating, reading, changing and erasing them.

use super::edges::Successor;
use super::values::Source;
use super::{Function, InsertPoint, Revision};
use crate::profile::{BranchPaths, ValueProfile};
use crate::{
    Access, Attr, Block, CallSite, Effects, Flags, FunctionAttrs, IntPredicate, Loc, Name, Op, Opcode, Region, Symbol,
    SymbolTable, Type, Value,
};
use smallvec::SmallVec;
use std::sync::Arc;

/// What nearly every walk reads of an operation, in the size of one cache line.
#[derive(Clone, Debug)]
pub(super) struct OpData {
    opcode: Opcode,
    flags: Flags,
    pub(super) operands: SmallVec<[Value; 4]>,
    /// The result, unless there are several.
    pub(super) result: Option<Value>,
    /// Boxed, since most operations have none of it.
    pub(super) extra: Option<Box<Extra>>,
    /// None once erased.
    pub(super) block: Option<Block>,
    pub(super) previous: Option<Op>,
    pub(super) next: Option<Op>,
    /// The revision of the function's operations at which this one last changed.
    pub(super) changed_at: u64,
}

/// The rest of an operation.
#[derive(Clone, Debug)]
pub(super) struct OpDetails {
    attr: Attr,
    loc: Loc,
    /// For each operand, where this use is in the value's list, so that removal takes constant time.
    pub(super) use_slots: SmallVec<[u32; 4]>,
    /// Increases along the block.
    pub(super) order: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Extra {
    pub(super) successors: SmallVec<[Successor; 2]>,
    pub(super) regions: SmallVec<[Region; 2]>,
    /// The results, if there are several.
    pub(super) results: Vec<Value>,
    value_profile: Option<Arc<ValueProfile>>,
    paths: Option<Arc<BranchPaths>>,
}

impl OpData {
    #[inline]
    pub(super) fn successors(&self) -> &[Successor] {
        self.extra.as_ref().map_or(&[], |extra| &extra.successors)
    }

    pub(super) fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }
}

impl Function {
    /// Inserts an operation with no flags, location, successors or regions. [`Builder`](crate::Builder) is handier.
    pub fn insert_op(
        &mut self,
        at: InsertPoint,
        opcode: Opcode,
        attr: Attr,
        operands: &[Value],
        results: &[Type],
    ) -> Op {
        let op = self.ops.push(OpData {
            opcode,
            flags: Flags::NONE,
            operands: SmallVec::new(),
            result: None,
            extra: None,
            block: None,
            previous: None,
            next: None,
            changed_at: 0,
        });
        self.op_details.push(OpDetails { attr, loc: Loc::UNKNOWN, use_slots: SmallVec::new(), order: 0 });
        self.live_ops += 1;
        self.has_had_dialects |= opcode == Opcode::Dialect;
        self.set_operands(op, operands);
        for &ty in results {
            self.add_result(op, ty);
        }
        self.link_op(op, at);
        op
    }

    /// Gives `op` one more result.
    pub fn add_result(&mut self, op: Op, ty: Type) -> Value {
        let result = self.create_value(ty, Source::Result(op));
        let is_first = self.results(op).is_empty();
        let data = &mut self.ops[op];
        if is_first {
            data.result = Some(result);
        } else {
            let first = data.result.take();
            data.extra_mut().results.extend(first.into_iter().chain([result]));
        }
        result
    }

    /// Removes `op` with its edges and regions. Uses of its results that remain become poison.
    pub fn erase_op(&mut self, op: Op) {
        for region in SmallVec::<[Region; 2]>::from_slice(self.regions(op)) {
            self.erase_region(region);
        }
        self.remove_edges(op);
        self.set_operands(op, &[]);
        for index in 0..self.results(op).len() {
            self.poison_uses(self.results(op)[index]);
        }
        self.unlink_op(op);
        self.live_ops -= 1;
        let data = &mut self.ops[op];
        // An erased operation still names its results.
        if let Some(extra) = data.extra.take().filter(|extra| !extra.results.is_empty()) {
            data.extra_mut().results = extra.results;
        }
    }

    /// Counts a change to `op`.
    #[inline]
    pub(super) fn touch(&mut self, op: Op) {
        self.revision.operations += 1;
        self.ops[op].changed_at = self.revision.operations;
    }

    /// Whether `op` has been made, moved or changed since `revision`, or a result of it was left with at most one use.
    ///
    /// The last operation of a block also changes when the block loses another, or gains or loses an edge.
    #[inline]
    #[doc(hidden)]
    pub fn has_changed_since(&self, op: Op, revision: Revision) -> bool {
        self.ops[op].changed_at > revision.operations
    }

    pub(super) fn poison_uses(&mut self, value: Value) {
        if self.is_used(value) {
            let poison = self.poison(self.ty(value));
            self.replace_uses(value, poison);
        }
    }

    /// Replaces the only result of `op` by `value`, and erases `op`.
    pub fn replace_op(&mut self, op: Op, value: Value) {
        self.replace_uses(self.result(op), value);
        self.erase_op(op);
    }

    /// Turns `op` into another operation with the same results and no flags.
    pub fn rewrite_op(&mut self, op: Op, opcode: Opcode, attr: Attr, operands: &[Value]) {
        self.touch(op);
        let data = &mut self.ops[op];
        (data.opcode, data.flags, self.op_details[op].attr) = (opcode, Flags::NONE, attr);
        self.has_had_dialects |= opcode == Opcode::Dialect;
        self.set_value_profile(op, None);
        self.set_operands(op, operands);
    }

    /// Whether `op` has not been erased.
    #[inline]
    pub fn is_live(&self, op: Op) -> bool {
        self.ops[op].block.is_some()
    }

    /// What `op` does.
    #[inline]
    pub fn opcode(&self, op: Op) -> Opcode {
        self.ops[op].opcode
    }

    /// Whether `op` is a phi.
    #[inline]
    pub fn is_phi(&self, op: Op) -> bool {
        self.opcode(op) == Opcode::Phi
    }

    /// The operands of `op`.
    #[inline]
    pub fn operands(&self, op: Op) -> &[Value] {
        &self.ops[op].operands
    }

    /// One operand of `op`.
    #[inline]
    pub fn operand(&self, op: Op, index: usize) -> Value {
        self.ops[op].operands[index]
    }

    /// The operands of an operation that has exactly `N`.
    #[inline]
    pub fn operand_array<const N: usize>(&self, op: Op) -> [Value; N] {
        self.operands(op).try_into().expect("the opcode fixes the number of operands")
    }

    /// The results of `op`.
    #[inline]
    pub fn results(&self, op: Op) -> &[Value] {
        let data = &self.ops[op];
        match (&data.result, &data.extra) {
            (None, Some(extra)) => &extra.results,
            (result, _) => result.as_slice(),
        }
    }

    /// The first result of `op`, which must have one.
    #[inline]
    pub fn result(&self, op: Op) -> Value {
        self.ops[op].result.unwrap_or_else(|| self.results(op)[0])
    }

    /// The regions that `op` owns.
    #[inline]
    pub fn regions(&self, op: Op) -> &[Region] {
        self.ops[op].extra.as_ref().map_or(&[], |extra| &extra.regions)
    }

    /// The flags of `op`.
    #[inline]
    pub fn flags(&self, op: Op) -> Flags {
        self.ops[op].flags
    }

    /// Changes the flags of `op`.
    pub fn set_flags(&mut self, op: Op, flags: Flags) {
        self.touch(op);
        self.ops[op].flags = flags;
    }

    /// The attribute of `op`.
    #[inline]
    pub fn attr(&self, op: Op) -> &Attr {
        &self.op_details[op].attr
    }

    /// The attribute of `op`, to change.
    pub fn attr_mut(&mut self, op: Op) -> &mut Attr {
        self.touch(op);
        &mut self.op_details[op].attr
    }

    /// Where `op` came from.
    #[inline]
    pub fn loc(&self, op: Op) -> Loc {
        self.op_details[op].loc
    }

    /// Records where `op` came from.
    pub fn set_loc(&mut self, op: Op, loc: Loc) {
        self.op_details[op].loc = loc;
    }

    /// The values that training saw at `op`.
    #[inline]
    pub fn value_profile(&self, op: Op) -> Option<&Arc<ValueProfile>> {
        self.ops[op].extra.as_ref()?.value_profile.as_ref()
    }

    /// Records the values that training saw at `op`.
    pub fn set_value_profile(&mut self, op: Op, profile: Option<Arc<ValueProfile>>) {
        if profile.is_some() || self.ops[op].extra.is_some() {
            self.ops[op].extra_mut().value_profile = profile;
        }
    }

    /// The hot paths through the terminator `op`. They lapse when it gains or loses an edge.
    #[doc(hidden)]
    pub fn branch_paths(&self, op: Op) -> Option<&Arc<BranchPaths>> {
        let extra = self.ops[op].extra.as_ref()?;
        extra.paths.as_ref().filter(|paths| paths.edges.len() == extra.successors.len())
    }

    /// Changes the hot paths through the terminator `op`.
    #[doc(hidden)]
    pub fn set_branch_paths(&mut self, op: Op, paths: Option<Arc<BranchPaths>>) {
        if paths.is_some() || self.ops[op].extra.is_some() {
            self.ops[op].extra_mut().paths = paths;
        }
    }

    /// The predicate and operands of the `icmp` that computes `value`.
    #[inline]
    pub fn as_icmp(&self, value: Value) -> Option<(IntPredicate, Value, Value)> {
        let op = self.defined_by(value, Opcode::ICmp)?;
        let Attr::IntPredicate(predicate) = *self.attr(op) else { return None };
        Some((predicate, self.operand(op, 0), self.operand(op, 1)))
    }

    /// The base, index and scale of the `ptradd` that computes `value`.
    #[inline]
    pub fn as_ptradd(&self, value: Value) -> Option<(Value, Value, i64)> {
        let op = self.defined_by(value, Opcode::PtrAdd)?;
        let Attr::Scale(scale) = *self.attr(op) else { return None };
        Some((self.operand(op, 0), self.operand(op, 1), scale))
    }

    /// What is known of the access that `op` makes.
    #[inline]
    pub fn access(&self, op: Op) -> Option<&Access> {
        if let Attr::Access(access) = self.attr(op) { Some(access) } else { None }
    }

    /// The address and type of a `load` or `store`.
    #[inline]
    pub fn accessed(&self, op: Op) -> Option<(Value, Type)> {
        match self.opcode(op) {
            Opcode::Load => Some((self.operand(op, 0), self.ty(self.result(op)))),
            Opcode::Store => Some((self.operand(op, 1), self.ty(self.operand(op, 0)))),
            _ => None,
        }
    }

    /// Whether `op` is neither volatile nor an atomic load or store.
    #[inline]
    pub fn is_simple(&self, op: Op) -> bool {
        !self.flags(op).contains(Flags::VOLATILE) && self.access(op).is_none_or(|access| access.ordering.is_none())
    }

    /// How the call `op` passes its arguments.
    #[inline]
    pub fn call_site(&self, op: Op) -> Option<&CallSite> {
        match self.opcode(op) {
            Opcode::Call if let Attr::Call(site) = self.attr(op) => Some(site),
            _ => None,
        }
    }

    /// The symbol that `op` calls directly.
    #[inline]
    pub fn callee(&self, op: Op) -> Option<&Name> {
        self.call_site(op)?;
        self.as_address(self.operand(op, 0)).filter(|address| address.1 == 0).map(|address| address.0)
    }

    /// The entry in `symbols` of what `op` calls directly.
    #[inline]
    pub fn callee_symbol<'s>(&self, op: Op, symbols: &'s SymbolTable) -> Option<&'s Symbol> {
        self.callee(op)?;
        self.symbol_at(self.operand(op, 0), symbols)
    }

    /// The attributes of the call `op` together with those of its direct callee.
    #[inline]
    pub fn call_attrs(&self, op: Op, symbols: &SymbolTable) -> FunctionAttrs {
        let declared = self.callee_symbol(op, symbols).map(Symbol::function_attrs);
        declared.unwrap_or_default() | self.call_site(op).map(|site| site.attrs).unwrap_or_default()
    }

    /// What `op` may do besides computing its results. A structured operation may do anything.
    #[inline]
    pub fn effects(&self, op: Op, symbols: &SymbolTable) -> Effects {
        match self.opcode(op).effects() {
            fixed @ (Effects::NONE | Effects::PINNED) => fixed,
            _ => self.particular_effects(op, symbols),
        }
    }

    fn particular_effects(&self, op: Op, symbols: &SymbolTable) -> Effects {
        let opcode = self.opcode(op);
        match (opcode, self.attr(op)) {
            (Opcode::Call, _) => self.call_attrs(op, symbols).effects(),
            (_, Attr::Dialect(dialect)) => dialect.definition.effects(),
            (Opcode::UDiv | Opcode::URem | Opcode::SDiv | Opcode::SRem, _) if self.has_safe_divisor(op) => {
                Effects::NONE
            }
            (_, Attr::Access(Access { ordering: Some(_), .. })) => Opcode::AtomicRmw.effects(),
            _ if self.flags(op).contains(Flags::VOLATILE) => opcode.effects() | Effects::PINNED,
            _ => opcode.effects(),
        }
    }

    fn has_safe_divisor(&self, division: Op) -> bool {
        let signed = matches!(self.opcode(division), Opcode::SDiv | Opcode::SRem);
        self.as_int(self.operand(division, 1)).is_some_and(|divisor| divisor != 0 && !(signed && divisor == -1))
    }
}
