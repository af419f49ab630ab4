//! A store on a full disk, and one that was written while the clock said something else.

use profiler_tests::{Background, Workspace, wait_until};

use crate::released::plant;
use crate::server::{get, listening};

/// The planted windows, oldest first, and how many others there are.
fn windows(workspace: &Workspace, store: &str) -> (Vec<String>, usize) {
    let files = workspace.succeed(&format!("cd {store}; find . -name '*.pb.gz' | sort")).stdout;
    let (planted, others): (Vec<_>, Vec<_>) =
        files.lines().map(String::from).partition(|it| it.contains("_10000ms"));
    (planted, others.len())
}

fn stored(said: &str) -> usize {
    said.split_once("Stored ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

/// A disk of 256 KiB, which lasts as long as the process. It is at the path that is returned.
fn small_disk(workspace: &Workspace) -> (Background, String) {
    let mount =
        "mkdir disk; exec unshare --mount sh -c 'mount -t tmpfs -o size=256k none disk; echo; exec cat'";
    let holder = workspace.start_workload(mount);
    let path = format!("/proc/{}/cwd/disk", holder.pid());
    (holder, path)
}

fn wait_for_windows(workspace: &Workspace, count: u32) {
    let made = || {
        let metrics = get(workspace, "/metrics", "").1;
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("profiler_windows_total ")?.parse::<u32>().ok())
            .unwrap()
    };
    let wanted = made() + count;
    wait_until("the windows are made", || made() >= wanted);
}

#[test]
fn on_a_full_disk_the_oldest_windows_make_room() {
    let workspace = Workspace::empty();
    let (holder, disk) = small_disk(&workspace);
    let store = format!("{disk}/store");
    plant(&workspace, &store, "1 hour ago", 40);
    let (before, _) = windows(&workspace, &store);
    workspace.run(&format!("cat /dev/zero >{disk}/filler")).expect_said("No space left");
    let profiler =
        listening(&workspace, "", &format!("--store {store} --interval 200ms --pid {}", holder.pid()));
    wait_for_windows(&workspace, 3);
    let outcome = profiler.interrupt(&workspace);
    let (left, new) = windows(&workspace, &store);
    assert!(
        new > 3 && new == stored(&outcome.stderr) && !outcome.stderr.contains("could not be stored"),
        "{}",
        outcome.stderr
    );
    assert!(before.ends_with(&left) && left.len() + new + 4 >= before.len(), "{new} new, and {left:?}");
    outcome.expect_said("its oldest windows make room");
}

#[test]
fn with_nothing_to_remove_windows_wait_in_memory_for_room() {
    let workspace = Workspace::with_chain();
    let (_holder, disk) = small_disk(&workspace);
    workspace.run(&format!("cat /dev/zero >{disk}/filler")).expect_said("No space left");
    let busy = workspace.start_workload("echo; exec ./app 600");
    let profiler =
        listening(&workspace, "", &format!("--store {disk}/store --interval 300ms --pid {}", busy.pid()));
    wait_for_windows(&workspace, 3);
    workspace.succeed(&format!("rm {disk}/filler"));
    let outcome = profiler.interrupt(&workspace).expect_no_loss();
    assert_eq!(workspace.stacks_where(&format!("{disk}/store"), "").0, outcome.stacks.0);
}

#[test]
fn after_the_clock_was_set_back_the_windows_from_before_go_first() {
    let workspace = Workspace::with_chain();
    plant(&workspace, "ahead", "tomorrow", 100);
    let (before, _) = windows(&workspace, "ahead");
    let size = workspace.succeed("cat ahead/*/* | wc -c").stdout;
    let record =
        format!("$PROFILER --store ahead --retain-size {} --interval 200ms -- ./app 0.5", size.trim());
    let written: usize = (0..2).map(|_| stored(&workspace.succeed(&record).stderr)).sum();
    let (left, new) = windows(&workspace, "ahead");
    assert_eq!(new, written);
    assert!(before.ends_with(&left) && left.len() < before.len(), "{left:?}");
}

#[test]
fn a_clock_that_is_eight_days_ahead_at_a_start_does_not_wipe_the_store() {
    let workspace = Workspace::empty();
    plant(&workspace, "week", "16 days ago", 2);
    let (too_old, _) = windows(&workspace, "week");
    plant(&workspace, "week", "8 days ago", 5);
    let (before, _) = windows(&workspace, "week");
    for _ in 0..2 {
        workspace.succeed("$PROFILER --store week --retain 7d -- true");
        assert_eq!(windows(&workspace, "week").0, before[too_old.len()..]);
    }
}
