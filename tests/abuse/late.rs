//! Programs that have come and gone before the profiler gets to their first sample. The COMMAND stops it meanwhile.

use profiler_tests::{CHAIN, Workspace};

fn while_stopped(script: &str) -> String {
    format!("bash -ec 'kill -STOP $PPID; trap \"kill -CONT $PPID\" EXIT; {script}'")
}

#[test]
fn a_binary_that_is_deleted_at_once_keeps_its_names() {
    let probes = "for i in 1 2 3 4; do cp app probe; ./probe 0.02; rm probe; done";
    let stacks = Workspace::with_chain().record(&while_stopped(probes)).stacks;
    stacks.expect_whole(&format!("probe {CHAIN}"));
    stacks.expect_none("probe+0x* probe+0x*");
}

#[test]
fn a_map_that_was_written_at_exit_is_still_read() {
    let workspace = Workspace::built("$CC $SRC/jit.c -o app");
    std::fs::write(workspace.path("run"), while_stopped("./app exit").replacen("bash", "exec bash", 1))
        .unwrap();
    let script = "cp $PROFILER .; unshare --mount sh -ec 'mount -t tmpfs none /tmp
        ./profiler -F 499 -o out.folded -- sh run'";
    let stacks = workspace.succeed(script).stacks;
    stacks.matching("run_second").expect_share("main run_second generated·second", 0.8);
}

#[test]
fn a_map_that_was_written_at_exit_in_a_private_tmp_is_still_read() {
    let workspace = Workspace::built("$CC $SRC/jit.c -o app; $CC $SRC/hold_thread.c -o hold_thread");
    // Only the pipeline is stopped, so that the process can be read ahead.
    let script = r#"thread=$(grep -l profiler-stacks /proc/$PPID/task/*/comm | cut -d/ -f5)
        ./hold_thread $thread 'unshare --mount --pid --fork sh -ec "mount -t tmpfs none /tmp; exec ./app exit"'"#;
    std::fs::write(workspace.path("run"), script).unwrap();
    let stacks = workspace.record("sh -e run").stacks;
    stacks.matching("run_second").expect_share("main run_second generated·second", 0.8);
}
