//! Recordings that are killed, are not listened to, or lose a thread.

use std::os::unix::fs::MetadataExt;

use profiler_tests::{CHAIN, Workspace};

/// Ends a profiler that hangs, so that its test fails.
const OR_DIE: &str = "timeout --signal KILL 120";

#[test]
fn a_kill_leaves_a_private_checkpoint_and_a_good_end_leaves_none() {
    let workspace = Workspace::built("$CC $SRC/chain.c -o app; $CC $SRC/jit.c -o jit");
    // Generated code that has no names yet is held back until its process ends.
    let workload = workspace.start_workload("cp app secret; echo; ./secret 600 & ./jit term & ./app 600");
    let start = |folder: &str, flags: &str| {
        workspace.start_profiler(&format!(
            "mkdir {folder}; umask 0; exec $PROFILER -d 60 -F 499 -p {} --blocklist comm:secret -o {folder}/out.svg {flags}",
            workload.pid()
        ))
    };
    let mut profilers = [start("plain", ""), start("served", "--listen 0 --interval 1h"), start("ended", "")];
    profilers.iter_mut().for_each(|profiler| profiler.wait_for_line("In case of a kill"));
    let [plain, served, ended] = profilers;
    for (folder, profiler) in [("plain", plain), ("served", served)] {
        profiler.signal(libc::SIGKILL);
        let said = profiler.wait(&workspace).stderr;
        let path = said.lines().find_map(|line| line.split_once("checkpoint is kept at ")).unwrap().1;
        assert!(path.starts_with(workspace.path(folder).to_str().unwrap()), "{path}");
        assert_eq!(std::fs::metadata(path).unwrap().mode() & 0o777, 0o600);
        let stacks = workspace.stacks_where(path, "");
        stacks.expect_whole(&format!("app {CHAIN}"));
        stacks.expect_some("jit .. main run_second [jit]");
        workspace.run(&format!("zcat '{path}' | grep -a secret")).expect_status(1);
    }
    ended.interrupt(&workspace);
    assert_eq!(workspace.succeed("ls -A ended").stdout, "out.svg\n");
}

#[test]
fn outputs_are_for_their_owner_alone() {
    let workspace = Workspace::with_chain();
    let outputs = "-o a.pb.gz -o a.svg -o a.html -o a.stacks -o a.spall -o a.data";
    let script = format!(
        "umask 0; echo > a.svg; $RECORD {outputs} -- ./app 0.05; $PROFILER convert a.pb.gz -o a.folded
        stat -c %a a.* out.folded stats.json"
    );
    assert_eq!(workspace.succeed(&script).stdout, "600\n".repeat(9));
}

#[test]
fn a_full_stderr_stops_neither_the_recording_nor_its_end() {
    let workspace = Workspace::with_chain();
    let fill = "mkfifo full; exec 3<> full; dd if=/dev/zero of=full oflag=nonblock 2> /dev/null || true";
    let command = "sh -c './app 0.3 && kill -TERM $PPID && exec sleep 600'";
    let outcome = workspace.run(&format!("{fill}; {OR_DIE} $RECORD -v --store store -- {command} 2>&3"));
    let outcome = outcome.expect_status(128 + libc::SIGTERM).expect_no_loss();
    outcome.stacks.expect_whole(CHAIN);
    assert_eq!(workspace.stacks_where("store", "").total(), outcome.stacks.total());
}

#[test]
fn when_a_thread_dies_what_there_is_gets_saved() {
    const BPF_MAP_LOOKUP_BATCH: u32 = 24;
    let workspace = Workspace::built("$CC $SRC/chain.c -o app; $CC $SRC/fatal.c -o fatal");
    let workload = workspace.start_workload("echo; exec ./app 600");
    let lists_threads = format!("{} 0 {BPF_MAP_LOOKUP_BATCH}", libc::SYS_bpf);
    let changes_period = format!("{} 1 {}", libc::SYS_ioctl, libc::_IOW::<u64>(b'$'.into(), 4));
    for (thread, call, flags) in [
        ("profiler-counts", lists_threads, "--wall --store store --interval 1s"),
        ("profiler-drain", changes_period, ""),
    ] {
        let record = format!("$RECORD -d 60 -p {} {flags}", workload.pid());
        let outcome = workspace.run(&format!("{OR_DIE} ./fatal {call} {record}")).expect_status(1);
        outcome.expect_said(&format!("the thread {thread} has died"));
        assert!(outcome.stat("duration_ns") < 60_000_000_000, "it ran to its end");
        assert!(outcome.expect_accounted().stacks.count(CHAIN) > 0);
    }
    assert!(workspace.stacks_where("store", "").count(CHAIN) > 0);
}

#[test]
fn a_service_says_while_it_runs_that_a_pattern_has_matched_nothing() {
    let workspace = Workspace::with_chain();
    let flags = "-F 499 --store store --interval 500ms --blocklist absent --blocklist 'mid*'";
    let mut profiler = workspace.start_profiler(&format!("exec $PROFILER {flags} -d 60 -- ./app 600"));
    profiler.wait_for_line("warning: blocklist pattern 'absent' matched nothing so far");
    profiler.signal(libc::SIGTERM);
    let said = profiler.wait(&workspace).expect_status(128 + libc::SIGTERM).stderr;
    assert_eq!(said.matches("'absent' matched nothing so far").count(), 1, "{said}");
}
