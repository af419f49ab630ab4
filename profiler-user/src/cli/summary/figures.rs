//! Numbers as the summary writes them.

use std::time::Duration;

use profiler_capture::record::share;
use profiler_profiles::formats::quantity::grouped;

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * share(part, whole))
}

pub fn count(number: u64) -> String {
    grouped(number.try_into().unwrap_or(i64::MAX))
}

pub fn seconds(time: Duration) -> String {
    match time.as_secs_f64() {
        short if short < 0.9995 => format!("{:.0} ms", short * 1000.0),
        long => format!("{long:.1} s"),
    }
}

pub fn shortened(name: &str, room: usize) -> String {
    if name.chars().count() <= room {
        name.into()
    } else {
        name.chars().take(room - 1).chain(['…']).collect()
    }
}
