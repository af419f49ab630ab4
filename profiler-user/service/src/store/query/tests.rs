use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use profiler_profiles::Symbol;
use profiler_profiles::examples::{PERIOD, any_profile, counts};
use profiler_profiles::{CgroupLoad, Profile};
use profiler_testing::seeded;
use proptest::prelude::*;

use crate::store::index::{Packed, Segment};
use crate::store::tests::{NOON, ROOMY, SECOND, window};
use crate::store::*;

/// `old` runs in the last window of one slot, and `new` in the first two of the next.
fn stored() -> (tempfile::TempDir, Archive) {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path(), ROOMY, None).unwrap();
    store.add(&window(-10, &[("app", "main;old;old", 500), ("db", "main", 100)])).unwrap();
    let mut stalled = window(0, &[("app", "main;new;leaf", 200), ("app", "main;new", 50)]);
    stalled.metadata.notes.stalled_ns = Some(2 * SECOND as u64);
    stalled.metadata.notes.cgroups.push(CgroupLoad {
        path: "/a".into(),
        throttled_ns: 9,
        ..Default::default()
    });
    store.add(&stalled).unwrap();
    store.add(&window(20, &[("app", "main;new", 1000)])).unwrap();
    let archive = Archive::new(vec![Source::store(folder.path(), None)], QueryBudget::default());
    (folder, archive)
}

pub(super) fn in_memory(windows: &[Profile]) -> Archive {
    let recent = Recent::default();
    windows.iter().for_each(|window| recent.add(window));
    Archive::new(vec![Source::recent(recent)], QueryBudget::default())
}

pub(super) fn seconds(from: i64, to: i64) -> Selection {
    Selection { range: NOON + from * SECOND..NOON + to * SECOND, ..Selection::default() }
}

pub(super) fn filtered(filters: &[(&str, &str, bool)]) -> Selection {
    let filters = filters.iter().map(|&(key, value, is_negated)| Filter {
        key: key.into(),
        value: value.into(),
        is_negated,
    });
    Selection { filters: filters.collect(), ..Selection::default() }
}

/// Self and total, in samples.
fn history(archive: &Archive, name: &str) -> Vec<[i64; 2]> {
    let (points, _) = archive.history(&Selection::default(), |it: Symbol| it.name == name).unwrap();
    points.iter().map(|point| [point.own / PERIOD, point.total / PERIOD]).collect()
}

fn index_of(store: &Path) -> PathBuf {
    store.join("2024-02-29T12/20240229T1200Z.index")
}

#[test]
fn ranges_and_filters_choose_samples() {
    let (_folder, archive) = stored();
    let samples = |selection| archive.graph(&selection).unwrap().samples;
    assert_eq!(
        [(-10, 4), (4, 30), (1, 2), (10, 20)].map(|(a, b)| samples(seconds(a, b))),
        [600, 1250, 250, 0]
    );
    assert_eq!(samples(filtered(&[("comm", "db", false), ("host", "web-1", false)])), 100);
    assert_eq!(samples(filtered(&[("comm", "db", false), ("comm", "app", false)])), 1850);
    assert_eq!(samples(filtered(&[("comm", "db", true), ("pod", "", false)])), 1750);
    let values = archive.label_values(&Selection::default(), "comm").unwrap();
    assert_eq!(values, [("app".into(), 1750 * PERIOD), ("db".into(), 100 * PERIOD)]);
}

#[test]
fn an_hours_sum_gives_the_same_graph_and_follows_its_windows() {
    let folder = tempfile::tempdir().unwrap();
    let stacks = ["main;f;g", "main;f", "main;h;f"];
    let mut windows: Vec<_> = (0..7)
        .map(|at| window(at * 600, &[("app", stacks[at as usize % 3], 1 + at), ("db", "main", 5)]))
        .collect();
    let figures = |archive: &Archive, selection: &Selection| {
        let graph = archive.graph(selection).unwrap();
        let names = graph.tree.symbol.iter().map(|&symbol| graph.tree.symbols[symbol as usize][2].clone());
        let mut nodes: Vec<_> = names.zip(graph.own).collect();
        nodes.sort();
        nodes
    };
    let archive = Archive::new(vec![Source::store(folder.path(), None)], QueryBudget::default());
    let (sum, mut written) = (folder.path().join("2024-02-29T12/20240229T12Z.index"), 0);
    for _ in 0..2 {
        let mut store = Store::open(folder.path(), ROOMY, None).unwrap();
        windows[written..].iter().for_each(|window| store.add(window).unwrap());
        drop(store);
        let as_is: Reader = Arc::new(|path| profiler_profiles::formats::read_pprof(&fs::read(path)?));
        let unsummed = Archive::new(vec![Source::store(folder.path(), Some(as_is))], QueryBudget::default());
        for selection in [Selection::default(), Selection::default(), filtered(&[("comm", "app", false)])] {
            assert_eq!(figures(&archive, &selection), figures(&unsummed, &selection));
        }
        assert!(sum.exists());
        written = windows.len();
        windows.push(window(20, &[("app", "main;late", 9)]));
    }
    let mut store = Store::open(folder.path(), Retention { age: None, bytes: 1 }, None).unwrap();
    store.add(&window(7200, &[("app", "main", 1)])).unwrap();
    assert!(!sum.exists());
}

#[test]
fn history_has_every_window_and_counts_recursion_once() {
    let (_folder, archive) = stored();
    assert_eq!(history(&archive, "old"), [[500, 500], [0, 0], [0, 0]]);
    assert_eq!(history(&archive, "new"), [[0, 0], [50, 250], [1000, 1000]]);
}

#[test]
fn the_timeline_shows_cores_gaps_and_stalls_and_adds_hosts_up() {
    let (folder, archive) = stored();
    let timeline = archive.timeline(&seconds(-10, 30), None).unwrap();
    let cores = |rates: &[f32]| [0, 200, 400, 719].map(|column| (rates[column] / 1e7).round() / 100.0);
    assert_eq!(
        (&*timeline.series[0].value, cores(&timeline.series[0].rates)),
        ("app", [0.5, 0.25, 0.0, 1.0])
    );
    assert_eq!(cores(&timeline.missed), [0.0, 0.2, 0.0, 0.0]);
    assert_eq!((timeline.covered[200], timeline.covered[400]), (true, false));
    assert_eq!((timeline.marks.len(), &*timeline.marks[0].cgroup), (1, "/a"));
    assert_eq!(timeline.coverage.duration_ns, 30 * SECOND);

    let recent = Recent::default();
    recent.add(&window(20, &[("app", "main", 500)]));
    let both = Archive::new(
        vec![Source::store(folder.path(), None), Source::recent(recent)],
        QueryBudget::default(),
    );
    assert_eq!(cores(&both.timeline(&seconds(-10, 30), None).unwrap().series[0].rates)[3], 1.5);
    assert_eq!(both.graph(&filtered(&[("source", "memory", false)])).unwrap().samples, 500);
}

#[test]
fn the_timeline_stacks_the_heaviest_functions_and_keeps_the_sum() {
    let stacks: Vec<_> = (1..=10).map(|count| (format!("main;f{count}"), count)).collect();
    let samples: Vec<_> = stacks.iter().map(|(stack, count)| ("app", stack.as_str(), *count)).collect();
    let archive = in_memory(&[window(-10, &samples), window(0, &[("app", "main;f1", 55)])]);
    let timeline = archive.timeline(&seconds(-10, 10), Some("(function)")).unwrap();
    let top = &timeline.series[0];
    assert_eq!((Symbol::of_key(&top.value).name, top.total), ("f1", 56 * PERIOD));
    assert_eq!([0, 719].map(|column| (top.rates[column] / 1e6).round()), [1.0, 55.0]);
    assert_eq!((timeline.series.len(), timeline.rest.total), (8, (2 + 3) * PERIOD));
}

#[test]
fn segments_add_up_to_one_tree_whatever_their_order() {
    let samples = [("app", "main;f;g;f", 9), ("app", "main;h", 1), ("app", "main;f", 4), ("db", "main;f", 2)];
    let windows = [0, 1, 2, 3].map(|at| window(at as i64 * 600, &[&samples[at..], &samples[..at]].concat()));
    let archive = in_memory(&windows);
    let figures = |max_nodes| {
        let graph = archive.graph_within(&Selection::default(), None, Direction::TopDown, max_nodes).unwrap();
        let f = graph.tree.symbols.iter().position(|symbol| symbol[2] == "f").unwrap();
        let mut own: Vec<_> = graph.own.iter().map(|value| value / PERIOD).collect();
        own.sort_unstable();
        (own, graph.function_total[f] / PERIOD)
    };
    assert_eq!(figures(100), (vec![0, 0, 0, 0, 0, 0, 4, 8, 16, 36], 60));
    assert_eq!(figures(6), (vec![0, 0, 0, 0, 16, 36], 60));
}

#[test]
fn the_index_is_used_and_follows_the_windows() {
    let (folder, archive) = stored();
    let expected = history(&archive, "new");
    let index = fs::read(index_of(folder.path())).unwrap();
    for damaged in [&index[..index.len() - 1], &[&index[..50], b"?", &index[51..]].concat(), b""] {
        fs::write(index_of(folder.path()), damaged).unwrap();
        assert_eq!(history(&archive, "new"), expected);
        assert_eq!(fs::read(index_of(folder.path())).unwrap(), index);
    }
    let windows = list(folder.path(), ALL_TIME).unwrap();
    // With its size unchanged, the file is not looked at.
    fs::write(&windows[2].path, vec![0; fs::read(&windows[2].path).unwrap().len()]).unwrap();
    fs::remove_file(&windows[1].path).unwrap();
    assert_eq!(history(&archive, "new"), [[0, 0], [1000, 1000]]);
    fs::write(&windows[2].path, "cut").unwrap();
    let graph = archive.graph(&Selection::default()).unwrap();
    assert_eq!((graph.samples, graph.coverage.damaged), (600, 1));
    assert!(graph.coverage.warnings[0].contains("T120020.000Z_10000ms.pb.gz: line 1: not a profile"));
}

#[test]
fn a_window_that_is_repaired_at_the_same_size_comes_back() {
    for takes_index in [true, false] {
        let (folder, archive) = stored();
        if !takes_index {
            fs::create_dir(index_of(folder.path())).unwrap();
        }
        let path = list(folder.path(), ALL_TIME).unwrap().remove(2).path;
        let or_damaged = fs::read(&path).unwrap();
        for (bytes, expected) in [(vec![0; or_damaged.len()], (850, 1)), (or_damaged, (1850, 0))] {
            fs::write(&path, bytes).unwrap();
            let graph = archive.graph(&Selection::default()).unwrap();
            assert_eq!((graph.samples, graph.coverage.damaged), expected);
        }
    }
}

#[test]
fn a_store_that_takes_no_index_is_read_all_the_same() {
    let (folder, archive) = stored();
    fs::create_dir(index_of(folder.path())).unwrap();
    assert_eq!([(); 2].map(|()| history(&archive, "new")[2]), [[1000, 1000]; 2]);
    assert_eq!(fs::read_dir(folder.path().join("2024-02-29T12")).unwrap().count(), 3);
}

#[test]
fn memory_holds_an_hour_and_shows_each_new_window() {
    let recent = Recent::default();
    let archive = Archive::new(vec![Source::recent(recent.clone())], QueryBudget::default());
    // The clock is set back for the third window, and far ahead for the fourth.
    for (second, length, kept) in
        [(0, 10, 1), (10, 3000, 2), (5, 10, 3), (900_000, 10, 4), (3030, 575, 4), (3605, 10, 4)]
    {
        let mut window = window(second, &[("app", "f", 1)]);
        window.metadata.duration_ns = length * SECOND;
        recent.add(&window);
        assert_eq!(history(&archive, "f").len(), kept);
    }
}

#[test]
fn files_that_measure_different_things_are_refused() {
    let (mut files, mut heap) = (Files::default(), window(0, &[("app", "f", 1)]));
    files.add(None, &heap).unwrap();
    heap.metadata.sample_types[1].unit = "bytes".into();
    files.add(None, &heap).unwrap();
    let archive = Archive::new(
        vec![files.into_source("files", Arc::new(|_| unreachable!())).unwrap()],
        QueryBudget::default(),
    );
    assert!(archive.graph(&Selection::default()).err().unwrap().to_string().contains("--sample-type"));
}

#[test]
fn two_kinds_of_nanoseconds_are_not_summed() {
    let (mut files, mut profile) = (Files::default(), window(0, &[("app", "f", 1)]));
    files.add(None, &profile).unwrap();
    profile.metadata.sample_types[1] = profiler_profiles::ValueType::wall();
    files.add(None, &profile).unwrap();
    let archive = Archive::new(
        vec![files.into_source("files", Arc::new(|_| unreachable!())).unwrap()],
        QueryBudget::default(),
    );
    let refusal = archive.graph(&Selection::default()).err().unwrap().to_string();
    assert!(refusal.contains("cpu/nanoseconds and others wall/nanoseconds"), "{refusal}");
}

#[test]
fn a_stores_level_has_a_history_but_no_sum_over_time() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path(), ROOMY, None).unwrap();
    for (start, bytes) in [(0, 5), (10, 7)] {
        let mut heap = window(start, &[("app", "f", bytes)]);
        heap.keep_column(0);
        heap.metadata.sample_types = vec![profiler_profiles::ValueType::new("inuse_space", "bytes")];
        store.add(&heap).unwrap();
    }
    let (archive, all) = (
        Archive::new(vec![Source::store(folder.path(), None)], QueryBudget::default()),
        Selection::default(),
    );
    assert_eq!(archive.graph(&all).unwrap().own.iter().sum::<i64>(), 7);
    assert_eq!(archive.label_values(&all, "comm").unwrap(), [("app".into(), 7)]);
    assert_eq!(archive.label_values(&seconds(0, 10), "comm").unwrap(), [("app".into(), 5)]);
    for by in [None, Some("(function)")] {
        let series = archive.timeline(&seconds(0, 20), by).unwrap().series.remove(0);
        assert_eq!((series.rates[0].round(), series.rates[719].round(), series.total), (5.0, 7.0, 7));
    }
    let chart = archive.chart(&seconds(0, 20), |symbol| symbol.name == "f").unwrap();
    assert_eq!((chart.total, chart.total_rates[0].round()), (7, 5.0));
    let (points, _) = archive.history(&all, |symbol| symbol.name == "f").unwrap();
    assert_eq!(points.iter().map(|point| point.total).collect::<Vec<_>>(), [5, 7]);
    let last = Selection { range: points[1].start_ns..i64::MAX, ..all };
    assert_eq!(archive.label_values(&last, "comm").unwrap(), [("app".into(), 7)]);
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn a_graph_of_any_size_keeps_the_sum_and_each_functions_figures(
        mut windows in prop::collection::vec(any_profile(), 1..4),
        max_nodes in 1..40usize,
    ) {
        windows.iter_mut().zip(0..).for_each(|(it, at)| it.metadata.start_ns = NOON + at * 400 * SECOND);
        let stacks: Vec<_> = windows.iter().flat_map(counts).collect();
        let sum = |is_in: &dyn Fn(&str) -> bool| stacks.iter().filter(|it| is_in(&it.0)).map(|it| it.1 * PERIOD).sum::<i64>();
        let graph = in_memory(&windows).graph_within(&Selection::default(), None, Direction::TopDown, max_nodes).unwrap();
        prop_assert!(graph.own.len() <= max_nodes);
        prop_assert_eq!(graph.own.iter().chain(&graph.hidden).sum::<i64>(), sum(&|_| true));
        let of = |values: &[i64], name| graph.tree.symbols.iter().zip(values).filter(|it| it.0[2] == name).map(|it| it.1).sum::<i64>();
        prop_assert_eq!(of(&graph.function_own, "a"), sum(&|stack| stack.ends_with(";a")));
        prop_assert_eq!(of(&graph.function_total, "[truncated]"), sum(&|stack| stack.contains("[truncated]")));
    }

    #[test]
    fn a_forged_index_never_panics(changes in prop::collection::vec((any::<usize>(), any::<u8>()), 1..4)) {
        let mut builder = index::Builder::default();
        builder.add(Default::default(), &window(0, &[("app", "main;f;g", 1), ("db", "main;h", 2)])).unwrap();
        let mut bytes = Vec::new();
        builder.finish().unwrap()[0].copy_to(&mut bytes).unwrap();
        // Sections this short are stored as they are.
        let length = bytes.len();
        changes.into_iter().for_each(|(at, byte)| bytes[length - 1 - at % 60] = byte % 8);
        let checksum = crc32fast::hash(&bytes[12..]);
        bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
        let budget = &QueryBudget::default();
        if let Ok(packed) = Packed::find_all(cache::Blob::new(bytes, budget).unwrap(), budget)
            && let segment = Segment::open(&packed[0], budget).unwrap()
            && let Ok(stacks) = segment.stacks(7)
        {
            _ = segment.rows(&stacks, |_| true, |_, node, _| assert!(stacks.symbol[node] < 7));
            _ = segment.sums(&stacks, |_| true);
        }
    }
}
