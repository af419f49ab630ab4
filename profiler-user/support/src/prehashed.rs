//! A value that is hashed only once, since it is large and is looked up often.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::LazyLock;

use foldhash::fast::RandomState;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

#[derive(Debug, PartialEq, Eq)]
pub struct Prehashed<T> {
    hash: u64,
    value: T,
}

impl<T: Hash> Prehashed<T> {
    pub fn new(value: T) -> Self {
        Self { hash: HASHER.hash_one(&value), value }
    }
}

impl<T> Hash for Prehashed<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

impl<T> Deref for Prehashed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
