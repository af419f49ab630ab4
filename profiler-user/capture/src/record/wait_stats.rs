//! The account of a recording's waits: what became of each, and how much of their time has a stack.

use profiler_common::unwind::Stop;
use profiler_common::wait::WaitKind;
use serde_json::{Value, json};

use crate::pipeline::{AggregatedStack, WaitTotals};

/// The times are in nanoseconds, and are those of the profile.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitStats {
    pub off_cpu_ns: u64,
    pub runnable_ns: u64,
    pub truncated_ns: u64,
    /// In waits of a length of which none was sampled, and in new threads' waits for their first turn.
    pub without_stack_ns: u64,
    /// Left out by the blocklist.
    pub blocked_ns: u64,
    /// Timed by the kernel, but not in the profile, since the ring was full or its thread never became known.
    pub lost_ns: u64,
    /// The stacks that were read from the memory of a waiting thread.
    pub read_while_waiting: u64,
}

impl WaitStats {
    pub(super) fn add_stack(&mut self, stack: &AggregatedStack, kind: WaitKind, weight_ns: u64) {
        self.off_cpu_ns += weight_ns;
        if kind == WaitKind::Runnable {
            self.runnable_ns += weight_ns;
        }
        if stack.frames.is_empty() && stack.stop != Stop::ProfileFull {
            self.without_stack_ns += weight_ns;
        } else if stack.stop.truncates() {
            self.truncated_ns += weight_ns;
        }
    }

    pub(super) fn add(&mut self, next: &Self) {
        self.off_cpu_ns += next.off_cpu_ns;
        self.runnable_ns += next.runnable_ns;
        self.truncated_ns += next.truncated_ns;
        self.without_stack_ns += next.without_stack_ns;
        self.blocked_ns += next.blocked_ns;
        self.lost_ns += next.lost_ns;
        self.read_while_waiting += next.read_while_waiting;
    }

    pub fn whole_ns(&self) -> u64 {
        self.off_cpu_ns - self.truncated_ns - self.without_stack_ns
    }

    pub(super) fn to_json(self, kernel: &WaitTotals) -> Value {
        json!({
            "seen": kernel.seen,
            "sampled": kernel.sampled,
            "not_sampled": kernel.skipped,
            "out_of_scope": kernel.out_of_scope,
            "lost": kernel.lost(),
            "lost_by_reason": {
                "ring_full": kernel.lost_ring_full,
                "too_many_threads": kernel.lost_table_full,
                "skipped_by_kernel": kernel.skipped_by_kernel(),
            },
            "lost_ends": kernel.lost_ends,
            "read_while_waiting": self.read_while_waiting,
            "off_cpu_ns": self.off_cpu_ns,
            "runnable_ns": self.runnable_ns,
            "whole_ns": self.whole_ns(),
            "truncated_ns": self.truncated_ns,
            "without_stack_ns": self.without_stack_ns,
            "blocked_ns": self.blocked_ns,
            "lost_ns": self.lost_ns,
        })
    }
}
