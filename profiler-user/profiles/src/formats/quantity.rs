//! Numbers, times and dates as people read them.

use crate::profile::ValueType;

pub fn quantity(value: i64, of: &ValueType) -> String {
    let word = |word: &str| -> String { word.chars().filter(|c| !matches!(c, '(' | ')')).take(40).collect() };
    match (of.name.as_str(), of.unit.as_str()) {
        _ if let Some(unit_ns) = of.unit_ns() => duration(value.saturating_mul(unit_ns)),
        ("samples", "count") if value == 1 => "1 sample".into(),
        (_, "bytes") => size(value),
        (name, "count") => format!("{} {}", grouped(value), word(name)),
        (_, unit) => format!("{} {}", grouped(value), word(unit)),
    }
}

/// `+12.5%`, or `new` or `gone` if only one side has any.
pub fn change(base: f64, new: f64) -> String {
    match (base == 0.0, new == 0.0) {
        (true, true) => "+0.0%".into(),
        (true, false) => "new".into(),
        (false, true) => "gone".into(),
        _ => format!("{:+.1}%", 100.0 * (new - base) / base.abs()),
    }
}

pub fn grouped(value: i64) -> String {
    let mut text = value.to_string();
    let digits = text.len() - usize::from(value < 0);
    let end = text.len();
    (3..digits).step_by(3).for_each(|behind| text.insert(end - behind, ','));
    text
}

pub fn duration(nanoseconds: i64) -> String {
    let value = nanoseconds as f64;
    // What would round to 1000.0 takes the next unit.
    match nanoseconds.unsigned_abs() {
        0..1_000 => format!("{nanoseconds} ns"),
        1_000..999_950 => format!("{:.1} µs", value / 1e3),
        999_950..999_950_000 => format!("{:.1} ms", value / 1e6),
        _ => format!("{:.2} s", value / 1e9),
    }
}

pub fn size(bytes: i64) -> String {
    let [kib, mib, gib] = [10, 20, 30].map(|bits| bytes as f64 / f64::from(1 << bits));
    // What would round to 1024.0 takes the next unit.
    if kib.abs() < 1.0 {
        format!("{bytes} bytes")
    } else if kib.abs() < 1023.95 {
        format!("{kib:.1} KiB")
    } else if mib.abs() < 1023.95 {
        format!("{mib:.1} MiB")
    } else {
        format!("{gib:.2} GiB")
    }
}

pub fn utc_time(unix_ns: i64) -> String {
    let time = jiff::Timestamp::from_nanosecond(unix_ns.max(0).into()).unwrap_or_default();
    time.strftime("%F %T UTC").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_grouped_in_threes() {
        assert_eq!(
            [0, 999, -999, 1000, -1_234_567].map(grouped),
            ["0", "999", "-999", "1,000", "-1,234,567"]
        );
    }

    #[test]
    fn durations_take_a_fitting_unit() {
        assert_eq!(
            [12, 1500, 10_101_010, 29_740_000_000].map(duration),
            ["12 ns", "1.5 µs", "10.1 ms", "29.74 s"]
        );
    }

    #[test]
    fn what_rounds_up_to_the_next_unit_takes_it() {
        assert_eq!(
            [999_940, 999_960, 999_940_000, -999_960_000].map(duration),
            ["999.9 µs", "1.0 ms", "999.9 ms", "-1.00 s"]
        );
        assert_eq!(
            [1023, 1024, (1 << 20) - 100, (1 << 20) - 1, 1 - (1 << 30)].map(size),
            ["1023 bytes", "1.0 KiB", "1023.9 KiB", "1.0 MiB", "-1.00 GiB"]
        );
    }

    #[test]
    fn dates_follow_the_calendar() {
        assert_eq!(utc_time(1_709_210_096_000_000_000), "2024-02-29 12:34:56 UTC");
        assert_eq!(utc_time(i64::MAX), "2262-04-11 23:47:16 UTC");
    }
}
