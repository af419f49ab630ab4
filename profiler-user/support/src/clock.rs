//! Ticks and process events are timed on `CLOCK_MONOTONIC`; files and profiles on the wall clock.

use std::sync::LazyLock;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

pub const SECOND_NS: u64 = 1_000_000_000;
pub const MILLISECOND_NS: i64 = 1_000_000;

fn nanoseconds(time: Timespec) -> i64 {
    time.tv_sec * SECOND_NS as i64 + time.tv_nsec
}

/// As the kernel has it, without the offset of a time namespace.
pub fn monotonic_ns() -> u64 {
    static OFFSET_NS: LazyLock<i64> = LazyLock::new(|| namespace_offset_ns().unwrap_or(0));
    let offset_ns = *OFFSET_NS;
    (nanoseconds(clock_gettime(ClockId::Monotonic)) - offset_ns) as u64
}

fn namespace_offset_ns() -> Option<i64> {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let mut parts = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?.split_ascii_whitespace();
    Some(nanoseconds(Timespec { tv_sec: parts.next()?.parse().ok()?, tv_nsec: parts.next()?.parse().ok()? }))
}

pub fn unix_ns() -> i64 {
    nanoseconds(clock_gettime(ClockId::Realtime))
}

/// When the machine booted, on the wall clock.
pub fn boot_unix_ns() -> i64 {
    unix_ns() - uptime_ns()
}

/// It includes the time that the machine was suspended.
pub fn uptime_ns() -> i64 {
    nanoseconds(clock_gettime(ClockId::Boottime))
}

/// 0 for a time before the machine booted.
pub fn to_monotonic(time_unix_ns: i64) -> u64 {
    monotonic_ns().saturating_add_signed(time_unix_ns.saturating_sub(unix_ns()))
}

pub fn to_unix(time_ns: u64) -> i64 {
    unix_ns() - (monotonic_ns() as i64 - time_ns as i64)
}

/// A file's times come from a coarse clock, which is behind by up to this much.
pub fn file_time_lag_ns() -> u64 {
    2 * nanoseconds(clock_getres(ClockId::RealtimeCoarse)) as u64
}
