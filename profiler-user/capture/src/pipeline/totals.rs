//! What a live source counts by itself.

/// What became of the ticks of all CPUs, before they reached the pipeline.
#[derive(Clone, Copy, Debug, Default)]
pub struct TickTotals {
    pub ticks: u64,
    /// Those that were passed on to the pipeline.
    pub taken: u64,
    pub idle: u64,
    pub out_of_scope: u64,
    pub lost_ring_full: u64,
    pub late_ticks: u64,
    pub stalled_ns: u64,
    pub max_gap_ns: u64,
    pub ended_wait_ns: u64,
    /// CPU time in scope that had no ticks, which only events on single threads can miss. It is known at the end.
    pub unsampled_ns: u64,
    pub waits: WaitTotals,
    pub memory: MemoryTotals,
}

/// The same for the times that a thread in scope left a CPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitTotals {
    pub seen: u64,
    pub sampled: u64,
    /// Those that were timed, but not drawn for a stack.
    pub skipped: u64,
    /// The thread turned out to have left the scope.
    pub out_of_scope: u64,
    /// The stack was lost, and the wait was only timed.
    pub lost_ring_full: u64,
    /// There was no room for the thread, so the wait was not even timed.
    pub lost_table_full: u64,
    /// The ends of long waits and of threads that found no room in the ring, and the length of those waits.
    pub lost_ends: u64,
    pub lost_ns: u64,
}

/// The same for the page faults and system calls that were drawn for a sample of memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryTotals {
    pub drawn: u64,
    pub sampled: u64,
    /// The pages were a file's, or shared.
    pub not_anonymous: u64,
    pub out_of_scope: u64,
    pub lost_ring_full: u64,
    /// The reports of memory that was moved or given back that found no room in the ring.
    pub lost_moves: u64,
    /// The system calls, of any kind and process, at whose end the kernel did not run our program.
    pub skipped_calls: u64,
}

type Combine = fn(u64, u64) -> u64;

impl TickTotals {
    /// The longest gap is that of the whole recording so far.
    pub fn since(&self, earlier: &Self) -> Self {
        self.combined(earlier, u64::saturating_sub)
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    fn combined(&self, other: &Self, combine: Combine) -> Self {
        Self {
            ticks: combine(self.ticks, other.ticks),
            taken: combine(self.taken, other.taken),
            idle: combine(self.idle, other.idle),
            out_of_scope: combine(self.out_of_scope, other.out_of_scope),
            lost_ring_full: combine(self.lost_ring_full, other.lost_ring_full),
            late_ticks: combine(self.late_ticks, other.late_ticks),
            stalled_ns: combine(self.stalled_ns, other.stalled_ns),
            max_gap_ns: self.max_gap_ns.max(other.max_gap_ns),
            ended_wait_ns: combine(self.ended_wait_ns, other.ended_wait_ns),
            unsampled_ns: combine(self.unsampled_ns, other.unsampled_ns),
            waits: self.waits.combined(&other.waits, combine),
            memory: self.memory.combined(&other.memory, combine),
        }
    }
}

impl MemoryTotals {
    fn combined(&self, other: &Self, combine: Combine) -> Self {
        Self {
            drawn: combine(self.drawn, other.drawn),
            sampled: combine(self.sampled, other.sampled),
            not_anonymous: combine(self.not_anonymous, other.not_anonymous),
            out_of_scope: combine(self.out_of_scope, other.out_of_scope),
            lost_ring_full: combine(self.lost_ring_full, other.lost_ring_full),
            lost_moves: combine(self.lost_moves, other.lost_moves),
            skipped_calls: combine(self.skipped_calls, other.skipped_calls),
        }
    }
}

impl WaitTotals {
    /// The waits that got no stack although they were drawn for one, and those that were not timed.
    pub fn lost(&self) -> u64 {
        self.seen.saturating_sub(self.sampled + self.skipped + self.out_of_scope)
    }

    /// The kernel runs no perf event's program while a map is being changed on that CPU.
    pub fn skipped_by_kernel(&self) -> u64 {
        self.lost().saturating_sub(self.lost_ring_full + self.lost_table_full)
    }

    fn combined(&self, other: &Self, combine: Combine) -> Self {
        Self {
            seen: combine(self.seen, other.seen),
            sampled: combine(self.sampled, other.sampled),
            skipped: combine(self.skipped, other.skipped),
            out_of_scope: combine(self.out_of_scope, other.out_of_scope),
            lost_ring_full: combine(self.lost_ring_full, other.lost_ring_full),
            lost_table_full: combine(self.lost_table_full, other.lost_table_full),
            lost_ends: combine(self.lost_ends, other.lost_ends),
            lost_ns: combine(self.lost_ns, other.lost_ns),
        }
    }
}
