//! Checks the rules against the definition of each operation, on random expressions.

use crate::{Pipeline, Settings};
use hopt_ir::eval::{Lane, Operation, lanes_of};
use hopt_ir::{Attr, Builder, EntityMap, Flags, Function, IntPredicate, Module, Opcode, Signature, Type, Value};

const TYPES: [Type; 6] = [Type::I1, Type::int(3), Type::I8, Type::I8, Type::I16, Type::I32];
const EXPRESSIONS: u64 = 3_000;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Mostly the numbers at which rules go wrong.
    fn number(&mut self, ty: Type) -> u128 {
        let (width, power) = (u128::from(ty.bits()), 1 << self.below(ty.bits() as usize));
        let (sign, small, any) = (1 << (width - 1), self.below(9) as u128, self.below(1 << 32) as u128);
        let choices =
            [0, 1, u128::MAX, sign, sign - 1, power, power - 1, !(power - 1), width, width - 1, small, small, any];
        hopt_ir::truncate(self.pick(&choices), ty.bits())
    }
}

struct Generator<'a> {
    build: Builder<'a>,
    random: Random,
    values: Vec<Value>,
    /// The few opcodes of this expression, so that they meet each other often.
    opcodes: [Opcode; 4],
}

impl Generator<'_> {
    fn expression(&mut self, ty: Type, depth: u32) -> Value {
        let earlier: Vec<Value> =
            self.values.iter().copied().filter(|&value| self.build.func.ty(value) == ty).collect();
        match self.random.below(if depth == 0 { 3 } else { 14 }) {
            0 => self.build.func.bits(ty, self.random.number(ty)),
            1 | 2 if !earlier.is_empty() => self.random.pick(&earlier),
            _ => {
                let value = self.operation(ty, depth.saturating_sub(1));
                self.values.push(value);
                value
            }
        }
    }

    fn right_operand(&mut self, ty: Type, depth: u32) -> Value {
        if self.random.below(2) == 0 {
            self.build.func.bits(ty, self.random.number(ty))
        } else {
            self.expression(ty, depth)
        }
    }

    fn operation(&mut self, ty: Type, depth: u32) -> Value {
        let (opcode, other) = (self.random.pick(&self.opcodes), self.random.pick(&TYPES));
        let value = match opcode {
            _ if ty == Type::I1 && self.random.below(4) != 0 => {
                let other = if self.random.below(2) == 0 { self.build.func.ty(self.values[0]) } else { other };
                let (left, right) = (self.expression(other, depth), self.right_operand(other, depth));
                self.build.icmp(self.random.pick(IntPredicate::ALL), left, right)
            }
            Opcode::ZExt | Opcode::SExt => {
                let inner = self.expression(other, depth);
                if other == ty {
                    return inner;
                }
                self.build.resize(inner, ty, opcode == Opcode::SExt)
            }
            Opcode::Select => {
                let condition = self.expression(Type::I1, depth);
                let (if_true, if_false) = (self.expression(ty, depth), self.right_operand(ty, depth));
                self.build.select(condition, if_true, if_false)
            }
            Opcode::Abs => {
                let inner = self.expression(ty, depth);
                self.build.value(opcode, Attr::None, &[inner], ty)
            }
            _ => {
                let (left, right) = (self.expression(ty, depth), self.right_operand(ty, depth));
                self.build.binary(opcode, left, right)
            }
        };
        let allowed = self.build.func.opcode(self.build.func.def_op(value).unwrap()).allowed_flags();
        let wanted =
            [Flags::NONE, Flags::NSW | Flags::NNEG, Flags::NUW | Flags::EXACT | Flags::DISJOINT, Flags::NO_WRAP];
        self.build.flagged(value, self.random.pick(&wanted) & allowed)
    }
}

fn generate(seed: u64) -> Function {
    use Opcode::*;
    let mut random = Random(seed << 32);
    let common = random.pick(&TYPES[1..]);
    let params: Vec<Type> = [common, common].into_iter().chain(TYPES).collect();
    let result = random.pick(&[Type::I1, common]);
    let all = [
        Add, Add, Sub, Sub, Mul, And, And, Or, Xor, Shl, Shl, LShr, AShr, UDiv, SDiv, URem, SRem, SMin, SMax, UMin,
        UMax, Abs, ZExt, ZExt, SExt, Select, Select,
    ];
    let opcodes = std::array::from_fn(|_| random.pick(&all));
    let mut func = Function::new("f".into(), Signature::new(&params, &[result]));
    let (values, entry) = (func.params().to_vec(), func.entry());
    let mut generator = Generator { build: Builder::at_end(&mut func, entry), random, values, opcodes };
    let value = generator.operation(result, 3);
    generator.build.ret(&[value]);
    func
}

/// None if the function is undefined for these arguments.
fn evaluate(func: &Function, arguments: &[u128]) -> Option<Lane> {
    let mut lanes = EntityMap::<Value, Lane>::default();
    func.params().iter().zip(arguments).for_each(|(&param, &bits)| lanes[param] = Some(bits));
    for op in func.ops(func.entry()) {
        let lane = |&value: &Value| {
            [func.as_constant(value).map_or(lanes[value], |known| lanes_of(known, func.ty(value)).unwrap()[0])]
        };
        let inputs: Vec<[Lane; 1]> = func.operands(op).iter().map(lane).collect();
        let Some(operation) = Operation::of(func, op) else { return Some(inputs[0][0]) };
        lanes[func.result(op)] = operation.apply(&inputs.iter().map(|input| &input[..]).collect::<Vec<_>>()).ok()?[0];
    }
    unreachable!("the function returns")
}

#[test]
fn rewritten_expressions_give_every_result_that_was_defined() {
    let (pipeline, mut settings) = (Pipeline::parse("simplify,gvn,ranges,simplify").unwrap(), Settings::default());
    settings.verify_each = true;
    let count = std::env::var("EXPRESSIONS").map_or(EXPRESSIONS, |count| count.parse().unwrap());
    for seed in 0..count {
        let (before, mut module, mut random) = (generate(seed), Module::default(), Random(seed));
        module.define(before.clone());
        let mut after = before.clone();
        pipeline.run_nested(&mut after, &module.symbols, &settings).unwrap_or_else(|error| panic!("{error}\n{before}"));
        assert!(after.op_capacity() < 16 * before.op_capacity(), "rules undo each other in\n{before}");
        for _ in 0..24 {
            let arguments: Vec<u128> = before.params().iter().map(|&param| random.number(before.ty(param))).collect();
            let (expected, found) = (evaluate(&before, &arguments), evaluate(&after, &arguments));
            let is_refined = expected.is_none() || found == expected || (expected == Some(None) && found.is_some());
            assert!(is_refined, "{arguments:?} give {expected:?} in\n{before}\nand {found:?} in\n{after}");
        }
    }
}
