//! `profiler history`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use profiler_profiles::formats::quantity::{grouped, quantity};
use profiler_profiles::{Glob, Symbol, ValueType};
use profiler_service::store::{Point, Selection};
use profiler_support::clock::SECOND_NS;

use super::inputs::Inputs;
use super::reading::ReadArguments;
use super::table::{Cell, Column, Table, TableArguments};

const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_WIDTH: usize = 60;
const BAR_WIDTH: f64 = 16.0;

#[derive(Args)]
pub struct HistoryArguments {
    /// Stores, profiles in any format, or folders of them
    #[arg(value_name = "DIR", required = true)]
    paths: Vec<PathBuf>,
    /// The functions with this name (GLOB), or those of a binary (lib:GLOB); repeatable
    #[arg(long, value_name = "PATTERN", required = true, value_parser = Pattern::parse)]
    function: Vec<Pattern>,
    #[command(flatten)]
    table: TableArguments,
    #[command(flatten)]
    reading: ReadArguments,
}

#[derive(Clone)]
struct Pattern {
    text: String,
    is_binary: bool,
    glob: Glob,
}

impl Pattern {
    /// As in a blocklist, a prefix counts only when no second colon follows.
    fn parse(text: &str) -> Result<Self> {
        let (is_binary, name) = match text.split_once(':').filter(|(_, name)| !name.starts_with(':')) {
            Some((prefix @ ("fn" | "lib"), name)) => (prefix == "lib", name),
            _ => (false, text),
        };
        Ok(Self { text: text.into(), is_binary, glob: Glob::new(name)? })
    }

    fn matches(&self, symbol: Symbol) -> bool {
        symbol.is_function()
            && if self.is_binary { self.glob.matches(symbol.binary) } else { symbol.is_named_by(&self.glob) }
    }
}

pub fn run(arguments: &HistoryArguments) -> Result<()> {
    let (inputs, patterns) = (Inputs::open(&arguments.paths, &arguments.reading)?, &arguments.function);
    let matches = |symbol: Symbol| patterns.iter().any(|pattern| pattern.matches(symbol));
    let mut selection = Selection::default();
    if inputs.has_stores {
        // A service may have been started again with other sample types.
        selection.sample_type = inputs.archive.newest(&selection.deadline).sample_type;
    }
    let (points, coverage) = inputs.archive.history(&selection, matches)?;
    coverage.check_sample_type()?;
    if coverage.lacking > 0 {
        let (name, windows) = (&coverage.measure.name, coverage.lacking + coverage.windows);
        log::warn!(
            "{} of {windows} windows lack the sample type '{name}' and are left out; --sample-type chooses another",
            coverage.lacking
        );
    }
    let is_timed = arguments.reading.since.or(arguments.reading.until).is_some();
    ensure!(!points.is_empty() || coverage.damaged == 0, "no window could be read");
    ensure!(!points.is_empty() || !is_timed, "no window is from the time between --since and --until");
    ensure!(!points.is_empty(), "the store has no windows yet");
    inputs.warn_of_unmatched();
    if points.iter().all(|point| point.total == 0) {
        let texts: Vec<_> = patterns.iter().map(|pattern| pattern.text.as_str()).collect();
        let within = if arguments.reading.conditions.is_empty() { "" } else { " that --where keeps" };
        log::warn!(
            "'{}' is in no sample{within}; a pattern covers the whole name, as in '*parse*'",
            texts.join("', '")
        );
    }
    table(&points, &coverage.measure).print(arguments.table.format)
}

fn table(points: &[Point], kind: &ValueType) -> Table {
    let is_time = kind.unit == "nanoseconds";
    let has_hosts = points.iter().any(|point| point.host != points[0].host);
    let [own_key, total_key] = if is_time { ["self_ns", "total_ns"] } else { ["self", "total"] };
    let rate_title = match is_time {
        true if kind.is_cpu() => "Cores",
        true => "Threads",
        false => "",
    };
    let mut table = Table::new(vec![
        Column::text("start", "Start"),
        Column::number("start_ns", ""),
        Column::number("duration_ns", ""),
        Column::text("host", if has_hosts { "Host" } else { "" }),
        Column::number(own_key, "Self"),
        Column::number(total_key, "Total"),
        Column::number("", rate_title),
        Column::text("", " "),
    ]);
    // A short last window must not look like a drop.
    let has_lengths = !kind.is_level() && points.iter().all(|point| point.duration_ns > 0);
    let rate = |point: &Point| point.total as f64 / if has_lengths { point.duration_ns as f64 } else { 1.0 };
    let rates: Vec<_> = points.iter().map(rate).collect();
    let (highest, zone) = (rates.iter().copied().fold(f64::MIN_POSITIVE, f64::max), TimeZone::system());
    let is_brief = has_lengths && points.iter().all(|point| point.duration_ns < SECOND_NS as i64);
    let clock = if is_brief { "%F %T%.3f" } else { "%F %T" };
    for (point, rate) in points.iter().zip(&rates) {
        let start = Timestamp::from_nanosecond(point.start_ns.into()).unwrap_or_default();
        let amount = |value| Cell::new(value, if value == 0 { "0".into() } else { quantity(value, kind) });
        table.rows.push(vec![
            Cell::new(format!("{start:.3}"), zone.to_datetime(start).strftime(clock).to_string()),
            Cell::new(point.start_ns, ""),
            Cell::new(point.duration_ns, ""),
            Cell::text(&point.host),
            amount(point.own),
            amount(point.total),
            Cell::text(&if has_lengths { format!("{rate:.2}") } else { String::new() }),
            Cell::text(&"█".repeat((rate / highest * BAR_WIDTH).ceil() as usize)),
        ]);
    }
    let sum = |part: fn(&Point) -> i64| quantity(points.iter().map(part).fold(0, i64::saturating_add), kind);
    let (own, total, count) = (sum(|point| point.own), sum(|point| point.total), points.len());
    let windows = format!("{} window{}", grouped(count as i64), if count == 1 { "" } else { "s" });
    let sums = if kind.is_level() { windows } else { format!("{own} self and {total} total, in {windows}") };
    table.below = vec![sparkline(&rates), sums];
    table
}

/// Where a character stands for several values, it shows the highest.
fn sparkline(values: &[f64]) -> String {
    let highest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let top = highest(values).max(f64::MIN_POSITIVE);
    let parts = values.chunks(values.len().div_ceil(SPARKLINE_WIDTH).max(1));
    parts.map(|part| SPARKS[(highest(part) / top * (SPARKS.len() - 1) as f64).round() as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_keeps_its_peaks() {
        assert_eq!([sparkline(&[0.0, 3.0, 7.0, -1.0]), sparkline(&[0.0; 2])], ["▁▄█▁", "▁▁"]);
        let mut day = vec![0.0; 8640];
        day[8639] = 1.0;
        assert_eq!(sparkline(&day), "▁".repeat(59) + "█");
    }
}
