//! Estimates for whole loops and their parts: the streams that they walk, their work, and whether they suit vectors.

use super::footprint::Sweep;
use super::tree::{For, with_nested_ops};
use crate::analysis::dependence::{Arc, Dependence};
use crate::analysis::scev::{Atom, Expr, Scev};
use crate::loops::cost::Work;
use crate::loops::site::Site;
use hopt_ir::analysis::Loop;
use hopt_ir::{Effects, Function, Op, Opcode, SymbolTable, Target, Value};

/// The bytes that a step of unknown size is taken to be: a wide row, and no power of two.
const UNKNOWN_STEP: f64 = 4160.0;
/// A dependence over fewer iterations than this leaves vectors little to gain.
const MIN_LANES: i64 = 4;

/// The accesses that walk through one array in the same way.
#[derive(Clone, Debug)]
pub(super) struct Stream {
    base: Value,
    /// How far the outermost loop moves it.
    step: Expr,
    /// The cache lines that the whole loop touches, and those of one iteration.
    pub(super) lines: f64,
    pub(super) lines_per_iteration: f64,
}

impl Stream {
    pub(super) fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.base == self.base && other.step == self.step)
    }
}

/// Looks at the operations of one `for`.
pub(super) struct Surveyor<'a> {
    func: &'a Function,
    site: Site<'a>,
    target: &'a Target,
    pub(super) scev: Scev<'a>,
}

impl<'a> Surveyor<'a> {
    pub(super) fn new(func: &'a Function, site: Site<'a>, target: &'a Target) -> Self {
        Self { func, site, target, scev: site.scev(func) }
    }

    /// The mean count of this loop, or of one inside it.
    pub(super) fn mean(&self, lp: Loop) -> f64 {
        self.site.at(lp).trips(self.func).histogram.mean()
    }

    fn loop_of(&self, op: Op) -> Loop {
        self.site.loops.loop_of(self.func.block_of(op)).unwrap_or(self.site.lp)
    }

    fn nested(&self, ops: &[Op]) -> Vec<Op> {
        ops.iter().flat_map(|&op| with_nested_ops(self.func, op)).collect()
    }

    /// The distinct streams of `ops` that the loop moves.
    pub(super) fn streams(&self, ops: &[Op]) -> Vec<Stream> {
        let mut streams = Vec::new();
        for stream in self.nested(ops).into_iter().filter_map(|op| self.stream(op)) {
            streams.extend((!stream.is_among(&streams)).then_some(stream));
        }
        streams
    }

    fn stream(&self, op: Op) -> Option<Stream> {
        let (pointer, ty) = self.func.accessed(op)?;
        let (address, loops) = (self.scev.of(pointer), self.site.loops);
        let step = |lp: Loop| address.split(&Atom::Iteration(lp)).1;
        let around = loops.ancestors(self.loop_of(op)).take_while(|&lp| loops.encloses(self.site.lp, lp));
        let steps = around.map(|lp| (step(lp).as_constant().map_or(UNKNOWN_STEP, |step| step as f64), self.mean(lp)));
        let lines = Sweep { bytes: ty.bytes() as f64, steps: steps.collect() }.footprint(self.target).lines();
        let stream = Stream {
            base: address.base_pointer(self.func)?,
            step: step(self.site.lp),
            lines,
            lines_per_iteration: lines / self.mean(self.site.lp).max(1.0),
        };
        (stream.step != 0.into()).then_some(stream)
    }

    /// Whether `op` only computes a counter or an address, which costs next to nothing in the end.
    pub(super) fn is_bookkeeping(&self, op: Op) -> bool {
        matches!(*self.func.results(op), [result] if self.scev.affine_value(result, self.loop_of(op)).is_some())
    }

    /// What one run of `ops` takes, with the loops among them, as scalar code.
    pub(super) fn work(&self, ops: &[Op]) -> Work {
        let func = self.func;
        let of_op = |&op: &Op| match (For::of(func, op), func.opcode(op)) {
            (Some(inner), _) => {
                let times = self.site.loops.headed_by(inner.body).map_or(1.0, |lp| self.mean(lp));
                (self.work(&inner.ops(func)) + Work::plain(2.0)) * times
            }
            (_, Opcode::If) => {
                let arms = func.regions(op).iter().flat_map(|&region| func.region_blocks(region));
                self.work(&arms.flat_map(|block| func.ops(block)).collect::<Vec<_>>()) * 0.5 + Work::plain(1.0)
            }
            (_, Opcode::Yield) => Work::default(),
            _ if self.is_bookkeeping(op) => Work::default(),
            _ => Work::of(func, op, self.target),
        };
        ops.iter().map(of_op).sum()
    }

    /// How many iterations of `ops` fit in a vector, unless they hold something that vectors do badly.
    ///
    /// Dependences are the caller's concern.
    pub(super) fn lanes(&self, symbols: &SymbolTable, ops: &[Op]) -> Option<f64> {
        use Opcode::*;
        let (func, mut widest) = (self.func, 1);
        for op in self.nested(ops) {
            match (func.opcode(op), func.accessed(op)) {
                (opcode, Some((pointer, ty))) => {
                    let step = self.scev.affine_value(pointer, self.site.lp)?.step.as_constant()?;
                    (step.unsigned_abs() == ty.bytes() || (step == 0 && opcode == Load)).then_some(())?;
                    widest = widest.max(ty.bytes());
                }
                (For | Call | FRem, _) => return None,
                (SDiv | UDiv | SRem | URem, _) if func.as_constant(func.operand(op, 1)).is_none() => return None,
                (If | Yield, _) => {}
                _ if func.effects(op, symbols).intersects(Effects::READS | Effects::WRITES) => return None,
                _ if self.is_bookkeeping(op) => {}
                _ => widest = func.results(op).iter().map(|&result| func.ty(result).bytes()).fold(widest, u64::max),
            }
        }
        Some(f64::from(self.target.vector_bytes()) / widest as f64).filter(|_| widest <= 8)
    }
}

/// Whether an access needs what a later one did a few iterations before, whatever is checked at run time.
pub(super) fn is_short_recurrence(dependence: &Dependence) -> bool {
    let is_backward =
        |arc: &Arc| arc.source > arc.sink && arc.relation.is_carried_at(0) && arc.relation.distances[0].0 < MIN_LANES;
    dependence.independent_if.is_none() && dependence.arcs(&dependence.relation).iter().any(is_backward)
}
