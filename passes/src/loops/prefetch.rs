//! Prefetches for long walks whose steps are too wide for the hardware, which does not follow them from page to page.

use super::site::{Declined, Order, Site, Verdict, for_each_loop, require};
use super::trips::Evidence;
use crate::analysis::scev::{Affine, Expander};
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::{Attr, Builder, Function, Op, Opcode};

static MIN_STRIDE: Parameter = Parameter::number(
    "prefetch-min-stride",
    2048,
    [1, 1 << 40],
    "the narrowest step, in bytes, that the hardware does not follow",
);
static DISTANCE: Parameter =
    Parameter::number("prefetch-distance", 12, [1, 1024], "how many iterations ahead a line is fetched");
pub(crate) static PARAMETERS: &[&Parameter] = &[&MIN_STRIDE, &DISTANCE, &FORCE];

/// The most walks of one loop that are prefetched.
const MAX_WALKS: usize = 4;
/// The share of the entries that must have a wide step, and of the iterations that must be in long walks.
const MAJORITY: f64 = 0.75;
/// A walk is long if its lines would fill the core's own cache this many times. A shorter one finds them there again.
const CACHES_FILLED: u64 = 2;

/// The accesses that stay within one cache line of each other.
struct Walk {
    first: Op,
    address: Affine,
    writes: bool,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        let walks = wide_walks(func, cx, site);
        if walks.is_empty() {
            return Err(Declined::SILENTLY);
        }
        pays(func, cx, site)?;
        let distance = cx.param(&DISTANCE) as i64;
        walks.iter().for_each(|walk| prefetch(func, site, walk, distance));
        Ok(format!("prefetched {} {distance} iterations ahead", crate::scalar::count(walks.len(), "walk")))
    });
}

fn wide_walks(func: &Function, cx: &Context<'_>, site: Site<'_>) -> Vec<Walk> {
    let (scev, mut walks) = (site.scev(func), Vec::<Walk>::new());
    if !site.is_innermost() || site.loops.ops(func, site.lp).any(|op| func.opcode(op) == Opcode::Prefetch) {
        return walks;
    }
    for op in site.loops.ops(func, site.lp).filter(|&op| func.is_simple(op)) {
        let Some(address) = func.accessed(op).and_then(|access| scev.affine_value(access.0, site.lp)) else { continue };
        let usual = || {
            let profile = func.value_profile(op)?;
            profile.common.first().map(|entry| entry.0).filter(|&step| profile.share(step) >= MAJORITY)
        };
        let stride = address.step.as_constant().or_else(usual).map_or(0, i64::unsigned_abs);
        let is_wide = stride >= cx.param(&MIN_STRIDE) && site.share_of(func.block_of(op)) >= 0.5;
        if !(is_wide || (cx.is_forced() && address.step != 0.into())) {
            continue;
        }
        let line = u64::from(cx.target().cache_line_bytes());
        let is_near = |walk: &Walk| {
            walk.address.step == address.step
                && walk.address.start.distance_from(&address.start).is_some_and(|gap| gap.unsigned_abs() < line)
        };
        let writes = func.opcode(op) == Opcode::Store;
        match walks.iter().position(is_near) {
            Some(index) => walks[index].writes |= writes,
            None if walks.len() < MAX_WALKS => walks.push(Walk { first: op, address, writes }),
            None => {}
        }
    }
    walks
}

fn pays(func: &Function, cx: &Context<'_>, site: Site<'_>) -> Verdict {
    if cx.is_forced() {
        return Ok(());
    }
    let trips = site.trips(func);
    require(trips.evidence != Evidence::Guess, "nothing says that the walk is long")?;
    let long = CACHES_FILLED * cx.target().private_cache_bytes() / u64::from(cx.target().cache_line_bytes());
    let in_long_walks = trips.histogram.only(long..).iterations();
    require(in_long_walks > MAJORITY * trips.histogram.iterations(), "the walk is too short to leave the cache")
}

/// The address may lie beyond the object, which a prefetch does not mind.
fn prefetch(func: &mut Function, site: Site<'_>, walk: &Walk, distance: i64) {
    let ahead = Expander::new(func, site.before(func)).int(&(&walk.address.step * distance));
    let (pointer, _) = func.accessed(walk.first).expect("it is a load or store");
    let mut builder = Builder::before(func, walk.first);
    let address = builder.ptradd(pointer, ahead, 1);
    builder.op(Opcode::Prefetch, Attr::Prefetch { write: walk.writes, locality: 2 }, &[address], &[]);
}
