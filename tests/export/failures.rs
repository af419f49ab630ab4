//! Outages, `kill -9` and a full disk.

use std::collections::BTreeMap;

use profiler_tests::{CHAIN, Workspace};

use crate::servers::{Collector, stacks_with};

/// Until the shell's `condition` holds.
fn wait_until(workspace: &Workspace, condition: &str) {
    profiler_tests::wait_until(condition, || workspace.run(condition).status.success());
}

pub fn wait_for_files(workspace: &Workspace, pattern: &str, count: usize) {
    wait_until(workspace, &format!("(($(find . -name '{pattern}' 2>/dev/null | wc -l) >= {count}))"));
}

/// Until the windows that the spool has now have left it. It may never be empty, since a window can wait there until
/// the next one has come.
pub fn wait_for_backlog(workspace: &Workspace) {
    let list = "ls spool/v1 | sed -n 's/[.].*[.]unsent$//p'";
    workspace.succeed(&format!("{list} > backlog"));
    wait_until(workspace, &format!("! {list} | grep -qFxf backlog"));
}

/// The samples in each window that has any, oldest first.
fn stored(workspace: &Workspace) -> Vec<u64> {
    let files = workspace.succeed("find store -name '*.pb.gz' | sort").stdout;
    files.lines().map(|file| workspace.stacks_where(file, "").total()).filter(|&total| total > 0).collect()
}

#[test]
fn every_window_outlasts_an_outage_and_a_kill() {
    let workspace = Workspace::with_chain();
    let collector = Collector::configure(&workspace, false);
    let running = collector.start(&workspace);
    let mut workload = workspace.start_workload("echo hush-token > token; exec ./app 600 gate");
    let command = format!(
        "exec $PROFILER -F 499 -vv --interval 300ms --pid {} --store store --spool spool \
         --otlp http://127.0.0.1:{} --otlp-token-file token --otlp-header x-key=hush-header",
        workload.pid(),
        collector.http
    );
    let profiler = workspace.start_profiler(&command);
    workload.release();
    wait_until(&workspace, "[[ -s otlp.json ]]");
    running.interrupt(&workspace);
    // One more than six, since the oldest may be from before the outage.
    wait_for_files(&workspace, "*.unsent", 7);
    profiler.signal(libc::SIGKILL);
    let killed = profiler.wait(&workspace);
    killed.expect_said("failed, and will be tried again");
    let spooled = workspace.succeed("ls spool/v1; cat spool/v1/*.unsent | gunzip").stdout;
    assert!(spooled.contains("middle") && !spooled.contains("hush") && !killed.stderr.contains("hush"));
    let before_kill = stored(&workspace).len();

    let running = collector.start(&workspace);
    let profiler = workspace.start_profiler(&command);
    wait_for_files(&workspace, "*.pb.gz", before_kill + 3);
    wait_for_backlog(&workspace);
    profiler.signal(libc::SIGTERM);
    profiler.wait(&workspace).expect_status(0);

    let received = Collector::stop(running, &workspace);
    stacks_with(&received, &[]).expect_whole(CHAIN);
    let mut by_start = BTreeMap::<u64, u64>::new();
    received.iter().for_each(|it| *by_start.entry(it.start_ns).or_default() += it.stacks.total());
    let (mut arrived, stored): (Vec<_>, _) = (by_start.into_values().collect(), stored(&workspace));
    // The kill may have come between a window's write to the spool and its write to the store.
    if arrived.len() == stored.len() + 1 {
        arrived.remove(before_kill);
    }
    assert_eq!(arrived, stored);
}

#[test]
fn on_a_full_disk_windows_wait_in_memory_and_what_is_lost_is_counted() {
    let workspace = Workspace::with_chain();
    let collector = Collector::configure(&workspace, false);
    let holder = workspace.start_workload(
        "mkdir disk; exec unshare --mount bash -c \
         'mount -t tmpfs -o size=1m,nr_inodes=200 tmpfs disk; cd disk; mkdir filler; head -c 1M /dev/zero > filler/0
         touch filler/{1..200} 2>/dev/null; cd ..; echo; read'",
    );
    let disk = format!("/proc/{}/cwd/disk", holder.pid());
    let record = format!(
        "exec $RECORD --interval 200ms --spool {disk}/spool --otlp http://127.0.0.1:{}",
        collector.http
    );
    let count =
        |outcome: &profiler_tests::Outcome, key: &str| outcome.stats["collectors"][0][key].as_u64().unwrap();

    let lost = workspace.succeed(&format!("{record} -- ./app 0.5")).expect_no_loss();
    lost.expect_said("cannot write to the spool: No space left on device");
    assert!(count(&lost, "unspooled") >= 2 && count(&lost, "dropped_at_exit") == count(&lost, "unspooled"));
    lost.expect_said(&format!("{} lost at exit", count(&lost, "unspooled")));

    let mut workload = workspace.start_workload("exec ./app 600 gate");
    let mut profiler = workspace.start_profiler(&format!("{record} --pid {}", workload.pid()));
    workload.release();
    profiler.wait_for_line("warning: cannot write to the spool");
    workspace.succeed(&format!("rm -r {disk}/filler"));
    let kept = profiler.interrupt(&workspace);
    kept.expect_said("left in the spool");
    assert!(count(&kept, "unspooled") > 0 && count(&kept, "dropped_at_exit") == 0, "{}", kept.stats);

    let running = collector.start(&workspace);
    let last = workspace.succeed(&format!("{record} -- ./app 0.1"));
    let arrived = stacks_with(&Collector::stop(running, &workspace), &[]).total();
    assert_eq!(arrived, kept.stat("recorded") + last.stat("recorded"));
}
