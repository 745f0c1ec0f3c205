//! The cost of running a loop on a set of counters, in operations for each iteration, and the search for the cheapest.

use super::candidates::{Candidates, Formula};
use super::demands::{Demand, Demands, Kind, is_scale, product_cost};
use crate::Context;
use crate::analysis::scev::Expr;
use crate::loops::pressure::{TEMPORARIES, is_general, live_through};
use crate::loops::site::Site;
use crate::loops::trips::Evidence;
use hopt_ir::{Edge, Function, Op, Opcode, Value};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// A register that the loop holds is one less for the code around it.
const REGISTER: f64 = 0.1;
/// A register that there is not costs a reload in each iteration.
const SPILL: f64 = 1.0;
/// An index makes an instruction longer, and splits it on some machines.
const INDEXED: f64 = 0.02;
/// The copy that keeps a counter's old value past its increment.
const COPY: f64 = 0.5;
/// What leaving a demand as it is costs when the pass is forced to act.
const RELUCTANCE: f64 = 100.0;
/// Without a profile, set-up code must pay within this many iterations: most loops are shorter than the mean of all.
const CAUTIOUS_ITERATIONS: f64 = 8.0;
/// The search stops after this many improvements.
const MAX_STEPS: usize = 12;

/// One way to meet one demand.
struct Way {
    /// None leaves it as it is.
    choice: Option<(usize, Formula)>,
    counters: u64,
    /// What it costs apart from the shared things below.
    cost: f64,
    /// Indexes into [`Model::shared`].
    needs: SmallVec<[usize; 4]>,
}

/// Something that is paid for once, however many demands need it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Shared {
    Op(Op),
    /// An invariant, which takes a register.
    Invariant(Expr),
}

pub(super) struct Solution {
    pub(super) counters: u64,
    /// For each demand, the candidate and formula that replace it.
    pub(super) choices: Vec<Option<(usize, Formula)>>,
    pub(super) cost: f64,
}

pub(super) struct Model {
    /// For each demand, the cheapest first.
    ways: Vec<Vec<Way>>,
    /// For each candidate, its cost and what its step needs.
    counters: Vec<(f64, Option<usize>)>,
    existing: u64,
    shared: IndexMap<Shared, f64, FxBuildHasher>,
    /// The invariants that the rest of the loop needs anyway.
    held: Vec<usize>,
    /// The registers that are left for counters and invariants.
    registers: usize,
    /// What one operation in front of the loop costs.
    set_up: f64,
}

impl Model {
    pub(super) fn new(
        func: &Function,
        cx: &Context<'_>,
        site: Site<'_>,
        demands: &Demands,
        candidates: &Candidates,
    ) -> Self {
        let carried = site.blocks().iter().filter(|&&block| site.loops.headed_by(block).is_some());
        let is_other =
            |&phi: &Op| is_general(func.ty(func.result(phi))) && !demands.affine.contains_key(&func.result(phi));
        let others = carried.map(|&header| func.phis(header).filter(is_other).count()).max().unwrap_or(0);
        let mut this = Self {
            ways: Vec::new(),
            counters: Vec::new(),
            existing: (1 << demands.counters.len()) - 1,
            shared: IndexMap::default(),
            held: Vec::new(),
            registers: (cx.target().registers() as usize).saturating_sub(others + TEMPORARIES),
            set_up: 1.0 / iterations(func, site),
        };
        let is_test = |op| {
            demands.list.iter().any(|demand| matches!(demand.kind, Kind::Test { exit, .. } if func.def_op(func.operand(exit.op, 0)) == Some(op)))
        };
        let is_rest = |op| {
            !func.results(op).first().is_some_and(|result| demands.affine.contains_key(result))
                && (func.opcode(op) != Opcode::ICmp || !is_test(op))
        };
        let mut held: Vec<Value> =
            live_through(func, site, is_rest).into_iter().filter(|&value| is_general(func.ty(value))).collect();
        held.sort_unstable();
        this.held = held.into_iter().filter_map(|value| this.invariant(&demands.name_of(value))).collect();
        for (index, candidate) in candidates.0.iter().enumerate() {
            let (increments, start) = match demands.counters.get(index) {
                Some(counter) => (counter.increments.len() as f64, 0),
                None => (1.0, candidate.affine.start.expansion_cost()),
            };
            let step = this.invariant(&candidate.affine.step);
            this.counters.push((increments + f64::from(1 + start) * this.set_up, step));
        }
        for (index, demand) in demands.list.iter().enumerate() {
            let mut ways = vec![this.kept(func, cx, site, demands, demand)];
            for (counter, candidate) in candidates.0.iter().enumerate() {
                ways.extend(
                    candidate
                        .formula(func, demands, index)
                        .map(|formula| this.rewritten(demand, counter, &candidate.affine.step, formula)),
                );
            }
            ways.sort_by(|first, second| this.alone(first).total_cmp(&this.alone(second)));
            this.ways.push(ways);
        }
        this
    }

    /// The register that holds `expr`, unless it is a constant.
    fn invariant(&mut self, expr: &Expr) -> Option<usize> {
        let cost = f64::from(expr.expansion_cost()) * self.set_up;
        expr.as_constant().is_none().then(|| self.shared.insert_full(Shared::Invariant(expr.clone()), cost).0)
    }

    fn kept(&mut self, func: &Function, cx: &Context<'_>, site: Site<'_>, demands: &Demands, demand: &Demand) -> Way {
        let present = &demand.present;
        let mut needs: SmallVec<_> =
            present.ops.iter().map(|&(op, cost)| self.shared.insert_full(Shared::Op(op), cost).0).collect();
        needs.extend(present.invariants.iter().filter_map(|&value| self.invariant(&demands.name_of(value))));
        let is_old = |value: &Value| demands.counters.iter().any(|counter| counter.carried.current == *value);
        let outlives_increment =
            |edge: Edge, user: Op| func.source(edge) == site.latch(func) && func.operands(user).iter().any(is_old);
        let cost = match demand.kind {
            _ if cx.is_forced() => RELUCTANCE,
            Kind::After(phi) if outlives_increment(func.predecessors(func.block_of(phi))[0], phi) => COPY,
            Kind::Test { exit, .. }
                if func.def_op(func.operand(exit.op, 0)).is_some_and(|test| outlives_increment(exit, test)) =>
            {
                COPY
            }
            Kind::Addresses(_) if !present.invariants.is_empty() => INDEXED * demand.weight,
            _ => 0.0,
        };
        Way { choice: None, counters: present.counters, cost, needs }
    }

    fn rewritten(&mut self, demand: &Demand, counter: usize, step: &Expr, formula: Formula) -> Way {
        let is_address = matches!(demand.kind, Kind::Addresses(_));
        let (ops, invariant) = match &formula {
            Formula::Scaled { base, factor } if is_address => {
                (INDEXED + if is_scale(*factor) { 0.0 } else { product_cost(*factor) }, base.without_offset())
            }
            Formula::Scaled { base, factor } if *base == 0.into() => (product_cost(*factor), base.clone()),
            Formula::Scaled { base, factor } => {
                (1.0 + if is_scale(*factor) { 0.0 } else { product_cost(*factor) }, base.without_offset())
            }
            Formula::Shifted { offset } if is_address => {
                (if offset.as_constant().is_some() { 0.0 } else { INDEXED }, offset.without_offset())
            }
            Formula::Shifted { offset } => (f64::from(*offset != 0.into()), offset.without_offset()),
            Formula::Until { last } => (0.0, last + step),
        };
        // Of two ways that cost the same, leaving the code alone comes first.
        let cost = ops * demand.weight + f64::EPSILON.sqrt();
        Way {
            needs: self.invariant(&invariant).into_iter().collect(),
            choice: Some((counter, formula)),
            counters: 1 << counter,
            cost,
        }
    }

    /// What a way costs if it shares nothing.
    fn alone(&self, way: &Way) -> f64 {
        let cost = |&index: &usize| {
            self.shared[index] + if self.is_register(index) && !self.held.contains(&index) { REGISTER } else { 0.0 }
        };
        way.cost + way.needs.iter().map(cost).sum::<f64>()
    }

    fn is_register(&self, index: usize) -> bool {
        matches!(self.shared.get_index(index), Some((Shared::Invariant(_), _)))
    }

    fn cost(&self, ways: &[&Way]) -> f64 {
        let set = ways.iter().fold(0, |set, way| set | way.counters);
        let counters =
            || self.counters.iter().enumerate().filter(|(index, _)| set & 1 << index != 0).map(|entry| entry.1);
        let mut needs: SmallVec<[usize; 32]> =
            ways.iter().flat_map(|way| &way.needs).chain(&self.held).copied().collect();
        needs.extend(counters().filter_map(|counter| counter.1));
        needs.sort_unstable();
        needs.dedup();
        let registers = set.count_ones() as usize + needs.iter().filter(|&&index| self.is_register(index)).count();
        ways.iter()
            .map(|way| way.cost)
            .chain(counters().map(|counter| counter.0))
            .chain(needs.iter().map(|&index| self.shared[index]))
            .sum::<f64>()
            + REGISTER * registers as f64
            + SPILL * registers.saturating_sub(self.registers) as f64
    }

    /// The best way for each demand that needs no counter outside `set`.
    fn within(&self, set: u64) -> Option<Vec<&Way>> {
        self.ways.iter().map(|ways| ways.iter().find(|way| way.counters & !set == 0)).collect()
    }

    fn solution(&self, ways: &[&Way]) -> Solution {
        let counters = ways.iter().fold(0, |set, way| set | way.counters);
        Solution { counters, choices: ways.iter().map(|way| way.choice.clone()).collect(), cost: self.cost(ways) }
    }

    pub(super) fn as_it_is(&self) -> Solution {
        let kept: Vec<&Way> = self.ways.iter().flatten().filter(|way| way.choice.is_none()).collect();
        self.solution(&kept)
    }

    /// From the present counters, keeps adding, dropping or exchanging one, or starting afresh from one, while that helps.
    pub(super) fn search(&self) -> Solution {
        let singles = || (0..self.counters.len()).map(|index| 1u64 << index);
        let mut best = self.within(self.existing).expect("every demand can stay as it is");
        for _ in 0..MAX_STEPS {
            let set = best.iter().fold(0, |set, way| set | way.counters);
            let reduced = singles().filter(|single| set & single != 0).map(|single| set & !single).chain([set, 0]);
            let neighbours = reduced.flat_map(|less| {
                singles().filter(move |single| less & single == 0).map(move |single| less | single).chain([less])
            });
            let costed = neighbours.filter_map(|set| self.within(set)).map(|ways| (self.cost(&ways), ways));
            match costed.min_by(|first, second| first.0.total_cmp(&second.0)) {
                Some((cost, ways)) if cost < self.cost(&best) => best = ways,
                _ => break,
            }
        }
        self.solution(&best)
    }
}

/// The iterations that share the cost of one set-up.
fn iterations(func: &Function, site: Site<'_>) -> f64 {
    let trips = site.trips(func);
    let mean = trips.histogram.mean() + 1.0;
    if trips.evidence == Evidence::Guess { mean.min(CAUTIOUS_ITERATIONS) } else { mean }
}
