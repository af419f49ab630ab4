//! One process's resident memory, by the stack that made it so.

use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use profiler_common::memory::{MemoryRecord, Span, change};
use profiler_common::record::ImageKey;
use profiler_common::unwind::Stop;
use profiler_profiles::timeline::Tick;

use super::extents::{Extents, part_of};
use crate::pipeline::stack::{MemoryKind, Stack, UnwoundSample};

/// A stack, with the time of its sample. The names of generated code depend on that.
pub type Owner = (Rc<Stack>, u64);

pub struct ProcessMemory {
    /// `None` until a record has told it.
    pub image: Option<ImageKey>,
    pub extents: Extents<Owner>,
    /// What the memory is that no sample stands for.
    rest: MemoryKind,
    /// The kernel's first count. Memory without a sample beyond that has come later.
    first_bytes: Option<u64>,
    /// The time of its fork or `exec`, or 0 if that was not seen.
    pub started_ns: u64,
    /// A sample without frames, which gives that memory its labels. `None` until the process is known to be in scope.
    pub identity: Option<UnwoundSample>,
    pub awaits_verdict: bool,
    /// The kernel's latest count.
    pub anonymous_bytes: u64,
    /// From then on, a page that it copies is one that it had already, and keeps its owner.
    pub has_forked: bool,
    /// When it last took memory or gave some back.
    pub active_ns: u64,
    heap_end: u64,
}

impl ProcessMemory {
    pub fn new(rest: MemoryKind) -> Self {
        Self {
            image: None,
            extents: Extents::default(),
            rest,
            first_bytes: None,
            started_ns: 0,
            identity: None,
            awaits_verdict: false,
            anonymous_bytes: 0,
            has_forked: false,
            active_ns: 0,
            heap_end: 0,
        }
    }

    pub fn start(&mut self, rest: MemoryKind, time_ns: u64) {
        *self = Self { started_ns: time_ns, ..Self::new(rest) };
    }

    pub fn set_anonymous_bytes(&mut self, bytes: u64) {
        self.anonymous_bytes = bytes;
        self.first_bytes.get_or_insert(bytes);
    }

    pub fn apply(&mut self, record: &MemoryRecord) {
        self.set_anonymous_bytes(record.anonymous_bytes);
        self.active_ns = record.time_ns;
        self.extents.move_to(Span { start: record.heap_end, end: self.heap_end }, Span::default());
        self.heap_end = record.heap_end;
        if record.change == change::MOVED {
            self.extents.move_to(record.addresses, record.destination);
        }
    }

    pub fn add(&mut self, record: &MemoryRecord, weight: u64, owner: Owner) {
        match record.change {
            change::POPULATED => self.extents.fill(record.addresses, weight, &owner),
            change::COPIED if self.has_forked => {}
            _ => self.extents.replace(record.addresses, weight, owner),
        }
    }

    pub fn identify(&mut self, sample: &UnwoundSample, awaits_verdict: bool) {
        let task = sample.stack.task.clone();
        let stack = Stack { event: sample.stack.event, task, stop: Stop::Entry, frames: Vec::new() };
        self.identity = Some(UnwoundSample { stack, key: None, was_copied: false, ..*sample });
        self.awaits_verdict = awaits_verdict;
    }

    /// One sample of this event for each stack. Their weights add up to the kernel's count.
    pub fn in_use(&self, event: u8) -> Vec<UnwoundSample> {
        let Some(identity) = &self.identity else { return Vec::new() };
        let mut sums = IndexMap::<_, (&Owner, u64), RandomState>::default();
        for (owner, weight) in self.extents.weights() {
            sums.entry(Rc::as_ptr(&owner.0)).or_insert((owner, 0)).1 += weight;
        }
        // The samples can overshoot by chance, or since the kernel has reclaimed pages without a system call.
        let sampled = sums.values().map(|&(_, weight)| weight).sum::<u64>().max(self.anonymous_bytes).max(1);
        let sample = |stack: &Stack, time_ns, weight| UnwoundSample {
            stack: Stack { event, ..stack.clone() },
            tick: Tick { time_ns, weight, ..identity.tick },
            ..*identity
        };
        let (mut samples, mut weights, mut given) = (Vec::new(), 0, 0);
        for ((stack, time_ns), weight) in sums.into_values() {
            // Scaling the running sum loses no byte to rounding.
            weights += weight;
            let scaled = part_of(weights, self.anonymous_bytes, sampled);
            samples.push(sample(stack, *time_ns, scaled - given));
            given = scaled;
        }
        let rest = self.anonymous_bytes - given;
        let earlier = rest.min(self.first_bytes.unwrap_or(0));
        for (kind, weight) in [(self.rest, earlier), (MemoryKind::Unsampled, rest - earlier)] {
            let mut sample = sample(&identity.stack, identity.tick.time_ns, weight);
            sample.stack.task.memory = Some(kind);
            samples.push(sample);
        }
        samples.retain(|sample| sample.tick.weight > 0);
        samples
    }
}
