//! How much of the memory limit goes to queries, and how the allocator should treat what they free.

use profiler_capture::process::Hierarchy;
use profiler_service::store::QueryBudget;

/// A recording needs the rest of its limit itself.
const PARTS_IN_A_RECORDING: u64 = 4;
/// For the program, its threads and its connections.
const READERS_OWN_BYTES: u64 = 16 << 20;

pub fn budget_in_recording(memory_limit: Option<u64>) -> QueryBudget {
    let budget = QueryBudget::new(memory_limit.map(|limit| limit / PARTS_IN_A_RECORDING));
    if budget.is_tight() {
        return_freed_memory();
    }
    budget
}

/// For `serve` and `history`, which go by their cgroup's limit.
pub fn budget_of_reader() -> QueryBudget {
    // Reservations are estimates, and the allocator has waste of its own.
    let share = |limit: u64| limit.saturating_sub(READERS_OWN_BYTES).max(limit / 2) / 3 * 2;
    let budget = QueryBudget::new(Hierarchy::own_memory_limit().map(share));
    if budget.is_tight() {
        return_freed_memory();
    } else {
        keep_freed_memory();
    }
    budget
}

/// A query frees its buffers after each index. glibc would hand them to the kernel each time, which costs a quarter
/// of the query. A recording does not do this, since it must stay small.
fn keep_freed_memory() {
    set_malloc_thresholds(4 << 20, 32 << 20);
}

/// Left alone, glibc raises its thresholds after a large block is freed, and each arena then keeps up to 64 MiB.
fn return_freed_memory() {
    set_malloc_thresholds(128 << 10, 128 << 10);
}

fn set_malloc_thresholds(mmap_bytes: i32, trim_bytes: i32) {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, mmap_bytes), (libc::M_TRIM_THRESHOLD, trim_bytes)] {
        // SAFETY: has no preconditions.
        unsafe { libc::mallopt(setting, bytes) };
    }
}
