//! `qsort` and `bsearch`, as machines that stop at each comparison, since that is a call of the program.

use super::{Args, Callback, Process, Reply};
use crate::cell::Cell;
use crate::error::Result;

/// A bottom-up merge sort of the elements' numbers. It is stable, as glibc's is.
struct Sort {
    base: u64,
    size: u64,
    compare: u64,
    context: u64,
    /// Sorted runs of `width` elements.
    runs: Vec<u64>,
    /// The runs of twice that width that have been merged so far.
    merged: Vec<u64>,
    width: usize,
    left: std::ops::Range<usize>,
    right: std::ops::Range<usize>,
}

pub(super) fn sort(process: &mut Process<'_>, args: &Args) -> Result<Reply> {
    let (base, count, size) = (args[0], if args[2] == 0 { 0 } else { args[1] }, args[2]);
    process.memory.view(Cell::of(base), count.saturating_mul(size), 1)?;
    let (runs, merged) = ((0..count).collect(), Vec::new());
    let sort = Sort { base, size, compare: args[3], context: args[4], runs, merged, width: 1, left: 0..0, right: 0..0 };
    Box::new(sort).proceed(process)
}

impl Sort {
    fn proceed(mut self: Box<Self>, process: &mut Process<'_>) -> Result<Reply> {
        let count = self.runs.len();
        while self.left.is_empty() || self.right.is_empty() {
            self.merged.extend(self.left.clone().chain(self.right.clone()).map(|index| self.runs[index]));
            if self.merged.len() == count {
                self.runs = std::mem::take(&mut self.merged);
                self.width *= 2;
            }
            if self.width >= count {
                return self.permute(process);
            }
            let [start, middle, end] = [0, 1, 2].map(|runs| count.min(self.merged.len() + runs * self.width));
            (self.left, self.right) = (start..middle, middle..end);
        }
        let [left, right] = [self.left.start, self.right.start].map(|index| self.base + self.runs[index] * self.size);
        Ok(Reply::Call { function: self.compare, args: [left, right, self.context], then: self })
    }

    fn permute(&self, process: &mut Process<'_>) -> Result<Reply> {
        let (memory, bytes) = (&mut process.memory, self.runs.len() as u64 * self.size);
        let height = memory.stack_height();
        let scratch = memory.push(bytes, 1)?;
        for (position, &element) in (0..).zip(&self.runs) {
            memory.copy(
                Cell::of(scratch + position * self.size),
                Cell::of(self.base + element * self.size),
                self.size,
            )?;
        }
        memory.copy(Cell::of(self.base), Cell::of(scratch), bytes)?;
        memory.pop_to(height);
        Ok(Reply::nothing())
    }
}

impl Callback for Sort {
    fn resume(mut self: Box<Self>, process: &mut Process<'_>, answer: u128) -> Result<Reply> {
        let taken = if answer as i32 <= 0 { self.left.next() } else { self.right.next() };
        self.merged.extend(taken.map(|index| self.runs[index]));
        self.proceed(process)
    }
}

struct Search {
    key: u64,
    base: u64,
    size: u64,
    compare: u64,
    candidates: std::ops::Range<u64>,
}

pub(super) fn search(_: &mut Process<'_>, args: &Args) -> Result<Reply> {
    Ok(Box::new(Search { key: args[0], base: args[1], candidates: 0..args[2], size: args[3], compare: args[4] })
        .proceed())
}

impl Search {
    fn middle(&self) -> u64 {
        self.candidates.start.midpoint(self.candidates.end)
    }

    fn probe(&self) -> u64 {
        self.base.wrapping_add(self.middle().wrapping_mul(self.size))
    }

    fn proceed(self: Box<Self>) -> Reply {
        if self.candidates.is_empty() {
            return Reply::int(0);
        }
        Reply::Call { function: self.compare, args: [self.key, self.probe(), 0], then: self }
    }
}

impl Callback for Search {
    fn resume(mut self: Box<Self>, _: &mut Process<'_>, answer: u128) -> Result<Reply> {
        match answer as i32 {
            0 => return Ok(Reply::bits(self.probe())),
            ..0 => self.candidates.end = self.middle(),
            _ => self.candidates.start = self.middle() + 1,
        }
        Ok(self.proceed())
    }
}
