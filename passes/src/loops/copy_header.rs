//! `copy-header`: turns a loop that tests at the top into a test in front of a loop that tests at the bottom.
//!
//! That saves a jump in each iteration, and makes the body run on every entry, which is what lets
//! later passes hoist from it. Entries that run no body no longer reach the loop.

use super::copy::{require_copyable, size};
use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::{update_histogram, weigh_branch};
use crate::loops::trips::MIN_HOT_COUNT;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Block, CloneMap, Edge, Function, Opcode, Value};

pub(crate) static MAX_HEADER_SIZE: Parameter =
    Parameter::number("max-loop-header-insns", 20, [0, 1 << 20], "the size of the largest loop header that is copied");

/// A header this small costs no more than the jump that its copy saves.
const FREE_SIZE: u64 = 3;

/// The two edges of a header's test.
#[derive(Clone, Copy)]
struct Test {
    stay: Edge,
    leave: Edge,
}

pub(crate) static PARAMETERS: &[&Parameter] = &[&MAX_HEADER_SIZE, &MIN_HOT_COUNT, &FORCE];

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    for_each_loop(func, cx, Order::InnerFirst, rotate);
}

/// Copies headers for another pass, in the loops that it wants to be tested at the bottom.
pub(crate) fn rotate_where(
    func: &mut Function,
    cx: &mut Context<'_>,
    wanted: impl Fn(&Function, Site<'_>, &Context<'_>) -> bool,
) {
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        let is_wanted = legal(func, site, cx).is_ok() && wanted(func, site, cx);
        is_wanted.then(|| rotate(func, site, cx).ok()).flatten().ok_or(Declined::SILENTLY)
    });
}

fn rotate(func: &mut Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<String> {
    let test = legal(func, site, cx)?;
    let skipping = site.histogram(func).map(|trips| trips.share(0..=0) * exit_share(func, site, test));
    pays(func, site, cx, skipping)?;
    copy(func, site, test, skipping);
    Ok(match skipping {
        Some(share) => format!("copied the header; {:.0}% of the entries skip the loop", 100.0 * share),
        None => "copied the header".to_owned(),
    })
}

fn legal(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<Test> {
    let leaves = |edge: &Edge| !site.contains(func.target(*edge));
    if func.edges(last_test(func, site)).any(|edge| leaves(&edge)) {
        return Err(Declined::SILENTLY);
    }
    let branch = func.terminator(site.header);
    let leave = func.edges_of(branch).find(leaves).filter(|_| func.opcode(branch) == Opcode::Branch);
    let leave = leave.ok_or("its header does not test whether to leave")?;
    require_copyable(func, cx, &[site.header])?;
    Ok(Test { stay: Edge { op: branch, index: 1 - leave.index }, leave })
}

/// The latch, or the block before it if the latch does nothing.
fn last_test(func: &Function, site: Site<'_>) -> Block {
    let latch = site.latch(func);
    let is_empty = func.ops(latch).all(|op| func.opcode(op) == Opcode::Jump);
    match *func.predecessors(latch) {
        [edge] if is_empty && site.loops.loop_of(func.source(edge)) == Some(site.lp) => func.source(edge),
        _ => latch,
    }
}

/// Where most entries run no body, the copy also spares them whatever is later put in front of the loop.
fn pays(func: &Function, site: Site<'_>, cx: &Context<'_>, skipping: Option<f64>) -> Verdict {
    let size = size(func, &[site.header]);
    if size <= FREE_SIZE || cx.is_forced() {
        return Ok(());
    }
    site.require_hot(func, cx)?;
    let allowance = cx.param(&MAX_HEADER_SIZE) as f64 * (1.0 + skipping.unwrap_or(0.0));
    require(size as f64 <= allowance, "its header is larger than max-loop-header-insns")
}

/// The share of the entries that leave by the header's test.
fn exit_share(func: &Function, site: Site<'_>, test: Test) -> f64 {
    match site.loops.exit_edge(func, site.lp) {
        Some(_) => 1.0,
        None => (site.frequencies.probability(test.leave) * site.frequencies.iterations(site.lp)).min(1.0),
    }
}

fn copy(func: &mut Function, site: Site<'_>, test: Test, skipping: Option<f64>) {
    let (header, body, entry) = (site.header, func.target(test.stay), site.entry_edge(func));
    let (leaving, has_other_exits) = (exit_share(func, site, test), site.exit_edges(func).len() > 1);
    let counts = site.histogram(func).map(|trips| (trips.entries() as f64, trips.iterations()));
    let attrs = func.take_loop_attrs(header);

    let mut copy = CloneMap::default();
    func.clone_blocks(&[header], func.source(entry), &mut copy);
    let initial = func.edge_args(entry);
    func.redirect_edge(entry, copy.block(header), &initial);
    let defined: Vec<Value> = func.ops(header).flat_map(|op| func.results(op)).copied().collect();
    for value in defined {
        if func.uses(value).iter().any(|&used| func.use_block(used) != header) {
            let phi = func.add_phi(body, func.ty(value));
            func.set_value_name(func.result(phi), func.value_name(value).cloned());
            func.replace_uses_if(value, func.result(phi), |func, used| func.use_block(used) != header);
            func.set_incoming(phi, test.stay, value);
            func.set_incoming(phi, copy.edge(test.stay), copy.value(value));
        }
    }
    for phi in [header, copy.block(header)].into_iter().flat_map(|block| func.phi_list(block)).collect::<Vec<_>>() {
        func.replace_op(phi, func.operand(phi, 0));
    }
    func.move_block_after(header, func.source(func.predecessors(header)[0]));

    if let Some(attrs) = attrs {
        *func.loop_attrs_mut(body) = attrs;
    }
    // An entry that leaves by another exit takes as many back edges as before.
    update_histogram(func, body, |trips| match has_other_exits {
        // An empty histogram is exact, which a guess that every count is zero is not.
        false if !trips.is_exact() && trips.only(1..).buckets().is_empty() => trips.minus(1).approximate(),
        false => trips.minus(1),
        true => trips.scaled(leaving).minus(1).merged(&trips.scaled(1.0 - leaving)).approximate(),
    });
    if let Some(((entries, iterations), skipping)) = counts.zip(skipping) {
        weigh_branch(func, copy.edge(test.leave), skipping, entries);
        weigh_branch(func, test.leave, (leaving - skipping) * entries / iterations.max(1.0), iterations);
    }
}
