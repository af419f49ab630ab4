use profiler_profiles::Symbol;
use profiler_profiles::examples::{PERIOD, namesakes};

use super::leaves::BY_FUNCTION;
use super::tests::in_memory;
use crate::store::tests::window;
use crate::store::{Archive, Direction, Selection};

/// The first window has a clash of its own. The others each have one function of a name, or know nothing of it.
fn archive() -> Archive {
    let windows: [&[_]; 4] = [
        &[("_Z5parsei", "p.cc", 1), ("_Z5parsed", "p.cc", 5)],
        &[("_Z5parsed", "p.cc", 5), ("helper", "/s/a.c", 3), ("once", "/s/a.c", 9)],
        &[("helper", "/s/b.c", 3)],
        &[("once", "", 0)],
    ];
    let windows = windows.into_iter().zip(0..).map(|(rows, index)| {
        let mut profile = namesakes(rows);
        profile.metadata = window(10 * index, &[]).metadata;
        profile
    });
    in_memory(&windows.collect::<Vec<_>>())
}

const EXPECTED: [(&str, i64); 5] =
    [("helper (a.c)", 2), ("helper (b.c)", 1), ("once", 4), ("parse(double)", 3), ("parse(int)", 1)];

#[test]
fn a_function_has_one_name_in_a_sum_of_windows() {
    let graph = archive().graph(&Selection::default()).unwrap();
    let name = |symbol: usize| &*graph.tree.symbols[symbol][2];
    let by_symbol = graph.function_own.iter().enumerate().map(|(symbol, own)| (name(symbol), own / PERIOD));
    let by_node =
        graph.tree.symbol.iter().zip(&graph.own).map(|(&it, own)| (name(it as usize), own / PERIOD));
    for mut found in [by_symbol.collect::<Vec<_>>(), by_node.collect()] {
        found.retain(|(_, own)| *own != 0);
        found.sort();
        assert_eq!(found, EXPECTED);
    }
}

#[test]
fn the_timeline_and_a_history_go_by_the_same_names() {
    let archive = archive();
    let series = archive.timeline(&Selection::default(), Some(BY_FUNCTION)).unwrap().series;
    for (name, samples) in EXPECTED {
        let own = series.iter().find(|series| series.value == format!("n\tapp\t{name}")).unwrap().total;
        let chart = archive.chart(&Selection::default(), |symbol| symbol.is_called(name)).unwrap();
        assert_eq!([own, chart.own], [samples * PERIOD; 2], "{name}");
    }
}

#[test]
fn so_do_a_search_the_callees_and_the_bottom_up_graph() {
    let (archive, all) = (archive(), Selection::default());
    let graph = archive.compared_graph(&all, None, Direction::BottomUp).unwrap();
    let callees = archive.neighbours(&[&all], |symbol| symbol.name == "main").unwrap().remove(0).callees;
    for (name, samples) in EXPECTED {
        let found = archive.matching_totals(&[&all], |shown| shown == name).unwrap()[0];
        let called = callees.iter().find(|(key, _)| Symbol::of_key(key).name == name).unwrap().1;
        // Each stack goes from the function through `main` to the process.
        let (tree, parent) = (&graph.tree, |node: usize| graph.tree.parent[node] as usize);
        let leaf = |node: usize| &tree.symbols[tree.symbol[parent(parent(node))] as usize][2];
        let below = graph.own.iter().enumerate().filter(|&(node, _)| leaf(node) == name);
        assert_eq!([found, called, below.map(|(_, own)| own).sum()], [samples * PERIOD; 3], "{name}");
    }
}
