//! `--wall`

use std::collections::BTreeMap;
use std::fs;

use profiler_tests::{Background, Cgroup, Outcome, Workspace, wait_until};
use serde_json::Value;

fn workspace() -> Workspace {
    Workspace::built("$CC $SRC/waits.c -o app -pthread")
}

/// Records the workload's threads, which are running already, for this many seconds.
fn record(workspace: &Workspace, workload: &Background, flags: &str) -> Outcome {
    let script = format!("$RECORD --wall -o out.pb.gz --no-children -p {} {flags}", workload.pid());
    expect_no_lost_waits(workspace.succeed(&script))
}

fn expect_no_lost_waits(outcome: Outcome) -> Outcome {
    let waits = |key: &str| outcome.stats["waits"][key].as_u64().unwrap();
    assert_eq!(
        waits("seen"),
        ["sampled", "not_sampled", "out_of_scope", "lost"].map(waits).iter().sum::<u64>()
    );
    let reasons = &outcome.stats["waits"]["lost_by_reason"];
    assert!(reasons["ring_full"] == 0 && reasons["too_many_threads"] == 0, "{}", outcome.stats);
    assert_eq!([waits("lost_ends"), waits("lost_ns"), outcome.stat("lost")], [0; 3], "{}", outcome.stats);
    outcome
}

fn top(workspace: &Workspace, flags: &str) -> Value {
    serde_json::from_str(&workspace.succeed(&format!("$PROFILER top --format json {flags}")).stdout).unwrap()
}

fn totals_by(workspace: &Workspace, label: &str, flags: &str) -> BTreeMap<String, f64> {
    let table = top(workspace, &format!("--idle --by {label} {flags}"));
    let row = |row: &Value| (row["value"].as_str().unwrap().into(), row["total"].as_f64().unwrap());
    table["rows"].as_array().unwrap().iter().map(row).collect()
}

/// What the kernel has counted as each thread's time on a run queue.
fn run_delays(pid: u32) -> BTreeMap<String, f64> {
    let delay = |task: fs::DirEntry| {
        let read = |name| fs::read_to_string(task.path().join(name)).unwrap();
        (read("comm").trim().into(), read("schedstat").split(' ').nth(1).unwrap().parse().unwrap())
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|task| delay(task.unwrap())).collect()
}

fn stop(workload: &Background) {
    workload.signal(libc::SIGSTOP);
    let is_stopped =
        |task: fs::DirEntry| fs::read_to_string(task.path().join("stat")).unwrap().contains(") T ");
    let tasks = || fs::read_dir(format!("/proc/{}/task", workload.pid())).unwrap().flatten();
    wait_until("every thread has stopped", || tasks().all(is_stopped));
}

#[test]
fn each_thread_adds_up_to_the_clock_and_agrees_with_schedstat() {
    let workspace = workspace();
    let workload = workspace.start_workload("exec ./app idler mixer hog rival ping pong");
    // It is stopped at both ends, so that the kernel's figures cover the same time as ours.
    stop(&workload);
    let before = run_delays(workload.pid());
    let profiler =
        workspace.start_profiler(&format!("exec $RECORD --wall -o out.pb.gz -p {}", workload.pid()));
    workload.signal(libc::SIGCONT);
    wait_until("the hog has waited for 3 s", || run_delays(workload.pid())["hog"] - before["hog"] > 3e9);
    stop(&workload);
    let after = run_delays(workload.pid());
    let outcome = expect_no_lost_waits(profiler.interrupt(&workspace));
    assert!(outcome.stats["waits"]["not_sampled"].as_u64() > Some(0), "{}", outcome.stats);

    let (clock_ns, totals) =
        (outcome.stat("duration_ns") as f64, totals_by(&workspace, "thread", "out.pb.gz"));
    assert_eq!(totals.len(), 7);
    assert!(totals.values().all(|total| (total / clock_ns - 1.0).abs() < 0.02), "{clock_ns}: {totals:?}");
    for thread in ["hog", "rival", "ping", "pong"] {
        let flags = format!("out.pb.gz --idle --where thread={thread} --callers '[runnable]'");
        let runnable_ns = top(&workspace, &flags)["rows"][0]["total"].as_f64().unwrap();
        let kernels_ns = after[thread] - before[thread];
        assert!((runnable_ns / kernels_ns - 1.0).abs() < 0.05, "{thread}: {runnable_ns} for {kernels_ns}");
    }
}

#[test]
fn a_wait_has_its_stack_its_kind_and_its_waker() {
    let workspace = workspace();
    let workload = workspace.start_workload("exec ./app idler holder contender spawner");
    let outcome = record(&workspace, &workload, "--wakers -d 3");
    let stacks = &outcome.stacks;
    // This thread fell asleep before the recording, and never wakes.
    stacks.expect_some("start_thread idler *pthread_cond_wait* .. *futex*_[k] .. [sleeping]");
    stacks.expect_some("start_thread contender *pthread_mutex_lock .. [woken·by·app/holder] [sleeping]");
    stacks.expect_some("start_thread holder nap .. [woken·by·a·timer] [sleeping]");
    stacks.expect_some("start_thread spawner .. [uninterruptible]");
    // The timer's interrupt mostly lands on the holder, which is the one that runs.
    stacks.expect_none("nap .. [woken·by·*holder]");

    outcome.expect_said("only waited for work");
    let shown = top(&workspace, "out.pb.gz");
    let functions: Vec<_> = shown["rows"].as_array().unwrap().iter().map(|row| &row["function"]).collect();
    assert!(
        ["contender", "spawner", "leaf"].iter().all(|name| functions[..4].iter().any(|it| it == name)),
        "{shown}"
    );
    assert!(!functions.iter().any(|it| *it == "idler" || *it == "[sleeping]"), "{shown}");
    assert!(workspace.succeed("$PROFILER top --idle out.pb.gz").stdout.contains("idler"));
}

#[test]
fn many_short_waits_weigh_as_much_as_one_long_wait() {
    let workspace = workspace();
    let workload = workspace.start_workload("exec ./app mixer");
    let outcome = record(&workspace, &workload, "-d 3.6");
    let [many, one] = ["mixer many", "mixer nap"].map(|pattern| outcome.stacks.count(pattern) as f64);
    assert!((0.8..1.25).contains(&(many / one)), "{}", outcome.stacks);
}

#[test]
fn a_long_wait_is_split_among_the_windows_that_it_crosses() {
    let workspace = workspace();
    let workload = workspace.start_workload("exec ./app idler");
    let flags = format!("--wall --store store --interval 500ms -d 2.2 -p {}", workload.pid());
    workspace.succeed(&format!("$PROFILER {flags}"));
    let windows = workspace.succeed("find store -name '*.pb.gz'").stdout;
    assert!(windows.lines().count() >= 2, "{windows}");
    let (mut waited_ns, mut clock_ns) = (0.0, 0.0);
    for window in windows.lines() {
        let shown = top(&workspace, &format!("{window} --idle --where thread=idler"));
        let [total, duration] = ["total", "duration_ns"].map(|key| shown[key].as_f64().unwrap());
        assert!((total - duration).abs() < 0.1 * duration + 5e7, "{window}: {shown}");
        (waited_ns, clock_ns) = (waited_ns + total, clock_ns + duration);
    }
    assert!((waited_ns / clock_ns - 1.0).abs() < 0.02, "{waited_ns} in {clock_ns}");
}

#[test]
fn a_service_without_an_output_file_sums_up_its_threads_time() {
    let workspace = workspace();
    let workload = workspace.start_workload("exec ./app mixer");
    let said =
        workspace.succeed(&format!("$PROFILER --wall --store store -d 2 -p {}", workload.pid())).stderr;
    let (_, total) = said.split_once("Its threads took ").expect(&said);
    let seconds: f64 = total.split_once(" s: ").expect(&said).0.parse().expect(&said);
    let stored = top(&workspace, "store --idle")["total"].as_f64().unwrap() / 1e9;
    assert!((seconds / stored - 1.0).abs() < 0.1, "{stored} s are in the store:\n{said}");
    assert!(!said.contains("Longest waits"), "{said}");
}

#[test]
fn a_python_thread_that_was_asleep_already_has_its_frames() {
    let workspace = Workspace::empty();
    let script = "import sys\ndef forgotten():\n print(flush=True)\n sys.stdin.read()\ndef outer(): forgotten()\nouter()";
    fs::write(workspace.path("app.py"), script).unwrap();
    let workload = workspace.start_workload("exec /usr/bin/python3 app.py");
    let outcome = record(&workspace, &workload, "-d 1");
    outcome.stacks.expect_some("_start .. <module> outer forgotten .. [sleeping]");
    outcome.stacks.expect_none("[truncated]");
}

#[test]
fn a_cgroups_sleepers_are_in_scope_with_its_labels_and_others_are_not() {
    let workspace = workspace();
    let cgroup = Cgroup::create();
    let _outside = workspace.start_workload("cp app other; exec ./other idler");
    let _inside = workspace.start_workload(&format!("{}; exec ./app idler", cgroup.enter("inner")));
    let script = format!("$RECORD --wall -o out.pb.gz -d 1 --cgroup {}", cgroup.path);
    let outcome = expect_no_lost_waits(workspace.succeed(&script));
    outcome.stacks.expect_some("app .. idler .. [sleeping]");
    assert_eq!(outcome.stacks.without("app").total(), 0, "{}", outcome.stacks);
    assert!(
        top(&workspace, "out.pb.gz --by cgroup")["rows"]
            .as_array()
            .unwrap()
            .iter()
            .all(|row| !row["value"].is_null())
    );
}

#[test]
fn a_command_has_none_of_our_frames_and_its_briefest_children_have_their_waits() {
    let workspace = Workspace::empty();
    // A child that gets the CPU at once has no wait, so each asks the kernel whether it has had one.
    let script = "import os
def has_waited(): return open('/proc/self/schedstat', 'rb', 0).read().split()[1] != b'0'
for _ in range(60): os.fork() or os._exit(has_waited())
print([pid for pid, status in (os.wait() for _ in range(60)) if status] + [os.getpid()])";
    fs::write(workspace.path("app.py"), script).unwrap();
    let script = "$RECORD --wall -o out.pb.gz -- taskset 1 /usr/bin/python3 app.py";
    let outcome = expect_no_lost_waits(workspace.succeed(script));
    outcome.stacks.expect_none("profiler::*");
    let waited: Vec<u32> = serde_json::from_str(&outcome.stdout).unwrap();
    let shown = totals_by(&workspace, "pid", "out.pb.gz");
    assert!(waited.len() > 30 && shown.len() <= 61, "{waited:?}: {shown:?}");
    assert!(waited.iter().all(|pid| shown.contains_key(&pid.to_string())), "{waited:?}: {shown:?}");
}

#[test]
fn another_sample_type_can_be_chosen_and_a_missing_one_is_refused_at_once() {
    let workspace = workspace();
    let workload = workspace.start_workload("exec ./app idler hog");
    let outcome = record(&workspace, &workload, "-d 1 --sample-type cpu");
    outcome.stacks.expect_some("hog leaf");
    outcome.stacks.expect_none("[sleeping]");
    workspace.run("$PROFILER --sample-type wall -- true").expect_status(125).expect_said("--wall adds");
}
