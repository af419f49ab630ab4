//! However much of a graph is left out, the figures that remain are those of the stacks themselves.

use profiler_profiles::examples::{PERIOD, counts, recording};
use profiler_profiles::{Label, Profile, Symbol};
use profiler_testing::seeded;
use proptest::prelude::*;

use super::graph::Graph;
use super::tests::{in_memory, seconds};
use crate::store::tests::{NOON, SECOND, window};
use crate::store::*;

type Stack = (Vec<String>, i64);

/// Three windows, each in a segment of its own. Five names make stacks that overlap and recur.
fn any_windows() -> impl Strategy<Value = Vec<Profile>> {
    let samples = prop::collection::vec(("[pq]", "([a-e];){0,6}", 1..100i64), 1..25);
    prop::collection::vec(samples, 3).prop_map(|windows| {
        let windows = windows.iter().zip(0..).map(|(samples, at)| {
            let mut window = recording(&Vec::from_iter(samples.iter().map(|it| (&*it.0, &*it.1, it.2))));
            window.metadata.start_ns = NOON + at * 600 * SECOND;
            window
        });
        windows.collect()
    })
}

fn stacks_of(windows: &[Profile]) -> Vec<Stack> {
    let stacks = windows.iter().flat_map(counts);
    stacks.map(|(stack, count)| (stack.split(';').map(String::from).collect(), count * PERIOD)).collect()
}

fn sum(stacks: &[Stack], is_in: impl Fn(&[String]) -> bool) -> i64 {
    stacks.iter().filter(|(stack, _)| is_in(stack)).map(|(_, value)| value).sum()
}

/// `side` has the values for the nodes of `graph`.
fn expect_exact(graph: &Graph, side: &Graph, stacks: &[Stack]) {
    let mut paths = vec![Vec::new()];
    for node in 1..graph.tree.parent.len() {
        let name = graph.tree.symbols[graph.tree.symbol[node] as usize][2].clone();
        paths.push([paths[graph.tree.parent[node] as usize].clone(), vec![name]].concat());
    }
    for (node, path) in paths.iter().enumerate() {
        let below = (0..paths.len()).filter(|&other| paths[other].starts_with(path));
        let total: i64 = below.map(|other| side.own[other] + side.hidden[other]).sum();
        assert_eq!(total, sum(stacks, |stack| stack.starts_with(path)), "{path:?}");
        assert_eq!(side.own[node], sum(stacks, |stack| stack == path), "{path:?}");
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_box_of_both_sides_is_exact_in_either_direction(windows in any_windows(), max_nodes in 2..20usize) {
        let (archive, now, base) = (in_memory(&windows), seconds(600, 1800), seconds(0, 1200));
        let mut sides = [stacks_of(&windows[1..]), stacks_of(&windows[..2])];
        for direction in [Direction::TopDown, Direction::BottomUp] {
            let graph = archive.graph_within(&now, Some(&base), direction, max_nodes).unwrap();
            prop_assert!(graph.own.len() <= max_nodes);
            prop_assert!(graph.is_thinned || graph.hidden.iter().all(|&value| value == 0));
            expect_exact(&graph, &graph, &sides[0]);
            expect_exact(&graph, graph.base.as_ref().unwrap(), &sides[1]);
            sides.iter_mut().flatten().for_each(|(stack, _)| stack.reverse());
        }
    }

    #[test]
    fn a_search_and_a_functions_neighbours_count_each_stack_once(windows in any_windows()) {
        let (archive, all, stacks) = (in_memory(&windows), Selection::default(), stacks_of(&windows));
        let is_match = |name: &str| name == "a" || name == "b";
        let expected = sum(&stacks, |stack| stack.iter().any(|name| is_match(name)));
        prop_assert_eq!(archive.matching_totals(&[&all], is_match).unwrap(), [expected]);

        let found = archive.neighbours(&[&all], |symbol| symbol.name == "a").unwrap().remove(0);
        prop_assert_eq!(found.own, sum(&stacks, |stack| stack[stack.len() - 1] == "a"));
        prop_assert_eq!(found.total, sum(&stacks, |stack| stack.contains(&"a".into())));
        for name in ["a", "b", "p"] {
            let of = |list: &[(String, i64)]| list.iter().find(|it| Symbol::of_key(&it.0).name == name).map_or(0, |it| it.1);
            let calls = |pair: [&str; 2]| sum(&stacks, |stack| stack.windows(2).any(|it| it == pair));
            prop_assert_eq!([of(&found.callers), of(&found.callees)], [calls([name, "a"]), calls(["a", name])]);
        }
    }
}

#[test]
fn a_series_that_starts_light_among_too_many_keeps_all_of_its_time() {
    let crowded = |second: i64, own: i64| {
        let mut profile = window(second, &[[("app", "f", 2); 200].as_slice(), &[("app", "f", own)]].concat());
        let pids = (0..200).map(|at| format!("{:01000}", second + at)).chain(["7".into()]);
        profile.label_sets = pids.map(|pid| vec![Label::text("pid", pid)]).collect();
        profile
    };
    let recent = Recent::default();
    (0..6).for_each(|at| recent.add(&crowded(at * 600, if at < 5 { 1 } else { 900 })));
    let archive = Archive::new(vec![Source::recent(recent)], QueryBudget::new(Some(4 << 20)));
    let series = archive.timeline(&seconds(0, 3600), Some("pid")).unwrap().series;
    assert_eq!((&*series[0].value, series[0].total), ("7", 905 * PERIOD));
    assert_eq!(archive.label_values(&seconds(0, 3600), "pid").unwrap()[0], ("7".into(), 905 * PERIOD));
}
