//! Loads and files that are out to break a profiler. Those that could harm a machine are in `machine`.

mod cgroups;
mod dwarf;
mod endings;
mod hung;
mod interrupts;
mod late;
mod memory;
mod time;

use profiler_tests::{CHAIN, THREAD, Workspace};

#[test]
fn five_thousand_threads() {
    let stacks = Workspace::built("$CC $SRC/crowd.c -o app -pthread").record("./app 5000 1.5").stacks;
    stacks.expect_whole(&format!("app {THREAD} member leaf"));
}

#[test]
fn endless_dlopen_and_dlclose() {
    let workspace = Workspace::built(
        "$CC $SRC/plugins.c -o app
        for name in first second; do $CC -shared -fPIC -DPLUGIN=in_$name $SRC/plugins.c -o $name.so; done",
    );
    let stacks = workspace.record("./app 5000 0.00001").stacks;
    stacks.expect_whole("_start .. main use_first enter in_first");
    stacks.expect_whole("_start .. main use_second enter in_second");
}

#[test]
fn a_binary_that_is_cut_and_rewritten_while_it_is_read() {
    let workspace = Workspace::built("$CC -g $SRC/chain.c -o chain; $CC -g $SRC/deep.c -o deep");
    let script = "for i in $(seq 30); do
        cp chain app; ./app 0.01; truncate -s 5000 app; cp deep app; ./app 2 0.01; : > app
    done; ./chain 0.2";
    let stacks = workspace.record(&format!("bash -ec '{script}'")).stacks;
    stacks.expect_some(&format!("chain {CHAIN}"));
    for mixed in ["descend .. outer", "descend .. middle", "outer .. descend", "middle .. descend"] {
        stacks.expect_none(mixed);
    }
}

#[test]
fn a_perf_map_that_links_out_of_its_container() {
    let workspace = Workspace::built("mkdir -p root/tmp; $CC -static $SRC/jit.c -o root/app");
    // With the same addresses each time, and a map that is newer than the process, as one must be.
    let run = "setarch -R unshare --pid --fork chroot root /app";
    workspace
        .succeed(&format!("{run} exit; mv root/tmp/perf-1.map outside.map; touch -d '1 minute' outside.map"));
    for (placing, name) in [
        ("cp -p outside.map", "generated·second"),
        ("ln -s $PWD/outside.map", "[jit]"),
        ("ln -s ../../outside.map", "[jit]"),
    ] {
        workspace.succeed(&format!("rm -f root/tmp/*; {placing} root/tmp/perf-1.map"));
        let stacks = workspace.record(&format!("{run} none")).stacks;
        stacks.matching("run_second").expect_share(&format!("main run_second {name}"), 0.8);
    }
}

#[test]
fn full_count_maps_and_process_buffers_lose_no_tick_uncounted() {
    let workspace = Workspace::built("$CC $SRC/branching.c -o app; $CC $SRC/chain.c -o chain");
    let script =
        "echo; read -r; ./app 1; for i in $(seq 600); do /bin/true; done; echo > done; read -r; ./chain 0.3";
    workspace.succeed("mkfifo done");
    let mut workload = workspace.start_workload(script);
    let profiler = workspace.start_profiler(&format!(
        "exec $PROFILER -F 4999 -o out.folded --stats stats.json -p {}",
        workload.pid()
    ));
    profiler.signal(libc::SIGSTOP);
    workload.release();
    workspace.succeed("read -r < done");
    profiler.signal(libc::SIGCONT);
    workload.release();
    let outcome = profiler.wait(&workspace).expect_status(0).expect_accounted();
    assert!(outcome.stat("lost") > 0 && outcome.stat("lost_mapping_records") > 0, "{}", outcome.stats);
    outcome.stacks.expect_some(&format!("chain {CHAIN}"));
    outcome.stacks.expect_none("chain .. left");
    outcome.stacks.expect_none("app .. middle");
}
