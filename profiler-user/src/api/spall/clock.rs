//! Where timestamps come from.

use std::time::Duration;

use profiler_support::clock::{SECOND_NS, monotonic_ns};
use rustix::time::{ClockId, clock_gettime};

/// The source of a [`Context`](super::Context)'s timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// `CLOCK_MONOTONIC`, in nanoseconds. Only spans on this clock line up with the profiler's samples.
    #[default]
    Monotonic,
    /// `CLOCK_MONOTONIC_RAW`, in nanoseconds. NTP does not adjust its rate.
    Raw,
    /// The processor's time-stamp counter (on arm64, its virtual counter), which is the cheapest to read.
    Cycles,
}

impl Clock {
    #[inline]
    pub(super) fn now(self) -> u64 {
        match self {
            Self::Monotonic => monotonic_ns(),
            Self::Raw => {
                let time = clock_gettime(ClockId::MonotonicRaw);
                time.tv_sec as u64 * SECOND_NS + time.tv_nsec as u64
            }
            Self::Cycles => profiler_support::arch::cycles(),
        }
    }

    /// The nanoseconds in one tick.
    pub(super) fn calibrate(self) -> f64 {
        // The thread may lose its CPU between two readings, so the closest of several counts.
        let both = || {
            let readings = (0..8).map(|_| (self.now(), Self::Raw.now(), self.now()));
            let closest = readings.min_by_key(|(before, _, after)| after.wrapping_sub(*before));
            closest.map_or((0, 0), |(before, time_ns, after)| (before.midpoint(after), time_ns))
        };
        if self != Self::Cycles {
            return 1.0;
        }
        let start = both();
        std::thread::sleep(Duration::from_millis(20));
        let end = both();
        (end.1 - start.1) as f64 / end.0.wrapping_sub(start.0) as f64
    }
}
