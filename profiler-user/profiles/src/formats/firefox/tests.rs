use std::collections::BTreeMap;

use profiler_testing::seeded;
use proptest::prelude::*;

use super::*;
use crate::formats::spall;
use crate::profile::examples::{any_profile, counts, hostile_profile, recording, sampled, with_waits};

fn written(timeline: Timeline) -> Value {
    let mut bytes = Vec::new();
    write(&[timeline], &mut bytes).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

/// The weight of each `process;root;…;leaf`.
fn weights(file: &Value) -> BTreeMap<String, f64> {
    let (shared, mut weights) = (&file["shared"], BTreeMap::new());
    let at = |column: &Value, row: &Value| column[row.as_u64().unwrap() as usize].clone();
    for thread in file["threads"].as_array().unwrap() {
        let [stacks, each] = ["stack", "weight"].map(|name| thread["samples"][name].as_array().unwrap());
        for (stack, weight) in stacks.iter().zip(each).filter(|(stack, _)| !stack.is_null()) {
            let (mut stack, mut path) = (stack.clone(), String::new());
            while !stack.is_null() {
                let function = at(&shared["frameTable"]["func"], &at(&shared["stackTable"]["frame"], &stack));
                let name = at(&shared["stringArray"], &at(&shared["funcTable"]["name"], &function));
                path = format!(";{}{path}", name.as_str().unwrap());
                stack = at(&shared["stackTable"]["prefix"], &stack);
            }
            let path = format!("{}{path}", thread["processName"].as_str().unwrap());
            *weights.entry(path).or_default() += weight.as_f64().unwrap();
        }
    }
    weights
}

#[test]
fn time_off_the_cpu_is_blank_and_has_no_weight() {
    let file = written(sampled(&[("app", "main")], &[(5, 7, 0), (6, 7, 0), (9, 7, 0)]));
    let expected = json!({
        "length": 5,
        "weightType": "tracing-ms",
        "time": [0.0, 10.0, 20.0, 40.0, 50.0],
        "stack": [0, 0, null, 0, null],
        "weight": [10.0, 10.0, 0.0, 10.0, 0.0],
        "threadCPUDelta": [0, 10_000, 10_000, 0, 10_000],
    });
    assert_eq!(file["threads"][0]["samples"], expected);
}

#[test]
fn a_wait_weighs_its_length_takes_no_cpu_and_can_be_selected_in_part() {
    let file = written(with_waits(&["f", "f;[sleeping]"], &[(10, 10, 0), (40, 30, 1)]));
    let samples = &file["threads"][0]["samples"];
    assert_eq!(samples["time"], json!([0.0, 10.0, 20.0, 30.0, 40.0]));
    assert_eq!(samples["threadCPUDelta"], json!([0, 10_000, 0, 0, 0]));
    assert_eq!(weights(&file), [("app;f".into(), 10.0), ("app;f;[sleeping]".into(), 30.0)].into());
}

#[test]
fn ticks_that_overlap_keep_their_whole_weight() {
    let ticks: Vec<_> = (10..100).map(|time| (time, 10, 0)).collect();
    assert_eq!(weights(&written(with_waits(&["f"], &ticks)))["app;f"], 900.0);
}

#[test]
fn a_very_long_sample_has_a_bounded_number_of_pieces() {
    let file = written(with_waits(&["[sleeping]"], &[(1 << 40, 1 << 40, 0)]));
    assert_eq!(file["threads"][0]["samples"]["length"], MAX_PIECES + 1);
}

#[test]
fn counts_without_a_period_stay_counts() {
    let mut profile = recording(&[("a", "main", 3)]);
    profile.keep_column(0);
    let file = written(Timeline::untimed(profile));
    assert_eq!(file["threads"][0]["samples"]["weightType"], "samples");
    assert_eq!(weights(&file)["a;main"], 3.0);
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn every_stack_keeps_its_time_also_by_way_of_spall(mut profile in any_profile()) {
        profile.samples.retain(|sample| !sample.stack.is_empty());
        let expected: BTreeMap<_, _> = counts(&profile).into_iter().map(|(path, n)| (path, n as f64 * 10.0)).collect();
        let (timeline, mut bytes) = (Timeline::untimed(profile), Vec::new());
        spall::write(std::slice::from_ref(&timeline), &mut bytes).unwrap();
        prop_assert_eq!(&weights(&written(timeline)), &expected);
        prop_assert_eq!(&weights(&written(spall::read(&bytes[..], true).unwrap())), &expected);
    }

    #[test]
    fn hostile_names_keep_the_total(profile in hostile_profile()) {
        let total = milliseconds(profile.total() as u64);
        prop_assert_eq!(weights(&written(Timeline::untimed(profile))).values().sum::<f64>(), total);
    }
}
