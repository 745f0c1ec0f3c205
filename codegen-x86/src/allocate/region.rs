//! Finds the junctions at which a piece is best kept in one register, as a minimum cut.
//!
//! A junction next to a use gains by being in the register, and one next to a conflict loses. A block without either
//! links two junctions, and costs a store or a load if they differ. The gains flow along the links to the losses, and
//! what the rest of the gains still reach is the region. Only that part of the function is ever looked at.

use super::lifetimes::{Range, Register};
use super::occupancy::Occupancy;
use super::outline::{Outline, Taken};

/// After this many rounds the cut is taken as it is.
const MAX_ROUNDS: usize = 5;
/// So it is if a round leaves this share of the gains.
const SETTLED: f64 = 0.97;
/// Less than any real cost.
const NOTHING: f64 = 1e-6;

/// A choice of junctions for one register.
pub(super) struct Region {
    pub(super) register: Register,
    /// The spans that have an end in the register: where it is taken, and which ends.
    pub(super) spans: Vec<(usize, Taken, [bool; 2])>,
    /// Its loads and stores, with the price of the register.
    pub(super) cost: f32,
}

#[derive(Clone, Copy)]
struct SpanState {
    taken: Taken,
    is_link: bool,
    gains: [f32; 2],
    at_conflict: f32,
    /// What has gone from its entry to its exit.
    flow: f64,
}

#[derive(Clone, Copy)]
struct JunctionState {
    gain: f64,
    /// The gain that has not flowed away, or the loss that has not been met.
    excess: f64,
    /// The last round that reached it.
    round: usize,
}

/// A junction that a round has reached.
#[derive(Clone, Copy)]
struct Visit {
    junction: usize,
    /// The visit that it was reached from, the link, and which end of the link that was.
    from: Option<(usize, usize, usize)>,
    /// What it and the junctions reached from it can take.
    wanted: f64,
}

/// The state of a search, which is kept for its memory.
#[derive(Default)]
pub(super) struct Search {
    spans: Vec<Option<SpanState>>,
    junctions: Vec<Option<JunctionState>>,
    visits: Vec<Visit>,
    sources: Vec<usize>,
    /// The spans that all searches have looked at.
    pub(super) steps: usize,
}

/// One piece and one register.
pub(super) struct Problem<'p, 'a> {
    pub(super) search: &'p mut Search,
    pub(super) outline: &'p mut Outline<'a>,
    pub(super) occupancy: &'p Occupancy<'a>,
    pub(super) register: Register,
}

fn slot<T: Copy>(table: &mut Vec<Option<T>>, index: usize, capacity: usize) -> &mut Option<T> {
    if table.len() <= index {
        table.resize(capacity, None);
    }
    &mut table[index]
}

impl Problem<'_, '_> {
    /// Finds the junctions that gain, and returns what the uses cost with no region.
    fn start(&mut self) -> f64 {
        self.search.spans.clear();
        self.search.junctions.clear();
        self.search.sources.clear();
        let mut without = 0.0;
        for span in 0..self.outline.used_spans {
            let SpanState { gains, at_conflict, .. } = *self.span(span);
            without += f64::from(at_conflict);
            for (end, gain) in self.outline.spans[span].ends.into_iter().zip(gains).filter(|end| end.1 > 0.0) {
                without += end.map_or(0.0, |_| f64::from(gain));
                self.search.sources.extend(end);
            }
        }
        self.search.sources.sort_unstable();
        self.search.sources.dedup();
        without
    }

    /// A cost that no region gets below, if there can be one.
    pub(super) fn bound(mut self) -> Option<f32> {
        let (without, sources) = (self.start(), self.search.sources.len());
        let gain = |source: usize| self.junction(self.search.sources[source]).gain.max(0.0);
        let supply: f64 = (0..sources).map(gain).sum();
        (supply > 0.0).then_some((without - supply) as f32)
    }

    /// The best region, if it is better than none and costs less than `limit`. The register itself costs `price`.
    pub(super) fn solve(mut self, price: f32, limit: f32) -> Option<Region> {
        let without = self.start();
        let mut sources = std::mem::take(&mut self.search.sources);
        let (mut last_round, mut last_supply) = (None, f64::INFINITY);
        for round in 1.. {
            sources.retain(|&junction| self.junction(junction).excess > NOTHING);
            let supply: f64 = sources.iter().map(|&junction| self.junction(junction).excess).sum();
            if supply <= f64::from(price) || without - supply + f64::from(price) >= f64::from(limit) {
                break;
            }
            // What is left to send no longer changes much.
            let is_last = round == MAX_ROUNDS || supply > SETTLED * last_supply;
            last_supply = supply;
            if !self.reach(&sources, supply, round, is_last) || is_last {
                last_round = Some(round);
                break;
            }
            self.send();
        }
        self.search.sources = sources;
        let (spans, gain) = self.cut(last_round?);
        let cost = (without - gain) as f32 + price;
        (gain > f64::from(price) && cost < limit).then_some(Region { register: self.register, spans, cost })
    }

    #[inline(always)]
    fn span(&mut self, index: usize) -> &mut SpanState {
        if !matches!(self.search.spans.get(index), Some(Some(_))) {
            self.look_at_span(index);
        }
        self.search.spans[index].as_mut().expect("it has been looked at")
    }

    #[inline(never)]
    fn look_at_span(&mut self, index: usize) {
        let span = &self.outline.spans[index];
        let taken = match self.outline.ranges_of(span) {
            [whole] => self.occupancy.taken(Range { from: span.from, to: span.to, ..*whole }, self.register),
            ranges => {
                let clip =
                    |range: &Range| Range { from: range.from.max(span.from), to: range.to.min(span.to), ..*range };
                let conflicts = ranges.iter().filter_map(|range| self.occupancy.taken(clip(range), self.register));
                conflicts.reduce(|first, last| (first.0, last.1))
            }
        };
        let is_link = taken.is_none() && span.uses.is_empty() && span.ends.iter().all(Option::is_some);
        let (gains, at_conflict) = if is_link { ([0.0; 2], 0.0) } else { self.outline.gains(span, taken) };
        *slot(&mut self.search.spans, index, self.outline.spans.len()) =
            Some(SpanState { taken, is_link, gains, at_conflict, flow: 0.0 });
        self.search.steps += 1;
    }

    #[inline(always)]
    fn junction(&mut self, index: usize) -> &mut JunctionState {
        if !matches!(self.search.junctions.get(index), Some(Some(_))) {
            self.look_at_junction(index);
        }
        self.search.junctions[index].as_mut().expect("it has been looked at")
    }

    #[inline(never)]
    fn look_at_junction(&mut self, index: usize) {
        let mut gain = 0.0;
        for member in self.outline.open(index) {
            let (span, end) = self.outline.members[member];
            gain += f64::from(self.span(span).gains[end]);
            if gain.is_infinite() {
                break;
            }
        }
        *slot(&mut self.search.junctions, index, self.outline.junction_count()) =
            Some(JunctionState { gain, excess: gain, round: 0 });
    }

    /// What it costs that `end` of the link `span` is in the register, and the other end is not.
    fn capacity(&self, span: usize, end: usize) -> f64 {
        let span = &self.outline.spans[span];
        f64::from(if end == 0 { span.store_cost } else { span.frequency })
    }

    /// What can still flow from `end` of the link `span` to its other end.
    fn room(&self, span: usize, end: usize) -> f64 {
        let flow = self.search.spans[span].map_or(0.0, |state| state.flow);
        self.capacity(span, end) - if end == 0 { flow } else { -flow }
    }

    /// Visits the junctions that `sources` can send to, the nearest first, and says whether any has a loss to meet.
    fn reach(&mut self, sources: &[usize], supply: f64, round: usize, is_last: bool) -> bool {
        self.search.visits.clear();
        for &junction in sources {
            self.junction(junction).round = round;
            self.search.visits.push(Visit { junction, from: None, wanted: 0.0 });
        }
        let (mut next, mut demand) = (0, 0.0);
        while let Some(&Visit { junction, wanted, .. }) = self.search.visits.get(next) {
            next += 1;
            if wanted >= supply {
                continue;
            }
            if demand >= 2.0 * supply && !is_last {
                break;
            }
            for member in self.outline.open(junction) {
                let (span, end) = self.outline.members[member];
                let is_link = self.span(span).is_link;
                let (Some(other), true) = (self.outline.spans[span].ends[1 - end], is_link) else { continue };
                let room = self.room(span, end);
                if room > NOTHING && std::mem::replace(&mut self.junction(other).round, round) != round {
                    let wanted = (-self.junction(other).excess).max(0.0);
                    demand += wanted.min(room);
                    self.search.visits.push(Visit { junction: other, from: Some((next - 1, span, end)), wanted });
                    if wanted >= supply && is_last {
                        self.junction(other).round = 0;
                    }
                }
            }
        }
        demand > NOTHING
    }

    /// Sends as much as the tree of the visits carries.
    fn send(&mut self) {
        for index in (0..self.search.visits.len()).rev() {
            if let Visit { from: Some((parent, span, end)), wanted, .. } = self.search.visits[index] {
                let wanted = wanted.min(self.room(span, end));
                self.search.visits[index].wanted = wanted;
                self.search.visits[parent].wanted += wanted;
            }
        }
        for index in 0..self.search.visits.len() {
            let Visit { junction, from: Some((parent, span, end)), wanted } = self.search.visits[index] else {
                continue;
            };
            let parent = self.junction(self.search.visits[parent].junction);
            let amount = parent.excess.min(wanted);
            if amount > 0.0 {
                parent.excess -= amount;
                self.junction(junction).excess += amount;
                self.search.spans[span]
                    .iter_mut()
                    .for_each(|state| state.flow += if end == 0 { amount } else { -amount });
            }
        }
    }

    /// The spans around the junctions that `round` reached, and what keeping the register there gains.
    fn cut(&mut self, round: usize) -> (Vec<(usize, Taken, [bool; 2])>, f64) {
        let (mut spans, mut gain) = (Vec::new(), 0.0);
        for index in 0..self.search.visits.len() {
            let junction = self.search.visits[index].junction;
            if self.junction(junction).round != round {
                continue;
            }
            gain += self.junction(junction).gain;
            for member in self.outline.open(junction) {
                let (span, end) = self.outline.members[member];
                let state_of = |junction: Option<usize>| *self.search.junctions.get(junction?)?;
                let inside = self.outline.spans[span].ends.map(|end| state_of(end).is_some_and(|it| it.round == round));
                let SpanState { taken, is_link, .. } = *self.span(span);
                gain -= if is_link && !inside[1 - end] { self.capacity(span, end) } else { 0.0 };
                spans.extend((end == 0 || !inside[0]).then_some((span, taken, inside)));
            }
        }
        (spans, gain)
    }
}
