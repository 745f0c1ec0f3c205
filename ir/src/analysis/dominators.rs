//! Dominators and post-dominators, by the semi-NCA algorithm.

use crate::{Block, Entity, Function, InsertPoint, Op, Use, Value, ValueDef};

const NONE: u32 = u32::MAX;

/// The dominator tree of a whole function. The entry of a region hangs under its operation's block.
#[derive(Clone, Debug)]
pub struct Dominators {
    tree: Tree,
    reverse_postorder: Vec<Block>,
    rank: Vec<u32>,
}

impl Dominators {
    /// Analyses `func`.
    pub fn new(func: &Function) -> Self {
        let mut edges = Vec::with_capacity(2 * func.block_count());
        for block in (0..func.block_capacity()).map(Block::new).filter(|&block| func.is_block_live(block)) {
            let edge = |to: Block| (block.index() as u32, to.index() as u32);
            // The search takes the last successor first, so that reverse postorder follows the text.
            func.successors(block).rev().for_each(|to| edges.push(edge(to)));
            if func.has_regions() {
                let start = edges.len();
                edges.extend(func.nested_regions(block).map(|region| edge(func.region_entry(region))));
                edges[start..].reverse();
            }
        }
        let (tree, postorder) = Tree::new(func.block_capacity(), func.entry().index(), &edges);
        let reverse_postorder: Vec<Block> = postorder.iter().rev().map(|&node| Block::new(node as usize)).collect();
        let mut rank = vec![NONE; func.block_capacity()];
        for (position, block) in reverse_postorder.iter().enumerate() {
            rank[block.index()] = position as u32;
        }
        Self { tree, reverse_postorder, rank }
    }

    /// The reachable blocks, each before its successors except along back edges.
    #[inline]
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.reverse_postorder
    }

    /// The position of `block` in reverse postorder; none if it is unreachable or newer than the analysis.
    #[inline]
    pub fn rank(&self, block: Block) -> Option<u32> {
        self.rank.get(block.index()).copied().filter(|&rank| rank != NONE)
    }

    /// Whether control can reach `block`.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank(block).is_some()
    }

    /// The closest strict dominator; none for the entry and for unreachable blocks.
    #[inline]
    pub fn immediate(&self, block: Block) -> Option<Block> {
        self.tree.parent(block.index()).map(Block::new)
    }

    /// The blocks that `block` dominates immediately, in reverse postorder.
    #[inline]
    pub fn children(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> {
        self.tree.children.of(block.index()).iter().map(|&child| Block::new(child as usize))
    }

    /// The number of strict dominators of a reachable block.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.tree.depth[block.index()]
    }

    /// Whether every path to `block` passes `dominator`. A block dominates itself; an unreachable one is related to no other.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        self.tree.is_ancestor(dominator.index(), block.index())
    }

    /// The closest block that dominates both, which must be reachable.
    pub fn common(&self, mut first: Block, second: Block) -> Block {
        while !self.dominates(first, second) {
            first = self.immediate(first).expect("the entry dominates every reachable block");
        }
        first
    }

    /// Whether `first` always runs before control reaches `point`.
    pub fn op_dominates(&self, func: &Function, first: Op, mut point: InsertPoint) -> bool {
        let home = func.block_of(first);
        // Seen from the region of `first`, a point inside a structured operation lies just before it.
        while func.region_of(func.block_at(point)) != func.region_of(home) {
            let Some(owner) = func.region_owner(func.region_of(func.block_at(point))) else { return false };
            point = InsertPoint::Before(owner);
        }
        match point {
            InsertPoint::Before(op) if func.block_of(op) == home => func.comes_before(first, op),
            _ => self.dominates(home, func.block_at(point)),
        }
    }

    /// Whether an operation at `point` may use `value`.
    pub fn is_available(&self, func: &Function, value: Value, point: InsertPoint) -> bool {
        match func.def(value) {
            ValueDef::Result(op) => func.is_live(op) && self.op_dominates(func, op, point),
            ValueDef::Argument(block) => self.dominates(block, func.block_at(point)),
            ValueDef::Constant(_) => true,
            ValueDef::Placeholder => false,
        }
    }

    /// Whether `value` may be the operand `used`. A phi needs it at the end of the predecessor.
    #[inline]
    pub(crate) fn is_available_at_use(&self, func: &Function, value: Value, used: Use) -> bool {
        let point =
            if func.is_phi(used.op) { InsertPoint::End(func.use_block(used)) } else { InsertPoint::Before(used.op) };
        self.is_available(func, value, point)
    }
}

/// The post-dominators of each region, with respect to the blocks that leave it.
#[derive(Clone, Debug)]
pub struct PostDominators {
    tree: Tree,
    /// The node that stands for having left the region.
    exit: usize,
}

impl PostDominators {
    /// Analyses `func`.
    pub fn new(func: &Function) -> Self {
        let exit = func.block_capacity();
        let mut edges = Vec::new();
        for block in func.all_blocks() {
            edges.extend(func.successors(block).map(|to| (to.index() as u32, block.index() as u32)));
            if func.successors(block).len() == 0 {
                edges.push((exit as u32, block.index() as u32));
            }
        }
        Self { tree: Tree::new(exit + 1, exit, &edges).0, exit }
    }

    /// The closest strict post-dominator; none if the paths from `block` never meet, or never leave.
    #[inline]
    pub fn immediate(&self, block: Block) -> Option<Block> {
        self.tree.parent(block.index()).filter(|&parent| parent != self.exit).map(Block::new)
    }

    /// Whether every path from `block` out of its region passes `later`. Paths that never leave do not count.
    #[inline]
    pub fn post_dominates(&self, later: Block, block: Block) -> bool {
        self.tree.is_ancestor(later.index(), block.index())
    }
}

/// The neighbours of every node, in two flat arrays.
#[derive(Clone, Debug)]
struct Adjacency {
    starts: Vec<u32>,
    neighbours: Vec<u32>,
}

impl Adjacency {
    fn new(nodes: usize, edges: impl DoubleEndedIterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0; nodes + 1];
        edges.clone().for_each(|(from, _)| starts[from as usize] += 1);
        (0..nodes).for_each(|node| starts[node + 1] += starts[node]);
        let mut neighbours = vec![0; starts[nodes] as usize];
        for (from, to) in edges.rev() {
            starts[from as usize] -= 1;
            neighbours[starts[from as usize] as usize] = to;
        }
        Self { starts, neighbours }
    }

    #[inline]
    fn of(&self, node: usize) -> &[u32] {
        self.starts.get(node..node + 2).map_or(&[], |range| &self.neighbours[range[0] as usize..range[1] as usize])
    }
}

/// The dominator tree of a graph of numbered nodes.
#[derive(Clone, Debug)]
struct Tree {
    parent: Vec<u32>,
    depth: Vec<u32>,
    children: Adjacency,
    /// The first preorder number in each subtree, and its size, which is zero for an unreachable node.
    span: Vec<(u32, u32)>,
}

impl Tree {
    /// Returns the tree and a postorder of the graph.
    fn new(nodes: usize, root: usize, edges: &[(u32, u32)]) -> (Self, Vec<u32>) {
        let search = Search::new(root, &Adjacency::new(nodes, edges.iter().copied()));
        let immediate = search.immediate_dominators(&Adjacency::new(nodes, edges.iter().map(|&(from, to)| (to, from))));
        let mut parent = vec![NONE; nodes];
        for (number, &node) in search.preorder.iter().enumerate().skip(1) {
            parent[node as usize] = search.preorder[immediate[number] as usize];
        }
        let mut span = vec![(0, 0); nodes];
        for &node in &search.postorder {
            span[node as usize].1 += 1;
            if node as usize != root {
                span[parent[node as usize] as usize].1 += span[node as usize].1;
            }
        }
        let below_root = search.postorder.iter().rev().skip(1).map(|&node| (parent[node as usize], node));
        let (mut depth, mut numbered) = (vec![0; nodes], vec![1; nodes]);
        for (above, node) in below_root.clone().map(|(above, node)| (above as usize, node as usize)) {
            depth[node] = depth[above] + 1;
            span[node].0 = span[above].0 + numbered[above];
            numbered[above] += span[node].1;
        }
        let children = Adjacency::new(nodes, below_root);
        (Self { parent, depth, children, span }, search.postorder)
    }

    #[inline]
    fn parent(&self, node: usize) -> Option<usize> {
        self.parent.get(node).filter(|&&parent| parent != NONE).map(|&parent| parent as usize)
    }

    #[inline]
    fn is_ancestor(&self, ancestor: usize, node: usize) -> bool {
        match (self.span.get(ancestor), self.span.get(node)) {
            (Some(&(first, size)), Some(&(number, 1..))) => number.wrapping_sub(first) < size,
            _ => ancestor == node,
        }
    }
}

/// A depth-first search. Apart from the two orders, it speaks of nodes by their preorder numbers.
struct Search {
    preorder: Vec<u32>,
    postorder: Vec<u32>,
    number: Vec<u32>,
    parent: Vec<u32>,
}

impl Search {
    fn new(root: usize, successors: &Adjacency) -> Self {
        let mut number = vec![NONE; successors.starts.len() - 1];
        let [mut preorder, mut postorder, mut parent] = [(); 3].map(|()| Vec::with_capacity(number.len()));
        preorder.push(root as u32);
        parent.push(0);
        number[root] = 0;
        let mut stack = Vec::with_capacity(number.len().min(64));
        stack.push((root, successors.of(root).iter()));
        while let Some((node, rest)) = stack.last_mut() {
            if let Some(&next) = rest.find(|&&next| number[next as usize] == NONE) {
                number[next as usize] = preorder.len() as u32;
                preorder.push(next);
                parent.push(number[*node]);
                stack.push((next as usize, successors.of(next as usize).iter()));
            } else {
                postorder.push(*node as u32);
                stack.pop();
            }
        }
        Self { preorder, postorder, number, parent }
    }

    fn immediate_dominators(&self, predecessors: &Adjacency) -> Vec<u32> {
        let count = self.preorder.len();
        let mut semi: Vec<u32> = (0..count as u32).collect();
        // For each finished node, the least semidominator on its path up to `ancestor`.
        let (mut least, mut ancestor) = (semi.clone(), self.parent.clone());
        let mut path = Vec::new();
        for node in (1..count).rev() {
            let numbers = predecessors.of(self.preorder[node] as usize).iter().map(|&from| self.number[from as usize]);
            for from in numbers.filter(|&from| from != NONE).map(|from| from as usize) {
                let mut top = from;
                while top > node && ancestor[top] as usize > node {
                    path.push(top);
                    top = ancestor[top] as usize;
                }
                while let Some(below) = path.pop() {
                    (least[below], ancestor[below]) = (least[below].min(least[top]), ancestor[top]);
                    top = below;
                }
                semi[node] = semi[node].min(least[from]);
            }
            least[node] = semi[node];
        }
        // Skew-binary jump pointers keep the climb logarithmic, where long chains share one join.
        let (mut immediate, mut jump, mut depth) = (vec![0u32; count], vec![0u32; count], vec![0u32; count]);
        for node in 1..count {
            let mut above = self.parent[node] as usize;
            while above as u32 > semi[node] {
                above = if jump[above] > semi[node] { jump[above] } else { immediate[above] } as usize;
            }
            let (once, twice) = (jump[above] as usize, jump[jump[above] as usize] as usize);
            let even = depth[above] - depth[once] == depth[once] - depth[twice];
            (immediate[node], depth[node]) = (above as u32, depth[above] + 1);
            jump[node] = if even { twice } else { above } as u32;
        }
        immediate
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn reaches(edges: &[(u32, u32)], goal: u32, avoiding: u32) -> bool {
        let mut seen = vec![avoiding];
        let mut pending = vec![0];
        while let Some(node) = pending.pop() {
            if !seen.contains(&node) {
                seen.push(node);
                pending.extend(edges.iter().filter(|edge| edge.0 == node).map(|edge| edge.1));
            }
        }
        seen[1..].contains(&goal)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn agrees_with_the_definition(edges in prop::collection::vec((0..14u32, 1..14u32), 0..30)) {
            let tree = Tree::new(14, 0, &edges).0;
            for node in (0..14).filter(|&node| reaches(&edges, node, NONE)) {
                for other in 0..14 {
                    prop_assert_eq!(tree.is_ancestor(other as usize, node as usize), !reaches(&edges, node, other));
                }
            }
        }
    }
}
