//! How much memory a recording may use: its resident pages and its BPF maps.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

use profiler_support::memory::{release_freed_memory, resident_bytes};

/// The rest is for what grows between two looks.
const USABLE_SHARE: f64 = 0.85;

pub struct Budget {
    limit: Option<u64>,
    map_bytes: AtomicU64,
    warnings: [Once; 3],
}

/// What is given up near the limit, in this order.
#[derive(Clone, Copy)]
pub enum Degradation {
    Caches,
    Dwarf,
    NewStacks,
}

impl Budget {
    pub fn new(limit: Option<u64>, map_bytes: u64) -> Self {
        limit.inspect(|limit| log::debug!("the memory limit is {} MiB", limit >> 20));
        log::debug!("the BPF maps take {} KiB", map_bytes >> 10);
        Self { limit, map_bytes: map_bytes.into(), warnings: [const { Once::new() }; 3] }
    }

    /// A part of the limit, but no more than `most`.
    pub fn part(&self, divisor: u64, most: usize) -> usize {
        self.limit.map_or(most, |limit| most.min((limit / divisor) as usize))
    }

    /// How much more memory may be used now.
    pub fn room(&self) -> u64 {
        let Some(limit) = self.limit else { return u64::MAX };
        let used = resident_bytes() + self.map_bytes.load(Ordering::Relaxed);
        ((USABLE_SHARE * limit as f64) as u64).saturating_sub(used)
    }

    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.room() > bytes
    }

    /// How large a profile may become if whoever gets it makes so many copies. `room` includes what it holds already.
    /// Caches and queries come and go, so they cannot take all of that.
    pub fn max_profile_bytes(&self, room: u64, copies: u64) -> Option<u64> {
        Some(room.max(self.limit? / 6) / (1 + copies))
    }

    /// The BPF maps are gone, and so is most of what the threads held.
    pub fn end_sampling(&self) {
        self.map_bytes.store(0, Ordering::Relaxed);
        release_freed_memory();
    }

    /// Says so the first time.
    pub fn report(&self, degradation: Degradation) {
        let what = match degradation {
            Degradation::Caches => "unwind tables and symbols are evicted, and read again when needed",
            Degradation::Dwarf => "some binaries get no inlined frames and no lines",
            Degradation::NewStacks => "new stacks are counted under their process's name alone",
        };
        let megabytes = self.limit.unwrap_or(0) >> 20;
        self.warnings[degradation as usize]
            .call_once(|| log::warn!("near the memory limit of {megabytes} MiB: {what}"));
    }
}
