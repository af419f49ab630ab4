//! `-- COMMAND`

use profiler_tests::{CHAIN, Stacks, Workspace};

#[test]
fn the_exit_status_is_the_commands_or_what_env_would_give() {
    let workspace = Workspace::empty();
    for (rest, status) in [
        ("-- sh -c 'exit 7'", 7),
        ("-- sh -c 'kill -9 $$'", 137),
        ("-o missing/x.svg -- true", 125),
        ("-- /dev/null", 126),
        ("-- no-such-program", 127),
        ("-d 200ms -- sleep 600", 0),
    ] {
        workspace.run(&format!("exec $RECORD {rest}")).expect_status(status);
    }
}

#[test]
fn a_signal_is_passed_on_and_the_profile_is_still_written() {
    let workspace = Workspace::empty();
    let script = "exec $RECORD -- sh -c 'trap \"exit 3\" TERM; echo ready >&2; while :; do :; done'";
    let mut profiler = workspace.start_profiler(script);
    profiler.wait_for_line("ready");
    profiler.signal(libc::SIGTERM);
    profiler.wait(&workspace).expect_status(3).expect_no_loss();
}

#[test]
fn under_sudo_the_command_and_the_files_are_the_callers() {
    let script =
        "ulimit -Sn 500; SUDO_UID=65534 SUDO_GID=65534 $RECORD -- sh -c 'id -u; id -G; echo $USER; ulimit -n'
        stat -c %u:%g out.folded stats.json";
    assert_eq!(
        Workspace::empty().succeed(script).stdout,
        "65534\n65534\nnobody\n500\n65534:65534\n65534:65534\n"
    );
}

#[test]
fn stdout_carries_only_the_profile() {
    let outcome = Workspace::with_chain().succeed("$PROFILER -F 499 -o - -- sh -c 'echo chatter; ./app 0.2'");
    Stacks::parse(&outcome.stdout).expect_whole(CHAIN);
    outcome.expect_said("chatter");
}

#[test]
fn our_own_code_from_before_the_exec_is_not_in_the_profile() {
    // The child tries each of these folders, which takes it several ticks.
    let script = "PATH=$(printf '/proc/self/none:%.0s' {1..7000})$PATH; exec $RECORD -- true";
    let outcome = Workspace::empty().succeed(script).expect_no_loss();
    outcome.stacks.expect_none("profiler*");
}
