//! The flags of every command that reads profiles.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use profiler_profiles::{Glob, Label};
use profiler_service::store::ALL_TIME;

use crate::cli::exit::WrongUsage;
use crate::cli::values;

const READING: &str = "Reading";

#[derive(Args, Clone, Default)]
pub struct ReadArguments {
    /// Remove a function's frames (GLOB), a binary's (lib:GLOB), or a process's samples (comm:GLOB); repeatable
    #[arg(long, value_name = "PATTERN", value_parser = values::blocklist_pattern, help_heading = READING)]
    pub blocklist: Vec<String>,
    /// Read --blocklist patterns, one a line; repeatable
    #[arg(long, value_name = "FILE", help_heading = READING)]
    pub blocklist_file: Vec<PathBuf>,
    /// Keep the samples with this label; VALUE may be a glob. All keys must match, and any value of one key
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = condition, help_heading = READING)]
    pub conditions: Vec<(String, String)>,
    /// Use this sample type, such as samples or alloc_space; by default, the last
    #[arg(long, value_name = "NAME", help_heading = READING)]
    pub sample_type: Option<String>,
    /// Multiply every value: 0.5, 1/3, -1
    #[arg(long, value_name = "RATIO", value_parser = ratio, allow_hyphen_values = true, help_heading = READING)]
    pub scale: Option<f64>,
    /// Leave out windows that ended before this: 15m (ago), 14:30, 2026-03-01 14:30, RFC 3339 or Unix seconds
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true, help_heading = READING)]
    pub since: Option<i64>,
    /// Leave out windows that began after this
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true, help_heading = READING)]
    pub until: Option<i64>,
    /// The rate at which profiles without a period were taken, such as folded text
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency, help_heading = READING)]
    pub freq: Option<u32>,
    /// The event to read from perf script text; by default, the first
    #[arg(long, value_name = "NAME", help_heading = READING)]
    pub event: Option<String>,
    /// One more folder with debug files, to name frames by; repeatable
    #[arg(long, value_name = "DIR", help_heading = READING)]
    pub debug_dir: Vec<PathBuf>,
}

impl ReadArguments {
    /// In Unix nanoseconds.
    pub fn range(&self) -> Result<Range<i64>> {
        let range = self.since.unwrap_or(ALL_TIME.start)..self.until.unwrap_or(ALL_TIME.end);
        ensure!(!range.is_empty(), WrongUsage("--since must be earlier than --until".into()));
        Ok(range)
    }

    /// Whether stacks or values change, beyond the choice of samples, windows and sample type.
    pub fn reshapes(&self) -> bool {
        self.blocks() || self.scale.is_some()
    }

    /// Whether there is a blocklist.
    pub fn blocks(&self) -> bool {
        !self.blocklist.is_empty() || !self.blocklist_file.is_empty()
    }

    /// Whether `--where` has this key.
    pub fn filters_by(&self, key: &str) -> bool {
        self.conditions.iter().any(|(own, _)| own == key)
    }

    /// Whether a sample with these labels meets `--where`. A label that is absent counts as empty.
    pub fn passes(&self, labels: &[Label]) -> bool {
        let holds = |(key, wanted): &(String, String)| {
            let mut values =
                labels.iter().filter(|label| label.key == *key).map(|label| label.value.text()).peekable();
            let matches =
                |value: &str| value == wanted || Glob::new(wanted).is_ok_and(|glob| glob.matches(value));
            values.peek().is_none() && wanted.is_empty() || values.any(|value| matches(&value))
        };
        let with_key = |key| self.conditions.iter().filter(move |(other, _)| other == key);
        self.conditions.iter().all(|(key, _)| with_key(key).any(holds))
    }
}

fn condition(text: &str) -> Result<(String, String)> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).context("expected KEY=VALUE")?;
    ensure!(!key.ends_with('!'), "expected KEY=VALUE; to leave out a process, use --blocklist comm:NAME");
    Ok((key.into(), value.into()))
}

fn ratio(text: &str) -> Result<f64> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let ratio = above.parse::<f64>().ok().zip(below.parse::<f64>().ok()).map(|(above, below)| above / below);
    ratio.filter(|ratio| ratio.is_normal()).context("expected a number other than 0, such as 0.5 or 1/3")
}

fn moment(text: &str) -> Result<i64> {
    let time = moment_before(text.trim(), &ZonedDateTime::now());
    time.and_then(|time| time.as_nanosecond().try_into().ok())
        .context("expected a time such as 15m, 14:30, '2026-03-01 14:30' or 2026-03-01T14:30:00Z")
}

/// A time without a zone is local, and a time of day is the latest such.
fn moment_before(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    /// A bare number from this on is a Unix time.
    const EARLIEST_UNIX_TIME: f64 = 1e8;
    if let Ok(seconds) = text.parse::<f64>()
        && (seconds >= EARLIEST_UNIX_TIME || seconds == 0.0)
    {
        let exact = text.parse::<i64>().map(|whole| i128::from(whole) * 1_000_000_000);
        return Timestamp::from_nanosecond(exact.unwrap_or((seconds * 1e9) as i128)).ok();
    }
    let length = text.trim_start_matches("now").trim_start_matches('-').trim_end_matches("ago").trim();
    // A short bare number is seconds ago, but 20260301 is a date, and 260301 may be meant as one.
    let is_like_date = text.len() >= 6 && text.bytes().all(|byte| byte.is_ascii_digit());
    if !is_like_date && let Ok(length) = values::duration(length) {
        return now.timestamp().checked_sub(length).ok();
    }
    let (text, zone) =
        text.strip_suffix(" UTC").map_or((text, now.time_zone().clone()), |text| (text, TimeZone::UTC));
    let zoned = |time: DateTime| time.to_zoned_datetime(zone.clone()).ok().map(|time| time.timestamp());
    let today = now.with_time_zone(zone.clone()).date();
    match text {
        "now" => Some(now.timestamp()),
        "today" => zoned(today.into()),
        "yesterday" => zoned(today.yesterday().ok()?.into()),
        _ if let Ok(time) = text.parse::<Timestamp>() => Some(time),
        _ if let Ok(time) = text.parse::<DateTime>() => zoned(time),
        _ => {
            let time: Time = format!("{}{text}", if text.find(':')? == 1 { "0" } else { "" }).parse().ok()?;
            let on_today = zoned(today.to_datetime(time)).filter(|&time| time <= now.timestamp());
            on_today.or_else(|| zoned(today.yesterday().ok()?.to_datetime(time)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_people_write_them() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = "2026-03-01T12:00:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(zone);
        for (text, expected) in [
            ("now", "2026-03-01T12:00:00Z"),
            ("15m", "2026-03-01T11:45:00Z"),
            ("-1h", "2026-03-01T11:00:00Z"),
            ("2d ago", "2026-02-27T12:00:00Z"),
            ("9:30", "2026-03-01T07:30:00Z"),
            ("23:30:05", "2026-02-28T21:30:05Z"),
            ("2026-02-01", "2026-01-31T22:00:00Z"),
            ("20260201", "2026-01-31T22:00:00Z"),
            ("3600", "2026-03-01T11:00:00Z"),
            ("2026-02-01 10:00", "2026-02-01T08:00:00Z"),
            ("2026-02-01 10:00:00 UTC", "2026-02-01T10:00:00Z"),
            ("2026-02-01T10:00:00-01:00", "2026-02-01T11:00:00Z"),
            ("1709210096", "2024-02-29T12:34:56Z"),
        ] {
            assert_eq!(
                moment_before(text, &now).map(|time| time.to_string()).as_deref(),
                Some(expected),
                "{text}"
            );
        }
        assert_eq!(
            ["", "soon", "01/02/2026", "25:00", "inf", "20261325", "260201"]
                .map(|text| moment_before(text, &now)),
            [None; 7]
        );
    }

    #[test]
    fn every_key_must_match_and_any_of_its_values() {
        let passes = |conditions: &[&str]| {
            let conditions = conditions.iter().map(|text| condition(text).unwrap()).collect();
            let labels = [Label::text("comm", "web"), Label::text("pid", "7")];
            ReadArguments { conditions, ..ReadArguments::default() }.passes(&labels)
        };
        assert!(passes(&["comm=db", "comm=w*", "pid=7", "unit="]));
        assert!(!passes(&["comm=web", "pid=8"]) && !passes(&["unit=*"]) && !passes(&["comm="]));
    }
}
