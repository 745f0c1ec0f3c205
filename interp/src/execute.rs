//! The inner loop: runs one frame until it calls or returns.
//!
//! The arithmetic here repeats that of [`hopt_ir::eval`] for speed; a test compares the two.

use crate::cell::{Cell, Reg};
use crate::code::{Arithmetic, Code, Event, Inst, Operands};
use crate::error::{Fault, Result};
use crate::general;
use crate::memory::Memory;
use hopt_ir::eval::Undefined;

/// Runs from `*resume`, and leaves there the index of the instruction after the last that it started.
pub(crate) fn run(
    code: &Code,
    regs: &mut [Cell],
    resume: &mut usize,
    memory: &mut Memory,
    tank: &mut u64,
) -> Result<Event> {
    let (insts, mut next, mut fuel) = (&code.insts[..], *resume, *tank);
    // Only jumps pay, for the instructions since the last one.
    let mut paid = next;

    let outcome = 'run: loop {
        macro_rules! reg {
            ($reg:expr) => {
                regs[$reg as usize]
            };
        }
        macro_rules! attempt {
            ($result:expr) => {
                match $result {
                    Ok(value) => value,
                    Err(fault) => break 'run Err(fault),
                }
            };
        }
        macro_rules! go_to {
            ($target:expr) => {{
                fuel = attempt!(fuel.checked_sub((next - paid) as u64).ok_or_else(Fault::out_of_fuel));
                next = $target as usize;
                paid = next;
            }};
        }

        let inst = &insts[next];
        next += 1;
        match *inst {
            Inst::Move { to, from } => reg!(to) = reg!(from),
            Inst::Add(x) => aligned(regs, x, |a, b| {
                let (sum, carry) = a.overflowing_add(b);
                (sum, x.unsigned & carry | x.signed & (a as i64).overflowing_add(b as i64).1)
            }),
            Inst::Sub(x) => aligned(regs, x, |a, b| {
                let (difference, borrow) = a.overflowing_sub(b);
                (difference, x.unsigned & borrow | x.signed & (a as i64).overflowing_sub(b as i64).1)
            }),
            Inst::Mul(x) => aligned(regs, x, |a, b| {
                let (product, carry) = a.overflowing_mul(b >> x.unused);
                (product, x.unsigned & carry | x.signed & (a as i64).overflowing_mul(b as i64 >> x.unused).1)
            }),
            Inst::And(x) => plain(regs, x, |a, b| (a & b, false)),
            Inst::Or(x) => plain(regs, x, |a, b| (a | b, x.signed & (a & b != 0))),
            Inst::Xor(x) => plain(regs, x, |a, b| (a ^ b, false)),
            Inst::Shl(x) => shift(regs, x, |a, amount| {
                let shifted = a << amount;
                let wraps = x.unsigned & (shifted >> amount != a) | x.signed & (shifted as i64 >> amount != a as i64);
                (shifted, wraps)
            }),
            Inst::LShr(x) => shift(regs, x, |a, amount| (a >> amount, x.signed && drops_bits(a >> x.unused, amount))),
            Inst::AShr(x) => {
                shift(regs, x, |a, amount| {
                    ((a as i64 >> amount) as u64, x.signed && drops_bits(a >> x.unused, amount))
                });
            }
            Inst::UDiv(x) => {
                attempt!(check_division(regs, x, false));
                plain(regs, x, |a, b| (a / b, x.signed && a % b != 0));
            }
            Inst::URem(x) => {
                attempt!(check_division(regs, x, false));
                plain(regs, x, |a, b| (a % b, false));
            }
            Inst::SDiv(x) => {
                attempt!(check_division(regs, x, true));
                signed(regs, x, |a, b| (a / b, x.signed && a % b != 0));
            }
            Inst::SRem(x) => {
                attempt!(check_division(regs, x, true));
                signed(regs, x, |a, b| (a % b, false));
            }
            Inst::SMin(x) => signed(regs, x, |a, b| (a.min(b), false)),
            Inst::SMax(x) => signed(regs, x, |a, b| (a.max(b), false)),
            Inst::UMin(x) => plain(regs, x, |a, b| (a.min(b), false)),
            Inst::UMax(x) => plain(regs, x, |a, b| (a.max(b), false)),
            Inst::Eq(x) => compare(regs, x, |a, b| a == b),
            Inst::Ne(x) => compare(regs, x, |a, b| a != b),
            Inst::Slt(x) => compare(regs, x, |a, b| ((a << x.unused) as i64) < (b << x.unused) as i64),
            Inst::Sle(x) => compare(regs, x, |a, b| (a << x.unused) as i64 <= (b << x.unused) as i64),
            Inst::Ult(x) => compare(regs, x, |a, b| a < b),
            Inst::Ule(x) => compare(regs, x, |a, b| a <= b),
            Inst::Trunc(x, unused) => {
                let Cell { bits, tag } = reg!(x.a);
                let narrow = bits << unused >> unused;
                let wraps = x.unsigned & (narrow != bits) | x.signed & (extend(bits, unused) != extend(bits, x.unused));
                reg!(x.to) = Cell { bits: narrow, tag: tag & Cell::POISON | u32::from(wraps) };
            }
            Inst::ZExt(x) => plain(regs, x, |a, _| (a, extend(a, x.unused) < 0)),
            Inst::SExt { to, from, unused_before, unused_after } => {
                convert(regs, to, from, |bits| (extend(bits, unused_before) as u64) << unused_after >> unused_after);
            }
            Inst::Select { to, condition, if_true, if_false } => {
                let condition = reg!(condition);
                let chosen = reg!(if condition.bits != 0 { if_true } else { if_false });
                reg!(to) = Cell { bits: chosen.bits, tag: chosen.tag | condition.tag };
            }
            Inst::Single { operation, to, a, b } => {
                let (a, b) = (reg!(a), reg!(b));
                let result = arithmetic!(operation, f32::from_bits(a.bits as u32), f32::from_bits(b.bits as u32));
                reg!(to) = Cell { bits: result.to_bits().into(), tag: a.tag | b.tag };
            }
            Inst::Double { operation, to, a, b } => {
                let (a, b) = (reg!(a), reg!(b));
                let result = arithmetic!(operation, f64::from_bits(a.bits), f64::from_bits(b.bits));
                reg!(to) = Cell { bits: result.to_bits(), tag: a.tag | b.tag };
            }
            Inst::FCmp { predicate, double, to, a, b } => {
                let (a, b) = (reg!(a), reg!(b));
                let number = |bits| if double { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() };
                let holds = predicate.accepts(number(a.bits).partial_cmp(&number(b.bits)));
                reg!(to) = Cell { bits: holds.into(), tag: a.tag | b.tag };
            }
            Inst::SiToFp { to, from, unused, double } => convert(regs, to, from, |bits| {
                let number = extend(bits, unused);
                if double { (number as f64).to_bits() } else { (number as f32).to_bits().into() }
            }),
            Inst::FpExt { to, from } => {
                convert(regs, to, from, |bits| f64::from(f32::from_bits(bits as u32)).to_bits())
            }
            Inst::FpTrunc { to, from } => {
                convert(regs, to, from, |bits| (f64::from_bits(bits) as f32).to_bits().into())
            }
            Inst::PtrAdd { to, base, index, scale, inbounds } => {
                reg!(to) = memory.displace(reg!(base), reg!(index), scale.into(), inbounds);
            }
            Inst::Load8(x) => reg!(x.value) = attempt!(memory.load::<1>(reg!(x.address), x.misaligned)),
            Inst::Load16(x) => reg!(x.value) = attempt!(memory.load::<2>(reg!(x.address), x.misaligned)),
            Inst::Load32(x) => reg!(x.value) = attempt!(memory.load::<4>(reg!(x.address), x.misaligned)),
            Inst::Load64(x) => reg!(x.value) = attempt!(memory.load::<8>(reg!(x.address), x.misaligned)),
            Inst::Store8(x) => attempt!(memory.store::<1>(reg!(x.address), x.misaligned, reg!(x.value))),
            Inst::Store16(x) => attempt!(memory.store::<2>(reg!(x.address), x.misaligned, reg!(x.value))),
            Inst::Store32(x) => attempt!(memory.store::<4>(reg!(x.address), x.misaligned, reg!(x.value))),
            Inst::Store64(x) => attempt!(memory.store::<8>(reg!(x.address), x.misaligned, reg!(x.value))),
            Inst::Alloca { to, size, align } => reg!(to) = Cell::of(attempt!(memory.push(size, align))),
            Inst::Count { counter, amount } => {
                let count = attempt!(memory.load::<8>(reg!(counter), 0)).bits.wrapping_add(reg!(amount).bits);
                attempt!(memory.store::<8>(reg!(counter), 0, Cell::of(count)));
            }
            Inst::Jump(target) => go_to!(target),
            Inst::Branch { condition, if_true, if_false } => {
                // Two jumps, so that the host predicts the branch and does not wait for the condition.
                if attempt!(reg!(condition).defined("branch on")) != 0 { go_to!(if_true) } else { go_to!(if_false) }
            }
            Inst::Switch(index) => go_to!(attempt!(general::choose(&code.switches[index as usize], regs))),
            Inst::General(index) => {
                let cost = attempt!(general::execute(&code.generals[index as usize], regs, memory));
                fuel = fuel.saturating_sub(cost);
            }
            Inst::Leave(event) => {
                fuel = attempt!(fuel.checked_sub((next - paid) as u64).ok_or_else(Fault::out_of_fuel));
                break Ok(event);
            }
        }
    };
    (*resume, *tank) = (next, fuel);
    outcome
}

macro_rules! arithmetic {
    ($operation:expr, $a:expr, $b:expr) => {
        match $operation {
            Arithmetic::Add => $a + $b,
            Arithmetic::Sub => $a - $b,
            Arithmetic::Mul => $a * $b,
            Arithmetic::Div => $a / $b,
            Arithmetic::Neg => -$a,
            Arithmetic::Abs => $a.abs(),
            Arithmetic::Sqrt => $a.sqrt(),
        }
    };
}
use arithmetic;

#[inline(always)]
fn extend(bits: u64, unused: u8) -> i64 {
    (bits << unused) as i64 >> unused
}

#[inline(always)]
fn drops_bits(bits: u64, amount: u64) -> bool {
    bits >> amount << amount != bits
}

/// Applies `compute`, which also says whether its result is poison, to zero-extended operands.
#[inline(always)]
fn plain(regs: &mut [Cell], x: Operands, compute: impl FnOnce(u64, u64) -> (u64, bool)) {
    let (a, b) = (regs[x.a as usize], regs[x.b as usize]);
    let (bits, poison) = compute(a.bits, b.bits);
    regs[x.to as usize] = Cell { bits, tag: a.tag | b.tag | u32::from(poison) };
}

/// Like [`plain`], with the operands and the result in the top bits, where they overflow as 64-bit numbers do.
#[inline(always)]
fn aligned(regs: &mut [Cell], x: Operands, compute: impl FnOnce(u64, u64) -> (u64, bool)) {
    plain(regs, x, |a, b| {
        let (bits, poison) = compute(a << x.unused, b << x.unused);
        (bits >> x.unused, poison)
    });
}

/// Like [`plain`], on sign-extended operands.
#[inline(always)]
fn signed(regs: &mut [Cell], x: Operands, compute: impl FnOnce(i64, i64) -> (i64, bool)) {
    plain(regs, x, |a, b| {
        let (number, poison) = compute(extend(a, x.unused), extend(b, x.unused));
        ((number as u64) << x.unused >> x.unused, poison)
    });
}

/// Like [`aligned`], with the amount as it is.
#[inline(always)]
fn shift(regs: &mut [Cell], x: Operands, compute: impl FnOnce(u64, u64) -> (u64, bool)) {
    plain(regs, x, |a, amount| {
        let (bits, poison) = compute(a << x.unused, amount & 63);
        (bits >> x.unused, poison | (amount >= u64::from(64 - x.unused)))
    });
}

#[inline(always)]
fn compare(regs: &mut [Cell], x: Operands, holds: impl FnOnce(u64, u64) -> bool) {
    let (a, b) = (regs[x.a as usize], regs[x.b as usize]);
    regs[x.to as usize] = Cell { bits: holds(a.bits, b.bits).into(), tag: (a.tag | b.tag) & Cell::POISON };
}

#[inline(always)]
fn convert(regs: &mut [Cell], to: Reg, from: Reg, compute: impl FnOnce(u64) -> u64) {
    let from = regs[from as usize];
    regs[to as usize] = Cell { bits: compute(from.bits), tag: from.tag & Cell::POISON };
}

#[inline(always)]
fn check_division(regs: &[Cell], x: Operands, signed: bool) -> Result<()> {
    let (a, b) = (regs[x.a as usize], regs[x.b as usize]);
    let negates = signed && extend(b.bits, x.unused) == -1;
    let undefined = if b.is_poison() || negates && a.is_poison() {
        Undefined::PoisonDivision
    } else if b.bits == 0 {
        Undefined::DivisionByZero
    } else if negates && a.bits << x.unused == 1 << 63 {
        Undefined::DivisionOverflow
    } else {
        return Ok(());
    };
    Err(undefined.into())
}
