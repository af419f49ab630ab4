//! Runs in a guest whose kernel is too old for our BPF programs.

use profiler_tests::{AS_NOBODY, CHAIN, Outcome, PARANOIA, Setting, Workspace};

const AUTO: &str = "env -u PROFILER_SAMPLER";
/// Under emulation, copying stacks at the usual rate of the tests would take most of the time.
const FLAGS: &str = "-o out.folded --stats stats.json";
const KERNEL_WORK: &str = "dd if=/dev/zero of=/dev/null bs=1M count=3000";

#[test]
fn a_command_gets_whole_named_stacks_with_no_flag() {
    let workspace = Workspace::with_chain();
    let outcome = workspace.succeed(&format!("{AUTO} $PROFILER -- sh -c './app 1; {KERNEL_WORK}'"));
    outcome.expect_said("since BPF cannot be used (this kernel lacks bpf_");
    let stacks = workspace.stacks_where("profile.pb.gz", "");
    stacks.expect_whole(&format!("app {CHAIN}"));
    stacks.expect_some("dd .. read .. vfs_read_[k]");
}

#[test]
fn doctor_names_the_sampler_and_bpf_is_refused_with_the_version_that_has_it() {
    let workspace = Workspace::empty();
    let report = workspace.succeed(&format!("{AUTO} $PROFILER doctor")).stdout;
    assert!(report.contains("perf events alone, since") && report.contains("lacks bpf_"), "{report}");
    workspace
        .run("$PROFILER --sampler bpf -d 1")
        .expect_status(1)
        .expect_said("upgrade to Linux 6.1.36 or later");
}

#[test]
fn the_whole_machine_is_sampled_while_a_cpu_comes_and_goes() {
    const ONLINE: &str = "/sys/devices/system/cpu/cpu1/online";
    let workspace = Workspace::with_chain();
    let _restore = Setting::change(ONLINE, "0");
    let profiler = workspace.start_profiler(&format!("exec {AUTO} $PROFILER {FLAGS}"));
    workspace.succeed(&format!(
        "on_cpu_1() {{ cp app $1; taskset 2 ./$1 1.5; }}
        echo 1 > {ONLINE}; on_cpu_1 arrived; echo 0 > {ONLINE}; echo 1 > {ONLINE}; on_cpu_1 blinked"
    ));
    let outcome = profiler.interrupt(&workspace).expect_accounted();
    ["arrived", "blinked"]
        .into_iter()
        .for_each(|name| outcome.stacks.expect_some(&format!("{name} {CHAIN}")));
    assert!(outcome.stat("idle") > 0, "{}", outcome.stats);
}

#[test]
fn a_user_gets_what_each_level_of_paranoia_allows() {
    let workspace = Workspace::with_chain();
    workspace.succeed("cp $PROFILER .; cp app set-id; chmod u+s set-id");
    let run = |paranoia, words: &str| -> Outcome {
        let _restore = Setting::change(PARANOIA, paranoia);
        workspace.run(&format!("{AS_NOBODY} ./profiler {FLAGS} {words}"))
    };
    let forbidden = run("4", "-- true").expect_status(125);
    ["perf_event_paranoid is 4", "perf_event_paranoid=2"]
        .into_iter()
        .for_each(|text| forbidden.expect_said(text));

    let command = format!("-- sh -c './app 0.7; {KERNEL_WORK}; ./set-id 0.5'");
    let user_code = run("2", &command).expect_status(0).expect_accounted();
    user_code.stacks.expect_whole(&format!("app {CHAIN}"));
    user_code.stacks.expect_none("*_[k]");
    for text in ["will lack time in the kernel", "CPU time, has no samples", "now runs as another user"] {
        user_code.expect_said(text);
    }
    run("1", &format!("-- {KERNEL_WORK}")).expect_status(0).stacks.expect_some("dd .. read .. *_[k]");
    run("1", "-d 1").expect_status(1).expect_said("may not profile all processes");
}
