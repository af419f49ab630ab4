//! Jitter for the sampling period, so that no program can run in lockstep with it.

use profiler_support::clock::SECOND_NS;

/// A change discards the running period, half a tick on average, so changes are this many ticks apart.
const TICKS_BETWEEN_CHANGES: u64 = 200;
/// These are parts per million. Between two changes, even the smallest offset moves the ticks through a whole period.
const OFFSETS: std::ops::Range<i64> = 5_000..9_000;

pub struct JitteredPeriod {
    nominal_ns: u64,
    /// Each random offset is followed by its opposite, so that the average rate is the one asked for.
    offset: i64,
    changed_ns: u64,
    random: fastrand::Rng,
}

impl JitteredPeriod {
    pub fn new(nominal_ns: u64, seed: u64, now_ns: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        // A shorter period comes first, since a recording's end discards part of one too.
        Self { nominal_ns, offset: -random.i64(OFFSETS), changed_ns: now_ns, random }
    }

    pub fn period_ns(&self) -> u64 {
        self.nominal_ns.wrapping_add_signed(self.nominal_ns as i64 * self.offset / 1_000_000)
    }

    /// Returns whether the period has changed.
    pub fn advance(&mut self, now_ns: u64) -> bool {
        let is_due = now_ns >= self.changed_ns + SECOND_NS.max(TICKS_BETWEEN_CHANGES * self.nominal_ns);
        if is_due {
            self.changed_ns = now_ns;
            self.offset = if self.offset < 0 { -self.offset } else { -self.random.i64(OFFSETS) };
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_keep_their_rate_and_fall_evenly_within_the_nominal_period() {
        const NOMINAL_NS: u64 = 10_000_000;
        for seed in 0..20 {
            let (mut period, mut now_ns, mut quarters) =
                (JitteredPeriod::new(NOMINAL_NS, seed, 0), 0, [0; 4]);
            for _ in 0..8000 {
                now_ns += period.period_ns();
                quarters[(4 * (now_ns % NOMINAL_NS) / NOMINAL_NS) as usize] += 1;
                period.advance(now_ns);
            }
            assert!(now_ns.abs_diff(8000 * NOMINAL_NS) < 4 * NOMINAL_NS, "{now_ns}");
            assert!(quarters.iter().all(|ticks| (1400..2600).contains(ticks)), "{quarters:?}");
        }
    }
}
