//! One function under construction, and what is known at the place where it grows.

use super::arrays::{Array, Walker};
use super::counter::Counter;
use super::program::Helper;
use super::{Dice, Form, Statement};
use hopt_ir::{
    Access, Attr, Block, Builder, Edge, Flags, Function, IntPredicate, Op, Opcode, Origin, Param, Signature, Type,
    Value,
};

/// How often `@main` calls a kernel, at most.
pub(super) const CALLS: usize = 3;

/// For each call, the least and the greatest that a number can be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spans(pub(super) [(i64, i64); CALLS]);

impl Spans {
    pub(super) fn exactly(values: [i64; CALLS]) -> Self {
        Self(values.map(|value| (value, value)))
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|call| (self.0[call].0 + other.0[call].0, self.0[call].1 + other.0[call].1)))
    }

    pub(super) fn times(self, factors: [i64; CALLS]) -> Self {
        Self(std::array::from_fn(|call| {
            let (a, b) = (self.0[call].0 * factors[call], self.0[call].1 * factors[call]);
            (a.min(b), a.max(b))
        }))
    }

    pub(super) fn is_within(self, limit: i64) -> bool {
        self.0.iter().all(|&(low, high)| low >= -limit && high <= limit)
    }
}

/// A small integer whose range is known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Index {
    pub(super) value: Value,
    /// How it is extended.
    pub(super) signed: bool,
    pub(super) spans: Spans,
}

/// What `@main` passes for a parameter.
#[derive(Clone, Copy, Debug)]
pub(super) enum Input {
    Number([i128; CALLS]),
    /// The address of a number of this type that nothing overwrites.
    Stored(Type, [i128; CALLS]),
    /// The address of the array with this number.
    Array(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Variable {
    pub(super) ty: Type,
    /// Whether it lives in a stack slot, as in a front end's output.
    pub(super) in_slot: bool,
    /// The one operation that updates it, if it is kept for a reduction.
    pub(super) reduction: Option<Opcode>,
}

/// A block that is waiting for its edges, each with the values of the variables.
pub(super) struct Join {
    pub(super) block: Block,
    variables: usize,
    incoming: Vec<(Edge, Vec<Value>)>,
}

/// What holds from here to the end of the enclosing statement.
#[derive(Clone)]
pub(super) struct Scope {
    /// Those of the enclosing loops, outermost first.
    pub(super) indexes: Vec<Index>,
    pub(super) walkers: Vec<Walker>,
    /// Integers that dominate this place.
    pub(super) available: Vec<Value>,
    /// Whether each call may come here.
    pub(super) reached: [bool; CALLS],
    /// A bound of how often one call comes here.
    pub(super) repeats: i64,
    /// The variables that may be assigned.
    pub(super) writable: Vec<usize>,
    /// The first of [`Kernel::targets`] that lies in this region.
    pub(super) first_target: usize,
    /// Whether this is within an affine nest.
    pub(super) in_nest: bool,
}

/// The choices that give a kernel its character.
#[derive(Clone, Copy)]
pub(super) struct Style {
    /// Whether to keep to the loops and accesses that most C has, which most transforms accept.
    pub(super) tame: bool,
    /// Whether to use odd widths, `i128`, `f80` and vectors.
    pub(super) exotic: bool,
    pub(super) regions: bool,
    /// Whether accesses carry alias tags, so that only arrays of one type may overlap.
    pub(super) tagged: bool,
    /// The chance that an operation makes a promise such as `nsw`.
    pub(super) promises: usize,
}

pub(super) struct Kernel {
    pub(super) func: Function,
    pub(super) block: Block,
    pub(super) dice: Dice,
    salt: u64,
    pub(super) style: Style,
    pub(super) scope: Scope,
    pub(super) calls: usize,
    pub(super) inputs: Vec<Input>,
    pub(super) arrays: Vec<Array>,
    pub(super) variables: Vec<Variable>,
    /// The value of each variable or the address of its slot, and then the counters of the enclosing loops.
    pub(super) values: Vec<Value>,
    /// Where `break`, `continue` and `return` go.
    pub(super) targets: Vec<Join>,
    pub(super) helpers: Vec<Helper>,
    /// The operations whose promises may fail, because their poison is never used.
    pub(super) harmless: Vec<Op>,
    /// The counter and depth of the last loop, so that the next can have the same range.
    pub(super) last_loop: Option<(Counter, usize)>,
    line: u32,
}

impl Kernel {
    pub(super) fn build(name: &str, outline: &Statement, salt: u64) -> Self {
        let func = Function::new(name.into(), Signature::default());
        let mut dice = Dice::new(outline.seed ^ salt);
        let tame = dice.percent(if outline.body.iter().any(|top| matches!(top.form, Form::Nest)) { 85 } else { 50 });
        let style = Style {
            tame,
            exotic: !tame && dice.percent(45),
            regions: dice.percent(25),
            tagged: dice.percent(35),
            promises: dice.pick(if tame { &[0, 100, 100, 100] } else { &[0, 50, 90, 100] }),
        };
        let calls = dice.pick(&[1, 2, CALLS, CALLS, CALLS]);
        let scope = Scope {
            indexes: Vec::new(),
            walkers: Vec::new(),
            available: Vec::new(),
            reached: std::array::from_fn(|call| call < calls),
            repeats: 1,
            writable: Vec::new(),
            first_target: 0,
            in_nest: false,
        };
        let mut kernel = Self {
            block: func.entry(),
            func,
            dice,
            salt,
            style,
            scope,
            calls,
            inputs: Vec::new(),
            arrays: Vec::new(),
            variables: Vec::new(),
            values: Vec::new(),
            targets: Vec::new(),
            helpers: Vec::new(),
            harmless: Vec::new(),
            last_loop: None,
            line: 1,
        };
        kernel.declare_arrays();
        kernel.declare_variables();
        kernel.body(outline);
        kernel
    }

    fn declare_variables(&mut self) {
        use Opcode::*;
        let slots = self.dice.pick(&[0, 0, 0, 50, 100]);
        let count = if !self.style.tame && self.dice.percent(8) { 16 } else { self.dice.between(1, 4) };
        for number in 0..count as usize {
            let (ty, reduction) = if number > 0 && self.dice.percent(20) {
                (self.float_type(), self.dice.pick(&[None, None, Some(FAdd), Some(FAdd), Some(MinNum), Some(MaxNum)]))
            } else {
                let reduction = self.dice.pick(&[Add, Add, Add, Sub, Mul, And, Or, Xor, SMin, SMax, UMin, UMax]);
                (self.int_type(), self.dice.percent(if self.style.tame { 70 } else { 30 }).then_some(reduction))
            };
            let mut value = if ty.is_float() { self.whole_float(ty) } else { self.invariant(ty) };
            let in_slot = self.dice.percent(slots);
            if in_slot {
                let slot = self.at().alloca(ty.natural_align().into(), ty.natural_align());
                self.at().store(value, slot, Access::aligned(ty.natural_align()));
                value = slot;
            }
            self.variables.push(Variable { ty, in_slot, reduction });
            self.values.push(value);
            self.scope.writable.push(number);
        }
    }

    fn body(&mut self, outline: &Statement) {
        let end = self.new_join();
        self.targets.push(end);
        self.statements(&outline.body);
        let mut end = self.targets.remove(0);
        self.jump_to(&mut end);
        self.seal(end);
        let results: Vec<Value> = (0..self.variables.len()).map(|number| self.read(number)).collect();
        let results = if results.len() > 2 || self.dice.percent(50) { vec![self.digest(&results)] } else { results };
        self.at().ret(&results);

        let types = |values: &[Value]| values.iter().map(|&value| self.func.ty(value)).collect::<Vec<_>>();
        let mut signature = Signature::new(&types(self.func.params()), &types(&results));
        for (Param { attrs, .. }, input) in signature.params.iter_mut().zip(&self.inputs) {
            if let &Input::Array(array) = input {
                *attrs = self.arrays[array].attrs;
            }
        }
        self.func.set_signature(signature);
        remove_trivial_phis(&mut self.func);
    }

    pub(super) fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            let outer = std::mem::replace(&mut self.dice, Dice::new(statement.seed ^ self.salt));
            self.line += 1;
            match statement.form {
                Form::Leaf => self.leaf(),
                Form::Loop => self.any_loop(&statement.body),
                Form::Nest => self.nest(),
                Form::Branch => self.any_branch(&statement.body),
            }
            self.dice = outer;
        }
    }

    /// Runs `build`, and then forgets what it added to the scope.
    pub(super) fn scoped<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let result = build(self);
        self.scope = outer;
        result
    }

    /// A builder at the end of the current block.
    pub(super) fn at(&mut self) -> Builder<'_> {
        let loc = self.func.locate(&Origin::source("generated.c".into(), 1), self.line, 0);
        Builder::at_end(&mut self.func, self.block).located(loc)
    }

    pub(super) fn constant(&mut self, ty: Type, value: i128) -> Value {
        self.func.bits(ty, value as u128)
    }

    /// A new parameter.
    pub(super) fn input(&mut self, ty: Type, input: Input) -> Value {
        self.inputs.push(input);
        self.func.add_block_arg(self.func.entry(), ty)
    }

    /// A parameter with these values: an earlier one if there is one, so that loops share their bounds.
    pub(super) fn number(&mut self, ty: Type, values: [i128; CALLS]) -> Value {
        let mut params = self.func.params().iter().zip(&self.inputs);
        let same = params.find(|&(&param, input)| {
            self.func.ty(param) == ty && matches!(input, Input::Number(known) if *known == values)
        });
        same.map(|found| *found.0).unwrap_or_else(|| self.input(ty, Input::Number(values)))
    }

    /// One draw for each call; often the same for all, so that profiles have a dominant value.
    pub(super) fn per_call<T: Copy>(&mut self, mut draw: impl FnMut(&mut Dice) -> T) -> [T; CALLS] {
        let (usual, chance) = (draw(&mut self.dice), self.dice.pick(&[0, 60, 100]));
        std::array::from_fn(|_| if self.dice.percent(chance) { usual } else { draw(&mut self.dice) })
    }

    /// Gives the operation behind `value` some of the flags that it may carry. The false ones are removed later.
    pub(super) fn promise(&mut self, value: Value) -> Value {
        let Some(op) = self.func.def_op(value).filter(|_| self.dice.percent(self.style.promises)) else { return value };
        let unsigned = if self.style.tame { Flags::NO_WRAP } else { Flags::NUW };
        let wanted = self.dice.pick(&[Flags::NSW, Flags::NSW, unsigned, Flags::NO_WRAP]);
        let others = Flags::EXACT | Flags::DISJOINT | Flags::NNEG | Flags::INBOUNDS | Flags::NONZERO;
        if !self.func.ty(value).is_vector() {
            self.func.set_flags(op, (wanted | others) & self.func.opcode(op).allowed_flags());
        }
        value
    }

    pub(super) fn binary(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        let result = self.at().binary(opcode, left, right);
        self.promise(result)
    }

    pub(super) fn binary_int(&mut self, opcode: Opcode, left: Value, right: i64) -> Value {
        let right = self.func.int(self.func.ty(left), right);
        self.binary(opcode, left, right)
    }

    pub(super) fn resize(&mut self, value: Value, ty: Type, signed: bool) -> Value {
        let resized = self.at().resize(value, ty, signed);
        if resized == value { value } else { self.promise(resized) }
    }

    /// Compares, sometimes with the operands exchanged.
    pub(super) fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        let swap = self.dice.percent(20);
        if swap { self.at().icmp(predicate.swapped(), right, left) } else { self.at().icmp(predicate, left, right) }
    }

    pub(super) fn read(&mut self, number: usize) -> Value {
        let (Variable { ty, in_slot, .. }, value) = (self.variables[number], self.values[number]);
        if in_slot { self.at().load(ty, value, Access::aligned(ty.natural_align())) } else { value }
    }

    pub(super) fn assign(&mut self, number: usize, value: Value) {
        let (Variable { ty, in_slot, .. }, slot) = (self.variables[number], self.values[number]);
        if in_slot {
            self.at().store(value, slot, Access::aligned(ty.natural_align()));
        } else {
            self.values[number] = value;
        }
    }

    pub(super) fn new_join(&mut self) -> Join {
        Join { block: self.at().new_block(), variables: self.values.len(), incoming: Vec::new() }
    }

    /// Records that `edge` enters `join` with the present values.
    pub(super) fn connect(&self, join: &mut Join, edge: Edge) {
        join.incoming.push((edge, self.values[..join.variables].to_vec()));
    }

    pub(super) fn jump_to(&mut self, join: &mut Join) {
        let edge = self.at().jump(join.block, &[]);
        self.connect(join, edge);
    }

    /// Goes to `join` if `condition` is `when`, and else on in a new block.
    pub(super) fn leave_if(&mut self, condition: Value, when: bool, join: &mut Join) {
        let rest = self.func.insert_block_after(self.block);
        let edge = match when {
            true => self.at().branch(condition, join.block, rest)[0],
            false => self.at().branch(condition, rest, join.block)[1],
        };
        self.connect(join, edge);
        self.block = rest;
    }

    /// Goes on in the block of `join`, with a phi for each value. Later edges need [`Self::close`].
    pub(super) fn seal(&mut self, join: Join) {
        let Join { block, incoming, .. } = join;
        if block != self.block {
            self.func.move_block_after(block, self.block);
        }
        self.values = incoming[0].1.clone();
        for value in &mut self.values {
            let phi = self.func.add_phi(block, self.func.ty(*value));
            *value = self.func.result(phi);
        }
        for (edge, values) in incoming {
            self.func.set_edge_args(edge, &values);
        }
        self.block = block;
    }

    /// Gives the present values to a back edge.
    pub(super) fn close(&mut self, edge: Edge) {
        self.func.set_edge_args(edge, &self.values);
    }

    /// The variables that a new region may assign, and so has to carry.
    pub(super) fn carried(&mut self) -> Vec<usize> {
        let mut carried = self.scope.writable.clone();
        carried.retain(|&number| !self.variables[number].in_slot && self.dice.percent(60));
        carried
    }

    /// Fills a new region of `op`. Its arguments are `leading` and then, for a loop, the `carried` variables.
    /// `build` gets the leading ones, and returns the terminator and what it passes before those variables.
    pub(super) fn region(
        &mut self,
        op: Op,
        leading: &[Type],
        carried: &[usize],
        build: impl FnOnce(&mut Self, &[Value]) -> (Opcode, Vec<Value>),
    ) {
        let taken = if self.func.opcode(op) == Opcode::If { &[] } else { carried };
        let types: Vec<Type> = leading.iter().copied().chain(taken.iter().map(|&n| self.variables[n].ty)).collect();
        let region = self.func.add_region(op, &types);
        let (outside, values) = (self.block, self.values.clone());
        self.block = self.func.region_entry(region);
        let args = self.func.block_args(self.block).to_vec();
        taken.iter().zip(&args[leading.len()..]).for_each(|(&number, &arg)| self.values[number] = arg);
        self.scoped(|this| {
            this.scope.first_target = this.targets.len();
            this.scope.writable.retain(|number| carried.contains(number) || this.variables[*number].in_slot);
            let (terminator, mut passed) = build(this, &args[..leading.len()]);
            passed.extend(carried.iter().map(|&number| this.values[number]));
            this.at().op(terminator, Attr::None, &passed, &[]);
        });
        (self.block, self.values) = (outside, values);
    }

    /// Gives `op` a result for each of the `carried` variables.
    pub(super) fn take_results(&mut self, op: Op, carried: &[usize]) {
        for &number in carried {
            self.values[number] = self.func.add_result(op, self.variables[number].ty);
        }
    }
}

/// Removes the phis that merge one value with itself, as a front end's SSA construction does.
fn remove_trivial_phis(func: &mut Function) {
    let mut pending = func.all_ops();
    while let Some(phi) = pending.pop() {
        if !func.is_live(phi) || !func.is_phi(phi) {
            continue;
        }
        let result = func.result(phi);
        let mut others = func.operands(phi).iter().copied().filter(|&value| value != result);
        if let Some(only) = others.next()
            && others.all(|value| value == only)
        {
            pending.extend(func.users(result));
            func.replace_op(phi, only);
        }
    }
}
