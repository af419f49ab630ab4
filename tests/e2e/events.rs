//! `--event`

use profiler_tests::{Setting, Stacks, Workspace};

use crate::memory::workspace;

#[test]
fn page_faults_add_up_to_those_of_getrusage() {
    let workspace = workspace();
    let outcome =
        workspace.succeed("$RECORD -e page-faults -o out.pb.gz -- ./app unmaps unmaps unmaps keeps counts");
    let (counted, total) = (outcome.stdout.trim().parse::<u64>().unwrap(), outcome.stacks.total());
    assert!(total.abs_diff(counted) < counted / 50, "{total} of {counted}");
    outcome.stacks.expect_share("_start .. main unmaps", 0.7);
    assert_eq!((outcome.stats["event"]["count"].as_u64(), outcome.stat("lost")), (Some(total), 0));
    assert_eq!(Stacks::parse(&workspace.succeed("$PROFILER convert out.pb.gz -o -").stdout).total(), total);
}

#[test]
fn context_switches_have_the_stacks_that_slept() {
    let stacks = workspace().succeed("$RECORD -e context-switches -- ./app sleeps").stacks;
    let slept = stacks.count("_start .. main sleeps .. *schedule_[k]");
    assert!(slept >= 100, "{stacks}");
}

/// QEMU emulates a counter of cycles for arm64, and none for x86-64.
#[test]
fn cycles_have_whole_stacks_or_the_machine_is_said_to_lack_them() {
    let has_counters =
        workspace().run("ls /sys/bus/event_source/devices | grep -E '^cpu|armv[89]|pmu'").status.success();
    assert!(has_counters || !profiler_tests::IS_ARM64, "the arm64 guest should have a counter");
    // An emulated counter's interrupts are so slow that the kernel lowers this for good, which would fail later tests.
    let _cap =
        profiler_tests::is_in_guest().then(|| Setting::keep("/proc/sys/kernel/perf_event_max_sample_rate"));
    let outcome = workspace().run("$RECORD -e cycles -- ./app computes computes computes");
    if has_counters {
        let outcome = outcome.expect_status(0);
        outcome.stacks.expect_share("_start .. main computes", 0.5);
        // No processor is slower than 100 MHz, and a count of samples would be far below this.
        assert!(outcome.stacks.total() > 20_000_000, "{}", outcome.stacks);
        assert_eq!(outcome.stats["event"]["count"], outcome.stacks.total());
    } else {
        outcome.expect_status(125).expect_said("this machine has no counter that can sample cycles");
    }
}

#[test]
fn an_unknown_event_gets_the_list() {
    let outcome = Workspace::empty().run("$PROFILER -e cycle -- true").expect_status(2);
    outcome.expect_said("the events are page-faults, major-faults, context-switches, cpu-migrations, cycles");
}

/// A counter's NMI could come inside the program that takes a wait's stack.
#[test]
fn an_event_is_refused_beside_waits_memory_or_a_timeline() {
    let workspace = Workspace::empty();
    for flag in ["--wall", "--memory"] {
        workspace.run(&format!("$PROFILER -e cycles {flag} -- true")).expect_status(2).expect_said(flag);
    }
    let outcome = workspace.run("$PROFILER -e page-faults -o perf.data -- true").expect_status(125);
    outcome.expect_said("no length in time");
}
