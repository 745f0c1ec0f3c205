//! `parallelize`: shares the iterations of a loop among the threads of the system's OpenMP run time.
//!
//! The loop must carry no dependence but counters and integer reductions. A copy of it is outlined, and runs when
//! the checks pass and the counts promise enough work. The loop itself stays for all other entries.

mod rewrite;

use super::checks::Checks;
use super::driver::for_each_nest;
use super::guard::NestGuard;
use super::pieces::normalized;
use super::roles::{Role, roles};
use super::traffic::Surveyor;
use super::tree::{For, with_nested_ops};
use crate::analysis::dependence::Nest;
use crate::analysis::scev::{Atom, Comparison, Expr};
use crate::loops::guard::Predicate;
use crate::loops::site::{Declined, Site, Verdict, require};
use crate::loops::trips::Evidence;
use crate::manager::FORCE;
use crate::outline::{self, Names};
use crate::{Context, ModuleContext, Parameter, Pipeline, RemarkKind, profile};
use hopt_ir::analysis::Loop;
use hopt_ir::{Diagnostic, Effects, Function, FunctionAttrs, IntPredicate, Module, Name, Op, Opcode, StartupCall};

static THREADS: Parameter = Parameter::number("parallel-threads", 4, [1, 4096], "the most threads that share a loop");
static MIN_WORK: Parameter = Parameter::number(
    "min-parallel-work",
    400_000,
    [0, 1 << 40],
    "the operations that one entry of a loop must take to be shared among threads",
);
static MAX_CHECKS: Parameter = Parameter::number(
    "max-parallel-alias-checks",
    32,
    [0, 256],
    "how many pairs of arrays may be checked to use threads",
);
pub(crate) static PARAMETERS: &[&Parameter] = &[&THREADS, &MIN_WORK, &MAX_CHECKS, &FORCE];

const RUNTIME: &str = include_str!("runtime.hir");
const RUN: &str = "__hopt_parallel_run";
const START: &str = "__hopt_parallel_start";
const LOCK: [&str; 2] = ["GOMP_atomic_start", "GOMP_atomic_end"];
const LIBRARY: [&str; 7] = [
    LOCK[0],
    LOCK[1],
    "GOMP_parallel",
    "omp_get_max_threads",
    "omp_get_num_threads",
    "omp_get_thread_num",
    "pthread_atfork",
];
/// Before the program's own constructors, which may fork.
const PRIORITY: u32 = 100;
/// The chunks for each thread, where iterations differ in length.
const UNEVEN_PIECES: u64 = 16;
/// The share of a loop's iterations that must lie in entries long enough for threads.
const MIN_LONG_SHARE: f64 = 0.1;

/// How a loop is shared out.
struct Plan {
    lp: For,
    roles: Vec<Role>,
    /// The checks, and last the test for enough work.
    predicates: Vec<Predicate>,
    threads: u64,
    pieces: u64,
    /// The fewest iterations that are expected to pass that test.
    least: u64,
}

pub(crate) fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Diagnostic> {
    if let Some(name) = outline::hidden_among(module, &LIBRARY) {
        cx.remark(RemarkKind::Warning, None, format_args!("no loop is parallelized, since the module defines @{name}"));
        return Ok(());
    }
    let to_values = Pipeline::parse("mem2reg").expect("it is built in");
    let mut outlined: Vec<(Name, Function)> = Vec::new();
    for (name, func) in &mut module.functions {
        let symbols = &module.symbols;
        if name.starts_with("__hopt_")
            || symbols.get(name).is_some_and(|symbol| symbol.function_attrs().contains(FunctionAttrs::OPTIMIZED))
        {
            continue;
        }
        cx.prepare(&to_values, func, symbols);
        let (mut names, mut made) = (Names::new(symbols, name, "parallel"), Vec::new());
        cx.on_function(symbols, |cx| {
            for_each_nest(
                func,
                cx,
                |_, _, _| true,
                |func, root, cx| {
                    let lp = normalized(func, root.op).ok_or(Declined::SILENTLY)?;
                    let (roles, checks) = legal(func, root.site, cx, lp)?;
                    let guard = NestGuard::plan(func, root.site, checks.predicates())?;
                    let plan = pays(func, root.site, cx, lp, roles, &guard)?;
                    made.push(rewrite::apply(func, root.site, cx, &plan, names.fresh())?);
                    Ok(format!(
                        "shared among up to {} threads from about {} iterations{}",
                        plan.threads,
                        plan.least,
                        guard.describe()
                    ))
                },
            );
        });
        // The driver may have tried a nest twice.
        let calls: Vec<Op> = if made.is_empty() { Vec::new() } else { func.all_ops() };
        let is_called = |new: &Function| {
            calls
                .iter()
                .flat_map(|&op| func.operands(op))
                .any(|&value| func.as_address(value).is_some_and(|to| to.0 == new.name()))
        };
        outlined.extend(made.into_iter().filter(is_called).map(|new| (name.clone(), new)));
    }
    if outlined.is_empty() {
        return Ok(());
    }
    outlined.into_iter().for_each(|(parent, func)| outline::define(module, &parent, func, FunctionAttrs::NONE));
    if module.symbols.get(START).is_none() {
        module.constructors.push(StartupCall { function: START.into(), priority: PRIORITY });
    }
    profile::link_from(module, RUNTIME, &[RUN, START, LOCK[0], LOCK[1]])
}

fn legal(func: &Function, site: Site<'_>, cx: &Context<'_>, lp: For) -> Verdict<(Vec<Role>, Checks)> {
    // A function that reads memory may read its own thread's.
    let knows_thread = |op: Op| match func.opcode(op) {
        Opcode::Call => {
            func.effects(op, cx.symbols).intersects(Effects::READS | Effects::WRITES)
                && !func.call_attrs(op, cx.symbols).contains(FunctionAttrs::ARGUMENT_MEMORY)
                || func.results(op).iter().any(|&result| func.ty(result).is_ptr())
                // The C library declares this one `const`.
                || func.callee(op).is_some_and(|name| name.as_str() == "pthread_self")
        }
        opcode => opcode == Opcode::TlsAddress,
    };
    require(!with_nested_ops(func, lp.op).into_iter().any(knows_thread), "it may depend on the thread that runs it")?;
    let scev = site.scev(func);
    let roles = roles(func, &scev, site.lp, lp);
    for (role, carried) in roles.iter().zip(lp.carried(func)) {
        let ty = func.ty(carried.current);
        require(!ty.is_vector(), "it carries a vector")?;
        match role {
            Role::Reduction(_) | Role::Recurrence if ty.is_float() => {
                return Err("a floating-point result would depend on the threads".into());
            }
            Role::Recurrence => return Err("an iteration needs a value that the one before computes".into()),
            _ => {}
        }
    }
    let mut checks = Checks::default();
    for dependence in Nest::new(&scev, cx.symbols)?.untyped().dependences() {
        match (&dependence.narrowed_if, &dependence.independent_if) {
            _ if !dependence.relation.is_carried_at(0) => {}
            (Some((predicates, narrowed)), _) if !narrowed.is_carried_at(0) => checks.add(predicates),
            (_, Some(predicates)) => checks.add(predicates),
            _ => return Err("an iteration may depend on another through memory".into()),
        }
    }
    require(checks.pairs() <= cx.param(&MAX_CHECKS), "it needs more checks than max-parallel-alias-checks")?;
    Ok((roles, checks))
}

fn pays(
    func: &Function,
    site: Site<'_>,
    cx: &Context<'_>,
    lp: For,
    roles: Vec<Role>,
    guard: &NestGuard,
) -> Verdict<Plan> {
    let (threads, needed) = (cx.param(&THREADS), if cx.is_forced() { 0 } else { cx.param(&MIN_WORK) });
    require(threads > 1, "there is only one thread")?;
    let surveyor = Surveyor::new(func, site, cx.target());
    let per_iteration = surveyor.work(&lp.ops(func)).weight(cx.target().costs()).max(1.0);
    let least = ((needed as f64 / per_iteration).ceil() as u64).max(2);
    let trips = site.trips(func);
    if trips.evidence != Evidence::Guess && !cx.is_forced() {
        let long = trips.histogram.only(least..).iterations();
        require(long > MIN_LONG_SHARE * trips.histogram.iterations(), "its runs are too short for threads")?;
        require(
            site.is_innermost() || trips.histogram.mean() >= threads as f64,
            "it has fewer iterations than threads",
        )?;
    }
    let (work, is_even) = work_on_entry(func, site, cx, &surveyor, site.lp);
    let mut predicates = guard.predicates.clone();
    let count = surveyor.scev.trip_count(site.lp).ok_or("its count is not known on entry")?.count;
    let tests = [Comparison::new(count, IntPredicate::Sge, 2), Comparison::new(work, IntPredicate::Uge, needed as i64)];
    let tests = NestGuard::plan(func, site, &tests.map(Predicate::Compare))
        .map_err(|_| "its runs are too short for threads")?;
    predicates.extend(tests.predicates);
    Ok(Plan { lp, roles, predicates, threads, pieces: if is_even { 1 } else { UNEVEN_PIECES }, least })
}

/// About how many operations `lp` takes, as an expression for the entry of `site`, and whether that is evenly spread.
fn work_on_entry(func: &Function, site: Site<'_>, cx: &Context<'_>, surveyor: &Surveyor<'_>, lp: Loop) -> (Expr, bool) {
    let (scev, loops) = (&surveyor.scev, site.loops);
    let count_of = |lp: Loop| scev.trip_count(lp).map(|trips| trips.count);
    // A triangular bound is taken at the middle of the loops around it.
    let middle = |atom: &Atom| match *atom {
        Atom::Iteration(outer) => count_of(outer).map(|count| count.quotient(2.into())),
        _ => None,
    };
    let is_known = |count: &Expr| scev.is_invariant(count, site.lp);
    let exact = count_of(lp).filter(is_known);
    let own: Vec<Op> = site.at(lp).own_ops(func).into_iter().filter(|&op| !func.opcode(op).is_structured()).collect();
    let mut is_even = exact.is_some();
    let mut body = Expr::from(surveyor.work(&own).weight(cx.target().costs()).ceil().max(1.0) as i64);
    for inner in loops.children(lp) {
        let (work, is_too) = work_on_entry(func, site, cx, surveyor, inner);
        let is_conditional = loops.op(inner).is_none_or(|op| func.block_of(op) != loops.header(lp));
        (body, is_even) = (&body + &work, is_even && is_too && !is_conditional);
    }
    let count = exact.or_else(|| count_of(lp).map(|count| count.substitute(&middle)).filter(is_known));
    (&count.unwrap_or_else(|| (surveyor.mean(lp).ceil() as i64).into()) * &body, is_even)
}
