//! How long a profile's samples are on a timeline.

use profiler_support::clock::SECOND_NS;

use crate::profile::{Profile, Sample};

#[derive(Clone, Copy)]
pub struct Ruler {
    /// Whether the first value is a number of samples.
    pub is_counted: bool,
    /// Whether the last value is in nanoseconds.
    pub weighs_time: bool,
    /// The time between two samples of a busy thread.
    pub period_ns: Option<u64>,
    /// Of one count, where nothing is weighed in time.
    pub drawn_ns: u64,
}

impl Ruler {
    pub fn new(profile: &Profile) -> Self {
        let metadata = &profile.metadata;
        let has_time = metadata.period_type.as_ref().is_some_and(|kind| kind.unit == "nanoseconds");
        let stated = u64::try_from(metadata.period).ok().filter(|&period| has_time && period > 0);
        let from_rate =
            || SECOND_NS.checked_div(metadata.notes("rate").next()?.strip_suffix(" Hz")?.parse().ok()?);
        let mut ruler = Self {
            is_counted: metadata.sample_types.first().is_some_and(|kind| kind.name == "samples"),
            weighs_time: metadata.sample_types.last().is_some_and(|kind| kind.unit == "nanoseconds"),
            period_ns: stated.or_else(from_rate).filter(|&period| period > 0),
            drawn_ns: 1,
        };
        let counts = profile.samples.iter().map(|sample| ruler.count_and_weight(sample).0);
        // Counts that large are cycles or bytes, and at a millisecond each they would not fit.
        if counts.fold(0, u64::saturating_add) < 1 << 30 {
            ruler.drawn_ns = ruler.period_ns.unwrap_or(1_000_000);
        }
        ruler
    }

    /// What a difference has lost cannot be drawn, and counts as nothing.
    pub fn count_and_weight(&self, sample: &Sample) -> (u64, u64) {
        let [first, weight] = [sample.values.first(), sample.values.last()]
            .map(|value| value.map_or(0, |&it| it.max(0) as u64));
        match (self.is_counted, self.weighs_time) {
            (true, true) => (first.max(weight.min(1)), weight),
            (true, false) => (first, weight),
            (false, true) => (weight.min(1), weight),
            (false, false) => (weight, weight),
        }
    }

    pub fn length_ns(&self, tick: &super::Tick, count: u64) -> u64 {
        if self.weighs_time { tick.weight } else { count.saturating_mul(self.drawn_ns) }
    }
}
