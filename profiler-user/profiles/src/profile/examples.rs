//! Profiles for tests.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::timeline::{Events, Tick, TickLog, Timeline};
use super::*;

pub const PERIOD: i64 = 10_000_000;

/// Builds a profile from `(comm, stack, samples)`, with a fresh row for everything. A stack reads
/// `main;outer>inlined;read@libc.so;sys_read@[kernel.kallsyms]`. A frame in brackets is a marker, and
/// `@binary` alone has no name.
pub fn recording(samples: &[(&str, &str, i64)]) -> Profile {
    let metadata = Metadata {
        sample_types: vec![ValueType::samples(), ValueType::cpu()],
        default_sample_type: None,
        period_type: Some(ValueType::cpu()),
        period: PERIOD,
        start_ns: 1_709_210_096_000_000_000,
        duration_ns: 5_000_000_000,
        notes: Notes {
            hosts: vec!["web-1".into()],
            rates: vec![Rate::from_hertz(100.0)],
            ..Notes::default()
        },
    };
    let mut profile = Profile { metadata, ..Profile::default() };
    for (&(comm, stack, count), label_set) in samples.iter().zip(0..) {
        let stack =
            stack.split_terminator(';').rev().map(|frame| add_location(&mut profile, frame)).collect();
        profile.label_sets.push(vec![Label::text("comm", comm)]);
        profile.samples.push(Sample { stack, label_set, values: vec![count, count * PERIOD] });
    }
    profile
}

/// `main` calls each `(symbol, file, start line)`. The first has one sample, the second two, and so on.
pub fn namesakes(rows: &[(&str, &str, i64)]) -> Profile {
    let samples: Vec<_> = (1..=rows.len()).map(|count| ("app", "main;f", count as i64)).collect();
    let mut profile = recording(&samples);
    for (sample, &(symbol, file, start_line)) in profile.samples.iter().zip(rows) {
        let function = profile.locations[sample.stack[0] as usize].lines[0].function;
        profile.functions[function as usize] =
            Function { start_line, ..demangle::function(symbol, file.into()) };
    }
    profile
}

fn add_location(profile: &mut Profile, frame: &str) -> u32 {
    let (names, binary) = frame.split_once('@').unwrap_or((frame, "app"));
    let mapping = (!names.starts_with('[')).then(|| {
        let (path, kind) = match binary {
            _ if binary.starts_with('[') => (binary.into(), CodeKind::of_path(binary)),
            _ => (format!("/opt/{binary}"), CodeKind::Native),
        };
        let build_id = "ab12".into();
        profile.mappings.push(Mapping {
            path,
            build_id,
            htlhash: String::new(),
            start: 0x1000,
            limit: 0x9000,
            file_offset: 64,
            kind,
        });
        profile.mappings.len() as u32 - 1
    });
    let lines = names.split_terminator('>').rev().map(|name| {
        profile.functions.push(Function::named(name));
        Line::new(profile.functions.len() as u32 - 1, 7)
    });
    profile.locations.push(Location { mapping, address: 0x1234, lines: lines.collect() });
    profile.locations.len() as u32 - 1
}

/// Small profiles with few names, so that stacks overlap and recur.
pub fn any_profile() -> impl Strategy<Value = Profile> {
    let stack = r"(([a-d](>[a-d])?(@libx\.so|@\[jit\]|@\[ext4\])?|@libx\.so|\[truncated\]);){0,5}";
    prop::collection::vec(("[pq]", stack, 1..100i64), 0..12).prop_map(|samples| {
        recording(&samples.iter().map(|(comm, stack, count)| (&**comm, &**stack, *count)).collect::<Vec<_>>())
    })
}

/// The same, with names that try to break out of a format.
pub fn hostile_profile() -> impl Strategy<Value = Profile> {
    let name = r#"([a1.;# <>&"'\n\r\t\x00\x1b\u{85}\u{a0}\u{2028}\u{ffff}関]|\]\]>|</svg>| 12){0,5}"#;
    (any_profile(), prop::collection::vec(name, 1..8)).prop_map(|(mut profile, names)| {
        let mut names = names.into_iter().cycle();
        let mut next = || names.next().unwrap();
        profile.functions.iter_mut().for_each(|function| function.name = next());
        profile.mappings.iter_mut().for_each(|mapping| mapping.path = next());
        profile.label_sets.iter_mut().for_each(|labels| *labels = vec![Label::text("comm", next())]);
        profile.metadata.notes = Notes { other: vec![next()], remarks: vec![next()], ..Notes::default() };
        profile
    })
}

/// Samples for each `comm;root;…;leaf`.
pub fn counts(profile: &Profile) -> BTreeMap<String, i64> {
    let table = FrameTable::new(profile);
    let column = profile.metadata.count_column().or(profile.metadata.default_column());
    let mut counts = BTreeMap::new();
    for sample in &profile.samples {
        let frames = table.stack(sample).map(|frame| &*table.frames[frame as usize].name);
        let names: Vec<_> = profile.text_label(sample, "comm").into_iter().chain(frames).collect();
        *counts.entry(names.join(";")).or_default() += sample.value(column);
    }
    counts
}

/// Builds a timeline from `(comm, stack)`, and ticks as `(time in periods, tid, index of the stack)`.
pub fn sampled(stacks: &[(&str, &str)], ticks: &[(u64, u32, u32)]) -> Timeline {
    let count = |stack| ticks.iter().filter(|tick| tick.2 == stack).count() as i64;
    let counted: Vec<_> = stacks.iter().zip(0..).map(|(row, stack)| (row.0, row.1, count(stack))).collect();
    let mut profile = recording(&counted);
    profile.label_sets.iter_mut().zip(0..).for_each(|(set, stack)| set.insert(0, Timeline::link(stack)));
    let (mut log, weight) = (TickLog::default(), PERIOD as u64);
    for &(time, tid, stack) in ticks {
        log.push(Tick { time_ns: time * weight, weight, pid: 7, tid, cpu: 0, stack });
    }
    Timeline { profile, events: Events::Ticks(log.finish()) }
}

/// Builds one thread's wall time from stacks, and samples as `(end, length, index of the stack)` in milliseconds.
pub fn with_waits(stacks: &[&str], samples: &[(u64, u64, u32)]) -> Timeline {
    let mut timeline = sampled(&stacks.iter().map(|&stack| ("app", stack)).collect::<Vec<_>>(), &[]);
    timeline.profile.metadata.sample_types[1] = ValueType::wall();
    let mut log = TickLog::default();
    for &(end, length, stack) in samples {
        log.push(Tick {
            time_ns: end * 1_000_000,
            weight: length * 1_000_000,
            pid: 7,
            tid: 7,
            cpu: 0,
            stack,
        });
    }
    Timeline { events: Events::Ticks(log.finish()), ..timeline }
}
