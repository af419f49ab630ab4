//! Of a series' profiles with the same millisecond, Pyroscope shows only one. So each gets its own.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use profiler_profiles::{Label, LabelValue, Profile};
use profiler_support::clock::MILLISECOND_NS;

use super::is_of_thread;

/// Even in the short window that ends a recording, this many processes of a series keep their pids.
const MIN_PROCESSES: usize = 100;

pub struct Timestamps {
    /// For each label set.
    series: Vec<usize>,
    /// For each series, the first millisecond of the window that has no profile.
    free: Vec<i64>,
}

impl Timestamps {
    pub fn new(series: Vec<usize>) -> Self {
        Self { free: vec![0; series.len()], series }
    }

    /// How many milliseconds late the next profile with this label set is dated: `earliest` or more.
    pub fn take(&mut self, label_set: u32, earliest: i64) -> i64 {
        let free = &mut self.free[self.series[label_set as usize]];
        let delay = earliest.max(*free);
        *free = delay + 1;
        delay
    }
}

/// The series of each label set, where every process has a profile. Pyroscope drops an attribute that is a
/// number, so the processes of one program share a series.
///
/// Their dates must not reach the next window. So those beyond half of the window's milliseconds, in this
/// `order`, lose their pids and share a profile.
pub fn series_of_processes(window: &mut Profile, order: &[usize]) -> Vec<usize> {
    let room = MIN_PROCESSES.max((window.metadata.duration_ns.max(0) / MILLISECOND_NS / 2) as usize);
    let is_number = |label: &Label| matches!(label.value, LabelValue::Number { .. });
    let mut all = IndexMap::<Vec<Label>, HashSet<Label>, RandomState>::default();
    let mut series = vec![0; order.len()];
    for &set in order {
        let labels = &mut window.label_sets[set];
        let entry =
            all.entry(labels.iter().filter(|it| !is_number(it) && !is_of_thread(it)).cloned().collect());
        series[set] = entry.index();
        let pids = entry.or_default();
        if pids.len() < room {
            pids.extend(labels.iter().find(|label| is_number(label)).cloned());
        } else {
            labels.retain(|label| !is_number(label) || pids.contains(label));
        }
    }
    series
}
