//! Queries within a budget.

use std::path::Path;

use profiler_profiles::Symbol;
use profiler_profiles::examples::PERIOD;
use profiler_profiles::{Profile, Sample};

use super::{NOON, ROOMY, SECOND, reopen, window};
use crate::store::{Archive, QueryBudget, Selection, Source, is_over_budget};

const BUDGET: u64 = 1 << 20;

/// Each stack is one tick, and has about 40 nodes of its own.
pub fn spread(second: i64, stacks: usize) -> Profile {
    let mut profile = window(second, &[("app", "a;b;c;d;e;f;g;h", 1)]);
    let mut random = fastrand::Rng::with_seed(second as u64);
    let mut stack = || (0..40).map(|_| random.u32(..8)).collect();
    profile.samples =
        (0..stacks).map(|_| Sample { stack: stack(), label_set: 0, values: vec![1, PERIOD] }).collect();
    profile
}

fn archive(store: &Path, limit: Option<u64>) -> Archive {
    Archive::new(vec![Source::store(store, None)], QueryBudget::new(limit))
}

/// All that must not depend on the budget.
fn figures(archive: &Archive) -> impl PartialEq + std::fmt::Debug + use<> {
    let all = Selection { range: NOON..NOON + 3600 * SECOND, ..Selection::default() };
    let graph = archive.graph(&all).unwrap();
    let mut functions: Vec<_> = (graph.tree.symbols.iter().cloned())
        .zip(graph.function_own.iter().copied().zip(graph.function_total.iter().copied()))
        .collect();
    functions.sort();
    let sums = (graph.samples, graph.coverage.windows, graph.own.iter().chain(&graph.hidden).sum::<i64>());
    drop(graph);
    let by_function = archive.timeline(&all, Some("(function)")).unwrap().series;
    let by_function: Vec<_> = by_function.into_iter().map(|series| (series.value, series.total)).collect();
    let history = archive.history(&all, |symbol: Symbol| symbol.name == "c").unwrap().0;
    (sums, functions, by_function, history, archive.label_values(&all, "comm").unwrap())
}

#[test]
fn a_small_budget_gives_the_same_figures_from_smaller_segments() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = reopen(folder.path(), ROOMY);
    [0, 10, 20, 600].into_iter().for_each(|second| store.add(&spread(second, 300)).unwrap());
    drop(store);
    let expected = figures(&archive(folder.path(), None));
    let small = archive(folder.path(), Some(BUDGET));
    assert_eq!(figures(&small), expected);
    assert_eq!(figures(&archive(folder.path(), None)), expected, "from the index that the small one saved");
    small.budget.reserve(BUDGET as usize).expect("every reservation has come back");
}

#[test]
fn a_window_that_cannot_fit_fails_only_the_queries_that_need_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = reopen(folder.path(), ROOMY).within(QueryBudget::new(Some(BUDGET)));
    [(0, 10), (600, 5000)]
        .into_iter()
        .for_each(|(second, stacks)| store.add(&spread(second, stacks)).unwrap());
    let small = archive(folder.path(), Some(BUDGET));
    let error = small.graph(&Selection::default()).err().unwrap();
    assert!(
        is_over_budget(&error) && format!("{error:#}").contains("the 1 MiB that the memory limit"),
        "{error:#}"
    );
    assert!(is_over_budget(&small.each_window(&Selection::default(), |_| Ok(())).unwrap_err()));
    let early = Selection { range: NOON..NOON + 10 * SECOND, ..Selection::default() };
    assert_eq!(small.graph(&early).unwrap().samples, 10);
    // It is not noted as damaged for those who have more memory.
    assert_eq!(archive(folder.path(), None).graph(&Selection::default()).unwrap().samples, 5010);
}

#[test]
fn windows_wait_in_memory_up_to_a_bound_while_they_cannot_be_written() {
    let folder = tempfile::tempdir().unwrap();
    let obstacle = folder.path().join("2024-02-29T12");
    std::fs::write(&obstacle, "").unwrap();
    let mut store = reopen(folder.path(), ROOMY).within(QueryBudget::new(Some(12_000)));
    (0..20).for_each(|at| assert!(store.add(&spread(at * 10, 1)).is_err()));
    let waiting = store.counts();
    assert!(waiting.held > 1 && waiting.failed > 1 && waiting.held + waiting.failed == 20, "{waiting:?}");
    std::fs::remove_file(obstacle).unwrap();
    store.add(&spread(200, 1)).unwrap();
    let newest: Vec<_> = (waiting.failed as i64..=20).map(|at| at * 10).collect();
    assert_eq!((super::starts(folder.path(), crate::store::ALL_TIME), store.counts().held), (newest, 0));
}
