//! The events that the BPF programs sample, and the account of what became of each occurrence.

use bytemuck::{Pod, Zeroable};

/// It is part of a sample's record and of its key, so the samples of two events are never summed.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A tick of the CPU clock, which weighs the nanoseconds since the one before. With `--event`, that event
    /// takes its place.
    CpuClock,
    /// A thread leaves a CPU. Its sample is only a stack, and [`crate::wait`] says how it gets its weight.
    OffCpu,
    /// A page fault has made memory resident. Its sample weighs bytes, like the next one.
    Fault,
    /// A system call has done so.
    Populate,
}

impl Event {
    /// In the order of their numbers.
    pub const ALL: &[Self] = &[Self::CpuClock, Self::OffCpu, Self::Fault, Self::Populate];
    pub const COUNT: usize = Self::ALL.len();
}

/// One event's occurrences on one CPU. `seen` is counted apart from the outcomes, so that tests can compare them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Account {
    pub seen: u64,
    /// Those that were sent through the ring, or added to a count.
    pub taken: u64,
    pub idle: u64,
    pub out_of_scope: u64,
    /// Those that were in scope, but were not drawn for a sample, or whose memory was not anonymous.
    pub skipped: u64,
    pub lost_ring_full: u64,
    /// Those of threads for which the map of threads had no room.
    pub lost_table_full: u64,
}
