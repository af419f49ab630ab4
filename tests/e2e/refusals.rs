//! Each failure to start gets one line that names its cause.

use profiler_tests::{CHAIN, Outcome, Workspace, perf_paranoia};

const LEAST: &str = "+bpf,+perfmon,+syslog,+sys_ptrace,+dac_read_search,+checkpoint_restore";

#[track_caller]
fn expect_refusal(outcome: Outcome, status: i32, cause: &str) {
    let outcome = outcome.expect_status(status);
    outcome.expect_said(cause);
    assert!(
        outcome.stderr.starts_with("profiler: ") && outcome.stderr.lines().count() == 1,
        "{}",
        outcome.stderr
    );
    assert_eq!(outcome.stdout, "");
}

/// Runs a copy that any user can reach.
fn as_nobody(capabilities: &str) -> String {
    format!(
        "cp $PROFILER .; setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps {capabilities} --ambient-caps {capabilities} ./profiler"
    )
}

#[test]
fn bad_input_is_refused_before_anything_is_sampled() {
    let workspace = Workspace::empty();
    for (flags, status, cause) in [
        ("--frq 99", 2, "'--freq'"),
        ("--freq 0", 2, "--freq"),
        ("--freq -5", 2, "--freq"),
        ("-d soon", 2, "expected a time"),
        ("-p x", 2, "expected a process id"),
        ("--label nothing", 2, "KEY=VALUE"),
        ("--blocklist lib:", 2, "needs a name"),
        ("-o out.png", 2, ".svg"),
        ("make", 2, "put -- before it"),
        ("-p 4194303", 1, "no process has PID 4194303"),
        ("--blocklist-file absent", 1, "absent"),
        ("--debug-dir absent", 1, "absent"),
        ("-o absent/out.svg", 1, "cannot write absent/out.svg"),
        ("--stats /proc/stats.json", 1, "cannot write /proc/stats.json"),
        ("--freq 2000000000", 1, "kernel.perf_event_max_sample_rate"),
    ] {
        expect_refusal(workspace.run(&format!("$PROFILER -p $$ {flags}")), status, cause);
    }
    expect_refusal(workspace.run("$PROFILER symbolize $PROFILER -o x.svg"), 1, "cannot read");
    assert_eq!(workspace.succeed("ls -A").stdout, "");
}

#[test]
fn doctor_and_a_recording_give_the_same_diagnosis() {
    let workspace = Workspace::empty();
    let without_btf =
        "unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf; exec \"$0\" \"$@\"' $PROFILER";
    for (profiler, cause, fix) in [
        (&*as_nobody("-all"), "not root", "sudo"),
        (&as_nobody("+bpf"), "without CAP_PERFMON", "setcap"),
        ("setpriv --bounding-set -bpf,-sys_admin $PROFILER", "root, but without CAP_BPF", "container"),
        ("unshare --map-root-user $PROFILER", "user namespace", "host's root"),
        (without_btf, "no BTF", "CONFIG_DEBUG_INFO_BTF"),
        ("unshare --pid --fork $PROFILER", "another PID namespace", "--mount-proc"),
    ] {
        let report = workspace.run(&format!("{profiler} doctor")).expect_status(1).stdout;
        assert!(report.contains(cause) && report.contains(fix), "{report}");
        let outcome = workspace.run(&format!("{profiler} -d 1 --comm no-such-name"));
        outcome.expect_said(fix);
        expect_refusal(outcome, 1, cause);
    }
}

#[test]
fn doctor_passes_here() {
    let report = Workspace::empty().succeed("$PROFILER doctor").stdout;
    assert!(report.contains("accepted") && report.ends_with("Ready to profile.\n"), "{report}");
}

#[test]
fn a_kernel_is_judged_by_what_it_can_do_and_not_by_its_version() {
    let outcome = Workspace::with_chain().succeed("setarch --uname-2.6 $RECORD -- ./app 0.2");
    outcome.stacks.expect_whole(CHAIN);
    assert_eq!(outcome.stats["sampler"], "bpf");
}

#[test]
fn the_documented_capabilities_are_enough() {
    let workspace = Workspace::with_chain();
    let workload =
        workspace.start_workload("chmod 700 app; exec ./app 600 gate > >(read -r; rm app; echo) <<< ''");
    let is_paranoid = perf_paranoia() > 2;
    let profiler = as_nobody(&format!("{LEAST}{}", if is_paranoid { ",+sys_admin" } else { "" }));
    let outcome = workspace.succeed(&format!("{profiler} -F 499 -d 1 -o out.folded -p {}", workload.pid()));
    let borrowing =
        format!("echo secret > private; chmod 600 private; {profiler} -d 1 -p $$ --blocklist-file private");
    expect_refusal(workspace.run(&borrowing), 1, "Permission denied");
    outcome.stacks.expect_whole(CHAIN);
    outcome.stacks.expect_none("[kernel]_[k]");
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
}
