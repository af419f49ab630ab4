//! `--memory`

use std::fs;

use profiler_tests::{Cgroup, Outcome, Stacks, Workspace, wait_until};
use serde_json::Value;

const MIB: u64 = 1 << 20;

pub fn workspace() -> Workspace {
    Workspace::built("$CC $SRC/resident.c -o app")
}

fn expect_no_loss(outcome: Outcome) -> Outcome {
    let memory = |key: &str| outcome.stats["memory"][key].as_u64().unwrap();
    let outcomes = ["sampled", "not_anonymous", "out_of_scope", "lost"].map(memory);
    assert_eq!(memory("drawn"), outcomes.iter().sum::<u64>(), "{}", outcome.stats);
    assert_eq!(["lost", "lost_releases", "lost_bytes"].map(memory), [0; 3], "{}", outcome.stats);
    outcome
}

/// A few samples at either end of a part may go to its neighbour.
#[track_caller]
fn expect_mebibytes(stacks: &Stacks, expected: &[(&str, u64)]) {
    for &(pattern, mebibytes) in expected {
        let bytes = stacks.count(pattern);
        assert!(bytes.abs_diff(mebibytes * MIB) < 3 * MIB / 2, "{bytes} bytes in `{pattern}`:\n{stacks}");
    }
}

fn anonymous_bytes(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

fn top(workspace: &Workspace, input: &str) -> Value {
    serde_json::from_str(&workspace.succeed(&format!("$PROFILER top --format json {input}")).stdout).unwrap()
}

#[test]
fn each_stack_has_what_it_made_resident_and_what_it_still_holds() {
    let workspace = workspace();
    // Each part with the mebibytes that it takes, and those that it keeps.
    let parts = [
        ("keeps", 16, 16),
        ("unmaps", 16, 0),
        ("drops_half", 16, 8),
        ("populates", 16, 16),
        ("shares", 0, 0),
        ("only_reads", 0, 0),
        ("shrinks_heap", 16, 8),
        ("moves", 16, 16),
        ("takes_huge_pages", 16, 8),
        ("ends", 16, 0),
    ];
    let names = parts.map(|(name, ..)| name).join(" ");
    let outcome =
        expect_no_loss(workspace.succeed(&format!("$RECORD --memory -o out.pb.gz -- ./app {names}")));
    let allocated = workspace.succeed("$PROFILER convert out.pb.gz --sample-type alloc_space -o -").stdout;
    for (name, taken, kept) in parts {
        let pattern = format!("_start .. main {name}");
        expect_mebibytes(&Stacks::parse(&allocated), &[(&pattern, taken)]);
        expect_mebibytes(&outcome.stacks, &[(&pattern, kept)]);
    }
    expect_mebibytes(&outcome.stacks, &[("populates .. [populated]", 16), ("keeps .. [first·touch]", 16)]);
    outcome.stacks.expect_none("[before·recording]");
    assert_eq!(outcome.stats["memory"]["in_use_bytes"], outcome.stacks.total());
}

#[test]
fn running_processes_add_up_to_the_kernels_count_with_what_they_had_before() {
    let (workspace, cgroup) = (workspace(), Cgroup::create());
    let start = |parts| format!("{}; exec ./app keeps gate {parts} 2>>said", cgroup.enter("inner"));
    let idle = workspace.start_workload(&start(""));
    let mut busy = workspace.start_workload(&start("keeps forks waits"));
    // Under emulation, the first stacks' copies at a higher rate of ticks could fill the buffer.
    let flags = "--memory -F 19 -o out.folded -o out.pb.gz --stats stats.json";
    let profiler = workspace.start_profiler(&format!("exec $PROFILER {flags} --cgroup {}", cgroup.path));
    busy.release();
    wait_until("it has forked", || !workspace.read("said").is_empty());
    let stacks = expect_no_loss(profiler.interrupt(&workspace)).stacks;
    let expected = [
        ("[before·recording]", 32),
        ("main keeps", 16),
        ("main forks .. [copy-on-write]", 8),
        ("[inherited]", 24),
    ];
    expect_mebibytes(&stacks, &expected);
    for pid in [idle.pid(), busy.pid()] {
        assert_eq!(workspace.stacks_where("out.pb.gz", &format!("pid={pid}")).total(), anonymous_bytes(pid));
    }
}

#[test]
fn a_service_keeps_the_level_of_each_window_beside_cpu_and_wall_time() {
    let workspace = workspace();
    let flags = "--memory --wall --store store --interval 300ms --sample-type inuse_space";
    let mut profiler =
        workspace.start_profiler(&format!("exec $RECORD {flags} -- ./app keeps waits computes keeps waits"));
    let stored = |name: &str| {
        Stacks::parse(&workspace.run(&format!("$PROFILER merge store --sample-type {name} -o -")).stdout)
    };
    for mebibytes in [15, 31] {
        wait_until("a window has that much", || stored("inuse_space").count("keeps") > mebibytes * MIB);
        profiler.release();
    }
    let outcome = expect_no_loss(profiler.wait(&workspace).expect_status(0));
    for stacks in [outcome.stacks, stored("inuse_space"), stored("alloc_space")] {
        expect_mebibytes(&stacks, &[("_start .. main keeps", 32)]);
    }
    stored("cpu").expect_some("main computes");
    stored("off_cpu").expect_some("main .. read .. [sleeping]");
    let history = "$PROFILER history store --sample-type inuse_space --function keeps --format json";
    let history: Value = serde_json::from_str(&workspace.succeed(history).stdout).unwrap();
    let levels = history.as_array().unwrap().iter().map(|row| row["total"].as_u64().unwrap());
    let levels: Vec<_> = levels.map(|bytes| (bytes + MIB) / (2 * MIB) * 2).collect();
    assert!(levels.is_sorted() && levels.contains(&16) && levels.ends_with(&[32]), "{levels:?}");
}

#[test]
fn the_first_row_of_top_names_the_python_function_that_leaks() {
    let workspace = Workspace::empty();
    let mut service = workspace.start_workload("exec /usr/bin/python3 $SRC/hoard.py 640 2>said");
    let mut profiler =
        workspace.start_profiler(&format!("exec $RECORD -v --memory -o out.pb.gz --pid {}", service.pid()));
    profiler.wait_for_line("debug: samples now reach on_python");
    let before = anonymous_bytes(service.pid());
    service.release();
    wait_until("it has served all", || !workspace.read("said").is_empty());
    expect_no_loss(profiler.interrupt(&workspace));
    let (rise, first) = (anonymous_bytes(service.pid()) - before, &top(&workspace, "out.pb.gz")["rows"][0]);
    assert_eq!(first["function"], "remember");
    assert!(first["self"].as_u64().unwrap().abs_diff(rise) < rise / 10, "{first} of {rise}");
}

/// A tick or a wait can come inside the program at the end of a system call, and all three pass through Python's.
#[test]
fn what_python_populates_has_its_frames_whatever_interrupts_that() {
    let script = "import mmap, os, select
def reserve():
    mmap.mmap(-1, 1 << 16, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()
def serve():
    while not select.select([0], [], [], 0)[0]:
        reserve()
print(flush=True)
serve()";
    let workspace = Workspace::empty();
    fs::write(workspace.path("serve.py"), script).unwrap();
    let service = workspace.start_workload("exec /usr/bin/python3 serve.py");
    let flags = "--memory --wall --store store --interval 300ms --sample-type alloc_space";
    let profiler = workspace.start_profiler(&format!("exec $RECORD {flags} --pid {}", service.pid()));
    let stored = |name: &str| {
        Stacks::parse(&workspace.run(&format!("$PROFILER merge store --sample-type {name} -o -")).stdout)
    };
    wait_until("many ticks have come", || stored("cpu").count("serve reserve") > 300);
    let populated = profiler.interrupt(&workspace).stacks.matching("[populated]");
    populated.expect_share("_start .. *mmap* [populated]", 1.0);
    populated.matching("reserve").expect_share("<module> serve reserve", 1.0);
    stored("cpu").matching("reserve").expect_share("_start .. <module> serve reserve", 1.0);
}

#[test]
fn a_timeline_and_a_missing_flag_are_refused_before_recording() {
    let workspace = Workspace::empty();
    workspace
        .run("$PROFILER --memory -o out.spall -- true")
        .expect_status(125)
        .expect_said("together with --memory");
    workspace
        .run("$PROFILER --sample-type alloc_space -- true")
        .expect_status(125)
        .expect_said("--memory adds");
}
