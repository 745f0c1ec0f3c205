//! The operations that compute and that access memory.

use super::body::{Body, Typed};
use super::spelling::{self, join, type_name};
use crate::{Access, AtomicOrdering, Attr, Constant, Diagnostic, Flags, Op, Opcode, Shape, Type};

impl Body<'_, '_> {
    pub(super) fn operation(&mut self, op: Op) -> Result<(), Diagnostic> {
        let func = self.func;
        // LLVM's versions disagree on their operands, and a program is right without them.
        if matches!(func.opcode(op), Opcode::LifetimeStart | Opcode::LifetimeEnd) {
            return Ok(());
        }
        let args: Vec<Typed> = func.operands(op).iter().map(|&value| self.typed(value)).collect();
        let text = (self.arithmetic(op, &args))
            .or_else(|| self.vector_operation(op, &args))
            .or_else(|| self.memory_operation(op, &args))
            .or_else(|| self.intrinsic_operation(op, args));
        let Some(text) = text else {
            let message = format!("LLVM has no counterpart of `{}`; lower it first", func.opcode(op));
            return Err(Diagnostic::new(message, func.position(func.loc(op))));
        };
        self.define(op, text);
        Ok(())
    }

    fn arithmetic(&mut self, op: Op, args: &[Typed]) -> Option<String> {
        use Opcode::*;
        let (opcode, flags, ty) = (self.func.opcode(op), self.flags(op), self.tuple_of(self.func.results(op)));
        Some(match (opcode, self.func.attr(op), args) {
            (Add | Sub | Mul | UDiv | SDiv | URem | SRem | And | Or | Xor | Shl | LShr | AShr, _, [left, right])
            | (FAdd | FSub | FMul | FDiv | FRem, _, [left, right]) => format!("{opcode}{flags} {left}, {}", right.text),
            (FNeg | Freeze, _, [operand]) => format!("{opcode}{flags} {operand}"),
            (IsConstant, ..) => "freeze i1 false".to_owned(),
            (Scope, ..) => "freeze i64 0".to_owned(),
            (Restrict, _, [address, ..]) => format!("getelementptr i8, {address}, i64 0"),
            (Guard, _, [checks]) => format!("freeze {checks}"),
            (_, Attr::IntPredicate(predicate), [left, right]) => format!("icmp {predicate} {left}, {}", right.text),
            (_, Attr::FloatPredicate(predicate), [left, right]) => {
                format!("fcmp{flags} {predicate} {left}, {}", right.text)
            }
            (Select, _, [condition, if_true, if_false]) => format!("select{flags} {condition}, {if_true}, {if_false}"),
            (UMulHigh | SMulHigh, _, [left, right]) => self.high_product(opcode == SMulHigh, left, right),
            (_, _, [operand]) if opcode.shape() == Shape::Cast => format!("{opcode}{flags} {operand} to {ty}"),
            (_, _, [left, _]) if opcode.shape() == Shape::Overflow => {
                let (name, pair) =
                    (opcode.name().replace('.', ".with."), format!("{{ {}, {ty} }}", type_name(left.ty)));
                let call = self.intrinsic(&name, &[left.ty], "", &pair, args);
                format!("extractvalue {pair} {}, 1", self.temporary(call))
            }
            (_, &Attr::Scale(1), [base, index]) => format!("getelementptr{flags} i8, {base}, {index}"),
            (_, &Attr::Scale(scale @ 0..0x1_0000_0000), [base, index]) => {
                format!("getelementptr{flags} [{scale} x i8], {base}, {index}")
            }
            (_, Attr::Scale(scale), [base, index]) => {
                format!("getelementptr{flags} i8, {base}, i64 {}", self.temporary(format!("mul {index}, {scale}")))
            }
            _ => return None,
        })
    }

    fn high_product(&mut self, signed: bool, left: &Typed, right: &Typed) -> String {
        let (ty, bits) = (left.ty, left.ty.element_bits());
        let (mut wide, mut amount) = (format!("i{}", 2 * bits), bits.to_string());
        if ty.is_vector() {
            (wide, amount) = (format!("<{} x {wide}>", ty.lanes()), format!("splat ({wide} {amount})"));
        }
        let extend = if signed { "sext" } else { "zext" };
        let [left, right] = [left, right].map(|operand| self.temporary(format!("{extend} {operand} to {wide}")));
        let product = self.temporary(format!("mul {wide} {left}, {right}"));
        format!("trunc {wide} {} to {}", self.temporary(format!("lshr {wide} {product}, {amount}")), type_name(ty))
    }

    fn group_sums(&mut self, opcode: Opcode, left: &Typed, right: &Typed, ty: Type) -> String {
        let (wide, sums) = (type_name(left.ty.with_element(ty)), type_name(ty));
        let extend = if opcode == Opcode::MulAddPairs { "sext" } else { "zext" };
        let [x, y] = [left, right].map(|operand| self.temporary(format!("{extend} {operand} to {wide}")));
        let terms = if opcode == Opcode::MulAddPairs {
            self.temporary(format!("mul {wide} {x}, {y}"))
        } else {
            let difference =
                Typed { ty: left.ty.with_element(ty), text: self.temporary(format!("sub {wide} {x}, {y}")) };
            let call =
                self.intrinsic("abs", &[difference.ty], "", &wide, &[difference.clone(), Typed::number(Type::I1, 0)]);
            self.temporary(call)
        };
        let (lanes, group) = (ty.lanes(), left.ty.lanes() / ty.lanes());
        let column = |first: u32| {
            let mask = join((0..lanes).map(|lane| format!("i32 {}", lane * group + first)));
            format!("shufflevector {wide} {terms}, {wide} poison, <{lanes} x i32> <{mask}>")
        };
        (1..group).fold(column(0), |sum, next| {
            format!("add {sums} {}, {}", self.temporary(sum), self.temporary(column(next)))
        })
    }

    fn vector_operation(&mut self, op: Op, args: &[Typed]) -> Option<String> {
        let (opcode, ty) = (self.func.opcode(op), self.func.ty(*self.func.results(op).first()?));
        Some(match (opcode, self.func.attr(op), args) {
            (Opcode::Splat, _, [lane]) => {
                let (lanes, ty) = (ty.lanes(), type_name(ty));
                let first = self.temporary(format!("insertelement {ty} poison, {lane}, i64 0"));
                format!("shufflevector {ty} {first}, {ty} poison, <{lanes} x i32> zeroinitializer")
            }
            (Opcode::MulAddPairs | Opcode::SumAbsDiffs, _, [left, right]) => self.group_sums(opcode, left, right, ty),
            (Opcode::ExtractElement | Opcode::InsertElement, ..) => {
                format!("{opcode} {}", join(args.iter().map(Typed::to_string)))
            }
            (_, Attr::Shuffle(lanes), [left, right]) => {
                let mask = join(lanes.iter().map(|lane| format!("i32 {lane}")));
                format!("shufflevector {left}, {right}, <{} x i32> <{mask}>", lanes.len())
            }
            (_, &Attr::Reduction(combine), [vector]) => {
                let identity = |value: f64| match ty {
                    Type::F32 => Typed::number(ty, (value as f32).to_bits().into()),
                    Type::F64 => Typed::number(ty, value.to_bits().into()),
                    _ => Typed::number(ty, if value == 0.0 { 1 << 79 } else { 0x3fff << 64 | 1 << 63 }),
                };
                let (name, start) = match combine {
                    Opcode::FAdd => ("fadd", Some(identity(-0.0))),
                    Opcode::FMul => ("fmul", Some(identity(1.0))),
                    Opcode::MinNum => ("fmin", None),
                    Opcode::MaxNum => ("fmax", None),
                    _ => (combine.name(), None),
                };
                let args: Vec<Typed> = start.into_iter().chain([vector.clone()]).collect();
                self.intrinsic(&format!("vector.reduce.{name}"), &[vector.ty], &self.flags(op), &type_name(ty), &args)
            }
            _ => return None,
        })
    }

    fn memory_operation(&mut self, op: Op, args: &[Typed]) -> Option<String> {
        let (flags, ty) = (self.flags(op), self.tuple_of(self.func.results(op)));
        Some(match (self.func.opcode(op), self.func.attr(op), args) {
            (_, Attr::Slot { size, align }, []) => format!("alloca [{size} x i8], align {align}"),
            (Opcode::DynamicAlloca, Attr::Access(access), [bytes]) => {
                format!("alloca i8, {bytes}, align {}", access.align)
            }
            (Opcode::Load, Attr::Access(access), [address]) => {
                self.access("load", &format!("{flags} {ty}, {address}"), access)
            }
            (Opcode::Store, Attr::Access(access), [value, address]) => {
                self.access("store", &format!("{flags} {value}, {address}"), access)
            }
            (_, Attr::Rmw(operator, order), [address, value]) => {
                format!("atomicrmw{flags} {operator} {address}, {value} {order}")
            }
            (Opcode::CmpXchg, &Attr::Ordering(order), [address, expected, new]) => {
                let on_failure = match order {
                    AtomicOrdering::Release => AtomicOrdering::Relaxed,
                    AtomicOrdering::AcquireRelease => AtomicOrdering::Acquire,
                    _ => order,
                };
                format!("cmpxchg{flags} {address}, {expected}, {new} {order} {on_failure}")
            }
            (Opcode::Fence, &Attr::Ordering(order), []) => format!("fence {}", order.max(AtomicOrdering::Acquire)),
            _ => return None,
        })
    }

    fn access(&mut self, verb: &str, operands: &str, access: &Access) -> String {
        let tag = access.tag.as_ref().map(|tag| self.writer.metadata.alias_tag(tag)).unwrap_or_default();
        match access.ordering {
            Some(order) => format!("{verb} atomic{operands} {order}, align {}{tag}", access.align),
            None => format!("{verb}{operands}, align {}{tag}", access.align),
        }
    }

    fn intrinsic_operation(&mut self, op: Op, mut args: Vec<Typed>) -> Option<String> {
        use Opcode::*;
        let (func, opcode) = (self.func, self.func.opcode(op));
        let switch = |flags| Typed::number(Type::I1, func.flags(op).intersects(flags).into());
        let int = |value: u32| Typed::number(Type::I32, value.into());
        let overloads = match (opcode, func.attr(op)) {
            (Abs | Ctlz | Cttz, _) => {
                args.push(switch(Flags::NSW | Flags::NONZERO));
                vec![args[0].ty]
            }
            (MemCpy | MemMove | MemSet, _) => {
                args.push(switch(Flags::VOLATILE));
                if opcode == MemSet { vec![Type::PTR, Type::I64] } else { vec![Type::PTR, Type::PTR, Type::I64] }
            }
            (MaskedLoad, Attr::Access(access)) => {
                let ty = func.ty(func.result(op));
                args.insert(1, int(access.align));
                args.push(Typed { ty, text: spelling::constant(ty, &Constant::Lanes([0].into())) });
                vec![ty, Type::PTR]
            }
            (MaskedStore, Attr::Access(access)) => {
                args.insert(2, int(access.align));
                vec![args[0].ty, Type::PTR]
            }
            (_, &Attr::Prefetch { write, locality }) => {
                const DATA_CACHE: u32 = 1;
                args.extend([write.into(), locality.into(), DATA_CACHE].map(int));
                vec![Type::PTR]
            }
            (StackSave | StackRestore | TlsAddress | VaStart | FrameAddress, _) => vec![Type::PTR],
            (ReturnAddress, _) => Vec::new(),
            _ if opcode.shape() == Shape::Other => return None,
            _ => vec![args[0].ty],
        };
        let name = if opcode == FTrunc { "trunc" } else { opcode.name() };
        let flags = if func.flags(op).intersects(Flags::FAST_MATH) { self.flags(op) } else { String::new() };
        Some(self.intrinsic(name, &overloads, &flags, &self.tuple_of(func.results(op)), &args))
    }
}
