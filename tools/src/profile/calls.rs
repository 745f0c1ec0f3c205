//! Who calls whom, and what that costs in executed instructions.
//!
//! As in gprof, each call of a function is taken to cost the same, so its callers share its total by their calls.
//! Functions that reach each other form a cycle, which has one total and passes nothing round within itself.

use hopt_ir::profile::{FunctionProfile, Profile, SiteProfile, ValueProfile};
use hopt_passes::profile::block_costs;
use petgraph::graph::DiGraph;
use std::collections::{BTreeMap, HashMap};

/// The instructions that `function` executed itself.
pub(crate) fn own_cost(function: &FunctionProfile) -> f64 {
    block_costs(function).iter().sum()
}

/// The calls from one function to another. Functions go by their places in the profile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arc {
    pub(crate) caller: usize,
    pub(crate) callee: usize,
    pub(crate) calls: u64,
    /// The callee's total on behalf of these calls. None within a cycle.
    pub(crate) cost: Option<f64>,
}

/// One function of a [`CallGraph`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Node<'p> {
    pub(crate) own: f64,
    /// With its callees outside its cycle.
    pub(crate) total: f64,
    /// Its place in [`CallGraph::cycles`].
    pub(crate) cycle: Option<usize>,
    pub(crate) callers: Vec<Arc>,
    pub(crate) callees: Vec<Arc>,
    /// Its calls of functions without a profile, by name. Indirect calls with unknown targets have an empty one.
    pub(crate) others: BTreeMap<&'p str, u64>,
}

/// Several functions that all reach each other.
#[derive(Clone, Debug)]
pub(crate) struct Cycle {
    pub(crate) members: Vec<usize>,
    pub(crate) own: f64,
    pub(crate) total: f64,
    /// The calls from outside.
    pub(crate) calls: u64,
}

pub(crate) struct CallGraph<'p> {
    pub(crate) nodes: Vec<Node<'p>>,
    pub(crate) cycles: Vec<Cycle>,
    /// The instructions of all functions.
    pub(crate) whole: f64,
}

impl<'p> CallGraph<'p> {
    pub(crate) fn new(profile: &'p Profile) -> Self {
        let directory = Directory::new(profile);
        let nodes = profile.functions.iter().enumerate().map(|(number, function)| directory.node(number, function));
        let nodes: Vec<Node<'p>> = nodes.collect();
        let mut edges = DiGraph::<(), (), usize>::default();
        nodes.iter().for_each(|_| _ = edges.add_node(()));
        edges.extend_with_edges(nodes.iter().flat_map(|node| &node.callees).map(|arc| (arc.caller, arc.callee)));

        let mut graph = Self { whole: nodes.iter().map(|node| node.own).sum(), nodes, cycles: Vec::new() };
        // What one call from outside its cycle costs. Callees come first, so those still unknown are in the cycle.
        let mut call_costs = vec![None; graph.nodes.len()];
        for component in petgraph::algo::kosaraju_scc(&edges) {
            let mut members: Vec<usize> = component.iter().map(|member| member.index()).collect();
            members.sort_unstable();
            let cycle = graph.add_up(profile, members, &call_costs);
            cycle.members.iter().for_each(|&member| call_costs[member] = Some(cycle.total / cycle.calls.max(1) as f64));
            graph.cycles.extend(Some(cycle).filter(|cycle| cycle.members.len() > 1));
        }
        graph.cycles.sort_by(|one, other| other.total.total_cmp(&one.total));
        for (number, cycle) in graph.cycles.iter_mut().enumerate() {
            cycle.members.sort_by(|&one, &other| graph.nodes[other].total.total_cmp(&graph.nodes[one].total));
            cycle.members.iter().for_each(|&member| graph.nodes[member].cycle = Some(number));
        }
        let arcs: Vec<Arc> = graph.nodes.iter().flat_map(|node| &node.callees).copied().collect();
        arcs.into_iter().for_each(|arc| graph.nodes[arc.callee].callers.push(arc));
        let costliest = |one: &Arc, other: &Arc| {
            other.cost.unwrap_or(0.0).total_cmp(&one.cost.unwrap_or(0.0)).then(other.calls.cmp(&one.calls))
        };
        for node in &mut graph.nodes {
            node.callers.sort_by(costliest);
            node.callees.sort_by(costliest);
        }
        graph
    }

    fn add_up(&mut self, profile: &Profile, members: Vec<usize>, call_costs: &[Option<f64>]) -> Cycle {
        let (mut total, mut entries, mut inner_calls) = (0.0, 0u64, 0u64);
        for &member in &members {
            let node = &mut self.nodes[member];
            for arc in &mut node.callees {
                arc.cost = call_costs[arc.callee].map(|each| each * arc.calls as f64);
                inner_calls = inner_calls.saturating_add(if arc.cost.is_none() { arc.calls } else { 0 });
            }
            node.total = (node.own + node.callees.iter().filter_map(|arc| arc.cost).sum::<f64>()).min(self.whole);
            total += node.total;
            entries = entries.saturating_add(profile.functions[member].entries);
        }
        let own = members.iter().map(|&member| self.nodes[member].own).sum();
        Cycle { members, own, total: total.min(self.whole), calls: entries.saturating_sub(inner_calls) }
    }

    /// The functions that ran, by falling `cost`.
    pub(crate) fn ranked(&self, cost: impl Fn(&Node<'_>) -> f64) -> Vec<usize> {
        let mut ran: Vec<usize> = (0..self.nodes.len()).filter(|&number| self.nodes[number].own > 0.0).collect();
        ran.sort_by(|&one, &other| cost(&self.nodes[other]).total_cmp(&cost(&self.nodes[one])));
        ran
    }
}

/// Finds the function that a call means. Of several builds of one, it is the one that was called most.
pub(super) struct Directory<'p> {
    /// By unit and name, where the unit of an external function is none as well.
    names: HashMap<(Option<&'p str>, &'p str), usize>,
    keys: HashMap<u64, usize>,
    profile: &'p Profile,
}

impl<'p> Directory<'p> {
    pub(super) fn new(profile: &'p Profile) -> Self {
        let mut directory = Self { names: HashMap::new(), keys: HashMap::new(), profile };
        let mut functions: Vec<_> = profile.functions.iter().enumerate().collect();
        functions.sort_by_key(|(_, function)| function.entries);
        for (number, function) in functions.into_iter().filter(|(_, function)| function.entries != 0) {
            directory.keys.insert(function.key(), number);
            directory.names.insert((Some(&function.unit), &function.name), number);
            if !function.is_local {
                directory.names.insert((None, &function.name), number);
            }
        }
        directory
    }

    /// A value of `site` for people: the name of a target, and else the number.
    pub(super) fn value(&self, site: &SiteProfile, value: i64) -> serde_json::Value {
        if site.kind.as_str() != SiteProfile::TARGET {
            return value.into();
        }
        self.keys.get(&(value as u64)).map_or("?", |&number| self.profile.functions[number].name.as_str()).into()
    }

    fn node(&self, caller: usize, function: &'p FunctionProfile) -> Node<'p> {
        let (mut callees, mut others) = (BTreeMap::new(), BTreeMap::new());
        let add = |sum: &mut u64, calls| *sum = sum.saturating_add(calls);
        let blocks = function.blocks.iter().zip(function.block_counts());
        for (call, mut calls) in blocks.flat_map(|(block, count)| block.calls.iter().map(move |call| (call, count))) {
            let name = call.callee.as_str();
            let direct =
                [Some(function.unit.as_str()), None].into_iter().find_map(|unit| self.names.get(&(unit, name)));
            let values = call.site.map(|site| ValueProfile::from_counters(&function.sites[site as usize].counters));
            let targets = values.iter().flat_map(|values| &values.common);
            let indirect = targets.filter_map(|&(key, count)| Some((self.keys.get(&(key as u64))?, count)));
            for (&callee, count) in direct.map(|callee| (callee, calls)).into_iter().chain(indirect) {
                add(callees.entry(callee).or_default(), count);
                calls = calls.saturating_sub(count);
            }
            add(others.entry(name).or_default(), calls);
        }
        others.retain(|_, calls| *calls != 0);
        // A call behind one that did not return ran less often than its block.
        let arc = |(callee, calls): (usize, u64)| {
            (calls != 0).then(|| Arc {
                caller,
                callee,
                calls: calls.min(self.profile.functions[callee].entries),
                cost: None,
            })
        };
        Node {
            own: own_cost(function),
            callees: callees.into_iter().filter_map(arc).collect(),
            others,
            ..Node::default()
        }
    }
}
