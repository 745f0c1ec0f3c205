//! The footprint model: how much of a cache the accesses of some loops fill, and what refilling it costs.

use hopt_ir::Target;

/// What one access touches while some loops run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sweep {
    /// The size of the access.
    pub(crate) bytes: f64,
    /// For each loop, the bytes that the address moves by, and the iterations.
    pub(crate) steps: Vec<(f64, f64)>,
}

/// A sweep as runs of adjacent lines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Footprint {
    pub(crate) runs: f64,
    pub(crate) lines_per_run: f64,
    /// The largest power of two that divides all the distances between runs.
    alignment: u64,
}

impl Sweep {
    pub(crate) fn footprint(&self, target: &Target) -> Footprint {
        let line = f64::from(target.cache_line_bytes());
        let mut steps: Vec<(f64, f64)> = self.steps.iter().map(|&(step, trips)| (step.abs(), trips)).collect();
        steps.retain(|&(step, trips)| step != 0.0 && trips > 1.0);
        steps.sort_by(|first, second| first.0.total_cmp(&second.0));
        let (mut span, mut runs, mut alignment) = (self.bytes, 1.0, u64::MAX);
        // The step and the extent of the outermost dimension so far.
        let mut rows: Option<(f64, f64)> = None;
        for (step, trips) in steps {
            match &mut rows {
                None if step <= span.max(line) => span += step * (trips - 1.0),
                // Windows that overlap add up, as the rows of a convolution do.
                Some((pitch, count)) if step <= *pitch * *count => *count += step / *pitch * (trips - 1.0),
                _ => {
                    runs *= rows.map_or(1.0, |rows| rows.1);
                    alignment = alignment.min(1 << (step as u64).trailing_zeros().min(63));
                    rows = Some((step, trips));
                }
            }
        }
        let lines_per_run = 1.0 + (span - self.bytes) / line;
        Footprint { runs: runs * rows.map_or(1.0, |rows| rows.1), lines_per_run, alignment }
    }
}

impl Footprint {
    pub(crate) fn lines(self) -> f64 {
        self.runs * self.lines_per_run
    }

    /// The bytes of a cache that it takes from others. Runs a power of two apart crowd into a few sets.
    pub(crate) fn occupied_bytes(self, target: &Target) -> f64 {
        let run = self.lines_per_run * f64::from(target.cache_line_bytes());
        let spacing = if self.runs > 1.0 { self.alignment.min(target.page_bytes()) as f64 } else { 0.0 };
        self.runs * run.max(spacing)
    }
}

/// The share of the reuse that is lost when `bytes` are touched in between, in a cache of `capacity`.
///
/// A cache is not fully associative, and it holds other things too, so the loss sets in before it is full.
pub(crate) fn evicted_share(bytes: f64, capacity: u64) -> f64 {
    ((bytes / capacity as f64 - 0.6) / 0.6).clamp(0.0, 1.0)
}

/// The cycles that it takes to fetch one line again, in a stream, after `bytes` have been touched since its last use.
pub(crate) fn refetch_cycles(target: &Target, bytes: f64) -> f64 {
    target.caches().iter().map(|cache| evicted_share(bytes, cache.bytes) * cache.streamed_miss).sum()
}
