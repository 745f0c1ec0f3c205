//! Differential testing: a generated program must do the same before and after any passes, and as native code.
//!
//! A seed gives a program, a pipeline, a target and a profile. [`Search::try_seed`] checks them, and
//! shrinks a failure: first the program's recipe, then the list of passes, then the IR itself.

mod case;
mod native;
mod plan;
mod scramble;
mod tally;

pub use case::{Case, Engines, Failure, Stage};
pub use tally::Tally;

use crate::generator::Recipe;
use hopt_ir::Module;
use plan::Plan;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use std::ops::Range;
use std::sync::Mutex;

/// How many smaller recipes are tried for one failure.
const MAX_SHRINKS: usize = 200;
/// A search that names one of these gets mostly affine nests.
const NEST_PASSES: [&str; 6] = ["interchange", "fuse", "distribute", "unroll-jam", "tile", "parallelize"];
const STACK_BYTES: usize = 8 << 20;

/// What is the same for every seed.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// The pipeline to run, in place of random ones.
    pub passes: Option<String>,
    /// A pass that every random pipeline has early on, with its cost model overruled.
    pub focus: Option<String>,
    /// Where programs run.
    pub engines: Engines,
}

/// A failure, with the case that shows it.
#[derive(Debug)]
pub struct Finding {
    /// What went wrong.
    pub failure: Failure,
    /// The program and the passes.
    pub case: Case,
}

impl Search {
    fn recipe_tree(&self, seed: u64) -> Box<dyn ValueTree<Value = Recipe>> {
        let mut dice = crate::generator::Dice::new(seed);
        let key = [(); 2].map(|()| dice.bits().to_le_bytes());
        let mut runner =
            TestRunner::new_with_rng(Config::default(), TestRng::from_seed(RngAlgorithm::XorShift, key.as_flattened()));
        let mut named = self.passes.iter().chain(&self.focus).flat_map(|passes| passes.split([',', '{']));
        let nests = if named.any(|name| NEST_PASSES.contains(&name)) { 85 } else { 15 };
        Recipe::strategy(nests).boxed().new_tree(&mut runner).expect("the strategy rejects nothing")
    }

    /// Calls `check` for each of `seeds`, on as many threads as rayon has.
    ///
    /// Each seed gets a pool of one thread that is named after it, so that a stack overflow names the seed too.
    pub fn for_each_seed(seeds: Range<u64>, check: impl Fn(u64) + Sync) {
        let seeds = Mutex::new(seeds);
        let work = || {
            for seed in std::iter::from_fn(|| seeds.lock().ok()?.next()) {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(1).thread_name(move |_| format!("seed {seed}"));
                pool.stack_size(STACK_BYTES).build().expect("a thread can be started").install(|| check(seed));
            }
        };
        std::thread::scope(|scope| (0..rayon::current_num_threads()).for_each(|_| drop(scope.spawn(work))));
    }

    /// Checks the case of `seed`, and says which passes acted on it.
    pub fn try_seed(&self, seed: u64) -> Result<Tally, Box<Finding>> {
        self.try_recipe(&self.recipe_tree(seed).current(), seed)
    }

    /// The program and passes of `seed`, before any profile is attached.
    pub fn case_of(&self, seed: u64) -> Result<Case, String> {
        Ok(Plan::draw(seed, self).whole(self.recipe_tree(seed).current().build()?))
    }

    fn try_recipe(&self, recipe: &Recipe, seed: u64) -> Result<Tally, Box<Finding>> {
        let plan = Plan::draw(seed, self);
        let module = recipe.build().map_err(|message| {
            Box::new(Finding { failure: Failure::new(Stage::Input, message), case: plan.whole(Module::default()) })
        })?;
        plan.execute(module, self.engines)
    }

    /// A smaller case that fails at the same stage as that of `seed`, which gave `finding`.
    pub fn shrink(&self, seed: u64, mut finding: Box<Finding>) -> Box<Finding> {
        let (mut tree, stage) = (self.recipe_tree(seed), finding.failure.stage);
        let mut has_candidate = tree.simplify();
        for _ in 0..MAX_SHRINKS {
            if !has_candidate {
                break;
            }
            has_candidate = match self.try_recipe(&tree.current(), seed) {
                Err(smaller) if smaller.failure.stage == stage => {
                    finding = smaller;
                    tree.simplify()
                }
                _ => tree.complicate(),
            };
        }
        if stage != Stage::Input {
            finding.drop_passes(self.engines);
            finding.reduce_module(self.engines);
            finding.drop_passes(self.engines);
        }
        finding
    }
}

impl Finding {
    /// Takes `case` if it fails at the same stage.
    fn offer(&mut self, case: Case, engines: Engines) -> bool {
        // An earlier stage needs no native code.
        let engines = if self.failure.stage < Stage::Compilation { Engines::Interpreter } else { engines };
        let Some(failure) = case.check(engines).err().filter(|failure| failure.stage == self.failure.stage) else {
            return false;
        };
        *self = Self { failure, case };
        true
    }

    fn drop_passes(&mut self, engines: Engines) {
        for position in (0..self.case.passes.len()).rev() {
            let mut shorter = self.case.clone();
            shorter.passes.remove(position);
            self.offer(shorter, engines);
        }
        // A pass that only prepares the failure becomes part of the input.
        while let Some(later) = self.case.after_first_pass()
            && self.offer(later, engines)
        {}
    }

    fn reduce_module(&mut self, engines: Engines) {
        let start = self.case.module.clone();
        let still_fails = |text: &str| {
            let module = hopt_ir::text::parse("case.hir", text);
            Ok(module.is_ok_and(|module| self.offer(Case { module, ..self.case.clone() }, engines)))
        };
        hopt::reduce::reduce(start, still_fails).expect("the test of a candidate has no errors");
    }
}
