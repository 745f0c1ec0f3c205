//! Sparse conditional constant propagation, after Wegman and Zadeck.
//!
//! It assumes that every value is constant and every edge is dead until shown otherwise, so it finds
//! constants that go around loops.

use super::cfg::branches::taken_edge;
use super::{count, fold};
use crate::Context;
use hopt_ir::{Block, Edge, EntityMap, Function, Loc, Op, Opcode, SymbolTable, Value, ValueDef};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Unseen,
    Constant(Value),
    Varying,
}

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) {
    let mut solver = Solver {
        symbols: cx.symbols,
        states: EntityMap::default(),
        reached: EntityMap::default(),
        live_edges: FxHashSet::default(),
        new_blocks: vec![func.entry()],
        changed: Vec::new(),
    };
    solver.reached[func.entry()] = true;
    solver.solve(func);
    let (mut values, mut branches) = (0, 0);
    for op in func.all_ops() {
        if let [result] = *func.results(op)
            && let State::Constant(constant) = solver.states[result]
        {
            func.replace_op(op, constant);
            values += 1;
        }
    }
    for block in func.all_blocks().into_iter().filter(|&block| solver.reached[block]) {
        let last = func.terminator(block);
        if let Some(edge) = is_conditional(func, last).then(|| taken_edge(func, last, func.operand(last, 0))).flatten()
        {
            func.fold_to_edge(edge);
            branches += 1;
        }
    }
    if values + branches != 0 {
        func.remove_unreachable_blocks();
        let (values, branches) = (count(values, "value"), count(branches, "branch"));
        cx.applied(func, Loc::UNKNOWN, format_args!("folded {values} and {branches}"));
    }
}

fn is_conditional(func: &Function, op: Op) -> bool {
    matches!(func.opcode(op), Opcode::Branch | Opcode::Switch)
}

struct Solver<'a> {
    symbols: &'a SymbolTable,
    states: EntityMap<Value, State>,
    reached: EntityMap<Block, bool>,
    live_edges: FxHashSet<Edge>,
    new_blocks: Vec<Block>,
    changed: Vec<Value>,
}

impl Solver<'_> {
    fn solve(&mut self, func: &mut Function) {
        loop {
            if let Some(value) = self.changed.pop() {
                for index in 0..func.uses(value).len() {
                    let used = func.uses(value)[index];
                    let block = func.block_of(used.op);
                    if !func.is_phi(used.op) {
                        if self.reached[block] {
                            self.visit(func, used.op);
                        }
                    } else if self.live_edges.contains(&func.predecessors(block)[used.index as usize]) {
                        self.lower(func.result(used.op), self.state(func, value));
                    }
                }
            } else if let Some(block) = self.new_blocks.pop() {
                let mut next = func.first_op(block);
                while let Some(op) = next {
                    next = func.next_op(op);
                    if !func.is_phi(op) {
                        self.visit(func, op);
                    }
                }
            } else {
                return;
            }
        }
    }

    fn state(&self, func: &Function, value: Value) -> State {
        match func.def(value) {
            ValueDef::Result(_) => self.states[value],
            ValueDef::Constant(_) => State::Constant(value),
            _ => State::Varying,
        }
    }

    fn lower(&mut self, value: Value, state: State) {
        let old = self.states[value];
        if state != State::Unseen && state != old && old != State::Varying {
            self.states[value] = if old == State::Unseen { state } else { State::Varying };
            self.changed.push(value);
        }
    }

    fn take(&mut self, func: &Function, edge: Edge) {
        if self.live_edges.insert(edge) {
            let target = func.target(edge);
            for phi in func.phis(target) {
                self.lower(func.result(phi), self.state(func, func.incoming(phi, edge)));
            }
            if !std::mem::replace(&mut self.reached[target], true) {
                self.new_blocks.push(target);
            }
        }
    }

    fn visit(&mut self, func: &mut Function, op: Op) {
        if func.opcode(op).is_terminator() {
            let only = match is_conditional(func, op).then(|| self.state(func, func.operand(op, 0))) {
                Some(State::Unseen) => return,
                Some(State::Constant(value)) => taken_edge(func, op, value),
                _ => None,
            };
            func.edges_of(op)
                .filter(|&edge| only.is_none_or(|only| only == edge))
                .for_each(|edge| self.take(func, edge));
        } else if let [result] = *func.results(op) {
            if self.states[result] != State::Varying {
                let state = self.evaluate(func, op);
                self.lower(result, state);
            }
        } else {
            func.results(op).iter().for_each(|&result| self.lower(result, State::Varying));
        }
    }

    fn evaluate(&self, func: &mut Function, op: Op) -> State {
        let state = |value| self.state(func, value);
        let constant = |value| if let State::Constant(constant) = state(value) { constant } else { value };
        if func.opcode(op) == Opcode::Select
            && let Some(test) = func.as_bits(constant(func.operand(op, 0)))
        {
            return state(func.operand(op, 2 - test as usize));
        }
        if func.operands(op).iter().any(|&operand| state(operand) == State::Unseen) {
            return State::Unseen;
        }
        let folded = fold::fold_with(func, self.symbols, op, constant);
        folded.map_or(State::Varying, |folded| State::Constant(func.constant(func.ty(func.result(op)), folded)))
    }
}
