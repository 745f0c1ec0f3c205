//! A side table for large entries.

use hopt_ir::{Entity, EntityMap};
use std::ops::{Index, IndexMut};

/// Like an [`EntityMap`], but only the keys that are written take the room of an entry.
pub(crate) struct SparseMap<K, V> {
    positions: EntityMap<K, u32>,
    /// The first is the default.
    entries: Vec<V>,
}

impl<K: Entity, V: Default> Default for SparseMap<K, V> {
    fn default() -> Self {
        Self { positions: EntityMap::default(), entries: vec![V::default()] }
    }
}

impl<K: Entity, V> Index<K> for SparseMap<K, V> {
    type Output = V;
    #[inline]
    fn index(&self, key: K) -> &V {
        &self.entries[self.positions[key] as usize]
    }
}

impl<K: Entity, V: Default> IndexMut<K> for SparseMap<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        let position = &mut self.positions[key];
        if *position == 0 {
            *position = self.entries.len() as u32;
            self.entries.push(V::default());
        }
        &mut self.entries[*position as usize]
    }
}
