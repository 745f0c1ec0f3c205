//! Every built-in pass.

use crate::{Pass, analysis, profile, scalar};

/// The built-in passes, in the order in which `--list-passes` shows them.
#[rustfmt::skip]
pub static PASSES: &[Pass] = &[
    // Scalar passes.
    Pass::function("dce", scalar::dce::run, "delete operations that nothing depends on").cleanup(),

    // Passes over the whole module.

    // Profiling.
    Pass::module("instr", profile::instrument::run, "count calls, edges, the histogram of each loop, and some values").with(profile::instrument::PARAMETERS).required(),
    Pass::module("lower-prof", profile::lower::run, "turn the `prof.*` operations into plain code").with(profile::lower::PARAMETERS).required(),

    // Loop transforms.

    // Lowerings.
    // The manager lowers for every pass that does not take regions, which leaves nothing for this one to do.
    Pass::function("lower-regions", |_, _| {}, "turn `for`, `while`, `if` and operations of dialects into a plain CFG").required(),

    // Listings.
    Pass::function("print-deps", analysis::dependence::print::run, "list the dependences through memory in each loop nest").taking_regions().required(),
    Pass::function("print-dom", analysis::print::dominators, "list the dominator and post-dominator trees").taking_regions().required(),
    Pass::function("print-loops", analysis::print::loops, "list the loops, with their frequencies and histograms").taking_regions().required(),
];
