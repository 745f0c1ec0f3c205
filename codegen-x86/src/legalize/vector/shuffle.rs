//! Shuffles. Each register of the result is a choice of bytes, which is matched against the instructions.

use super::super::parts::{Lowering, Parts};
use super::super::simd::Mnemonic::*;
use super::machine::{Machine, YMM, by_width, register_type};
use super::{Vectors, is_packed};
use hopt_ir::{Attr, Op, Opcode, Value};
use smallvec::SmallVec;

/// Where each byte of a register comes from: a register and a position in it. None is arbitrary.
type Picks = [Option<(Value, usize)>];

impl Vectors {
    pub(super) fn shuffle(&mut self, m: &mut Machine, op: Op) {
        let (sources, result) = (m.b.func.operand_array::<2>(op), m.b.func.result(op));
        let Attr::Shuffle(picks) = m.b.func.attr(op).clone() else { unreachable!("a shuffle names its lanes") };
        let from = self.merged_layout(m.b.func, sources[0], &sources);
        let count = from.lanes() as usize;
        let locate = |pick: u32| Some((pick as usize / count, pick as usize % count)).filter(|&(side, _)| side < 2);
        if is_packed(from) {
            let to = from.vector(picks.len() as u32);
            let parts = sources.map(|source| self.parts(m, source, from));
            let (lane, size) = (from.element().bytes() as usize, m.register_bytes(from) as usize);
            let bytes = picks.iter().flat_map(|&pick| (0..lane).map(move |byte| Some((locate(pick)?, byte))));
            let bytes = bytes.map(|pick| {
                let ((side, index), byte) = pick?;
                Some((parts[side][index * lane / size], index * lane % size + byte))
            });
            let (mut bytes, size): (Vec<_>, _) = (bytes.collect(), m.register_bytes(to) as usize);
            bytes.resize(bytes.len().next_multiple_of(size), None);
            if let Some(parts) = bytes.chunks(size).map(|picks| m.shuffle(picks)).collect::<Option<Parts>>() {
                return self.set(result, to, parts);
            }
        }
        let lanes = sources.map(|source| self.scalars(m, source));
        let lanes: Vec<_> = picks.iter().map(|&pick| locate(pick).map(|(side, index)| lanes[side][index])).collect();
        self.set_scalars(m, result, &lanes);
    }
}

/// Whether every pick that matters is the one that `wanted` gives for its position.
fn follows(picks: &Picks, wanted: impl Fn(usize) -> (Value, usize)) -> bool {
    picks.iter().enumerate().all(|(at, pick)| pick.is_none_or(|pick| pick == wanted(at)))
}

/// The picks as whole elements of `size` bytes, if that is what they are.
fn elements(picks: &Picks, size: usize) -> Option<Vec<Option<(Value, usize)>>> {
    let element = |bytes: &Picks| match bytes.iter().enumerate().find_map(|(at, pick)| Some((at, (*pick)?))) {
        None => Some(None),
        Some((_, (source, from))) => {
            follows(bytes, |at| (source, from / size * size + at)).then_some(Some((source, from / size)))
        }
    };
    picks.chunks(size).map(element).collect()
}

/// The picks of the low 16 bytes, if each half takes from its own half of the sources, and both alike.
fn within_halves(picks: &Picks) -> Option<Vec<Option<(Value, usize)>>> {
    let mut common = vec![None; 16];
    for (at, &pick) in picks.iter().enumerate() {
        if let Some((source, from)) = pick
            && (from / 16 != at / 16 || *common[at % 16].get_or_insert((source, from % 16)) != (source, from % 16))
        {
            return None;
        }
    }
    Some(common)
}

/// The immediate that names four elements among four.
fn selector(elements: &Picks) -> u8 {
    elements.iter().enumerate().map(|(at, pick)| (pick.map_or(at, |pick| pick.1) as u8 % 4) << (2 * at)).sum()
}

fn sources(picks: &Picks) -> SmallVec<[Value; 4]> {
    let mut sources = SmallVec::new();
    for &(source, _) in picks.iter().flatten() {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}

impl Machine<'_, '_> {
    /// A register with these 16 or 32 bytes; none if this level has no good way.
    fn shuffle(&mut self, picks: &Picks) -> Option<Value> {
        let (wide, used) = (picks.len() == 32, sources(picks));
        if used.iter().any(|&source| self.is_wide(source) != wide) {
            let resized = self.with_sources_resized(picks);
            return self.shuffle(&resized);
        }
        match used[..] {
            [] => return Some(self.b.func.zero(register_type(wide))),
            [source] => return self.permute(source, picks),
            [x, y] => {
                if let Some(result) = self.combine(x, y, picks).or_else(|| self.combine(y, x, picks)) {
                    return Some(result);
                }
            }
            _ => {}
        }
        if let Some(merged) = self.merge_in_place(&used, picks) {
            let picks: Vec<_> = picks.iter().map(|pick| pick.map(|(_, from)| (merged, from))).collect();
            return self.permute(merged, &picks);
        }
        let last = *used.last()?;
        let [others, own] = [false, true]
            .map(|wanted| picks.iter().map(|pick| pick.filter(|pick| (pick.0 == last) == wanted)).collect::<Vec<_>>());
        let (others, own) = (self.shuffle(&others)?, self.shuffle(&own)?);
        Some(self.merge(others, own, &picks.iter().map(|pick| Some((*pick)?.0 == last)).collect::<Vec<_>>()))
    }

    /// One register with all the picked bytes where they are now, unless two are in the same place. Every third
    /// element of three registers is the common case.
    fn merge_in_place(&mut self, used: &[Value], picks: &Picks) -> Option<Value> {
        let mut owners = vec![None; picks.len()];
        let apart = picks.iter().flatten().all(|&(source, from)| *owners[from].get_or_insert(source) == source);
        used.iter().copied().filter(|_| apart).reduce(|merged, next| {
            self.merge(merged, next, &owners.iter().map(|owner| owner.map(|owner| owner == next)).collect::<Vec<_>>())
        })
    }

    /// The same picks from registers that are as wide as the result.
    fn with_sources_resized(&mut self, picks: &Picks) -> Vec<Option<(Value, usize)>> {
        let mut resized: Vec<((Value, usize), Value)> = Vec::new();
        let mut resize = |(source, from): (Value, usize)| {
            let (key, from) = if picks.len() == 32 { ((source, 0), from) } else { ((source, from / 16), from % 16) };
            let known = resized.iter().find(|known| known.0 == key).map(|known| known.1);
            let register = known.unwrap_or_else(|| {
                let register =
                    if picks.len() == 32 { self.reinterpret(source, YMM) } else { self.half(source, key.1 == 1) };
                resized.push((key, register));
                register
            });
            (register, from)
        };
        picks.iter().map(|pick| pick.map(&mut resize)).collect()
    }

    fn permute(&mut self, source: Value, picks: &Picks) -> Option<Value> {
        if follows(picks, |at| (source, at)) {
            return Some(source);
        }
        let (wide, local) = (picks.len() == 32, within_halves(picks));
        if let Some(words) = local.as_ref().and_then(|local| elements(local, 4)) {
            return Some(self.op_with(Pshufd, &[source], selector(&words)));
        }
        if let Some(size) = [1, 2, 4, 8].into_iter().find(|size| follows(picks, |at| (source, at % size))) {
            let narrow = self.half(source, false);
            return Some(self.broadcast(narrow, 8 * size as u32, wide));
        }
        if let Some(result) = local.as_ref().and_then(|local| self.move_bytes(source, local)) {
            return Some(result);
        }
        if !self.v3 {
            return self.combine(source, source, picks).or_else(|| self.permute_without_table(source, picks));
        }
        if let Some(quadwords) = elements(picks, 8) {
            return Some(self.op_with(Vpermq, &[source], selector(&quadwords)));
        }
        if let Some(words) = elements(picks, 4).filter(|_| picks.iter().enumerate().any(crosses)) {
            let order: Vec<u8> = words.iter().flat_map(|pick| [pick.map_or(0, |pick| pick.1 as u8), 0, 0, 0]).collect();
            let order = self.constant(&order);
            return Some(self.op(Vpermd, &[order, source]));
        }
        // A table reaches only its own half, so the other bytes come from a copy with the halves exchanged.
        let lookups = [false, true].into_iter().filter_map(|crossing| {
            let own = |entry| (crosses(entry) == crossing).then_some(*entry.1).flatten();
            let table: Vec<u8> =
                picks.iter().enumerate().map(|entry| own(entry).map_or(0x80, |pick| pick.1 as u8 % 16)).collect();
            table.iter().any(|&entry| entry != 0x80).then(|| {
                let bytes = if crossing { self.op_with(Vpermq, &[source], 0x4e) } else { source };
                let table = self.constant(&table);
                self.op(Pshufb, &[bytes, table])
            })
        });
        lookups.collect::<Vec<_>>().into_iter().reduce(|x, y| self.op(Por, &[x, y]))
    }

    /// A shift of each half by whole bytes.
    fn move_bytes(&mut self, source: Value, local: &Picks) -> Option<Value> {
        let (to, from) = local.iter().enumerate().find_map(|(at, pick)| Some((at, (*pick)?.1)))?;
        let mnemonic = if from > to { Psrldq } else { Pslldq };
        follows(local, |at| (source, (at + from).wrapping_sub(to)))
            .then(|| self.op_with(mnemonic, &[source], from.abs_diff(to) as u8))
    }

    /// Elements of 16 bits, perhaps with their bytes exchanged, where each half of the result takes from one half.
    fn permute_without_table(&mut self, source: Value, picks: &Picks) -> Option<Value> {
        let Some(words) = elements(picks, 2) else {
            let exchanged: Vec<_> = (0..16).map(|at| picks[at ^ 1]).collect();
            elements(&exchanged, 2)?;
            let moved = self.permute(source, &exchanged)?;
            let both = [Opcode::Shl, Opcode::LShr].map(|opcode| self.shift_by(opcode, 16, moved, 8));
            return Some(self.op(Por, &both));
        };
        let half_of = |words: &Picks| (0..2).find(|&half| words.iter().flatten().all(|pick| pick.1 / 4 == half));
        let [low, high] = [half_of(&words[..4])?, half_of(&words[4..])?].map(|half| [0x4, 0xe][half]);
        let steps = [(Pshufd, high << 4 | low), (Pshuflw, selector(&words[..4])), (Pshufhw, selector(&words[4..]))];
        let needed = steps.into_iter().filter(|step| step.1 != 0xe4);
        Some(needed.fold(source, |register, (mnemonic, order)| self.op_with(mnemonic, &[register], order)))
    }

    /// The shuffles of two registers that take one instruction, or are too common to take many.
    fn combine(&mut self, x: Value, y: Value, picks: &Picks) -> Option<Value> {
        let (length, pair) = (picks.len(), [x, y]);
        if self.v3 && picks.iter().enumerate().all(|(at, pick)| pick.is_none_or(|pick| pick.1 == at)) {
            return None;
        }
        if let Some(result) = within_halves(picks).and_then(|local| self.combine_within_halves(pair, &local)) {
            return Some(result);
        }
        if let Some(halves) = elements(picks, 16).filter(|_| length == 32) {
            let code = |at: usize| halves[at].map_or(0, |(source, half)| 2 * u8::from(source == y) + half as u8);
            if (code(0), code(1)) == (0, 2) {
                let high = self.half(y, false);
                return Some(self.join_halves(x, high));
            }
            return Some(self.op_with(Vperm2i128, &pair, code(0) | code(1) << 4));
        }
        for (size, second) in [1, 2, 4, 8].into_iter().flat_map(|size| [(size, 0), (size, 1)]) {
            let alternate = |at: usize| (at / size * 2 + second) * size + at % size;
            if follows(picks, |at| (pair[alternate(at) / length], alternate(at) % length)) {
                let packed = self.alternate_elements(pair, size, second == 1);
                return Some(if length == 32 { self.op_with(Vpermq, &[packed], 0xd8) } else { packed });
            }
            if length == 32
                && follows(picks, |at| (pair[at / size % 2], 16 * second + at / size / 2 * size + at % size))
            {
                let spread = pair.map(|source| self.op_with(Vpermq, &[source], 0xd8));
                return Some(self.interleave(spread, size, second));
            }
        }
        None
    }

    fn combine_within_halves(&mut self, pair: [Value; 2], local: &Picks) -> Option<Value> {
        for (size, high) in [8, 4, 2, 1].into_iter().flat_map(|size| [(size, 0), (size, 1)]) {
            if follows(local, |at| (pair[at / size % 2], 8 * high + at / size / 2 * size + at % size)) {
                return Some(self.interleave(pair, size, high));
            }
        }
        let from_both = |words: &Vec<Option<(Value, usize)>>| {
            words.iter().enumerate().all(|(at, pick)| pick.is_none_or(|pick| pick.0 == pair[at / 2]))
        };
        if let Some(words) = elements(local, 4).filter(from_both) {
            return Some(self.op_with(Shufps, &pair, selector(&words)));
        }
        let skipped =
            (1..16).find(|skipped| self.v3 && follows(local, |at| (pair[(at + skipped) / 16], (at + skipped) % 16)))?;
        Some(self.op_with(Palignr, &[pair[1], pair[0]], skipped as u8))
    }

    /// In each half, the low or high elements of both registers in turn.
    fn interleave(&mut self, pair: [Value; 2], size: usize, high: usize) -> Value {
        let choices = [[Punpcklbw, Punpcklwd, Punpckldq, Punpcklqdq], [Punpckhbw, Punpckhwd, Punpckhdq, Punpckhqdq]];
        self.op(by_width(8 * size as u32, choices[high]), &pair)
    }

    /// In each half, the even or odd elements of the first register, then those of the second.
    fn alternate_elements(&mut self, pair: [Value; 2], size: usize, odd: bool) -> Value {
        match size {
            8 => self.interleave(pair, 8, odd.into()),
            4 => self.op_with(Shufps, &pair, if odd { 0xdd } else { 0x88 }),
            _ => {
                let bits = 8 * size as u8;
                let extended = pair.map(|source| {
                    let raised = self.shift_by(Opcode::Shl, 2 * u32::from(bits), source, if odd { 0 } else { bits });
                    self.shift_by(Opcode::AShr, 2 * u32::from(bits), raised, bits)
                });
                self.op(if size == 1 { Packsswb } else { Packssdw }, &extended)
            }
        }
    }

    /// The bytes of `second` where `wanted` says so, and else those of `first`. Either may be any scalar too, if
    /// `wanted` is the same throughout.
    pub(super) fn merge(&mut self, first: Value, second: Value, wanted: &[Option<bool>]) -> Value {
        if !wanted.contains(&Some(true)) {
            return first;
        } else if !wanted.contains(&Some(false)) {
            return second;
        }
        let wide = self.is_wide(first) || self.is_wide(second);
        let is_even =
            |size| wanted.chunks(size).all(|bytes| !bytes.contains(&Some(true)) || !bytes.contains(&Some(false)));
        let bits =
            |size| wanted.chunks(size).rev().fold(0, |bits, bytes| bits << 1 | u8::from(bytes.contains(&Some(true))));
        if self.v3 && is_even(4) {
            self.op_with(Vpblendd, &[first, second], bits(4))
        } else if self.v3 && !wide && is_even(2) {
            self.op_with(Pblendw, &[first, second], bits(2))
        } else if !self.v3 && is_even(8) {
            self.op_with(Shufpd, &if bits(8) == 1 { [second, first] } else { [first, second] }, 2)
        } else {
            let mask =
                (0..if wide { 32 } else { 16 }).map(|at| if wanted.get(at) == Some(&Some(true)) { 0xff } else { 0 });
            let mask = self.constant(&mask.collect::<Vec<_>>());
            self.blend(8, mask, second, first)
        }
    }
}

/// Whether a pick takes from the other half of its source.
fn crosses((at, pick): (usize, &Option<(Value, usize)>)) -> bool {
    pick.is_some_and(|pick| pick.1 / 16 != at / 16)
}
