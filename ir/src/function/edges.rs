//! Control-flow edges, their weights, and the values that they carry to phis.

use super::{Function, InsertPoint};
use crate::{Attr, Block, Builder, EntityMap, Op, Opcode, Type, Value};
use smallvec::SmallVec;

/// One successor of one terminator. Two edges may join the same blocks and carry different values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge {
    /// The terminator.
    pub op: Op,
    /// The position among its successors.
    pub index: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Successor {
    pub(super) target: Block,
    /// Where this edge is among the target's predecessors, and so among the operands of its phis.
    slot: u32,
    weight: Option<u64>,
}

impl Function {
    #[inline]
    fn successor(&self, edge: Edge) -> &Successor {
        &self.ops[edge.op].successors()[edge.index as usize]
    }

    fn successor_mut(&mut self, edge: Edge) -> &mut Successor {
        &mut self.ops[edge.op].extra_mut().successors[edge.index as usize]
    }

    /// The block that `edge` leaves.
    #[inline]
    pub fn source(&self, edge: Edge) -> Block {
        self.block_of(edge.op)
    }

    /// The block that `edge` enters.
    #[inline]
    pub fn target(&self, edge: Edge) -> Block {
        self.successor(edge).target
    }

    /// The edges of the terminator `op`. The iterator does not borrow the function.
    #[inline]
    pub fn edges_of(&self, op: Op) -> impl DoubleEndedIterator<Item = Edge> + ExactSizeIterator + Clone + use<> {
        (0..self.ops[op].successors().len() as u32).map(move |index| Edge { op, index })
    }

    /// The edges that leave a finished block. The iterator does not borrow the function.
    #[inline]
    pub fn edges(&self, block: Block) -> impl DoubleEndedIterator<Item = Edge> + ExactSizeIterator + Clone + use<> {
        self.edges_of(self.terminator(block))
    }

    /// The targets of the edges that leave `block`.
    #[inline]
    pub fn successors(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator {
        let successors = self.last_op(block).map_or(&[][..], |op| self.ops[op].successors());
        successors.iter().map(|successor| successor.target)
    }

    /// The edges that enter `block`. Removing one moves the last into its place.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Edge] {
        &self.blocks[block].predecessors
    }

    /// The sources of the edges that enter `block`.
    #[inline]
    pub fn predecessor_blocks(&self, block: Block) -> impl ExactSizeIterator<Item = Block> {
        self.predecessors(block).iter().map(|&edge| self.source(edge))
    }

    /// How often `edge` is taken, relative to the other edges of its terminator. A profile gives counts.
    #[inline]
    pub fn weight(&self, edge: Edge) -> Option<u64> {
        self.successor(edge).weight
    }

    /// Changes the weight of `edge`. A terminator's weights count only if all its edges have one.
    pub fn set_weight(&mut self, edge: Edge, weight: Option<u64>) {
        self.revision.profile += 1;
        self.successor_mut(edge).weight = weight;
    }

    /// Gives the terminator `op` one more successor, whose phis get poison from it.
    pub fn add_edge(&mut self, op: Op, target: Block) -> Edge {
        let successors = &mut self.ops[op].extra_mut().successors;
        let edge = Edge { op, index: successors.len() as u32 };
        successors.push(Successor { target, slot: 0, weight: None });
        self.attach_edge(edge, target);
        edge
    }

    /// Points `edge` at `target`, whose phis get `args` from it, or poison where `args` runs out.
    pub fn redirect_edge(&mut self, edge: Edge, target: Block, args: &[Value]) {
        self.detach_edge(edge);
        self.attach_edge(edge, target);
        self.set_edge_args(edge, args);
    }

    pub(super) fn remove_edges(&mut self, op: Op) {
        for edge in self.edges_of(op).rev() {
            self.detach_edge(edge);
            self.ops[op].extra_mut().successors.pop();
        }
    }

    fn touch_edge(&mut self, edge: Edge, target: Block) {
        self.revision.control_flow += 1;
        self.touch(edge.op);
        if let Some(last) = self.last_op(target) {
            self.touch(last);
        }
    }

    fn attach_edge(&mut self, edge: Edge, target: Block) {
        self.touch_edge(edge, target);
        let slot = self.predecessors(target).len() as u32;
        self.blocks[target].predecessors.push(edge);
        let successor = self.successor_mut(edge);
        (successor.target, successor.slot) = (target, slot);
        for phi in self.phi_list(target) {
            let poison = self.poison(self.ty(self.result(phi)));
            self.push_operand(phi, poison);
        }
    }

    fn detach_edge(&mut self, edge: Edge) {
        let Successor { target, slot, .. } = *self.successor(edge);
        self.touch_edge(edge, target);
        self.blocks[target].predecessors.swap_remove(slot as usize);
        let moved = self.predecessors(target).get(slot as usize).copied();
        if let Some(moved) = moved {
            self.successor_mut(moved).slot = slot;
        }
        for phi in self.phi_list(target) {
            let last = self.pop_operand(phi);
            if moved.is_some() {
                self.set_operand(phi, slot as usize, last);
            }
        }
    }

    /// The phis of `block`.
    #[inline]
    pub fn phis(&self, block: Block) -> impl Iterator<Item = Op> {
        self.ops(block).take_while(|&op| self.is_phi(op))
    }

    /// The phis of `block`, as a snapshot.
    pub fn phi_list(&self, block: Block) -> SmallVec<[Op; 8]> {
        let mut phis = SmallVec::new();
        self.phis(block).for_each(|phi| phis.push(phi));
        phis
    }

    /// Adds a phi after those that `block` has, with poison from every edge.
    pub fn add_phi(&mut self, block: Block, ty: Type) -> Op {
        let operands: SmallVec<[Value; 4]> = SmallVec::from_elem(self.poison(ty), self.predecessors(block).len());
        self.insert_op(self.after_phis(block), Opcode::Phi, Attr::None, &operands, &[ty])
    }

    /// The value that `edge` carries to `phi`.
    #[inline]
    pub fn incoming(&self, phi: Op, edge: Edge) -> Value {
        debug_assert_eq!(self.target(edge), self.block_of(phi));
        self.operand(phi, self.successor(edge).slot as usize)
    }

    /// Changes the value that `edge` carries to `phi`.
    pub fn set_incoming(&mut self, phi: Op, edge: Edge, value: Value) {
        debug_assert_eq!(self.target(edge), self.block_of(phi));
        self.set_operand(phi, self.successor(edge).slot as usize, value);
    }

    /// The values that `edge` carries, one for each phi of its target.
    pub fn edge_args(&self, edge: Edge) -> SmallVec<[Value; 8]> {
        let mut args = SmallVec::new();
        self.phis(self.target(edge)).for_each(|phi| args.push(self.incoming(phi, edge)));
        args
    }

    /// Changes the values that `edge` carries to the first `args.len()` phis of its target.
    pub fn set_edge_args(&mut self, edge: Edge, args: &[Value]) {
        for (phi, &arg) in self.phi_list(self.target(edge)).into_iter().zip(args) {
            self.set_incoming(phi, edge, arg);
        }
    }

    /// Replaces the terminator that `edge` belongs to by a jump along `edge`, and returns the new edge.
    pub fn fold_to_edge(&mut self, edge: Edge) -> Edge {
        let (target, args) = (self.target(edge), self.edge_args(edge));
        let jump = Builder::before(self, edge.op).jump(target, &args);
        self.erase_op(edge.op);
        jump
    }

    /// Puts a new, empty block on `edge`, which then leads to that block.
    pub fn split_edge(&mut self, edge: Edge) -> Block {
        let middle = self.insert_block_after(self.source(edge));
        self.route_through(&[edge], middle);
        middle
    }

    /// Routes `edges`, which all enter one block, through a new block just before it, with phis as needed.
    pub fn split_predecessors(&mut self, edges: &[Edge]) -> Block {
        let middle = self.insert_block_before(self.target(edges[0]));
        self.route_through(edges, middle);
        middle
    }

    fn route_through(&mut self, edges: &[Edge], middle: Block) {
        let target = self.target(edges[0]);
        let carried: Vec<_> = edges.iter().map(|&edge| self.edge_args(edge)).collect();
        for &edge in edges {
            self.redirect_edge(edge, middle, &[]);
        }
        let mut merged = carried[0].clone();
        for (position, (value, phi)) in merged.iter_mut().zip(self.phi_list(target)).enumerate() {
            let inputs: SmallVec<[Value; 4]> = carried.iter().map(|args| args[position]).collect();
            if inputs.iter().any(|input| input != value) {
                let ty = self.ty(*value);
                let merge = self.insert_op(InsertPoint::End(middle), Opcode::Phi, Attr::None, &inputs, &[ty]);
                *value = self.result(merge);
                self.set_value_name(*value, self.value_name(self.result(phi)).cloned());
            }
        }
        let loc = self.loc(edges[0].op);
        Builder::at_end(self, middle).located(loc).jump(target, &merged);
    }

    /// Appends `block` to its only predecessor, which must end in a jump.
    pub fn merge_into_predecessor(&mut self, block: Block) {
        let [edge] = *self.predecessors(block) else { panic!("{block:?} must have one predecessor") };
        let predecessor = self.source(edge);
        for phi in self.phi_list(block) {
            self.replace_op(phi, self.operand(phi, 0));
        }
        self.erase_op(edge.op);
        while let Some(op) = self.first_op(block) {
            self.move_op(op, InsertPoint::End(predecessor));
        }
        self.erase_blocks(&[block]);
    }

    /// Erases the blocks that control cannot reach, and says whether there were any.
    pub fn remove_unreachable_blocks(&mut self) -> bool {
        let found = self.all_reachable_at != self.revision.control_flow && self.erase_unreached();
        self.all_reachable_at = self.revision.control_flow;
        found
    }

    fn erase_unreached(&mut self) -> bool {
        let mut reached = EntityMap::<Block, bool>::with_capacity(self.block_capacity());
        let mut queue = Vec::with_capacity(self.live_blocks);
        queue.push(self.entry());
        reached[self.entry()] = true;
        // Breadth first, so that the processor can fetch the terminators of several blocks at once.
        let mut visited = 0;
        while let Some(&block) = queue.get(visited) {
            visited += 1;
            let mut reach = |next| {
                if !std::mem::replace(&mut reached[next], true) {
                    queue.push(next);
                }
            };
            self.successors(block).for_each(&mut reach);
            if self.has_regions() {
                self.nested_regions(block).for_each(|region| reach(self.region_entry(region)));
            }
        }
        if visited == self.live_blocks {
            return false;
        }
        // A block nested in a dead one goes with its owner.
        let owner_reached =
            |block| self.region_owner(self.region_of(block)).is_none_or(|op| reached[self.block_of(op)]);
        let dead: Vec<Block> = self.all_blocks().into_iter().filter(|&b| !reached[b] && owner_reached(b)).collect();
        self.erase_blocks(&dead);
        !dead.is_empty()
    }
}
