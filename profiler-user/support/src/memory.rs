//! This process's own memory.

/// 0 if it cannot be read.
pub fn resident_bytes() -> u64 {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages: u64 = statm.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
    pages * rustix::param::page_size() as u64
}

/// The allocator keeps what was freed, unless it is told to give it back.
pub fn release_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps this program's own code, most of which only the start has needed. What runs again comes back from the page cache.
pub fn release_own_code() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let bytes = end.addr() - start.addr();
    // SAFETY: the linker puts only code and constants there, and they read the same afterwards.
    unsafe {
        libc::madvise(
            start.cast_mut().cast(),
            bytes - bytes % rustix::param::page_size(),
            libc::MADV_DONTNEED,
        )
    };
}

/// Makes the allocator keep large freed blocks for reuse, which is faster.
pub fn keep_freed_memory() {
    set_malloc_thresholds(4 << 20, 32 << 20);
}

/// Left alone, glibc raises its thresholds after a large block is freed, and each arena then keeps up to 64 MiB.
pub fn return_freed_memory_early() {
    set_malloc_thresholds(128 << 10, 128 << 10);
}

fn set_malloc_thresholds(mmap_bytes: i32, trim_bytes: i32) {
    #[cfg(target_env = "gnu")]
    set_malloc_options([(libc::M_MMAP_THRESHOLD, mmap_bytes), (libc::M_TRIM_THRESHOLD, trim_bytes)]);
}

/// Must come before a recording's threads start. They work in turns, so with one arena each reuses what the others have
/// freed. glibc's fast bins put off merging such blocks until they have left the CPU's caches, which costs more than it saves.
pub fn tune_for_recording() {
    #[cfg(target_env = "gnu")]
    set_malloc_options([(libc::M_ARENA_MAX, 1), (libc::M_MXFAST, 0)]);
}

#[cfg(target_env = "gnu")]
fn set_malloc_options(options: [(i32, i32); 2]) {
    for (option, value) in options {
        // SAFETY: has no preconditions.
        unsafe { libc::mallopt(option, value) };
    }
}
