//! How long a cgroup has been throttled, and has waited for a CPU.

use std::fs;
use std::path::PathBuf;

use profiler_profiles::CgroupLoad;

use super::Hierarchy;

/// Its load since it was made. `None` if it is gone, or not mounted where we can see it.
pub fn read_load(hierarchy: &Hierarchy, path: &str) -> Option<CgroupLoad> {
    let read = |folder: Option<PathBuf>, name| fs::read_to_string(folder?.join(name)).ok();
    let stat = read(hierarchy.legacy_cpu_folder(path), "cpu.stat")
        .or_else(|| read(hierarchy.folder(path), "cpu.stat"))?;
    Some(parse(path, &stat, &read(hierarchy.folder(path), "cpu.pressure").unwrap_or_default()))
}

fn parse(path: &str, stat: &str, pressure: &str) -> CgroupLoad {
    let last_number = |text: &str, key| {
        let rest = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))?;
        rest.rsplit('=').next()?.parse::<u64>().ok()
    };
    let from_microseconds = |text, key| last_number(text, key).unwrap_or(0).saturating_mul(1000);
    CgroupLoad {
        path: path.into(),
        periods: last_number(stat, "nr_periods").unwrap_or(0),
        throttled_periods: last_number(stat, "nr_throttled").unwrap_or(0),
        throttled_ns: last_number(stat, "throttled_time")
            .unwrap_or(from_microseconds(stat, "throttled_usec")),
        pressure_some_ns: from_microseconds(pressure, "some"),
        pressure_full_ns: from_microseconds(pressure, "full"),
    }
}

pub fn load_between(earlier: &CgroupLoad, later: &CgroupLoad) -> CgroupLoad {
    CgroupLoad {
        path: later.path.clone(),
        periods: later.periods.saturating_sub(earlier.periods),
        throttled_periods: later.throttled_periods.saturating_sub(earlier.throttled_periods),
        throttled_ns: later.throttled_ns.saturating_sub(earlier.throttled_ns),
        pressure_some_ns: later.pressure_some_ns.saturating_sub(earlier.pressure_some_ns),
        pressure_full_ns: later.pressure_full_ns.saturating_sub(earlier.pressure_full_ns),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_read_as_nanoseconds() {
        let pressure = "some avg10=1.50 avg60=0.00 avg300=0.00 total=9\nfull avg10=0.00 total=4\n";
        let v2 = parse("/a", "usage_usec 1\nnr_periods 5\nnr_throttled 2\nthrottled_usec 7\n", pressure);
        assert_eq!(v2, parse("/a", "nr_periods 5\nnr_throttled 2\nthrottled_time 7000\n", pressure));
        let load = load_between(&parse("/a", "nr_periods 1\n", ""), &v2);
        assert_eq!((load.periods, load.throttled_periods, load.throttled_ns), (4, 2, 7000));
        assert_eq!((load.pressure_some_ns, load.pressure_full_ns), (9000, 4000));
    }
}
