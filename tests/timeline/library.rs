//! The library, through its examples.

use profiler_tests::{AS_NOBODY, CHAIN, Stacks, Workspace, perf_paranoia};

use crate::{converted, example, scripted};

/// Runs a copy as a user without privileges, who cannot enter our folders.
fn as_nobody(name: &str) -> String {
    format!("cp {} .; setpriv --reuid 65534 --regid 65534 --clear-groups ./{name}", example(name))
}

#[test]
fn a_process_profiles_itself_without_the_profilers_threads() {
    let workspace = Workspace::empty();
    let outcome = workspace.succeed(&format!("{} cpu.pb.gz cpu::work", example("cpu")));
    assert!(outcome.stdout.contains("cpu::fibonacci"), "{}", outcome.stdout);
    let stacks = converted(&workspace, "cpu.pb.gz");
    stacks.expect_share("cpu .. start_thread .. cpu::fibonacci", 0.9);
    stacks.expect_none("cpu::work");
    let threads = workspace.succeed("$PROFILER top cpu.pb.gz --by thread --format csv").stdout;
    assert!(threads.contains("cpu") && !threads.contains("profiler-"), "{threads}");
}

#[test]
fn a_process_profiles_its_own_waits() {
    let workspace = Workspace::empty();
    workspace.succeed(&example("waits"));
    let stacks = converted(&workspace, "waits.pb.gz");
    stacks.expect_some("waits::poll_for_news .. [sleeping]");
    let threads = workspace.succeed("$PROFILER top waits.pb.gz --idle --by thread --format csv").stdout;
    assert!(threads.contains("waits") && !threads.contains("profiler-"), "{threads}");
}

#[test]
fn a_process_profiles_its_own_memory() {
    let workspace = Workspace::empty();
    workspace.succeed(&example("memory"));
    let stacks = converted(&workspace, "memory.pb.gz");
    stacks.expect_some("memory::remember_requests .. [first·touch]");
    stacks.expect_some("[before·recording]");
}

#[test]
fn captures_overlap_inside_a_runtime() {
    let printed = Workspace::empty().succeed(&example("cpu_async")).stdout;
    let numbers: Vec<u64> = printed.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(matches!(numbers[..], [(15..), (500..), (15..), (1000..)]), "{printed}");
}

#[test]
fn the_error_says_which_privilege_is_missing() {
    let workspace = Workspace::empty();
    workspace.run(&as_nobody("cpu")).expect_status(1).expect_said("missing [Bpf, Perfmon]");
    let script = format!("setpriv --bounding-set -perfmon,-sys_admin {}", example("cpu"));
    workspace.run(&script).expect_status(1).expect_said("missing [Perfmon]");
    workspace
        .run(&format!("{} touch ran", as_nobody("trace")))
        .expect_status(1)
        .expect_said("MissingPrivileges");
    assert!(["ran", "trace.data"].iter().all(|name| !workspace.path(name).exists()));
}

#[test]
fn without_privileges_the_library_uses_perf_events_where_they_are_allowed() {
    let workspace = Workspace::with_chain();
    let run = |name, words| workspace.run(&format!("cp {} .; {AS_NOBODY} ./{name} {words}", example(name)));
    if perf_paranoia() > 2 {
        return run("cpu", "").expect_status(1).expect_said("missing [SysAdmin]");
    }
    run("cpu", "").expect_status(0);
    converted(&workspace, "cpu.pb.gz").expect_share("cpu .. start_thread .. cpu::fibonacci", 0.9);
    run("trace", "./app 0.3").expect_status(0);
    converted(&workspace, "trace.data").expect_whole(CHAIN);
}

#[test]
fn one_run_of_a_command_writes_every_file_with_its_options() {
    let workspace = Workspace::with_chain();
    workspace.run(&format!("{} sh -c './app 0.3; exit 3'", example("trace"))).expect_status(3);
    let folded = Stacks::parse(&workspace.read("trace.folded"));
    folded.expect_whole("app-*/* app`_start .. app`outer app`middle app`leaf");
    folded.expect_none("app-*/?");
    let (raw, dtrace) = (scripted(&workspace, "trace.data"), converted(&workspace, "trace.stacks"));
    dtrace.expect_whole("app app`_start .. app`outer app`middle app`leaf");
    raw.expect_whole("main@app outer@app middle@app leaf@app");
    assert_eq!([raw.total(), dtrace.total()], [folded.total(); 2]);
    let graph = workspace.read("trace.svg");
    assert!(graph.contains("Where sh spends its time") && graph.contains("app`leaf"));
    assert_eq!(workspace.succeed("stat -c %a trace.data").stdout, "600\n");
}

#[test]
fn a_running_process_is_traced_until_the_limit() {
    let workspace = Workspace::with_chain();
    let mut workload = workspace.start_workload("exec ./app 600 gate");
    workload.release();
    workspace.succeed(&format!("{} {}", example("trace"), workload.pid()));
    converted(&workspace, "trace.data").expect_whole(CHAIN);
}

#[test]
fn two_profiles_are_compared_without_privileges() {
    let files = "printf 'main;a 5\\nmain;b 2\\n' >base; printf 'main;a 6\\nmain;c 9\\n' | gzip >new";
    let outcome = Workspace::empty().succeed(&format!("{files}; {} base new", as_nobody("compare")));
    assert_eq!(outcome.stdout, "+9 count \"main;c\"\n-2 count \"main;b\"\n+1 count \"main;a\"\n");
}
