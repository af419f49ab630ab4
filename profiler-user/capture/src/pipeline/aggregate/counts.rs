//! Adding the kernel's counts to their stacks. A key's frames come through the ring and its count through a map, so
//! either may arrive first.

use foldhash::HashMap;
use profiler_common::counts::MAX_COUNT_KEYS;
use profiler_common::record::{Count, StackKey};
use profiler_support::clock::SECOND_NS;

use super::aggregator::Aggregator;

/// A key's frames and its count are each kept for this many drains, for the other to come.
const DRAINS_KEPT: u64 = 3;

/// A sample that began this long before a drain has surely counted in the map that was drained.
const LONGEST_SAMPLE_NS: u64 = SECOND_NS / 2;

/// The kernel counts only under the first keys after each drain. This leaves room for the samples that are late.
const MAX_KEYS_PER_DRAIN: usize = 4 * MAX_COUNT_KEYS as usize;

#[derive(Default)]
pub struct KernelCounts {
    keys: HashMap<StackKey, KnownKey>,
    keys_since_drain: usize,
    /// Counts that came before their frames, each with its drain.
    early: Vec<(StackKey, Count, u64)>,
    drains: u64,
}

/// As of the key's latest sample.
struct KnownKey {
    /// Its index in the aggregator. `None` if it has turned out to be out of scope.
    stack: Option<usize>,
    drain: u64,
    time_ns: u64,
}

impl KernelCounts {
    pub fn note_key(&mut self, key: StackKey, stack: Option<usize>, time_ns: u64) {
        if self.keys_since_drain < MAX_KEYS_PER_DRAIN
            && self.keys.insert(key, KnownKey { stack, drain: self.drains, time_ns }).is_none()
        {
            self.keys_since_drain += 1;
        }
    }

    pub fn add_drain(&mut self, counts: Vec<(StackKey, Count)>, stacks: &mut Aggregator) {
        (self.drains, self.keys_since_drain) = (self.drains + 1, 0);
        self.early.extend(counts.into_iter().map(|(key, count)| (key, count, self.drains)));
        self.settle(stacks);
        self.keys.retain(|_, known| self.drains - known.drain < DRAINS_KEPT);
    }

    /// Adds the counts whose frames have come, and gives up on those that have waited too long.
    pub fn settle(&mut self, stacks: &mut Aggregator) {
        self.early.retain(|(key, count, drain)| {
            match self.keys.get(key) {
                Some(KnownKey { stack: Some(stack), .. }) => stacks.count(*stack, *count),
                Some(_) => stacks.out_of_scope += count.samples,
                None if self.drains - drain < DRAINS_KEPT => return true,
                None => stacks.unresolved += count.samples,
            }
            false
        });
    }

    /// After a cut, the kernel goes on counting under the keys whose frames it has sent since its last drain.
    pub fn carry_over(&mut self, earlier: &Aggregator, next: &mut Aggregator, cut_ns: u64) {
        self.keys.retain(|_, known| {
            let Some(index) = &mut known.stack else { return true };
            if known.time_ns + LONGEST_SAMPLE_NS > cut_ns
                && let Some(stack) = earlier.stack(*index)
            {
                *index = next.index_of(&stack);
                return true;
            }
            false
        });
    }
}
