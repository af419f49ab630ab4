use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use profiler_profiles::examples::{PERIOD, recording};
use profiler_profiles::formats::{self, FoldOptions};
use profiler_profiles::{self as inner, Label, LabelValue};

use super::*;
use crate::api::Error;

fn pprof(profile: &inner::Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    formats::Format::Pprof.write(profile, &mut bytes).unwrap();
    bytes
}

fn counted(samples: &[(&str, &str, i64)]) -> Profile {
    Profile::from_pprof(&pprof(&recording(samples)), 0).unwrap()
}

/// Values and diff values, by leaf.
fn values(profile: &Profile) -> BTreeMap<&str, (i64, i64)> {
    profile
        .samples()
        .map(|it| (it.frames().next().unwrap().function, (it.value(), it.diff_value())))
        .collect()
}

#[test]
fn each_sample_index_is_a_profile_with_its_own_samples() {
    let mut source = recording(&[("a", "main;f>g", 2), ("a", "main;f>g", 3), ("a", "idle", 1), ("a", "", 4)]);
    source.samples[2].values[1] = 0;
    source.metadata.start_ns += 7;
    let [counts, times] = &Profile::all_from_pprof(&pprof(&source)).unwrap()[..] else { panic!("not two") };
    assert_eq!([counts.total(), times.total()], [10, 9 * PERIOD]);
    assert_eq!([counts.samples().len(), times.samples().len()], [3, 2]);
    assert_eq!(*times, Profile::from_pprof(&pprof(&source), 1).unwrap());

    let Metadata { sample_type, period_type, period, timestamp, duration } = times.metadata();
    assert_eq!(
        (&*sample_type.name, period_type.unwrap().unit, period),
        ("cpu", "nanoseconds".into(), PERIOD)
    );
    assert_eq!(timestamp, Some(SystemTime::UNIX_EPOCH + Duration::new(1_709_210_096, 7)));
    assert_eq!(duration, Duration::from_secs(5));
    let frames = times.samples().next().unwrap().frames().map(|frame| (frame.function, frame.is_inlined));
    assert_eq!(frames.collect::<Vec<_>>(), [("g", true), ("f", false), ("main", false)]);
}

#[test]
fn bad_input_is_an_error_and_a_missing_period_is_not() {
    let mut source = recording(&[]);
    source.metadata.period_type = None;
    assert_eq!(Profile::from_pprof(&pprof(&source), 1).unwrap().metadata().period_type, None);
    assert!(matches!(Profile::from_pprof(&pprof(&source), 2), Err(Error::InvalidArgument(_))));
    assert!(matches!(Profile::from_pprof(b"\x1f\x8b", 0), Err(Error::InvalidProfile(_))));
    assert!(matches!(Profile::read("/nonexistent"), Err(Error::Io { path: Some(_), .. })));
}

#[test]
fn a_binary_loaded_elsewhere_gives_the_same_key_and_normal_address() {
    let mut source = recording(&[("a", "f", 1), ("a", "f", 2)]);
    let moved = &mut source.mappings[0];
    (moved.start, moved.limit, source.locations[0].address) = (0x5000, 0xd000, 0x5234);
    let both = Profile::from_pprof(&pprof(&source), 0).unwrap();
    let addresses = |profile: &Profile| -> Vec<_> {
        profile.samples().flat_map(|it| it.frames()).map(|it| it.address).collect()
    };
    assert_eq!((addresses(&both), both.total()), (vec![0x5234], 3));
    assert_eq!(addresses(&both.normalized()), [0x234 + 64]);
    assert_eq!(both.normalized().normalized(), both.normalized());
    let key = |profile: &Profile| profile.samples().next().unwrap().key();
    assert_eq!([key(&both), key(&both.normalized())], [(); 2].map(|()| key(&counted(&[("a", "f", 9)]))));
}

#[test]
fn labels_tell_keys_apart_even_without_frames() {
    let number =
        |unit: &str| Label { key: "size".into(), value: LabelValue::Number { value: 8, unit: unit.into() } };
    let mut source = recording(&[("", "", 1); 4]);
    source.label_sets = vec![
        vec![Label::text("a", "1\"b\":\"2")],
        vec![Label::text("a", "1"), Label::text("b", "2")],
        vec![number("bytes")],
        vec![number("pages")],
    ];
    let profile = Profile::from_pprof(&pprof(&source), 0).unwrap();
    let samples: Vec<_> = profile.samples().collect();
    assert_eq!(samples.iter().map(Sample::key).collect::<std::collections::HashSet<_>>().len(), 4);
    assert_eq!(samples[1].labels().collect::<Vec<_>>(), [("a", "1"), ("b", "2")]);
    let numbers: Vec<_> = samples[3].numeric_labels().collect();
    assert_eq!(numbers, [NumericLabel { key: "size", value: 8, unit: "pages" }]);
    assert_eq!(profile.with_only_labels(&["b"]).samples().map(|it| it.value()).collect::<Vec<_>>(), [3, 1]);
}

#[test]
fn a_diff_keeps_both_sides_and_scaling_rounds_a_copy() {
    let new = counted(&[("a", "both", 5), ("a", "new", 3)]);
    let diff = new.diff(&counted(&[("a", "old", 4), ("a", "both", 2)])).unwrap();
    assert_eq!(values(&diff), [("both", (5, 3)), ("new", (3, 3)), ("old", (0, -4))].into());
    for _ in 0..2 {
        assert_eq!(
            values(&diff.scaled(0.5).unwrap()),
            [("both", (3, 2)), ("new", (2, 2)), ("old", (0, -2))].into()
        );
    }
    let large = new.scaled(((1u64 << 52) + 1) as f64).unwrap();
    assert_eq!(large.scaled(-1.0).unwrap().total(), -8 * ((1 << 52) + 1));
    assert!([f64::NAN, f64::INFINITY, 1e30].iter().all(|&ratio| new.scaled(ratio).is_err()));
}

#[test]
fn time_merges_at_any_period_and_counts_only_at_one() {
    let mut slow = recording(&[("a", "f", 1)]);
    slow.metadata.period *= 2;
    let [slow, fast] =
        [slow, recording(&[("a", "f", 2)])].map(|it| Profile::all_from_pprof(&pprof(&it)).unwrap());
    assert_eq!(values(&Profile::merge([&slow[1], &fast[1]]).unwrap()), [("f", (3 * PERIOD, 0))].into());
    assert!(Profile::merge([&slow[0], &fast[0]]).is_err() && fast[0].diff(&fast[1]).is_err());
}

#[test]
fn every_readable_format_comes_back_with_its_samples() {
    let times = Profile::from_pprof(&pprof(&recording(&[("a", "main;f", 2), ("b", "g", 5)])), 1).unwrap();
    for format in [Format::Folded(FoldOptions::default()), Format::Dtrace, Format::Spall, Format::PerfData] {
        let file = tempfile::NamedTempFile::new().unwrap();
        times.write(&format, &file).unwrap();
        let back = Profile::read(file.path()).unwrap();
        assert_eq!(values(&back[0]), [("f", (2, 0)), ("g", (5, 0))].into(), "{format:?}");
    }
}

#[test]
fn a_merge_keeps_the_latest_level_of_a_host() {
    let window = |number: i64, bytes| {
        let mut window = recording(&[("a", "main;leak", 1)]);
        window.metadata.sample_types.push(inner::ValueType::inuse_space());
        window.metadata.start_ns += number * window.metadata.duration_ns;
        window.metadata.notes.hosts = vec!["web-1".into()];
        window.samples[0].values.push(bytes);
        Profile::from_pprof(&pprof(&window), 2).unwrap()
    };
    assert_eq!(Profile::merge([&window(1, 7), &window(0, 5)]).unwrap().total(), 7);
}
