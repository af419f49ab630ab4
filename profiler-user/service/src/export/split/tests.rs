use std::collections::BTreeMap;

use profiler_profiles::examples::{any_profile, counts, recording};
use profiler_profiles::formats::Format;
use profiler_profiles::{Label, Profile};
use profiler_support::clock::MILLISECOND_NS;
use profiler_testing::seeded;
use proptest::prelude::*;

use super::parts::Parts;
use super::*;
use crate::export::otlp;

const WIDE: Limits = Limits { bytes: 1 << 20, rows: 1000, depth: 1000, pieces: Pieces::OneOrigin };

fn total(parts: &[Part]) -> BTreeMap<String, i64> {
    let mut total = BTreeMap::new();
    for (stack, count) in parts.iter().flat_map(Part::profiles).flat_map(|piece| counts(&piece)) {
        *total.entry(stack).or_default() += count;
    }
    total
}

fn split(window: &Profile, limits: Limits, done: usize) -> Vec<Part> {
    Parts::new(window.clone(), limits, done, |_| ()).collect()
}

fn pprof_bytes(piece: &Profile) -> usize {
    let mut file = Vec::new();
    Format::Pprof.write(piece, &mut file).unwrap();
    // gzip ends with the length of its content.
    u32::from_le_bytes(*file.last_chunk().unwrap()) as usize
}

fn any_limits() -> impl Strategy<Value = Limits> {
    let pieces = prop::sample::select(vec![Pieces::EachProcess, Pieces::OneOrigin, Pieces::EachLabelSet]);
    (2500..6000usize, 1..9usize, pieces).prop_map(|(bytes, rows, pieces)| Limits {
        bytes,
        rows,
        pieces,
        ..WIDE
    })
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn parts_fit_and_keep_every_stack(mut window in any_profile(), limits in any_limits()) {
        window.samples.retain(|sample| !sample.stack.is_empty());
        let parts = split(&window, limits, 0);
        prop_assert_eq!(total(&parts), counts(&window));
        for part in parts {
            prop_assert!(part.rows.len() <= limits.rows && part.bytes <= limits.bytes);
            prop_assert!(part.profiles().map(|piece| pprof_bytes(&piece)).sum::<usize>() <= part.bytes);
            prop_assert!(otlp::encode(&part, &mut fastrand::Rng::with_seed(1)).len() <= part.bytes);
            let is_apart = part.profiles().all(|piece| piece.label_sets.len() == 1);
            prop_assert!(is_apart || limits.pieces != Pieces::EachLabelSet);
        }
    }

    #[test]
    fn a_run_with_other_limits_sends_exactly_the_rest(
        window in any_profile(), first in any_limits(), second in any_limits(), sent in 0..4usize,
    ) {
        let mut parts = split(&window, first, 0);
        let whole = total(&parts);
        parts.truncate(sent);
        parts.extend(split(&window, second, parts.last().map_or(0, |part| part.rows.end)));
        prop_assert_eq!(total(&parts), whole);
    }
}

#[test]
fn a_stack_that_is_too_deep_or_too_large_loses_its_root() {
    let window = recording(&[("p", "a;b;c;d", 1), ("p", "a;b;c", 2), ("p", "", 4)]);
    let stacks = total(&split(&window, Limits { depth: 3, ..WIDE }, 0));
    let expected = [("p;[truncated];c;d", 1), ("p;a;b;c", 2), ("p;[unknown]", 4)];
    assert_eq!(stacks, expected.map(|(stack, count)| (stack.into(), count)).into());

    let window = recording(&[("p", &format!("main;{};leaf", "x".repeat(9000)), 1), ("p", "main", 2)]);
    let stacks = total(&split(&window, Limits { bytes: 4000, ..WIDE }, 0));
    assert_eq!(stacks, [("p;[truncated];leaf".into(), 1), ("p;main".into(), 2)].into());
}

#[test]
fn parts_are_dated_within_their_origin_also_after_a_restart() {
    let mut window = recording(&[("p", "a", 1), ("q", "b", 1), ("r", "c", 1), ("s", "d", 1)]);
    for (labels, service) in window.label_sets.iter_mut().zip(["x", "y", "x", "x"]) {
        labels.push(Label::text("service_name", service));
    }
    let limits = Limits { rows: 2, pieces: Pieces::OneOrigin, ..WIDE };
    let delay = |part: &Part| (part.pieces[0].start_ns - window.metadata.start_ns) / MILLISECOND_NS;
    let plan =
        |done| split(&window, limits, done).iter().map(|it| (it.rows.clone(), delay(it))).collect::<Vec<_>>();
    assert_eq!(plan(0), [(0..2, 0), (2..3, 1), (3..4, 0)]);
    assert_eq!(plan(2), [(2..3, 1), (3..4, 0)]);
    assert_eq!(plan(99), []);
}
