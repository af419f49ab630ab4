//! Parsers for the values of flags.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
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
    let seconds = text.parse().ok().or_else(|| seconds_with_units(text));
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = duration.context("expected a time such as 30, 30s, 500ms, 5m or 1h")?;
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
    let factor = match unit.as_bytes() {
        [] | b"b" => Some(1.0),
        [prefix, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix);
            let base = [("", 1024f64), ("i", 1024.0), ("ib", 1024.0), ("b", 1000.0)];
            let base = base.into_iter().find(|(ending, _)| ending.as_bytes() == rest);
            power.zip(base).map(|(power, (_, base))| base.powi(power as i32 + 1))
        }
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

fn seconds_with_units(mut text: &str) -> Option<f64> {
    let mut total = None;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
        let (unit, rest) = rest.split_at(rest.find(|next: char| !next.is_alphabetic()).unwrap_or(rest.len()));
        let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0)];
        let (_, seconds) = units.into_iter().find(|&(name, _)| name == unit)?;
        *total.get_or_insert(0.0) +=
            number.trim().parse::<f64>().ok().filter(|&count| count >= 0.0)? * seconds;
        text = rest;
    }
    total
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
        for (text, milliseconds) in
            [("30", 30_000), ("0.5", 500), ("500ms", 500), ("5m", 300_000), ("1m30s", 90_000)]
        {
            assert_eq!(duration(text).unwrap(), Duration::from_millis(milliseconds), "{text}");
        }
        for text in ["", "0", "-1", "s", "5x", "1m30", "1m-30s", "inf", "nan", "1e300", "99999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
