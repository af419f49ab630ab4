//! DWARF keeps to its quarter of the memory limit, which is settled before it is loaded.

use profiler_tests::{CHAIN, MemoryCgroup, Workspace};

/// Its line table takes 2 MB in the file, and 48 MB once it is decoded. Linked statically, it brings no other DWARF.
const DENSE_LINES: &str = "$CC -g -static $SRC/wander.c -o app";

#[test]
fn dwarf_that_would_pass_a_real_limit_is_never_loaded() {
    let (workspace, cgroup) = (Workspace::built(DENSE_LINES), MemoryCgroup::with_mebibytes(56));
    let outcome =
        workspace.succeed(&format!("{}; exec $RECORD -- ./app 0.3", cgroup.enter())).expect_no_loss();
    outcome.expect_said("some binaries get no inlined frames");
    outcome.stacks.expect_whole("_start .. main leaf");
}

#[test]
fn dwarf_near_the_limit_is_not_read_again_and_again() {
    let workspace = Workspace::built(DENSE_LINES);
    let outcome = workspace.succeed("$RECORD --memory-limit 72M -- ./app 2").expect_no_loss();
    assert!(!outcome.stderr.contains("read again"), "{}", outcome.stderr);
    outcome.stacks.expect_share("_start .. main leaf", 0.9);
    workspace.succeed("$RECORD --memory-limit 256M -- ./app 0.2").stacks.expect_share("leaf inlined", 0.9);
}

#[test]
fn all_binaries_share_one_quarter() {
    // Each has 12 MB of it once it is unpacked, so two fit into 32 MiB.
    let workspace = Workspace::built(
        "$CC -g -static $SRC/chain.c -o app; yes | head -c 12000000 > filler
        objcopy --add-section .debug_addr=filler app; objcopy --compress-debug-sections app; rm filler
        for number in 1 2 3 4; do cp app app$number; done",
    );
    // The shell runs first, so that libc's debug file, if it is installed, has taken the room.
    let script = "for _ in {1..30000}; do :; done; for number in 1 2 3 4; do ./app$number 0.15 & done; wait";
    let stacks = workspace.succeed(&format!("$RECORD --memory-limit 128M -- bash -c '{script}'")).stacks;
    let apps = [1, 2, 3, 4].map(|number| stacks.matching(&format!("app{number}")));
    apps.iter().for_each(|app| app.expect_whole(CHAIN));
    assert_eq!(apps.iter().filter(|app| app.count("leaf inlined") > 0).count(), 2, "{stacks}");
}
