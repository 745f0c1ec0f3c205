//! What a partition takes besides its own definitions: copies to inline or to fold, and clones.

use super::Analysis;
use super::facts::{Bound, Known};
use crate::lto::index::{Access, Call, Kind, Node};
use hopt_ir::FunctionAttrs;
use hopt_passes::OptLevel;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

/// The longest chain of calls whose bodies are copied.
const MAX_DEPTH: u32 = 8;
/// How many operations a partition may copy, on top of twice its own.
const SPARE_ROOM: u64 = 4000;
/// The largest constant whose contents are copied.
const MAX_CONSTANT_BYTES: u64 = 256;
/// The largest function that is cloned for a hot call, and for one that has no profile.
const MAX_HOT_CLONE: u64 = 1000;
const MAX_CLONE: u64 = 250;
const MAX_CLONES_OF_ONE: usize = 4;
/// Without a profile, a call that is expected this often in one run of its caller is in a loop.
const LOOP_FREQUENCY: f32 = 4.0;

/// How a partition holds a definition of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holding {
    /// To look at. What is not inlined or folded refers to the original.
    Borrowed,
    /// As a static symbol of its own, so that the original need not be emitted for it.
    Private,
}

#[derive(Default)]
pub(super) struct Contents {
    pub(super) own: Vec<Node>,
    pub(super) copies: IndexMap<Node, Holding, FxBuildHasher>,
    /// Functions, each with the constants that it is cloned for.
    pub(super) clones: IndexSet<(Node, Vec<Bound>), FxBuildHasher>,
    /// The position of its options.
    pub(super) recipe: usize,
}

impl Contents {
    pub(super) fn new(analysis: &Analysis<'_>, own: Vec<Node>) -> Self {
        let program = analysis.program;
        let first = own.iter().find(|&&node| program.definition(node).kind == Kind::Function).or(own.first());
        let recipe = first.map_or(0, |&node| analysis.recipe_number(node));
        let size: u64 = own.iter().map(|&node| super::partition::size(analysis, node)).sum();
        let (contents, next) = (Self { own, recipe, ..Self::default() }, Vec::new());
        let mut chooser = Chooser { analysis, contents, room: 2 * size + SPARE_ROOM, next };
        if analysis.recipes[recipe].pipeline.level != OptLevel::O0 {
            chooser.choose();
        }
        chooser.contents
    }

    pub(super) fn owns(&self, node: Node) -> bool {
        self.own.binary_search(&node).is_ok()
    }

    /// The definitions whose bodies it holds. One that is cloned comes once more for each clone.
    pub(super) fn bodies(&self) -> impl Iterator<Item = Node> {
        self.own.iter().chain(self.copies.keys()).copied().chain(self.clones.iter().map(|clone| clone.0))
    }

    /// The definitions that those bodies may come to refer to, with repeats.
    pub(super) fn references(&self, analysis: &Analysis<'_>) -> impl Iterator<Item = Node> {
        let Analysis { program, facts, .. } = analysis;
        let functions = |bound: &Bound| if let Known::Function(node) = bound.1 { Some(node) } else { None };
        let of_body = move |node| {
            let named = program.references(node).filter_map(|symbol| program.target(symbol));
            let promoted = program.calls(node).iter().filter_map(|call| analysis.promoted(call));
            named.chain(promoted).chain(facts.arguments(node).iter().filter_map(functions))
        };
        self.bodies().flat_map(of_body).chain(self.clones.iter().flat_map(|clone| &clone.1).filter_map(functions))
    }
}

struct Chooser<'a> {
    analysis: &'a Analysis<'a>,
    contents: Contents,
    /// The operations that may still be copied.
    room: u64,
    /// The bodies that were added, and whose own references are still to be looked at.
    next: Vec<Node>,
}

impl Chooser<'_> {
    fn choose(&mut self) {
        let program = self.analysis.program;
        self.next = self.contents.own.clone();
        for _ in 0..MAX_DEPTH {
            let bodies = std::mem::take(&mut self.next);
            let calls_of = |&caller: &Node| program.calls(caller).iter().map(move |call| (caller, call));
            let mut calls: Vec<(Node, &Call)> = bodies.iter().flat_map(calls_of).collect();
            let heat = |call: &Call| call.count.unwrap_or(call.frequency);
            calls.sort_by(|first, second| heat(second.1).total_cmp(&heat(first.1)));
            calls.into_iter().for_each(|(caller, call)| self.consider_call(caller, call));
            bodies.into_iter().for_each(|node| self.consider_uses(node));
        }
    }

    fn consider_call(&mut self, caller: Node, call: &Call) {
        let analysis @ Analysis { program, facts, .. } = self.analysis;
        let callee = if call.is_guess { analysis.promoted(call) } else { program.target(call.callee) };
        let Some(callee) = callee.filter(|&callee| self.may_copy(callee)) else { return };
        let function = program.definition(callee);
        if function.kind != Kind::Function || function.parameters.shape != call.shape {
            return;
        }
        let is_news = |bound: &Bound| function.steering >> bound.0 & 1 != 0 && !facts.arguments(callee).contains(bound);
        let constants: Vec<Bound> = facts.passed(program, caller, call).filter(is_news).collect();
        let (size, limit) =
            (analysis.inlined_size(callee), analysis.inline_limit(self.contents.recipe, caller, call, callee));
        // A body comes with the functions that only it calls, as it would have them inlined at home.
        let is_part = analysis.is_part_of_caller(call, callee) && !self.contents.owns(caller);
        // The inliner discounts the code that constants rule out.
        let may_shrink = !constants.is_empty() && limit.is_some_and(|limit| size <= 2 * limit);
        let fits = limit.is_some_and(|limit| size <= limit);
        if fits || is_part || may_shrink {
            let is_small = size <= analysis.small_size(self.contents.recipe);
            let is_private = !facts[callee].is_address_taken && !call.is_guess && (is_part || is_small);
            self.copy(callee, if is_private { Holding::Private } else { Holding::Borrowed });
        }
        if !fits && !constants.is_empty() && !call.is_guess && self.pays_to_clone(caller, call, callee, &constants) {
            self.clone_function(callee, constants);
        }
    }

    fn consider_uses(&mut self, node: Node) {
        let Analysis { program, facts, .. } = self.analysis;
        let is_table = facts.is_constant(program, node) && program.definition(node).size <= MAX_CONSTANT_BYTES;
        for used in program.uses(node) {
            let Some(target) = program.target(used.symbol).filter(|&target| self.may_copy(target)) else { continue };
            let definition = program.definition(target);
            if definition.kind == Kind::Function && is_table {
                self.borrow_if_small(target, 1);
            } else if definition.kind != Kind::Variable {
                continue;
            } else if !facts[target].is_read && program.uses(target).is_empty() {
                // Nobody can tell that its stores go to a copy, which the partition then deletes with them.
                self.copy(target, Holding::Private);
            } else if facts.is_constant(program, target) && definition.size <= MAX_CONSTANT_BYTES {
                let is_string =
                    used.access == Access::Any && program.uses(target).is_empty() && program.is_literal(target);
                if !is_string {
                    self.copy(target, Holding::Borrowed);
                }
            }
        }
        self.borrow_callbacks(facts.arguments(node));
    }

    /// Functions that are passed as constants will be called directly, and often in a loop.
    fn borrow_callbacks(&mut self, constants: &[Bound]) {
        for &(_, known) in constants {
            if let Known::Function(callback) = known {
                self.borrow_if_small(callback, 2);
            }
        }
    }

    fn borrow_if_small(&mut self, node: Node, factor: u64) {
        let analysis = self.analysis;
        let is_small = analysis.inlined_size(node) <= factor * analysis.small_size(self.contents.recipe);
        if is_small && analysis.is_inlinable(node) && self.may_copy(node) {
            self.copy(node, Holding::Borrowed);
        }
    }

    /// Code stays with the instruction set that it was compiled for, and unoptimized code stays so.
    fn may_copy(&self, node: Node) -> bool {
        let Analysis { program, recipes, .. } = self.analysis;
        let (own, other) = (&recipes[self.contents.recipe], &recipes[self.analysis.recipe_number(node)]);
        program.is_exact(node)
            && !program.definition(node).has_section
            && !crate::lto::is_runtime_function(program.name(node))
            && other.pipeline.level != OptLevel::O0
            && own.settings.target.level == other.settings.target.level
    }

    fn take_room(&mut self, node: Node) -> bool {
        let left = self.room.checked_sub(super::partition::size(self.analysis, node));
        left.inspect(|&left| self.room = left).is_some()
    }

    fn copy(&mut self, node: Node, holding: Holding) {
        if !self.contents.owns(node) && !self.contents.copies.contains_key(&node) && self.take_room(node) {
            self.contents.copies.insert(node, holding);
            self.next.push(node);
        }
    }

    fn pays_to_clone(&self, caller: Node, call: &Call, callee: Node, constants: &[Bound]) -> bool {
        let Analysis { program, recipes, .. } = self.analysis;
        let (function, level) = (program.definition(callee), recipes[self.contents.recipe].pipeline.level);
        let has_callback = constants.iter().any(|bound| matches!(bound.1, Known::Function(_)));
        let max_size = match call.count {
            _ if call.is_cold || level < OptLevel::O2 || function.attrs.get().contains(FunctionAttrs::COLD) => 0,
            Some(_) if self.analysis.is_hot(caller, call) => MAX_HOT_CLONE,
            None if has_callback || level == OptLevel::O3 && call.frequency >= LOOP_FREQUENCY => MAX_CLONE,
            _ => 0,
        };
        (1..=max_size).contains(&function.size)
    }

    fn clone_function(&mut self, node: Node, constants: Vec<Bound>) {
        let clone = (node, constants);
        let siblings = self.contents.clones.iter().filter(|other| other.0 == node).count();
        if siblings < MAX_CLONES_OF_ONE && !self.contents.clones.contains(&clone) && self.take_room(node) {
            self.borrow_callbacks(&clone.1);
            self.contents.clones.insert(clone);
            self.next.push(node);
        }
    }
}
