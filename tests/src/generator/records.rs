//! Records on the stack that are written byte by byte and bit by bit, lent to a call, and copied.

use super::kernel::Kernel;
use super::program::Helper;
use hopt_ir::{Access, Attr, Opcode, Type, Value};

const SIZE: i64 = 16;

impl Kernel {
    pub(super) fn pack_record(&mut self) {
        let [record, copy] = [(); 2].map(|()| self.at().alloca(SIZE as u64, 8));
        let (zero, size) = (self.func.zero(Type::I8), self.func.int(Type::I64, SIZE));
        self.at().op(Opcode::MemSet, Attr::None, &[record, zero, size], &[]);
        // Otherwise `sroa` would take the record apart before other passes see it.
        self.lend(record);
        for _ in 0..self.dice.between(2, 5) {
            let steps: [fn(&mut Self, Value); 5] =
                [Self::serialize, Self::serialize, Self::update_bits, Self::read_bits, Self::lend];
            self.dice.pick(&steps)(self, record);
        }
        self.at().op(Opcode::MemCpy, Attr::None, &[copy, record, size], &[]);
        self.call(Helper::Scramble, &[copy]);
        for (slot, offset) in [(record, 0), (copy, 0), (copy, 8)] {
            let address = self.at().offset(slot, offset);
            let half = self.at().load(Type::I64, address, Access::aligned(1));
            self.absorb(half);
        }
    }

    /// The address of `bytes` bytes somewhere in the record.
    fn somewhere(&mut self, record: Value, bytes: u64) -> Value {
        let offset = self.dice.between(0, SIZE - bytes as i64);
        self.at().offset(record, offset)
    }

    /// Stores the bytes of a value or of a number in either order, now and then with a wrong one.
    fn serialize(&mut self, record: Value) {
        let (length, is_reversed) = (self.dice.pick(&[2, 2, 3, 4, 8]), self.dice.percent(50));
        let (whole, start) = (self.integer(Type::I64, 0), self.somewhere(record, length as u64));
        let (is_number, lowest) = (self.dice.percent(25), if length < 8 { self.dice.between(0, 9) } else { 0 });
        for index in 0..length {
            let from = if is_reversed != self.dice.percent(5) { length - 1 - index } else { index };
            let lowered = self.at().binary_int(Opcode::LShr, whole, lowest + 8 * from);
            let byte = if is_number { self.literal(Type::I8) } else { self.at().resize(lowered, Type::I8, false) };
            let address = self.at().offset(start, index);
            self.at().store(byte, address, Access::aligned(1));
        }
    }

    /// A unit of bit-fields, its address, and the mask of one field.
    fn unit(&mut self, record: Value) -> (Value, Value, i64) {
        let ty = Type::int(self.dice.pick(&[24, 24, 40, 56]));
        let (address, width) = (self.somewhere(record, ty.bytes()), self.dice.between(1, 12));
        let mask = ((1 << width) - 1) << self.dice.between(0, i64::from(ty.bits()) - width);
        (self.at().load(ty, address, Access::aligned(1)), address, mask)
    }

    fn update_bits(&mut self, record: Value) {
        let (unit, address, mask) = self.unit(record);
        let value = self.integer(Type::I64, 0);
        let ty = self.func.ty(unit);
        let value = self.at().resize(value, ty, false);
        let (field, rest) =
            (self.at().binary_int(Opcode::And, value, mask), self.at().binary_int(Opcode::And, unit, !mask));
        let updated = self.at().binary(Opcode::Or, rest, field);
        self.at().store(updated, address, Access::aligned(1));
    }

    fn read_bits(&mut self, record: Value) {
        let (unit, _, mask) = self.unit(record);
        let lowered = self.at().binary_int(Opcode::LShr, unit, mask.trailing_zeros().into());
        let field = self.at().binary_int(Opcode::And, lowered, mask >> mask.trailing_zeros());
        let field = self.at().resize(field, Type::I64, false);
        self.absorb(field);
    }

    fn lend(&mut self, record: Value) {
        let condition = self.condition();
        self.only_if(condition, |this| _ = this.call(Helper::Scramble, &[record]));
    }
}
