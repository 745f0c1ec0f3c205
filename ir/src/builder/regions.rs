//! Builds `for`, `while` and `if`: between `begin_` and `end` with variables, or by closures that pass values on.

use super::Builder;
use crate::{Attr, InsertPoint, Op, Opcode, Type, Value};

/// Regions that carry no values, for a front end that keeps its state in [variables](Builder::variable).
impl Builder<'_> {
    /// Starts a loop from `lower` up to but not including `upper`, signed, and returns its index.
    /// What is built until [`Self::end`] is its body. `step` must be positive.
    pub fn begin_for(&mut self, lower: Value, upper: Value, step: i64) -> Value {
        let ty = self.func.ty(lower);
        let step = self.int(ty, step);
        let op = self.op(Opcode::For, Attr::None, &[lower, upper, step], &[]);
        self.enter(op, &[ty]);
        self.func.block_args(self.block())[0]
    }

    /// Starts a `while`. Build its test, then call [`Self::begin_do`].
    pub fn begin_while(&mut self) {
        let op = self.op(Opcode::While, Attr::None, &[], &[]);
        self.enter(op, &[]);
    }

    /// Ends the test of a `while`. What is built until [`Self::end`] repeats while `condition` holds.
    pub fn begin_do(&mut self, condition: Value) {
        self.op(Opcode::Condition, Attr::None, &[condition], &[]);
        self.enter_next();
    }

    /// Starts an `if`. What is built until [`Self::begin_else`] or [`Self::end`] runs if `condition` holds.
    pub fn begin_if(&mut self, condition: Value) {
        let op = self.op(Opcode::If, Attr::None, &[condition], &[]);
        self.enter(op, &[]);
    }

    /// Starts the other arm of an `if`.
    pub fn begin_else(&mut self) {
        self.op(Opcode::Yield, Attr::None, &[], &[]);
        self.enter_next();
    }

    /// Ends the innermost `for`, `while` or `if`, and moves the cursor behind it.
    ///
    /// The verifier reports an `end` that is missing or out of place.
    pub fn end(&mut self) {
        if self.owner().is_some_and(|op| self.func.opcode(op) == Opcode::If && self.func.regions(op).len() == 1) {
            self.begin_else();
        }
        self.op(Opcode::Yield, Attr::None, &[], &[]);
        if let Some(op) = self.owner() {
            self.cursor = self.func.after(op);
        }
    }

    /// The operation whose region the cursor is in.
    fn owner(&self) -> Option<Op> {
        self.func.region_owner(self.func.region_of(self.block()))
    }

    /// Moves the cursor into a new region of `op`.
    fn enter(&mut self, op: Op, args: &[Type]) {
        let region = self.func.add_region(op, args);
        self.cursor = InsertPoint::End(self.func.region_entry(region));
    }

    fn enter_next(&mut self) {
        if let Some(op) = self.owner() {
            self.enter(op, &[]);
        }
    }
}

/// Regions that carry values and have results.
impl Builder<'_> {
    /// A `for` over `[lower, upper, step]`. `body` gets the index and the carried values, and returns the next ones.
    pub fn for_loop(
        &mut self,
        range: [Value; 3],
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Op {
        let carried = self.types(initial);
        let op = self.op(Opcode::For, Attr::None, &[&range, initial].concat(), &carried);
        let args = [&[self.func.ty(range[0])], &carried[..]].concat();
        self.region(op, &args, Opcode::Yield, |builder, args| body(builder, args[0], &args[1..]));
        op
    }

    /// A `while`. `test` gets the carried values, and returns whether to go on and the values that
    /// go to `body` or become the results. `body` returns the next carried values.
    pub fn while_loop(
        &mut self,
        initial: &[Value],
        test: impl FnOnce(&mut Self, &[Value]) -> (Value, Vec<Value>),
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Op {
        let op = self.op(Opcode::While, Attr::None, initial, &[]);
        let passed = self.region(op, &self.types(initial), Opcode::Condition, |builder, args| {
            let (go_on, passed) = test(builder, args);
            [vec![go_on], passed].concat()
        });
        self.region(op, &passed[1..], Opcode::Yield, body);
        self.with_results(op, &passed[1..])
    }

    /// An `if`. Each arm returns the results.
    pub fn if_else(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Vec<Value>,
        otherwise: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Op {
        let op = self.op(Opcode::If, Attr::None, &[condition], &[]);
        let results = self.region(op, &[], Opcode::Yield, |builder, _| then(builder));
        self.region(op, &[], Opcode::Yield, |builder, _| otherwise(builder));
        self.with_results(op, &results)
    }

    /// Fills a new region of `op`, and returns the types that leave it.
    fn region(
        &mut self,
        op: Op,
        args: &[Type],
        terminator: Opcode,
        fill: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Vec<Type> {
        let outside = self.cursor;
        self.enter(op, args);
        let args = self.func.block_args(self.block()).to_vec();
        let leaving = fill(self, &args);
        self.op(terminator, Attr::None, &leaving, &[]);
        self.cursor = outside;
        self.types(&leaving)
    }

    fn with_results(&mut self, op: Op, types: &[Type]) -> Op {
        for &ty in types {
            self.func.add_result(op, ty);
        }
        op
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.func.ty(value)).collect()
    }
}
