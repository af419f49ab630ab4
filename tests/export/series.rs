//! Parca and Pyroscope.

use profiler_tests::{CHAIN, Workspace};

use crate::servers::{Received, StandIn, program, stacks_with};

const TENANT: &str = "--pyroscope-header X-Scope-OrgID=team";

#[test]
fn both_get_every_sample_under_its_own_labels() {
    let workspace = Workspace::built("$CC $SRC/chain.c -o app; cp app other");
    let servers = StandIn::start(&workspace);
    let outcome = workspace.succeed(&format!(
        "$RECORD --interval 300ms {} {TENANT} --label team.name=a -- sh -c './app 0.4; ./other 0.3'",
        servers.flags()
    ));
    for received in StandIn::received_by_both(&workspace) {
        assert_eq!(stacks_with(&received, &[("team_name", "a")]).total(), outcome.stat("recorded"));
        for name in ["app", "other"] {
            let stacks = stacks_with(&received, &[("comm", name)]);
            stacks.expect_whole(CHAIN);
            assert_eq!(
                stacks.total(),
                outcome.stacks.0.iter().filter(|it| it.0[0] == name).map(|it| it.1).sum::<u64>()
            );
        }
        for Received { labels, .. } in &received {
            let has = ["service_name", "host", "pid", "thread"].map(|key| labels.contains_key(key));
            assert_eq!(has, [true, true, false, false], "{labels:?}");
        }
    }
}

/// Puts a window beyond all of Pyroscope's limits in the spool, with these progress marks, and sends it.
fn send_large_window(workspace: &Workspace, marks: &str, flags: &str) {
    workspace.succeed(&format!(
        "mkdir -p spool/v1; {} window > spool/v1/0000000001.{marks}.unsent",
        program("standin")
    ));
    let mut workload = workspace.start_workload("exec ./app 0 gate");
    let profiler =
        workspace.start_profiler(&format!("exec $RECORD {flags} --spool spool --pid {}", workload.pid()));
    crate::failures::wait_for_backlog(workspace);
    workload.release();
    profiler.wait(workspace).expect_status(0);
}

fn expect_large_window(received: &[Received], depth: usize) {
    let stacks = stacks_with(received, &[("service_name", "large")]);
    assert_eq!((stacks.total(), stacks.0.len()), (40_007, 40_001));
    let (deep, count) = stacks.0.iter().max_by_key(|(frames, _)| frames.len()).unwrap();
    assert_eq!((deep.len(), &*deep[depth - 1], *count), (depth, "deep_leaf", 7));
    assert_eq!(deep[0] == "[truncated]", depth == 1000);
}

#[test]
fn a_window_beyond_every_limit_arrives_whole() {
    let workspace = Workspace::with_chain();
    let servers = StandIn::start(&workspace);
    send_large_window(&workspace, "parca-0-0.pyroscope-0-0", &format!("{} {TENANT}", servers.flags()));
    let [parca, pyroscope] = StandIn::received_by_both(&workspace);
    expect_large_window(&parca, 1500);
    expect_large_window(&pyroscope, 1000);
}

#[test]
fn over_otlp_pyroscope_gets_all_of_a_window_beyond_every_limit() {
    let workspace = Workspace::with_chain();
    let servers = StandIn::start(&workspace);
    send_large_window(&workspace, "otlp-0-0", &servers.otlp_flags());
    expect_large_window(&StandIn::received(&workspace, "pyroscope", "samples:count"), 1000);
}

#[test]
fn over_otlp_pyroscope_shows_every_process_of_a_program() {
    let workspace = Workspace::with_chain();
    let servers = StandIn::start(&workspace);
    let command = "sh -c './app 0.1; ./app 0.1; ./app 0.1'";
    let outcome = workspace.succeed(&format!("$RECORD {} -- {command}", servers.otlp_flags()));
    let received = StandIn::received(&workspace, "pyroscope", "samples:count");
    assert_eq!(stacks_with(&received, &[]).total(), outcome.stat("recorded"));
}

#[test]
fn a_failure_is_told_in_the_servers_words_and_costs_the_other_nothing() {
    let workspace = Workspace::with_chain();
    let servers = StandIn::start(&workspace);
    let flags =
        format!("{} --series-label pid --pyroscope-header x-key=hush-hush --spool spool", servers.flags());
    let outcome = workspace.succeed(&format!("$RECORD -vv --interval 200ms {flags} -- ./app 0.5"));
    outcome.expect_said("so its windows are held: HTTP 401 Unauthorized: no org id");
    assert!(!outcome.stderr.contains("hush") && !workspace.read("stats.json").contains("hush"));
    let [pyroscope, parca] = [0, 1].map(|index| &outcome.stats["collectors"][index]);
    assert!(pyroscope["queued_windows"] == parca["sent"] && pyroscope["retries"] == 0, "{}", outcome.stats);
    let [received, _] = StandIn::received_by_both(&workspace);
    assert_eq!(stacks_with(&received, &[]).total(), outcome.stat("recorded"));
    assert!(received.iter().all(|series| series.labels.contains_key("pid")));
}
