//! Outlines a loop as a function that runs it a chunk at a time, and calls that in the loop's place.
//!
//! The function is `(frame, bodies) -> i64`; runtime.hir has its contract. The carried values live in the frame
//! between chunks, so the loop's own counter may have any step and direction, or be no counter at all.

use crate::analysis::scev::{Comparison, Expander, Expr, Sign};
use crate::loops::counted::advanced;
use crate::loops::guard::{Predicate, build_checks};
use crate::loops::site::{Site, Verdict, require};
use crate::loops::trips::{scale_histograms, weigh_branch, weigh_open_branch};
use crate::outline::{Frame, Outline, Outlined, Slot};
use hopt_ir::analysis::Carried;
use hopt_ir::profile::ExitTest;
use hopt_ir::{
    Block, Builder, Edge, Effects, Flags, Function, IntPredicate, Name, Opcode, Signature, SymbolTable, Type, Value,
};

/// The share of the entries that are taken to be long enough, if no histogram says.
const LONG_SHARE: f64 = 0.8;

/// A loop with one exit, whose count is known on entry. A chunk's count takes the place of its test.
pub(super) struct Count {
    exit: Edge,
    test: ExitTest,
    bodies: Expr,
    preconditions: Vec<Comparison>,
    /// Whether the bodies fit in 32 bits.
    is_narrow: bool,
}

impl Count {
    pub(super) fn of(func: &Function, symbols: &SymbolTable, site: Site<'_>) -> Option<Self> {
        let exit = site.loops.exit_edge(func, site.lp).filter(|exit| func.opcode(exit.op) == Opcode::Branch)?;
        let test = if site.bottom_exit(func).is_some() { ExitTest::Bottom } else { ExitTest::Top };
        // Between two chunks, a header that tests runs twice.
        let acts = Effects::WRITES | Effects::DIVERGES | Effects::PINNED;
        let only_tests = func.ops(site.header).all(|op| op == exit.op || !func.effects(op, symbols).intersects(acts));
        (test == ExitTest::Bottom || func.source(exit) == site.header && only_tests).then_some(())?;
        let scev = site.scev(func);
        let trips = scev.exit_count(site.lp, exit)?;
        let is_narrow = scev.entry_facts(site.lp).unsigned_max(&trips.count) < u32::MAX.into();
        // No program lives to see the iterations that this cuts off.
        let bodies = &trips.count.lesser(Sign::Unsigned, (i64::MAX - 1).into()) + i64::from(test == ExitTest::Bottom);
        Some(Self { exit, test, bodies, preconditions: trips.preconditions, is_narrow })
    }
}

/// A loop that can be cut into chunks, with the layout of its frame. Planning changes nothing.
pub(super) struct Chunked {
    count: Option<Count>,
    outline: Outline,
    /// Which exit was taken, counted from one.
    way: Slot,
    /// Each with its slot, and its step if that is a constant.
    carried: Vec<(Carried, Slot, Option<i64>)>,
    /// The exit blocks, each with a slot for each of its phis.
    exits: Vec<(Block, Vec<Slot>)>,
}

impl Chunked {
    pub(super) fn plan(func: &Function, symbols: &SymbolTable, site: Site<'_>, count: Option<Count>) -> Verdict<Self> {
        let (mut frame, scev) = (Frame::default(), site.scev(func));
        let way = frame.slot(Type::I64);
        let carried = site.loops.carried(func, site.lp).expect("a canonical loop has one entry and one latch");
        let step = |value| scev.affine_value(value, site.lp).and_then(|affine| affine.step.as_constant());
        let carried =
            carried.into_iter().map(|one| (one, frame.slot(func.ty(one.current)), step(one.current))).collect();
        let mut exits: Vec<(Block, Vec<Slot>)> = Vec::new();
        for block in site.exit_edges(func).into_iter().map(|exit| func.target(exit)) {
            if exits.iter().all(|known| known.0 != block) {
                exits.push((block, func.phis(block).map(|phi| frame.slot(func.ty(func.result(phi)))).collect()));
            }
        }
        require(!exits.is_empty(), "it has no exit")?;
        Ok(Self { count, outline: Outline::plan(func, symbols, site.blocks(), &[], frame)?, way, carried, exits })
    }

    /// The function that runs a chunk.
    pub(super) fn function(&self, func: &Function, site: Site<'_>, name: Name) -> Function {
        let mut new = self.outline.begin(func, name, Signature::new(&[Type::PTR, Type::I64], &[Type::I64]));
        let (entry, frame, mut bodies) = (new.func.entry(), new.func.params()[0], new.func.params()[1]);
        // Passes prove from this bound that counters do not wrap.
        if self.count.as_ref().is_some_and(|count| count.is_narrow) {
            let builder = &mut Builder::at_end(&mut new.func, entry);
            let low = builder.resize(bodies, Type::I32, false);
            bodies = builder.resize(low, Type::I64, false);
        }
        for (block, _) in &self.exits {
            let copy = new.func.insert_block_after(entry);
            for phi in func.phis(*block) {
                new.func.add_phi(copy, func.ty(func.result(phi)));
            }
            new.map.substitute_block(*block, copy);
        }
        self.outline.copy_blocks(func, &mut new, entry);
        let (header, back) = (new.map.block(site.header), new.map.edge(site.back_edge(func)));
        let counter = new.func.add_phi(header, Type::I64);
        let done = new.func.result(counter);
        let next = Builder::before(&mut new.func, back.op).binary_int(Opcode::Add, done, 1);
        new.func.set_flags(new.func.def_op(next).expect("it is a sum"), Flags::NO_WRAP);
        new.func.set_incoming(counter, back, next);

        let builder = &mut Builder::at_end(&mut new.func, entry);
        let mut initial: Vec<Value> = self.carried.iter().map(|(_, slot, _)| slot.load(builder, frame)).collect();
        // A counter's next start is computed here, so that nothing after the loop needs the counter.
        for (&(_, slot, step), &first) in self.carried.iter().zip(&initial) {
            if let Some(step) = step.map(|step| builder.int(Type::I64, step)) {
                let later = advanced(builder, first, step, bodies);
                slot.store(builder, frame, later);
            }
        }
        initial.push(builder.int(Type::I64, 0));
        builder.jump(header, &initial);

        let (pause, is_at_top) = self.stop_after(&mut new, back, [done, next], bodies);
        for &(carried, slot, _) in self.carried.iter().filter(|carried| carried.2.is_none()) {
            let value = new.value(func, if is_at_top { carried.current } else { carried.next });
            slot.store(&mut Builder::at_end(&mut new.func, pause), frame, value);
        }
        if self.count.is_none() {
            Builder::at_end(&mut new.func, pause).ret(&[bodies]);
        }
        for (way, (block, slots)) in (1..).zip(&self.exits) {
            let (block, is_early) = (new.map.block(*block), self.count.is_none());
            let results: Vec<Value> = new.func.phis(block).map(|phi| new.func.result(phi)).collect();
            let builder = &mut Builder::at_end(&mut new.func, block);
            slots.iter().zip(results).for_each(|(slot, result)| slot.store(builder, frame, result));
            let ran = if is_early { builder.binary_int(Opcode::Add, done, 1) } else { bodies };
            if is_early {
                let way = builder.int(Type::I64, way);
                self.way.store(builder, frame, way);
            }
            builder.ret(&[ran]);
        }
        new.func.set_entry_count(
            site.frequencies.count(site.preheader(func)).map(|entries| entries.round().max(1.0) as u64),
        );
        new.func
    }

    /// Ends the loop after `bodies`. Returns the open block that it then reaches, and whether that is from its top.
    fn stop_after(&self, new: &mut Outlined, back: Edge, [done, next]: [Value; 2], bodies: Value) -> (Block, bool) {
        let func = &mut new.func;
        if let Some(count) = &self.count {
            let (exit, is_at_top) = (new.map.edge(count.exit), count.test == ExitTest::Top);
            let predicate = if exit.index == 0 { IntPredicate::Sge } else { IntPredicate::Slt };
            let condition = Builder::before(func, exit.op).icmp(predicate, if is_at_top { done } else { next }, bodies);
            func.set_operand(exit.op, 0, condition);
            return (func.target(exit), is_at_top);
        }
        let (header, args, latch) = (func.target(back), func.edge_args(back), func.split_edge(back));
        let pause = func.insert_block_after(latch);
        func.erase_op(func.terminator(latch));
        let builder = &mut Builder::at_end(func, latch);
        let has_more = builder.icmp(IntPredicate::Slt, next, bodies);
        let [again, _] = builder.branch(has_more, header, pause);
        func.set_edge_args(again, &args);
        weigh_branch(func, again, 0.9999, 10_000.0);
        (pause, false)
    }

    /// Sends the entries of `least` bodies or more to `call`, which gets the frame and the bodies.
    ///
    /// Without a count all entries go there, and the loop itself is left unreachable.
    pub(super) fn divert(
        &self,
        func: &mut Function,
        site: Site<'_>,
        least: u64,
        call: impl FnOnce(&mut Builder<'_>, Value, Value),
    ) {
        let entry = site.entry_edge(func);
        let (preheader, initial, loc) = (func.source(entry), func.edge_args(entry), site.loops.loc(func, site.lp));
        let start = func.insert_block_after(preheader);
        func.set_block_name(start, Some("tuned".into()));
        let bodies = if let Some(count) = &self.count {
            let is_long = Comparison::new(count.bodies.clone(), IntPredicate::Uge, least as i64);
            let checks: Vec<Predicate> =
                count.preconditions.iter().cloned().chain([is_long]).map(Predicate::Compare).collect();
            let mut expander = Expander::new(func, site.before(func));
            let (bodies, checks) = (expander.int(&count.bodies), build_checks(&mut expander, &checks));
            let admits = expander.builder.unary(Opcode::Guard, checks);
            let short = func.insert_block_after(start);
            func.erase_op(entry.op);
            Builder::at_end(func, short).located(loc).jump(site.header, &initial);
            let [taken, _] = Builder::at_end(func, preheader).located(loc).branch(admits, start, short);
            let share = site.histogram(func).map_or(LONG_SHARE, |trips| trips.bodies(count.test).share(least..));
            weigh_open_branch(func, taken, share, site.frequencies.count(preheader));
            scale_histograms(func, site.blocks().iter().copied(), 1.0 - share);
            bodies
        } else {
            func.redirect_edge(entry, start, &[]);
            func.int(Type::I64, i64::MAX)
        };

        let builder = &mut Builder::at_end(func, start).located(loc);
        let (frame, zero) = (self.outline.fill_frame(builder), builder.int(Type::I64, 0));
        self.way.store(builder, frame, zero);
        self.carried.iter().zip(initial).for_each(|((_, slot, _), first)| slot.store(builder, frame, first));
        call(builder, frame, bodies);
        let mut arms = vec![start];
        if self.exits.len() > 1 {
            arms = self.exits.iter().map(|_| builder.func.insert_block_after(start)).collect();
            let (way, cases) =
                (self.way.load(builder, frame), (1..).zip(arms.iter().copied()).skip(1).collect::<Vec<_>>());
            builder.switch(way, arms[0], &cases);
        }
        for (arm, (block, slots)) in arms.into_iter().zip(&self.exits) {
            builder.switch_to(arm);
            let results: Vec<Value> = slots.iter().map(|slot| slot.load(builder, frame)).collect();
            builder.jump(*block, &results);
        }
    }
}
