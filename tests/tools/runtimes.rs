use profiler_tests::{Outcome, Workspace, go};

/// In a `/tmp` of its own, so that no perf map is left behind.
fn record_isolated(workspace: &Workspace, command: &str) -> Outcome {
    workspace.record(&format!("unshare --mount sh -ec 'mkdir -p tmp; mount --rbind . /mnt; cd /mnt; mount --bind tmp /tmp; {command}'"))
}

#[test]
fn the_oldest_and_the_newest_go_in_every_way_of_linking() {
    let [oldest, .., newest] = go::VERSIONS;
    go::check_every_way_of_linking(oldest);
    go::check_every_way_of_linking(newest);
}

#[test]
fn the_summary_says_that_erlangs_and_luajits_functions_are_not_shown() {
    let workspace = Workspace::with_chain();
    let summary = |name: &str| workspace.record(&format!("sh -c 'cp app {name}; exec ./{name} 0.1'"));
    summary("beam.smp").expect_said("Erlang's and Elixir's functions are not shown");
    summary("luajit-2.1").expect_said("Lua functions are not shown");
    assert!(!summary("other").stderr.contains("not shown"));
}

/// Only WebAssembly needs them.
#[test]
fn node_with_a_perf_map_or_a_jitdump() {
    let workspace = Workspace::built("cp $SRC/engine.js .");
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let command = format!("exec node {flag} --interpreted-frames-native-stack engine.js 0.8 assembly");
        let stacks = record_isolated(&workspace, &command).stacks;
        stacks.expect_share("node _start .. *assembly* .. JS:*-1-* .. *calledBack* *burn*", 0.6);
        for twice in ["*assembly* .. *assembly*", "*calledBack* .. *calledBack*", "*burn* .. *burn*"] {
            stacks.expect_none(twice);
        }
    }
    record_isolated(&workspace, "exec node engine.js 0.2 assembly").expect_said("--perf-basic-prof");
}

#[test]
fn the_jvm_with_a_perf_map_written_at_exit() {
    let workspace = Workspace::built("javac -Xlint:all -Werror -d . $SRC/Chain.java");
    let flags = "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:-Inline";
    let stacks = record_isolated(&workspace, &format!("exec java {flags} Chain")).stacks;
    stacks
        .matching("*Chain.leaf*")
        .expect_share("java *clone* start_thread .. JavaMain .. *Chain.leaf*", 0.95);
    stacks.expect_share("*Chain.leaf*", 0.6);
    stacks.expect_none("*Chain.leaf* .. *Chain.leaf*");
    let plain = record_isolated(&workspace, "exec java Chain");
    plain.stacks.expect_share("JavaMain .. Chain.main Chain.outer", 0.6);
    assert!(!plain.stderr.contains("-XX:"), "{}", plain.stderr);
}
