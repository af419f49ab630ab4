//! Which recordings keep `tid`, and what the toolbox makes of it.

use profiler_tests::Workspace;

fn with_pool() -> Workspace {
    Workspace::built("$CC $SRC/pool.c -o pool")
}

#[test]
fn a_saved_recording_tells_two_workers_of_one_name_apart() {
    let workspace = with_pool();
    let said = workspace.succeed("$RECORD -o run.pb.gz -- ./pool").stdout;
    let [busy, quiet] =
        ["3 ", "1 "].map(|work| said.lines().find_map(|line| line.strip_prefix(work)).unwrap());

    let top = workspace.succeed("$PROFILER top run.pb.gz --by tid").stdout;
    let rows: Vec<_> =
        top.lines().filter(|line| line.contains('%')).filter_map(|it| it.rsplit(' ').next()).collect();
    assert_eq!(rows[..3], ["tid", busy, quiet], "{top}");

    let merged = workspace.succeed("$PROFILER merge run.pb.gz run.pb.gz --include-tid -o out.folded").stacks;
    let [of_busy, of_quiet] = [busy, quiet].map(|tid| merged.count(&format!("pool-*/{tid} .. work")));
    assert!(of_quiet > 30 && of_busy > 2 * of_quiet, "{merged}");
}

#[test]
fn two_runs_are_compared_whatever_their_threads_ids() {
    let workspace = with_pool();
    workspace.succeed("$RECORD -o base.pb.gz -- ./pool; $RECORD -o new.pb.gz -- ./pool");
    let folded = workspace.succeed("$PROFILER diff base.pb.gz new.pb.gz -o -").stdout;
    let counts = folded.lines().filter_map(|line| line.split_once(";work ")).map(|(_, counts)| counts);
    let [both] = counts.collect::<Vec<_>>()[..] else { panic!("{folded}") };
    assert!(both.split(' ').all(|count| count.parse::<u64>().unwrap() > 100), "{folded}");
}

#[test]
fn a_service_keeps_ids_only_when_asked_and_a_hidden_pid_takes_them_along() {
    let workspace = with_pool();
    for (flags, input, has_ids) in [
        ("--store plain", "plain", false),
        ("--store asked --include-tid", "asked", true),
        ("-o run.pb.gz --drop-label pid", "run.pb.gz", false),
    ] {
        let script =
            format!("$RECORD {flags} -- ./pool; $PROFILER merge {input} --include-tid -o out.folded");
        let stacks = workspace.succeed(&script).stacks;
        stacks.expect_some("work");
        assert_eq!(stacks.count("pool-*/?"), if has_ids { 0 } else { stacks.total() }, "{flags}:\n{stacks}");
    }
}
