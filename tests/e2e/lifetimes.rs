//! Names outlive the processes and files that they come from.

use profiler_tests::{CHAIN, THREAD, Workspace};

const PLUGINS: &str = "$CC $SRC/plugins.c -o app
    for name in first second; do $CC -shared -fPIC -DPLUGIN=in_$name $SRC/plugins.c -o $name.so; done";

#[test]
fn short_lived_processes_are_whole_from_their_first_sample() {
    let outcome = Workspace::with_chain().record("bash -c 'for i in $(seq 20); do ./app 0.02; done'");
    outcome.stacks.expect_whole(CHAIN);
    outcome.stacks.expect_none("app+0x*");
    assert!(outcome.stats["whole_share"].as_f64().unwrap() > 0.98, "{}", outcome.stacks);
}

#[test]
fn a_file_that_is_deleted_right_after_it_runs() {
    let workspace = Workspace::built("$CC $SRC/chain.c -o app; $CC $SRC/deep.c -o other");
    // The profiler must not still be busy with the shell and the C library when the first file comes and goes.
    let script = "bash -c './other 2 600 & read -r; kill $!
        for i in $(seq 10); do cp app once$i; ./once$i 0.05; rm once$i; done'";
    let stacks = workspace.record_in_steps(script, &["other _start .. descend"]).stacks.matching("once*");
    stacks.expect_whole(CHAIN);
    stacks.expect_none("once*+0x* once*+0x*");
}

#[test]
fn a_program_run_from_memory() {
    let workspace = Workspace::built("$CC $SRC/chain.c -o app; $CC $SRC/from_memory.c -o from_memory");
    workspace.record("./from_memory app 0.3").stacks.expect_whole(CHAIN);
}

#[test]
fn a_binary_replaced_before_the_profiler_starts() {
    let workspace = Workspace::built("$CC $SRC/chain.c -o app; $CC $SRC/deep.c -o other");
    let stacks = workspace.attach("exec ./app 0.4 gate > >(read -r; mv other app; echo)").stacks;
    stacks.expect_whole(CHAIN);
    stacks.expect_none("descend");
}

#[test]
fn a_binary_overwritten_in_place_between_two_runs() {
    let workspace = Workspace::built("$CC $SRC/chain.c -o app; $CC $SRC/deep.c -o other");
    let script = "bash -c './app 1; read -r; cat other > app; ./app 2 0.5'";
    let stacks = workspace.record_in_steps(script, &[CHAIN]).stacks;
    stacks.expect_some(CHAIN);
    stacks.expect_some("_start .. main descend descend descend leaf");
    stacks.expect_none("descend .. middle");
}

#[test]
fn libraries_that_take_turns_at_one_address_are_never_mixed_up() {
    let stacks = Workspace::built(PLUGINS).record("./app 100 0.004").stacks;
    stacks.expect_whole("_start .. main use_first enter in_first");
    stacks.expect_whole("_start .. main use_second enter in_second");
}

#[test]
fn a_process_whose_main_thread_has_ended() {
    let workspace = Workspace::built("$CC $SRC/leader_exit.c -o app -pthread");
    workspace.attach("exec ./app").stacks.expect_whole(&format!("app {THREAD} worker leaf"));
}

#[test]
fn a_file_that_exists_only_in_another_mount_namespace() {
    let workspace = Workspace::built(
        "$CC -g $SRC/chain.c -o app; objcopy --only-keep-debug app tool.debug
        strip app; objcopy --add-gnu-debuglink=tool.debug app; mkdir inside hidden; mv tool.debug hidden",
    );
    let inside = "mount -t tmpfs none inside; cp app inside/tool; mv hidden/* inside; exec inside/tool 0.5";
    let stacks = workspace.record(&format!("unshare --mount --pid --fork sh -c '{inside}'")).stacks;
    stacks.expect_whole(&format!("tool {CHAIN} inlined"));
}

#[test]
fn a_binary_on_an_overlay() {
    let mount = "modprobe overlay || true; mkdir layers merged; mount -t tmpfs none layers; cd layers; mkdir upper work; cd ..
        mkdir lower; mv app lower; mount -t overlay none -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work merged";
    let workspace = Workspace::with_chain();
    // Changing the file's mode copies it to the upper layer.
    let script = format!(
        "unshare --mount bash -ec '{mount}; run() {{ $1 600 & read -r; kill $!; wait $! || true; }}
        run merged/app; chmod 700 merged/app; ln -s merged/app copied; run ./copied'"
    );
    let stacks = workspace.record_in_steps(&script, &[CHAIN, &format!("copied {CHAIN}")]).stacks;
    stacks.expect_whole(CHAIN);
    stacks.expect_none("app [truncated]");
    stacks.expect_none("copied [truncated]");
}
