//! Choosing which occurrences of a frequent event get a stack, and how much each of those weighs.

use bytemuck::{Pod, Zeroable};

use crate::hash::mix;

const SECOND_NS: u64 = 1_000_000_000;

/// How dense the samples are. The intervals are in the unit of the event, such as pages.
#[derive(Clone, Copy)]
pub struct Density {
    pub samples_a_second: u64,
    pub least_interval: u64,
    pub most_interval: u64,
}

/// One CPU's way to its next sample. The weights add up to all that was counted, but for the last interval.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Countdown {
    counted: u64,
    /// It is drawn around the interval, so that no program can run in step with it. 0 until it is drawn.
    threshold: u64,
    interval: u64,
    /// About the sum of the last second's weights.
    recent: u64,
    paced_ns: u64,
    draws: u64,
}

impl Countdown {
    /// Returns the weight of this occurrence's sample, or 0 if it gets none.
    #[inline(always)]
    pub fn count(&mut self, amount: u64) -> u64 {
        if amount >= self.interval {
            return amount;
        }
        if self.threshold == 0 {
            self.draws = self.draws.wrapping_add(1);
            self.threshold = self.interval / 2 + 1 + mix(self.paced_ns, self.draws) % self.interval.max(1);
        }
        self.counted = self.counted.wrapping_add(amount);
        if self.counted < self.threshold {
            return 0;
        }
        self.counted -= self.threshold;
        core::mem::take(&mut self.threshold)
    }

    /// Is told of each sample that is taken, and fits the interval to their rate.
    #[inline(always)]
    pub fn pace(&mut self, now_ns: u64, weight: u64, density: Density) {
        let passed_ns = now_ns.wrapping_sub(self.paced_ns).min(SECOND_NS);
        let forgotten = self.recent.wrapping_mul(passed_ns) / SECOND_NS;
        self.recent = self.recent.wrapping_sub(forgotten).wrapping_add(weight);
        if forgotten != 0 || passed_ns == SECOND_NS {
            self.paced_ns = now_ns;
        }
        let interval = self.recent / density.samples_a_second.max(1);
        self.interval = interval.min(density.most_interval).max(density.least_interval);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DENSITY: Density = Density { samples_a_second: 500, least_interval: 1, most_interval: 512 };

    /// The weights and the number of samples of each kind of occurrence, which come in turn.
    fn sample<const KINDS: usize>(amounts: [u64; KINDS], rounds: u64, gap_ns: u64) -> [(u64, u64); KINDS] {
        let (mut countdown, mut sums, mut now_ns) = (Countdown::zeroed(), [(0, 0); KINDS], SECOND_NS);
        for kind in (0..rounds).flat_map(|_| 0..KINDS) {
            now_ns += gap_ns;
            let weight = countdown.count(amounts[kind]);
            if weight != 0 {
                countdown.pace(now_ns, weight, DENSITY);
                sums[kind] = (sums[kind].0 + weight, sums[kind].1 + 1);
            }
        }
        sums
    }

    #[test]
    fn rare_occurrences_are_all_sampled() {
        assert_eq!(sample([1], 3000, SECOND_NS / 400), [(3000, 3000)]);
    }

    #[test]
    fn frequent_ones_keep_their_total_within_the_rate() {
        let [(weight, samples)] = sample([1], 1_000_000, SECOND_NS / 50_000);
        assert!((999_800..=1_000_000).contains(&weight), "{weight}");
        assert!((10_000..13_000).contains(&samples), "{samples} in 20 s");
    }

    #[test]
    fn each_kind_gets_its_share_whatever_its_size() {
        const ROUNDS: u64 = 400_000;
        let amounts = [1, 1, 16, 512];
        let sums = sample(amounts, ROUNDS, 1000);
        for ((weight, _), amount) in sums.into_iter().zip(amounts) {
            assert!(weight.abs_diff(amount * ROUNDS) < amount * ROUNDS / 8, "{sums:?}");
        }
        assert_eq!(sums[3], (512 * ROUNDS, ROUNDS), "the large ones are exact");
    }
}
