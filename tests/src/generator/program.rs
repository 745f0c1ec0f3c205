//! Joins kernels into a program: their data, the functions that they call, and `@main`.

use super::kernel::{Input, Kernel};
use super::layout::Object;
use super::{Dice, Statement};
use hopt_ir::{
    Access, Builder, FloatPredicate, Function, FunctionAttrs, IntPredicate, Linkage, Module, Name, Op, Opcode,
    Signature, Symbol, SymbolKind, Type, Value, Variable,
};

/// The variable into which results and observations are hashed, in order.
const TRACE: &str = "trace";
/// A variable through which kernels pass pointers to themselves.
pub(super) const STASH: &str = "stash";
/// The function that writes out the variables, and exits.
const FINISH: &str = "finish";

/// The functions that kernels call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Helper {
    /// Pure arithmetic.
    Blend,
    /// Adds its argument to the trace.
    Observe,
    /// Ends the program for one argument in sixteen.
    MaybeExit,
    /// Changes the `i32` at its argument.
    Scramble,
    /// Calls itself as often as its first argument says.
    Descend,
    /// From the C library: it takes arguments of both classes.
    Ldexp,
}

impl Helper {
    pub(super) fn name(self) -> &'static str {
        ["blend", "observe", "maybe_exit", "scramble", "descend", "ldexp"][self as usize]
    }

    pub(super) fn signature(self) -> Signature {
        match self {
            Self::Blend | Self::Descend => Signature::new(&[Type::I32, Type::I32], &[Type::I32]),
            Self::Observe => Signature::new(&[Type::I64], &[]),
            Self::MaybeExit => Signature::new(&[Type::I32], &[]),
            Self::Scramble => Signature::new(&[Type::PTR], &[]),
            Self::Ldexp => Signature::new(&[Type::F64, Type::I32], &[Type::F64]),
        }
    }

    fn body(self, dice: &mut Dice) -> Option<Function> {
        let mut func = Function::new(self.name().into(), self.signature());
        let (entry, params) = (func.entry(), func.params().to_vec());
        let builder = &mut Builder::at_end(&mut func, entry);
        let mut results = Vec::new();
        match self {
            Self::Ldexp => return None,
            Self::Blend => {
                let scaled = builder.binary_int(Opcode::Mul, params[0], 5);
                results.push(builder.binary(Opcode::Xor, scaled, params[1]));
            }
            Self::Descend => {
                let (bottom, deeper) = (builder.new_block(), builder.new_block());
                let is_done = builder.icmp_int(IntPredicate::Eq, params[0], 0);
                builder.branch(is_done, bottom, deeper);
                builder.switch_to(bottom);
                builder.ret(&[params[1]]);
                builder.switch_to(deeper);
                let args =
                    [builder.binary_int(Opcode::Add, params[0], -1), builder.binary(Opcode::Add, params[1], params[0])];
                let call = builder.call_named(self.name().into(), &args, &[Type::I32]);
                let (result, other) = (builder.func.result(call), dice.pick(&params));
                let opcode =
                    dice.pick(&[None, Some(Opcode::Add), Some(Opcode::Mul), Some(Opcode::Sub), Some(Opcode::SMin)]);
                results.push(opcode.map_or(result, |opcode| builder.binary(opcode, other, result)));
            }
            Self::Observe => trace(builder, params[0]),
            Self::MaybeExit => {
                let (stop, go_on) = (builder.new_block(), builder.new_block());
                let low = builder.binary_int(Opcode::And, params[0], 15);
                let is_hit = builder.icmp_int(IntPredicate::Eq, low, 5);
                builder.branch(is_hit, stop, go_on);
                builder.switch_to(stop);
                builder.call_named(FINISH.into(), &[low], &[]);
                builder.unreachable();
                builder.switch_to(go_on);
            }
            Self::Scramble => {
                let old = builder.load(Type::I32, params[0], Access::aligned(4));
                let new = builder.binary_int(Opcode::Sub, old, 77);
                builder.store(new, params[0], Access::aligned(4));
            }
        }
        builder.ret(&results);
        Some(func)
    }
}

pub(super) struct Program {
    pub(super) module: Module,
    /// The operations whose promises may fail, by function.
    pub(super) harmless: Vec<(Name, Op)>,
    /// The variables that are written out, and the types of their elements.
    pub(super) outputs: Vec<(Name, Type)>,
    dice: Dice,
}

impl Program {
    pub(super) fn new(kernels: &[Statement], salt: u64) -> Self {
        let dice = Dice::new(!kernels[0].seed);
        let mut program = Self { module: Module::default(), harmless: Vec::new(), outputs: Vec::new(), dice };
        program.define_object(Object { name: TRACE.into(), ty: Type::I64, bytes: vec![0; 8], is_written: true });
        program.define_object(Object { name: STASH.into(), ty: Type::PTR, bytes: vec![0; 8], is_written: true });
        let mut main = Function::new("main".into(), Signature::new(&[], &[Type::I32]));
        let entry = main.entry();
        let builder = &mut Builder::at_end(&mut main, entry);
        for (number, outline) in kernels.iter().enumerate() {
            program.add_kernel(Kernel::build(&format!("kernel{number}"), outline, salt), builder);
        }
        let status = builder.int(Type::I32, 0);
        builder.call_named(FINISH.into(), &[status], &[]);
        builder.ret(&[status]);
        program.module.define(main);
        program.define_finish();
        program
    }

    fn add_kernel(&mut self, mut kernel: Kernel, main: &mut Builder<'_>) {
        let (objects, addresses) = kernel.lay_out();
        objects.into_iter().for_each(|object| self.define_object(object));
        let (name, signature) = (kernel.func.name().clone(), kernel.func.signature().clone());
        let result_types: Vec<Type> = signature.results.iter().map(|result| result.ty).collect();
        for call in 0..kernel.calls {
            let argument = |(number, input): (usize, &Input)| match *input {
                Input::Number(values) => main.func.bits(signature.params[number].ty, values[call] as u128),
                Input::Array(array) => main.func.address(addresses[array][call].0.clone(), addresses[array][call].1),
                Input::Stored(ty, values) => {
                    let bits = hopt_ir::truncate(values[call] as u128, ty.bits());
                    let (name, bytes) = (Name::from(format!("{name}.input{number}.{call}")), bits.to_le_bytes().into());
                    self.define_object(Object { name: name.clone(), ty, bytes, is_written: false });
                    main.func.address(name, 0)
                }
            };
            let args: Vec<Value> = kernel.inputs.iter().enumerate().map(argument).collect();
            let call = main.call_named(name.clone(), &args, &result_types);
            let results = main.func.results(call).to_vec();
            let hash = digest(main, &results);
            trace(main, hash);
        }
        for helper in kernel.helpers {
            match helper.body(&mut self.dice) {
                _ if self.module.symbols.get(helper.name()).is_some() => {}
                Some(body) => self.define_function(body, 50),
                None => self.module.symbols.insert(Symbol::function(helper.name().into(), helper.signature())),
            }
        }
        self.harmless.extend(kernel.harmless.into_iter().map(|op| (name.clone(), op)));
        self.define_function(kernel.func, 80);
    }

    /// `opaque` is the chance that the function is never inlined.
    fn define_function(&mut self, func: Function, opaque: usize) {
        let (is_opaque, is_internal) = (self.dice.percent(opaque), self.dice.percent(25));
        let symbol = self.module.define(func);
        symbol.dso_local = true;
        if !is_opaque || is_internal {
            symbol.linkage = Linkage::Internal;
        }
        if let (true, SymbolKind::Function { attrs, .. }) = (is_opaque, &mut symbol.kind) {
            *attrs |= FunctionAttrs::NO_INLINE;
        }
    }

    fn define_object(&mut self, Object { name, ty, bytes, is_written }: Object) {
        let mut variable = Variable::zeroed(bytes.len() as u64);
        variable.constant = !is_written && self.dice.percent(40);
        variable.initializer.get_or_insert_default().bytes = bytes;
        let mut symbol = Symbol::new(name.clone(), SymbolKind::Variable(variable));
        (symbol.align, symbol.dso_local) = (16, self.dice.percent(80));
        if self.dice.percent(40) {
            (symbol.linkage, symbol.dso_local) = (Linkage::Internal, true);
        }
        self.module.symbols.insert(symbol);
        self.outputs.extend((is_written && !ty.is_ptr()).then_some((name, ty)));
    }

    fn define_finish(&mut self) {
        let write = Signature::new(&[Type::I32, Type::PTR, Type::I64], &[Type::I64]);
        self.module.symbols.insert(Symbol::function("write".into(), write));
        self.module.symbols.insert(Symbol::function("exit".into(), Signature::new(&[Type::I32], &[])));
        let mut func = Function::new(FINISH.into(), Signature::new(&[Type::I32], &[]));
        let (entry, status) = (func.entry(), func.params()[0]);
        let builder = &mut Builder::at_end(&mut func, entry);
        for (name, _) in &self.outputs {
            let size = self.module.symbols.get(name).and_then(Symbol::variable).map_or(0, |variable| variable.size);
            let args =
                [builder.int(Type::I32, 1), builder.func.address(name.clone(), 0), builder.int(Type::I64, size as i64)];
            builder.call_named("write".into(), &args, &[Type::I64]);
        }
        builder.call_named("exit".into(), &[status], &[]);
        builder.unreachable();
        self.define_function(func, 100);
    }
}

fn trace(builder: &mut Builder<'_>, value: Value) {
    let address = builder.func.address(TRACE.into(), 0);
    let old = builder.load(Type::I64, address, Access::aligned(8));
    let new = digest(builder, &[old, value]);
    builder.store(new, address, Access::aligned(8));
}

/// An `i64` that depends on all of `values`, of which there is at least one. All NaNs count alike.
pub(super) fn digest(builder: &mut Builder<'_>, values: &[Value]) -> Value {
    let mut words = Vec::new();
    for &(mut value) in values {
        let ty = builder.func.ty(value);
        if ty.is_float() {
            let (is_nan, zero) = (builder.fcmp(FloatPredicate::Uno, value, value), builder.func.zero(ty));
            value = builder.select(is_nan, zero, value);
            value = builder.cast(Opcode::Bitcast, value, Type::int(ty.bits()));
        }
        words.push(builder.resize(value, Type::I64, false));
        if ty.bits() > 64 {
            let high = builder.binary_int(Opcode::LShr, value, 64);
            words.push(builder.resize(high, Type::I64, false));
        }
    }
    let mix = |hash, word| {
        let scaled = builder.binary_int(Opcode::Mul, hash, 1_000_003);
        builder.binary(Opcode::Add, scaled, word)
    };
    words.into_iter().reduce(mix).expect("there is a value")
}
