//! Versions regions under run-time predicates: `if guard { the originals } else { copies }`.

use super::tree::{For, loop_bodies, with_nested_ops};
use crate::analysis::scev::Expander;
use crate::loops::guard::{Predicate, build_checks};
use crate::loops::site::{Site, Verdict};
use crate::loops::trips::{scale_histograms, update_histogram};
use crate::loops::version::unknown_among;
use hopt_ir::profile::ValueProfile;
use hopt_ir::{Attr, Builder, CloneMap, Function, InsertPoint, LoopHints, Op, Opcode, Type, Value};

/// One in this many entries is expected to fail the checks.
const FAILING: u64 = 1024;

/// The checks that a nest needs. Planning changes nothing.
pub(crate) struct NestGuard {
    /// What is not known to hold on entry.
    pub(crate) predicates: Vec<Predicate>,
}

impl NestGuard {
    /// Plans to check `predicates`, whose values are all available in front of the loop of `site`.
    pub(crate) fn plan(func: &Function, site: Site<'_>, predicates: &[Predicate]) -> Verdict<Self> {
        Ok(Self { predicates: unknown_among(func, site, predicates)? })
    }

    /// The end of a remark: nothing, or ", with 3 checks in a guard".
    pub(crate) fn describe(&self) -> String {
        match self.predicates.len() {
            0 => String::new(),
            checks => format!(", with {} in a guard", crate::scalar::count(checks, "check")),
        }
    }

    /// Makes `ops`, which follow each other in one block, run only if the checks pass, and copies of them otherwise.
    ///
    /// The originals stay the fast version, so their handles stay good. Their later users get the results of the `if`.
    pub(crate) fn apply(&self, func: &mut Function, ops: &[Op]) {
        if self.predicates.is_empty() {
            return;
        }
        let inside: Vec<Op> = ops.iter().flat_map(|&op| with_nested_ops(func, op)).collect();
        let escapes = |&value: &Value| func.users(value).any(|user| !inside.contains(&user));
        let escaping: Vec<Value> = ops.iter().flat_map(|&op| func.results(op)).copied().filter(escapes).collect();
        let types: Vec<Type> = escaping.iter().map(|&value| func.ty(value)).collect();

        let loc = func.loc(ops[0]);
        let mut expander = Expander::new(func, InsertPoint::Before(ops[0]));
        let checks = build_checks(&mut expander, &self.predicates);
        let passes = expander.builder.unary(Opcode::Guard, checks);
        let choice = expander.builder.op(Opcode::If, Attr::None, &[passes], &types);
        let outcomes = ValueProfile::new(vec![(1, FAILING - 1), (0, 1)], FAILING);
        func.set_value_profile(choice, Some(outcomes.into()));
        for (&old, new) in escaping.iter().zip(func.results(choice).to_vec()) {
            func.replace_uses_if(old, new, |_, used| !inside.contains(&used.op));
        }
        let [fast, fallback] = [(); 2].map(|()| {
            let region = func.add_region(choice, &[]);
            func.region_entry(region)
        });
        let mut map = CloneMap::default();
        let copies: Vec<Op> = ops.iter().map(|&op| func.clone_op(op, InsertPoint::End(fallback), &mut map)).collect();
        ops.iter().for_each(|&op| func.move_op(op, InsertPoint::End(fast)));
        let copied: Vec<Value> = escaping.iter().map(|&value| map.value(value)).collect();
        for (block, results) in [(fast, escaping), (fallback, copied)] {
            Builder::at_end(func, block).located(loc).op(Opcode::Yield, Attr::None, &results, &[]);
        }

        for body in loop_bodies(func, ops) {
            update_histogram(func, body, |trips| trips.approximate());
        }
        scale_histograms(func, loop_bodies(func, &copies), 1.0 / FAILING as f64);
        // Inner loops are not marked: their own, narrower checks may pass where those of the whole nest fail.
        for copy in copies {
            For::of(func, copy).into_iter().for_each(|lp| func.loop_attrs_mut(lp.body).hints |= LoopHints::FALLBACK);
        }
    }
}
