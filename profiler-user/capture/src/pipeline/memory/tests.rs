use std::collections::BTreeMap;

use bytemuck::Zeroable;
use profiler_common::memory::{MemoryRecord, Span, change};
use profiler_common::record::ImageKey;
use profiler_common::unwind::{Site, Stop};
use profiler_profiles::timeline::Tick;
use profiler_support::clock::SECOND_NS;
use proptest::prelude::*;

use super::extents::Extents;
use super::{MemoryTracker, Targets};
use crate::pipeline::budget::Budget;
use crate::pipeline::stack::{Frame, Stack, Task, UnwoundSample};
use crate::process::{Change, ProcessView};

fn span(start: u64, bytes: u64) -> Span {
    Span { start, end: start + bytes }
}

/// A stack is one number.
fn sample(pid: u32, stack: u64, weight: u64) -> UnwoundSample {
    let (task, frames) = (Task { pid, ..Task::default() }, vec![Frame::Native(Site(stack))]);
    UnwoundSample {
        stack: Stack { event: 0, task, stop: Stop::Entry, frames },
        tick: Tick { pid, tid: pid, weight, ..Tick::default() },
        view: ProcessView { image: ImageKey(pid.into()), ..ProcessView::of(pid) },
        key: None,
        was_copied: false,
    }
}

fn record(pid: u32, change: u32, addresses: Span) -> MemoryRecord {
    let image = ImageKey(pid.into());
    MemoryRecord { pid, tid: pid, image, change, addresses, anonymous_bytes: 100, ..MemoryRecord::zeroed() }
}

fn tracker(pids: &[u32]) -> MemoryTracker {
    MemoryTracker::new(&Budget::new(Some(16 << 20), 0), Targets { pids: pids.into(), launcher: None })
}

fn fault(tracker: &mut MemoryTracker, record: MemoryRecord, stack: u64, weight: u64) {
    tracker.add_record(&record);
    tracker.add_sample(&mut sample(record.pid, stack, weight), false);
}

/// Each process that is alive comes with its anonymous memory.
fn in_use(tracker: &mut MemoryTracker, time_ns: u64, alive: &[(u32, u64)]) -> Vec<String> {
    let alive: Vec<_> = alive.iter().map(|&(pid, bytes)| (sample(pid, 0, bytes), false)).collect();
    tracker.add_list(time_ns, &alive);
    lines(tracker.in_use(0))
}

fn lines(samples: impl IntoIterator<Item = UnwoundSample>) -> Vec<String> {
    let line = |UnwoundSample { stack, tick, .. }| {
        let site = stack.sites().next().map_or(String::new(), |site| format!("{} ", site.0));
        format!("{}: {site}{:?} {}", tick.pid, stack.task.memory.unwrap(), tick.weight)
    };
    let mut lines: Vec<_> = samples.into_iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn a_process_adds_up_to_the_kernels_count() {
    let mut tracker = tracker(&[]);
    fault(&mut tracker, record(1, change::TOUCHED, span(10, 1)), 7, 30);
    fault(&mut tracker, record(1, change::POPULATED, span(0, 61)), 8, 60);
    let expected = ["1: 7 Touched 30", "1: 8 Populated 60", "1: BeforeRecording 10", "2: BeforeRecording 5"];
    assert_eq!(in_use(&mut tracker, 0, &[(1, 100), (2, 5)]), expected);
    assert_eq!(in_use(&mut tracker, 0, &[(1, 45)]), ["1: 7 Touched 15", "1: 8 Populated 30"]);
}

#[test]
fn growth_without_a_sample_is_never_said_to_be_from_before_the_recording() {
    let mut tracker = tracker(&[]);
    assert_eq!(in_use(&mut tracker, 0, &[(1, 60)]), ["1: BeforeRecording 60"]);
    fault(&mut tracker, record(1, change::TOUCHED, span(10, 1)), 7, 30);
    let expected = ["1: 7 Touched 30", "1: BeforeRecording 60", "1: Unsampled 110"];
    assert_eq!(in_use(&mut tracker, 1, &[(1, 200)]), expected);
}

#[test]
fn a_list_that_comes_late_leaves_newer_processes_alone() {
    let mut tracker = tracker(&[]);
    for (pid, change) in [(1, Change::Exec), (2, Change::Fork { parent: 3 })] {
        tracker.follow_process(pid, 10, &change);
        fault(&mut tracker, record(pid, change::TOUCHED, span(10, 1)), 7, 100);
    }
    assert_eq!(in_use(&mut tracker, 9, &[(1, 5)]), ["1: 7 Touched 100", "2: 7 Touched 100"]);
    assert_eq!(in_use(&mut tracker, 11, &[(1, 100)]), ["1: 7 Touched 100"]);
}

#[test]
fn a_heap_that_shrinks_and_a_new_program_give_their_pages_back() {
    let mut tracker = tracker(&[]);
    for (start, stack) in [(10, 7), (20, 8)] {
        let touched = MemoryRecord { heap_end: 30, ..record(1, change::TOUCHED, span(start, 1)) };
        fault(&mut tracker, touched, stack, 10);
    }
    tracker.add_record(&MemoryRecord { heap_end: 15, ..record(1, change::MOVED, Span::default()) });
    assert_eq!(in_use(&mut tracker, 0, &[(1, 12)]), ["1: 7 Touched 10", "1: BeforeRecording 2"]);
    tracker.follow_process(1, 0, &Change::Exec);
    assert_eq!(in_use(&mut tracker, 0, &[(1, 12)]), ["1: Unsampled 12"]);
}

#[test]
fn a_copy_is_new_memory_for_a_child_but_not_for_its_parent() {
    let mut tracker = tracker(&[]);
    fault(&mut tracker, record(1, change::TOUCHED, span(10, 1)), 7, 40);
    tracker.follow_process(2, 0, &Change::Fork { parent: 1 });
    for pid in [1, 2] {
        fault(&mut tracker, record(pid, change::COPIED, span(11, 1)), 8, 30);
    }
    let expected = ["1: 7 Touched 40", "2: 8 Copied 30", "2: Inherited 10"];
    assert_eq!(in_use(&mut tracker, 0, &[(1, 40), (2, 40)]), expected);
}

#[test]
fn only_a_process_that_ends_with_the_recording_counts_after_its_end() {
    let at_end = |targets: &[u32], time_ns, alive: &[(u32, u64)], is_service| {
        let mut tracker = tracker(targets);
        fault(&mut tracker, record(1, change::TOUCHED, span(10, 1)), 7, 100);
        assert_eq!(in_use(&mut tracker, time_ns, alive).len(), alive.len());
        lines(tracker.at_last_exit(0, is_service))
    };
    assert_eq!(at_end(&[1], 9 * SECOND_NS, &[], true), ["1: 7 Touched 100"]);
    assert_eq!(at_end(&[], SECOND_NS / 2, &[(2, 5)], false), ["1: 7 Touched 100"]);
    assert!(at_end(&[1, 2], 0, &[(2, 5)], false).is_empty(), "another target lives on");
    assert!(at_end(&[2], 0, &[], false).is_empty(), "it is only a target's child");
    assert!(at_end(&[], 2 * SECOND_NS, &[(2, 5)], false).is_empty());
    assert!(at_end(&[], 0, &[(2, 5)], true).is_empty());
}

#[test]
fn tens_of_gigabytes_fit_in_a_megabyte_and_keep_their_shares() {
    const INTERVAL: u64 = 512 << 10;
    const SAMPLES: u64 = 80_000;
    let mut tracker = tracker(&[]);
    for index in 0..SAMPLES {
        let stack = if index % 4 == 0 { 7 } else { 8 };
        fault(&mut tracker, record(1, change::TOUCHED, span(index * INTERVAL, 4096)), stack, INTERVAL);
    }
    assert!(tracker.extents() < 14_000, "{}", tracker.extents());
    in_use(&mut tracker, 0, &[(1, SAMPLES * INTERVAL)]);
    let weights: Vec<_> = tracker.in_use(0).map(|sample| sample.tick.weight / INTERVAL).collect();
    assert_eq!((weights.len(), weights.iter().sum()), (2, SAMPLES));
    assert!(weights.iter().any(|weight| weight.abs_diff(SAMPLES / 4) < SAMPLES / 50), "{weights:?}");
}

proptest! {
    #![proptest_config(profiler_testing::seeded(300))]

    #[test]
    fn extents_agree_with_an_owner_for_each_page(
        steps in prop::collection::vec((0..3, 0..40u64, 1..12u64, 0..40u64, 0..12u64), 1..20),
    ) {
        let (mut extents, mut pages) = (Extents::default(), BTreeMap::new());
        for (owner, (kind, start, length, new_start, new_length)) in steps.into_iter().enumerate() {
            let range = start..start + length;
            if kind == 0 {
                extents.replace(span(start, length), length, owner);
                pages.extend(range.map(|page| (page, owner)));
            } else if kind == 1 {
                let missing: Vec<_> = range.filter(|page| !pages.contains_key(page)).collect();
                extents.fill(span(start, length), missing.len() as u64, &owner);
                pages.extend(missing.into_iter().map(|page| (page, owner)));
            } else {
                extents.move_to(span(start, length), span(new_start, new_length));
                let moved: Vec<_> = pages.extract_if(range, |_, _| true).collect();
                pages.retain(|page, _| !(new_start..new_start + new_length).contains(page));
                let kept = moved.into_iter().filter(|(page, _)| page - start < new_length);
                pages.extend(kept.map(|(page, owner)| (page - start + new_start, owner)));
            }
        }
        let owners = extents.weights().flat_map(|(&owner, weight)| vec![owner; weight as usize]);
        prop_assert_eq!(owners.collect::<Vec<_>>(), pages.into_values().collect::<Vec<_>>());
    }
}
