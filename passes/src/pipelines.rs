//! The `-O` pipelines.

use crate::Pipeline;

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

/// What goes into a standard pipeline. Everything is on by default.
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
        }
    }
}

/// Makes clean loops of a front end's output. Changing it changes the shapes that profiles are keyed by.
const PREPARE: &str = "inline{always-only},global-dce,sroa,simplify,simplify-cfg{form-selects=false},sccp,simplify,\
    simplify-cfg{form-selects=false},dce";
/// What the source demands even at `-O0`.
const ALWAYS_INLINE: &str = "inline{always-only,clean-callers=false},global-dce";
/// Inlines, and takes out what that leaves behind.
const INLINE: &str = "global-opt,infer-effects,gvn,simplify,inline,global-dce,global-opt,infer-effects,sroa,sccp,\
    simplify,simplify-cfg{form-selects=false},gvn,ranges,simplify,thread-jumps";
/// Follows every transform that copies code. It costs little on a function that has not changed.
const CLEAN_UP: &str = "simplify,simplify-cfg,gvn,ranges,simplify,simplify-cfg,dse,dce";

impl Pipeline {
    /// The passes that come before instrumentation, and before a profile is attached, at every level.
    pub fn preparation() -> Self {
        built_in(&[PREPARE])
    }

    /// The passes that follow [`Self::preparation`] and any profiling.
    pub fn optimization(options: &PipelineOptions) -> Self {
        let from = |level, passes| if options.level >= level { passes } else { "" };
        let inline = if options.level == OptLevel::O0 { ALWAYS_INLINE } else { INLINE };
        built_in(&[inline, from(OptLevel::O1, CLEAN_UP)])
    }

    /// The whole pipeline for a build that neither records a profile nor reads one from a file.
    pub fn standard(options: &PipelineOptions) -> Self {
        let mut pipeline = if options.level == OptLevel::O0 { Self::default() } else { Self::preparation() };
        pipeline.append(Self::optimization(options));
        pipeline
    }
}

fn built_in(parts: &[&str]) -> Pipeline {
    let parts: Vec<&str> = parts.iter().copied().filter(|part| !part.is_empty()).collect();
    Pipeline::parse(&parts.join(",")).expect("the standard pipelines name built-in passes")
}
