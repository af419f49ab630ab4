//! How long a profile's samples are on a timeline.

use super::ticks::Tick;
use crate::profile::{Profile, Sample};

#[derive(Clone, Copy)]
pub struct TimeScale {
    count_column: Option<usize>,
    weight_column: Option<usize>,
    /// Whether the profile counts its samples.
    pub is_counted: bool,
    /// Whether the default sample type is in nanoseconds.
    pub weighs_time: bool,
    /// Whether that time is not only CPU time, so that it may hold waits.
    pub weighs_waits: bool,
    /// The time between two samples of a busy thread.
    pub period_ns: Option<u64>,
    /// The length that one count is drawn with, if the weights are not time.
    pub drawn_ns: u64,
}

impl TimeScale {
    pub fn new(profile: &Profile) -> Self {
        let metadata = &profile.metadata;
        let has_time = metadata.period_type.as_ref().is_some_and(|kind| kind.unit == "nanoseconds");
        let stated = u64::try_from(metadata.period).ok().filter(|&period| has_time && period > 0);
        let from_rate = || metadata.notes.rates.first()?.period_ns();
        let time = metadata.default_type().filter(|kind| kind.unit == "nanoseconds");
        let mut time_scale = Self {
            count_column: metadata.count_column(),
            weight_column: metadata.default_column(),
            is_counted: metadata.count_column().is_some(),
            weighs_time: time.is_some(),
            weighs_waits: time.is_some_and(|kind| !kind.is_cpu()),
            period_ns: stated.or_else(from_rate).filter(|&period| period > 0),
            drawn_ns: 1,
        };
        let counts = profile.samples.iter().map(|sample| time_scale.count_and_weight(sample).0);
        // Counts that large are cycles or bytes, and at a millisecond each they would not fit.
        if counts.fold(0, u64::saturating_add) < 1 << 30 {
            time_scale.drawn_ns = time_scale.period_ns.unwrap_or(1_000_000);
        }
        time_scale
    }

    /// What a difference has lost cannot be drawn, and counts as nothing.
    pub fn count_and_weight(&self, sample: &Sample) -> (u64, u64) {
        let [count, weight] =
            [self.count_column, self.weight_column].map(|it| sample.value(it).max(0) as u64);
        match (self.is_counted, self.weighs_time) {
            (true, true) => (count.max(weight.min(1)), weight),
            (true, false) => (count, weight),
            (false, true) => (weight.min(1), weight),
            (false, false) => (weight, weight),
        }
    }

    pub fn length_ns(&self, tick: &Tick, count: u64) -> u64 {
        if self.weighs_time { tick.weight } else { count.saturating_mul(self.drawn_ns) }
    }
}
