//! `peel`: peels as many iterations as the loop runs on average. It is the baseline that histograms improve on.

use super::{bodies, max_copies, peel, require_peelable};
use crate::loops::copy_header;
use crate::loops::site::{Declined, Order, Site, Verdict, for_each_loop};
use crate::loops::trips::MIN_HOT_COUNT;
use crate::manager::FORCE;
use crate::{Context, Parameter};
use hopt_ir::Function;

pub(crate) static ONLY_WITHOUT_HISTOGRAM: Parameter =
    Parameter::switch("only-without-histogram", false, "leave the loops that have a histogram to peel-hist");

pub(crate) static PARAMETERS: &[&Parameter] =
    &[&ONLY_WITHOUT_HISTOGRAM, &super::MAX_SIZE, &super::MAX_TIMES, &super::MAX_BRANCHES, &MIN_HOT_COUNT, &FORCE];

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    if cx.is_on(&ONLY_WITHOUT_HISTOGRAM) && func.entry_count().is_none() {
        return;
    }
    copy_header::rotate_where(func, cx, |func, site, cx| mean(func, site, cx).is_ok());
    for_each_loop(func, cx, Order::InnerFirst, |func, site, cx| {
        let mean = mean(func, site, cx)?;
        require_peelable(func, site, cx)?;
        let copies = pays(func, site, cx, mean)?;
        peel(func, site, copies);
        Ok(format!("peeled {}, as the mean is {:.1}", bodies(copies), mean + 1.0))
    });
}

fn mean(func: &Function, site: Site<'_>, cx: &Context<'_>) -> Verdict<f64> {
    let has_histogram = func.loop_attrs(site.header).is_some_and(|attrs| attrs.trips.is_some());
    if has_histogram && cx.is_on(&ONLY_WITHOUT_HISTOGRAM) {
        return Err(Declined::SILENTLY);
    }
    let mean = site.histogram(func).map(|trips| trips.mean()).or_else(|| site.measured_mean(func));
    mean.or(cx.is_forced().then_some(1.0)).ok_or("no profile gives its mean count".into())
}

fn pays(func: &Function, site: Site<'_>, cx: &Context<'_>, mean: f64) -> Verdict<u64> {
    let (wanted, allowed) = ((mean.round() as u64).saturating_add(1), max_copies(func, site, cx));
    match wanted <= allowed {
        true => Ok(wanted),
        false if cx.is_forced() => Ok(allowed.max(1)),
        false => Err(format!("its mean is {:.1} bodies, and the limits allow {allowed}", mean + 1.0).into()),
    }
}
