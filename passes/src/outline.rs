//! Outlining: a copy of part of a function becomes a function of its own, which gets its inputs in a frame.

use crate::loops::site::{Verdict, require};
use hopt_ir::lower::lower_hint;
use hopt_ir::{
    Access, Block, Builder, CloneMap, Function, FunctionAttrs, Linkage, Module, Name, Op, Opcode, Signature,
    SymbolKind, SymbolTable, Type, Value,
};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// An input is computed again from others this many steps away, at most.
const MAX_RECOMPUTED_DEPTH: u32 = 6;
const FRAME_ALIGN: u32 = 16;

/// A place in the frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    offset: u64,
    ty: Type,
}

impl Slot {
    fn locate(self, builder: &mut Builder<'_>, frame: Value) -> (Value, Access) {
        (builder.offset(frame, self.offset as i64), Access::aligned(self.ty.natural_align().min(FRAME_ALIGN)))
    }

    pub(crate) fn load(self, builder: &mut Builder<'_>, frame: Value) -> Value {
        let (address, access) = self.locate(builder, frame);
        builder.load(self.ty, address, access)
    }

    pub(crate) fn store(self, builder: &mut Builder<'_>, frame: Value, value: Value) {
        let (address, access) = self.locate(builder, frame);
        builder.store(value, address, access);
    }
}

/// The layout of the memory that a caller shares with an outlined function.
#[derive(Default)]
pub(crate) struct Frame {
    size: u64,
}

impl Frame {
    pub(crate) fn slot(&mut self, ty: Type) -> Slot {
        let offset = self.size.next_multiple_of(ty.natural_align().min(FRAME_ALIGN).into());
        self.size = offset + ty.bytes().max(ty.natural_align().into());
        Slot { offset, ty }
    }
}

/// Some blocks, with what they need from the rest of their function. Planning changes nothing.
pub(crate) struct Outline {
    blocks: Vec<Block>,
    /// Cheap operations that the new function repeats, so that it sees how its bounds and strides are related.
    recomputed: IndexSet<Op, FxBuildHasher>,
    inputs: Vec<(Value, Slot)>,
    pub(crate) frame: Frame,
}

impl Outline {
    /// Plans to copy `blocks`, which share a region. The new function will also have the values `wanted`.
    pub(crate) fn plan(
        func: &Function,
        symbols: &SymbolTable,
        blocks: &[Block],
        wanted: &[Value],
        frame: Frame,
    ) -> Verdict<Self> {
        let all = func.with_nested_blocks(blocks.iter().copied());
        let inside: FxHashSet<Block> = all.iter().copied().collect();
        let mut used: IndexSet<Value, FxBuildHasher> = wanted.iter().copied().collect();
        for op in all.iter().flat_map(|&block| func.ops(block)) {
            require(!is_tied_to_frame(func, symbols, op), "it depends on the stack frame of its function")?;
            used.extend(func.operands(op).iter().filter(|_| !func.is_phi(op)));
            used.extend(func.edges_of(op).flat_map(|edge| func.edge_args(edge)));
        }
        let is_mask = |value: &Value| func.ty(*value).is_vector() && func.ty(*value).element() == Type::I1;
        require(!used.iter().any(is_mask), "it uses a vector mask, which a frame cannot hold")?;
        let mut outline = Self { blocks: blocks.to_vec(), recomputed: IndexSet::default(), inputs: Vec::new(), frame };
        let mut seen = FxHashSet::default();
        for value in used.into_iter().filter(|&value| func.def_block(value).is_some_and(|at| !inside.contains(&at))) {
            outline.provide(func, value, MAX_RECOMPUTED_DEPTH, &mut seen);
        }
        Ok(outline)
    }

    fn provide(&mut self, func: &Function, value: Value, depth: u32, seen: &mut FxHashSet<Value>) {
        use Opcode::*;
        if func.as_constant(value).is_some() || !seen.insert(value) {
            return;
        }
        let is_cheap = |&op: &Op| {
            matches!(func.opcode(op), Add | Sub | Mul | Shl | SExt | ZExt | Trunc | SMax | SMin | PtrAdd | ICmp)
        };
        match func.def_op(value).filter(is_cheap).filter(|_| depth > 0 && !func.ty(value).is_vector()) {
            Some(op) => {
                func.operands(op).iter().for_each(|&operand| self.provide(func, operand, depth - 1, seen));
                self.recomputed.insert(op);
            }
            None => self.inputs.push((value, self.frame.slot(func.ty(value)))),
        }
    }

    /// Reserves the frame in the caller, stores the inputs, and returns its address. All slots must be there by now.
    pub(crate) fn fill_frame(&self, builder: &mut Builder<'_>) -> Value {
        let frame = builder.alloca(self.frame.size.max(1), FRAME_ALIGN);
        self.inputs.iter().for_each(|&(value, slot)| slot.store(builder, frame, value));
        frame
    }

    /// Starts the new function, whose first parameter is the frame. Its entry block gets the inputs, and stays open.
    pub(crate) fn begin(&self, from: &Function, name: Name, signature: Signature) -> Outlined {
        let mut func = Function::new(name, signature);
        for origin in from.origins() {
            func.locate(origin, origin.line, 0);
        }
        let (entry, frame) = (func.entry(), func.params()[0]);
        let mut new = Outlined { func, map: CloneMap::default() };
        for &(value, slot) in &self.inputs {
            let loaded = slot.load(&mut Builder::at_end(&mut new.func, entry), frame);
            new.func.set_value_name(loaded, from.value_name(value).cloned());
            new.map.substitute(value, loaded);
        }
        for &op in &self.recomputed {
            let operands: Vec<Value> = from.operands(op).iter().map(|&operand| new.value(from, operand)).collect();
            let (builder, result) = (&mut Builder::at_end(&mut new.func, entry), from.result(op));
            let copy = builder.value(from.opcode(op), from.attr(op).clone(), &operands, from.ty(result));
            new.map.substitute(result, builder.flagged(copy, from.flags(op)));
        }
        new
    }

    /// Copies the blocks to just after `anchor`. The map must by now have their arguments, and the blocks they leave to.
    pub(crate) fn copy_blocks(&self, from: &Function, new: &mut Outlined, anchor: Block) {
        new.func.clone_blocks_from(from, &self.blocks, anchor, &mut new.map);
        // The scopes and stack slots that these marks speak of have stayed behind.
        for op in new.func.all_ops() {
            lower_hint(&mut new.func, op);
        }
        erase_lifetimes(&mut new.func);
    }
}

/// An outlined function under construction.
pub(crate) struct Outlined {
    pub(crate) func: Function,
    pub(crate) map: CloneMap,
}

impl Outlined {
    /// What stands for `value` of `from`.
    pub(crate) fn value(&mut self, from: &Function, value: Value) -> Value {
        match from.as_constant(value) {
            Some(constant) => self.func.constant(from.ty(value), constant.clone()),
            None => self.map.value(value),
        }
    }
}

fn erase_lifetimes(func: &mut Function) {
    for op in func.all_ops() {
        if matches!(func.opcode(op), Opcode::LifetimeStart | Opcode::LifetimeEnd) {
            func.erase_op(op);
        }
    }
}

fn is_tied_to_frame(func: &Function, symbols: &SymbolTable, op: Op) -> bool {
    use Opcode::*;
    match func.opcode(op) {
        Call => func.call_attrs(op, symbols).contains(FunctionAttrs::RETURNS_TWICE),
        opcode => matches!(opcode, DynamicAlloca | StackSave | StackRestore | VaStart | ReturnAddress | FrameAddress),
    }
}

/// Gives out the names `PARENT.KIND.N` that no symbol has.
pub(crate) struct Names<'a> {
    symbols: &'a SymbolTable,
    stem: String,
    next: u32,
}

impl<'a> Names<'a> {
    pub(crate) fn new(symbols: &'a SymbolTable, parent: &Name, kind: &str) -> Self {
        Self { symbols, stem: format!("{parent}.{kind}"), next: 0 }
    }

    pub(crate) fn fresh(&mut self) -> Name {
        loop {
            let name = format!("{}.{}", self.stem, self.next);
            self.next += 1;
            if self.symbols.get(&name).is_none() {
                return name.into();
            }
        }
    }
}

/// Adds a function that was outlined from `parent`, and withdraws what no longer holds there.
pub(crate) fn define(module: &mut Module, parent: &Name, func: Function, more: FunctionAttrs) {
    let kept = FunctionAttrs::NO_BUILTIN | FunctionAttrs::OPTIMIZE_SIZE | FunctionAttrs::HOT;
    let mut inherited = module.symbols.get(parent).map_or(FunctionAttrs::NONE, |symbol| symbol.function_attrs() & kept);
    if ["memset", "memcpy", "memmove"].contains(&&**parent) {
        inherited |= FunctionAttrs::NO_BUILTIN;
    }
    // A slot that lives only within the loop now lives during the call as well.
    erase_lifetimes(&mut module.functions[parent]);
    share_addresses(module, parent, &func);
    let symbol = module.define(func);
    (symbol.linkage, symbol.dso_local) = (Linkage::Internal, true);
    if let SymbolKind::Function { attrs, .. } = &mut symbol.kind {
        *attrs = inherited | more | FunctionAttrs::NO_INLINE;
    }
}

/// An address within any variable that `parent` or `outlined` names may now pass through the frame.
///
/// This must come before either is optimized.
pub(crate) fn share_addresses(module: &mut Module, parent: &Name, outlined: &Function) {
    for name in module.functions[parent].referenced_symbols().chain(outlined.referenced_symbols()) {
        if let Some(SymbolKind::Variable(variable)) = module.symbols.get_mut(name).map(|symbol| &mut symbol.kind) {
            variable.unaliased = false;
        }
    }
}

/// The first of the C library's `functions` that the module has a symbol of its own for, which a call would reach instead.
pub(crate) fn hidden_among<'n>(module: &Module, functions: &[&'n str]) -> Option<&'n str> {
    functions.iter().copied().find(|name| module.defines(name))
}
