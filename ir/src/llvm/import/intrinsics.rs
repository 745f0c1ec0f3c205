//! LLVM's intrinsics. Each becomes an operation, a short sequence, a library call or nothing.

use super::body::{Body, Values};
use super::control::Expectation;
use super::instructions::opcode_named;
use super::soft_float::SoftFloat;
use super::{Error, MAX_WIDE_BITS, Result};
use crate::{
    Access, Attr, CallSite, Flags, FunctionAttrs, InlineAsm, Name, Op, Opcode, Signature, Symbol, Type, Value,
};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// The weights that `__builtin_expect` gives to the expected outcome and to the other.
const EXPECT_WEIGHTS: [u64; 2] = [2000, 1];
const VA_LIST_BYTES: i64 = 24;

/// One call of an intrinsic.
pub(super) struct Intrinsic<'c> {
    /// The name after `llvm.`.
    pub(super) name: &'c str,
    pub(super) args: &'c [Value],
    pub(super) results: &'c [Type],
    pub(super) flags: Flags,
    /// The alignment of its pointer argument, where that is an attribute.
    pub(super) align: Option<u32>,
    /// Its first argument that is a metadata string.
    pub(super) note: Option<&'c str>,
}

impl Intrinsic<'_> {
    /// The name without the types that it is overloaded on.
    fn stem(&self) -> &str {
        let is_type = |part: &str| matches!(part.as_bytes(), [b'i' | b'f' | b'p' | b'v', b'0'..=b'9', ..] | b"bf16");
        let mut stem = self.name;
        while let Some((rest, _)) = stem.rsplit_once('.').filter(|(_, last)| is_type(last)) {
            stem = rest;
        }
        stem
    }
}

impl Body<'_, '_> {
    pub(super) fn intrinsic(&mut self, call: &Intrinsic) -> Result<Values> {
        let stem = call.stem();
        let overloads = || call.name[stem.len()..].split('.');
        let wide = overloads().find_map(|part| part.strip_prefix('i')?.parse().ok().filter(|&bits| bits > 128));
        let computes = !stem.starts_with("masked.") && stem != "is.constant";
        let values = match *call.results {
            _ if let Some(name) = call.name.strip_prefix("x86.") => self.x86_intrinsic(name, call),
            [ty] if let Some(operation) = stem.strip_prefix("experimental.constrained.") => {
                let is_native = wide.is_none() && overloads().all(|part| SoftFloat::from_overload(part).is_none());
                is_native.then(|| self.strict_operation(operation, call, ty)).flatten().map(|value| smallvec![value])
            }
            _ if let Some(bits) = wide => {
                (bits <= MAX_WIDE_BITS).then(|| self.wide_intrinsic(stem, bits, call.args)).flatten()
            }
            _ if computes && let Some(soft) = overloads().find_map(SoftFloat::from_overload) => {
                self.soft_intrinsic(stem, soft, call).map(|value| smallvec![value])
            }
            [] => self.effect_intrinsic(stem, call).map(|()| Values::new()),
            [ty] => self
                .integer_intrinsic(stem, call.args, ty)
                .or_else(|| self.float_intrinsic(stem, call, ty))
                .or_else(|| self.vector_intrinsic(stem, call, ty))
                .or_else(|| self.system_intrinsic(stem, call, ty))
                .or_else(|| self.hint_intrinsic(stem, call.args, ty))
                .map(|value| smallvec![value]),
            _ => self.pair_intrinsic(stem, call),
        };
        let kind = if call.name.starts_with("x86.") { "target intrinsic" } else { "intrinsic" };
        values.ok_or_else(|| Error::unsupported(format_args!("the {kind} `llvm.{}`", call.name)))
    }

    fn is_set(&self, flag: Value) -> bool {
        self.builder.func.as_bits(flag) == Some(1)
    }

    /// Whether sharing `slot` would save enough stack to be worth markers, which get in the way of other passes.
    fn is_large_slot(&self, slot: Value) -> bool {
        let func = &self.builder.func;
        func.def_op(slot).is_some_and(|op| matches!(func.attr(op), Attr::Slot { size: 256.., .. }))
    }

    fn flag_if(&self, flag: Value, flags: Flags) -> Flags {
        if self.is_set(flag) { flags } else { Flags::NONE }
    }

    fn effect_intrinsic(&mut self, stem: &str, call: &Intrinsic) -> Option<()> {
        let (opcode, attr, operands): (_, _, &[Value]) = match (stem, call.args) {
            ("lifetime.start" | "lifetime.end", [.., slot]) if self.is_large_slot(*slot) => {
                (opcode_named(stem), Attr::None, std::slice::from_ref(slot))
            }
            ("lifetime.start" | "lifetime.end" | "assume" | "va_end" | "donothing" | "invariant.end", _)
            | ("experimental.noalias.scope.decl" | "var.annotation" | "fake.use" | "clear_cache", _)
            | ("dbg.declare" | "dbg.value" | "dbg.assign" | "dbg.label" | "sideeffect" | "eh.unwind.init", _) => {
                return Some(());
            }
            ("memcpy" | "memcpy.inline" | "memmove" | "memset" | "memset.inline", &[to, from, bytes, volatile]) => {
                let operands = [to, from, self.widen(bytes, false)];
                let op = self.builder.op(opcode_named(stem.trim_end_matches(".inline")), Attr::None, &operands, &[]);
                self.builder.func.set_flags(op, self.flag_if(volatile, Flags::VOLATILE));
                return Some(());
            }
            ("trap" | "ubsantrap", _) => {
                self.builder.op(Opcode::Trap, Attr::None, &[], &[]);
                self.continue_in_new_block();
                return Some(());
            }
            ("eh.sjlj.longjmp", &[buffer]) => {
                self.builtin_longjmp(buffer);
                return Some(());
            }
            ("debugtrap", []) => (Opcode::Asm, assembly("int3", ""), &[]),
            ("va_start", [_]) => (Opcode::VaStart, Attr::None, call.args),
            ("va_copy", &[to, from]) => {
                (Opcode::MemCpy, Attr::None, &[to, from, self.builder.int(Type::I64, VA_LIST_BYTES)])
            }
            ("stackrestore", [_]) => (Opcode::StackRestore, Attr::None, call.args),
            ("prefetch", &[address, write, locality, _]) => {
                let locality = self.builder.func.as_bits(locality)?.min(3) as u8;
                (Opcode::Prefetch, Attr::Prefetch { write: self.is_set(write), locality }, &[address])
            }
            ("masked.store", &[value, address, .., mask]) => {
                (Opcode::MaskedStore, self.masked_access(call, 2)?, &[value, address, mask])
            }
            _ => return None,
        };
        self.builder.op(opcode, attr, operands, &[]);
        Some(())
    }

    /// Up to LLVM 21 the alignment is the argument at `position`; since then it is an attribute.
    fn masked_access(&self, call: &Intrinsic, position: usize) -> Option<Attr> {
        let stated = if call.args.len() == 4 { self.builder.func.as_bits(call.args[position]) } else { None };
        let align = stated.map_or(call.align.unwrap_or(1), |align| align as u32);
        align.is_power_of_two().then(|| Attr::Access(Access::aligned(align)))
    }

    fn integer_intrinsic(&mut self, stem: &str, args: &[Value], ty: Type) -> Option<Value> {
        Some(match (stem, args) {
            ("smin" | "smax" | "umin" | "umax" | "sadd.sat" | "uadd.sat" | "ssub.sat" | "usub.sat", [_, _])
            | ("ctpop" | "bswap" | "bitreverse", [_])
            | ("fshl" | "fshr", [_, _, _]) => self.arithmetic(opcode_named(stem), Flags::NONE, args),
            ("abs" | "ctlz" | "cttz", &[operand, poisons]) => {
                self.arithmetic(opcode_named(stem), self.flag_if(poisons, Flags::NSW | Flags::NONZERO), &[operand])
            }
            ("scmp" | "ucmp", &[left, right]) => self.three_way_compare(stem == "scmp", left, right, ty),
            ("ptrmask", &[address, mask]) if ty.is_ptr() => {
                let bits = self.builder.cast(Opcode::PtrToInt, address, Type::I64);
                let kept = self.builder.binary(Opcode::And, bits, mask);
                let distance = self.builder.binary(Opcode::Sub, kept, bits);
                self.builder.ptradd(address, distance, 1)
            }
            _ => return None,
        })
    }

    pub(super) fn float_intrinsic(&mut self, stem: &str, call: &Intrinsic, ty: Type) -> Option<Value> {
        let Intrinsic { args, flags, .. } = *call;
        args.first().filter(|&&first| self.ty(first).element().is_float())?;
        Some(match (stem, args) {
            ("sqrt" | "fabs" | "floor" | "ceil" | "rint", [_])
            | ("minnum" | "maxnum" | "copysign", [_, _])
            | ("fma", [_, _, _]) => self.arithmetic(opcode_named(stem), flags, args),
            ("trunc", [_]) => self.arithmetic(Opcode::FTrunc, flags, args),
            ("nearbyint" | "roundeven", [_]) => self.arithmetic(Opcode::Rint, flags, args),
            ("fmuladd", &[left, right, addend]) => {
                let product = self.arithmetic(Opcode::FMul, flags | Flags::CONTRACT, &[left, right]);
                self.arithmetic(Opcode::FAdd, flags | Flags::CONTRACT, &[product, addend])
            }
            ("canonicalize", &[operand]) => {
                let one = self.builder.func.float(ty, 1.0);
                self.arithmetic(Opcode::FMul, flags, &[operand, one])
            }
            ("arithmetic.fence", [_]) => self.arithmetic(Opcode::Freeze, Flags::NONE, args),
            ("minimum" | "maximum" | "minimumnum" | "maximumnum", &[left, right]) => {
                self.ordered_extreme(stem.starts_with("max"), !stem.ends_with("num"), left, right)
            }
            ("is.fpclass", &[operand, classes]) => {
                self.is_in_class(operand, self.builder.func.as_bits(classes)? as u32)
            }
            ("fptosi.sat" | "fptoui.sat", &[operand]) => self.saturating_conversion(stem == "fptosi.sat", operand, ty),
            ("lround" | "llround" | "lrint" | "llrint", [operand]) => {
                let name = self.library_name(stem, *operand);
                let wide = self.pure_call_by_lane(&name, args, ty.with_element(Type::I64));
                self.builder.resize(wide, ty, true)
            }
            ("powi", [base, _]) => {
                let mode = float_suffix(self.ty(*base), ["sf", "df", "xf"]);
                self.pure_call_by_lane(&format!("__powi{mode}2").into(), args, ty)
            }
            ("sin" | "cos" | "tan" | "asin" | "acos" | "atan" | "sinh" | "cosh" | "tanh" | "round", [operand])
            | ("exp" | "exp2" | "exp10" | "log" | "log2" | "log10", [operand])
            | ("pow" | "atan2" | "ldexp", [operand, _]) => {
                self.pure_call_by_lane(&self.library_name(stem, *operand), args, ty)
            }
            _ => return None,
        })
    }

    fn vector_intrinsic(&mut self, stem: &str, call: &Intrinsic, ty: Type) -> Option<Value> {
        if let ("masked.load", &[address, .., mask, otherwise]) = (stem, call.args) {
            let loaded = self.builder.value(Opcode::MaskedLoad, self.masked_access(call, 1)?, &[address, mask], ty);
            return Some(self.builder.select(mask, loaded, otherwise));
        }
        let (opcode, start, vector) = match (stem.strip_prefix("vector.reduce.")?, call.args) {
            (name @ ("add" | "mul" | "and" | "or" | "xor" | "smin" | "smax" | "umin" | "umax"), &[vector]) => {
                (opcode_named(name), None, vector)
            }
            ("fmin", &[vector]) => (Opcode::MinNum, None, vector),
            ("fmax", &[vector]) => (Opcode::MaxNum, None, vector),
            (name @ ("fadd" | "fmul"), &[start, vector]) => (opcode_named(name), Some(start), vector),
            _ => return None,
        };
        if let Some(start) = start.filter(|_| !call.flags.contains(Flags::REASSOC)) {
            return Some((0..self.ty(vector).lanes()).fold(start, |total, index| {
                let lane = self.extract_lane(vector, index);
                self.arithmetic(opcode, call.flags, &[total, lane])
            }));
        }
        let total = self.builder.value(Opcode::Reduce, Attr::Reduction(opcode), &[vector], ty);
        self.builder.flagged(total, call.flags);
        Some(start.map_or(total, |start| self.arithmetic(opcode, call.flags, &[start, total])))
    }

    fn system_intrinsic(&mut self, stem: &str, call: &Intrinsic, ty: Type) -> Option<Value> {
        let args = call.args;
        Some(match (stem, args) {
            ("stacksave", []) | ("threadlocal.address" | "returnaddress" | "frameaddress", [_]) => {
                self.builder.value(opcode_named(stem), Attr::None, args, ty)
            }
            ("thread.pointer", []) => self.builder.value(Opcode::Asm, assembly("movq %fs:0, $0", "=r"), &[], ty),
            ("read_register", []) => {
                let register = call.note.filter(|name| matches!(*name, "rsp" | "esp" | "rbp" | "ebp"))?;
                self.builder.value(Opcode::Asm, assembly(&format!("mov %{register}, $0"), "=r"), &[], ty)
            }
            ("readcyclecounter", []) => {
                let attr = assembly("rdtsc; shlq $$32, %rdx; orq %rdx, %rax", "={ax},~{dx},~{flags}");
                self.builder.value(Opcode::Asm, attr, &[], ty)
            }
            ("load.relative", &[table, offset]) => {
                self.builder.func.as_address(table).filter(|table| self.reader.widened_tables.contains(table.0))?;
                let offset = self.widen(offset, true);
                let entry = self.builder.ptradd(table, offset, 2);
                self.builder.load(ty, entry, Access::aligned(8))
            }
            ("eh.sjlj.setjmp", &[buffer]) => self.builtin_setjmp(buffer),
            ("eh.dwarf.cfa", [_]) => {
                let depth = self.builder.int(Type::I32, 0);
                let frame = self.builder.value(Opcode::FrameAddress, Attr::None, &[depth], ty);
                self.builder.offset(frame, 16)
            }
            ("get.rounding", []) => self.rounding_mode(),
            _ => return None,
        })
    }

    /// Intrinsics that only inform or question LLVM's optimizer.
    fn hint_intrinsic(&mut self, stem: &str, args: &[Value], ty: Type) -> Option<Value> {
        Some(match (stem, args) {
            ("expect", &[value, expected]) => self.expect(value, expected, EXPECT_WEIGHTS),
            ("expect.with.probability", &[value, expected, probability]) => {
                let probability = f64::from_bits(self.builder.func.as_bits(probability)? as u64).clamp(0.0, 1.0);
                self.expect(value, expected, [probability, 1.0 - probability].map(|share| (share * 1e6) as u64 + 1))
            }
            ("is.constant", [value]) => self.builder.value(Opcode::IsConstant, Attr::None, &[*value], Type::I1),
            ("objectsize", &[_, wants_minimum, ..]) => self.builder.int(ty, i64::from(self.is_set(wants_minimum)) - 1),
            ("annotation" | "ptr.annotation" | "launder.invariant.group" | "strip.invariant.group", [value, ..]) => {
                *value
            }
            ("invariant.start", _) => self.builder.func.zero(ty),
            _ => return None,
        })
    }

    fn expect(&mut self, value: Value, expected: Value, weights: [u64; 2]) -> Value {
        if let Some(expected) = self.builder.func.as_bits(expected) {
            self.control.expectations.insert(value, Expectation { value: expected, weights });
        }
        value
    }

    fn pair_intrinsic(&mut self, stem: &str, call: &Intrinsic) -> Option<Values> {
        match (stem, call.args, call.results) {
            ("frexp" | "modf", &[operand], &[first, second]) if first.is_float() => {
                let slot = self.builder.alloca(second.natural_align().into(), second.natural_align());
                let name = self.library_name(stem, operand);
                let op = self.library_call(name, &[operand, slot], &[first], FunctionAttrs::ARGUMENT_MEMORY);
                let stored = self.builder.load(second, slot, Access::aligned(second.natural_align()));
                Some(smallvec![self.builder.func.result(op), stored])
            }
            ("sincos", &[operand], &[ty, _]) => {
                let names = ["sin", "cos"].map(|stem| self.library_name(stem, operand));
                Some(names.iter().map(|name| self.pure_call_by_lane(name, call.args, ty)).collect())
            }
            (_, &[left, right], [_, _]) => {
                let operation = stem.strip_suffix(".with.overflow")?;
                let test = Opcode::from_name(&format!("{operation}.overflow"))?;
                let wrapped = self.builder.binary(opcode_named(&operation[1..]), left, right);
                Some(smallvec![wrapped, self.builder.binary(test, left, right)])
            }
            _ => None,
        }
    }

    /// The C library's name for a function of `operand`'s precision.
    pub(super) fn library_name(&self, stem: &str, operand: Value) -> Name {
        format!("{stem}{}", float_suffix(self.ty(operand), ["f", "", "l"])).into()
    }

    pub(super) fn library_call(&mut self, name: Name, args: &[Value], results: &[Type], attrs: FunctionAttrs) -> Op {
        let params: SmallVec<[Type; 2]> = args.iter().map(|&arg| self.ty(arg)).collect();
        let signature = Signature::new(&params, results);
        if self.reader.library_calls.get(&name).is_none() {
            self.reader.library_calls.insert(Symbol::function(name.clone(), signature.clone()));
        }
        let callee = self.builder.func.address(name, 0);
        let jumps = attrs.intersects(FunctionAttrs::NO_RETURN | FunctionAttrs::RETURNS_TWICE);
        let site = CallSite {
            attrs: if jumps { attrs } else { attrs | FunctionAttrs::WILL_RETURN },
            ..CallSite::new(signature)
        };
        self.builder.call(callee, site, args)
    }

    /// Clang uses an intrinsic only where `errno` does not matter, so the call counts as pure.
    pub(super) fn pure_call_by_lane(&mut self, name: &Name, args: &[Value], ty: Type) -> Value {
        if !ty.is_vector() {
            let op = self.library_call(name.clone(), args, &[ty], FunctionAttrs::NO_READ | FunctionAttrs::NO_WRITE);
            return self.builder.func.result(op);
        }
        (0..ty.lanes()).fold(self.builder.func.zero(ty), |vector, index| {
            let lane_of = |&arg: &Value| if self.ty(arg).is_vector() { self.extract_lane(arg, index) } else { arg };
            let lanes: Values = args.iter().map(lane_of).collect();
            let lane = self.pure_call_by_lane(name, &lanes, ty.element());
            self.insert_lane(vector, lane, index)
        })
    }
}

pub(super) fn float_suffix(ty: Type, [single, double, extended]: [&str; 3]) -> &str {
    match ty.element() {
        Type::F32 => single,
        Type::F64 => double,
        _ => extended,
    }
}

pub(super) fn assembly(template: &str, constraints: &str) -> Attr {
    let (template, constraints) = (template.into(), constraints.into());
    Attr::Asm(Arc::new(InlineAsm { template, constraints, side_effects: true, ..InlineAsm::default() }))
}
