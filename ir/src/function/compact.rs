//! Giving back the room that erased operations, blocks and values take.

use super::Function;
use super::values::Source;
use crate::{Block, Entity, EntityMap, Op, Value};

/// The new handle of each entity that stays. Their order is kept.
struct Renumbering<K>(Vec<Option<K>>);

impl<K: Entity> Renumbering<K> {
    fn new(stays: impl Iterator<Item = bool>) -> Self {
        let mut numbers = (0..).map(K::new);
        Self(stays.map(|stays| if stays { numbers.next() } else { None }).collect())
    }

    fn apply(&self, handle: &mut K) {
        *handle = self.0[handle.index()].expect("nothing that is alive refers to what was erased");
    }

    fn apply_all<'a>(&self, handles: impl IntoIterator<Item = &'a mut K>)
    where
        K: 'a,
    {
        handles.into_iter().for_each(|handle| self.apply(handle));
    }

    fn apply_or_forget(&self, handle: &mut Option<K>) {
        *handle = handle.and_then(|old| self.0[old.index()]);
    }
}

impl Function {
    /// Renumbers the operations, blocks and values of a valid function without gaps, so that walks and side tables
    /// take less time. Every handle into it becomes meaningless. Its text does not change.
    pub fn compact(&mut self) {
        let ops = Renumbering::<Op>::new(self.ops.iter().map(|data| data.block.is_some()));
        let blocks = Renumbering::new((0..self.blocks.len()).map(|index| self.is_block_live(Block::new(index))));
        let values = Renumbering::<Value>::new(self.values.iter().map(|data| match data.source {
            Source::Result(op) => ops.0[op.index()].is_some(),
            Source::Argument(block) => self.is_block_live(block),
            Source::Constant(_) => true,
            Source::Placeholder => false,
        }));
        self.compact_ops(&ops, &blocks, &values);
        self.compact_values(&ops, &blocks, &values);
        self.blocks.compact(&blocks.0);
        for data in self.blocks.iter_mut() {
            values.apply_all(&mut data.args);
            ops.apply_all(data.predecessors.iter_mut().map(|edge| &mut edge.op));
            ops.apply_all(data.first.iter_mut().chain(&mut data.last));
            blocks.apply_all(data.previous.iter_mut().chain(&mut data.next));
        }
        for data in self.regions.iter_mut() {
            ops.apply_or_forget(&mut data.owner);
            blocks.apply_or_forget(&mut data.first);
            blocks.apply_or_forget(&mut data.last);
        }
        // No analysis survives.
        self.revision.control_flow += 1;
        self.revision.operations += 1;
        self.revision.profile += 1;
    }

    fn compact_ops(&mut self, ops: &Renumbering<Op>, blocks: &Renumbering<Block>, values: &Renumbering<Value>) {
        self.ops.compact(&ops.0);
        self.op_details.compact(&ops.0);
        for data in self.ops.iter_mut() {
            values.apply_all(&mut data.operands);
            values.apply_all(&mut data.result);
            blocks.apply_all(&mut data.block);
            ops.apply_all(data.previous.iter_mut().chain(&mut data.next));
            if let Some(extra) = &mut data.extra {
                values.apply_all(&mut extra.results);
                blocks.apply_all(extra.successors.iter_mut().map(|successor| &mut successor.target));
            }
        }
    }

    fn compact_values(&mut self, ops: &Renumbering<Op>, blocks: &Renumbering<Block>, values: &Renumbering<Value>) {
        self.values.compact(&values.0);
        self.uses.compact(&values.0);
        for data in self.values.iter_mut() {
            match &mut data.source {
                Source::Result(op) => ops.apply(op),
                Source::Argument(block) => blocks.apply(block),
                Source::Constant(_) | Source::Placeholder => {}
            }
        }
        ops.apply_all(self.uses.iter_mut().flatten().map(|used| &mut used.op));
        values.apply_all(self.constant_values.values_mut());
        let names = std::mem::replace(&mut self.value_names, EntityMap::filled(None));
        for (old, new) in values.0.iter().enumerate() {
            if let (Some(new), Some(name)) = (*new, &names[Value::new(old)]) {
                self.value_names[new] = Some(name.clone());
            }
        }
    }
}
