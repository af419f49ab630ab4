//! With `--memory` or `--event`, each server gets the new profiles in a form that it does not misread.

use profiler_tests::{Workspace, wait_until};

use crate::servers::{Collector, Received, StandIn, of_type};

const MIB: u64 = 1 << 20;

/// `run` gets the flags that send to all three. Returns what OTLP, Parca and Pyroscope have received.
fn received(run: impl FnOnce(&Workspace, &str)) -> [Vec<Received>; 3] {
    let workspace = Workspace::built("$CC $SRC/resident.c -o app");
    let (stand_in, collector) = (StandIn::start(&workspace), Collector::configure(&workspace, false));
    let running = collector.start(&workspace);
    let otlp = format!("--otlp http://127.0.0.1:{}", collector.http);
    run(
        &workspace,
        &format!("--interval 300ms {otlp} {} --pyroscope-header X-Scope-OrgID=team", stand_in.flags()),
    );
    running.interrupt(&workspace);
    let [parca, pyroscope] =
        ["parca", "pyroscope"].map(|name| StandIn::received_of_any_type(&workspace, name));
    [Collector::received_of_any_type(&workspace), parca, pyroscope]
}

#[test]
fn each_window_has_the_whole_level_and_only_its_own_allocations() {
    let all = received(|workspace, flags| {
        let mut profiler =
            workspace.start_profiler(&format!("exec $PROFILER --memory {flags} -- ./app keeps waits"));
        let levels = || workspace.read("series.json").matches("memory:inuse_space").count();
        wait_until("three windows have a level", || levels() >= 3);
        profiler.release();
        profiler.wait(workspace).expect_status(0);
    });
    // Parca sums only the types that end in `delta`.
    let types = [
        ["alloc_space/bytes by space/bytes", "inuse_space/bytes by space/bytes"],
        ["memory:alloc_space:bytes:space:bytes:delta", "memory:inuse_space:bytes:space:bytes"],
        ["alloc_space:bytes", "inuse_space:bytes"],
    ];
    for (received, [allocated, in_use]) in all.iter().zip(types) {
        let is_all = |bytes: u64| bytes.abs_diff(16 * MIB) < MIB;
        assert!(is_all(of_type(received, allocated).count("main keeps")), "{allocated}");
        let levels = received.iter().filter(|profile| profile.types == [in_use]);
        let levels: Vec<_> = levels.map(|profile| profile.stacks.count("main keeps")).collect();
        assert!(levels.len() >= 3 && is_all(levels[levels.len() - 1]), "{in_use}: {levels:?}");
    }
    for Received { labels, .. } in all[2].iter().filter(|profile| profile.types == ["alloc_space:bytes"]) {
        assert_eq!([&labels["__name__"], &labels["__delta__"]], ["memory", "false"]);
    }
}

#[test]
fn an_event_arrives_as_its_count_under_a_name_without_a_dash() {
    let mut count = 0;
    let all = received(|workspace, flags| {
        let outcome = workspace.succeed(&format!("$RECORD -e page-faults {flags} -- ./app keeps"));
        count = outcome.stacks.total();
    });
    let types = [
        "page_faults/count by page_faults/count",
        "parca_agent:page_faults:count:page_faults:count:delta",
        "page_faults:count",
    ];
    for (received, name) in all.iter().zip(types) {
        assert!(count > 4000 && of_type(received, name).total() == count, "{name} of {count}");
    }
}
