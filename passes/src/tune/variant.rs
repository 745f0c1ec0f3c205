//! The variants that a tuned loop chooses among.

use crate::{Edit, OptLevel, Params, Pipeline, PipelineOptions};
use hopt_ir::analysis::{Dominators, Loops};
use hopt_ir::profile::{Histogram, Sections};
use hopt_ir::{Block, Function, LoopAttrs, LoopHints, Name};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// The name of the variant that an ordinary build has.
pub(super) const DEFAULT: &str = "default";

/// What `tune-loops` works with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopTuning {
    /// The pipeline that the built-in variants depart from.
    pub options: PipelineOptions,
    /// The caller's own variants. One that leaves a loop's code as another has it is left out for that loop.
    pub variants: Vec<Variant>,
    /// Whether `default` is the only built-in variant.
    pub only_own_variants: bool,
    /// The variants that earlier runs have chosen, by the key of each loop. Such a loop gets that variant alone.
    pub choices: BTreeMap<String, String>,
}

impl Default for LoopTuning {
    fn default() -> Self {
        let options = PipelineOptions::new(OptLevel::O3);
        Self { options, variants: Vec::new(), only_own_variants: false, choices: BTreeMap::new() }
    }
}

type Rewrite = Arc<dyn Fn(&mut Function) + Send + Sync>;

/// One way to compile a loop. It must compute exactly what the loop does.
///
/// ```
/// use hopt_passes::{Pipeline, Settings, Variant};
///
/// let mut settings = Settings::default();
/// settings.loop_tuning.variants = vec![
///     Variant::new("by-table").calling("parity", "parity_by_table"),
///     Variant::new("unrolled").with_pipeline(Pipeline::parse("unroll{force},simplify,dce")?),
/// ];
/// # Ok::<(), hopt_passes::UsageError>(())
/// ```
#[derive(Clone)]
pub struct Variant {
    pub(super) name: String,
    pub(super) pipeline: Option<Pipeline>,
    pub(super) params: Params,
    pub(super) calls: Vec<[Name; 2]>,
    pub(super) rewrites: Vec<Rewrite>,
}

impl fmt::Debug for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variant").field("name", &self.name).field("calls", &self.calls).finish_non_exhaustive()
    }
}

impl Variant {
    /// A variant that is so far the same as `default`. Its name is saved when it wins: letters, digits, `-` and `_`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), pipeline: None, params: Params::default(), calls: Vec::new(), rewrites: Vec::new() }
    }

    /// Optimizes the loop with the function passes of `pipeline`, in place of the standard ones.
    pub fn with_pipeline(self, pipeline: Pipeline) -> Self {
        Self { pipeline: Some(pipeline), ..self }
    }

    /// Optimizes it with these parameters, which win over those of the settings.
    pub fn with_params(self, params: Params) -> Self {
        Self { params, ..self }
    }

    /// Calls `implementation` where the loop calls `function`. The module must have both, with one signature.
    pub fn calling(mut self, function: &str, implementation: &str) -> Self {
        self.calls.push([function.into(), implementation.into()]);
        self
    }

    /// Hands the outlined loop to `rewrite`, before it is optimized. The function must keep its signature and its meaning.
    pub fn rewritten_by(mut self, rewrite: impl Fn(&mut Function) + Send + Sync + 'static) -> Self {
        self.rewrites.push(Arc::new(rewrite));
        self
    }

    /// Changes the attributes of the innermost loops, but for the tuned one unless `also_outermost`.
    fn marking(self, also_outermost: bool, mark: fn(&mut LoopAttrs)) -> Self {
        self.rewritten_by(move |func| {
            let loops = Loops::new(func, &Dominators::new(func));
            let wanted = loops.iter().filter(|&lp| loops.is_innermost(lp) && (also_outermost || loops.depth(lp) > 1));
            let headers: Vec<Block> = wanted.map(|lp| loops.header(lp)).collect();
            headers.into_iter().for_each(|header| mark(func.loop_attrs_mut(header)));
        })
    }
}

impl LoopTuning {
    /// `default`, the other built-in variants, and the caller's.
    pub(super) fn all_variants(&self) -> Vec<Variant> {
        let mut variants = vec![Variant::new(DEFAULT)];
        if !self.only_own_variants {
            variants.extend(built_in(&self.options));
        }
        variants.extend(self.variants.iter().cloned());
        variants
    }
}

/// Each bets against one assumption of the cost models.
fn built_in(options: &PipelineOptions) -> Vec<Variant> {
    let with = |name: &str, change: fn(&mut PipelineOptions)| {
        let mut options = options.clone();
        change(&mut options);
        Variant::new(name).with_pipeline(Pipeline::for_variant(&options))
    };
    let mut keep_branches = Params::default();
    keep_branches.assign("form-selects=false").expect("simplify-cfg has it");
    let mut variants = vec![
        with("branches", |options| options.vectorize = false).with_params(keep_branches).marking(true, |attrs| {
            attrs.hints |= LoopHints::NO_VECTORIZE;
        }),
        with("scalar", |options| options.vectorize = false),
        with("as-written", |options| {
            let skipped = ["skip fuse", "skip optimize-nests", "skip distribute"];
            options.edits.extend(skipped.into_iter().filter_map(|edit| edit.parse::<Edit>().ok()));
        }),
        Variant::new("short").marking(false, |attrs| assume_counts(attrs, [0, 1, 1, 2, 2, 3, 3, 4])),
        Variant::new("long").marking(false, |attrs| assume_counts(attrs, [301, 410, 523, 636, 747, 858, 969, 1080])),
    ];
    if options.vectorize {
        for (name, mark) in
            [("narrow", (|attrs| in_vectors(attrs, 1)) as fn(&mut LoopAttrs)), ("wide", |attrs| in_vectors(attrs, 4))]
        {
            variants.push(Variant::new(name).marking(true, mark));
        }
    }
    variants
}

fn assume_counts(attrs: &mut LoopAttrs, counts: [u64; 8]) {
    let entries = attrs.trips.as_ref().map_or(0, Histogram::entries).max(1024);
    let trips = Histogram::from_samples(Sections::default(), counts);
    attrs.trips = Some(trips.scaled(entries as f64 / counts.len() as f64).approximate());
}

fn in_vectors(attrs: &mut LoopAttrs, side_by_side: u32) {
    attrs.hints |= LoopHints::VECTORIZE;
    attrs.interleave_count.get_or_insert(side_by_side);
}
