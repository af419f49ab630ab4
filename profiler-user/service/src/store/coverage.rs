//! Which windows a query went over, and the length of time that its sums stand for.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use profiler_profiles::ValueType;
use profiler_support::clock::MILLISECOND_NS;
use serde::Serialize;

use super::budget::{QueryBudget, Reservation};

/// What a list of windows' times takes for each.
pub(super) const TIME_BYTES: usize = size_of::<Range<i64>>();
const MAX_SAMPLE_TYPES: usize = 64;
/// More windows than this cannot be told apart on a timeline.
const MAX_EDGED_WINDOWS: usize = 2000;

#[derive(Default, Serialize)]
pub struct Coverage {
    pub measure: ValueType,
    /// All that any window in the range has.
    pub sample_types: Vec<ValueType>,
    pub windows: u64,
    /// The windows that were passed over because they lack the sample type.
    pub lacking: u64,
    /// What a sum must be divided by to give its rate.
    pub duration_ns: i64,
    pub from_ms: i64,
    pub to_ms: i64,
    pub damaged: u64,
    pub warnings: Vec<String>,
    /// The times that have a window, in order.
    #[serde(skip)]
    pub(super) covered: Vec<Range<i64>>,
    /// Where windows start and end, in order. Empty if there are too many.
    #[serde(skip)]
    pub(super) edges_ns: Vec<i64>,
}

impl Coverage {
    pub(super) fn add_sample_types<'a>(&mut self, more: impl Iterator<Item = &'a ValueType>) {
        for kind in more {
            if !self.sample_types.contains(kind) && self.sample_types.len() < MAX_SAMPLE_TYPES {
                self.sample_types.push(kind.clone());
            }
        }
    }

    /// Fails if there are windows, and none has the sample type that was asked for.
    pub fn check_sample_type(&self) -> Result<()> {
        let names: Vec<_> = self.sample_types.iter().map(ValueType::to_string).collect();
        ensure!(
            self.windows > 0 || self.lacking == 0,
            "no profile has that sample type, only {}",
            names.join(", ")
        );
        Ok(())
    }
}

/// The times of the windows so far, by source and host.
pub(super) struct Recorded {
    hosts: BTreeMap<(usize, String), Host>,
    windows: usize,
    memory: Reservation,
}

#[derive(Default)]
struct Host {
    times: Vec<Range<i64>>,
    /// Whether the filters keep any of its samples.
    passes: bool,
}

impl Recorded {
    pub fn within(budget: &QueryBudget) -> Self {
        Self { hosts: BTreeMap::new(), windows: 0, memory: budget.reserve_nothing() }
    }

    /// `time` is `None` for more samples of a window that has been added.
    pub fn add(
        &mut self,
        (source, name): (usize, &str),
        time: Option<Range<i64>>,
        passes: bool,
    ) -> Result<()> {
        let host = self.hosts.entry((source, name.into())).or_default();
        host.times.extend(time);
        host.passes |= passes;
        self.windows += 1;
        Ok(self.memory.resize(self.windows * TIME_BYTES)?)
    }

    /// Fills in the windows and their times. A host that the filters leave out adds no time, unless all are left out.
    pub fn finish(mut self, range: &Range<i64>, coverage: Coverage) -> Coverage {
        if self.hosts.values().any(|host| host.passes) {
            self.hosts.retain(|_, host| host.passes);
        }
        let (mut times, mut longest_host) = (Vec::new(), 0);
        for host in self.hosts.into_values() {
            times.extend_from_slice(&host.times);
            longest_host = longest_host.max(joined(host.times).iter().map(|it| it.end - it.start).sum());
        }
        let (windows, mut edges_ns) = (times.len(), Vec::new());
        if windows <= MAX_EDGED_WINDOWS {
            edges_ns.extend(times.iter().flat_map(|time| [time.start, time.end]));
            edges_ns.sort_unstable();
            edges_ns.dedup();
        }
        let covered = joined(times);
        // Hosts end their windows at different moments. What sticks out of the range at either end is time that only
        // some of them cover, and would lower the rate of the others.
        let inside =
            covered.iter().map(|it| it.end.min(range.end).saturating_sub(it.start.max(range.start)).max(0));
        Coverage {
            windows: windows as u64,
            duration_ns: longest_host.max(inside.sum()),
            from_ms: covered.first().map_or(0, |time| time.start / MILLISECOND_NS),
            to_ms: covered.last().map_or(0, |time| time.end / MILLISECOND_NS),
            covered,
            edges_ns,
            ..coverage
        }
    }
}

/// The same times, in order and without overlaps.
pub(super) fn joined(mut times: Vec<Range<i64>>) -> Vec<Range<i64>> {
    times.sort_unstable_by_key(|time| time.start);
    times.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    times
}
