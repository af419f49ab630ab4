//! What a recording says about itself. Files keep these facts as comments: see `formats::comments`.

use std::fmt;
use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

/// A sum keeps at most this many entries in each list.
const MAX_ENTRIES: usize = 1000;
const MAX_CGROUPS: usize = 10_000;

/// A list has one entry in a recording, and each distinct entry in a sum of recordings. A count is `None` if the
/// profile does not state it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    pub hosts: Vec<String>,
    /// The releases of Linux.
    pub kernels: Vec<String>,
    /// The events that `perf script` text was read for.
    pub events: Vec<String>,
    pub rates: Vec<Rate>,
    /// How many CPUs were sampled.
    pub cpus: Vec<u64>,
    /// Every tick of the sampling clock, whatever became of it.
    pub ticks: Option<u64>,
    /// The samples that were taken and are not in the profile.
    pub lost: Option<u64>,
    /// The samples whose stacks lack their roots.
    pub truncated: Option<u64>,
    pub late_ticks: Option<u64>,
    /// The time in which CPUs could not be sampled.
    pub stalled_ns: Option<u64>,
    /// How many profiles it is the sum of.
    pub merged: Option<u64>,
    pub cgroups: Vec<CgroupLoad>,
    /// What was profiled, in words.
    pub scopes: Vec<String>,
    /// Sentences for the reader, such as why the profile is nearly empty.
    pub remarks: Vec<String>,
    /// Any other comments, as they came.
    pub other: Vec<String>,
}

/// How much a cgroup was held back during a profile. A figure that the kernel does not keep is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CgroupLoad {
    /// As in the `cgroup` label.
    pub path: String,
    /// The periods of its CPU limit that have passed.
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_ns: u64,
    /// The time in which some of its tasks waited for a CPU.
    pub pressure_some_ns: u64,
    /// The time in which all of them did.
    pub pressure_full_ns: u64,
}

/// Samples a second. It is rounded as it is shown, so two rates that look the same are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    millihertz: u64,
}

impl Notes {
    /// Only the rates, which say what a count of samples is worth.
    pub(super) fn only_rates(self) -> Self {
        Self { rates: self.rates, ..Self::default() }
    }

    /// Adds to a sum that began empty, and so has its cgroups sorted by path.
    pub(super) fn add(&mut self, more: Self) {
        add_distinct(&mut self.hosts, more.hosts);
        add_distinct(&mut self.kernels, more.kernels);
        add_distinct(&mut self.events, more.events);
        add_distinct(&mut self.rates, more.rates);
        add_distinct(&mut self.cpus, more.cpus);
        add_distinct(&mut self.scopes, more.scopes);
        add_distinct(&mut self.remarks, more.remarks);
        add_distinct(&mut self.other, more.other);
        for (sum, count) in [
            (&mut self.ticks, more.ticks),
            (&mut self.lost, more.lost),
            (&mut self.truncated, more.truncated),
            (&mut self.late_ticks, more.late_ticks),
            (&mut self.stalled_ns, more.stalled_ns),
            (&mut self.merged, more.merged),
        ] {
            if let Some(count) = count {
                *sum = Some(count.saturating_add(sum.unwrap_or(0)));
            }
        }
        for load in more.cgroups {
            match self.cgroups.binary_search_by(|known| known.path.cmp(&load.path)) {
                Ok(index) => self.cgroups[index].add(&load),
                Err(index) if self.cgroups.len() < MAX_CGROUPS => self.cgroups.insert(index, load),
                Err(_) => {}
            }
        }
    }
}

fn add_distinct<T: Hash + Eq>(list: &mut Vec<T>, more: Vec<T>) {
    let all: IndexSet<_, RandomState> = list.drain(..).chain(more).collect();
    list.extend(all.into_iter().take(MAX_ENTRIES));
}

impl CgroupLoad {
    fn add(&mut self, more: &Self) {
        self.periods = self.periods.saturating_add(more.periods);
        self.throttled_periods = self.throttled_periods.saturating_add(more.throttled_periods);
        self.throttled_ns = self.throttled_ns.saturating_add(more.throttled_ns);
        self.pressure_some_ns = self.pressure_some_ns.saturating_add(more.pressure_some_ns);
        self.pressure_full_ns = self.pressure_full_ns.saturating_add(more.pressure_full_ns);
    }
}

impl Rate {
    pub fn from_hertz(hertz: f64) -> Self {
        let hertz = if hertz < 1.0 { hertz } else { hertz.round() };
        Self { millihertz: (hertz * 1000.0).round() as u64 }
    }

    pub(super) fn period_ns(self) -> Option<u64> {
        1_000_000_000_000_u64.checked_div(self.millihertz)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.millihertz {
            slow @ ..1000 => write!(out, "0.{slow:03} Hz"),
            fast => write!(out, "{} Hz", fast / 1000),
        }
    }
}
