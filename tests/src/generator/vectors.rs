//! Statements on vectors, as a front end or the vectorizer may write them.

use super::kernel::Kernel;
use hopt_ir::{Attr, Constant, FloatPredicate, IntPredicate, Opcode, Type, Value};

impl Kernel {
    pub(super) fn vector_statement(&mut self) {
        let Some(array) = self.array_where(is_lane) else { return };
        let element_type = self.arrays[array].ty;
        let lanes = match self.style.exotic && self.dice.percent(40) {
            true => self.dice.pick(&[1, 2, 3, 4, 5, 8, 16]),
            false => self.dice.pick(&[128, 256]) / element_type.bits(),
        };
        let (ty, depth) = (element_type.vector(lanes), self.dice.between(1, 2) as u32);
        let value = self.vector(ty, depth);
        match self.dice.below(6) {
            0 => {
                let (lane, index) = (self.dice.below(lanes as usize) as i64, self.integer(Type::I64, 0));
                let index = match self.dice.percent(70) {
                    true => self.func.int(Type::I64, lane),
                    false => self.at().binary_int(Opcode::URem, index, lanes.into()),
                };
                let lane = self.at().value(Opcode::ExtractElement, Attr::None, &[value, index], element_type);
                self.absorb(lane);
            }
            1 => {
                use Opcode::*;
                let integer = self.dice.pick(&[Add, Add, Mul, And, Or, Xor, SMin, SMax, UMin, UMax]);
                let opcode = if element_type.is_float() { FAdd } else { integer };
                let total = self.at().value(Reduce, Attr::Reduction(opcode), &[value], element_type);
                self.absorb(total);
            }
            choice => {
                let (element, access) = (self.element(array, false), Attr::Access(self.access(array)));
                if choice == 2 {
                    let (mask, count) = self.access_mask(ty);
                    let address = self.address(element, 0, count, true);
                    self.at().op(Opcode::MaskedStore, access, &[value, address, mask], &[]);
                } else {
                    let address = self.address(element, 0, lanes.into(), true);
                    self.at().op(Opcode::Store, access, &[value, address], &[]);
                }
            }
        }
    }

    /// A mask, and how many leading lanes it may turn on. The others may lie outside the array.
    fn access_mask(&mut self, ty: Type) -> (Value, i64) {
        if self.dice.percent(50) {
            return (self.mask(ty), ty.lanes().into());
        }
        let (counters, count) = (ty.with_element(Type::I32), self.dice.between(1, ty.lanes().into()));
        let positions = self.func.constant(counters, Constant::Lanes((0..ty.lanes().into()).collect()));
        let wanted = self.integer(Type::I32, 0);
        let builder = &mut self.at();
        let limit = builder.binary_int(Opcode::URem, wanted, count + 1);
        let limit = builder.value(Opcode::Splat, Attr::None, &[limit], counters);
        (builder.icmp(IntPredicate::Slt, positions, limit), count)
    }

    fn mask(&mut self, ty: Type) -> Value {
        let [left, right] = [(); 2].map(|()| self.plain_vector(ty));
        let (integer, float) = (self.dice.pick(IntPredicate::ALL), self.dice.pick(FloatPredicate::ALL));
        if ty.element().is_float() { self.at().fcmp(float, left, right) } else { self.at().icmp(integer, left, right) }
    }

    fn plain_vector(&mut self, ty: Type) -> Value {
        match (self.dice.below(6), self.array_where(|element| element == ty.element())) {
            (0..=3, Some(array)) => {
                let (element, offset, access) = (self.element(array, false), self.offset(), self.access(array));
                let address = self.address(element, offset, ty.lanes().into(), false);
                self.at().load(ty, address, access)
            }
            (0 | 4, _) => {
                let lanes: Vec<Value> = (0..ty.lanes()).map(|_| self.literal(ty.element())).collect();
                let lanes = lanes.iter().filter_map(|&lane| self.func.as_bits(lane)).collect();
                self.func.constant(ty, Constant::Lanes(lanes))
            }
            _ => {
                let scalar = self.expression(ty.element(), 0);
                self.at().value(Opcode::Splat, Attr::None, &[scalar], ty)
            }
        }
    }

    fn vector(&mut self, ty: Type, depth: u32) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return self.plain_vector(ty) };
        let (left, right) = (self.vector(ty, depth), self.plain_vector(ty));
        match (self.dice.below(12), self.array_where(|element| element == ty.element())) {
            (0, _) => {
                let mask = self.mask(ty);
                self.at().select(mask, left, right)
            }
            (1, _) => {
                let (lanes, style, shift) =
                    (ty.lanes(), self.dice.below(5), self.dice.below(ty.lanes() as usize) as u32);
                let picks = (0..lanes).map(|lane| match style {
                    0 => lanes - 1 - lane,
                    1 => lane + shift,
                    2 => 2 * lane + shift % 2,
                    3 => lane / 2 + lane % 2 * lanes,
                    _ => self.dice.below(2 * lanes as usize) as u32,
                });
                let picks = Attr::Shuffle(picks.collect());
                self.at().value(Opcode::ShuffleVector, picks, &[left, right], ty)
            }
            (2, _) => {
                let (scalar, lane) = (self.expression(ty.element(), 0), self.dice.below(ty.lanes() as usize));
                let lane = self.func.int(Type::I64, lane as i64);
                self.at().value(Opcode::InsertElement, Attr::None, &[left, scalar, lane], ty)
            }
            (3, Some(array)) => {
                let (element, (mask, count)) = (self.element(array, false), self.access_mask(ty));
                let (address, access) = (self.address(element, 0, count, false), self.access(array));
                let loaded = self.at().value(Opcode::MaskedLoad, Attr::Access(access), &[address, mask], ty);
                self.combine(left, loaded)
            }
            (4, _) => {
                let (other, signed) =
                    (self.dice.pick(&[Type::I8, Type::I16, Type::I32, Type::I64]), self.dice.percent(50));
                let other = self.vector(ty.with_element(other), depth);
                let converted = match ty.element().is_float() {
                    true => self.at().cast(if signed { Opcode::SiToFp } else { Opcode::UiToFp }, other, ty),
                    false => self.at().resize(other, ty, signed),
                };
                self.combine(left, converted)
            }
            (5..=8, _) if ty.element().is_int() => self.integer_lanes(left, right),
            _ => self.combine(left, right),
        }
    }

    fn integer_lanes(&mut self, left: Value, right: Value) -> Value {
        use Opcode::*;
        let ty = self.func.ty(left);
        match self.dice.below(6) {
            0 => {
                let (amount, opcode) =
                    (self.dice.below(ty.element_bits() as usize), self.dice.pick(&[Shl, LShr, AShr]));
                let amounts = match self.dice.percent(60) {
                    true => self.func.int(ty, amount as i64),
                    false => self.at().binary_int(And, right, i64::from(ty.element_bits()) - 1),
                };
                self.at().binary(opcode, left, amounts)
            }
            1 => {
                let opcode = self.dice.pick(&[Abs, Abs, Ctpop, Ctlz, Cttz, BitReverse]);
                self.at().unary(opcode, left)
            }
            2 => {
                let (opcode, divisor) = (self.dice.pick(&[UDiv, SDiv, URem, SRem]), self.dice.between(2, 17));
                self.at().binary_int(opcode, left, divisor)
            }
            3 => {
                let mask = self.mask(ty);
                let signed = self.dice.percent(50);
                let spread = self.at().resize(mask, ty, signed);
                self.combine(left, spread)
            }
            _ => {
                let opcode =
                    self.dice.pick(&[SMin, SMax, UMin, UMax, SAddSat, UAddSat, SSubSat, USubSat, UMulHigh, SMulHigh]);
                self.at().binary(opcode, left, right)
            }
        }
    }
}

fn is_lane(ty: Type) -> bool {
    [8, 16, 32, 64].contains(&ty.bits())
}
