//! A small cache, for the plans of loops and Fourier transforms, and the directories of archives.

use crate::Result;

const CAPACITY: usize = 16;

/// The values that were asked for most recently, the latest last.
pub struct Recent<K, V>(Vec<(K, V)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Recent(Vec::new())
    }
}

impl<K: PartialEq, V> Recent<K, V> {
    pub fn get(&mut self, key: &K) -> Option<&V> {
        let place = self.0.iter().position(|(known, _)| known == key)?;
        self.0[place..].rotate_left(1);
        self.0.last().map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.0.retain(|(known, _)| *known != key);
        if self.0.len() == CAPACITY {
            self.0.remove(0);
        }
        self.0.push((key, value));
    }

    /// What is evicted is dropped before `make` is called, which may need its memory.
    pub fn get_or_make(&mut self, key: K, make: impl FnOnce() -> Result<V>) -> Result<&V> {
        if self.get(&key).is_none() {
            self.0.drain(..usize::from(self.0.len() == CAPACITY));
            self.insert(key, make()?);
        }
        Ok(&self.0[self.0.len() - 1].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_least_recently_is_made_again() {
        let (mut recent, mut made) = (Recent::default(), Vec::new());
        for key in (0..CAPACITY).chain([0, 99, 0, 2, 1]) {
            let make = || {
                made.push(key);
                Ok(2 * key)
            };
            assert_eq!(*recent.get_or_make(key, make).unwrap(), 2 * key);
        }
        assert_eq!(made[CAPACITY..], [99, 1]);
    }
}
