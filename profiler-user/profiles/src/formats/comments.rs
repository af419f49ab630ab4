//! A profile's notes as lines of `key: value`, which is how pprof keeps them and how people see them.

use std::fmt::Display;

use crate::profile::{Notes, Rate, printable};

/// The page and the index keep no more lines than this.
const MAX_SHOWN: usize = 100;

/// Every note.
pub fn write(notes: &Notes) -> Vec<String> {
    let mut lines = figures(notes);
    push(&mut lines, "cgroup", notes.cgroups.iter().map(|load| serde_json::json!(load)));
    push(&mut lines, "scope", &notes.scopes);
    push(&mut lines, "note", &notes.remarks);
    lines
}

/// The notes for people, which leave out the long list of cgroups.
pub fn without_cgroups(notes: &Notes) -> Vec<String> {
    let mut lines = without_cgroups_and_remarks(notes);
    push(&mut lines, "note", &notes.remarks);
    lines
}

pub(super) fn without_cgroups_and_remarks(notes: &Notes) -> Vec<String> {
    let mut lines = figures(notes);
    push(&mut lines, "scope", &notes.scopes);
    lines
}

/// The notes as the page shows them.
pub fn shown(notes: &Notes) -> Vec<String> {
    without_cgroups(notes).iter().take(MAX_SHOWN).map(|line| printable(line).into()).collect()
}

fn figures(notes: &Notes) -> Vec<String> {
    let mut lines = notes.other.clone();
    push(&mut lines, "host", &notes.hosts);
    push(&mut lines, "kernel", &notes.kernels);
    push(&mut lines, "event", &notes.events);
    push(&mut lines, "rate", &notes.rates);
    push(&mut lines, "cpus", &notes.cpus);
    push(&mut lines, "ticks", notes.ticks);
    push(&mut lines, "lost", notes.lost);
    push(&mut lines, "truncated", notes.truncated);
    push(&mut lines, "late_ticks", notes.late_ticks);
    push(&mut lines, "stalled_ns", notes.stalled_ns);
    push(&mut lines, "merged", notes.merged);
    lines
}

fn push(lines: &mut Vec<String>, key: &str, values: impl IntoIterator<Item = impl Display>) {
    lines.extend(values.into_iter().map(|value| format!("{key}: {value}")));
}

pub(super) fn read(lines: Vec<String>) -> Notes {
    let mut notes = Notes::default();
    for line in lines {
        if read_line(&line, &mut notes).is_none() {
            notes.other.push(line);
        }
    }
    notes
}

/// Returns `None` if the line is not one of ours.
fn read_line(line: &str, notes: &mut Notes) -> Option<()> {
    let (key, value) = line.split_once(": ")?;
    match key {
        "host" => notes.hosts.push(value.into()),
        "kernel" => notes.kernels.push(value.into()),
        "event" => notes.events.push(value.into()),
        "rate" => {
            let rate = Rate::from_hertz(value.strip_suffix(" Hz")?.parse().ok()?);
            notes.rates.push(Some(rate).filter(|rate| rate.to_string() == value)?);
        }
        "cpus" => notes.cpus.push(value.parse().ok()?),
        "ticks" => notes.ticks = Some(value.parse().ok()?),
        "lost" => notes.lost = Some(value.parse().ok()?),
        "truncated" => notes.truncated = Some(value.parse().ok()?),
        "late_ticks" => notes.late_ticks = Some(value.parse().ok()?),
        "stalled_ns" => notes.stalled_ns = Some(value.parse().ok()?),
        "merged" => notes.merged = Some(value.parse().ok()?),
        // A damaged one is dropped. As free text, its path would outlive `--drop-label cgroup`.
        "cgroup" if value.starts_with('{') => notes.cgroups.extend(serde_json::from_str(value).ok()),
        "scope" => notes.scopes.push(value.into()),
        "note" => notes.remarks.push(value.into()),
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::CgroupLoad;

    #[test]
    fn a_recordings_comments_are_all_understood_and_written_as_they_were() {
        let lines = [
            "host: web-1",
            "kernel: 6.1.0",
            "event: cpu-clock",
            "rate: 99 Hz",
            "rate: 0.050 Hz",
            "cpus: 2",
            "ticks: 990",
            "lost: 3",
            "truncated: 4",
            "late_ticks: 5",
            "stalled_ns: 6",
            "merged: 7",
            "scope: ./app",
            "note: It slept: mostly.",
        ];
        let notes = read(lines.map(String::from).into());
        assert_eq!((notes.other.len(), notes.lost, notes.rates[0]), (0, Some(3), Rate::from_hertz(99.0)));
        assert_eq!(write(&notes), lines);
    }

    #[test]
    fn notes_read_back_and_other_comments_are_passed_over() {
        let load = CgroupLoad { path: "/a: \"b\"\n".into(), throttled_ns: 7, ..CgroupLoad::default() };
        let other = ["lostness: 1", "cgroup: v2", "ticks: many", "rate: 1.5 Hz", ""].map(String::from).into();
        let notes = Notes { lost: Some(3), cgroups: vec![load], other, ..Notes::default() };
        assert_eq!(read(write(&notes)), notes);
    }
}
