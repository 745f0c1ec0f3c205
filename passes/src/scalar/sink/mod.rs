//! Moves operations down to colder blocks, so that paths that do not need them do not run them.
//!
//! With a profile, an operation that only a few cold exits need is copied into each. An edge that alone needs a value
//! gets a block.

mod stores;

use super::{count, is_speculatable, size_of};
use crate::Context;
use hopt_ir::analysis::{Dominators, Frequencies, Loops};
use hopt_ir::{Block, CloneMap, Edge, Effects, EntityMap, Function, Loc, Op, Opcode, Use};
use smallvec::{SmallVec, smallvec};

/// The most uses of a value that moves.
const MAX_USES: usize = 8;
/// The most levels of the dominator tree between a value and its uses.
const MAX_DISTANCE: usize = 24;
/// A move must save at least this share of the executions.
const MIN_SAVING: f64 = 0.1;
/// Copies and new blocks must save at least this share.
const MIN_SAVING_FOR_GROWTH: f64 = 0.7;
const MAX_COPIES: usize = 3;

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let mut moved = stores::sink_stores(func, cx);
    let (dominators, loops, frequencies) = (cx.dominators(func), cx.loops(func), cx.frequencies(func));
    let mut places = Places {
        dominators: &dominators,
        loops: &loops,
        frequencies: &frequencies,
        may_copy: func.entry_count() > Some(0) || cx.is_forced(),
        on_edge: EntityMap::default(),
        changes_memory: EntityMap::default(),
    };
    // Users move first, and their operands follow.
    for &block in dominators.reverse_postorder().iter().rev() {
        let mut next = func.previous_op(func.terminator(block));
        while let Some(op) = next {
            next = func.previous_op(op);
            let is_load = func.opcode(op) == Opcode::Load && func.is_simple(op) && !places.changes_memory[block];
            if func.effects(op, cx.symbols).intersects(Effects::WRITES | Effects::PINNED) {
                places.changes_memory[block] = true;
            }
            if (is_load || is_speculatable(func, cx.symbols, op))
                && let Some(targets) = places.colder(func, op, is_load)
            {
                places.send(func, op, &targets);
                moved += 1;
            }
        }
    }
    if moved != 0 {
        cx.applied(func, Loc::UNKNOWN, format_args!("moved {}", count(moved, "operation")));
    }
}

/// Where an operation may go.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start(Block),
    Edge(Edge),
}

/// Places, each with the uses that it serves.
type Targets = SmallVec<[(Place, SmallVec<[Use; MAX_USES]>); 1]>;
/// The places that dominate a use, from just below the value's block downward.
type Descent = SmallVec<[Place; 8]>;

struct Places<'a> {
    dominators: &'a Dominators,
    loops: &'a Loops,
    frequencies: &'a Frequencies,
    may_copy: bool,
    /// For the blocks that this pass has made, the edge into them.
    on_edge: EntityMap<Block, Option<Edge>>,
    /// Whether a block may write, as far as it has been swept.
    changes_memory: EntityMap<Block, bool>,
}

impl Places<'_> {
    fn frequency(&self, func: &Function, place: Place) -> f64 {
        match place {
            Place::Edge(edge) => self.frequencies.edge(func, edge),
            Place::Start(block) => match self.on_edge[block] {
                Some(edge) => self.frequencies.edge(func, edge),
                None => self.frequencies.block(block),
            },
        }
    }

    fn above(&self, func: &Function, block: Block) -> Option<Block> {
        self.on_edge[block].map_or_else(|| self.dominators.immediate(block), |edge| Some(func.source(edge)))
    }

    /// The places below `home` where `used` could get its value. A load passes no join and no write.
    fn descent(&self, func: &Function, home: Block, used: Use, is_load: bool) -> Option<Descent> {
        let mut places = Descent::new();
        let mut block = func.use_block(used);
        if func.is_phi(used.op) && func.opcode(func.terminator(block)) == Opcode::Branch {
            let edge = func.predecessors(func.block_of(used.op))[used.index as usize];
            let is_forward = self.dominators.rank(block) < self.dominators.rank(func.target(edge));
            places.extend(is_forward.then_some(Place::Edge(edge)));
        }
        while block != home {
            (places.len() < MAX_DISTANCE).then(|| places.push(Place::Start(block)))?;
            block = self.above(func, block)?;
        }
        places.reverse();
        if is_load {
            let is_join = |place: &Place| matches!(*place, Place::Start(block) if func.predecessors(block).len() != 1);
            let writes = |place: &Place| matches!(*place, Place::Start(block) if self.changes_memory[block]);
            places.truncate(places.iter().position(is_join).unwrap_or(usize::MAX));
            places.truncate(places.iter().position(writes).map_or(usize::MAX, |index| index + 1));
        }
        places.retain(|place| {
            let block = match *place {
                Place::Edge(edge) => func.source(edge),
                Place::Start(block) => self.on_edge[block].map_or(block, |edge| func.source(edge)),
            };
            self.loops.loop_of(block).is_none_or(|lp| self.loops.contains(lp, home))
        });
        (!places.is_empty()).then_some(places)
    }

    /// The coldest of `places`, and of equals the lowest. An edge has to be much colder than `limit`.
    fn coldest(&self, func: &Function, places: &[Place], limit: f64) -> Option<Place> {
        let pays = |&place: &Place| {
            matches!(place, Place::Start(_)) || self.frequency(func, place) <= limit * (1.0 - MIN_SAVING_FOR_GROWTH)
        };
        let candidates = places.iter().rev().copied().filter(pays);
        candidates.min_by(|&first, &second| self.frequency(func, first).total_cmp(&self.frequency(func, second)))
    }

    /// Where `op` had better be computed.
    fn colder(&self, func: &Function, op: Op, is_load: bool) -> Option<Targets> {
        let (home, &[result]) = (func.block_of(op), func.results(op)) else { return None };
        let uses = Some(func.uses(result)).filter(|uses| (1..=MAX_USES).contains(&uses.len()))?;
        uses.iter().all(|used| func.block_of(used.op) != home).then_some(())?;
        let descents: SmallVec<[Descent; 2]> =
            uses.iter().map(|&used| self.descent(func, home, used, is_load)).collect::<Option<_>>()?;
        let now = self.frequencies.block(home);
        let shared = descents[0].iter().take_while(|place| descents.iter().all(|other| other.contains(place))).count();
        let single = self.coldest(func, &descents[0][..shared], now);
        let single = single.filter(|&place| self.frequency(func, place) <= now * (1.0 - MIN_SAVING));
        let limit = single.map_or(now, |place| self.frequency(func, place));
        let may_copy = self.may_copy && uses.len() > 1 && !self.frequencies.is_cold(home);
        let copies = may_copy.then(|| self.copies(func, uses, &descents, limit)).flatten();
        // What costs nothing is copied only to let its operands follow.
        let frees_operand =
            || func.operands(op).iter().any(|&input| func.def_op(input).is_some() && func.uses(input).len() == 1);
        (copies.filter(|_| size_of(func, op) != 0 || frees_operand()))
            .or_else(|| Some(smallvec![(single?, SmallVec::from_slice(uses))]))
    }

    /// A few places that serve all `uses`, and together run much less often than `limit`.
    fn copies(&self, func: &Function, uses: &[Use], descents: &[Descent], limit: f64) -> Option<Targets> {
        let best: SmallVec<[Place; MAX_USES]> =
            descents.iter().map(|descent| self.coldest(func, descent, limit)).collect::<Option<_>>()?;
        let mut targets = Targets::new();
        for (&used, descent) in uses.iter().zip(descents) {
            let place = *descent.iter().find(|place| best.contains(place))?;
            match targets.iter_mut().find(|target| target.0 == place) {
                Some(target) => target.1.push(used),
                None => targets.push((place, smallvec![used])),
            }
        }
        let total: f64 = targets.iter().map(|target| self.frequency(func, target.0)).sum();
        (targets.len() <= MAX_COPIES && total < limit * (1.0 - MIN_SAVING_FOR_GROWTH)).then_some(targets)
    }

    fn send(&mut self, func: &mut Function, op: Op, targets: &Targets) {
        // Splitting an edge reorders the inputs of phis, so the uses get their copies first.
        let mut copies: SmallVec<[Op; MAX_COPIES]> = smallvec![op];
        for (_, uses) in &targets[1..] {
            let copy = func.clone_op(op, func.after(op), &mut CloneMap::default());
            uses.iter().for_each(|used| func.set_operand(used.op, used.index as usize, func.result(copy)));
            copies.push(copy);
        }
        for (copy, &(place, _)) in copies.into_iter().zip(targets) {
            let block = match place {
                Place::Start(block) => block,
                Place::Edge(edge) => {
                    let block = func.split_edge(edge);
                    self.on_edge[block] = Some(edge);
                    block
                }
            };
            func.move_op(copy, func.after_phis(block));
        }
    }
}
