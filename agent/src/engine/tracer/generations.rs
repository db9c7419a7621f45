//! A map that forgets what has not been used lately.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// An entry stays until two turns have passed without its use.
pub struct Generations<K, V> {
    young: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
}

impl<K, V> Default for Generations<K, V> {
    fn default() -> Self {
        Generations { young: FxHashMap::default(), old: FxHashMap::default() }
    }
}

impl<K: Hash + Eq + Copy, V> Generations<K, V> {
    /// Adds an entry.
    pub fn insert(&mut self, key: K, value: V) {
        self.young.insert(key, value);
    }

    /// Uses an entry.
    pub fn get(&mut self, key: K) -> Option<&V> {
        if !self.young.contains_key(&key) {
            self.young.insert(key, self.old.remove(&key)?);
        }
        self.young.get(&key)
    }

    /// Looks at an entry, which does not count as its use.
    pub fn peek(&self, key: K) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    /// How many entries have been used since the last turn.
    pub fn young_count(&self) -> usize {
        self.young.len()
    }

    /// Forgets the entries that have not been used since the turn before.
    pub fn turn(&mut self) {
        self.old = std::mem::take(&mut self.young);
    }
}
