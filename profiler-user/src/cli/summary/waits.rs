//! The part of a summary that says where threads waited.

use std::time::Duration;

use profiler_capture::record::{Stats, WaitStats};
use profiler_profiles::Profile;
use profiler_profiles::waits::IdleThreads;

use super::figures::{count, percent, seconds, shortened};

const ROWS: usize = 8;
/// The function that waited is often a general one, so its callers are shown too.
const FUNCTIONS_IN_A_ROW: usize = 3;

fn time(nanoseconds: u64) -> String {
    seconds(Duration::from_nanos(nanoseconds))
}

/// `profile` is without its idle threads.
pub fn overview(profile: &Profile, stats: &Stats, waits: &WaitStats, idle: IdleThreads) -> Vec<String> {
    let blocked_ns = (waits.off_cpu_ns - waits.runnable_ns).saturating_sub(idle.value as u64);
    // A service without an output file keeps no samples.
    let total_ns = if profile.samples.is_empty() {
        stats.cpu_ns + waits.runnable_ns + blocked_ns
    } else {
        profile.total() as u64
    };
    let mut lines = vec![format!(
        "Its threads took {}: {} on a CPU, {} waiting for one, and {} blocked.",
        time(total_ns),
        time(stats.cpu_ns),
        time(waits.runnable_ns),
        time(blocked_ns),
    )];
    if idle.threads > 0 {
        let threads = idle.threads_in_words();
        lines.push(format!(
            "Set aside: {} in which {threads} only waited for work. The files have it, and `profiler top --idle` shows it.",
            time(idle.value as u64)
        ));
    }
    lines
}

pub fn longest(profile: &Profile, width: usize) -> Vec<String> {
    if profile.samples.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![String::new(), "Longest waits".into()];
    for wait in profile.longest_waits(FUNCTIONS_IN_A_ROW, ROWS) {
        let (share, length) = (percent(wait.value as u64, profile.total() as u64), time(wait.value as u64));
        let waker = wait.waker.map_or(String::new(), |waker| format!(", woken by {waker}"));
        let kind = format!("  [{}{waker}]", wait.kind.trim_matches(['[', ']']));
        let room = width.saturating_sub(20 + kind.chars().count()).max(30);
        lines.push(format!(
            "  {share:>6}  {length:>8}  {}{kind}",
            shortened(&wait.functions.join(" < "), room)
        ));
    }
    lines
}

pub fn quality(stats: &Stats, waits: &WaitStats) -> Vec<String> {
    let kernel = &stats.kernel.waits;
    let mut lines = vec![format!(
        "{} of the time off the CPU has a whole stack; {} of {} waits were sampled.",
        percent(waits.whole_ns(), waits.off_cpu_ns),
        count(kernel.sampled),
        count(kernel.seen),
    )];
    for (lost, cause) in [
        (kernel.lost_table_full, "waits were not timed: the machine had too many threads in scope"),
        (
            kernel.lost_ends,
            "ends of waits and threads were lost: the profiler fell behind and its buffer was full",
        ),
        (
            kernel.lost() - kernel.lost_table_full.min(kernel.lost()),
            "waits' stacks were lost, but their time is counted",
        ),
    ] {
        lines.extend((lost > 0).then(|| format!("  {} {cause}.", count(lost))));
    }
    if waits.lost_ns > 0 {
        lines.push(format!("  {} of time off the CPU is not in the profile.", time(waits.lost_ns)));
    }
    lines
}
