//! How far a profile can be trusted, and what would make it better.

use std::time::Duration;

use profiler_capture::record::{Blame, Stats, reason, share};
use profiler_common::unwind::Stop;

use super::figures::{count, percent, seconds};

/// A binary is blamed from this share of the samples on.
const WORTH_BLAMING: f64 = 0.01;
const BLAMED: usize = 3;
const NOTABLE_STALL_NS: u64 = 20_000_000;

pub fn report(stats: &Stats) -> Vec<String> {
    let mut lines = Vec::new();
    if stats.user_stacks() > 0 {
        let whole = percent(stats.stopped_at(Stop::Entry), stats.user_stacks());
        let unnamed = percent(stats.unnamed, stats.recorded);
        lines.push(format!(
            "{whole} of user stacks reach their thread's entry; {unnamed} of self time has no name."
        ));
    }
    lines.extend(
        stats.truncations().map(|(stop, ticks)| format!("  {} truncated: {}", count(ticks), reason(stop).1)),
    );
    if share(stats.unvouched, stats.recorded) >= WORTH_BLAMING {
        let unvouched = count(stats.unvouched);
        lines.push(format!(
            "  {unvouched} with a frame whose code or process was gone before its name was read"
        ));
    }
    let is_notable =
        |blame: &&Blame| share(blame.unnamed.max(blame.truncated), stats.recorded) >= WORTH_BLAMING;
    let mut lacks_debug_files = false;
    for blame in stats.most_blamed().into_iter().filter(is_notable).take(BLAMED) {
        let faults = [(blame.unnamed, "unnamed"), (blame.truncated, "truncated")]
            .into_iter()
            .filter(|&(ticks, _)| ticks > 0);
        let faults: Vec<_> =
            faults.map(|(ticks, fault)| format!("{} {fault}", percent(ticks, stats.recorded))).collect();
        lines.push(format!("  {}: {}", blame.binary, faults.join(", ")));
        lacks_debug_files |= blame.unnamed > 0 && !blame.binary.starts_with('[');
    }
    if lacks_debug_files {
        let fix = debug_file_fix(&std::fs::read_to_string("/etc/os-release").unwrap_or_default());
        lines.push(format!("  For names, {fix}. `profiler symbolize` adds them to a saved profile."));
    }
    lines.extend(stats.hints.iter().map(|hint| format!("  For names of generated code, {hint}.")));
    lines.extend(losses(stats));
    lines
}

fn losses(stats: &Stats) -> Vec<String> {
    let kernel = &stats.kernel;
    let mut lines = Vec::new();
    for (ticks, cause) in [
        (kernel.lost_ring_full, "the profiler fell behind and its buffer was full. Try a lower --freq"),
        (stats.lost_unresolved, "they were not yet resolved when the profile had to be written"),
    ] {
        lines.extend((ticks > 0).then(|| format!("Lost {} samples: {cause}.", count(ticks))));
    }
    if stats.lost_mapping_records > 0 {
        let records = count(stats.lost_mapping_records);
        lines.push(format!(
            "Lost {records} process records in a burst, so short-lived processes may lack frames."
        ));
    }
    if kernel.stalled_ns >= NOTABLE_STALL_NS {
        let [stalled, gap] =
            [kernel.stalled_ns, kernel.max_gap_ns].map(|time| seconds(Duration::from_nanos(time)));
        lines.push(format!(
            "The CPUs could not be sampled for {stalled} in all; the longest gap between ticks was {gap}."
        ));
    }
    lines
}

/// How to get debug files, by a distribution's `ID` in `/etc/os-release`.
const DEBUG_FILE_FIXES: [(&[&str], &str); 6] = [
    (&["ubuntu"], "install each package's -dbgsym, or set DEBUGINFOD_URLS=https://debuginfod.ubuntu.com"),
    (&["debian"], "install each package's -dbgsym, or set DEBUGINFOD_URLS=https://debuginfod.debian.net"),
    (&["fedora", "rhel"], "run `dnf debuginfo-install PACKAGE`, or set DEBUGINFOD_URLS"),
    (&["suse"], "install each package's -debuginfo, or set DEBUGINFOD_URLS=https://debuginfod.opensuse.org"),
    (&["arch"], "set DEBUGINFOD_URLS=https://debuginfod.archlinux.org"),
    (&["alpine"], "install each package's -dbg"),
];

fn debug_file_fix(os_release: &str) -> &'static str {
    let ids =
        os_release.lines().filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
    let mut ids = ids.flat_map(|ids| ids.trim_matches(['"', '\'']).split(' '));
    let known = ids.find_map(|id| DEBUG_FILE_FIXES.iter().find(|(ids, _)| ids.contains(&id)));
    known.map_or("install the debug packages, pass --debug-dir, or set DEBUGINFOD_URLS", |(_, fix)| fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_distribution_gets_its_parents_fix() {
        assert!(
            debug_file_fix("NAME=Mint\nID=linuxmint\nID_LIKE=\"ubuntu debian\"\n").contains("ubuntu.com")
        );
        assert!(debug_file_fix("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n").contains("dnf"));
        assert!(debug_file_fix("").contains("--debug-dir"));
    }
}
