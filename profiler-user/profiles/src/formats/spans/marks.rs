//! A span that comes from samples has its binary's name for arguments. In an outermost one a mark comes first, so that
//! the file reads back as samples.

use crate::profile::timeline::TimeScale;

/// The length of a sample and a space follow it.
pub const CPU_MARK: &str = "period_ns=";
/// The same where the samples are of wall time.
pub const WALL_MARK: &str = "wall_period_ns=";
/// The same where samples took no known time, and the length is only how they are drawn.
pub const COUNT_MARK: &str = "drawn_ns=";

pub fn mark_for(scale: TimeScale) -> String {
    match scale.period_ns {
        _ if !scale.weighs_time => format!("{COUNT_MARK}{} ", scale.drawn_ns),
        Some(period_ns) if scale.weighs_waits => format!("{WALL_MARK}{period_ns} "),
        Some(period_ns) => format!("{CPU_MARK}{period_ns} "),
        None => String::new(),
    }
}

/// The mark with its space, which may be empty, and the rest of a span's arguments.
pub fn split_mark(arguments: &str) -> (&str, &str) {
    let is_marked = [CPU_MARK, WALL_MARK, COUNT_MARK].iter().any(|mark| arguments.starts_with(mark));
    arguments.split_at(arguments.find(' ').filter(|_| is_marked).map_or(0, |at| at + 1))
}
