use profiler_testing::{damage, expect_calm, seeded};
use proptest::prelude::*;

use super::*;
use crate::profile::examples::{
    PERIOD, any_profile, counts, hostile_profile, recording, sampled, with_waits,
};
use crate::profile::timeline::{Events, Timeline};
use crate::profile::{Blocklist, CodeKind};

const TICK: u64 = PERIOD as u64;

fn written(parts: &[Timeline]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(parts, &mut bytes).unwrap();
    bytes
}

/// Each lane as `tid: 1<main 2> `, with times in periods.
fn lanes(bytes: &[u8]) -> Vec<String> {
    let Events::Spans(spans) = read(bytes, true).unwrap().events else { panic!("it has no spans") };
    let lanes = spans.lanes.iter().map(|lane| {
        let edges = lane.edges.iter().map(|edge| match edge.title {
            Some(title) => format!(" {}<{}", edge.time_ns / TICK, spans.titles[title as usize].0),
            None => format!(" {}>", edge.time_ns / TICK),
        });
        format!("{}:{}", lane.tid, edges.collect::<String>())
    });
    lanes.collect()
}

/// `request` from 0 to 10 periods, with `query` from 2 to 5 in it.
fn own_spans() -> Vec<u8> {
    let mut buffer = Buffer::new(7, 1, 0);
    buffer.begin(0, "request", "id=1");
    buffer.begin(4 * TICK, "query", "");
    buffer.name(Named::Process, "web");
    buffer.end(10 * TICK);
    buffer.end(20 * TICK);
    let mut bytes = stream_header(0.5).to_vec();
    buffer.drain(|part| std::io::Write::write_all(&mut bytes, part)).unwrap();
    bytes
}

#[test]
fn the_bytes_are_those_of_version_3() {
    let mut buffer = Buffer::new(7, 9, 0);
    buffer.begin(1, "ab", "c");
    buffer.end(2);
    buffer.name(Named::Thread, "t");
    let expected = b"\x1a\0\0\0\x09\0\0\0\x07\0\0\0\x01\0\0\0\0\0\0\0\
        \x09\x01t\x03\x01\0\0\0\0\0\0\0\x02\x01abc\x04\x02\0\0\0\0\0\0\0";
    assert_eq!(buffer.drain(|bytes| Err(bytes.to_vec())), Err(expected.to_vec()));
    buffer.name(Named::Process, "p");
    assert_eq!(buffer.drain(|bytes| Err(bytes[20..].to_vec())), Err(b"\x08\x06p     ".to_vec()));
    buffer.begin(1, &"é".repeat(200), "");
    assert_eq!(buffer.size(), 20 + 11 + 254);
    assert_eq!(stream_header(1.0)[..24], *b"\x0d\xf0\xad\x0b\0\0\0\0\x03\0\0\0\0\0\0\0\0\0\0\0\0\0\xf0\x3f");
}

#[test]
fn spans_last_while_ticks_follow_on_and_close_off_the_cpu() {
    let stacks = [("app", "main;f"), ("app", "main;g@[kernel.kallsyms]")];
    let bytes = written(&[sampled(&stacks, &[(2, 1, 0), (3, 1, 0), (3, 2, 0), (4, 1, 1), (9, 1, 1)])]);
    assert_eq!(lanes(&bytes), ["1: 1<main 1<f 3> 3<g 4> 4> 8<main 8<g 9> 9>", "2: 2<main 2<f 3> 3>"]);
    let profile = read(&bytes[..], false).unwrap().profile;
    assert_eq!(counts(&profile), [("app;main;f".into(), 3), ("app;main;g".into(), 2)].into());
    assert_eq!(profile.metadata.period, PERIOD);
    assert!(profile.mappings.iter().any(|mapping| mapping.kind == CodeKind::Kernel));
}

#[test]
fn samples_from_before_an_exec_keep_their_process_name() {
    let bytes = written(&[sampled(&[("sh", "main"), ("app", "main")], &[(1, 7, 0), (2, 7, 1), (3, 7, 1)])]);
    let profile = read(&bytes[..], false).unwrap().profile;
    assert_eq!(counts(&profile), [("sh;main".into(), 1), ("app;main".into(), 2)].into());
    assert_eq!(profile.metadata.duration_ns, 3 * PERIOD);
}

#[test]
fn a_programs_spans_and_its_samples_share_a_timeline() {
    let mut own = read(&own_spans()[..], true).unwrap();
    assert_eq!(own.profile.metadata.sample_types[0].name, "wall");
    let expected = [("web;request".into(), 7 * PERIOD), ("web;request;query".into(), 3 * PERIOD)];
    assert_eq!(counts(&own.profile), expected.into());
    let mut blocklist = Blocklist::default();
    blocklist.add("request").unwrap();
    blocklist.apply(&mut own.profile);
    let mut parts = [sampled(&[("web", "main")], &[(3, 1, 0)]), own];
    let bytes = written(&parts);
    assert_eq!(lanes(&bytes), ["1: 2<query 5>", "4194305: 2<main 3>"]);
    parts[0] = read(&written(&parts[..1])[..], true).unwrap();
    assert_eq!(written(&parts), bytes);
}

#[test]
fn a_blocked_binary_goes_although_another_has_the_same_function() {
    let stacks = [("a", "main;read@libsecret.so"), ("a", "main;read@libc.so")];
    let mut timeline = read(&written(&[sampled(&stacks, &[(1, 1, 0), (2, 1, 1)])])[..], true).unwrap();
    let mut blocklist = Blocklist::default();
    blocklist.add("lib:libsecret.so").unwrap();
    blocklist.apply(&mut timeline.profile);
    let bytes = written(&[timeline]);
    assert_eq!(lanes(&bytes), ["1: 0<main 1<read 2> 2>"]);
    assert!(!String::from_utf8_lossy(&bytes).contains("secret"));
}

#[test]
fn samples_stay_samples_when_their_root_is_blocked() {
    let bytes = written(&[sampled(&[("a", "start;main")], &[(1, 1, 0), (2, 1, 0)])]);
    let mut timeline = read(&bytes[..], true).unwrap();
    let mut blocklist = Blocklist::default();
    blocklist.add("start").unwrap();
    blocklist.apply(&mut timeline.profile);
    let profile = read(&written(&[timeline])[..], false).unwrap().profile;
    assert_eq!((counts(&profile), profile.totals()), ([("a;main".into(), 2)].into(), vec![2, 2 * PERIOD]));
}

#[test]
fn version_1_and_spans_left_open_are_read() {
    let mut bytes = stream_header(10_000.0).to_vec();
    bytes[8] = 1;
    let event = |kind: &[u8], time: f64, rest: &[u8]| {
        [kind, b"\x07\0\0\0\x01\0\0\0", &time.to_le_bytes(), rest].concat()
    };
    let events =
        [event(b"\x04", 0.0, b""), event(b"\x03\0", 1.0, b"\x01\0a"), event(b"\x03\0", 3.0, b"\x01\0b")];
    bytes.extend(events.concat());
    assert_eq!(lanes(&bytes), ["1: 1<a 3<b 3> 3>"]);
}

#[test]
fn a_cut_anywhere_in_a_buffer_names_the_offset() {
    let bytes = own_spans();
    for length in (1..bytes.len()).filter(|&length| length != 32) {
        let message = read(&bytes[..length], false).unwrap_err().to_string();
        assert!(message.starts_with("at offset ") && message.ends_with("cut short"), "{length}: {message}");
    }
}

#[test]
fn endless_nesting_and_endless_zeros_are_refused() {
    for (depth, cause) in [(70_000, "deeper than the limit"), (30_000, "200000000 frames")] {
        let mut bytes = stream_header(1.0).to_vec();
        let mut buffer = Buffer::new(1, 1, 0);
        (0..depth).for_each(|time| buffer.begin(time, "a", ""));
        buffer.drain(|part| std::io::Write::write_all(&mut bytes, part)).unwrap();
        assert!(read(&bytes[..], false).unwrap_err().to_string().contains(cause));
    }
    let zeros = read(std::io::Read::chain(&stream_header(1.0)[..], std::io::repeat(0)), false);
    assert!(zeros.unwrap_err().to_string().contains("empty buffers"));
}

#[test]
fn a_recording_without_samples_is_still_of_cpu_time() {
    let back = read(&written(&[sampled(&[], &[])])[..], false).unwrap().profile;
    assert_eq!(back.metadata.sample_types, recording(&[]).metadata.sample_types);
}

#[test]
fn waits_come_back_as_wall_time_with_their_binaries() {
    let bytes = written(&[with_waits(&["f", "f;read@libc.so;[sleeping]"], &[(10, 10, 0), (45, 35, 1)])]);
    let back = read(&bytes[..], true).unwrap();
    assert_eq!(
        (back.profile.metadata.type_names(), back.profile.total()),
        ("wall/nanoseconds".into(), 45_000_000)
    );
    assert!(back.profile.mappings.iter().any(|mapping| mapping.path == "libc.so"));
    assert_eq!(written(&[back]), bytes);
}

#[test]
fn counts_without_a_period_come_back_as_counts() {
    for count in [3, 1 << 50] {
        let mut profile = recording(&[("a", "main;f", 0)]);
        profile.samples[0].values = vec![count];
        profile.metadata = Default::default();
        profile.metadata.sample_types = recording(&[]).metadata.sample_types[..1].into();
        let back = read(&written(&[Timeline::untimed(profile)])[..], false).unwrap().profile;
        assert_eq!(back.samples[0].values, [count]);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_profile_without_times_keeps_its_counts(mut profile in any_profile()) {
        profile.samples.retain(|sample| !sample.stack.is_empty());
        let bytes = written(&[Timeline::untimed(profile.clone())]);
        let back = read(&bytes[..], true).unwrap();
        prop_assert_eq!(counts(&back.profile), counts(&profile));
        prop_assert_eq!(written(&[back]), bytes);
    }

    #[test]
    fn hostile_names_keep_the_total(profile in hostile_profile()) {
        let back = read(&written(&[Timeline::untimed(profile.clone())])[..], false).unwrap().profile;
        prop_assert_eq!(counts(&back).values().sum::<i64>(), counts(&profile).values().sum::<i64>());
    }

    #[test]
    fn damage_is_met_calmly(profile in any_profile(), damage in damage()) {
        let bytes = written(&[Timeline::untimed(profile)]);
        let bytes = damage.apply(&bytes, 0..bytes.len());
        expect_calm(|| drop(read(&bytes[..], true).map(|timeline| written(&[timeline]))));
    }
}
