//! A user without privileges, whose perf events can watch only that user's own threads.

use profiler_tests::{AS_NOBODY, CHAIN, HERTZ, Workspace, perf_paranoia};

fn record() -> String {
    format!("{AS_NOBODY} ./profiler -F {HERTZ} -o out.folded --stats stats.json")
}

/// Where this kernel forbids such a user all perf events, it checks the refusal instead. The guest with Linux 5.10
/// tries each setting.
fn with_profiler(workspace: Workspace, test: impl FnOnce(&Workspace)) {
    workspace.succeed("cp $PROFILER .");
    if perf_paranoia() > 2 {
        let outcome = workspace.run(&format!("{} -- true", record()));
        outcome.expect_status(125).expect_said("sysctl kernel.perf_event_paranoid=2");
    } else {
        test(&workspace);
    }
}

#[test]
fn nobody_profiles_a_command_and_its_children() {
    with_profiler(Workspace::with_chain(), |workspace| {
        let outcome = workspace.succeed(&format!("{} -- sh -c './app 0.2 & ./app 0.2; wait'", record()));
        outcome.expect_said("since BPF cannot be used (not root");
        assert_eq!(outcome.stderr.matches("warning").count(), 1, "{}", outcome.stderr);
        let outcome = outcome.expect_accounted();
        outcome.stacks.expect_whole(&format!("app {CHAIN}"));
        outcome.stacks.expect_none("profiler");
        let report = workspace.succeed(&format!("{AS_NOBODY} ./profiler doctor")).stdout;
        assert!(
            report.contains("perf events alone, since") && report.contains("Ready to profile"),
            "{report}"
        );
    });
}

#[test]
fn nobody_profiles_a_running_process_and_every_lost_sample_is_counted() {
    with_profiler(Workspace::with_chain(), |workspace| {
        let mut workload = workspace.start_workload(&format!("exec {AS_NOBODY} ./app 0.7 gate"));
        let profiler = workspace.start_profiler(&format!("exec {} -p {}", record(), workload.pid()));
        profiler.signal(libc::SIGSTOP);
        workload.release();
        workload.wait(workspace).expect_status(0);
        profiler.signal(libc::SIGCONT);
        let outcome = profiler.wait(workspace).expect_status(0).expect_accounted();
        outcome.expect_said("buffer was full");
        let seconds =
            outcome.stat("ticks") as f64 / f64::from(HERTZ) + outcome.stat("unsampled_ns") as f64 / 1e9;
        assert!(outcome.stat("lost") > 0 && seconds > 0.65, "{}", outcome.stats);
    });
}

#[test]
fn a_scope_that_is_not_allowed_is_refused_with_what_would_work() {
    with_profiler(Workspace::empty(), |workspace| {
        let outcome = workspace.run(&format!("{} -d 1 --no-children -p {}", record(), std::process::id()));
        outcome.expect_status(1).expect_said("belongs to another user");
        // Below 1, every user may watch whole CPUs.
        for scope in ["", "--comm sh", "--cgroup /"].into_iter().filter(|_| perf_paranoia() > 0) {
            let outcome = workspace.run(&format!("{} -d 1 {scope}", record())).expect_status(1);
            ["may not profile", "-- COMMAND", "sudo"].into_iter().for_each(|text| outcome.expect_said(text));
        }
    });
}

#[test]
fn buffers_shrink_to_fit_the_locked_memory_until_none_is_left() {
    with_profiler(Workspace::with_chain(), |workspace| {
        // The allowance is for each user, so this one's must be unused.
        let limited = format!("ulimit -l 0; exec {}", record().replace("65534", "61234"));
        let mut first = workspace.start_profiler(&format!("{limited} -- ./app 0.3 gate"));
        let second = workspace.run(&format!("{limited} -- true")).expect_status(125);
        ["limit on locked memory", "ulimit -l"].into_iter().for_each(|text| second.expect_said(text));
        first.release();
        let outcome = first.wait(workspace).expect_status(0);
        outcome.expect_said("larger than 32 KiB");
        outcome.stacks.expect_whole(CHAIN);
    });
}
