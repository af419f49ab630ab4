//! How long a cgroup has been throttled, and has waited for a CPU.

use std::fs;
use std::path::PathBuf;

use profiler_profiles::CgroupLoad;

use super::Hierarchy;

/// Since the cgroup was made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CgroupCounters {
    periods: u64,
    throttled_periods: u64,
    throttled_ns: u64,
    pressure_some_ns: u64,
    pressure_full_ns: u64,
}

impl CgroupCounters {
    /// `None` if it is gone, or not mounted where we can see it.
    pub fn read(hierarchy: &Hierarchy, path: &str) -> Option<Self> {
        let read = |folder: Option<PathBuf>, name| fs::read_to_string(folder?.join(name)).ok();
        let stat = read(hierarchy.folder(path), "cpu.stat")?;
        let stat = read(hierarchy.legacy_cpu_folder(path), "cpu.stat").unwrap_or(stat);
        Some(Self::parse(&stat, &read(hierarchy.folder(path), "cpu.pressure").unwrap_or_default()))
    }

    fn parse(stat: &str, pressure: &str) -> Self {
        let last_number = |text: &str, key| {
            let rest = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))?;
            rest.rsplit('=').next()?.parse::<u64>().ok()
        };
        let from_microseconds = |text, key| last_number(text, key).unwrap_or(0).saturating_mul(1000);
        Self {
            periods: last_number(stat, "nr_periods").unwrap_or(0),
            throttled_periods: last_number(stat, "nr_throttled").unwrap_or(0),
            throttled_ns: last_number(stat, "throttled_time")
                .unwrap_or(from_microseconds(stat, "throttled_usec")),
            pressure_some_ns: from_microseconds(pressure, "some"),
            pressure_full_ns: from_microseconds(pressure, "full"),
        }
    }

    pub fn has_limit(&self) -> bool {
        self.periods > 0
    }

    pub fn load_since(&self, earlier: &Self, path: &str) -> CgroupLoad {
        CgroupLoad {
            path: path.into(),
            periods: self.periods.saturating_sub(earlier.periods),
            throttled_periods: self.throttled_periods.saturating_sub(earlier.throttled_periods),
            throttled_ns: self.throttled_ns.saturating_sub(earlier.throttled_ns),
            pressure_some_ns: self.pressure_some_ns.saturating_sub(earlier.pressure_some_ns),
            pressure_full_ns: self.pressure_full_ns.saturating_sub(earlier.pressure_full_ns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_read_as_nanoseconds() {
        let pressure = "some avg10=1.50 avg60=0.00 avg300=0.00 total=9\nfull avg10=0.00 total=4\n";
        let v2 =
            CgroupCounters::parse("usage_usec 1\nnr_periods 5\nnr_throttled 2\nthrottled_usec 7\n", pressure);
        assert_eq!(
            v2,
            CgroupCounters::parse("nr_periods 5\nnr_throttled 2\nthrottled_time 7000\n", pressure)
        );
        let load = v2.load_since(&CgroupCounters::parse("nr_periods 1\n", ""), "/a");
        assert_eq!((load.periods, load.throttled_periods, load.throttled_ns), (4, 2, 7000));
        assert_eq!((load.pressure_some_ns, load.pressure_full_ns), (9000, 4000));
    }
}
