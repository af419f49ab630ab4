use std::collections::BTreeMap;

use profiler_testing::seeded;
use proptest::prelude::*;

use super::*;
use crate::formats::{Format, comments, read_pprof};
use crate::profile::examples::{PERIOD, any_profile, counts, recording};
use crate::profile::{CgroupLoad, ValueType};

fn merged(profiles: impl IntoIterator<Item = Profile>) -> Result<Profile> {
    let mut merger = Merger::default();
    profiles.into_iter().try_for_each(|profile| merger.add(profile))?;
    Ok(merger.finish())
}

fn counted(stack: &str, count: i64, period: i64) -> Profile {
    let mut profile = recording(&[("a", stack, count)]);
    profile.select_sample_type("samples").unwrap();
    (profile.metadata.period, profile.metadata.notes) = (period, Notes::default());
    profile
}

#[test]
fn a_second_weighs_the_same_at_any_rate() {
    let sum = merged([counted("slow", 20, 50_000_000), counted("fast", 1000, 1_000_000)]).unwrap();
    let values: Vec<_> = sum.samples.iter().map(|sample| &sample.values[..]).collect();
    assert_eq!(values, [[20, 1_000_000_000], [1000, 1_000_000_000]]);
    assert!(sum.metadata.has_mixed_rates());
    assert_eq!((sum.metadata.period, sum.metadata.duration_ns), (1_000_000, 10_000_000_000));
    assert!(!merged([counted("f", 1, PERIOD), recording(&[])]).unwrap().metadata.has_mixed_rates());
}

#[test]
fn unlike_profiles_are_refused_with_the_fix() {
    assert_eq!(merged([counted("f", 1, 0), counted("f", 2, 0)]).unwrap().totals(), [3]);
    let refusal = |other| merged([recording(&[]), other]).unwrap_err().to_string();
    assert!(refusal(counted("f", 1, 0)).contains("--freq"));
    let mut heap = counted("f", 1, 0);
    heap.metadata.sample_types = vec![ValueType::new("space", "bytes")];
    let expected = "its sample types (space/bytes) are unlike the others' (samples/count, cpu/nanoseconds)";
    assert_eq!(refusal(heap), expected);
}

#[test]
fn a_binary_loaded_elsewhere_has_the_same_frames() {
    let mut moved = recording(&[("a", "f", 2)]);
    (moved.mappings[0].start, moved.mappings[0].limit, moved.locations[0].address) = (0x7000, 0xf000, 0x7234);
    let sum = merged([recording(&[("a", "f", 1)]), moved]).unwrap();
    assert_eq!((sum.samples.len(), sum.locations[0].address, sum.totals()[0]), (1, 0x1234, 3));
}

#[test]
fn losses_add_up_and_other_notes_stand_once() {
    let mut window = recording(&[]);
    window.metadata.notes.lost = Some(2);
    window.metadata.notes.cgroups.push(CgroupLoad { throttled_ns: 5, ..CgroupLoad::default() });
    let two = merged([window.clone(), window.clone()]).unwrap();
    let three = merged([two, window]).unwrap().metadata;
    assert_eq!(comments::write(&three.notes)[..4], ["host: web-1", "rate: 100 Hz", "lost: 6", "merged: 3"]);
    assert_eq!(three.notes.cgroups.iter().map(|load| load.throttled_ns).collect::<Vec<_>>(), [15]);
}

/// As read back from a file, which must still know that it holds a level.
fn heap(kind: ValueType, host: Option<&str>) -> Profile {
    let (mut profile, mut bytes) = (counted("f", 5, 0), Vec::new());
    profile.metadata.sample_types = vec![kind];
    profile.metadata.notes.hosts.extend(host.map(String::from));
    Format::Pprof.write(&profile, &mut bytes).unwrap();
    read_pprof(&bytes).unwrap()
}

#[test]
fn a_level_is_summed_over_hosts_but_not_over_time() {
    let in_use = |host| heap(ValueType::new("inuse_space", "bytes"), host);
    let refusal = merged([Some("a"), Some("b"), Some("a")].map(in_use)).unwrap_err().to_string();
    assert!(refusal.starts_with("inuse_space is a level"), "{refusal}");
    assert_eq!(merged([Some("a"), Some("b")].map(in_use)).unwrap().total(), 10);
    assert_eq!(merged([None, None].map(in_use)).unwrap().total(), 10);
    assert_eq!(Profile::difference(in_use(Some("a")), in_use(Some("a"))).unwrap().total(), 0);

    let mut hidden = in_use(None);
    hidden.metadata.notes.kernels.push("6.1.0".into());
    assert!(merged([hidden.clone(), hidden]).is_err());
    let allocated = heap(ValueType::new("alloc_space", "bytes"), Some("a"));
    assert_eq!(merged([allocated.clone(), allocated]).unwrap().total(), 10);
}

#[test]
fn of_one_hosts_levels_the_latest_stands_and_all_else_adds_up() {
    let window = |number: i64, stack, in_use| {
        let mut window = recording(&[("a", stack, 1)]);
        window.metadata.sample_types.extend([ValueType::alloc_space(), ValueType::inuse_space()]);
        window.metadata.start_ns += number * window.metadata.duration_ns;
        window.metadata.notes.hosts = vec!["web-1".into()];
        window.samples[0].values.extend([10, in_use]);
        window
    };
    let windows = [window(0, "old", 5), window(2, "new", 7), window(1, "new", 6)];
    let sum = merged(windows.clone()).unwrap();
    assert_eq!(sum.totals(), [3, 3 * PERIOD, 30, 7]);
    assert_eq!(sum.hottest_functions(1)[0].name, "new");

    let mut merger = Merger::in_order();
    windows.into_iter().try_for_each(|window| merger.add(window)).unwrap();
    let spilled = merger.take_samples().unwrap();
    assert_eq!(spilled.totals(), [3, 3 * PERIOD, 30, 0]);
    merger.add(spilled).unwrap();
    assert_eq!(merger.finish().totals(), [3, 3 * PERIOD, 30, 6]);
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn every_stack_has_the_sum_of_its_counts(profiles in prop::collection::vec(any_profile(), 1..4)) {
        let mut expected = BTreeMap::new();
        profiles.iter().flat_map(counts).for_each(|(stack, count)| *expected.entry(stack).or_default() += count);
        prop_assert_eq!(counts(&merged(profiles).unwrap()), expected);
    }
}
