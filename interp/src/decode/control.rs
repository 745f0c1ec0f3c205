//! Decodes terminators and structured operations to jumps and moves.

use super::Decoder;
use crate::cell::{Place, Reg};
use crate::code::{Event, Inst, Label, Switch};
use hopt_ir::{Attr, Block, Edge, Flags, IntPredicate, Op, Opcode, Type, Value};
use rustc_hash::FxHashSet;

impl Decoder<'_> {
    fn new_label(&mut self) -> Label {
        self.labels.push(0);
        self.labels.len() as Label - 1
    }

    fn bind(&mut self, label: Label) {
        self.labels[label as usize] = self.code.insts.len() as u32;
    }

    fn block_label(&mut self, block: Block) -> Label {
        let label = self.block_labels[block].unwrap_or_else(|| self.new_label());
        *self.block_labels[block].insert(label)
    }

    fn end_label(&mut self, op: Op) -> Label {
        let label = self.end_labels[op].unwrap_or_else(|| self.new_label());
        *self.end_labels[op].insert(label)
    }

    pub(super) fn start_block(&mut self, block: Block) {
        let label = self.block_label(block);
        if matches!(self.code.insts.last(), Some(&Inst::Jump(target)) if target == label) {
            // A label that was bound to the jump now stands for the same place as its target.
            self.code.insts.pop();
            self.code.locs.pop();
        }
        self.bind(label);
    }

    pub(super) fn resolve_labels(&mut self) {
        let resolve = |label: &mut Label| *label = self.labels[*label as usize];
        for inst in &mut self.code.insts {
            match inst {
                Inst::Jump(target) => resolve(target),
                Inst::Branch { if_true, if_false, .. } => [if_true, if_false].into_iter().for_each(resolve),
                _ => {}
            }
        }
        for switch in &mut self.code.switches {
            switch.cases.iter_mut().map(|case| &mut case.1).chain([&mut switch.default]).for_each(resolve);
        }
    }

    /// Decodes `op` if it directs control, and says whether it does.
    pub(super) fn control(&mut self, op: Op) -> bool {
        let func = self.func;
        let operands = func.operands(op);
        match func.opcode(op) {
            Opcode::Jump => func.edges_of(op).for_each(|edge| self.follow(edge)),
            Opcode::Branch => self.dispatch(op, |decoder, labels| decoder.branch_on(operands[0], labels[0], labels[1])),
            Opcode::Switch => self.dispatch(op, |decoder, labels| decoder.switch(op, labels)),
            Opcode::Return => {
                let values = self.places(operands);
                self.code.returns.push(values);
                self.emit(Inst::Leave(Event::Return(self.code.returns.len() as u32 - 1)));
            }
            Opcode::If => {
                let [if_true, if_false] = [0, 1].map(|arm| self.block_label(self.region_entry(op, arm)));
                self.branch_on(operands[0], if_true, if_false);
                self.bind_end(op);
            }
            Opcode::While => {
                self.enter(self.region_entry(op, 0), operands);
                self.bind_end(op);
            }
            Opcode::For => self.start_for(op),
            Opcode::Yield | Opcode::Condition => {
                let owner = func.region_owner(func.region_of(func.block_of(op)));
                self.leave_region(owner.expect("the verifier keeps these out of the body"), op);
            }
            _ => return false,
        }
        true
    }

    fn region_entry(&self, op: Op, index: usize) -> Block {
        self.func.region_entry(self.func.regions(op)[index])
    }

    fn bind_end(&mut self, op: Op) {
        let end = self.end_label(op);
        self.bind(end);
    }

    fn branch_on(&mut self, condition: Value, if_true: Label, if_false: Label) {
        let condition = self.place(condition).reg;
        self.emit(Inst::Branch { condition, if_true, if_false });
    }

    fn switch(&mut self, op: Op, labels: &[Label]) {
        let Attr::Cases(values) = self.func.attr(op) else { unreachable!("a switch has cases") };
        let mut cases: Vec<_> = values.iter().copied().zip(labels[1..].iter().copied()).collect();
        cases.sort_unstable();
        let value = self.place(self.func.operand(op, 0));
        self.code.switches.push(Switch { value, cases, default: labels[0] });
        self.emit(Inst::Switch(self.code.switches.len() as u32 - 1));
    }

    /// Has `choose` pick among the edges of `op`. An edge into phis leads through moves of its own.
    fn dispatch(&mut self, op: Op, choose: impl FnOnce(&mut Self, &[Label])) {
        let func = self.func;
        let has_moves = |edge| func.phis(func.target(edge)).next().is_some();
        let label = |edge| if has_moves(edge) { self.new_label() } else { self.block_label(func.target(edge)) };
        let labels: Vec<Label> = func.edges_of(op).map(label).collect();
        choose(self, &labels);
        for (edge, label) in func.edges_of(op).zip(labels).filter(|&(edge, _)| has_moves(edge)) {
            self.bind(label);
            self.follow(edge);
        }
    }

    fn follow(&mut self, edge: Edge) {
        let (func, target) = (self.func, self.func.target(edge));
        let phis: Vec<Value> = func.phis(target).map(|phi| func.result(phi)).collect();
        self.assign(&phis, &func.edge_args(edge));
        let label = self.block_label(target);
        self.emit(Inst::Jump(label));
    }

    /// Goes to the entry of a region, with these arguments.
    fn enter(&mut self, entry: Block, values: &[Value]) {
        self.assign(self.func.block_args(entry), values);
        let label = self.block_label(entry);
        self.emit(Inst::Jump(label));
    }

    /// Ends the structured `op` with these results.
    fn finish(&mut self, op: Op, values: &[Value]) {
        self.assign(self.func.results(op), values);
        let end = self.end_label(op);
        self.emit(Inst::Jump(end));
    }

    /// Gives all of `targets` their `values` at once.
    fn assign(&mut self, targets: &[Value], values: &[Value]) {
        let mut overwritten = FxHashSet::default();
        let mut moves = Vec::new();
        for (&target, &value) in targets.iter().zip(values).filter(|(target, value)| target != value) {
            let mut from = self.place(value);
            if overwritten.contains(&value) {
                let saved = self.temporary(from.ty);
                self.copy(saved, from);
                from = saved;
            }
            overwritten.insert(target);
            moves.push((self.place(target), from));
        }
        moves.into_iter().for_each(|(to, from)| self.copy(to, from));
    }

    fn copy(&mut self, to: Place, from: Place) {
        for (to, from) in to.range().zip(from.range()) {
            self.emit(Inst::Move { to: to as Reg, from: from as Reg });
        }
    }

    fn test(&mut self, predicate: IntPredicate, left: Place, right: Place) -> Reg {
        let result = self.temporary(Type::I1);
        self.compute(Opcode::ICmp, Flags::NONE, Attr::IntPredicate(predicate), &[left, right], &[result]);
        result.reg
    }

    fn start_for(&mut self, op: Op) {
        let (operands, entry) = (self.func.operands(op), self.region_entry(op, 0));
        let args = self.func.block_args(entry);
        let [lower, upper, step] = [0, 1, 2].map(|index| self.place(operands[index]));
        let [body, end] = [self.block_label(entry), self.end_label(op)];
        let [entered, bad_step] = [self.new_label(), self.new_label()];
        self.assign(args, &[&operands[..1], &operands[3..]].concat());
        let condition = self.test(IntPredicate::Slt, lower, upper);
        self.emit(Inst::Branch { condition, if_true: entered, if_false: end });
        self.bind(entered);
        let zero = self.temporary(step.ty);
        let condition = self.test(IntPredicate::Sgt, step, zero);
        self.emit(Inst::Branch { condition, if_true: body, if_false: bad_step });
        self.bind(bad_step);
        self.compute(Opcode::For, Flags::NONE, Attr::None, &[], &[]);
        self.bind(end);
        self.assign(self.func.results(op), &args[1..]);
    }

    fn repeat_for(&mut self, op: Op, carried: &[Value]) {
        let entry = self.region_entry(op, 0);
        let args = self.func.block_args(entry);
        self.assign(&args[1..], carried);
        let [index, upper, step] = [args[0], self.func.operand(op, 1), self.func.operand(op, 2)].map(|v| self.place(v));
        // The distance to the bound cannot overflow as an unsigned number, where the next index can.
        let distance = self.temporary(index.ty);
        self.compute(Opcode::Sub, Flags::NONE, Attr::None, &[upper, index], &[distance]);
        let condition = self.test(IntPredicate::Ult, step, distance);
        self.compute(Opcode::Add, Flags::NONE, Attr::None, &[index, step], &[index]);
        let (if_true, if_false) = (self.block_label(entry), self.end_label(op));
        self.emit(Inst::Branch { condition, if_true, if_false });
    }

    fn leave_region(&mut self, owner: Op, terminator: Op) {
        let values = self.func.operands(terminator);
        match (self.func.opcode(owner), self.func.opcode(terminator)) {
            (Opcode::For, _) => self.repeat_for(owner, values),
            (Opcode::While, Opcode::Yield) => self.enter(self.region_entry(owner, 0), values),
            (Opcode::While, _) => {
                let [go_on, stop] = [self.new_label(), self.new_label()];
                self.branch_on(values[0], go_on, stop);
                self.bind(stop);
                self.finish(owner, &values[1..]);
                self.bind(go_on);
                self.enter(self.region_entry(owner, 1), &values[1..]);
            }
            _ => self.finish(owner, values),
        }
    }
}
