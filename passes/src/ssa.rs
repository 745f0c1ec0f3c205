//! Restores SSA form for a variable that has several definitions, as after copying blocks.
//!
//! It needs no dominators, so it works while the CFG is being changed. A query walks back to the
//! definitions, and its cost is the size of the live range.

use hopt_ir::{Block, Function, Name, Type, Use, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The definitions of one variable. Give all of them, and finish the edges, before the first query.
///
/// Where no definition reaches, the variable is poison.
#[derive(Clone, Debug)]
pub(crate) struct SsaUpdater {
    ty: Type,
    name: Option<Name>,
    at_end: FxHashMap<Block, Value>,
    at_start: FxHashMap<Block, Value>,
}

impl SsaUpdater {
    /// A variable without definitions, whose phis get the type and name of `like`.
    pub(crate) fn new(func: &Function, like: Value) -> Self {
        let (ty, name) = (func.ty(like), func.value_name(like).cloned());
        Self { ty, name, at_end: FxHashMap::default(), at_start: FxHashMap::default() }
    }

    /// Says that the variable is `value` at the end of `block`.
    pub(crate) fn define(&mut self, block: Block, value: Value) {
        debug_assert!(self.at_start.is_empty(), "definitions come before queries");
        self.at_end.insert(block, value);
    }

    /// The variable's value on entry to `block`.
    pub(crate) fn value_at_start(&mut self, func: &mut Function, block: Block) -> Value {
        if !self.at_start.contains_key(&block) {
            let mut range = self.live_range(func, block);
            range.remove_trivial_merges();
            self.place_phis(func, range);
        }
        self.at_start[&block]
    }

    /// Makes `used` see the definition that reaches it.
    pub(crate) fn rewrite_use(&mut self, func: &mut Function, used: Use) {
        let block = func.use_block(used);
        let comes_first = |&value: &Value| {
            func.def_block(value) == Some(block) && func.def_op(value).is_none_or(|op| func.comes_before(op, used.op))
        };
        let local = self.at_end.get(&block).copied().filter(|value| func.is_phi(used.op) || comes_first(value));
        let value = local.unwrap_or_else(|| self.value_at_start(func, block));
        func.set_operand(used.op, used.index as usize, value);
    }

    /// How many blocks the queries have walked through, for callers that bound their work.
    pub(crate) fn blocks_visited(&self) -> usize {
        self.at_start.len()
    }

    fn live_range(&self, func: &Function, start: Block) -> LiveRange {
        let mut nodes = vec![Node::new(start)];
        let mut numbers = FxHashMap::from_iter([(start, 0)]);
        let mut next = 0;
        while let Some(block) = nodes.get(next).map(|node| node.block) {
            for from in func.predecessor_blocks(block) {
                let input = match self.at_end.get(&from).or_else(|| self.at_start.get(&from)) {
                    Some(&value) => Source::Value(value),
                    None => Source::Node(*numbers.entry(from).or_insert_with(|| {
                        nodes.push(Node::new(from));
                        nodes.len() - 1
                    })),
                };
                nodes[next].inputs.push(input);
            }
            next += 1;
        }
        LiveRange { nodes }
    }

    fn place_phis(&mut self, func: &mut Function, mut range: LiveRange) {
        let merges: Vec<usize> = (0..range.nodes.len()).filter(|&node| range.nodes[node].same_as.is_none()).collect();
        let phis: Vec<_> = merges.iter().map(|&node| func.add_phi(range.nodes[node].block, self.ty)).collect();
        for (&node, &phi) in merges.iter().zip(&phis) {
            func.set_value_name(func.result(phi), self.name.clone());
            range.nodes[node].same_as = Some(Source::Value(func.result(phi)));
        }
        for (&node, &phi) in merges.iter().zip(&phis) {
            for (index, input) in std::mem::take(&mut range.nodes[node].inputs).into_iter().enumerate() {
                let value = self.materialize(func, range.resolve(input));
                func.set_operand(phi, index, value);
            }
        }
        for node in 0..range.nodes.len() {
            let value = self.materialize(func, range.resolve(Source::Node(node)));
            self.at_start.insert(range.nodes[node].block, value);
        }
    }

    fn materialize(&self, func: &mut Function, source: Source) -> Value {
        if let Source::Value(value) = source { value } else { func.poison(self.ty) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Value(Value),
    /// Whatever the variable is on entry to that node's block.
    Node(usize),
    Undefined,
}

/// A block that the variable is live into. It needs a phi unless it is the same as something else.
struct Node {
    block: Block,
    inputs: SmallVec<[Source; 2]>,
    same_as: Option<Source>,
}

impl Node {
    fn new(block: Block) -> Self {
        Self { block, inputs: SmallVec::new(), same_as: None }
    }
}

/// A union-find forest of the blocks between a query and the definitions.
struct LiveRange {
    nodes: Vec<Node>,
}

impl LiveRange {
    fn resolve(&mut self, source: Source) -> Source {
        let mut root = source;
        while let Source::Node(node) = root
            && let Some(next) = self.nodes[node].same_as
        {
            root = next;
        }
        let mut below = source;
        while let Source::Node(node) = below
            && below != root
        {
            below = self.nodes[node].same_as.replace(root).unwrap_or(root);
        }
        root
    }

    /// Sweeps in alternate directions: joins settle from the top down, and nested loops from the inside out.
    fn remove_trivial_merges(&mut self) {
        let mut open: Vec<usize> = (0..self.nodes.len()).collect();
        loop {
            let before = open.len();
            open.reverse();
            open.retain(|&node| {
                self.nodes[node].same_as = self.only_input(node);
                self.nodes[node].same_as.is_none()
            });
            if open.len() == before {
                return;
            }
        }
    }

    fn only_input(&mut self, node: usize) -> Option<Source> {
        let mut only = None;
        for index in 0..self.nodes[node].inputs.len() {
            let input = self.resolve(self.nodes[node].inputs[index]);
            if input != Source::Node(node) && *only.get_or_insert(input) != input {
                return None;
            }
        }
        only.or(Some(Source::Undefined))
    }
}
