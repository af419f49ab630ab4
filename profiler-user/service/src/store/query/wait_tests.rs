//! Waits count for the function that waited, and those of idle threads can be left out.

use profiler_profiles::examples::PERIOD;
use profiler_profiles::{Profile, Symbol};

use super::leaves::BY_FUNCTION;
use super::tests::{filtered, seconds};
use crate::store::tests::{ROOMY, window};
use crate::store::*;

const IN_KERNEL: &str = "schedule@[kernel.kallsyms];[sleeping]";

/// An hour, so that a query for all of it reads the hour's sum.
fn stored() -> (tempfile::TempDir, Archive) {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path(), ROOMY, None).unwrap();
    let (fetching, idling) =
        (format!("main;fetch;recv@libc.so.6;{IN_KERNEL}"), format!("main;epoll_wait@libc.so.6;{IN_KERNEL}"));
    for slot in 0..6 {
        store
            .add(&window(
                slot * 600,
                &[("web", &fetching, 700), ("web", "main;fetch", 300), ("pool", &idling, 1000)],
            ))
            .unwrap();
    }
    let archive = Archive::new(vec![Source::store(folder.path(), None)], QueryBudget::default());
    (folder, archive)
}

#[test]
fn a_wait_is_the_self_time_of_the_function_that_waited() {
    let ((folder, archive), all) = (stored(), seconds(0, 3600));
    let graph = archive.graph(&all).unwrap();
    let of = |name: &str| {
        let symbol = graph.tree.symbols.iter().position(|symbol| symbol[2] == name).unwrap();
        [graph.function_own[symbol] / PERIOD, graph.function_total[symbol] / PERIOD]
    };
    assert_eq!([of("fetch"), of("recv"), of("[sleeping]")], [[6000, 6000], [0, 4200], [0, 10_200]]);
    assert!(graph.has_waits && folder.path().join("2024-02-29T12/20240229T12Z.index").exists());

    assert_eq!(archive.chart(&all, |symbol| symbol.name == "fetch").unwrap().own, 6000 * PERIOD);
    let series = archive.timeline(&all, Some(BY_FUNCTION)).unwrap().series;
    assert_eq!(Vec::from_iter(series.iter().map(|it| Symbol::of_key(&it.value).name)), ["fetch", "main"]);
    let tree = archive.compared_graph(&all, None, Direction::BottomUp).unwrap().tree;
    let first_row = tree.symbol.iter().zip(&tree.parent).skip(1).filter(|(_, parent)| **parent == 0);
    let mut names: Vec<_> = first_row.map(|(&symbol, _)| &tree.symbols[symbol as usize][2]).collect();
    names.sort();
    assert_eq!(names, ["fetch", "main"]);
}

#[test]
fn the_waits_of_idle_threads_have_a_label() {
    let (_folder, archive) = stored();
    let values = archive.label_values(&Selection::default(), "idle_thread").unwrap();
    assert_eq!(values, [("".into(), 6000 * PERIOD), ("true".into(), 6000 * PERIOD)]);
    let busy = filtered(&[("idle_thread", "true", true)]);
    assert_eq!(archive.label_values(&busy, "comm").unwrap(), [("web".into(), 6000 * PERIOD)]);
    let check = |window: Profile| {
        assert_eq!(window.totals_by_label("comm"), [("web".into(), 1000 * PERIOD)]);
        Ok(())
    };
    archive.each_window(&busy, check).unwrap();
}
