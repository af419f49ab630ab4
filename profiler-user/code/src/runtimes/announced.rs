//! The functions that a runtime's BPF program has described.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_common::runtime::CodeId;
use profiler_support::clock::SECOND_NS;

/// The kernel is made to forget this often, or at this size, which shows the functions that still run.
const GENERATION_NS: u64 = 120 * SECOND_NS;
const MAX_BYTES: usize = 8 << 20;

/// It cannot be a cache that evicts by itself, since the kernel describes each function only once.
pub struct Announced<T> {
    current: HashMap<CodeId, Arc<T>>,
    /// Kept for the samples that are still on their way.
    previous: HashMap<CodeId, Arc<T>>,
    /// A server's workers all run the same functions.
    distinct: HashSet<Arc<T>>,
    bytes: usize,
    generation_began_ns: u64,
}

impl<T> Default for Announced<T> {
    fn default() -> Self {
        let (current, previous, distinct) = Default::default();
        Self { current, previous, distinct, bytes: 0, generation_began_ns: 0 }
    }
}

impl<T: Hash + Eq> Announced<T> {
    pub fn insert(&mut self, id: CodeId, function: T, bytes: usize) {
        let function = self.distinct.get(&function).cloned().unwrap_or_else(|| {
            let function = Arc::new(function);
            self.bytes += bytes;
            self.distinct.insert(function.clone());
            function
        });
        self.bytes += 32;
        self.current.insert(id, function);
    }

    pub fn get(&self, id: CodeId) -> Option<&T> {
        self.current.get(&id).or_else(|| self.previous.get(&id)).map(Arc::as_ref)
    }

    /// Returns true if the kernel must describe every function again.
    pub fn forget_unused(&mut self, now_ns: u64) -> bool {
        if self.bytes <= MAX_BYTES && now_ns <= self.generation_began_ns + GENERATION_NS {
            return false;
        }
        self.previous = std::mem::take(&mut self.current);
        (self.distinct, self.bytes, self.generation_began_ns) = (HashSet::default(), 0, now_ns);
        !self.previous.is_empty()
    }
}
