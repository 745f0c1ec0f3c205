//! Histogram fidelity: an optimized module is instrumented again, and run on its training input.
//!
//! What the passes maintained must agree with what is counted, wherever it is marked exact.

use crate::differential::{Case, Search};
use hopt_interp::Interpreter;
use hopt_ir::profile::{Histogram, Profile, Trips};
use hopt_ir::{Block, LoopOrigin, Module, Name, Target};
use hopt_passes::{Pipeline, Settings, profile};
use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::fmt;

/// Wide enough to tell most counts apart. Every modulus that a transform leaves divides the default.
const RECOUNT: &str = "instr{profile-known-loops,profile-values=false,profile-histogram-size-lin=256,\
    profile-histogram-size-exp=64}";

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// What the passes say of one loop.
struct Claim {
    origin: Option<LoopOrigin>,
    trips: Option<Histogram>,
}

/// The histograms of an optimized module, by function and loop number.
pub struct Claims {
    unit: Name,
    loops: HashMap<LoopOrigin, Claim>,
}

/// How the maintained histograms compare with the counted ones.
#[derive(Debug, Default)]
pub struct Fidelity {
    /// One line for each loop with a false claim.
    pub mismatches: Vec<String>,
    /// How many exact buckets were compared.
    pub exact_buckets: u64,
    /// The iterations of all loops.
    pub iterations: u64,
    /// The loops that ran and have no histogram, each with its iterations.
    pub lost: Vec<(u64, String)>,
}

impl Fidelity {
    /// The share of the iterations that are in loops with a histogram.
    pub fn coverage(&self) -> f64 {
        1.0 - self.lost.iter().map(|entry| entry.0 as f64).sum::<f64>() / self.iterations.max(1) as f64
    }

    /// Adds the results of another module.
    pub fn absorb(&mut self, other: Self) {
        self.mismatches.extend(other.mismatches);
        self.exact_buckets += other.exact_buckets;
        self.iterations += other.iterations;
        self.lost.extend(other.lost);
    }
}

impl fmt::Display for Fidelity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (wrong, percent) = (self.mismatches.len(), 100.0 * self.coverage());
        write!(f, "{} exact buckets, {wrong} loops wrong; ", self.exact_buckets)?;
        write!(f, "{percent:.2}% of {} iterations are in loops with a histogram", self.iterations)
    }
}

/// Checks the generated program of `seed` after its random pipeline. A mismatch names the first pass that shows one.
pub fn of_generated(seed: u64) -> Outcome<Fidelity> {
    let Case { mut module, mut passes, level, .. } = Search::default().case_of(seed)?;
    passes.retain(|pass| !pass.starts_with("instr"));
    let mut settings = Settings::default();
    settings.target = Target::new(level);
    let mut instrumented = module.clone();
    Pipeline::parse("instr")?.run(&mut instrumented, &settings)?;
    let trained = interpret(&instrumented)?;
    profile::attach(&mut module, &trained);
    let exempt = abandoned_loops(&trained);

    let after = |count: usize| -> Outcome<Fidelity> {
        let mut module = module.clone();
        Pipeline::parse(&passes[..count].join(","))?.run(&mut module, &settings)?;
        let claims = Claims::instrument(&mut module)?;
        Ok(claims.compare(&interpret(&module)?, &exempt))
    };
    let mut fidelity = after(passes.len())?;
    if !fidelity.mismatches.is_empty() {
        let is_right = |&count: &usize| after(count).is_ok_and(|fidelity| fidelity.mismatches.is_empty());
        let count = (0..passes.len()).collect::<Vec<_>>().partition_point(is_right);
        let (culprit, earlier) =
            passes[..count].split_last().map_or(("attaching", &[][..]), |(last, earlier)| (last, earlier));
        let explain = |mismatch| format!("seed {seed}: after `{culprit}`, pass {}: {mismatch}", earlier.len() + 1);
        fidelity.mismatches = after(count)?.mismatches.into_iter().map(explain).collect();
    }
    Ok(fidelity)
}

/// The loops that `exit` or `longjmp` left. Inlining may make such a way out the loop's own, which is counted.
pub fn abandoned_loops(profile: &Profile) -> HashSet<LoopOrigin> {
    let mut abandoned = HashSet::new();
    for function in &profile.functions {
        for (index, (lp, counts)) in (0..).zip(function.loops.iter().zip(function.loop_counts())) {
            let is_whole = match (&lp.trips, lp.histogram()) {
                (Trips::Known(count), _) => counts.entries.checked_mul(*count) == Some(counts.iterations),
                (_, histogram) => histogram.is_none_or(|histogram| histogram.entries() == counts.entries),
            };
            abandoned.extend((!is_whole).then(|| LoopOrigin { function: function.name.clone(), index }));
        }
    }
    abandoned
}

fn interpret(module: &Module) -> Outcome<Profile> {
    let mut interpreter = Interpreter::new(module);
    interpreter.run_main(&["case"])?;
    Ok(profile::recorded(module, |name| interpreter.variable(name).map(<[u8]>::to_vec))?)
}

impl Claims {
    /// Notes the histograms of `module`, and gives it the counters that check them.
    pub fn instrument(module: &mut Module) -> Outcome<Self> {
        let origins = |module: &Module| -> Vec<HashMap<Block, LoopOrigin>> {
            let functions = module.functions.values();
            let origin = |func: &hopt_ir::Function, block| Some((block, func.loop_attrs(block)?.origin.clone()?));
            functions
                .map(|func| func.all_blocks().into_iter().filter_map(|block| origin(func, block)).collect())
                .collect()
        };
        // `instr` gives every loop a new origin, which is its place in the profile.
        let sources = origins(module);
        for func in module.functions.values_mut() {
            for block in func.all_blocks() {
                if func.loop_attrs(block).is_some() {
                    func.loop_attrs_mut(block).origin = None;
                }
            }
        }
        Pipeline::parse(RECOUNT)?.run(module, &Settings::default())?;
        let mut loops = HashMap::new();
        for ((func, sources), places) in module.functions.values().zip(sources).zip(origins(module)) {
            for (header, place) in places {
                let trips = func.loop_attrs(header).and_then(|attrs| attrs.trips.clone());
                loops.insert(place, Claim { origin: sources.get(&header).cloned(), trips });
            }
        }
        Ok(Self { unit: module.source_file.clone().unwrap_or_default(), loops })
    }

    /// Compares with the profile of a run. The `exempt` source loops are not checked.
    pub fn compare(&self, counted: &Profile, exempt: &HashSet<LoopOrigin>) -> Fidelity {
        let mut fidelity = Fidelity::default();
        for function in counted.functions.iter().filter(|function| function.unit == self.unit) {
            for (index, (lp, activity)) in (0..).zip(function.loops.iter().zip(function.loop_counts())) {
                let claim = &self.loops[&LoopOrigin { function: function.name.clone(), index }];
                let source =
                    claim.origin.as_ref().map(|origin| format!(", from @{}#{}", origin.function, origin.index));
                let place =
                    format!("loop {index} of @{} (line {}{})", function.name, lp.line, source.unwrap_or_default());
                fidelity.iterations += activity.iterations;
                let is_checked = claim.origin.as_ref().is_none_or(|origin| !exempt.contains(origin));
                match (&claim.trips, lp.histogram()) {
                    (None, Some(_)) if activity.iterations != 0 => fidelity.lost.push((activity.iterations, place)),
                    (Some(claimed), Some(counted)) if counted.entries() == activity.entries && is_checked => {
                        fidelity.exact_buckets += claimed.buckets().iter().filter(|bucket| bucket.exact).count() as u64;
                        if !agrees(claimed, &counted) {
                            fidelity.mismatches.push(format!("{place} has {claimed}, but counts {counted}"));
                        }
                    }
                    _ => {}
                }
            }
        }
        fidelity
    }
}

/// A counted range that a claimed one cuts may have any of its entries inside.
fn agrees(claimed: &Histogram, counted: &Histogram) -> bool {
    let counted = counted.refined();
    let buckets_agree = claimed.buckets().iter().filter(|bucket| bucket.exact).all(|bucket| {
        let touching = || counted.buckets().iter().filter(|other| other.low <= bucket.high && bucket.low <= other.high);
        let inside = touching().filter(|other| bucket.low <= other.low && other.high <= bucket.high);
        (inside.map(|other| other.entries).sum()..=touching().map(|other| other.entries).sum())
            .contains(&bucket.entries)
    });
    let residues_agree =
        claimed.residues().filter(|ours| ours.exact).zip(counted.residues()).is_none_or(|(ours, theirs)| {
            let period = ours.entries.len();
            let folded = (0..period).map(|residue| theirs.entries.iter().skip(residue).step_by(period).sum::<u64>());
            !theirs.entries.len().is_multiple_of(period) || folded.eq(ours.entries.iter().copied())
        });
    buckets_agree && residues_agree && (!claimed.is_exact() || claimed.entries() == counted.entries())
}
