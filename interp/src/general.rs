//! The operations that have no quick instruction: rare ones, and those on wide values and vectors.

use crate::cell::{Cell, Place};
use crate::code::{General, Label, Switch};
use crate::error::{ErrorKind, Fault, Result};
use crate::memory::Memory;
use hopt_ir::eval::{Lane, Lanes, Operation, pack, unpack};
use hopt_ir::profile::ValueProfile;
use hopt_ir::{Attr, Flags, InlineAsm, Opcode, RmwOperator, Type, truncate};
use smallvec::{SmallVec, smallvec};

/// The bytes that one step of fuel copies or fills.
pub(crate) const BYTES_PER_STEP: u64 = 16;
/// What `returnaddress` and `frameaddress` give: not null, and in no object.
const OPAQUE_ADDRESS: u64 = 0x10_0000;

pub(crate) fn choose(switch: &Switch, regs: &[Cell]) -> Result<Label> {
    let value = switch.value.read(regs)[0].ok_or_else(|| Fault::poison("switch on"))?;
    Ok(switch.cases.binary_search_by_key(&value, |case| case.0).map_or(switch.default, |found| switch.cases[found].1))
}

/// Executes `general`, and returns the fuel that it takes beyond one step.
#[inline(never)]
pub(crate) fn execute(general: &General, regs: &mut [Cell], memory: &mut Memory) -> Result<u64> {
    let General { opcode, attr, operands, results, .. } = general;
    let cell = |index: usize| regs[operands[index].reg as usize];
    let lanes = |index: usize| operands[index].read(regs);
    let align = if let Attr::Access(access) = attr { access.align } else { 1 };
    let address = |address: u64| -> Lanes { smallvec![Some(address.into())] };

    let result = match (opcode, attr) {
        (Opcode::Freeze, _) if operands[0].ty.is_ptr() && !cell(0).is_poison() => {
            return set(regs, results[0], cell(0));
        }
        (_, &Attr::Scale(scale)) if results[0].ty.is_ptr() => {
            return set(regs, results[0], memory.displace(cell(0), cell(1), scale, false));
        }
        _ if let Some(operation) = &general.pure => {
            let values: SmallVec<[Lanes; 3]> = (0..operands.len()).map(lanes).collect();
            operation.apply(&values.iter().map(Lanes::as_slice).collect::<SmallVec<[_; 3]>>())?
        }
        (Opcode::Load, _) => load(memory, cell(0), results[0].ty, align)?,
        (Opcode::Store, _) => return store(memory, cell(1), operands[0].ty, align, &lanes(0)).map(|()| 0),
        (Opcode::MaskedLoad, _) => {
            let mut loaded: Lanes = smallvec![Some(0); results[0].ty.lanes() as usize];
            for (index, pointer, align) in enabled_lanes(cell(0), &lanes(1), results[0].ty, align)? {
                loaded[index] = load(memory, pointer, results[0].ty.element(), align)?[0];
            }
            loaded
        }
        (Opcode::MaskedStore, _) => {
            let (value, ty) = (lanes(0), operands[0].ty);
            for (index, pointer, align) in enabled_lanes(cell(1), &lanes(2), ty, align)? {
                store(memory, pointer, ty.element(), align, &[value[index]])?;
            }
            return Ok(0);
        }
        (Opcode::MemCpy | Opcode::MemMove, _) => {
            let size = cell(2).defined("the size of a copy is")?;
            if *opcode == Opcode::MemCpy {
                check_disjoint(cell(0).bits, cell(1).bits, size)?;
            }
            return memory.copy(cell(0), cell(1), size).map(|()| size / BYTES_PER_STEP);
        }
        (Opcode::MemSet, _) => {
            let size = cell(2).defined("the size of a fill is")?;
            memory.overwrite(cell(0), size, 1, cell(1).is_poison())?.fill(cell(1).bits as u8);
            return Ok(size / BYTES_PER_STEP);
        }
        (_, &Attr::Rmw(operator, _)) => {
            let ty = results[0].ty;
            let old = load(memory, cell(0), ty, 1)?;
            store(memory, cell(0), ty, 1, &modify(operator, ty, &old, lanes(1))?)?;
            old
        }
        (Opcode::CmpXchg, _) => {
            let ty = results[0].ty;
            let old = load(memory, cell(0), ty, 1)?;
            let (found, expected) = old[0].zip(lanes(1)[0]).ok_or_else(|| Fault::poison("cmpxchg compares"))?;
            if found == expected {
                store(memory, cell(0), ty, 1, &lanes(2))?;
            }
            results[1].write(regs, &[Some((found == expected).into())]);
            old
        }
        (Opcode::DynamicAlloca, _) => address(memory.push(cell(0).defined("the size of a stack slot is")?, align)?),
        (Opcode::StackSave, _) => address(OPAQUE_ADDRESS + memory.stack_height() as u64),
        (Opcode::StackRestore, _) => {
            memory.pop_to(cell(0).defined("stackrestore of")?.wrapping_sub(OPAQUE_ADDRESS) as usize);
            return Ok(0);
        }
        (Opcode::ReturnAddress | Opcode::FrameAddress, _) => address(OPAQUE_ADDRESS),
        (_, &Attr::Sections(sections)) => {
            let count = cell(1).defined("the count of a loop is")?;
            for counter in [Some(sections.range_counter(count)), sections.residue_counter(count)].into_iter().flatten()
            {
                let counter = memory.displace(cell(0), Cell::of(counter.into()), 8, false);
                memory.store::<8>(counter, 0, Cell::of(memory.load::<8>(counter, 0)?.bits.wrapping_add(1)))?;
            }
            return Ok(0);
        }
        (Opcode::ProfFirst, _) => {
            if memory.load::<8>(cell(0), 0)?.bits == 0 {
                let now = Cell::of(memory.load::<8>(cell(1), 0)?.bits.wrapping_add(1));
                memory.store::<8>(cell(1), 0, now)?;
                memory.store::<8>(cell(0), 0, now)?;
            }
            return Ok(0);
        }
        (Opcode::ProfValue, _) => {
            let (words, _) = memory.overwrite(cell(0), 8 * ValueProfile::COUNTERS as u64, 1, false)?.as_chunks_mut();
            let mut counters: [u64; ValueProfile::COUNTERS] = std::array::from_fn(|i| u64::from_le_bytes(words[i]));
            ValueProfile::record(&mut counters, cell(1).bits as i64);
            words.copy_from_slice(&counters.map(u64::to_le_bytes));
            return Ok(0);
        }
        (_, Attr::Asm(asm)) => return barrier(asm, general, regs).map(|()| 0),
        (Opcode::Trap, _) => return Err(Fault::new(ErrorKind::Aborted, "the program trapped")),
        (Opcode::Unreachable, _) => return Err(Fault::new(ErrorKind::Undefined, "control reached `unreachable`")),
        (Opcode::For, _) => return Err(Fault::new(ErrorKind::Undefined, "the step of a `for` is not positive")),
        _ => return Err(Fault::new(ErrorKind::Unsupported, format!("the interpreter cannot execute `{opcode}`"))),
    };
    results[0].write(regs, &result);
    Ok(0)
}

fn set(regs: &mut [Cell], place: Place, value: Cell) -> Result<u64> {
    regs[place.reg as usize] = value;
    Ok(0)
}

pub(crate) fn check_disjoint(to: u64, from: u64, size: u64) -> Result<()> {
    if to != from && to.abs_diff(from) < size {
        return Err(Fault::new(ErrorKind::Undefined, "the ranges of a memcpy overlap"));
    }
    Ok(())
}

/// The bytes that hold any bit of a lane.
fn lane_bytes(ty: Type, lane: usize) -> std::ops::Range<usize> {
    let width = ty.element_bits() as usize;
    lane * width / 8..((lane + 1) * width).div_ceil(8)
}

fn load(memory: &Memory, pointer: Cell, ty: Type, align: u32) -> Result<Lanes> {
    let (bytes, poison) = memory.view(pointer, ty.bytes(), align)?;
    let is_poison = |lane| poison.get(lane_bytes(ty, lane)).is_some_and(|marks| marks.contains(&true));
    Ok(unpack(bytes, ty).enumerate().map(|(lane, bits)| (!is_poison(lane)).then_some(bits)).collect())
}

pub(crate) fn store(memory: &mut Memory, pointer: Cell, ty: Type, align: u32, lanes: &[Lane]) -> Result<()> {
    pack(lanes, ty, memory.overwrite(pointer, ty.bytes(), align, false)?);
    for bytes in (0..lanes.len()).filter(|&lane| lanes[lane].is_none()).map(|lane| lane_bytes(ty, lane)) {
        memory.overwrite(Cell::of(pointer.bits + bytes.start as u64), bytes.len() as u64, 1, true)?;
    }
    Ok(())
}

/// The number, address and alignment of each lane that `mask` turns on.
fn enabled_lanes(base: Cell, mask: &[Lane], ty: Type, align: u32) -> Result<SmallVec<[(usize, Cell, u32); 8]>> {
    if mask.contains(&None) {
        return Err(Fault::poison("the mask of an access holds"));
    }
    let lane = |index: usize| {
        let offset = index as u64 * ty.element().bytes();
        let align = 1 << (offset | u64::from(align)).trailing_zeros();
        (index, Cell { bits: base.bits.wrapping_add(offset), tag: base.tag }, align)
    };
    Ok((0..mask.len()).filter(|&index| mask[index] != Some(0)).map(lane).collect())
}

/// What an `atomicrmw` stores.
fn modify(operator: RmwOperator, ty: Type, old: &[Lane], operand: Lanes) -> Result<Lanes> {
    let Some(opcode) = operator.opcode() else { return Ok(operand) };
    let operation = Operation::new(opcode, Flags::NONE, Attr::None, ty, ty).expect("these opcodes are pure");
    let mut combined = operation.apply(&[old, &operand])?;
    if operator == RmwOperator::Nand {
        combined[0] = combined[0].map(|bits| truncate(!bits, ty.bits()));
    }
    Ok(combined)
}

/// Executes assembly without instructions, whose outputs are the inputs that are tied to them.
fn barrier(asm: &InlineAsm, general: &General, regs: &mut [Cell]) -> Result<()> {
    let unsupported = || Fault::new(ErrorKind::Unsupported, "the interpreter cannot execute inline assembly");
    if !asm.template.trim().is_empty() {
        return Err(unsupported());
    }
    let takes_operand = |text: &&str| !text.starts_with('~') && (!text.starts_with('=') || text.contains('*'));
    let inputs = || asm.constraints.split(',').filter(takes_operand).zip(&general.operands);
    let outputs =
        asm.constraints.split(',').enumerate().filter(|(_, text)| text.starts_with('=') && !text.contains('*'));
    for ((number, _), result) in outputs.zip(&general.results) {
        let (_, tied) = inputs().find(|(text, _)| text.parse() == Ok(number)).ok_or_else(unsupported)?;
        let value = regs[tied.range()].to_vec();
        result.receive(regs, Some(&Place { reg: 0, ..*tied }), &value);
    }
    Ok(())
}
