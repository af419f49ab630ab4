//! The sampler on perf events alone, with the privileges to watch whole CPUs.

use profiler_tests::{CHAIN, Cgroup, IS_ARM64, Outcome, Workspace};

const RECORD: &str = "$RECORD --sampler perf";

fn record(workspace: &Workspace, command: &str) -> Outcome {
    let outcome = workspace.succeed(&format!("PROFILER_SAMPLER=perf exec $RECORD -- {command}"));
    assert_eq!(outcome.stats["sampler"], "perf");
    outcome.expect_accounted()
}

#[test]
fn short_lived_processes_have_whole_stacks_and_only_the_command_counts() {
    let workspace = Workspace::with_chain();
    let _bystander = workspace.start_workload("cp app bystander; echo; exec ./bystander 600");
    let script =
        "for i in $(seq 15); do ./app 0.02; done; timeout 1 dd if=/dev/zero of=/dev/null bs=1M || true";
    let outcome = record(&workspace, &format!("sh -c '{script}'"));
    outcome.stacks.expect_whole(&format!("app {CHAIN}"));
    outcome.stacks.expect_some("dd .. read .. vfs_read_[k]");
    outcome.stacks.expect_none("bystander");
    assert!(outcome.stat("out_of_scope") > 0 && outcome.stat("kernel_thread") == 0, "{}", outcome.stats);
    outcome.expect_said("sampling with perf events alone, as asked");
}

#[test]
fn a_stack_beyond_its_copy_is_marked_and_counted() {
    let workspace = Workspace::built("$CC $SRC/deep.c -o app");
    record(&workspace, "./app 200 0.1").stacks.expect_whole("_start .. main descend .. leaf");
    let outcome = record(&workspace, "./app 600 0.1");
    outcome.stacks.expect_whole("[truncated] descend .. leaf");
    assert_eq!(outcome.stats["truncated_by_reason"]["copy_ended"], outcome.stats["truncated"]);
}

/// By the time that a sample is read, the thread is as deep again under another caller, with the same bytes near the
/// end of the copy. So nothing may be taken from the process.
#[test]
fn a_stack_beyond_its_copy_gets_no_caller_from_a_later_time() {
    let workspace = Workspace::built("$CC $SRC/turns.c -o app");
    let stacks = record(&workspace, "./app 400 0.3").stacks;
    stacks.expect_whole("[truncated] descend .. left_leaf");
    stacks.expect_whole("[truncated] descend .. right_leaf");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn go_stacks_lead_back_from_the_system_stack() {
    let workspace = Workspace::built("go build -ldflags='-s -w' -o app $SRC/callers.go");
    let walking = record(&workspace, "./app").stacks.matching("runtime.tracebackPCs");
    walking.expect_share(
        "runtime.goexit runtime.main main.main .. runtime.systemstack .. runtime.tracebackPCs",
        0.95,
    );
}

/// A worker may move its own goroutine's stack while it marks, so its frame pointer is not followed back.
#[test]
fn go_collector_stacks_start_at_their_worker_with_either_sampler() {
    let build = "go build -ldflags='-s -w' -o app $SRC/collect.go";
    let workspace =
        Workspace::built(if IS_ARM64 { "cp $PROFILER_TEST_CACHE/go-collect-arm64 app" } else { build });
    for sampler in ["perf", "bpf"] {
        let outcome = workspace.succeed(&format!("exec $RECORD --sampler {sampler} -- ./app"));
        let marking = outcome.expect_accounted().stacks.matching("runtime.gcDrain");
        marking.expect_share("app runtime.gcBgMarkWorker.func2 .. runtime.gcDrain", 0.95);
    }
}

#[test]
fn a_pid_a_name_and_a_cgroup_add_up_in_a_service() {
    let (workspace, cgroup) = (Workspace::with_chain(), Cgroup::create());
    let name = format!("named{}", std::process::id());
    let mut parent = workspace.start_workload("echo; read -r; cp app child; ./child 0.15; true");
    let scope = format!("-p {} --comm {name} --cgroup {}", parent.pid(), cgroup.path);
    let profiler = workspace.start_profiler(&format!("exec {RECORD} {scope} --store store --interval 300ms"));
    parent.release();
    workspace.succeed(&format!("cp app {name}; ./{name} 0.15; cp app bystander; ./bystander 0.1"));
    workspace.succeed(&format!("{}; cp app job; ./job 0.15", cgroup.enter("jobs")));
    parent.wait(&workspace).expect_status(0);
    workspace.wait_for_window(&format!("job {CHAIN}"));
    let stacks = profiler.interrupt(&workspace).expect_accounted().stacks;
    ["child", &name].into_iter().for_each(|name| stacks.expect_some(&format!("{name} {CHAIN}")));
    stacks.expect_none("bystander");
    workspace.stacks_where("store", &format!("cgroup={}/jobs exe=job", cgroup.path)).expect_whole(CHAIN);
}

#[test]
fn with_no_scope_it_covers_its_pid_namespace() {
    let workspace = Workspace::with_chain();
    let _bystander = workspace.start_workload("cp app bystander; echo; exec ./bystander 600");
    // The workload's shell is running before the profiler, and so has no records.
    let inside = format!(
        "mkfifo go said; (read -r < go; ./app 0.2) & workload=$!; {RECORD} 2> said & exec 3< said
        grep -q ^Profiling <&3; echo > go; wait $workload; kill $!; cat <&3; wait $!"
    );
    let outcome = workspace.succeed(&format!("unshare --pid --kill-child --mount-proc bash -ec '{inside}'"));
    let stacks = outcome.expect_accounted().stacks;
    stacks.expect_whole(&format!("app {CHAIN}"));
    stacks.expect_none("bystander");
}

#[test]
fn auto_says_why_it_does_without_bpf_and_refuses_what_needs_it() {
    let workspace = Workspace::with_chain();
    let without_btf = "env -u PROFILER_SAMPLER unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf; exec \"$0\" \"$@\"'";
    let outcome = workspace.succeed(&format!("{without_btf} $RECORD -- ./app 0.1"));
    outcome.expect_said("since BPF cannot be used (the kernel has no BTF");
    outcome.stacks.expect_whole(CHAIN);
    let report = workspace.succeed(&format!("{without_btf} $PROFILER doctor")).stdout;
    assert!(
        report.contains("perf events alone, since") && report.contains("CONFIG_DEBUG_INFO_BTF"),
        "{report}"
    );
    for profiler in [&format!("{without_btf} $RECORD"), RECORD] {
        for (flag, value) in [("--wall", ""), ("--memory", ""), ("--event", "page-faults")] {
            let outcome = workspace.run(&format!("{profiler} {flag} {value} -d 1 -p $$"));
            outcome.expect_status(1).expect_said(&format!("({flag}) needs BPF"));
        }
    }
}

#[test]
fn auto_takes_bpf_where_it_can() {
    let outcome = Workspace::empty().succeed("env -u PROFILER_SAMPLER $RECORD -- true");
    assert_eq!(outcome.stats["sampler"], "bpf", "{}", outcome.stderr);
}
