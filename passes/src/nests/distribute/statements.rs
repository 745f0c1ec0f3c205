//! The statements of a loop's body, and the order that they must keep.
//!
//! A statement is a write to memory or a carried value, with all that computes it. Loads, arithmetic and counters are
//! repeated in each statement that needs them.

use crate::analysis::dependence::{Dependence, Nest};
use crate::nests::roles::Role;
use crate::nests::tree::{For, with_nested_ops};
use hopt_ir::{Effects, Function, Op, SymbolTable, Value};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Some of a body, by position: first its operations, then its carried values.
pub(super) type Nodes = BTreeSet<usize>;

pub(super) struct Body {
    pub(super) ops: Vec<Op>,
    /// For each node, the nodes whose values it uses.
    inputs: Vec<Vec<usize>>,
    /// The nodes that must run exactly once.
    seeds: Vec<usize>,
    /// For each access of the nest, the node that holds it.
    pub(super) holders: Vec<usize>,
}

impl Body {
    pub(super) fn new(func: &Function, symbols: &SymbolTable, lp: For, roles: &[Role], nest: &Nest<'_>) -> Self {
        let (ops, carried) = (lp.ops(func), lp.carried(func));
        let mut sources: FxHashMap<Value, usize> = FxHashMap::default();
        sources.extend(carried.iter().enumerate().map(|(position, carried)| (carried.current, ops.len() + position)));
        let (mut inputs, mut seeds, mut owners) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (node, &op) in ops.iter().enumerate() {
            let all = with_nested_ops(func, op);
            let used = all.iter().flat_map(|&op| func.operands(op));
            inputs.push(used.filter_map(|operand| sources.get(operand).copied()).collect());
            let writes =
                |&op: &Op| !func.opcode(op).is_structured() && func.effects(op, symbols).contains(Effects::WRITES);
            seeds.extend(all.iter().any(writes).then_some(node));
            owners.extend(all.into_iter().map(|op| (op, node)));
            sources.extend(func.results(op).iter().map(|&result| (result, node)));
        }
        for (carried, role) in carried.iter().zip(roles) {
            seeds.extend((!matches!(role, Role::Counter(_))).then_some(inputs.len()));
            inputs.push(sources.get(&carried.next).copied().into_iter().collect());
        }
        Self { holders: nest.accesses().iter().map(|access| owners[&access.op]).collect(), ops, inputs, seeds }
    }

    /// `node` and all that it needs.
    pub(super) fn slice(&self, node: usize) -> Nodes {
        let (mut nodes, mut pending) = (Nodes::new(), vec![node]);
        while let Some(node) = pending.pop() {
            if nodes.insert(node) {
                pending.extend(&self.inputs[node]);
            }
        }
        nodes
    }

    pub(super) fn ops_of(&self, nodes: &Nodes) -> Vec<Op> {
        nodes.range(..self.ops.len()).map(|&node| self.ops[node]).collect()
    }

    /// The positions of the carried values among `nodes`.
    pub(super) fn carried_of(&self, nodes: &Nodes) -> Vec<usize> {
        nodes.range(self.ops.len()..).map(|node| node - self.ops.len()).collect()
    }

    /// The strongly connected components of the statements, in the order of their first statements.
    ///
    /// Dependences that a check can rule out are left aside.
    pub(super) fn components(&self, dependences: &[Dependence]) -> Vec<Component> {
        let slices: Vec<Nodes> = self.seeds.iter().map(|&seed| self.slice(seed)).collect();
        let having =
            |node: usize| (0..slices.len()).filter(|&statement| slices[statement].contains(&node)).collect::<Vec<_>>();
        let mut edges = BTreeSet::new();
        for (owner, &seed) in self.seeds.iter().enumerate() {
            edges.extend(having(seed).into_iter().flat_map(|user| [(owner, user), (user, owner)]));
        }
        let lasting = dependences.iter().filter(|dependence| dependence.independent_if.is_none());
        for arc in lasting.flat_map(|dependence| dependence.arcs(&dependence.relation)) {
            let sinks = having(self.holders[arc.sink]);
            for source in having(self.holders[arc.source]) {
                edges.extend(sinks.iter().map(|&sink| (source, sink)));
            }
        }
        // Every statement has an edge to itself, so each becomes a node.
        let graph = DiGraph::<(), ()>::from_edges(edges.iter().map(|&(from, to)| (from as u32, to as u32)));
        let mut groups = petgraph::algo::kosaraju_scc(&graph);
        groups.sort_by_key(|group| group.iter().min().copied());
        let group_of = |statement: usize| groups.iter().position(|group| group.contains(&NodeIndex::new(statement)));
        let component = |(position, group): (usize, &Vec<NodeIndex>)| Component {
            nodes: group.iter().flat_map(|statement| &slices[statement.index()]).copied().collect(),
            after: (edges.iter().filter(|edge| group.contains(&NodeIndex::new(edge.1))))
                .filter_map(|edge| group_of(edge.0).filter(|&other| other != position))
                .collect(),
        };
        groups.iter().enumerate().map(component).collect()
    }
}

/// Statements that must stay in one loop.
pub(super) struct Component {
    pub(super) nodes: Nodes,
    /// The components that must run before it.
    pub(super) after: BTreeSet<usize>,
}
