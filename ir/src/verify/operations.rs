//! The typing rule of each operation.

use super::symbols::check_signature;
use super::{Flaw, MAX_OBJECT_BYTES, Site};
use crate::{
    AtomicOrdering, Attr, CallSite, Function, Op, Opcode, Region, RmwOperator, Shape, SymbolKind, SymbolTable, Type,
    Value, sign_extend, truncate,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

type Types = SmallVec<[Type; 4]>;
type Outcome = Result<(), Flaw>;

const I1: Type = Type::I1;
const I64: Type = Type::I64;
const PTR: Type = Type::PTR;

pub(super) fn check(func: &Function, symbols: &SymbolTable, op: Op) -> Outcome {
    let checker = Checker { func, symbols, op, opcode: func.opcode(op), attr: func.attr(op) };
    let stray = func.flags(op).without(checker.opcode.allowed_flags());
    if let Some(flag) = stray.names().next() {
        return checker.fail(format_args!("cannot have the flag `{flag}`"));
    }
    checker.require(takes(checker.opcode, checker.attr), "has the wrong kind of attribute")?;
    checker.attribute()?;
    match checker.opcode.shape() {
        Shape::Cast => checker.cast(),
        Shape::Terminator => checker.terminator(),
        Shape::Other => checker.other(),
        shape => checker.arithmetic(shape),
    }
}

fn takes(opcode: Opcode, attr: &Attr) -> bool {
    use Opcode::*;
    match opcode {
        ICmp => matches!(attr, Attr::IntPredicate(_)),
        FCmp => matches!(attr, Attr::FloatPredicate(_)),
        PtrAdd => matches!(attr, Attr::Scale(_)),
        Alloca => matches!(attr, Attr::Slot { .. }),
        Load | Store | MaskedLoad | MaskedStore | DynamicAlloca => matches!(attr, Attr::Access(_)),
        AtomicRmw => matches!(attr, Attr::Rmw(..)),
        CmpXchg | Fence => matches!(attr, Attr::Ordering(_)),
        Prefetch => matches!(attr, Attr::Prefetch { .. }),
        ShuffleVector => matches!(attr, Attr::Shuffle(_)),
        Reduce => matches!(attr, Attr::Reduction(_)),
        Switch => matches!(attr, Attr::Cases(_)),
        Call => matches!(attr, Attr::Call(_)),
        Asm => matches!(attr, Attr::Asm(_)),
        ProfTrips => matches!(attr, Attr::Sections(_)),
        Dialect => matches!(attr, Attr::Dialect(_)),
        _ => matches!(attr, Attr::None),
    }
}

fn spell(types: &[Type]) -> String {
    format!("({})", types.iter().map(Type::to_string).collect::<Vec<_>>().join(", "))
}

struct Checker<'a> {
    func: &'a Function,
    symbols: &'a SymbolTable,
    op: Op,
    opcode: Opcode,
    attr: &'a Attr,
}

impl Checker<'_> {
    fn fail<T>(&self, problem: impl std::fmt::Display) -> Result<T, Flaw> {
        Site::Op(self.op).flaw(format!("`{}` {problem}", self.opcode))
    }

    fn require(&self, holds: bool, problem: &str) -> Outcome {
        if holds { Ok(()) } else { self.fail(problem) }
    }

    fn types(&self, values: &[Value]) -> Types {
        values.iter().map(|&value| self.func.ty(value)).collect()
    }

    fn operand(&self, index: usize) -> Result<Type, Flaw> {
        let value = self.func.operands(self.op).get(index);
        value.map_or_else(|| self.fail("has too few operands"), |&value| Ok(self.func.ty(value)))
    }

    fn result(&self) -> Result<Type, Flaw> {
        self.func.results(self.op).first().map_or_else(|| self.fail("needs a result"), |&value| Ok(self.func.ty(value)))
    }

    fn vector(&self, ty: Type) -> Result<Type, Flaw> {
        if ty.is_vector() { Ok(ty) } else { self.fail(format_args!("needs a vector, not {ty}")) }
    }

    /// Checks that the operation takes and gives exactly these types.
    fn has_type(&self, operands: &[Type], results: &[Type]) -> Outcome {
        let actual = self.types(self.func.operands(self.op));
        if actual.len() != operands.len() {
            return self.fail(format_args!("needs the operands {}, not {}", spell(operands), spell(&actual)));
        }
        if let Some(index) = (0..actual.len()).find(|&index| actual[index] != operands[index]) {
            let message =
                format!("`{}` needs {} for this operand, not {}", self.opcode, operands[index], actual[index]);
            return Site::Operand(self.op, index).flaw(message);
        }
        let actual = self.types(self.func.results(self.op));
        if *actual != *results {
            return self.fail(format_args!("gives {}, not {}", spell(results), spell(&actual)));
        }
        Ok(())
    }

    /// What can be said of the attribute without knowing any type.
    fn attribute(&self) -> Outcome {
        use AtomicOrdering::{Acquire, Relaxed, Release, Sequential};
        let aligned = |align: u32| self.require(align.is_power_of_two(), "needs an alignment that is a power of two");
        match self.attr {
            Attr::Slot { size, align } => {
                self.require(*size <= MAX_OBJECT_BYTES, "is larger than the address space")?;
                aligned(*align)
            }
            Attr::Access(access) => {
                let is_possible = matches!(
                    (self.opcode, access.ordering),
                    (_, None)
                        | (Opcode::Load, Some(Relaxed | Acquire | Sequential))
                        | (Opcode::Store, Some(Relaxed | Release | Sequential))
                );
                self.require(is_possible, "cannot have this ordering")?;
                aligned(access.align)
            }
            Attr::Prefetch { locality, .. } => self.require(*locality <= 3, "needs a locality from 0 to 3"),
            Attr::Sections(sections) => self.require(sections.is_valid(), "has a section of an impossible size"),
            _ => Ok(()),
        }
    }

    fn arithmetic(&self, shape: Shape) -> Outcome {
        let ty = self.operand(0)?;
        let (lane, mask) = (ty.element(), ty.with_element(I1));
        let (arity, result) = match shape {
            Shape::IntUnary | Shape::FloatUnary => (1, ty),
            Shape::IntTernary | Shape::FloatTernary => (3, ty),
            Shape::Compare | Shape::Overflow => (2, mask),
            _ => (2, ty),
        };
        let (is_suitable, wanted) = match (self.opcode, shape) {
            (Opcode::Guard, _) => (ty == I1, "i1"),
            (Opcode::Bswap, _) => (lane.is_int() && lane.bits() % 16 == 0, "integers of a multiple of 16 bits"),
            (Opcode::ICmp, _) => (!lane.is_float(), "integers or addresses"),
            (Opcode::FCmp, _) | (_, Shape::FloatUnary | Shape::FloatBinary | Shape::FloatTernary) => {
                (lane.is_float(), "floats")
            }
            _ => (lane.is_int(), "integers"),
        };
        if !is_suitable {
            return self.fail(format_args!("works on {wanted}, not on {ty}"));
        }
        self.has_type(&[ty; 3][..arity], &[result])
    }

    fn cast(&self) -> Outcome {
        use Opcode::*;
        let (source, result) = (self.operand(0)?, self.result()?);
        let (from, to) = (source.element(), result.element());
        let is_possible = match self.opcode {
            Trunc => from.is_int() && to.is_int() && to.bits() < from.bits(),
            ZExt | SExt => from.is_int() && to.is_int() && to.bits() > from.bits(),
            FpTrunc => from.is_float() && to.is_float() && to.bits() < from.bits(),
            FpExt => from.is_float() && to.is_float() && to.bits() > from.bits(),
            FpToUi | FpToSi => from.is_float() && to.is_int(),
            UiToFp | SiToFp => from.is_int() && to.is_float(),
            PtrToInt => from.is_ptr() && to == I64,
            IntToPtr => from == I64 && to.is_ptr(),
            _ => !from.is_ptr() && !to.is_ptr() && source.bits() == result.bits(),
        };
        if !is_possible || (self.opcode != Bitcast && source.with_element(to) != result) {
            return self.fail(format_args!("cannot convert {source} to {result}"));
        }
        self.has_type(&[source], &[result])
    }

    fn other(&self) -> Outcome {
        use Opcode::*;
        let (func, op) = (self.func, self.op);
        match (self.opcode, self.attr) {
            (Phi, _) => self.has_type(&Types::from_elem(self.result()?, func.operands(op).len()), &[self.result()?]),
            (Select, _) => {
                let ty = self.operand(1)?;
                let condition = if self.operand(0)?.is_vector() { ty.with_element(I1) } else { I1 };
                self.has_type(&[condition, ty, ty], &[ty])
            }
            (Freeze, _) => self.has_type(&[self.operand(0)?], &[self.operand(0)?]),
            (IsConstant, _) => self.has_type(&[self.operand(0)?], &[I1]),
            (Scope, _) => self.has_type(&[], &[I64]),
            (Restrict, _) => self.has_type(&[PTR, I64, I64], &[PTR]),
            (PtrAdd, _) => self.has_type(&[PTR, I64], &[PTR]),
            (Splat | ExtractElement | InsertElement | ShuffleVector | Reduce | MaskedLoad | MaskedStore, _) => {
                self.on_vectors()
            }
            (MulAddPairs | SumAbsDiffs, _) => {
                let (group, from, to) =
                    if self.opcode == MulAddPairs { (2, Type::I16, Type::I32) } else { (8, Type::I8, I64) };
                let lanes = self.vector(self.operand(0)?)?.lanes().div_ceil(group);
                self.has_type(&[from.vector(lanes * group); 2], &[to.vector(lanes)])
            }
            (Alloca, _) => {
                self.require(func.block_of(op) == func.entry(), "must be in the entry block of its function")?;
                self.has_type(&[], &[PTR])
            }
            (DynamicAlloca, _) => self.has_type(&[I64], &[PTR]),
            (StackSave, _) => self.has_type(&[], &[PTR]),
            (StackRestore | LifetimeStart | LifetimeEnd | Prefetch, _) => self.has_type(&[PTR], &[]),
            (Load, _) => self.has_type(&[PTR], &[self.result()?]),
            (Store, _) => self.has_type(&[self.operand(0)?, PTR], &[]),
            (MemCpy | MemMove, _) => self.has_type(&[PTR, PTR, I64], &[]),
            (MemSet, _) => self.has_type(&[PTR, Type::I8, I64], &[]),
            (_, &Attr::Rmw(operator, _)) => self.read_modify_write(operator),
            (CmpXchg, _) => {
                let ty = self.operand(1)?;
                self.require(ty.is_int() || ty.is_ptr(), "works on an integer or an address")?;
                self.has_type(&[PTR, ty, ty], &[ty, I1])
            }
            (Fence, _) => self.has_type(&[], &[]),
            (TlsAddress, _) => {
                self.has_type(&[PTR], &[PTR])?;
                let symbol = func.as_address(func.operand(op, 0)).and_then(|(name, _)| self.symbols.get(name));
                let is_thread_local = symbol.is_some_and(|symbol| match &symbol.kind {
                    SymbolKind::Variable(variable) => variable.thread_local,
                    kind => matches!(kind, SymbolKind::Alias { .. }),
                });
                self.require(is_thread_local, "needs a thread-local variable")
            }
            (VaStart, _) => {
                self.require(func.signature().variadic, "must be in a variadic function")?;
                self.has_type(&[PTR], &[])
            }
            (ReturnAddress | FrameAddress, _) => {
                self.has_type(&[Type::I32], &[PTR])?;
                self.require(func.as_bits(func.operand(op, 0)).is_some(), "needs a constant depth")
            }
            (ProfCount | ProfTrips | ProfValue, _) => self.has_type(&[PTR, I64], &[]),
            (ProfFirst, _) => self.has_type(&[PTR, PTR], &[]),
            (ProfTrace, _) => self.has_type(&[I64], &[]),
            (For | While | If, _) => self.structured(),
            (_, Attr::Call(site)) => self.call(site),
            (_, Attr::Dialect(dialect)) => (dialect.definition.verify(func, op))
                .or_else(|problem| Site::Op(op).flaw(format!("`{}` is invalid: {problem}", dialect.definition.name()))),
            // The operands of `asm` are checked against its constraints when it is encoded.
            _ => Ok(()),
        }
    }

    fn on_vectors(&self) -> Outcome {
        use Opcode::*;
        let ty =
            self.vector(if matches!(self.opcode, Splat | MaskedLoad) { self.result()? } else { self.operand(0)? })?;
        let (lane, mask) = (ty.element(), ty.with_element(I1));
        match (self.opcode, self.attr) {
            (_, Attr::Shuffle(lanes)) => {
                self.require((1..=Type::MAX_LANES as usize).contains(&lanes.len()), "gives too few or too many lanes")?;
                self.require(lanes.iter().all(|&index| index < 2 * ty.lanes()), "picks a lane that does not exist")?;
                self.has_type(&[ty, ty], &[ty.vector(lanes.len() as u32)])
            }
            (_, &Attr::Reduction(operator)) => {
                let combines_floats = matches!(operator, FAdd | FMul | MinNum | MaxNum);
                if !(lane.is_int() && operator.is_associative() || lane.is_float() && combines_floats) {
                    return self.fail(format_args!("cannot combine the lanes of {ty} by `{operator}`"));
                }
                self.has_type(&[ty], &[lane])
            }
            (Splat, _) => self.has_type(&[lane], &[ty]),
            (ExtractElement, _) => self.has_type(&[ty, I64], &[lane]),
            (InsertElement, _) => self.has_type(&[ty, lane, I64], &[ty]),
            (MaskedLoad, _) => self.has_type(&[PTR, mask], &[ty]),
            _ => self.has_type(&[ty, PTR, mask], &[]),
        }
    }

    fn read_modify_write(&self, operator: RmwOperator) -> Outcome {
        let ty = self.operand(1)?;
        let is_suitable = match operator {
            RmwOperator::Exchange => !ty.is_vector(),
            RmwOperator::FAdd | RmwOperator::FSub | RmwOperator::FMax | RmwOperator::FMin => ty.is_float(),
            _ => ty.is_int(),
        };
        if !is_suitable {
            return self.fail(format_args!("cannot apply `{operator}` to {ty}"));
        }
        self.has_type(&[PTR, ty], &[ty])
    }

    fn call(&self, site: &CallSite) -> Outcome {
        let signature = &site.signature;
        check_signature(signature).or_else(|rule| self.fail(format_args!("is invalid: {rule}")))?;
        let names_too_many = signature.variadic && site.named_params as usize > signature.params.len();
        self.require(!names_too_many, "has fewer arguments than its callee names")?;
        let operands: Types = [PTR].into_iter().chain(signature.params.iter().map(|param| param.ty)).collect();
        self.has_type(&operands, &signature.results.iter().map(|result| result.ty).collect::<Types>())
    }

    fn arguments(&self, region: Region) -> Types {
        self.types(self.func.block_args(self.func.region_entry(region)))
    }

    fn structured(&self) -> Outcome {
        let (func, op) = (self.func, self.op);
        let results = self.types(func.results(op));
        let takes = |index: usize, wanted: &[Type]| match self.arguments(func.regions(op)[index]) {
            actual if *actual == *wanted => Ok(()),
            actual => self.fail(format_args!("needs a region that takes {}, not {}", spell(wanted), spell(&actual))),
        };
        match self.opcode {
            Opcode::For => {
                let index = self.operand(0)?;
                self.require(index.is_int(), "counts with an integer")?;
                self.has_type(&[&[index; 3], &results[..]].concat(), &results)?;
                let step = func.as_bits(func.operand(op, 2)).map(|bits| sign_extend(bits, index.bits()));
                self.require(step.is_none_or(|step| step > 0), "needs a positive step")?;
                takes(0, &[&[index], &results[..]].concat())
            }
            Opcode::While => takes(0, &self.types(func.operands(op))).and_then(|()| takes(1, &results)),
            _ => self.has_type(&[I1], &results).and_then(|()| takes(0, &[])).and_then(|()| takes(1, &[])),
        }
    }

    fn terminator(&self) -> Outcome {
        let func = self.func;
        let region = func.region_of(func.block_of(self.op));
        let owner = func.region_owner(region);
        let is_while = owner.is_some_and(|owner| func.opcode(owner) == Opcode::While);
        let is_test = is_while && owner.is_some_and(|owner| func.regions(owner)[0] == region);
        let operands: Types = match (self.opcode, owner) {
            (Opcode::Branch, _) => [I1].into_iter().collect(),
            (Opcode::Switch, _) => [self.switch_type()?].into_iter().collect(),
            (Opcode::Return, None) => func.signature().results.iter().map(|result| result.ty).collect(),
            (Opcode::Return, Some(_)) => return self.fail("cannot be inside a region"),
            (Opcode::Yield, None) => return self.fail("must be inside a region"),
            (Opcode::Yield, _) if is_test => return Site::Op(self.op).flaw("this region must end in `condition`"),
            (Opcode::Yield, Some(owner)) if is_while => self.types(func.operands(owner)),
            (Opcode::Yield, Some(owner)) => self.types(func.results(owner)),
            (Opcode::Condition, Some(owner)) if is_test => {
                [I1].into_iter().chain(self.types(func.results(owner))).collect()
            }
            (Opcode::Condition, _) => return self.fail("must be in the first region of a `while`"),
            _ => Types::new(),
        };
        self.has_type(&operands, &[])
    }

    fn switch_type(&self) -> Result<Type, Flaw> {
        let ty = self.operand(0)?;
        self.require(ty.is_int(), "works on an integer")?;
        if let Attr::Cases(cases) = self.attr {
            let mut seen = FxHashSet::default();
            self.require(cases.iter().all(|&case| case == truncate(case, ty.bits())), "has a case that does not fit")?;
            if let Some(&case) = cases.iter().find(|&&case| !seen.insert(case)) {
                return self.fail(format_args!("has the case {} twice", sign_extend(case, ty.bits())));
            }
        }
        Ok(ty)
    }
}
