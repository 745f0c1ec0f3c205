//! Creates operations at a cursor.

mod regions;
mod variables;

pub use variables::Local;

use crate::dialect::DialectOp;
use crate::{
    Access, Attr, Block, CallSite, Edge, Flags, FloatPredicate, Function, InsertPoint, IntPredicate, Loc, Name, Op,
    Opcode, Shape, Signature, Type, Value,
};
use smallvec::SmallVec;
use std::cmp::Ordering;
use std::sync::Arc;

/// Inserts operations at a cursor, each after the last. It folds nothing, and leaves checking to the verifier.
///
/// ```
/// use hopt_ir::{Builder, Function, Module, Opcode, Signature, Type};
///
/// // The sum of the numbers below `n`.
/// let mut func = Function::new("triangle".into(), Signature::new(&[Type::I64], &[Type::I64]));
/// let n = func.params()[0];
/// let mut build = Builder::new(&mut func);
/// let zero = build.int(Type::I64, 0);
/// let sum = build.variable("sum", zero);
/// let index = build.begin_for(zero, n, 1);
/// let old = build.get(sum);
/// let new = build.binary(Opcode::Add, old, index);
/// build.set(sum, new);
/// build.end();
/// let total = build.get(sum);
/// build.ret(&[total]);
///
/// let mut module = Module::default();
/// module.define(func);
/// hopt_ir::verify(&module)?;
/// # Ok::<(), hopt_ir::Diagnostic>(())
/// ```
#[non_exhaustive]
pub struct Builder<'f> {
    /// The function being built, for constants, blocks and queries.
    pub func: &'f mut Function,
    /// Where the next operation goes.
    pub cursor: InsertPoint,
    /// The location that new operations get.
    pub loc: Loc,
}

impl<'f> Builder<'f> {
    /// Appends to the entry block, which is where a new function starts.
    pub fn new(func: &'f mut Function) -> Self {
        let entry = func.entry();
        Self::at_end(func, entry)
    }

    /// Inserts at `cursor`. Before an operation, new ones take its location.
    #[inline]
    pub fn at(func: &'f mut Function, cursor: InsertPoint) -> Self {
        let loc = if let InsertPoint::Before(op) = cursor { func.loc(op) } else { Loc::UNKNOWN };
        Self { func, cursor, loc }
    }

    /// Appends to `block`.
    #[inline]
    pub fn at_end(func: &'f mut Function, block: Block) -> Self {
        Self::at(func, InsertPoint::End(block))
    }

    /// Inserts before `op`, with its location.
    #[inline]
    pub fn before(func: &'f mut Function, op: Op) -> Self {
        Self::at(func, InsertPoint::Before(op))
    }

    /// Gives new operations this location.
    #[inline]
    pub fn located(self, loc: Loc) -> Self {
        Self { loc, ..self }
    }

    /// Moves the cursor to the end of `block`.
    pub fn switch_to(&mut self, block: Block) {
        self.cursor = InsertPoint::End(block);
    }

    /// The block that the cursor is in.
    pub fn block(&self) -> Block {
        self.func.block_at(self.cursor)
    }

    /// Adds an empty block at the end of the cursor's region.
    pub fn new_block(&mut self) -> Block {
        self.func.append_block(self.func.region_of(self.block()))
    }

    /// Any operation but a phi, which [`Function::add_phi`] makes.
    pub fn op(&mut self, opcode: Opcode, attr: Attr, operands: &[Value], results: &[Type]) -> Op {
        let op = self.func.insert_op(self.cursor, opcode, attr, operands, results);
        self.func.set_loc(op, self.loc);
        op
    }

    /// Any operation with one result.
    pub fn value(&mut self, opcode: Opcode, attr: Attr, operands: &[Value], ty: Type) -> Value {
        let op = self.op(opcode, attr, operands, &[ty]);
        self.func.result(op)
    }

    /// Sets the flags of the operation that computes `value`, and returns `value`.
    pub fn flagged(&mut self, value: Value, flags: Flags) -> Value {
        if let Some(op) = self.func.def_op(value) {
            self.func.set_flags(op, flags);
        }
        value
    }

    /// The integer constant `value`.
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.func.int(ty, value)
    }

    /// The float constant nearest to `value`.
    pub fn float(&mut self, ty: Type, value: f64) -> Value {
        self.func.float(ty, value)
    }

    /// An operation of a dialect.
    pub fn dialect(&mut self, op: DialectOp, operands: &[Value], results: &[Type]) -> Op {
        self.op(Opcode::Dialect, Attr::Dialect(Arc::new(op)), operands, results)
    }

    /// An operation whose result has the type of its one operand.
    pub fn unary(&mut self, opcode: Opcode, operand: Value) -> Value {
        self.value(opcode, Attr::None, &[operand], self.func.ty(operand))
    }

    /// Arithmetic on two values of one type, or the test whether it overflows.
    pub fn binary(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        let ty = self.func.ty(left);
        let ty = if opcode.shape() == Shape::Overflow { ty.with_element(Type::I1) } else { ty };
        self.value(opcode, Attr::None, &[left, right], ty)
    }

    /// [`Self::binary`] with flags.
    pub fn binary_with(&mut self, opcode: Opcode, flags: Flags, left: Value, right: Value) -> Value {
        let result = self.binary(opcode, left, right);
        self.flagged(result, flags)
    }

    /// [`Self::binary`] with an integer constant on the right.
    pub fn binary_int(&mut self, opcode: Opcode, left: Value, right: i64) -> Value {
        let right = self.int(self.func.ty(left), right);
        self.binary(opcode, left, right)
    }

    /// Compares integers or addresses.
    pub fn icmp(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        let ty = self.func.ty(left).with_element(Type::I1);
        self.value(Opcode::ICmp, Attr::IntPredicate(predicate), &[left, right], ty)
    }

    /// Compares with an integer constant.
    pub fn icmp_int(&mut self, predicate: IntPredicate, left: Value, right: i64) -> Value {
        let right = self.int(self.func.ty(left), right);
        self.icmp(predicate, left, right)
    }

    /// Compares floats.
    pub fn fcmp(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        let ty = self.func.ty(left).with_element(Type::I1);
        self.value(Opcode::FCmp, Attr::FloatPredicate(predicate), &[left, right], ty)
    }

    /// Chooses between two values.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value(Opcode::Select, Attr::None, &[condition, if_true, if_false], self.func.ty(if_true))
    }

    /// Converts `value` to `ty`.
    pub fn cast(&mut self, opcode: Opcode, value: Value, ty: Type) -> Value {
        self.value(opcode, Attr::None, &[value], ty)
    }

    /// Truncates or extends an integer to `ty`, unless it has that type already.
    pub fn resize(&mut self, value: Value, ty: Type, signed: bool) -> Value {
        match ty.element_bits().cmp(&self.func.ty(value).element_bits()) {
            Ordering::Equal => value,
            Ordering::Less => self.cast(Opcode::Trunc, value, ty),
            Ordering::Greater => self.cast(if signed { Opcode::SExt } else { Opcode::ZExt }, value, ty),
        }
    }

    /// The address `base + index * scale`.
    pub fn ptradd(&mut self, base: Value, index: Value, scale: i64) -> Value {
        self.value(Opcode::PtrAdd, Attr::Scale(scale), &[base, index], Type::PTR)
    }

    /// The address of element `index`, an `i64`, in an array of `ty`. It is poison if it lies outside the array.
    pub fn element(&mut self, ty: Type, array: Value, index: Value) -> Value {
        let address = self.ptradd(array, index, ty.bytes().next_power_of_two() as i64);
        self.flagged(address, Flags::INBOUNDS)
    }

    /// The address `bytes` past `base`, which is `base` itself for zero.
    pub fn offset(&mut self, base: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return base;
        }
        let index = self.int(Type::I64, bytes);
        self.ptradd(base, index, 1)
    }

    /// A slot in the frame. It goes to the start of the entry block, wherever the cursor is.
    pub fn alloca(&mut self, size: u64, align: u32) -> Value {
        let start = self.func.after_phis(self.func.entry());
        Builder::at(self.func, start).located(self.loc).value(
            Opcode::Alloca,
            Attr::Slot { size, align },
            &[],
            Type::PTR,
        )
    }

    /// Loads a `ty`.
    pub fn load(&mut self, ty: Type, address: Value, access: Access) -> Value {
        self.value(Opcode::Load, Attr::Access(access), &[address], ty)
    }

    /// Stores `value`.
    pub fn store(&mut self, value: Value, address: Value, access: Access) -> Op {
        self.op(Opcode::Store, Attr::Access(access), &[value, address], &[])
    }

    /// Calls the address `callee`.
    pub fn call(&mut self, callee: Value, site: CallSite, args: &[Value]) -> Op {
        let results: SmallVec<[Type; 2]> = site.signature.results.iter().map(|result| result.ty).collect();
        let operands: SmallVec<[Value; 8]> = [callee].iter().chain(args).copied().collect();
        self.op(Opcode::Call, Attr::Call(Arc::new(site)), &operands, &results)
    }

    /// Calls a function of the module that takes and returns everything directly.
    pub fn call_named(&mut self, callee: Name, args: &[Value], results: &[Type]) -> Op {
        let params: SmallVec<[Type; 8]> = args.iter().map(|&arg| self.func.ty(arg)).collect();
        let callee = self.func.address(callee, 0);
        self.call(callee, CallSite::new(Signature::new(&params, results)), args)
    }

    /// Goes to `target`, and gives `args` to its first phis.
    pub fn jump(&mut self, target: Block, args: &[Value]) -> Edge {
        let op = self.op(Opcode::Jump, Attr::None, &[], &[]);
        let edge = self.func.add_edge(op, target);
        self.func.set_edge_args(edge, args);
        edge
    }

    /// Branches, and returns the edges for true and false.
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) -> [Edge; 2] {
        let op = self.op(Opcode::Branch, Attr::None, &[condition], &[]);
        [if_true, if_false].map(|target| self.func.add_edge(op, target))
    }

    /// Goes to the block of the case that equals `value`, or to `default`.
    pub fn switch(&mut self, value: Value, default: Block, cases: &[(u128, Block)]) -> Op {
        let op = self.op(Opcode::Switch, Attr::Cases(cases.iter().map(|case| case.0).collect()), &[value], &[]);
        self.func.add_edge(op, default);
        for &(_, target) in cases {
            self.func.add_edge(op, target);
        }
        op
    }

    /// Returns from the function.
    pub fn ret(&mut self, values: &[Value]) -> Op {
        self.op(Opcode::Return, Attr::None, values, &[])
    }

    /// Ends a block that control never reaches the end of.
    pub fn unreachable(&mut self) -> Op {
        self.op(Opcode::Unreachable, Attr::None, &[], &[])
    }
}
