//! Who calls whom directly. A function is known by its position in the module.

use super::{data_references, outside_references};
use hopt_ir::{Function, Module, Op, Opcode};
use petgraph::graph::{DiGraph, NodeIndex};

pub(crate) struct CallGraph {
    /// For each function, its calls to functions of the module.
    pub(super) calls: Vec<Vec<(Op, usize)>>,
    /// For each function, the functions whose addresses it passes to calls.
    pub(super) references: Vec<Vec<usize>>,
    /// For each function, how many calls name it.
    pub(super) call_counts: Vec<usize>,
    /// For each function, whether the module uses its address other than to call it.
    pub(crate) address_taken: Vec<bool>,
}

impl CallGraph {
    pub(crate) fn new(module: &Module) -> Self {
        let count = module.functions.len();
        let mut graph = Self {
            calls: vec![Vec::new(); count],
            references: vec![Vec::new(); count],
            call_counts: vec![0; count],
            address_taken: vec![false; count],
        };
        for (index, func) in module.functions.values().enumerate() {
            graph.add_body(module, index, func);
        }
        let referenced = module.symbols.iter().flat_map(data_references).chain(outside_references(module));
        for index in referenced.filter_map(|name| module.functions.get_index_of(name)) {
            graph.address_taken[index] = true;
        }
        graph
    }

    fn add_body(&mut self, module: &Module, caller: usize, func: &Function) {
        for op in func.blocks().flat_map(|block| func.ops(block)) {
            for (position, &operand) in func.operands(op).iter().enumerate() {
                let Some((name, offset)) = func.as_address(operand) else { continue };
                let Some(callee) = module.functions.get_index_of(name) else { continue };
                if (func.opcode(op), position, offset) == (Opcode::Call, 0, 0) {
                    self.calls[caller].push((op, callee));
                    self.call_counts[callee] += 1;
                } else {
                    self.address_taken[callee] = true;
                    self.references[caller].extend((func.opcode(op) == Opcode::Call).then_some(callee));
                }
            }
        }
    }

    /// The groups of functions that call each other, callees first.
    pub(super) fn components(&self) -> Vec<Vec<usize>> {
        components(self.calls.len(), |caller| self.calls[caller].iter().map(|call| call.1))
    }
}

/// The strongly connected components of a graph on `0..count`, each after those that it reaches.
pub(super) fn components<I: Iterator<Item = usize>>(count: usize, targets: impl Fn(usize) -> I) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), ()>::new();
    (0..count).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges((0..count).flat_map(|from| targets(from).map(move |to| (from as u32, to as u32))));
    // Unlike Tarjan's algorithm in petgraph, this one does not recurse.
    let components = petgraph::algo::kosaraju_scc(&graph);
    components.into_iter().map(|members| members.into_iter().map(NodeIndex::index).collect()).collect()
}
