//! Loops whose count is known on entry, and the frame in which a faster form runs in front of one.

use super::guard::{Predicate, build_checks};
use super::site::{Site, Verdict};
use super::trips::weigh_open_branch;
use crate::analysis::scev::{Affine, Expander, Expr};
use hopt_ir::analysis::Carried;
use hopt_ir::{Block, Builder, Edge, Function, IntPredicate, Opcode, Type, Value};

/// A loop that is left only at its latch, after a number of back edges that can be computed in front of it.
#[derive(Clone, Debug)]
pub(crate) struct Counted {
    pub(crate) exit: Edge,
    /// One less than the bodies that it runs.
    pub(crate) count: Expr,
    /// What must hold for `count` to be right.
    pub(crate) preconditions: Vec<Predicate>,
    /// The carried values, each with its evolution if it is an induction variable.
    pub(crate) carried: Vec<(Carried, Option<Affine>)>,
}

impl Counted {
    pub(crate) fn of(func: &Function, site: Site<'_>) -> Verdict<Self> {
        let exit = site.bottom_exit(func).ok_or("it does not have a single exit at its bottom")?;
        let scev = site.scev(func);
        let trips = scev.exit_count(site.lp, exit).ok_or("its count is not known on entry")?;
        let carried = site.loops.carried(func, site.lp).expect("a canonical loop has one entry and one latch");
        Ok(Self {
            exit,
            count: trips.count,
            preconditions: trips.preconditions.into_iter().map(Predicate::Compare).collect(),
            carried: carried
                .into_iter()
                .map(|carried| (carried, scev.affine_value(carried.current, site.lp)))
                .collect(),
        })
    }

    /// The values that the loop hands to the phis of its exit block.
    pub(crate) fn results(&self, func: &Function) -> Vec<Value> {
        func.edge_args(self.exit).to_vec()
    }
}

/// A second way from the preheader of a counted loop to its exit, which some entries take in place of the loop.
pub(crate) struct Bypass {
    /// The empty block where it starts.
    pub(crate) start: Block,
    /// The loop's new preheader, with a phi for each carried value.
    pub(crate) resume: Block,
    /// The loop's count, as an `i64`.
    pub(crate) count: Value,
}

impl Bypass {
    /// Diverts the entries that run from `least` to `most` bodies and pass `checks`. They are `share` of all.
    pub(crate) fn open(
        func: &mut Function,
        site: Site<'_>,
        counted: &Counted,
        (least, most): (u64, u64),
        checks: &[Predicate],
        share: f64,
    ) -> Self {
        let entry = site.entry_edge(func);
        let (preheader, initial, loc) = (func.source(entry), func.edge_args(entry), func.loc(entry.op));
        let checks = [&counted.preconditions[..], checks].concat();
        let mut expander = Expander::new(func, site.before(func));
        let count = expander.int(&counted.count);
        let mut admits = if most == u64::MAX {
            expander.builder.icmp_int(IntPredicate::Uge, count, least as i64 - 1)
        } else {
            let beyond_least = expander.int(&(&counted.count + (1 - least as i64)));
            expander.builder.icmp_int(IntPredicate::Ule, beyond_least, (most - least) as i64)
        };
        if !checks.is_empty() {
            let passes = build_checks(&mut expander, &checks);
            admits = expander.builder.binary(Opcode::And, admits, passes);
        }
        // The loop need not reach its own test of these values, so they may be poison.
        if !checks.is_empty() || may_miss_test(expander.builder.func, site) {
            admits = expander.builder.unary(Opcode::Guard, admits);
        }

        let start = func.insert_block_after(preheader);
        let resume = func.insert_block_before(site.header);
        func.set_block_name(resume, Some("resume".into()));
        let resumed: Vec<Value> = (initial.iter())
            .map(|&value| {
                let phi = func.add_phi(resume, func.ty(value));
                func.result(phi)
            })
            .collect();
        func.erase_op(entry.op);
        Builder::at_end(func, resume).located(loc).jump(site.header, &resumed);
        let [taken, other] = Builder::at_end(func, preheader).located(loc).branch(admits, start, resume);
        func.set_edge_args(other, &initial);
        weigh_open_branch(func, taken, share, site.frequencies.count(preheader));
        Self { start, resume, count }
    }

    /// Removes the phis of [`Self::resume`] if nothing has come to resume there, so that analyses see the first values again.
    pub(crate) fn close(self, func: &mut Function) {
        if func.predecessors(self.resume).len() == 1 {
            func.phi_list(self.resume).into_iter().for_each(|phi| func.replace_op(phi, func.operand(phi, 0)));
        }
    }
}

fn may_miss_test(func: &Function, site: Site<'_>) -> bool {
    let may_leave = |op| matches!(func.opcode(op), Opcode::Call | Opcode::Asm | Opcode::Dialect);
    !site.is_innermost() || site.loops.ops(func, site.lp).any(may_leave)
}

/// The value of an induction variable after `iteration` back edges, where `step` is its expanded `i64` step.
pub(crate) fn advanced(builder: &mut Builder<'_>, initial: Value, step: Value, iteration: Value) -> Value {
    let ty = builder.func.ty(initial);
    if let Some(scale) = builder.func.as_int(step).filter(|&scale| ty == Type::PTR && scale != 0) {
        return builder.ptradd(initial, iteration, scale);
    }
    let distance = builder.binary(Opcode::Mul, iteration, step);
    if ty == Type::PTR {
        return builder.ptradd(initial, distance, 1);
    }
    let distance = builder.resize(distance, ty, true);
    builder.binary(Opcode::Add, initial, distance)
}
