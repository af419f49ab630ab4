//! `tests/fixtures/store-1`: five windows of `chain.c` and their index, as the binary of commit 375ac66 wrote
//! them. Do not write them again with a later one.

use profiler_tests::Workspace;
use serde_json::Value;

use crate::server::{get, serving};

pub const HOUR: &str = "2026-12-29T11";
const TICKS: u64 = 259;
const CPU_NS: u64 = 1_302_757_963;
const LEAF_NS: [u64; 5] = [276_373_515, 276_356_337, 286_473_805, 372_516_717, 86_012_464];

/// With a copy as `store`, which has the modes that the release gave it.
pub fn with_released_store() -> Workspace {
    let workspace = Workspace::empty();
    workspace.succeed("cp -R $SRC/../fixtures/store-1 store; chmod -R u=rwX,go=rX store");
    workspace
}

/// Puts `count` copies of one of its windows into a store, a minute apart from `first` on, in the words of `date`.
/// Each is ten seconds long, and looks as if it was written when its name says.
pub fn plant(workspace: &Workspace, store: &str, first: &str, count: u32) {
    workspace.succeed(&format!(
        "mkdir -p {store}; echo 1 >{store}/profiler-store; set -- $SRC/../fixtures/store-1/*/*.pb.gz
         for ((first = at = $(date -d '{first}' +%s); at < first + 60 * {count}; at += 60)); do
             TZ=UTC printf -v file '{store}/%(%Y-%m-%dT%H/%Y%m%dT%H%M%S)T.000Z_10000ms.pb.gz' $at
             install -D -m 644 $1 $file; touch -d @$((at + 10)) $file
         done"
    ));
}

fn expect_whole(workspace: &Workspace) {
    let json = |command| -> Value {
        let command = format!("$PROFILER {command} --where host=fixture --format json");
        serde_json::from_str(&workspace.succeed(&command).stdout).unwrap()
    };
    let top = json("top store");
    assert_eq!([&top["samples"], &top["total"]], [TICKS, CPU_NS]);
    let history = json("history store --function leaf");
    let rows = history.as_array().unwrap().iter().filter(|row| row["host"] == "fixture");
    assert_eq!(rows.map(|row| row["total_ns"].as_u64().unwrap()).collect::<Vec<_>>(), LEAF_NS);
    let stacks = workspace.stacks_where("store", "zone=west");
    assert_eq!([stacks.total(), stacks.count("main outer middle leaf inlined burn spin")], [TICKS, 255]);
    let _server = serving(workspace, "exec $PROFILER serve store --listen 0");
    let graph: Value = serde_json::from_str(&get(workspace, "/api/graph?where=host=fixture", "").1).unwrap();
    assert_eq!([&graph["samples"], &graph["damaged"]], [TICKS, 0]);
}

#[test]
fn the_released_store_opens_whole_and_takes_more_windows() {
    let workspace = with_released_store();
    expect_whole(&workspace);
    // Its index was used as it is.
    workspace.succeed("diff -r $SRC/../fixtures/store-1 store");
    workspace.succeed("$PROFILER --store store -- true").expect_said("Stored 1 window");
    expect_whole(&workspace);
    assert_eq!(workspace.succeed("find store -name '*.pb.gz'").stdout.lines().count(), 6);
    assert_eq!(workspace.read("store/profiler-store"), "1\n");
}
