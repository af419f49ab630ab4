//! When a runtime wrote entries that carry no time of their own.

use profiler_support::clock;

use crate::binary::Stamp;

/// What can be said about when some entries were written, on `CLOCK_MONOTONIC`.
#[derive(Clone, Copy)]
pub struct WriteTime {
    /// When they were not there yet.
    pub after_ns: u64,
    /// The last write came between these two.
    pub last_write_after_ns: u64,
    pub before_ns: u64,
}

impl WriteTime {
    /// For what a file with this stamp holds now. It was looked at before at `checked_ns`.
    pub fn of(stamp: Stamp, checked_ns: u64) -> Self {
        let now_ns = clock::monotonic_ns();
        let modified_ns = clock::to_monotonic(stamp.modified_ns);
        let lag_ns = clock::file_time_lag_ns();
        if modified_ns + lag_ns < checked_ns || modified_ns > now_ns {
            return Self { after_ns: checked_ns, last_write_after_ns: checked_ns, before_ns: now_ns };
        }
        let before_ns = now_ns.min(modified_ns + lag_ns);
        Self { after_ns: checked_ns, last_write_after_ns: modified_ns.max(checked_ns), before_ns }
    }
}
