//! What holds of each definition in the whole program: whether it is used and how, its effects, its arguments.

use crate::lto::index::{Access, Attrs, Call, Kind, Node, Passed, Reach, Span};
use crate::lto::program::{Exposure, Program};
use hopt_ir::FunctionAttrs;

/// The attributes that are inferred.
const EFFECTS: FunctionAttrs = MEMORY.with(FunctionAttrs::WILL_RETURN).with(FunctionAttrs::NO_RETURN);
const MEMORY: FunctionAttrs = UNTOUCHED.with(FunctionAttrs::ARGUMENT_MEMORY);
const UNTOUCHED: FunctionAttrs = FunctionAttrs::NO_READ.with(FunctionAttrs::NO_WRITE);

/// A constant argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Known {
    Bits(u64),
    Function(Node),
}

/// A parameter's position and its value.
pub(super) type Bound = (u8, Known);

#[derive(Clone, Copy, Default)]
pub(super) struct Fact {
    pub(super) is_live: bool,
    /// Whether anything but the calls and uses in the graph can get at it.
    pub(super) is_root: bool,
    /// Whether a live definition refers to it other than by a direct call.
    pub(super) is_address_taken: bool,
    pub(super) is_read: bool,
    pub(super) is_written: bool,
    /// Whether its address leaves the function that names it.
    pub(super) is_aliased: bool,
    /// Whether a definition of another unit refers to it.
    pub(super) crosses_units: bool,
    /// How many calls and uses name it.
    pub(super) references: u32,
    pub(super) effects: Attrs,
    arguments: Span,
}

pub(super) struct Facts {
    facts: Vec<Fact>,
    arguments: Vec<Bound>,
    /// The live definitions, each after those that it calls, except in cycles.
    pub(super) callees_first: Vec<Node>,
}

impl std::ops::Index<Node> for Facts {
    type Output = Fact;
    fn index(&self, node: Node) -> &Fact {
        &self.facts[node as usize]
    }
}

impl Facts {
    pub(super) fn new(program: &Program) -> Self {
        let facts = vec![Fact::default(); program.nodes().len()];
        let mut this = Self { facts, arguments: Vec::new(), callees_first: Vec::new() };
        this.find_uses(program);
        this.order(program);
        this.infer_effects(program);
        this.propagate_arguments(program);
        this
    }

    /// The parameters that get the same constant in every call.
    pub(super) fn arguments(&self, node: Node) -> &[Bound] {
        &self.arguments[self[node].arguments.range()]
    }

    /// Whether every call of it is a direct one in the graph.
    pub(super) fn is_closed(&self, node: Node) -> bool {
        !self[node].is_root && !self[node].is_address_taken
    }

    /// Whether it is a variable that keeps its first contents.
    pub(super) fn is_constant(&self, program: &Program, node: Node) -> bool {
        let variable = program.definition(node);
        let is_never_written = !self[node].is_written && variable.is_compact && !variable.is_thread_local;
        variable.kind == Kind::Variable && program.is_exact(node) && (variable.is_constant || is_never_written)
    }

    /// What `call` in `caller` passes that is constant.
    pub(super) fn passed(&self, program: &Program, caller: Node, call: &Call) -> impl Iterator<Item = Bound> {
        program.arguments(call).iter().filter_map(move |argument| {
            let known = match argument.value {
                Passed::Bits(bits) => Known::Bits(bits),
                Passed::Function(symbol) => {
                    let is_function = |&node: &Node| program.definition(node).kind == Kind::Function;
                    Known::Function(program.target(symbol).filter(is_function)?)
                }
                Passed::Parameter(position) => self.arguments(caller).iter().find(|bound| bound.0 == position)?.1,
            };
            Some((argument.position, known))
        })
    }

    fn find_uses(&mut self, program: &Program) {
        let is_root = |&node: &Node| {
            let definition = program.definition(node);
            let is_kept = definition.is_kept || definition.has_section;
            program.target(definition.symbol) == Some(node) && (is_kept || program.exposure(node) != Exposure::Internal)
        };
        let startup = program.startup().filter_map(|symbol| program.target(symbol));
        let mut pending: Vec<Node> = program.nodes().filter(is_root).chain(startup).collect();
        for &root in &pending {
            let fact = &mut self.facts[root as usize];
            (fact.is_root, fact.is_read, fact.is_written, fact.is_aliased) = (true, true, true, true);
        }
        while let Some(node) = pending.pop() {
            if std::mem::replace(&mut self.facts[node as usize].is_live, true) {
                continue;
            }
            let used =
                program.uses(node).iter().filter_map(|used| Some((program.target(used.symbol)?, Some(used.access))));
            for (target, access) in used.chain(program.callees(node).map(|(_, callee)| (callee, None))) {
                let fact = &mut self.facts[target as usize];
                fact.references += 1;
                fact.crosses_units |= program.unit_number(target) != program.unit_number(node);
                fact.is_address_taken |= access.is_some();
                fact.is_read |= access != Some(Access::Write);
                fact.is_written |= !matches!(access, Some(Access::Read | Access::Lend));
                fact.is_aliased |= !matches!(access, Some(Access::Read | Access::Write | Access::Update));
                pending.extend((!fact.is_live).then_some(target));
            }
        }
    }

    fn order(&mut self, program: &Program) {
        let mut is_seen = vec![false; self.facts.len()];
        let mut path: Vec<(Node, u32)> = Vec::new();
        for root in program.nodes().filter(|&node| self.facts[node as usize].is_live) {
            path.extend((!std::mem::replace(&mut is_seen[root as usize], true)).then_some((root, 0)));
            while let Some((node, next)) = path.pop() {
                let Some(call) = program.calls(node).get(next as usize) else {
                    self.callees_first.push(node);
                    continue;
                };
                path.push((node, next + 1));
                let callee = program.target(call.callee).filter(|_| !call.is_guess);
                let unseen = callee.filter(|&callee| !std::mem::replace(&mut is_seen[callee as usize], true));
                path.extend(unseen.map(|callee| (callee, 0)));
            }
        }
    }

    /// A call that closes a cycle finds nothing known of its callee yet, which is safe.
    fn infer_effects(&mut self, program: &Program) {
        for &node in &self.callees_first {
            let function = program.definition(node);
            if function.kind != Kind::Function || !program.is_exact(node) {
                continue;
            }
            let mut attrs = function.own_effects.get();
            if attrs.contains(UNTOUCHED) {
                attrs |= FunctionAttrs::ARGUMENT_MEMORY;
            }
            for call in program.calls(node).iter().filter(|call| !call.is_guess) {
                let callee = program
                    .target(call.callee)
                    .filter(|&callee| program.definition(callee).parameters.shape == call.shape);
                let known = callee.map(|callee| self.facts[callee as usize].effects.get()).unwrap_or_default();
                attrs = attrs & allowed_by(call.attrs.get() | known, call.reach);
            }
            if function.has_cycles && !attrs.contains(FunctionAttrs::NO_WRITE) {
                attrs = attrs.without(FunctionAttrs::WILL_RETURN);
            }
            if attrs.contains(UNTOUCHED) {
                attrs = attrs.without(FunctionAttrs::ARGUMENT_MEMORY);
            }
            self.facts[node as usize].effects = Attrs::new(attrs & EFFECTS);
        }
    }

    /// Callers come first, so that a constant travels down a chain of calls.
    fn propagate_arguments(&mut self, program: &Program) {
        let calls_of = |&caller: &Node| program.callees(caller).map(move |(call, callee)| (callee, caller, call));
        let all = self.callees_first.iter().flat_map(calls_of);
        let mut calls: Vec<_> =
            all.filter(|entry| self.is_closed(entry.0) && program.definition(entry.0).used != 0).collect();
        calls.sort_by_key(|entry| entry.0);
        for position in (0..self.callees_first.len()).rev() {
            let callee = self.callees_first[position];
            let own =
                calls[calls.partition_point(|entry| entry.0 < callee)..].iter().take_while(|entry| entry.0 == callee);
            let function = program.definition(callee);
            let Some(&(_, caller, call)) = own.clone().find(|entry| entry.1 != callee) else { continue };
            let mut common: Vec<Bound> =
                self.passed(program, caller, call).filter(|bound| function.used >> bound.0 & 1 != 0).collect();
            for &(_, caller, call) in own {
                let hands_on = |position| {
                    let mut arguments = program.arguments(call).iter();
                    caller == callee
                        && arguments.any(|it| (it.position, it.value) == (position, Passed::Parameter(position)))
                };
                let passes = |bound: &Bound| self.passed(program, caller, call).any(|other| other == *bound);
                common.retain(|bound| call.shape == function.parameters.shape && (passes(bound) || hands_on(bound.0)));
            }
            self.facts[callee as usize].arguments = Span::push(&mut self.arguments, common);
        }
    }
}

/// The attributes that a function may keep although it calls one with `attrs`.
fn allowed_by(attrs: FunctionAttrs, reach: Reach) -> FunctionAttrs {
    let stays_in_arguments = attrs.contains(FunctionAttrs::ARGUMENT_MEMORY);
    let memory = match reach {
        _ if attrs.contains(UNTOUCHED) => MEMORY,
        Reach::Frame if stays_in_arguments => MEMORY,
        Reach::Arguments if stays_in_arguments => attrs & MEMORY,
        // Otherwise it may do input or output, which counts as reading too.
        _ if stays_in_arguments || attrs.contains(FunctionAttrs::NO_WRITE) => attrs & UNTOUCHED,
        _ => FunctionAttrs::NONE,
    };
    memory | attrs & FunctionAttrs::WILL_RETURN | FunctionAttrs::NO_RETURN
}
