//! The spool that comes with a store, and one that an earlier release has left.

use profiler_tests::{CHAIN, Workspace};

use crate::failures::wait_for_files;
use crate::servers::{Collector, StandIn, stacks_with};

#[test]
fn a_store_brings_a_private_spool_that_outlasts_an_outage_and_a_restart() {
    let workspace = Workspace::with_chain();
    let collector = Collector::configure(&workspace, false);
    let record = format!(
        "umask 0; exec env SUDO_UID=1234 SUDO_GID=1234 $RECORD --interval 200ms --store store --otlp http://127.0.0.1:{}",
        collector.http
    );
    let mut workload = workspace.start_workload("exec ./app 600 gate");
    let profiler = workspace.start_profiler(&format!("{record} --pid {}", workload.pid()));
    workload.release();
    wait_for_files(&workspace, "*.pb.gz", 4);
    let first = profiler.interrupt(&workspace).stat("recorded");
    drop(workload);
    let modes = || workspace.succeed("find store/spool -printf '%y %m %U\\n' | sort -u").stdout;
    assert_eq!(modes(), "d 700 1234\nf 600 1234\n");
    assert_eq!(workspace.stacks_where("store", "").total(), first);

    // Sharing the store does not share the spool, and retention leaves it alone.
    workspace.succeed("chmod -R g+rX store");
    let second = workspace.succeed(&format!("{record} --retain-size 1 -- ./app 0.05")).stat("recorded");
    assert_eq!(modes(), "d 700 1234\nf 600 1234\n");

    let running = collector.start(&workspace);
    let third = workspace.succeed(&format!("{record} -- ./app 0.05")).stat("recorded");
    workspace.succeed("rm -d store/spool/v1 store/spool");
    let fourth = workspace.succeed(&format!("{record} --no-spool -- ./app 0.05")).stat("recorded");
    assert!(!workspace.path("store/spool").exists());
    let arrived = stacks_with(&Collector::stop(running, &workspace), &[]).total();
    assert_eq!(arrived, first + second + third + fourth);
}

/// tests/fixtures/spool-1/README.md says what it holds.
#[test]
fn a_spool_of_version_1_is_sent_from_where_each_collector_had_got_to() {
    let workspace = Workspace::empty();
    let (servers, collector) = (StandIn::start_ageless(&workspace), Collector::configure(&workspace, false));
    let running = collector.start(&workspace);
    let outcome = workspace.succeed(&format!(
        "cp -R $SRC/../fixtures/spool-1 spool
        $RECORD --spool spool --otlp http://127.0.0.1:{} {} --pyroscope-header X-Scope-OrgID=team \
            --pyroscope-max-age 3650d -- true",
        collector.http,
        servers.flags()
    ));
    let [parca, pyroscope] = StandIn::received_by_both(&workspace);
    let totals =
        |received: &[_]| ["alpha", "beta"].map(|name| stacks_with(received, &[("comm", name)]).total());
    assert_eq!(totals(&Collector::stop(running, &workspace)), [34, 16 + 35], "{}", outcome.stderr);
    assert_eq!(totals(&pyroscope), [34, 44 + 35]);
    assert_eq!(totals(&parca), [43 + 34, 44 + 35]);
    assert_eq!(stacks_with(&parca, &[("comm", "beta")]).count(CHAIN), 78);
    assert_eq!(workspace.succeed("stat -c %a spool/v1; ls spool/v1").stdout, "700\n");
}
