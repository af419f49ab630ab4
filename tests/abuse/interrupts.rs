//! Ctrl-C before a recording has started, and in each of the waits at its end.

use std::net::TcpListener;

use profiler_tests::{CHAIN, Workspace};

#[test]
fn a_start_that_blocks_ends_without_running_the_command_or_touching_a_file() {
    let workspace = Workspace::empty();
    // Opening the FIFO returns once the profiler has begun to read its token.
    let script = "mkfifo token; echo earlier > kept.folded
        env --default-signal=INT $PROFILER --listen 0 --listen-token-file token -o kept.folded -- touch ran &
        exec 3> token; kill -INT $!; exec 3>&-; wait $!";
    workspace.run(script).expect_status(128 + libc::SIGINT);
    assert_eq!(workspace.succeed("ls -A; cat kept.folded").stdout, "kept.folded\ntoken\nearlier\n");
}

#[test]
fn a_command_that_does_not_end_is_killed_and_the_profile_is_kept() {
    let workspace = Workspace::with_chain();
    let command = "sh -c 'trap \"\" INT TERM; ./app 0.1; echo ready >&2; exec sleep 600'";
    let mut profiler = workspace.start_profiler(&format!("exec $RECORD -- {command}"));
    profiler.wait_for_line("ready");
    profiler.signal(libc::SIGINT);
    profiler.wait_for_line("Waiting for the command to end");
    profiler.signal(libc::SIGINT);
    let outcome = profiler.wait(&workspace).expect_status(128 + libc::SIGKILL).expect_no_loss();
    outcome.expect_said("Killed the command.");
    outcome.stacks.expect_whole(CHAIN);
}

#[test]
fn a_collector_that_does_not_answer_is_given_up_and_the_profile_is_kept() {
    let workspace = Workspace::with_chain();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!("--otlp http://{} --spool spool", silent.local_addr().unwrap());
    let mut profiler = workspace.start_profiler(&format!("exec $RECORD {flags} -- ./app 0.1"));
    profiler.wait_for_line("Waiting for the collectors");
    let outcome = profiler.interrupt(&workspace).expect_no_loss();
    outcome.stacks.expect_whole(CHAIN);
    outcome.expect_said("spool");
}

#[test]
fn a_long_wait_for_stacks_shows_a_terminal_what_is_left_and_can_be_cut_short() {
    let workspace = Workspace::built("$CC $SRC/chain.c -o app; $CC $SRC/hold_thread.c -o hold_thread");
    // The pipeline is stopped until the progress line has been seen, and Ctrl-C has led to an output.
    let command = r#"thread=$(grep -l profiler-stacks /proc/$PPID/task/*/comm | cut -d/ -f5)
        mkfifo held; export profiler=$PPID
        setsid ./hold_thread $thread 'echo > held
            until grep -q "samples to unwind: [1-9]" screen && grep -q "Ctrl-C saves" screen; do sleep 0.05; done
            kill -INT $profiler
            until [ -s stats.json ]; do sleep 0.05; done' &
        read -r line < held; ./app 0.1"#;
    std::fs::write(workspace.path("run"), command).unwrap();
    let outcome = workspace.succeed("TERM=xterm script -qefc \"$RECORD -- sh -e run\" screen");
    assert!(outcome.stdout.contains("Waiting for the last stacks and names"), "{}", outcome.stdout);
    assert!(outcome.expect_accounted().stat("lost") >= 15);
}
