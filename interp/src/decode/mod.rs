//! Turns a function into [`Code`].
//!
//! Regions are decoded here rather than lowered first, so that the interpreter checks `lower-regions` too.

mod control;
mod scalar;

use crate::cell::{Cell, Place, Reg, cells};
use crate::code::{Call, Code, Event, General, Inst, Label, Transfer};
use crate::image::Image;
use hopt_ir::eval::{Operation, lanes_of};
use hopt_ir::{Attr, Block, Builder, EntityMap, Flags, Function, Loc, Op, Opcode, Passing, Type, Value};
use smallvec::SmallVec;
use std::borrow::Cow;

/// The choices that change what a function does.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mode {
    /// Whether flags and alignments are ignored.
    pub(crate) lenient: bool,
    /// Whether every `guard` is false.
    pub(crate) failing_guards: bool,
}

struct Decoder<'a> {
    func: &'a Function,
    image: &'a Image,
    mode: Mode,
    code: Code,
    regs: EntityMap<Value, Option<Reg>>,
    /// The instruction that each label stands for.
    labels: Vec<u32>,
    block_labels: EntityMap<Block, Option<Label>>,
    /// Where control goes when a structured operation is done.
    end_labels: EntityMap<Op, Option<Label>>,
    loc: Loc,
}

pub(crate) fn decode(func: &Function, image: &Image, mode: Mode) -> Code {
    let func = &*without_dialects(func);
    let mut decoder = Decoder {
        func,
        image,
        mode,
        code: Code::default(),
        regs: EntityMap::default(),
        labels: Vec::new(),
        block_labels: EntityMap::default(),
        end_labels: EntityMap::default(),
        loc: Loc::UNKNOWN,
    };
    decoder.code.params = decoder.places(func.params());
    // Slots come first, so that no `stackrestore` frees them.
    for op in func.ops(func.entry()) {
        if let Attr::Slot { size, align } = *func.attr(op) {
            decoder.loc = func.loc(op);
            let to = decoder.place(func.result(op)).reg;
            decoder.emit(Inst::Alloca { to, size, align });
        }
    }
    for block in func.all_blocks() {
        decoder.start_block(block);
        for op in func.ops(block) {
            decoder.loc = func.loc(op);
            decoder.operation(op);
        }
    }
    decoder.resolve_labels();
    decoder.code
}

/// A dialect's operation means what it lowers to.
fn without_dialects(func: &Function) -> Cow<'_, Function> {
    let mut func = Cow::Borrowed(func);
    loop {
        let mut foreign = func.all_ops();
        foreign.retain(|&op| func.opcode(op) == Opcode::Dialect);
        if foreign.is_empty() {
            return func;
        }
        let func = func.to_mut();
        for op in foreign {
            let Attr::Dialect(dialect) = func.attr(op).clone() else { continue };
            let values = dialect.definition.lower(&mut Builder::before(func, op), op);
            for (result, value) in func.results(op).to_vec().into_iter().zip(values) {
                func.replace_uses(result, value);
            }
            func.erase_op(op);
        }
    }
}

impl Decoder<'_> {
    fn emit(&mut self, inst: Inst) {
        self.code.insts.push(inst);
        self.code.locs.push(self.loc);
    }

    /// A new register that holds zero.
    fn temporary(&mut self, ty: Type) -> Place {
        let reg = self.code.frame.len();
        self.code.frame.resize(reg + cells(ty), Cell::default());
        Place { reg: reg as Reg, ty }
    }

    fn place(&mut self, value: Value) -> Place {
        let ty = self.func.ty(value);
        if let Some(reg) = self.regs[value] {
            return Place { reg, ty };
        }
        let place = self.temporary(ty);
        self.regs[value] = Some(place.reg);
        if let Some((symbol, offset)) = self.func.as_address(value) {
            let address = self.image.address(symbol).wrapping_add_signed(offset);
            self.code.frame[place.range()].fill(Cell::of(address));
        } else if let Some(lanes) = self.func.as_constant(value).and_then(|constant| lanes_of(constant, ty)) {
            place.write(&mut self.code.frame, &lanes);
        }
        place
    }

    fn places<C: FromIterator<Place>>(&mut self, values: &[Value]) -> C {
        values.iter().map(|&value| self.place(value)).collect()
    }

    fn operation(&mut self, op: Op) {
        let func = self.func;
        let opcode = func.opcode(op);
        if matches!(opcode, Opcode::Phi | Opcode::Alloca) || self.control(op) {
            return;
        }
        let operands: SmallVec<[Place; 3]> = self.places(func.operands(op));
        let results: SmallVec<[Place; 2]> = self.places(func.results(op));
        let mut attr = func.attr(op).clone();
        if let (true, Attr::Access(access)) = (self.mode.lenient && opcode != Opcode::DynamicAlloca, &mut attr) {
            access.align = 1;
        }
        let quick = match (opcode, &attr) {
            // The register of the result holds zero already.
            (Opcode::Guard, _) if self.mode.failing_guards => return,
            (Opcode::IsConstant | Opcode::Scope | Opcode::Prefetch | Opcode::Fence, _) => return,
            (Opcode::LifetimeStart | Opcode::LifetimeEnd, _) => return,
            (Opcode::TlsAddress | Opcode::Restrict, _) => {
                Some(Inst::Move { to: results[0].reg, from: operands[0].reg })
            }
            (Opcode::Load, Attr::Access(access)) => {
                transfer(results[0], operands[0], access.align, [Inst::Load8, Inst::Load16, Inst::Load32, Inst::Load64])
            }
            (Opcode::Store, Attr::Access(access)) => {
                let stores = [Inst::Store8, Inst::Store16, Inst::Store32, Inst::Store64];
                transfer(operands[0], operands[1], access.align, stores)
            }
            (Opcode::ProfCount, _) => Some(Inst::Count { counter: operands[0].reg, amount: operands[1].reg }),
            (Opcode::ProfTrace, _) => Some(Inst::Leave(Event::Trace(operands[0].reg))),
            (Opcode::VaStart, _) => Some(Inst::Leave(Event::VaStart(operands[0].reg))),
            (_, Attr::Call(site)) => {
                let mut passing: Vec<Passing> = site.signature.params.iter().map(|param| param.passing).collect();
                passing.resize(operands.len() - 1, Passing::Direct);
                let (callee, args, results) = (operands[0].reg, operands[1..].to_vec(), results.to_vec());
                self.code.calls.push(Call { callee, args, passing, results });
                Some(Inst::Leave(Event::Call(self.code.calls.len() as u32 - 1)))
            }
            _ => None,
        };
        let flags = if self.mode.lenient { Flags::NONE } else { func.flags(op) };
        match quick {
            Some(inst) => self.emit(inst),
            None => self.compute(opcode, flags, attr, &operands, &results),
        }
    }

    /// Emits an operation that does not change the flow of control.
    fn compute(&mut self, opcode: Opcode, flags: Flags, attr: Attr, operands: &[Place], results: &[Place]) {
        let ends = operands.first().zip(results.first());
        let pure = ends.and_then(|(from, to)| Operation::new(opcode, flags, attr.clone(), from.ty, to.ty));
        let quick = pure.as_ref().and_then(|_| scalar::select(opcode, flags, &attr, operands, results[0]));
        let inst = quick.unwrap_or_else(|| {
            self.code.generals.push(General { opcode, attr, pure, operands: operands.into(), results: results.into() });
            Inst::General(self.code.generals.len() as u32 - 1)
        });
        self.emit(inst);
    }
}

/// The one of `by_size`, for 1, 2, 4 and 8 bytes, that moves `value`.
fn transfer(value: Place, address: Place, align: u32, by_size: [fn(Transfer) -> Inst; 4]) -> Option<Inst> {
    let size = [8, 16, 32, 64].iter().position(|&bits| !value.ty.is_vector() && bits == value.ty.bits())?;
    Some(by_size[size](Transfer { value: value.reg, address: address.reg, misaligned: u8::try_from(align - 1).ok()? }))
}
