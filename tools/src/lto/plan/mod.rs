//! The second stage, WPA: every decision about the whole program, made from the indexes alone.

mod contents;
mod explain;
mod facts;
mod jobs;
mod partition;

use super::Recipe;
use super::index::{Call, Kind, Node};
use super::program::Program;
use contents::{Contents, Holding};
use facts::Facts;
use hopt_ir::FunctionAttrs;
use hopt_passes::summary::InlineLimits;

/// The program, and what follows from it before it is partitioned.
struct Analysis<'p> {
    program: &'p Program,
    facts: Facts,
    /// The distinct options of the units, and for each unit the position of its own.
    recipes: &'p [Recipe],
    recipe_numbers: &'p [usize],
    /// For each recipe.
    limits: Vec<InlineLimits>,
    inlined_sizes: Vec<u32>,
}

pub(super) struct Plan<'p> {
    analysis: Analysis<'p>,
    partitions: Vec<Contents>,
    /// For each definition, whether another partition needs its symbol.
    is_shared: Vec<bool>,
}

impl<'p> Plan<'p> {
    pub(super) fn new(program: &'p Program, recipes: &'p [Recipe], recipe_numbers: &'p [usize], max_size: u64) -> Self {
        let limits = recipes.iter().map(|recipe| InlineLimits::new(&recipe.settings, program.executed)).collect();
        let (facts, inlined_sizes) = (Facts::new(program), vec![0; program.nodes().len()]);
        let mut analysis = Analysis { program, facts, recipes, recipe_numbers, limits, inlined_sizes };
        analysis.measure();
        let mut parts = partition::partition(&analysis, max_size);
        if parts.is_empty() && program.startup().next().is_some() {
            parts.push(Vec::new());
        }
        let partitions = parts.into_iter().map(|own| Contents::new(&analysis, own)).collect();
        let mut plan = Self { analysis, partitions, is_shared: Vec::new() };
        let mut is_shared = vec![false; program.nodes().len()];
        for (number, contents) in plan.partitions.iter().enumerate() {
            for node in plan.references(number).chain(contents.copies.keys().copied()) {
                is_shared[node as usize] |=
                    !contents.owns(node) && contents.copies.get(&node) != Some(&Holding::Private);
            }
        }
        plan.is_shared = is_shared;
        plan
    }

    pub(super) fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// About how long a partition takes to compile.
    pub(super) fn cost(&self, number: usize) -> u64 {
        self.partitions[number].bodies().map(|node| partition::size(&self.analysis, node)).sum()
    }

    /// The first partition lists all constructors and destructors, which keeps them in the order of the link.
    fn references(&self, number: usize) -> impl Iterator<Item = Node> {
        let program = self.analysis.program;
        let startup = program.startup().take_while(move |_| number == 0).filter_map(|symbol| program.target(symbol));
        self.partitions[number].references(&self.analysis).chain(startup)
    }
}

impl Analysis<'_> {
    fn recipe_number(&self, node: Node) -> usize {
        self.recipe_numbers[self.program.unit_number(node)]
    }

    fn measure(&mut self) {
        for position in 0..self.facts.callees_first.len() {
            let node = self.facts.callees_first[position];
            let parts = self.program.callees(node).filter(|&(call, callee)| self.is_part_of_caller(call, callee));
            let size = parts
                .map(|(_, callee)| self.inlined_size(callee))
                .fold(self.program.definition(node).hot_size.into(), u64::saturating_add);
            self.inlined_sizes[node as usize] = size.try_into().unwrap_or(u32::MAX);
        }
    }

    /// The size of a function together with the callees that are part of it.
    fn inlined_size(&self, node: Node) -> u64 {
        self.inlined_sizes[node as usize].into()
    }

    fn is_inlinable(&self, node: Node) -> bool {
        let function = self.program.definition(node);
        function.is_inlinable && !function.attrs.get().contains(FunctionAttrs::NO_INLINE)
    }

    /// Whether the inliner will move `callee` into its caller, because this is its only call.
    fn is_part_of_caller(&self, call: &Call, callee: Node) -> bool {
        let is_sole = self.facts[callee].references == 1 && self.facts.is_closed(callee) && !call.is_guess;
        let max_size = self.limits[self.recipe_number(callee)].of_only_call(call.is_cold);
        is_sole && self.is_inlinable(callee) && self.inlined_size(callee) <= max_size as u64
    }

    fn is_hot(&self, caller: Node, call: &Call) -> bool {
        call.count.is_some_and(|count| self.limits[self.recipe_number(caller)].is_hot(count.into()))
    }

    /// The largest callee that the inliner takes at `call`, unless it will not take this one.
    fn inline_limit(&self, recipe: usize, caller: Node, call: &Call, callee: Node) -> Option<u64> {
        let [of_caller, of_callee] = [caller, callee].map(|node| self.program.definition(node).attrs.get());
        let attrs = call.attrs.get() | of_callee | self.facts[callee].effects.get();
        let (frequency, count) = (call.frequency.into(), call.count.map(f64::from));
        let limit = self.limits[recipe].of_call(of_caller, attrs, frequency, count, call.is_cold);
        (self.is_inlinable(callee) && !attrs.contains(FunctionAttrs::NO_INLINE))
            .then(|| limit as u64 + u64::from(call.size))
    }

    /// The size up to which a function is inlined at any ordinary call.
    fn small_size(&self, recipe: usize) -> u64 {
        self.limits[recipe].of_call(FunctionAttrs::NONE, FunctionAttrs::NONE, 1.0, None, false) as u64
    }

    /// The function that an indirect call is worth testing for, by its guess.
    fn promoted(&self, call: &Call) -> Option<Node> {
        let target = self.program.target(call.callee).filter(|_| call.is_guess && !call.is_cold)?;
        let function = self.program.definition(target);
        let can_be_target =
            self.facts[target].is_live && !self.facts.is_closed(target) && function.kind == Kind::Function;
        (can_be_target && function.parameters.shape == call.shape).then_some(target)
    }
}
