//! The events that the BPF programs sample, and the account of what became of each occurrence.

use bytemuck::{Pod, Zeroable};

/// It is part of a sample's record and of its key, so the samples of two events are never summed.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A tick of the CPU clock, which weighs the nanoseconds since the one before.
    CpuClock,
}

impl Event {
    /// In the order of their numbers.
    pub const ALL: &[Self] = &[Self::CpuClock];
    pub const COUNT: usize = Self::ALL.len();
}

/// What the kernel did with one occurrence of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was sent through the ring, or added to a count.
    Taken,
    Idle,
    OutOfScope,
    LostRingFull,
}

/// One event's occurrences on one CPU. `seen` is counted apart from the outcomes, so that tests can compare them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Account {
    pub seen: u64,
    pub taken: u64,
    pub idle: u64,
    pub out_of_scope: u64,
    pub lost_ring_full: u64,
}

impl Account {
    #[inline(always)]
    pub fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Taken => self.taken += 1,
            Outcome::Idle => self.idle += 1,
            Outcome::OutOfScope => self.out_of_scope += 1,
            Outcome::LostRingFull => self.lost_ring_full += 1,
        }
    }
}
