//! Random sequences of integer operations, in which each meets the spare bits and lanes that others leave.

use crate::harness::{Case, Random, check};
use crate::{WIDTHS, literal, operations};
use hopt_ir::Type;

struct Chain<'r> {
    random: &'r mut Random,
    values: Vec<(String, Type)>,
    body: String,
}

impl Chain<'_> {
    fn define(&mut self, text: String, ty: Type) -> String {
        let name = format!("%v{}", self.values.len());
        self.body += &format!("{name} = {text}\n");
        self.values.push((name.clone(), ty));
        name
    }

    fn any_type(&mut self, like: Type) -> Type {
        let bits = if like.is_vector() { self.random.pick(&[1, 8, 16, 32, 64]) } else { self.random.pick(&WIDTHS) };
        like.with_element(Type::int(bits))
    }

    /// An earlier value, made into a `ty`.
    fn operand(&mut self, ty: Type) -> String {
        let (mut name, mut from) = self.values[self.random.below(self.values.len() as u32) as usize].clone();
        if from.lanes() != ty.lanes() {
            let (start, step) = (self.random.below(from.lanes()), self.random.pick(&[0, 1, 1, 2, 3]));
            let picks: Vec<_> = (0..ty.lanes()).map(|lane| (start + lane * step) % from.lanes()).collect();
            from = from.vector(ty.lanes());
            name = self.define(format!("shufflevector {name}, {name} {{lanes = {picks:?}}}"), from);
        }
        self.convert(name, from, ty)
    }

    fn convert(&mut self, name: String, from: Type, ty: Type) -> String {
        let cast = if from.bits() > ty.bits() { "trunc" } else { self.random.pick(&["zext", "sext"]) };
        if from == ty { name } else { self.define(format!("{cast} {name} to {ty}"), ty) }
    }

    /// Adds an operation on the last value.
    fn extend(&mut self) {
        let (last, from) = self.values[self.values.len() - 1].clone();
        let ty = self.any_type(from);
        let first = self.convert(last, from, ty);
        match self.random.below(8) {
            0 => {
                let (condition, other) = (self.operand(ty.with_element(Type::I1)), self.operand(ty));
                self.define(format!("select {condition}, {first}, {other}"), ty)
            }
            1 if ty.is_vector() => {
                let (other, count) = (self.operand(ty), self.random.pick(&[2, 4, 6, 8, 16]));
                let (start, step) = (self.random.below(ty.lanes()), self.random.pick(&[1, 2, 3, 2 * ty.lanes() - 1]));
                let picks: Vec<_> = (0..count).map(|lane| (start + lane * step) % (2 * ty.lanes())).collect();
                self.define(format!("shufflevector {first}, {other} {{lanes = {picks:?}}}"), ty.vector(count))
            }
            _ => {
                let choices = operations(ty);
                let (name, arity, result) = &choices[self.random.below(choices.len() as u32) as usize];
                let mut operands = vec![first];
                for _ in 1..*arity {
                    let (constant, uniform) = (self.random.below(3) == 0, self.random.below(3) != 0);
                    operands.push(if constant { literal(self.random, ty, uniform) } else { self.operand(ty) });
                }
                self.define(format!("{name} {}", operands.join(", ")), *result)
            }
        };
    }
}

#[test]
fn random_chains() {
    let random = &mut Random(6);
    let cases = (0..900).map(|_| {
        let shape =
            random.pick(&[Type::I8, Type::I8.vector(4), Type::I8.vector(6), Type::I8.vector(8), Type::I8.vector(16)]);
        let mut chain = Chain { random, values: Vec::new(), body: String::new() };
        let params = [(); 3].map(|()| chain.any_type(shape));
        chain.values.extend(["%a", "%b", "%c"].map(String::from).into_iter().zip(params));
        (0..3).for_each(|_| chain.extend());
        let (last, ty) = &chain.values[chain.values.len() - 1];
        Case::new(&params, format!("{}%r = or {last}, {last}", chain.body), *ty)
    });
    check(&cases.collect::<Vec<_>>());
}
