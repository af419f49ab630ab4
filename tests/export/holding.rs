//! A wrong token or URL loses no window.

use profiler_tests::Workspace;

use crate::servers::{Collector, StandIn, stacks_with};

#[test]
fn windows_wait_for_the_right_token() {
    let workspace = Workspace::with_chain();
    let servers = StandIn::start(&workspace);
    let mut workload = workspace.start_workload("echo stale-token > token; exec ./app 600 gate");
    let mut profiler = workspace.start_profiler(&format!(
        "exec $RECORD --interval 200ms --pid {} {} --otlp-token-file token",
        workload.pid(),
        servers.otlp_flags()
    ));
    workload.release();
    profiler.wait_for_times("HTTP 401 Unauthorized", 1);
    workspace.succeed("echo fresh > new; mv new token");
    let outcome = profiler.interrupt(&workspace);
    let received = StandIn::received(&workspace, "pyroscope", "samples:count");
    assert_eq!(stacks_with(&received, &[]).total(), outcome.stat("recorded"));
    outcome.expect_said("so its windows are held: HTTP 401 Unauthorized: the token has expired");
    outcome.expect_said("works again");
}

#[test]
fn every_protocol_keeps_its_windows_through_a_wrong_url_and_a_login_page() {
    let workspace = Workspace::with_chain();
    let (servers, collector) = (StandIn::start(&workspace), Collector::configure(&workspace, false));
    let running = collector.start(&workspace);
    let StandIn { parca, pyroscope, .. } = &servers;
    let (http, grpc) =
        (format!("http://127.0.0.1:{}", collector.http), format!("http://127.0.0.1:{}", collector.grpc));
    let mut recorded = 0;
    for (flags, words) in [
        (
            format!("--otlp {http}/wrong --pyroscope {pyroscope} --parca {grpc}"),
            ["held: HTTP 404", "held: HTTP 401", "held: gRPC UNIMPLEMENTED"].as_slice(),
        ),
        (
            format!("--otlp {pyroscope}/login --pyroscope {pyroscope}/moved --parca {grpc}"),
            &["held: its answer is application/json, and not the protocol's", "held: HTTP 302"],
        ),
        (
            format!("--otlp {parca} --otlp-protocol grpc --pyroscope {pyroscope}/login --parca {grpc}"),
            &["has the collector a profiles pipeline?", "not the protocol's"],
        ),
        (format!("--otlp {http} {} --pyroscope-header X-Scope-OrgID=team", servers.flags()), &[]),
    ] {
        let outcome = workspace.succeed(&format!("$RECORD --spool spool {flags} -- ./app 0.05"));
        recorded += outcome.stat("recorded");
        words.iter().for_each(|words| outcome.expect_said(words));
    }
    let [from_parca, from_pyroscope] = StandIn::received_by_both(&workspace);
    for received in [Collector::stop(running, &workspace), from_parca, from_pyroscope] {
        assert_eq!(stacks_with(&received, &[]).total(), recorded);
    }
}
