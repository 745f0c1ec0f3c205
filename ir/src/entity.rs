//! Handles into a function's arenas, and side tables indexed by them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// A dense `u32` handle.
pub trait Entity: Copy {
    /// The handle for a position in its arena.
    fn new(index: usize) -> Self;
    /// The position in the arena.
    fn index(self) -> usize;
}

macro_rules! entity {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::num::NonZeroU32);

        impl $crate::Entity for $name {
            #[inline]
            fn new(index: usize) -> Self {
                // One more than the index, so that an optional handle is no larger.
                let number = u32::try_from(index.wrapping_add(1)).ok().and_then(std::num::NonZeroU32::new);
                Self(number.expect("an arena holds fewer than 2^32 entries"))
            }
            #[inline]
            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0.get() - 1)
            }
        }
    };
}
pub(crate) use entity;

entity!(
    /// An SSA value: a result, an argument of a region, or a constant.
    Value, "v"
);
entity!(
    /// An operation.
    Op, "op"
);
entity!(
    /// A basic block.
    Block, "block"
);
entity!(
    /// A list of blocks: a function's body, or the inside of a structured operation.
    Region, "region"
);

/// A dense side table. Every key reads as the default until it is written.
#[derive(Clone)]
pub struct EntityMap<K, V> {
    entries: Vec<V>,
    default: V,
    key: PhantomData<fn(K)>,
}

impl<K: Entity, V: Clone> EntityMap<K, V> {
    /// A table in which every key maps to `default`.
    pub fn filled(default: V) -> Self {
        Self { entries: Vec::new(), default, key: PhantomData }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, index: usize) {
        self.entries.resize((index + 1).max(2 * self.entries.len()).max(16), self.default.clone());
    }
}

impl<K: Entity, V: Clone + Default> EntityMap<K, V> {
    /// A table of defaults that need not grow for the first `capacity` keys.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { entries: vec![V::default(); capacity], default: V::default(), key: PhantomData }
    }
}

impl<K: Entity, V: Clone + Default> Default for EntityMap<K, V> {
    fn default() -> Self {
        Self::filled(V::default())
    }
}

impl<K: Entity, V> Index<K> for EntityMap<K, V> {
    type Output = V;
    #[inline]
    fn index(&self, key: K) -> &V {
        self.entries.get(key.index()).unwrap_or(&self.default)
    }
}

impl<K: Entity, V: Clone> IndexMut<K> for EntityMap<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        if key.index() >= self.entries.len() {
            self.grow(key.index());
        }
        &mut self.entries[key.index()]
    }
}

impl<K, V: fmt::Debug> fmt::Debug for EntityMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.entries.iter().enumerate()).finish()
    }
}

/// Owns the entities of one kind. Handles are not reused until a compaction, so a stale one is detectably dead.
#[derive(Clone, Debug)]
pub(crate) struct Arena<K, V>(Vec<V>, PhantomData<fn(K)>);

impl<K: Entity, V> Arena<K, V> {
    pub(crate) fn new() -> Self {
        Self(Vec::new(), PhantomData)
    }

    pub(crate) fn push(&mut self, entry: V) -> K {
        self.0.push(entry);
        K::new(self.0.len() - 1)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &V> {
        self.0.iter()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut()
    }

    /// Closes the gaps that the entries without a new handle leave.
    pub(crate) fn compact(&mut self, handles: &[Option<K>]) {
        let mut handles = handles.iter();
        self.0.retain(|_| handles.next().is_some_and(Option::is_some));
        self.0.shrink_to(self.0.len() + self.0.len() / 2);
    }
}

impl<K: Entity, V> Index<K> for Arena<K, V> {
    type Output = V;
    #[inline]
    fn index(&self, key: K) -> &V {
        &self.0[key.index()]
    }
}

impl<K: Entity, V> IndexMut<K> for Arena<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.0[key.index()]
    }
}
