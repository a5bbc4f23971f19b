//! Gives distinct keys consecutive numbers.

use std::hash::Hash;
use std::ops::Deref;

use rustc_hash::FxHashMap;

/// Up to this many keys are searched in turn, which is quicker than hashing them.
const SEARCHED: usize = 24;

/// The keys in the order in which they came. It derefs to them.
#[derive(Clone)]
pub(crate) struct Numbering<K> {
    keys: Vec<K>,
    index: FxHashMap<K, usize>,
}

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Numbering { keys: Vec::new(), index: FxHashMap::default() }
    }
}

impl<K: Copy + Eq + Hash> Numbering<K> {
    #[inline]
    pub fn find(&self, key: &K) -> Option<usize> {
        match self.keys.len() {
            0..=SEARCHED => self.keys.iter().rposition(|known| known == key),
            _ => self.index.get(key).copied(),
        }
    }

    /// Numbers a key that is new.
    #[inline]
    pub fn push(&mut self, key: K) -> usize {
        self.keys.push(key);
        if self.keys.len() > SEARCHED {
            let indexed = self.index.len();
            self.index.extend(self.keys[indexed..].iter().copied().zip(indexed..));
        }
        self.keys.len() - 1
    }

    #[inline]
    pub fn number(&mut self, key: &K) -> usize {
        self.find(key).unwrap_or_else(|| self.push(*key))
    }

    #[inline]
    pub fn clear(&mut self) {
        self.keys.clear();
        self.index.clear();
    }
}

impl<K> Deref for Numbering<K> {
    type Target = [K];

    fn deref(&self) -> &[K] {
        &self.keys
    }
}

impl<K: PartialEq> PartialEq for Numbering<K> {
    fn eq(&self, other: &Self) -> bool {
        self.keys == other.keys
    }
}
