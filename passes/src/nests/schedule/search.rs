//! The search for a schedule.
//!
//! It first looks for good orders of the loops. From each of the best, it then adds the tile, skew
//! or jam that gains most, while any does. A candidate is priced first, and checked only if it gains.

use super::cost::{Bill, Costing};
use super::extents::Extents;
use super::recipe::{Recipe, Tile, jam_source};
use super::{Node, legality, original, storage};
use crate::analysis::dependence::distinct;
use crate::analysis::dependence::system::{Linear, Solver};
use crate::nests::model::{Meeting, Model};
use hopt_ir::{Function, Target};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// How many orders are kept from one round to the next.
const BEAM: usize = 2;
const MAX_SINKS: usize = 4;
/// What a further move must save, to be worth its code.
const MIN_STEP_GAIN: f64 = 1.06;
/// Loops that take less than this share of the nest's time are not worked on.
const MIN_SHARE: f64 = 0.04;
/// The sizes of tiles, where a single loop is tiled and where all are.
const STRIP_SIZES: [i64; 3] = [32, 128, 512];
const BLOCK_SIZES: [i64; 3] = [16, 32, 96];
/// The strip that a loop is cut into when it moves across an accumulator.
const BUFFER_ELEMENTS: i64 = 512;
const JAM_FACTORS: [i64; 3] = [2, 4, 8];
/// What building and pricing a candidate counts for in the solver's budget.
const CANDIDATE_STEPS: u64 = 100;

/// The moves that a search may make.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Freedom {
    pub(crate) interchange: bool,
    /// With skewing and splitting.
    pub(crate) tile: bool,
    pub(crate) jam: bool,
    pub(crate) may_vectorize: bool,
    /// The operations that the code may have.
    pub(crate) max_size: u64,
}

/// A legal schedule.
pub(crate) struct Choice {
    pub(crate) recipe: Recipe,
    pub(crate) cycles: f64,
    pub(super) nodes: Vec<Node>,
    /// The size of each cell's buffer.
    pub(super) elements: Vec<i64>,
}

pub(crate) struct Search<'a> {
    model: &'a Model,
    solver: &'a Solver,
    costing: Costing<'a>,
    freedom: Freedom,
    /// The bill of the source's order.
    reference: Bill,
    trees: FxHashMap<Recipe, Option<Rc<Vec<Node>>>>,
    legal: FxHashMap<Recipe, bool>,
    prices: FxHashMap<Recipe, Option<f64>>,
    /// Whether a schedule that would have gained was refused.
    pub(crate) met_dependence: bool,
}

impl<'a> Search<'a> {
    pub(crate) fn new(
        model: &'a Model,
        func: &'a Function,
        extents: &'a Extents,
        target: &'a Target,
        solver: &'a Solver,
        freedom: Freedom,
    ) -> Self {
        let costing = Costing::new(model, func, extents, target, solver, freedom.may_vectorize);
        let mut nodes = original(model);
        storage::allocate(model, &mut nodes).expect("in the source's order a cell has one value at a time");
        let (trees, legal, prices) = Default::default();
        let reference = costing.bill(&nodes);
        Self { model, solver, costing, freedom, reference, trees, legal, prices, met_dependence: false }
    }

    /// The cycles of the source's order.
    pub(crate) fn baseline(&self) -> f64 {
        self.reference.cycles(&self.reference)
    }

    /// The statement that runs most often.
    pub(crate) fn hottest_statement(&self) -> Option<usize> {
        let runs = &self.reference.runs;
        (0..runs.len()).max_by(|&first, &second| runs[first].total_cmp(&runs[second]))
    }

    /// The cheapest schedule that is found. None if that is the source's.
    pub(crate) fn best(&mut self) -> Option<Choice> {
        let mut orders = vec![(Recipe::default(), self.baseline())];
        let mut frontier = orders.clone();
        for _ in 0..MAX_SINKS {
            let mut found: Vec<(Recipe, f64)> = Vec::new();
            for (order, cycles) in frontier {
                for candidate in self.reorderings(&order, BUFFER_ELEMENTS) {
                    // An order that loses a little may lead to a better one.
                    let limit = if order.sinks.is_empty() { 1.5 * cycles } else { cycles / MIN_STEP_GAIN };
                    found.extend(self.beats(&candidate, limit).map(|cycles| (candidate, cycles)));
                }
            }
            found.sort_by(|first, second| first.1.total_cmp(&second.1));
            found.truncate(BEAM);
            orders.extend(found.clone());
            frontier = found;
        }
        orders.sort_by(|first, second| first.1.total_cmp(&second.1));
        let kept = orders.into_iter().enumerate().filter(|(rank, order)| *rank < BEAM || order.0 == Recipe::default());
        let refined: Vec<(Recipe, f64)> = kept.map(|(_, order)| self.refine(order)).collect();
        let handicap = |(recipe, cycles): &(Recipe, f64)| cycles * MIN_STEP_GAIN.powi(recipe.sinks.len() as i32);
        let (recipe, _) = refined.into_iter().min_by(|first, second| handicap(first).total_cmp(&handicap(second)))?;
        self.choose(recipe)
    }

    /// A legal schedule with as many kinds of moves as are allowed, whatever it costs. `seed` varies the choice.
    pub(crate) fn any(&mut self, seed: usize) -> Option<Choice> {
        let (mut recipe, size) = (Recipe::default(), 2 + seed as i64 % 3);
        let is_tile_alone = self.freedom.tile && !self.freedom.jam;
        for phase in 0..4 {
            let mut candidates = match phase {
                0 if !is_tile_alone || seed % 2 == 1 => self.reorderings(&recipe, size),
                1 => self.tilings(&recipe, &[size], &[size]),
                2 | 3 => self.jammings(&recipe, &[2 + 2 * (seed as i64 / 3 % 2)]),
                _ => Vec::new(),
            };
            let start = seed % candidates.len().max(1);
            candidates.rotate_left(start);
            recipe = candidates.into_iter().find(|it| self.beats(it, f64::INFINITY).is_some()).unwrap_or(recipe);
        }
        self.choose(recipe)
    }

    /// The schedule of `recipe`, if it is legal and not the source's.
    pub(super) fn choose(&mut self, recipe: Recipe) -> Option<Choice> {
        let cycles = self.beats(&recipe, f64::INFINITY).filter(|_| recipe != Recipe::default())?;
        let mut nodes = self.tree(&recipe)?.to_vec();
        let elements = storage::allocate(self.model, &mut nodes)?;
        Some(Choice { recipe, cycles, nodes, elements })
    }

    fn refine(&mut self, (mut recipe, mut cycles): (Recipe, f64)) -> (Recipe, f64) {
        loop {
            let candidates = [self.jammings(&recipe, &JAM_FACTORS), self.tilings(&recipe, &STRIP_SIZES, &BLOCK_SIZES)];
            let priced = candidates.into_iter().flatten().filter_map(|it| Some((self.price(&it)?, it)));
            let mut priced: Vec<(f64, Recipe)> = priced.collect();
            // Of two candidates that are about as fast, the one with less code goes first.
            let code =
                |recipe: &Recipe| recipe.jams.iter().map(|jam| jam.1.ilog2()).sum::<u32>() + recipe.skews.len() as u32;
            let handicap = |(cycles, recipe): &(f64, Recipe)| cycles * MIN_STEP_GAIN.powi(code(recipe) as i32);
            priced.sort_by(|first, second| handicap(first).total_cmp(&handicap(second)));
            let Some(better) = priced.into_iter().find(|it| self.beats(&it.1, cycles / MIN_STEP_GAIN).is_some()) else {
                return (recipe, cycles);
            };
            (cycles, recipe) = better;
        }
    }

    /// The cycles of `recipe`, if they are below `limit` and it is legal.
    fn beats(&mut self, recipe: &Recipe, limit: f64) -> Option<f64> {
        let cycles = self.price(recipe).filter(|&cycles| cycles < limit)?;
        let is_legal = self.is_legal(recipe);
        self.met_dependence |= !is_legal && (cycles * MIN_STEP_GAIN < self.baseline() || limit.is_infinite());
        is_legal.then_some(cycles)
    }

    fn tree(&mut self, recipe: &Recipe) -> Option<Rc<Vec<Node>>> {
        if let Some(known) = self.trees.get(recipe) {
            return known.clone();
        }
        let mut before = recipe.clone();
        let nodes = match before.jams.pop() {
            Some(jam) => self.tree(&before).and_then(|nodes| jam_source(self.model, nodes.to_vec(), jam, self.solver)),
            None => recipe.order(self.model, self.solver),
        };
        self.trees.entry(recipe.clone()).or_insert(nodes.map(Rc::new)).clone()
    }

    fn price(&mut self, recipe: &Recipe) -> Option<f64> {
        if let Some(&known) = self.prices.get(recipe) {
            return known;
        }
        (!self.solver.is_exhausted()).then_some(())?;
        self.solver.charge(CANDIDATE_STEPS);
        let nodes = self.tree(recipe).filter(|nodes| self.costing.size(nodes) <= self.freedom.max_size);
        let price = nodes.and_then(|nodes| {
            let mut nodes = nodes.to_vec();
            storage::allocate(self.model, &mut nodes)?;
            Some(self.costing.bill(&nodes).cycles(&self.reference))
        });
        *self.prices.entry(recipe.clone()).or_insert(price)
    }

    fn is_legal(&mut self, recipe: &Recipe) -> bool {
        if let Some(&known) = self.legal.get(recipe) {
            return known;
        }
        let mut before = recipe.clone();
        let is_legal = *recipe == Recipe::default()
            || ((before.jams.pop().is_none() || self.is_legal(&before))
                && self.tree(recipe).is_some_and(|nodes| legality::keeps_dependences(self.model, &nodes, self.solver)));
        *self.legal.entry(recipe.clone()).or_insert(is_legal)
    }

    /// The loops around the statements that take a share of the time.
    fn hot_loops(&self) -> Vec<usize> {
        let least = MIN_SHARE * self.reference.runs.iter().sum::<f64>();
        let hot = self.model.statements.iter().zip(&self.reference.runs).filter(|entry| *entry.1 >= least);
        let mut loops: Vec<usize> = distinct(hot.flat_map(|entry| entry.0.loops.clone()).collect());
        loops.sort_unstable();
        loops
    }

    /// `recipe` with one more loop made innermost, or split. A loop that crosses an accumulator is cut into strips of `size`.
    fn reorderings(&mut self, recipe: &Recipe, size: i64) -> Vec<Recipe> {
        let (space, mut found) = (&self.model.space, Vec::new());
        for source in self.hot_loops() {
            let is_outer =
                !space.is_innermost(source) || recipe.sinks.iter().any(|it| space.loops[source].path.contains(it));
            if self.freedom.interchange && is_outer && !recipe.sinks.contains(&source) {
                let mut sunk = Recipe { sinks: [&recipe.sinks[..], &[source]].concat(), ..recipe.clone() };
                if self.price(&sunk).is_none() {
                    sunk.set_tile(Tile { source, size, top: space.depth_of(source) });
                }
                found.push(sunk);
            }
            if self.freedom.tile && recipe.splits.iter().all(|split| split.0 != source) {
                let splits = split_points(self.model, source)
                    .into_iter()
                    .map(|at| [&recipe.splits[..], &[(source, at)]].concat());
                found.extend(splits.map(|splits| Recipe { splits, ..recipe.clone() }));
            }
        }
        found
    }

    /// `recipe` with other tiles: of one loop, or of all those around a statement from some depth on, skewed or not.
    fn tilings(&self, recipe: &Recipe, strip_sizes: &[i64], block_sizes: &[i64]) -> Vec<Recipe> {
        let (space, mut found) = (&self.model.space, Vec::new());
        let cuts = |source: usize, size: i64| (size as f64) < self.costing.extents.counts[source];
        for source in self.hot_loops().into_iter().filter(|_| self.freedom.tile) {
            let path = &space.loops[source].path;
            for top in 0..path.len() - 1 {
                let with_tiles = |sources: &[usize], size: i64| {
                    let mut tiled = recipe.clone();
                    sources.iter().for_each(|&source| tiled.set_tile(Tile { source, size, top }));
                    sources.iter().any(|&source| cuts(source, size)).then_some(tiled)
                };
                let blocks = block_sizes.iter().filter(|_| space.is_innermost(source));
                for block in blocks.filter_map(|&size| with_tiles(&path[top..], size)) {
                    let skew = |depth: usize| {
                        (path[depth], (top..depth).map(Linear::variable).fold(Linear::default(), |sum, it| &sum + &it))
                    };
                    let may_skew = recipe.skews.is_empty() && self.is_carried(&path[top..]);
                    let skewed =
                        may_skew.then(|| Recipe { skews: (top + 1..path.len()).map(skew).collect(), ..block.clone() });
                    found.extend([block].into_iter().chain(skewed));
                }
                found.extend(strip_sizes.iter().filter_map(|&size| with_tiles(&[source], size)));
            }
        }
        found
    }

    /// `recipe` with one more loop jammed, or by another factor. An innermost loop in it may be skewed into a wavefront.
    fn jammings(&self, recipe: &Recipe, factors: &[i64]) -> Vec<Recipe> {
        let (space, mut found) = (&self.model.space, Vec::new());
        for source in self.hot_loops().into_iter().filter(|_| self.freedom.jam) {
            let others: Vec<(usize, i64)> = recipe.jams.iter().copied().filter(|jam| jam.0 != source).collect();
            for &factor in factors {
                // Outer loops are jammed first, and which those are depends on the order.
                for position in distinct(vec![others.len(), 0]) {
                    let mut jammed = Recipe { jams: others.clone(), ..recipe.clone() };
                    jammed.jams.insert(position, (source, factor));
                    found.push(jammed.clone());
                    let has_wavefront = self.freedom.tile
                        && !space.is_innermost(source)
                        && space.is_innermost(source + 1)
                        && recipe.skews.is_empty()
                        && self.is_carried(&[source, source + 1]);
                    let skew = |slope| vec![(source + 1, &Linear::variable(space.depth_of(source)) * slope)];
                    found.extend(
                        [1, 2]
                            .into_iter()
                            .filter(|_| has_wavefront)
                            .map(|slope| Recipe { skews: skew(slope), ..jammed.clone() }),
                    );
                }
            }
        }
        found
    }

    /// Whether the innermost of `loops` and another carry a dependence of its statement on itself. Skewing helps only then.
    fn is_carried(&self, loops: &[usize]) -> bool {
        let (model, Some((innermost, outer))) = (self.model, loops.split_last()) else { return false };
        let carries = |&source: &usize| {
            let step = &model.space.distance(model.space.depth_of(source)) + -1;
            let is_own = |statement: usize| model.statements[statement].loops.last() == Some(innermost);
            model.dependences.iter().any(|it| is_own(it.source) && is_own(it.sink) && it.rows.last() == Some(&step))
        };
        carries(innermost) && outer.iter().any(carries)
    }
}

impl Recipe {
    fn set_tile(&mut self, tile: Tile) {
        self.tiles.retain(|other| other.source != tile.source);
        self.tiles.push(tile);
        self.tiles.sort();
    }
}

/// The single iterations in which an innermost loop writes an element that it reads throughout.
fn split_points(model: &Model, source: usize) -> Vec<Linear> {
    let (counter, mut points) = (model.space.depth_of(source), Vec::new());
    let statements = (0..model.statements.len()).filter(|&it| model.statements[it].loops.last() == Some(&source));
    for statement in statements.filter(|_| model.space.is_innermost(source)) {
        let moves = |subscript: &Linear| subscript.coefficient(counter) != 0;
        for (read, fixed) in model.references_of(statement).filter(|entry| !entry.1.subscripts.iter().any(moves)) {
            let meets = |entry: &(usize, _)| model.meeting(read, entry.0) == Meeting::BySubscripts;
            for (_, moving) in model.references_of(statement).filter(meets) {
                let gaps =
                    moving.subscripts.iter().zip(&fixed.subscripts).map(|(moving, fixed)| (moving - fixed).tightened());
                let solved = gaps.filter(|gap| gap.coefficient(counter).abs() == 1);
                points.extend(solved.map(|gap| &gap.without(counter) * -gap.coefficient(counter)).take(1));
            }
        }
    }
    let is_small = |point: &Linear| point.terms().all(|term| term.1.abs() <= 16);
    distinct(points.into_iter().filter(is_small).collect())
}
