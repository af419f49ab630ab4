use profiler_tests::{CHAIN, MemoryCgroup, Stacks, Workspace};

/// Its DWARF is small in the file, and 100 MB once it is unpacked.
const LARGE_DWARF: &str = "$CC -g $SRC/chain.c -o app; seq 12000000 > filler
    objcopy --add-section .debug_addr=filler app; objcopy --compress-debug-sections app; rm filler";

#[test]
fn near_the_limit_lines_go_and_samples_stay() {
    let workspace = Workspace::built(LARGE_DWARF);
    let outcome = workspace.succeed("$RECORD --memory-limit 80M -- ./app 0.3").expect_no_loss();
    outcome.expect_said("near the memory limit of 80 MiB: some binaries get no inlined frames");
    outcome.stacks.expect_whole(CHAIN);
    outcome.stacks.expect_none("inlined");
    let outcome = workspace.succeed("$RECORD --memory-limit 1G -- ./app 0.3");
    outcome.stacks.expect_whole(&format!("{CHAIN} inlined"));
    assert!(!outcome.stderr.contains("memory limit"), "{}", outcome.stderr);
}

#[test]
fn a_limit_that_cannot_be_kept_is_refused() {
    Workspace::empty().run("$RECORD --memory-limit 10M -- true").expect_status(2).expect_said("at least 48M");
}

#[test]
fn a_recording_that_fills_its_cgroup_is_saved_in_every_format() {
    let workspace = Workspace::built("$CC $SRC/spread.c -o app");
    for (limit, outputs) in [
        (96, "-o out.svg -o out.html -o folded:/dev/null -o dtrace:/dev/null"),
        (64, "--include-pid -o out.svg -o spall:/dev/null -o perf:/dev/null"),
    ] {
        let cgroup = MemoryCgroup::with_mebibytes(limit);
        let mut workload = workspace.start_workload("echo; read -r; exec ./app 4 900");
        let flags = format!("-F 3999 -p {} --stats stats.json -o out.pb.gz {outputs}", workload.pid());
        let profiler = workspace.start_profiler(&format!("{}; exec $PROFILER {flags}", cgroup.enter()));
        workload.release();
        let outcome = profiler.wait(&workspace).expect_status(0);
        let saved = workspace.succeed("$PROFILER merge out.pb.gz --skip-after leaf -o -").stdout;
        let saved = Stacks::parse(&saved);
        assert_eq!(saved.total(), outcome.stat("recorded"));
        assert_eq!(saved.count("[truncated]"), outcome.stat("truncated"));
        assert!(outcome.stat("whole") > 200, "{}", outcome.stats);
    }
}

#[test]
fn an_output_beside_a_store_has_every_stack() {
    let workspace = Workspace::built("$CC $SRC/spread.c -o app");
    let flags = "-F 4999 --memory-limit 64M --store store --interval 300ms -o out.folded --stats stats.json";
    let outcome = workspace.succeed(&format!("$PROFILER {flags} -- ./app 5 12")).expect_accounted();
    assert!(outcome.stacks.0.len() > 10_000, "{} stacks prove nothing", outcome.stacks.0.len());
    assert_eq!(outcome.stacks.count("[truncated]"), outcome.stat("truncated"));
    assert!(outcome.stacks.0 == workspace.stacks_where("store", "").0, "the output differs from the store");
}
