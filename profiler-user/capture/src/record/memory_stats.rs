//! The account of a recording's memory: what became of each sample, and how many of the bytes have a stack.

use serde_json::{Value, json};

use crate::pipeline::{AggregatedStack, MemoryKind, MemoryTotals};

/// The bytes are those of the profile.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryStats {
    pub allocated_bytes: u64,
    /// The part of those whose stack is truncated.
    pub truncated_bytes: u64,
    /// Left out by the blocklist.
    pub blocked_bytes: u64,
    /// Sampled by the kernel, but not in the profile, since their cgroup never became known.
    pub lost_bytes: u64,
    /// This and its two parts below are levels, as of the recording's end.
    pub in_use_bytes: u64,
    pub before_recording_bytes: u64,
    /// Inherited by a fork, or made resident without a sample.
    pub without_stack_bytes: u64,
}

impl MemoryStats {
    pub(super) fn add_allocated(&mut self, stack: &AggregatedStack, bytes: u64, is_blocked: bool) {
        if is_blocked {
            self.blocked_bytes += bytes;
            return;
        }
        self.allocated_bytes += bytes;
        if stack.stop.truncates() {
            self.truncated_bytes += bytes;
        }
    }

    pub(super) fn add_in_use(&mut self, kind: MemoryKind, bytes: u64) {
        self.in_use_bytes += bytes;
        match kind {
            MemoryKind::BeforeRecording => self.before_recording_bytes += bytes,
            MemoryKind::Inherited | MemoryKind::Unsampled => self.without_stack_bytes += bytes,
            MemoryKind::Touched | MemoryKind::Copied | MemoryKind::Populated => {}
        }
    }

    pub(super) fn add(&mut self, next: &Self) {
        *self = Self {
            allocated_bytes: self.allocated_bytes + next.allocated_bytes,
            truncated_bytes: self.truncated_bytes + next.truncated_bytes,
            blocked_bytes: self.blocked_bytes + next.blocked_bytes,
            lost_bytes: self.lost_bytes + next.lost_bytes,
            ..*next
        };
    }

    pub fn whole_bytes(&self) -> u64 {
        self.allocated_bytes - self.truncated_bytes
    }

    pub(super) fn to_json(self, kernel: &MemoryTotals) -> Value {
        json!({
            "drawn": kernel.drawn,
            "sampled": kernel.sampled,
            "not_anonymous": kernel.not_anonymous,
            "out_of_scope": kernel.out_of_scope,
            "lost": kernel.lost_ring_full,
            "lost_releases": kernel.lost_moves,
            "skipped_calls": kernel.skipped_calls,
            "allocated_bytes": self.allocated_bytes,
            "whole_bytes": self.whole_bytes(),
            "truncated_bytes": self.truncated_bytes,
            "blocked_bytes": self.blocked_bytes,
            "lost_bytes": self.lost_bytes,
            "in_use_bytes": self.in_use_bytes,
            "before_recording_bytes": self.before_recording_bytes,
            "without_stack_bytes": self.without_stack_bytes,
        })
    }
}
