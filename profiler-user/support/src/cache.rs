//! The one bounded cache.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::fast::RandomState;
use lru::LruCache;

/// A map that evicts its least recently used entries once they weigh more than its capacity. The newest entry always
/// stays, whatever it weighs.
pub struct Cache<K, V> {
    entries: LruCache<K, V, RandomState>,
    weigh: fn(&K, &V) -> usize,
    weight: usize,
    capacity: usize,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    /// Holds at most this many entries.
    pub fn new(capacity: usize) -> Self {
        Self::weighted(capacity, |_, _| 1)
    }

    /// `weigh` gives an entry's size in the unit of `capacity`, and must always give it the same one.
    pub fn weighted(capacity: usize, weigh: fn(&K, &V) -> usize) -> Self {
        Self { entries: LruCache::unbounded_with_hasher(RandomState::default()), weigh, weight: 0, capacity }
    }

    /// Counts as a use of the entry.
    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key)
    }

    /// Does not count as a use of the entry.
    pub fn peek<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.peek(key)
    }

    pub fn insert(&mut self, key: K, value: V) -> &V {
        if let Some(replaced) = self.entries.pop(&key) {
            self.weight -= (self.weigh)(&key, &replaced);
        }
        self.weight += (self.weigh)(&key, &value);
        while self.weight > self.capacity
            && let Some((old_key, old_value)) = self.entries.pop_lru()
        {
            self.weight -= (self.weigh)(&old_key, &old_value);
        }
        self.entries.get_or_insert(key, || value)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &V {
        if self.entries.contains(&key) {
            self.entries.get_or_insert(key, make)
        } else {
            self.insert(key, make())
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.iter().map(|(_, value)| value)
    }

    /// Looks at every key.
    pub fn remove_if(&mut self, is_removed: impl Fn(&K) -> bool)
    where
        K: Clone,
    {
        let keys: Vec<_> =
            self.entries.iter().map(|(key, _)| key).filter(|key| is_removed(key)).cloned().collect();
        for (key, value) in keys.iter().filter_map(|key| self.entries.pop_entry(key)) {
            self.weight -= (self.weigh)(&key, &value);
        }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.weight = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_go_until_the_rest_fit() {
        let mut cache = Cache::weighted(10, |_, weight: &usize| *weight);
        let keys = |cache: &Cache<char, usize>| cache.entries.iter().map(|(key, _)| key).collect::<String>();
        for key in ['a', 'b', 'c'] {
            cache.insert(key, 3);
        }
        assert_eq!(cache.get_or_insert_with('a', || 99), &3);
        cache.insert('d', 4);
        assert_eq!(keys(&cache), "dac");
        cache.insert('d', 11);
        assert_eq!((keys(&cache), cache.weight), ("d".into(), 11));
    }

    #[test]
    fn what_is_removed_makes_room() {
        let mut cache = Cache::weighted(10, |_, weight: &usize| *weight);
        for key in ['a', 'b', 'c'] {
            cache.insert(key, 3);
        }
        cache.remove_if(|&key| key != 'a');
        cache.insert('d', 7);
        assert_eq!(['a', 'b', 'c', 'd'].map(|key| cache.peek(&key).is_some()), [true, false, false, true]);
    }
}
