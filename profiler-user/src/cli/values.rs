//! Parsers for the values of flags.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::SpanRelativeTo;
use jiff::fmt::friendly::SpanParser;
use profiler_profiles::Blocklist;

pub fn frequency(text: &str) -> Result<u32> {
    text.parse()
        .ok()
        .filter(|&hertz| hertz > 0)
        .context("expected a whole number of ticks a second, such as 99")
}

pub fn pid(text: &str) -> Result<u32> {
    text.trim().parse().ok().filter(|&pid| pid > 0).context("expected a process id")
}

/// A bare number is seconds. Parts add up, as in `1m30s`.
pub fn duration(text: &str) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
    let duration = parse_duration(text).context("expected a time such as 30, 30s, 500ms, 5m or 1h")?;
    ensure!(!duration.is_zero() && duration <= LONGEST, "the time must be above zero and at most ten years");
    Ok(duration)
}

pub fn interval(text: &str) -> Result<Duration> {
    let interval = duration(text)?;
    let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
    ensure!(allowed.contains(&interval), "a window must last from 100ms to 1h");
    Ok(interval)
}

pub const MIN_MEMORY_LIMIT: u64 = 48 << 20;

/// In bytes. `K`, `KiB` and so on are powers of 1024, and `kB` and so on powers of 1000.
pub fn size(text: &str) -> Result<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match unit.split_at_checked(1) {
        _ if matches!(unit, "" | "b") => Some(1.0),
        Some((prefix, ending @ ("" | "i" | "ib" | "b"))) => {
            let base: f64 = if ending == "b" { 1000.0 } else { 1024.0 };
            "kmgt".find(prefix).map(|position| base.powi(position as i32 + 1))
        }
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
    let bytes = bytes.filter(|bytes| (1.0..1e18).contains(bytes));
    Ok(bytes.context("expected a size above zero, such as 500MB, 2GiB or 64M")? as u64)
}

pub fn memory_limit(text: &str) -> Result<u64> {
    let bytes = size(text)?;
    ensure!(bytes >= MIN_MEMORY_LIMIT, "the profiler needs at least {}M", MIN_MEMORY_LIMIT >> 20);
    Ok(bytes)
}

fn parse_duration(text: &str) -> Option<Duration> {
    // jiff takes neither a bare number nor a fraction of a day.
    let (number, unit_seconds) = text.strip_suffix('d').map_or((text, 1.0), |days| (days, 86_400.0));
    if let Ok(number) = number.parse::<f64>() {
        return Duration::try_from_secs_f64(number * unit_seconds).ok();
    }
    // jiff would read 14:30:00 as a length, but for `--since` it is a time of day.
    if text.contains(':') {
        return None;
    }
    let span = SpanParser::new().parse_span(text.trim()).ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

pub fn label(text: &str) -> Result<(String, String)> {
    let parts = text.split_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty());
    let (key, value) = parts.context("expected KEY=VALUE")?;
    ensure!(!key.starts_with("pprof::"), "keys that start with pprof:: are reserved");
    Ok((key.into(), value.into()))
}

pub fn blocklist_pattern(text: &str) -> Result<String> {
    Blocklist::default().add(text).map(|()| text.into())
}

pub fn blocklist(patterns: &[String], files: &[PathBuf]) -> Result<Blocklist> {
    let mut blocklist = Blocklist::default();
    patterns.iter().try_for_each(|pattern| blocklist.add(pattern))?;
    files.iter().try_for_each(|path| blocklist.add_file(path))?;
    Ok(blocklist)
}

pub fn debug_dirs(folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    for folder in folders {
        std::fs::read_dir(folder).with_context(|| format!("cannot read --debug-dir {}", folder.display()))?;
    }
    Ok(folders.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_write_them() {
        let sizes = ["512", "1.5K", "2 GiB", "64Mi", "3mb"].map(|text| size(text).unwrap());
        assert_eq!(sizes, [512, 1536, 2 << 30, 64 << 20, 3_000_000]);
        ["", "0", "-1M", "M", "1x", "1mm", "1e30", "nan"]
            .iter()
            .for_each(|it| assert!(size(it).is_err(), "{it}"));
    }

    #[test]
    fn times_read_as_people_write_them() {
        for (text, milliseconds) in [
            ("30", 30_000),
            ("0.5", 500),
            ("500ms", 500),
            ("5m", 300_000),
            ("1m30s", 90_000),
            ("1h 30min", 5_400_000),
            ("1.5h", 5_400_000),
            ("0.5d", 43_200_000),
            ("1d12h", 129_600_000),
            ("2 weeks", 1_209_600_000),
        ] {
            assert_eq!(duration(text).unwrap(), Duration::from_millis(milliseconds), "{text}");
        }
        for text in [
            "", "0", "-1", "s", "5x", "1m30", "1m-30s", "inf", "nan", "1e300", "99999d", "1mo", "5M",
            "01:30:00", "-5m",
        ] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
