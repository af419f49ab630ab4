//! Weighing the samples of a hardware counter.

use bytemuck::{Pod, Zeroable};

/// The kernel's `bpf_perf_event_value`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CounterReading {
    pub count: u64,
    pub enabled_ns: u64,
    /// It is less than the time enabled if the event has had to take turns with others on the processor's counters.
    pub running_ns: u64,
}

impl CounterReading {
    /// The events since an earlier reading, with an estimate for the time in which the counter served other events.
    #[inline(always)]
    pub fn events_since(&self, earlier: &Self) -> u64 {
        const FRACTION_BITS: u32 = 10;
        // A CPU that comes online again gets a new event.
        if self.count < earlier.count || self.running_ns <= earlier.running_ns {
            return self.count.checked_sub(earlier.count).unwrap_or(self.count);
        }
        let enabled_ns = self.enabled_ns.saturating_sub(earlier.enabled_ns);
        let ratio = (enabled_ns << FRACTION_BITS) / (self.running_ns - earlier.running_ns).max(1);
        (self.count - earlier.count).wrapping_mul(ratio.max(1 << FRACTION_BITS)) >> FRACTION_BITS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_takes_turns_is_scaled_to_the_whole_time() {
        let reading = |count, enabled_ns, running_ns| CounterReading { count, enabled_ns, running_ns };
        let earlier = reading(5000, 1000, 1000);
        assert_eq!(reading(8000, 2000, 2000).events_since(&earlier), 3000);
        assert_eq!(reading(8000, 5000, 2000).events_since(&earlier), 12_000);
        assert_eq!(reading(70, 10, 10).events_since(&earlier), 70, "a new event");
    }
}
