//! `tune-loops`: loops that find their fastest code while the program runs.
//!
//! A loop is outlined and compiled several times. The run time gives consecutive chunks of its first long runs to the
//! variants in turn, times them, and then calls the fastest. A choice that was saved makes the next build keep that
//! variant alone.

mod chunks;
mod site;
mod variant;

pub use variant::{LoopTuning, Variant};

use crate::analysis::scev::Atom;
use crate::loops::copy::{op_size, size};
use crate::loops::execution::may_stall;
use crate::loops::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use crate::loops::trips::Evidence;
use crate::manager::FORCE;
use crate::outline::{self, Names};
use crate::{Context, ModuleContext, Parameter, Pipeline, RemarkKind, nests, profile};
use chunks::{Chunked, Count};
use hopt_ir::analysis::{Dominators, Frequencies, Loop, Loops};
use hopt_ir::{
    Block, Diagnostic, Effects, Entity, Flags, Function, FunctionAttrs, Loc, Module, Op, Opcode, Symbol, SymbolKind,
    Type,
};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use site::Tuned;

static ONLY_MARKED: Parameter =
    Parameter::switch("only-marked", false, "tune only the loops that a pragma or a saved choice names");
static CHUNKS: Parameter =
    Parameter::number("tune-chunks", 16, [1, 1 << 20], "the chunks of a long run, unless a pragma says");
static QUANTUM: Parameter = Parameter::number(
    "tune-trial-ns",
    100_000,
    [0, 1_000_000_000],
    "the nanoseconds for which a variant is timed at once",
);
static MIN_WORK: Parameter =
    Parameter::number("min-tuned-work", 1000, [0, 1 << 40], "the operations that one entry of a tuned loop must take");
static MAX_SIZE: Parameter =
    Parameter::number("max-tuned-insns", 400, [0, 1 << 20], "the size of the largest hot loop that is tuned");
pub(crate) static PARAMETERS: &[&Parameter] = &[&ONLY_MARKED, &CHUNKS, &QUANTUM, &MIN_WORK, &MAX_SIZE, &FORCE];

const RUNTIME: &str = include_str!("runtime.hir");
const RUN: &str = "__hopt_tuned_run";
const LIBRARY: [&str; 7] =
    ["clock_gettime", "secure_getenv", "fopen", "fputs", "fclose", "dprintf", "__errno_location"];
/// Gives loops their counters as values. It leaves the branches, which a variant may want to keep.
const PREPARE: &str = "sroa{shadow-lent-slots},sccp,lower-is-constant,simplify,simplify-cfg{form-selects=false},gvn,ranges,simplify,thread-jumps,dce";
/// The share of a module's operations in training that makes a loop hot.
const HOT_SHARE: f64 = 0.02;
/// With fewer iterations in all, the trials would be most of a loop's life.
const MIN_ITERATIONS: f64 = 200.0;
/// Hoisting compares each load with each store.
const MAX_HOISTED_OPS: usize = 800;

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    let tuning = &cx.settings().loop_tuning;
    let only_marked = cx.is_on(&ONLY_MARKED);
    let has_pragma = |func: &Function| func.blocks().any(|block| pragma(func, block).is_some());
    if only_marked && tuning.choices.is_empty() && !module.functions.values().any(has_pragma) {
        return Ok(());
    }
    if let Some(name) = outline::hidden_among(module, &LIBRARY) {
        cx.remark(RemarkKind::Warning, None, format_args!("no loop is tuned, since the module defines @{name}"));
        return Ok(());
    }
    let variants = tuning.all_variants();
    check_variants(module, &variants)?;
    let hot_work =
        if only_marked { f64::INFINITY } else { HOT_SHARE * module.functions.values().map(trained_work).sum::<f64>() };
    // Loops that were tuned apart could no longer be fused.
    let fuse = if tuning.options.fuse_loops && !cx.is_forced() { ",fuse,simplify,dce" } else { "" };
    let (prepare, mut tuned) =
        (Pipeline::parse(&format!("{PREPARE}{fuse}")).expect("these are built-in passes"), Vec::new());
    for (name, func) in &mut module.functions {
        let symbols = &module.symbols;
        let is_finished =
            symbols.get(name).is_some_and(|symbol| symbol.function_attrs().contains(FunctionAttrs::OPTIMIZED));
        let loops = Loops::new(func, &Dominators::new(func));
        let is_chosen = |lp| tuning.choices.contains_key(&key(func, &loops, lp)) || !loops.loc(func, lp).is_known();
        let is_wanted =
            has_pragma(func) || loops.iter().any(|lp| !only_marked || !tuning.choices.is_empty() && is_chosen(lp));
        if is_finished || name.starts_with("__hopt_") || !is_wanted {
            continue;
        }
        cx.prepare(&prepare, func, symbols);
        let names = Names::new(symbols, name, "tuned");
        let mut finder = Finder {
            variants: &variants,
            hot_work,
            names,
            taken: FxHashSet::default(),
            tuned: &mut tuned,
            warnings: Vec::new(),
        };
        cx.on_function(symbols, |cx| finder.run(func, cx));
    }

    tuned.iter().for_each(|tuned| outline::share_addresses(module, &tuned.parent, &tuned.template));
    let (settings, is_forced) = (cx.settings(), cx.is_forced());
    let compile = |tuned: &Tuned| {
        let is_wanted = |position: usize| match tuned.choice {
            Some(choice) => position == choice,
            // Forcing tunes every loop, so each gets only `default` and one other.
            None => !is_forced || position == 0 || position == tuned.template.op_capacity() % variants.len(),
        };
        let compiled = variants.par_iter().enumerate().filter(|entry| is_wanted(entry.0)).map(|(_, variant)| {
            // A failure here is a bug in a pass, which the manager reports as this one's.
            let func = site::compile(&tuned.template, variant, &module.symbols, settings)
                .unwrap_or_else(|error| panic!("{error}"));
            (variant.name.as_str(), func)
        });
        let (mut compiled, mut seen) = (compiled.collect::<Vec<_>>(), FxHashSet::default());
        compiled.retain(|(_, func)| seen.insert(site::fingerprint(func)));
        compiled
    };
    let compiled: Vec<Vec<(&str, Function)>> = tuned.par_iter().map(compile).collect();
    let quantum = if is_forced { 0 } else { cx.param(&QUANTUM) };
    for (tuned, mut variants) in tuned.iter().zip(compiled) {
        match tuned.choice.and_then(|_| variants.pop()) {
            Some((_, winner)) => outline::define(module, &tuned.parent, winner, FunctionAttrs::OPTIMIZED),
            None => site::define(module, tuned, variants, quantum),
        }
    }
    if tuned.iter().any(|tuned| tuned.choice.is_none()) { profile::link_from(module, RUNTIME, &[RUN]) } else { Ok(()) }
}

fn pragma(func: &Function, header: Block) -> Option<u32> {
    func.loop_attrs(header)?.tune_chunks
}

fn check_variants(module: &Module, variants: &[Variant]) -> Result<(), Diagnostic> {
    let signature = |name: &str| match module.symbols.get(name) {
        Some(Symbol { kind: SymbolKind::Function { signature, .. }, .. }) => Some(signature),
        _ => None,
    };
    for (position, Variant { name, calls, .. }) in variants.iter().enumerate() {
        let is_word =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let unfit = calls.iter().find(|[old, new]| signature(old).is_some() && signature(old) != signature(new));
        let problem = match unfit {
            _ if !is_word => "needs a name of letters, digits, `-` and `_`".to_owned(),
            _ if variants[..position].iter().any(|earlier| earlier.name == *name) => "is offered twice".to_owned(),
            Some([old, new]) => format!("calls @{new}, which is no function with the signature of @{old}"),
            None => continue,
        };
        return Err(Diagnostic::new(format!("the variant `{name}` {problem}"), None));
    }
    Ok(())
}

/// The operations that training ran in `func`.
fn trained_work(func: &Function) -> f64 {
    if func.entry_count().is_none_or(|calls| calls == 0) {
        return 0.0;
    }
    let dominators = Dominators::new(func);
    let frequencies = Frequencies::new(func, &dominators, &Loops::new(func, &dominators));
    func.blocks().map(|block| frequencies.count(block).unwrap_or(0.0) * size(func, &[block]) as f64).sum()
}

/// What a saved choice knows a loop by: where it starts, or else its function and its number there.
fn key(func: &Function, loops: &Loops, lp: Loop) -> String {
    let escaped = |text: &str| -> String {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte);
        text.bytes()
            .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
            .collect()
    };
    match func.position(loops.loc(func, lp)) {
        Some(at) => format!("{}:{}:{}", escaped(at.file.rsplit('/').next().unwrap_or_default()), at.line, at.column),
        None => format!("@{}:{}", escaped(func.name()), lp.index()),
    }
}

/// Outlines the loops of one function.
struct Finder<'a> {
    variants: &'a [Variant],
    /// The operations in training that make a loop hot.
    hot_work: f64,
    names: Names<'a>,
    /// The blocks of the loops that have been dealt with.
    taken: FxHashSet<Block>,
    tuned: &'a mut Vec<Tuned>,
    warnings: Vec<(Loc, String)>,
}

impl Finder<'_> {
    fn run(&mut self, func: &mut Function, cx: &mut Context<'_>) {
        crate::loops::form::add_preheaders_and_latches(func, cx);
        let loops = cx.loops(func);
        // A bound that is loaded in each test becomes a count. Hoisting is for loops that always run to their ends.
        let is_plain = |&lp: &Loop| {
            let is_movable =
                |op| !may_stall(func, cx.symbols, op) && !func.effects(op, cx.symbols).contains(Effects::PINNED);
            loops
                .ops(func, lp)
                .enumerate()
                .all(|(seen, op)| seen < MAX_HOISTED_OPS && (func.opcode(op).is_terminator() || is_movable(op)))
        };
        let plain = loops.iter().filter(is_plain).map(|lp| loops.header(lp)).collect();
        nests::hoist::invariants(func, cx, &plain);
        let keys: FxHashMap<Block, String> = loops.iter().map(|lp| (loops.header(lp), key(func, &loops, lp))).collect();
        for_each_loop(func, cx, Order::OuterFirst, |func, site, cx| {
            let outcome = self.visit(func, site, cx, keys.get(&site.header).ok_or(Declined::SILENTLY)?);
            if pragma(func, site.header).is_some() {
                func.loop_attrs_mut(site.header).tune_chunks = None;
                let reason = outcome.as_ref().err().and_then(Declined::reason);
                self.warnings.extend(
                    reason.map(|reason| (site.loops.loc(func, site.lp), format!("the loop is not tuned: {reason}"))),
                );
            }
            outcome
        });
        for (loc, message) in self.warnings.drain(..) {
            cx.remark(RemarkKind::Warning, Some((func, loc)), message);
        }
    }

    fn visit(&mut self, func: &mut Function, site: Site<'_>, cx: &Context<'_>, key: &str) -> Verdict<String> {
        let asked = pragma(func, site.header);
        if self.taken.contains(&site.header) {
            return Err(asked.map_or(Declined::SILENTLY, |_| "a loop around it is".into()));
        }
        let saved = cx.settings().loop_tuning.choices.get(key);
        let choice = saved.and_then(|saved| self.variants.iter().position(|variant| variant.name == *saved));
        if let (Some(saved), None) = (saved, choice) {
            self.warnings.push((
                site.loops.loc(func, site.lp),
                format!("the saved choice `{saved}` is no variant of this build"),
            ));
        }
        let count = Count::of(func, cx.symbols, site);
        let least = if asked.is_some() || cx.is_forced() { 1 } else { least_bodies(func, site, cx) };
        if asked.is_none() && choice.is_none() {
            (!cx.is_on(&ONLY_MARKED)).then_some(()).ok_or(Declined::SILENTLY)?;
            self.pays(func, site, cx, count.is_some(), least)?;
        }
        let chunked = Chunked::plan(func, cx.symbols, site, count)?;

        let name = self.names.fresh();
        let mut template = chunked.function(func, site, name.clone());
        site::fix_rounding(&mut template, cx.target().level);
        chunked.divert(func, site, least, |builder, frame, bodies| {
            if choice.is_some() {
                builder.call_named(name, &[frame, bodies], &[Type::I64]);
            } else {
                let site = builder.func.address(name, 0);
                builder.call_named(RUN.into(), &[site, frame, bodies], &[]);
            }
        });
        self.taken.extend(site.blocks());
        let chunks = asked.unwrap_or(cx.param(&CHUNKS) as u32).max(1);
        self.tuned.push(Tuned { parent: func.name().clone(), key: key.to_owned(), template, chunks, choice });
        Ok(match choice {
            Some(choice) => format!("compiled as `{}`, which an earlier run chose", self.variants[choice].name),
            None => format!("tunes itself in {chunks} chunks, from {least} or more bodies, as `{key}`"),
        })
    }

    fn pays(&self, func: &Function, site: Site<'_>, cx: &Context<'_>, is_counted: bool, least: u64) -> Verdict {
        require(!site.blocks().iter().any(|&block| pragma(func, block).is_some()), "a pragma names a loop inside it")?;
        require(size(func, site.blocks()) <= cx.param(&MAX_SIZE), "it is larger than max-tuned-insns")?;
        let ops = site.ops(func);
        require(
            !ops.iter().any(|&op| func.flags(op).contains(Flags::REASSOC)),
            "variants that agree could not regroup its sums",
        )?;
        if cx.is_forced() {
            return Ok(());
        }
        require(is_counted, "its count is not known on entry")?;
        let is_replaced = |op: Op| {
            self.variants.iter().flat_map(|variant| &variant.calls).any(|pair| Some(&pair[0]) == func.callee(op))
        };
        let mut calls = ops.iter().copied().filter(|&op| func.opcode(op) == Opcode::Call).peekable();
        require(calls.peek().is_none() || calls.any(is_replaced), "its calls would be the same in every variant")?;
        let scev = site.scev(func);
        let moves = |&op: &Op| {
            func.accessed(op)
                .is_some_and(|(pointer, _)| scev.of(pointer).any_atom(&|atom| *atom == Atom::Iteration(site.lp)))
        };
        require(site.is_innermost() || ops.iter().any(moves), "it only repeats the loops inside it")?;
        let trips = site.trips(func);
        let long = trips.histogram.only(least..).iterations();
        require(
            trips.evidence == Evidence::Guess || long > 0.5 * trips.histogram.iterations(),
            "its runs are too short to time",
        )?;
        let Some(iterations) = site.frequencies.count(site.header) else { return site.require_hot(func, cx) };
        require(iterations * work_per_body(func, site) >= self.hot_work, "training spent little time in it")?;
        require(iterations >= MIN_ITERATIONS || site.is_innermost(), "it has too few iterations to time")
    }
}

fn work_per_body(func: &Function, site: Site<'_>) -> f64 {
    let of_block =
        |&block: &Block| site.share_of(block) * func.ops(block).map(|op| op_size(func, op)).sum::<u64>() as f64;
    site.blocks().iter().map(of_block).sum::<f64>().max(1.0)
}

/// The fewest bodies that repay the call.
fn least_bodies(func: &Function, site: Site<'_>, cx: &Context<'_>) -> u64 {
    (cx.param(&MIN_WORK) as f64 / work_per_body(func, site)).ceil().max(1.0) as u64
}
