//! Choosing among hosts and among sample types.

use std::fs;

use profiler_profiles::examples::PERIOD;
use profiler_profiles::{Profile, ValueType};

use super::tests::{filtered, in_memory, seconds};
use crate::store::tests::{NOON, ROOMY, SECOND, window};
use crate::store::*;

/// Each host has windows of ten seconds that start at these times, in which it uses a fifth of a core.
fn hosts(starts: [&[i64]; 2]) -> Archive {
    let sources = starts.iter().zip(["a", "b"]).map(|(starts, host)| {
        let recent = Recent::default();
        for &start in *starts {
            let mut window = window(start, &[(host, "f", 200)]);
            // Their notes name the same machine.
            window.relabel(&[("host".into(), host.into())], &[]);
            recent.add(&window);
        }
        Source::recent(recent)
    });
    Archive::new(sources.collect(), QueryBudget::default())
}

fn cores(archive: &Archive, selection: &Selection) -> f64 {
    let graph = archive.graph(selection).unwrap();
    graph.own.iter().sum::<i64>() as f64 / graph.coverage.duration_ns as f64
}

#[test]
fn a_host_that_is_filtered_out_adds_no_time() {
    let archive = hosts([&[0, 10], &[20, 30, 40]]);
    for filter in [("host", "a", false), ("host", "a", true), ("comm", "b", false)] {
        assert_eq!(cores(&archive, &filtered(&[filter])), 0.2, "{filter:?}");
    }
    assert_eq!(cores(&archive, &Selection::default()), 0.2);
    let only_b = Selection { range: seconds(0, 50).range, ..filtered(&[("host", "b", false)]) };
    let timeline = archive.timeline(&only_b, None).unwrap();
    assert_eq!([timeline.covered[100], timeline.covered[700]], [false, true]);
    let (points, _) = archive.history(&Selection::default(), |_| true).unwrap();
    assert_eq!(points.iter().map(|point| &*point.host).collect::<String>(), "aabbb");
}

#[test]
fn hosts_whose_windows_end_at_other_moments_add_up_in_any_range() {
    let archive = hosts([&[0, 10, 20], &[4, 14, 24]]);
    for (from, to) in [(10, 20), (4, 24), (10, 14), (14, 20)] {
        assert_eq!(cores(&archive, &seconds(from, to)), 0.4, "{from} to {to}");
    }
    let edges = archive.timeline(&seconds(0, 34), None).unwrap().edges_ms;
    assert_eq!(
        Vec::from_iter(edges.iter().map(|ms| ms / 1000 - NOON / SECOND)),
        [0, 4, 10, 14, 20, 24, 30, 34]
    );
}

/// `run` has 3 samples of CPU time, and `wait` 7 off the CPU.
fn with_waits(second: i64) -> Profile {
    let mut window = window(second, &[("app", "main;wait", 7), ("app", "main;run", 3)]);
    window.metadata.sample_types.extend([ValueType::new("off_cpu", "nanoseconds"), ValueType::wall()]);
    window.samples[0].values = vec![7, 0, 7 * PERIOD, 7 * PERIOD];
    window.samples[1].values = vec![3, 3 * PERIOD, 0, 3 * PERIOD];
    window
}

fn of_type(name: &str) -> Selection {
    Selection { sample_type: Some(name.into()), ..Selection::default() }
}

#[test]
fn the_index_holds_every_sample_type_and_passes_over_windows_that_lack_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path(), ROOMY, None).unwrap();
    store.add(&window(-10, &[("app", "main;run", 50)])).unwrap();
    // A whole hour, whose sum has only the default type.
    (0..6).for_each(|slot| store.add(&with_waits(slot * 600)).unwrap());
    drop(store);
    let archive = Archive::new(vec![Source::store(folder.path(), None)], QueryBudget::default());
    assert_eq!(archive.newest(&Deadline::default()).sample_type.unwrap(), "wall/nanoseconds");
    for (name, total, of_run, samples, lacking) in [
        ("wall", 60 * PERIOD, 18 * PERIOD, 60, 1),
        ("off_cpu/nanoseconds", 42 * PERIOD, 0, 42, 1),
        ("cpu", 68 * PERIOD, 68 * PERIOD, 68, 0),
        ("samples", 110, 68, 110, 0),
    ] {
        let graph = archive.graph(&of_type(name)).unwrap();
        assert_eq!(
            (graph.own.iter().sum(), graph.samples, graph.coverage.lacking),
            (total, samples, lacking)
        );
        assert_eq!(graph.coverage.duration_ns, (70 - 10 * lacking as i64) * SECOND);
        let (points, _) = archive.history(&of_type(name), |symbol| symbol.name == "run").unwrap();
        assert_eq!(points.iter().map(|point| point.own).sum::<i64>(), of_run, "{name}");
        assert_eq!(archive.label_values(&of_type(name), "comm").unwrap(), [("app".into(), total)]);
        let mut in_windows = 0;
        let add = |window: Profile| {
            in_windows += window.total();
            Ok(())
        };
        archive.each_window(&of_type(name), add).unwrap();
        assert_eq!(in_windows, total);
    }
    let refusal = archive.coverage(&of_type("heap")).unwrap().check_sample_type().unwrap_err().to_string();
    assert!(refusal.contains("only samples/count, cpu/nanoseconds, off_cpu/nanoseconds, wall"), "{refusal}");
}

#[test]
fn sources_with_other_defaults_open_on_a_type_that_all_have() {
    let mut archive = in_memory(&[with_waits(0)]);
    archive.sources.append(&mut in_memory(&[window(0, &[("db", "f", 1)])]).sources);
    let newest = archive.newest(&Deadline::default());
    assert_eq!(
        (&*newest.sample_type.unwrap(), newest.sample_types.len(), newest.window_ms),
        ("cpu/nanoseconds", 4, 10_000)
    );
}

#[test]
fn a_released_index_is_built_again_only_for_a_sample_type_that_it_lacks() {
    let (released, hour) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/store-1"), "2026-12-29T11");
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join(hour)).unwrap();
    for file in fs::read_dir(format!("{released}/{hour}")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(hour).join(file.file_name())).unwrap();
    }
    let archive = Archive::new(vec![Source::store(folder.path(), None)], QueryBudget::default());
    let types = |name| archive.coverage(&of_type(name)).unwrap().sample_types.len();
    assert_eq!([types("cpu"), types("samples")], [1, 2]);
    assert_eq!(archive.graph(&of_type("samples")).unwrap().own.iter().sum::<i64>(), 259);
}
