//! Every built-in pass.

use crate::manager::FORCE;
use crate::{Pass, analysis, loops, nests, profile, scalar, tune, vector, whole_program};

/// A loop's counter must be a value, and not a stack slot.
const IN_SSA: &str = "mem2reg";
/// Its body must also run on every entry.
const ROTATED: &str = "mem2reg,copy-header";
/// What is invariant must also be outside it.
const HOISTED: &str = "mem2reg,copy-header,licm";

/// The built-in passes, in the order in which `--list-passes` shows them.
#[rustfmt::skip]
pub static PASSES: &[Pass] = &[
    // Scalar passes.
    Pass::function("sroa", scalar::sroa::run, "split stack slots into their fields, and turn those into SSA values").with(&[&scalar::sroa::lent::SHADOW, &FORCE]).cleanup(),
    Pass::function("mem2reg", scalar::mem2reg::run, "turn stack slots that are accessed whole into SSA values").cleanup(),
    Pass::function("sccp", scalar::sccp::run, "propagate constants along the edges that can be taken").cleanup(),
    Pass::function("simplify", scalar::simplify::run, "simplify operations and bring them into canonical form").cleanup(),
    Pass::function("simplify-cfg", scalar::cfg::run, "fold branches, merge blocks and form selects").with(&scalar::cfg::PARAMETERS).cleanup().undoing_loop_form(),
    Pass::function("thread-jumps", scalar::cfg::threading::run, "copy small blocks to skip branches whose outcome is known").with(&[&scalar::cfg::threading::MAX_COPIED]).cleanup(),
    Pass::function("ranges", scalar::ranges::run, "fold what dominating branches decide, and mark what cannot wrap").cleanup(),
    Pass::function("gvn", scalar::gvn::run, "remove repeated operations, and loads of known values").cleanup(),
    Pass::function("dse", scalar::dse::run, "remove writes that nothing reads").cleanup(),
    Pass::function("merge-stores", scalar::merge_stores::run, "make one store of neighbouring narrow ones"),
    Pass::function("tail-recursion", scalar::tail_recursion::run, "turn a function that ends by calling itself into a loop"),
    Pass::function("reassociate", scalar::reassociate::run, "regroup operations in loops to hoist invariants and shorten recurrences"),
    Pass::function("superblock", scalar::superblock::run, "give hot paths their own copies of the joins that they run into").with(&scalar::superblock::PARAMETERS).needing_profile(),
    Pass::function("path-const", crate::paths::constants::run, "copy the stretches of hot paths on which values are constant or repeated").with(crate::paths::constants::PARAMETERS).needing_profile(),
    Pass::function("sink", scalar::sink::run, "move operations down to the colder blocks that use them").with(&[&FORCE]),
    Pass::function("dce", scalar::dce::run, "delete operations that nothing depends on").cleanup(),

    // Passes over the whole module.
    Pass::module("inline", whole_program::inline::run, "replace calls by their callees, by size and by profile").with(&whole_program::inline::PARAMETERS),
    Pass::module("infer-effects", whole_program::effects::run, "find out what each function reads, writes and keeps"),
    Pass::module("global-opt", whole_program::global_opt::run, "find internal variables and parameters that are constant or unread"),
    Pass::module("switch-tables", whole_program::switch_tables::run, "replace switches that choose among constants by lookups"),
    Pass::module("global-dce", whole_program::global_dce::run, "remove the symbols that nothing refers to"),

    // Profiling.
    Pass::module("instr", profile::instrument::run, "count calls, edges, the histogram of each loop, and some values").with(profile::instrument::PARAMETERS).required(),
    Pass::module("instr-paths", profile::instrument::run_with_paths, "count what `instr` does, and each acyclic path").with(profile::instrument::PARAMETERS).required(),
    Pass::function("promote-counters", profile::promote::run, "keep the counters of a loop in registers, or derive them from its count").with(profile::promote::PARAMETERS),
    Pass::module("specialize-values", profile::specialize::run, "test for the usual divisor, size or target of a call, and use it as a constant").with(profile::specialize::PARAMETERS).needing_profile(),
    Pass::module("lower-prof", profile::lower::run, "turn the `prof.*` operations into plain code").with(profile::lower::PARAMETERS).required(),

    // Loop transforms.
    Pass::function("copy-header", loops::copy_header::run, "test in front of each loop and at its bottom, instead of at its top").with(loops::copy_header::PARAMETERS).after(IN_SSA),
    Pass::function("peel", loops::peel::by_mean::run, "peel as many iterations as each loop runs on average").with(loops::peel::by_mean::PARAMETERS).needing_profile().after(IN_SSA),
    Pass::function("peel-hist", loops::peel::by_histogram::run, "peel each loop up to the knee of its histogram").with(loops::peel::by_histogram::PARAMETERS).needing_profile().after(IN_SSA),
    Pass::function("peel-complete", loops::peel::complete::run, "replace loops with small known counts by copies of their bodies").with(loops::peel::complete::PARAMETERS).after(IN_SSA),
    Pass::function("version-hist", loops::version_hist::run, "give dominant counts straight-line code, under a test of the count").with(loops::version_hist::PARAMETERS).needing_profile().after(IN_SSA),
    Pass::function("unroll", loops::unroll::run, "run several bodies in each iteration").with(loops::unroll::PARAMETERS).after(IN_SSA),
    Pass::function("vectorize", vector::run, "run the iterations of innermost loops side by side").with(vector::PARAMETERS).after(IN_SSA),
    Pass::function("slp", vector::slp::run, "turn like operations in straight-line code into vector ones").with(vector::slp::PARAMETERS),
    Pass::function("raise-loops", nests::raise::run, "turn counted loops into `for`, and the conditionals in them into `if`").after(IN_SSA),
    Pass::function("interchange", nests::reschedule::interchange, "change the order of the loops of a nest").with(nests::reschedule::PARAMETERS).after(IN_SSA),
    Pass::function("tile", nests::reschedule::tile, "search the permutations, skews and tiles of an affine nest").with(nests::reschedule::PARAMETERS).after(IN_SSA),
    Pass::function("unroll-jam", nests::reschedule::unroll_jam, "run several iterations of outer loops through the inner ones, in registers").with(nests::reschedule::PARAMETERS).after(IN_SSA),
    Pass::function("optimize-nests", nests::reschedule::optimize, "interchange, tile and unroll-jam, chosen together").with(nests::reschedule::ALL_PARAMETERS).after(IN_SSA),
    Pass::function("fuse", nests::fuse::run, "run loops that follow each other as one, shifted where they must be").with(nests::fuse::PARAMETERS).after(IN_SSA),
    Pass::function("distribute", nests::distribute::run, "split loops, to free the parts that suit vectors from those that do not").with(nests::distribute::PARAMETERS).after(IN_SSA),
    Pass::module("parallelize", nests::parallelize::run, "share the iterations of long, independent loops among threads").with(nests::parallelize::PARAMETERS),
    Pass::module("tune-loops", tune::run, "compile hot loops in several ways, and let the program time them").with(tune::PARAMETERS),
    Pass::function("licm", loops::licm::run, "hoist and sink invariant code, and keep memory cells in registers").with(&[&loops::licm::MAX_ACCESSES, &FORCE]).after(ROTATED),
    Pass::function("version-licm", loops::version_licm::run, "check at run time that invariant accesses overlap no others, and move them").with(loops::version_licm::PARAMETERS).after(HOISTED),
    Pass::function("iv-canon", loops::iv_canon::run, "widen and merge counters, and prove that they do not wrap").after(IN_SSA),
    Pass::function("scev-const", loops::final_values::run, "compute the final values of loops, and delete loops that do nothing").with(&[&loops::final_values::MAX_COST, &FORCE]).after(IN_SSA),
    Pass::function("unswitch", loops::unswitch::run, "move invariant tests out of loops, with a copy of the loop for each outcome").with(loops::unswitch::PARAMETERS).after(HOISTED),
    Pass::function("split", loops::split::run, "split loops where a test of the counter changes its answer").with(loops::split::PARAMETERS).after(HOISTED),
    Pass::function("version-stride", loops::version_stride::run, "version loops on strides of one element").with(loops::version_stride::PARAMETERS).after(HOISTED),
    Pass::function("loop-idiom", loops::idiom::run, "replace long loops that fill or copy by memset, memcpy and memmove").with(loops::idiom::PARAMETERS).after(HOISTED),
    Pass::function("predcom", loops::predcom::run, "pass loaded and stored values to later iterations in registers").with(loops::predcom::PARAMETERS).after(HOISTED),
    Pass::function("prefetch", loops::prefetch::run, "prefetch for long walks with wide steps").with(loops::prefetch::PARAMETERS).after(HOISTED),
    Pass::function("iv-opts", loops::iv_opts::run, "choose the cheapest counters for addresses and exit tests").with(&[&loops::iv_opts::MAX_DEMANDS, &FORCE]).after(IN_SSA),

    // Lowerings.
    Pass::function("lower-is-constant", scalar::constant_tests::run, "answer what remains of `is.constant` with false, and drop the code that it guards").required(),
    Pass::function("lower-guards", loops::lower_guards::run, "turn guards into ordinary conditions, to which nothing is added").required(),
    // The manager lowers for every pass that does not take regions, which leaves nothing for this one to do.
    Pass::function("lower-regions", |_, _| {}, "turn `for`, `while`, `if` and operations of dialects into a plain CFG").required(),

    // Listings.
    Pass::function("print-deps", analysis::dependence::print::run, "list the dependences through memory in each loop nest").taking_regions().required(),
    Pass::function("print-dom", analysis::print::dominators, "list the dominator and post-dominator trees").taking_regions().required(),
    Pass::function("print-scev", analysis::print::evolutions, "list the trip counts of loops, and how their values evolve").taking_regions().required(),
    Pass::function("print-loops", analysis::print::loops, "list the loops, with their frequencies and histograms").taking_regions().required(),
];
