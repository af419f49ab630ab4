use profiler_tests::{CHAIN, GO_CHAIN, IS_ARM64, THREAD, Workspace};

/// Builds `frames.c` one way, and checks every kind of frame in it.
fn every_frame_is_whole(compiler: &str, [start, thread_entry]: [&str; 2]) {
    let workspace = Workspace::built(&format!("{compiler} $SRC/frames.c -o app -pthread"));
    let outcome = workspace.record(if IS_ARM64 { "./app 0.25" } else { "./app 0.15" });
    let stacks = &outcome.stacks;
    for chain in [
        "sort .. in_callback",
        "interrupt .. in_handler",
        "read_clock",
        "read_zeros",
        "call_libc",
        "variable_sized under_sized",
        "realigned under_realigned",
        "huge under_huge",
        "forks in_child",
        "vforks in_vfork_child",
        "far_away",
        "ends_in_call never_returns",
    ] {
        stacks.expect_whole(&format!("app {start} .. main {chain}"));
    }
    stacks.expect_whole(&format!("app {thread_entry} in_thread"));
    stacks.expect_some("main read_zeros .. vfs_read_[k]");
    // A copy holds one stack, so the first few samples on the other one end there.
    stacks
        .matching("on_other_stack")
        .expect_share(&format!("{start} .. main interrupt_elsewhere .. on_other_stack"), 0.8);
    assert!(outcome.stats["whole_share"].as_f64().unwrap() > 0.98, "{}\n{stacks}", outcome.stats);
}

const GLIBC: [&str; 2] = ["_start", THREAD];
/// On arm64, its start-up code jumps to the function that calls `main`.
const MUSL_START: &str = if IS_ARM64 { "*" } else { "_start" };

#[test]
fn without_frame_pointers() {
    every_frame_is_whole("$CC -fomit-frame-pointer", GLIBC);
}

#[test]
#[cfg(target_arch = "aarch64")]
fn with_signed_return_addresses() {
    let features = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    assert!(features.contains(" paca "), "this processor signs nothing");
    every_frame_is_whole("$CC -mbranch-protection=pac-ret+leaf", GLIBC);
}

#[test]
fn with_frame_pointers_and_no_tables() {
    every_frame_is_whole(
        "$CC -fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables",
        GLIBC,
    );
}

#[test]
fn with_debug_frame_only() {
    every_frame_is_whole("$CC -g1 -gz -fno-asynchronous-unwind-tables -fno-unwind-tables", GLIBC);
}

#[test]
fn with_two_executable_segments() {
    every_frame_is_whole("$CC -no-pie -Wl,--section-start=.far=0x9000000", GLIBC);
}

#[test]
fn static_binary() {
    every_frame_is_whole("$CC -static", GLIBC);
}

#[test]
fn static_pie() {
    every_frame_is_whole("$CC -static-pie", GLIBC);
}

#[test]
fn musl() {
    every_frame_is_whole("$MUSL_CC", [MUSL_START, "* *"]);
}

#[test]
fn static_musl() {
    every_frame_is_whole("$MUSL_CC -static", [MUSL_START, "__clone start"]);
}

#[test]
fn stubs_and_lazy_binding_are_crossed() {
    let workspace = Workspace::built("$CC -fno-builtin -Wl,-z,lazy $SRC/frames.c -o app -pthread");
    // With this set, the dynamic linker looks a function up again at every call.
    let stacks = workspace.record("env LD_BIND_NOT=1 ./app 0.2").stacks;
    stacks.matching("call_libc").expect_whole("_start .. main call_libc .. _dl_runtime_resolve*");
    stacks.expect_some("_start .. main .. _dl_runtime_resolve* _dl_fixup");
}

#[test]
fn a_deep_stack_is_whole() {
    let stacks = Workspace::built("$CC $SRC/deep.c -o app").record("./app 600 0.5").stacks;
    stacks.expect_whole(&format!("_start .. main {}leaf", "descend ".repeat(601)));
}

#[test]
fn a_stack_past_the_limit_is_marked_and_counted() {
    let outcome = Workspace::built("$CC $SRC/deep.c -o app").record("./app 9000 0.5");
    outcome.stacks.expect_whole("app [truncated] descend .. descend leaf");
    assert_eq!(outcome.stat("truncated"), outcome.stacks.count("[truncated]"));
    assert!(outcome.stats["truncated_by_reason"]["too_deep"].as_u64() > Some(0));
    outcome.expect_said("truncated: deeper than");
}

#[test]
fn different_stacks_stay_apart() {
    let stacks = Workspace::built("$CC $SRC/branching.c -o app").record("./app 1").stacks.matching("leaf");
    stacks.expect_whole("_start .. main left .. leaf");
    assert!(stacks.0.len() as f64 > 0.8 * stacks.total() as f64, "{stacks}");
}

#[test]
fn once_a_binary_is_hot_the_kernel_unwinds_alone() {
    let outcome = Workspace::with_chain().record("./app 2");
    outcome.stacks.expect_whole(CHAIN);
    assert!((1..outcome.stat("recorded") / 5).contains(&outcome.stat("stack_copies")), "{}", outcome.stats);
}

#[test]
fn moved_code_keeps_its_tables_and_names() {
    for (memory, layout) in
        [("anonymous", "separate-code"), ("memfd", "separate-code"), ("memfd", "noseparate-code")]
    {
        let workspace = Workspace::built(&format!("$CC -Wl,-z,{layout} $SRC/moved.c -o app"));
        for outcome in [
            workspace.record(&format!("./app {memory}")),
            workspace.attach(&format!("exec ./app {memory} gate")),
        ] {
            outcome.stacks.expect_whole("_start .. main outer leaf");
            outcome.stacks.expect_none("[jit]");
        }
    }
}

#[test]
fn stripped_go_has_whole_stacks_with_inlining() {
    let build = "go build -ldflags='-s -w' -o app $SRC/chain.go";
    let workspace = Workspace::built(if IS_ARM64 { "cp $PROFILER_TEST_CACHE/go-arm64 app" } else { build });
    workspace.record("./app").stacks.matching("main.inlined").expect_share(GO_CHAIN, 0.95);
}

#[test]
fn a_coroutine_reaches_its_own_entry() {
    Workspace::built("$CC $SRC/coroutine.c -o app")
        .record("./app")
        .stacks
        .expect_whole("app __start*context body leaf");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn of_32_bit_code_only_the_leaf_is_recorded() {
    let workspace = Workspace::built("$CC -m32 -nostdlib -static $SRC/narrow.c -o app");
    let outcome = workspace.succeed("$RECORD -d 1 -- ./app").expect_no_loss();
    outcome.stacks.expect_whole("app [truncated] leaf");
    outcome.expect_said("truncated: 32-bit code");
}
