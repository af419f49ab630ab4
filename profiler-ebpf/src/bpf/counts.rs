//! Counting a sample under its stack's key. A hash map would cost several cache misses, where this costs one.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use profiler_common::counts::{CountBucket, bucket_index, count_state};
use profiler_common::cpu::CpuState;
use profiler_common::record::{Count, StackKey};

use super::helpers::Shared;
use super::maps::setting;

/// User space gives it its size.
#[btf_map]
static COUNTS: Array<CountBucket, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

/// Adds to the key's count. If it has none, `send` must send the sample with its frames, so that no count lacks them.
/// Returns false if that fails.
#[inline(always)]
pub fn add(state: &mut CpuState, key: StackKey, count: Count, send: impl FnOnce() -> bool) -> bool {
    // SAFETY: a field of a map value.
    let state = unsafe { Shared::new(&raw mut state.count_state) };
    let half = state.fetch_add(count_state::USER) & count_state::HALF;
    let bucket = COUNTS.get_ptr_mut(bucket_index(key, half, setting!(count_buckets)));
    let is_taken = bucket.is_some_and(|bucket| {
        let slots = [Slot::of(bucket, 0), Slot::of(bucket, 1)];
        if slots[0].add(key, count) || slots[1].add(key, count) {
            return true;
        }
        let is_sent = send();
        if is_sent && !slots[0].claim(key) {
            slots[1].claim(key);
        }
        is_sent
    });
    state.fetch_add(count_state::USER.wrapping_neg());
    is_taken
}

struct Slot {
    task: Shared,
    frames: Shared,
    samples: Shared,
    weight: Shared,
}

impl Slot {
    #[inline(always)]
    fn of(bucket: *mut CountBucket, index: usize) -> Self {
        // SAFETY: fields of a map value.
        unsafe {
            let slot = &raw mut (*bucket)[index];
            Self {
                task: Shared::new(&raw mut (*slot).key.task),
                frames: Shared::new(&raw mut (*slot).key.frames),
                samples: Shared::new(&raw mut (*slot).count.samples),
                weight: Shared::new(&raw mut (*slot).count.weight),
            }
        }
    }

    #[inline(always)]
    fn add(&self, key: StackKey, count: Count) -> bool {
        let holds_key = self.frames.get() == key.frames && self.task.get() == key.task;
        if holds_key {
            self.samples.add(count.samples);
            self.weight.add(count.weight);
        }
        holds_key
    }

    /// Returns false if the slot is taken.
    #[inline(always)]
    fn claim(&self, key: StackKey) -> bool {
        let is_ours = self.frames.replace_if(0, key.frames) == 0;
        if is_ours {
            self.task.set(key.task);
        }
        is_ours
    }
}
