//! Calls to the C library whose outcome is known, or that have an operation of their own.

use super::rules::{Outcome, Rules};
use crate::scalar::fold;
use hopt_ir::{Access, Attr, Flags, FunctionAttrs, IntPredicate, Linkage, Opcode, Type, Value};
use smallvec::SmallVec;

impl<'a> Rules<'a> {
    pub(super) fn library_call(&mut self) -> Option<Outcome> {
        use Type as T;
        let name = self.callee(self.op)?.clone();
        let own_attrs = self.symbols.get(self.name()).map(|symbol| symbol.function_attrs()).unwrap_or_default();
        let is_builtin = !(own_attrs | self.call_attrs(self.op, self.symbols)).contains(FunctionAttrs::NO_BUILTIN)
            && self.symbols.get(&name)?.linkage == Linkage::External
            && name != *self.name();
        let (&[result], true) = (self.results(self.op), is_builtin) else { return None };
        let args = SmallVec::<[Value; 4]>::from_slice(&self.operands(self.op)[1..]);
        let types: SmallVec<[Type; 4]> = args.iter().map(|&arg| self.ty(arg)).collect();
        let value = match (name.as_str(), &types[..], self.ty(result)) {
            ("strlen", [T::PTR], T::I64) => self.number(self.string(args[0])?.len() as u128),
            ("strcmp", [T::PTR, T::PTR], T::I32) => {
                self.number(self.string(args[0])?.cmp(self.string(args[1])?) as i128 as u128)
            }
            ("strncmp", [T::PTR, T::PTR, T::I64], T::I32) => {
                let limit = self.as_bits(args[2])? as usize;
                let prefix = |pointer| self.string(pointer).map(|text| &text[..limit.min(text.len())]);
                self.number(prefix(args[0])?.cmp(prefix(args[1])?) as i128 as u128)
            }
            ("memcmp" | "bcmp", [T::PTR, T::PTR, T::I64], T::I32) => {
                self.compare_bytes(args[0], args[1], self.as_bits(args[2])?)?
            }
            ("strcpy", [T::PTR, T::PTR], T::PTR) => {
                let bytes = self.build.int(T::I64, self.string(args[1])?.len() as i64 + 1);
                self.build.op(Opcode::MemCpy, Attr::None, &[args[0], args[1], bytes], &[]);
                args[0]
            }
            ("abs", [T::I32], T::I32) | ("labs" | "llabs", [T::I64], T::I64) => self.build.unary(Opcode::Abs, args[0]),
            _ => return None,
        };
        Some(Outcome::Value(value))
    }

    fn string(&self, pointer: Value) -> Option<&'a [u8]> {
        fold::string(self, self.symbols, pointer)
    }

    /// A short `memcmp` that is only tested for equality.
    fn compare_bytes(&mut self, first: Value, second: Value, length: u128) -> Option<Value> {
        if length == 0 {
            return Some(self.number(0));
        }
        let is_zero_test = |user| {
            let test = self.results(user).first().and_then(|&result| self.as_icmp(result));
            test.is_some_and(|(predicate, _, zero)| predicate.is_equality() && self.as_bits(zero) == Some(0))
        };
        (length <= 16 && self.users(self.result(self.op)).all(is_zero_test)).then_some(())?;
        // Two loads that may overlap cover any length.
        let size = 1 << length.ilog2().min(3);
        let ty = Type::int(size as u32 * 8);
        let mut difference_at = |offset| {
            let [left, right] = [first, second].map(|pointer| {
                let address = self.build.offset(pointer, offset);
                self.build.load(ty, address, Access::aligned(1))
            });
            self.build.binary_with(Opcode::Xor, Flags::NONE, left, right)
        };
        let (head, tail) = (difference_at(0), (length as i64 > size).then(|| difference_at(length as i64 - size)));
        let difference = tail.map_or(head, |tail| self.binary(Opcode::Or, head, tail));
        let differs = self.compare_number(IntPredicate::Ne, difference, 0);
        Some(self.resize(differs, false))
    }
}
