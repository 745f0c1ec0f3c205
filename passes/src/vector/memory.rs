//! The loads and stores of one step.
//!
//! No store touches a byte that the scalar loop would not write. A load touches other bytes only
//! between two that the same step reads, which lie in one object.

use super::Vectorizer;
use super::kernel::{Id, Memory};
use super::widen::{Step, extract, shuffle};
use hopt_ir::{Access, Attr, Opcode, Value};

/// Accesses further apart than this many elements go lane by lane.
const MAX_INTERLEAVING: i64 = 8;

impl Vectorizer {
    /// The accesses that share the vector loads or stores of `id`, each with its element within the stride.
    pub(super) fn interleaved_group(&self, id: Id, lanes: u32) -> Option<Vec<(Id, i64)>> {
        let (kernel, node) = (&self.kernel, &self.kernel[id]);
        let stride = kernel.stride(id).filter(|stride| (2..=MAX_INTERLEAVING).contains(stride))?;
        let (own, bytes) = (kernel.sequence(id)?, node.ty.bytes() as i64);
        let element = |(other, memory): (Id, &Memory)| {
            let sequence = kernel.sequence(other).filter(|sequence| sequence.stream == own.stream)?;
            let is_alike =
                kernel[other].ty == node.ty && kernel[other].is_store() == node.is_store() && memory.mask.is_none();
            (is_alike && (sequence.offset - own.offset) % bytes == 0)
                .then_some((other, (sequence.offset - own.offset) / bytes))
        };
        let mut members: Vec<(Id, i64)> = kernel.accesses().filter_map(element).collect();
        let lowest = members.iter().map(|member| member.1).min()?;
        members.retain(|member| (member.1 - lowest) / stride == -lowest / stride);
        let lowest = members.iter().map(|member| member.1).min()?;
        members.iter_mut().for_each(|member| member.1 -= lowest);

        let is_full = members.len() as i64 == stride
            && (0..stride).all(|element| members.iter().any(|member| member.1 == element));
        // Loads all run at the place of the first, and stores at the place of the last.
        let meeting = if node.is_store() { members.last()?.0 } else { members[0].0 };
        let may_move = |&(member, _): &(Id, i64)| {
            // A later load may itself move up, past the place where these stores meet.
            let may_rise = |other: Id| {
                other > member && !kernel[other].is_store() && kernel.stride(other).is_some_and(|stride| stride > 1)
            };
            let crossed = |other: &Id| {
                let is_passed = (member.min(meeting)..=member.max(meeting)).contains(other) && *other != member;
                is_passed || (member < meeting && may_rise(*other))
            };
            kernel
                .accesses()
                .map(|access| access.0)
                .filter(crossed)
                .all(|other| self.safety.commute(member, other, lanes))
        };
        ((is_full || !node.is_store()) && members.iter().all(may_move)).then_some(members)
    }
}

impl Step<'_> {
    /// Generates every access, in order.
    pub(super) fn accesses(&mut self) {
        let kernel = &self.vectorizer.kernel;
        for (id, _) in kernel.accesses() {
            self.builder.loc = kernel[id].loc;
            if kernel[id].is_store() {
                self.store(id);
            } else if kernel[id].is_uniform {
                self.lane(id, 0);
            } else {
                self.vector(id);
            }
        }
    }

    fn memory(&self, id: Id) -> &Memory {
        self.vectorizer.kernel[id].memory().expect("it is an access")
    }

    /// What is known of a vector access that starts at an element of `id`.
    fn vector_access(&self, id: Id, keeps_tag: bool) -> Access {
        let mut access = self.memory(id).access.clone();
        access.align = access.align.min(self.vectorizer.kernel[id].ty.bytes() as u32);
        access.tag = access.tag.filter(|tag| keeps_tag && tag.path().len() == 1);
        access
    }

    /// The lanes in which an access runs, if not all.
    fn access_mask(&mut self, id: Id) -> Option<Value> {
        let own = self.memory(id).mask.map(|mask| self.vector(mask));
        let active = self.active.map(|(mask, _)| mask);
        let Some((active, own)) = active.zip(own) else { return active.or(own) };
        let own = self.builder.unary(Opcode::Freeze, own);
        Some(self.builder.binary(Opcode::And, active, own))
    }

    fn reversed(&mut self, vector: Value) -> Value {
        shuffle(&mut self.builder, [vector, vector], (0..self.lanes).rev())
    }

    pub(super) fn load_lane(&mut self, id: Id, lane: u32) -> Value {
        let Memory { address, access, .. } = self.memory(id).clone();
        let address = self.lane(address, lane);
        self.builder.load(self.vectorizer.kernel[id].ty, address, access)
    }

    pub(super) fn load(&mut self, id: Id) -> Value {
        let ty = self.vectorizer.kernel[id].ty.vector(self.lanes);
        let (address, access) = (self.memory(id).address, self.vector_access(id, true));
        match self.vectorizer.kernel.stride(id) {
            Some(1) => {
                let address = self.lane(address, 0);
                match self.access_mask(id) {
                    Some(mask) => self.builder.value(Opcode::MaskedLoad, Attr::Access(access), &[address, mask], ty),
                    None => self.builder.load(ty, address, access),
                }
            }
            Some(-1) => {
                let address = self.lane(address, self.lanes - 1);
                let backward = self.builder.load(ty, address, access);
                self.reversed(backward)
            }
            _ => match self.vectorizer.interleaved_group(id, self.lanes) {
                Some(members) => self.load_group(id, &members),
                None => self.gather(ty, |step, lane| step.load_lane(id, lane)),
            },
        }
    }

    /// The address of the lowest element that a group touches.
    fn group_start(&mut self, members: &[(Id, i64)]) -> Value {
        let lowest = members.iter().find(|member| member.1 == 0).expect("the lowest member is element 0").0;
        self.lane(self.memory(lowest).address, 0)
    }

    /// Loads every member, and returns the lanes of `id`.
    fn load_group(&mut self, id: Id, members: &[(Id, i64)]) -> Value {
        let (kernel, lanes) = (&self.vectorizer.kernel, i64::from(self.lanes));
        let (element, stride) = (kernel[id].ty, kernel.stride(id).expect("a group has a stride"));
        let span = (lanes - 1) * stride + 1 + members.iter().map(|member| member.1).max().unwrap_or(0);
        let (start, access) = (self.group_start(members), self.vector_access(id, false));
        // The last chunk moves back, so as to end with the last element that is needed.
        let chunk_start = |chunk: i64| (chunk * lanes).min(span - lanes);
        let chunks: Vec<Value> = (0..(span + lanes - 1) / lanes)
            .map(|chunk| {
                let address = self.builder.offset(start, chunk_start(chunk) * element.bytes() as i64);
                self.builder.load(element.vector(self.lanes), address, access.clone())
            })
            .collect();
        for &(member, offset) in members {
            let place = |lane: i64| {
                let chunk = (lane * stride + offset) / lanes;
                (chunk as usize, (lane * stride + offset - chunk_start(chunk)) as u32)
            };
            let picked = self.pick(&chunks, &(0..lanes).map(place).collect::<Vec<_>>());
            self.vectors.insert((member, element.bits()), picked);
            self.chunks.insert(member, chunks.clone());
        }
        self.vectors[&(id, element.bits())]
    }

    /// The vector whose lanes come from these sources and lanes.
    pub(super) fn pick(&mut self, sources: &[Value], places: &[(usize, u32)]) -> Value {
        let lanes = self.lanes;
        let mut used: Vec<usize> = places.iter().map(|place| place.0).collect();
        used.sort_unstable();
        used.dedup();
        // If no two come from the same lane, blends and one permutation do, which are cheaper than general shuffles.
        let owner = |lane: u32| places.iter().find(|place| place.1 == lane).map(|place| place.0);
        if used.len() > 2 && (0..lanes).all(|lane| owner(lane).is_some()) {
            let blended = used[1..].iter().fold(sources[used[0]], |blended, &source| {
                let picks = (0..lanes).map(|lane| if owner(lane) == Some(source) { lanes + lane } else { lane });
                shuffle(&mut self.builder, [blended, sources[source]], picks)
            });
            return shuffle(&mut self.builder, [blended, blended], places.iter().map(|place| place.1));
        }
        let second = used[1.min(used.len() - 1)];
        let picks = places.iter().map(|place| if place.0 == second { lanes + place.1 } else { place.1 });
        let first_two = shuffle(&mut self.builder, [sources[used[0]], sources[second]], picks);
        used.iter().skip(2).fold(first_two, |picked, &source| {
            let picks = (0..).zip(places).map(|(lane, place)| if place.0 == source { lanes + place.1 } else { lane });
            shuffle(&mut self.builder, [picked, sources[source]], picks)
        })
    }

    fn store(&mut self, id: Id) {
        let kernel = &self.vectorizer.kernel;
        let (address, access) = (self.memory(id).address, self.vector_access(id, true));
        let group = self.vectorizer.interleaved_group(id, self.lanes);
        let value = self.vector(kernel[id].operands[0]);
        match (kernel.stride(id), group) {
            (Some(1), _) if let (Some((_, prefix)), None) = (self.active, self.memory(id).mask) => {
                let address = self.lane(address, 0);
                self.store_prefix(value, kernel[kernel[id].operands[0]].is_uniform, address, &access, prefix);
            }
            (Some(1), _) => {
                let address = self.lane(address, 0);
                match self.access_mask(id) {
                    Some(mask) => {
                        self.builder.op(Opcode::MaskedStore, Attr::Access(access), &[value, address, mask], &[])
                    }
                    None => self.builder.store(value, address, access),
                };
            }
            (Some(-1), _) => {
                let (address, backward) = (self.lane(address, self.lanes - 1), self.reversed(value));
                self.builder.store(backward, address, access);
            }
            (_, Some(members)) if members.last().is_some_and(|last| last.0 == id) => self.store_group(id, members),
            (_, Some(_)) => {}
            _ => {
                for lane in 0..self.lanes {
                    let (address, scalar) = (self.lane(address, lane), extract(&mut self.builder, value, lane));
                    self.builder.store(scalar, address, self.memory(id).access.clone());
                }
            }
        }
    }

    fn store_group(&mut self, id: Id, mut members: Vec<(Id, i64)>) {
        let (kernel, lanes, stride) = (&self.vectorizer.kernel, self.lanes as usize, members.len());
        members.sort_by_key(|member| member.1);
        let values: Vec<Id> = members.iter().map(|member| kernel[member.0].operands[0]).collect();
        let rows = self.vectorizer.rows_under(&values, self.lanes);
        let (start, access) = (self.group_start(&members), self.vector_access(id, false));
        for chunk in 0..stride {
            let interleaved = match &rows {
                Some(rows) => self.regrouped(rows, chunk),
                None => self.interleaved(&values, kernel[id].ty.bits(), chunk),
            };
            let address = self.builder.offset(start, (chunk * lanes) as i64 * kernel[id].ty.bytes() as i64);
            self.builder.store(interleaved, address, access.clone());
        }
    }
}
