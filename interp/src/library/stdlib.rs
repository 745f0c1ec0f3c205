//! `<stdlib.h>`, and the odd function of `<setjmp.h>`, `<assert.h>`, `<errno.h>` and `<time.h>`.

use super::number::{Parsed, parse_float, parse_integer};
use super::{Builtin, EINVAL, ENOMEM, ERANGE, Handler, Process, Reply, sort};
use crate::cell::Cell;
use crate::error::{ErrorKind, Fault, Result};
use crate::memory::Kind;
use hopt_ir::Type;
use std::collections::VecDeque;

/// Time is counted in steps, each taken to last a nanosecond.
const STEPS_PER_SECOND: u64 = 1_000_000_000;

pub(super) fn function(name: &str) -> Option<Builtin> {
    Some(match name {
        "malloc" => |p, a| allocate(p, a[0], 1).map(Reply::bits),
        "calloc" => |p, a| allocate(p, a[0].saturating_mul(a[1]), 1).map(Reply::bits),
        "aligned_alloc" | "memalign" => |p, a| allocate(p, a[1], a[0]).map(Reply::bits),
        "posix_memalign" => |p, a| match allocate(p, a[2], a[1])? {
            0 => Ok(Reply::bits(if a[1].is_power_of_two() { ENOMEM } else { EINVAL })),
            block => p.memory.write_number(a[0], 8, block.into()).map(|()| Reply::int(0)),
        },
        "realloc" => |p, a| reallocate(p, a[0], a[1]).map(Reply::bits),
        "reallocarray" => |p, a| reallocate(p, a[0], a[1].saturating_mul(a[2])).map(Reply::bits),
        "free" => |p, a| if a[0] == 0 { Ok(()) } else { p.memory.free(a[0]) }.map(|()| Reply::nothing()),
        "malloc_usable_size" => |p, a| if a[0] == 0 { Ok(0) } else { p.memory.block_size(a[0]) }.map(Reply::bits),

        "exit" => |_, a| Ok(Reply::Exit { status: a.int(0), run_handlers: true }),
        "_exit" | "_Exit" | "quick_exit" => |_, a| Ok(Reply::Exit { status: a.int(0), run_handlers: false }),
        "atexit" | "__cxa_atexit" => |p, a| {
            p.memory.reserve(size_of::<Handler>() as u64)?;
            p.handlers.push(Handler { function: a[0], argument: a[1] });
            Ok(Reply::int(0))
        },
        "abort" => |_, _| Err(Fault::new(ErrorKind::Aborted, "the program called abort")),
        "__assert_fail" => |p, a| {
            let condition = String::from_utf8_lossy(p.memory.string(a[0])?);
            Err(Fault::new(ErrorKind::Aborted, format!("the assertion `{condition}` failed")))
        },
        "setjmp" | "_setjmp" | "sigsetjmp" | "__sigsetjmp" => |_, a| Ok(Reply::SetJump { buffer: a[0] }),
        "longjmp" | "_longjmp" | "siglongjmp" | "__longjmp_chk" => {
            |_, a| Ok(Reply::LongJump { buffer: a[0], value: a.int(1) })
        }

        "qsort" | "qsort_r" => sort::sort,
        "bsearch" => sort::search,
        "abs" => |_, a| Ok(Reply::bits(a.int(0).unsigned_abs())),
        "labs" | "llabs" | "imaxabs" => |_, a| Ok(Reply::bits((a[0] as i64).unsigned_abs())),
        "div" => |_, a| {
            let [quotient, remainder] = divide(a.int(0).into(), a.int(1).into())?;
            Ok(Reply::bits(u64::from(quotient as u32) | (remainder as u64) << 32))
        },
        "ldiv" | "lldiv" | "imaxdiv" => |_, a| Ok(Reply::Values(divide(a[0] as i64, a[1] as i64)?.into())),
        "rand" | "random" => |p, _| Ok(Reply::bits(p.random.next())),
        "srand" | "srandom" => |p, a| {
            p.random = Random::seeded(a[0] as u32);
            Ok(Reply::nothing())
        },

        "atoi" | "atol" | "atoll" => |p, a| to_integer(p, a[0], 0, 10, true),
        "strtol" | "strtoll" | "strtoimax" => |p, a| to_integer(p, a[0], a[1], a[2] as u32, true),
        "strtoul" | "strtoull" | "strtoumax" => |p, a| to_integer(p, a[0], a[1], a[2] as u32, false),
        "atof" => |p, a| to_float(p, a[0], 0, Type::F64),
        "strtof" => |p, a| to_float(p, a[0], a[1], Type::F32),
        "strtod" => |p, a| to_float(p, a[0], a[1], Type::F64),
        "strtold" => |p, a| to_float(p, a[0], a[1], Type::F80),

        "__errno_location" => |p, _| p.errno_address().map(Reply::bits),
        "getenv" | "secure_getenv" => |_, _| Ok(Reply::int(0)),
        "clock" => |p, _| Ok(Reply::bits(p.steps() / (STEPS_PER_SECOND / 1_000_000))),
        "time" => |p, a| {
            let seconds = p.steps() / STEPS_PER_SECOND;
            if a[0] != 0 {
                p.memory.write_number(a[0], 8, seconds.into())?;
            }
            Ok(Reply::bits(seconds))
        },
        "clock_gettime" => |p, a| write_time(p, a[1], 1),
        "gettimeofday" => |p, a| write_time(p, a[0], 1000),
        _ => return None,
    })
}

/// A heap block of zeros, or null.
fn allocate(process: &mut Process<'_>, size: u64, align: u64) -> Result<u64> {
    let Some(align) = u32::try_from(align).ok().filter(|align| align.is_power_of_two()) else {
        return process.set_errno(EINVAL).map(|()| 0);
    };
    let Ok(block) = process.memory.allocate(size, align, Kind::Heap) else {
        return process.set_errno(ENOMEM).map(|()| 0);
    };
    process.charge(size);
    Ok(block)
}

fn reallocate(process: &mut Process<'_>, old: u64, size: u64) -> Result<u64> {
    if old == 0 {
        return allocate(process, size, 1);
    }
    let kept = process.memory.block_size(old)?.min(size);
    let new = if size == 0 { 0 } else { allocate(process, size, 1)? };
    if new != 0 || size == 0 {
        process.memory.copy(Cell::of(new), Cell::of(old), kept)?;
        process.memory.free(old)?;
    }
    Ok(new)
}

fn divide(dividend: i64, divisor: i64) -> Result<[u128; 2]> {
    let undefined = || Fault::new(ErrorKind::Arithmetic, "division by zero, or one that overflows");
    let quotient = dividend.checked_div(divisor).ok_or_else(undefined)?;
    Ok([quotient, dividend % divisor].map(|number| number as u128))
}

fn to_integer(process: &mut Process<'_>, text: u64, end: u64, base: u32, signed: bool) -> Result<Reply> {
    let parsed = parse_integer(process.memory.string(text)?, base, signed);
    finish_conversion(process, text, end, parsed)
}

fn to_float(process: &mut Process<'_>, text: u64, end: u64, ty: Type) -> Result<Reply> {
    let parsed = parse_float(process.memory.string(text)?, ty);
    finish_conversion(process, text, end, parsed)
}

fn finish_conversion(process: &mut Process<'_>, text: u64, end: u64, parsed: Parsed) -> Result<Reply> {
    if end != 0 {
        process.memory.write_number(end, 8, (text + parsed.length as u64).into())?;
    }
    if parsed.out_of_range {
        process.set_errno(ERANGE)?;
    }
    Ok(Reply::bits(parsed.bits))
}

/// Writes seconds, and the rest in units of `unit` nanoseconds.
fn write_time(process: &mut Process<'_>, address: u64, unit: u64) -> Result<Reply> {
    let fields = [process.steps() / STEPS_PER_SECOND, process.steps() % STEPS_PER_SECOND / unit];
    process.memory.write(address, fields.map(u64::to_le_bytes).as_flattened()).map(|()| Reply::int(0))
}

/// The additive generator of glibc's `rand`, so that a program sees the numbers that it sees natively.
#[derive(Default)]
pub(super) struct Random {
    /// The last 31 terms; none before the first use.
    terms: VecDeque<u32>,
}

impl Random {
    fn seeded(seed: u32) -> Self {
        let next = |&term: &u32| Some((i64::from(term as i32) * 16807).rem_euclid(i32::MAX.into()) as u32);
        let mut random = Self { terms: std::iter::successors(Some(seed.max(1)), next).take(31).collect() };
        random.terms.rotate_left(3);
        for _ in 0..310 {
            random.next();
        }
        random
    }

    fn next(&mut self) -> u32 {
        if self.terms.is_empty() {
            *self = Self::seeded(1);
        }
        self.terms[0] = self.terms[0].wrapping_add(self.terms[28]);
        self.terms.rotate_left(1);
        self.terms[30] >> 1
    }
}
