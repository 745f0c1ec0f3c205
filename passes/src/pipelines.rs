//! The `-O` pipelines.

use crate::{Edit, Pipeline};

/// How hard to optimize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum OptLevel {
    /// Only what the source demands.
    #[default]
    O0,
    /// Scalar passes and inlining.
    O1,
    /// As `O2`, without the transforms that copy loops.
    Os,
    /// The loop optimizer as well.
    O2,
    /// As `O2`, with more room for code to grow.
    O3,
}

/// What goes into a standard pipeline. Everything is on by default, unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PipelineOptions {
    /// How hard to optimize.
    pub level: OptLevel,
    /// `-fuse-histograms-in-peeling`: peel by the histogram where there is one.
    pub use_histograms_in_peeling: bool,
    /// `-fversion-loops-using-histograms`: version loops on their dominant counts.
    pub version_loops_using_histograms: bool,
    /// `-fpeel-loops-without-histogram`: peel by the mean where there are only edge counts.
    pub peel_loops_without_histogram: bool,
    /// `-funroll-loops`.
    pub unroll_loops: bool,
    /// `-ftree-vectorize`.
    pub vectorize: bool,
    /// `-floop-fusion`.
    pub fuse_loops: bool,
    /// `-ftree-loop-distribution`.
    pub distribute_loops: bool,
    /// `-ftree-parallelize-loops=N`: the most threads that share a loop. By default one, which needs no libgomp.
    pub threads: u32,
    /// `-floop-tune`: let the hot loops tune themselves, and not only those that a pragma names. Off by default.
    pub tune_loops: bool,
    /// `-floop-interchange`.
    pub interchange: bool,
    /// `-floop-nest-optimize`: tile, skew and split nests.
    pub tile: bool,
    /// `-floop-unroll-and-jam`.
    pub unroll_and_jam: bool,
    /// Changes to the order of the passes that follow the preparation. `O0` ignores them.
    #[doc(hidden)]
    pub edits: Vec<Edit>,
}

impl PipelineOptions {
    /// The defaults of `level`.
    pub fn new(level: OptLevel) -> Self {
        Self {
            level,
            use_histograms_in_peeling: true,
            version_loops_using_histograms: true,
            peel_loops_without_histogram: true,
            unroll_loops: true,
            vectorize: true,
            fuse_loops: true,
            distribute_loops: true,
            threads: 1,
            tune_loops: false,
            interchange: true,
            tile: true,
            unroll_and_jam: true,
            edits: Vec::new(),
        }
    }
}

/// Makes clean loops of a front end's output. Changing it changes the shapes that profiles are keyed by.
const PREPARE: &str = "inline{always-only},global-dce,sroa,simplify,simplify-cfg{form-selects=false},sccp,simplify,\
    simplify-cfg{form-selects=false},dce";
/// What the source demands even at `-O0`.
const ALWAYS_INLINE: &str = "inline{always-only,clean-callers=false},lower-is-constant,global-dce";
/// Inlines.
const INLINE: &str = "specialize-values,\
    global-opt,infer-effects,switch-tables,tail-recursion,gvn,simplify,inline,global-dce,global-opt,infer-effects";
/// Takes out what inlining leaves behind.
const AFTER_INLINING: &str = "sroa{shadow-lent-slots},sccp,lower-is-constant,simplify,\
    simplify-cfg{form-selects=false},gvn,ranges,simplify,thread-jumps,promote-counters";
/// Follows every transform that copies code. It costs little on a function that has not changed.
const CLEAN_UP: &str = "simplify,simplify-cfg,gvn,ranges,simplify,simplify-cfg,dse,dce";
/// Rotates loops, takes out what is invariant, and gives them 64-bit counters.
const NORMALIZE_LOOPS: &str = "copy-header,simplify,simplify-cfg,licm,iv-canon,simplify,gvn,simplify-cfg,dce";
/// A vector loop has a histogram of its own, whose counts are shorter still.
const PEEL_VECTOR_LOOPS: &str =
    "peel-hist{only-vectorized,max-peel-times=6,cost-model,may-vectorize=false,may-unroll=false}";
/// Fits the loops to the machine, after which their addresses are no longer easy to analyse.
const FINISH: &str = "licm,iv-opts,reassociate,licm,merge-stores,dce,simplify-cfg,sink";

/// The loop passes of `-O2` and `-O3`. Those that decide a loop's shape all ask the one cost model.
fn loop_optimizer(options: &PipelineOptions) -> String {
    let when = |wanted: bool, passes: &str| if wanted { passes.to_owned() } else { String::new() };
    let (vectorize, unroll) = (options.vectorize, options.unroll_loops);
    // A switch that is on is left out, since a value in braces would overrule `--param`.
    let off = |switch: &str, is_on: bool| when(!is_on, &format!("{switch}=false"));
    let (no_vectors, no_unrolling) = (off("may-vectorize", vectorize), off("may-unroll", unroll));
    let model = joined(&["cost-model", &no_vectors]);
    let peel_complete = configured("peel-complete", &[&model]);
    let no_moves = joined(&[
        &off("may-interchange", options.interchange),
        &off("may-tile", options.tile),
        &off("may-jam", options.unroll_and_jam),
    ]);
    let optimize_nests = configured("optimize-nests", &[&no_moves, &no_vectors]);
    let is_o3 = options.level >= OptLevel::O3;
    let passes = [
        &when(options.interchange || options.tile || options.unroll_and_jam, &optimize_nests),
        &when(options.distribute_loops, &configured("distribute", &[&no_vectors])),
        NORMALIZE_LOOPS,
        &peel_complete,
        "version-licm,version-stride,iv-canon,simplify,simplify-cfg",
        &when(
            options.version_loops_using_histograms,
            &configured("version-hist", &[&model, &no_unrolling, "max-version-counts=3"]),
        ),
        CLEAN_UP,
        &peel_complete,
        "sroa",
        CLEAN_UP,
        "licm,version-licm,licm,unswitch",
        &when(is_o3, "split"),
        CLEAN_UP,
        "iv-canon,scev-const,loop-idiom,simplify,simplify-cfg,dce",
        &when(options.use_histograms_in_peeling, &configured("peel-hist", &[&model, &no_unrolling])),
        &when(vectorize, &joined(&["predcom{only-recurrences},dce", &configured("vectorize", &[&no_unrolling])])),
        &when(vectorize && options.use_histograms_in_peeling, PEEL_VECTOR_LOOPS),
        &when(
            options.peel_loops_without_histogram,
            &format!("peel{{only-without-histogram={}}}", options.use_histograms_in_peeling),
        ),
        "sccp",
        CLEAN_UP,
        "peel-complete,predcom",
        &when(is_o3, "prefetch"),
        &when(unroll, "unroll"),
        "lower-guards,sroa",
        CLEAN_UP,
        &when(vectorize, "slp"),
        "thread-jumps,superblock{clean-up}",
    ];
    joined(&passes)
}

/// `pass`, with the settings that are not empty in its braces.
fn configured(pass: &str, settings: &[&str]) -> String {
    let settings = joined(settings);
    if settings.is_empty() { pass.to_owned() } else { format!("{pass}{{{settings}}}") }
}

impl Pipeline {
    /// The passes that come before instrumentation, and before a profile is attached, at every level.
    pub fn preparation() -> Self {
        built_in(&[PREPARE])
    }

    /// The passes that follow [`Self::preparation`] and any profiling.
    pub fn optimization(options: &PipelineOptions) -> Self {
        let mut pipeline = Self::unedited(options);
        options.edits.iter().filter(|_| options.level != OptLevel::O0).for_each(|&edit| pipeline.edit(edit));
        pipeline
    }

    fn unedited(options: &PipelineOptions) -> Self {
        match options.level {
            OptLevel::O0 => built_in(&[ALWAYS_INLINE]),
            OptLevel::O1 => built_in(&[INLINE, AFTER_INLINING, CLEAN_UP]),
            OptLevel::Os => built_in(&[
                INLINE,
                AFTER_INLINING,
                CLEAN_UP,
                NORMALIZE_LOOPS,
                "scev-const,loop-idiom",
                CLEAN_UP,
                FINISH,
            ]),
            OptLevel::O2 | OptLevel::O3 => {
                // Next to other passes over the module, tuning does not interrupt the passes over each function.
                let tune = format!("tune-loops{{only-marked={}}}", !options.tune_loops);
                let (early, threaded) = match options.threads {
                    0 | 1 => (tune, String::new()),
                    threads => (String::new(), format!("parallelize{{parallel-threads={}}},{tune}", threads.min(4096))),
                };
                let fuse = if options.fuse_loops { "fuse" } else { "" };
                built_in(&[INLINE, &early, AFTER_INLINING, CLEAN_UP, fuse, &threaded, &loop_optimizer(options), FINISH])
            }
        }
    }

    /// The function passes that an ordinary build still runs on a loop after the place where it is tuned.
    pub(crate) fn for_variant(options: &PipelineOptions) -> Self {
        let fuse = if options.fuse_loops { "fuse" } else { "" };
        let mut pipeline = built_in(&[CLEAN_UP, fuse, &loop_optimizer(options), FINISH]);
        options.edits.iter().for_each(|&edit| pipeline.edit(edit));
        pipeline
    }

    /// The whole pipeline for a build that neither records a profile nor reads one from a file.
    pub fn standard(options: &PipelineOptions) -> Self {
        let mut pipeline = if options.level == OptLevel::O0 { Self::default() } else { Self::preparation() };
        pipeline.append(Self::optimization(options));
        pipeline
    }
}

fn joined(parts: &[&str]) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(",")
}

fn built_in(parts: &[&str]) -> Pipeline {
    Pipeline::parse(&joined(parts)).expect("the standard pipelines name built-in passes").without_prerequisites()
}
