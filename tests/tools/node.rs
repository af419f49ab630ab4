use profiler_tests::{Workspace, node};

/// The source map is at a path that only Node's own mount namespace has.
#[test]
fn every_kind_of_frame_in_a_container() {
    let workspace = node::workspace();
    let contained = format!(
        r#"unshare --pid --fork --mount-proc sh -c 'mount --bind . /mnt; cd /mnt; exec "$@"' sh {}"#,
        node::without_maglev("node")
    );
    node::expect_every_part(&workspace, &node::record(&workspace, &contained, node::EVERY_PART));
}

#[test]
fn interpreted_and_baseline_frames_have_lines() {
    node::check_lower_tiers(&node::without_maglev("node"));
}

#[test]
fn code_that_comes_and_goes_never_has_a_wrong_name() {
    node::check_churn(&node::without_maglev("node"));
}

#[test]
fn a_process_whose_code_was_compiled_before_the_recording() {
    let workspace = Workspace::empty();
    let mut workload = workspace.start_workload(&format!(
        "exec {} $SRC/engine.js 0.15 methods gate methods",
        node::without_maglev("node")
    ));
    let profiler = workspace
        .start_profiler(&format!("exec $RECORD --store store --interval 300ms --pid {}", workload.pid()));
    workload.release();
    workspace.wait_for_window("afterAllParts");
    workload.release();
    node::expect_methods(&profiler.wait(&workspace).expect_status(0).expect_no_loss());
}

#[test]
fn a_source_map_from_a_later_build_is_not_used() {
    let workspace = node::workspace();
    let rebuild =
        "require('./dist/small.js'); require('fs').writeFileSync('dist/small.js', 'exports.a = 1;')";
    std::fs::write(workspace.path("rebuild.js"), rebuild).unwrap();
    let stacks = node::record(&workspace, "node --require ./rebuild.js", "mapped").stacks;
    stacks.expect_some("mapped .. a burn");
    stacks.expect_none("sumBasket");
}

#[test]
fn an_unknown_version_gets_native_stacks_and_one_warning() {
    let workspace = Workspace::built(
        r#"echo 'int _ZN2v88internal7Version6major_E = 99, _ZN2v88internal7Version6minor_E = 1;
            __asm__(".text; .skip 9 << 20, 0");' >v8.c
        $CC -rdynamic $SRC/chain.c v8.c -o app"#,
    );
    let outcome = workspace.record("sh -c './app 0.2; ./app 0.2'");
    assert_eq!(outcome.stderr.matches("is V8 99.1, which is not supported").count(), 1, "{}", outcome.stderr);
    outcome.stacks.expect_whole(profiler_tests::CHAIN);
}

#[test]
fn the_systems_node_has_its_frames_among_native_ones() {
    let outcome = node::record(&Workspace::empty(), &node::without_maglev("node"), "methods reviver");
    node::expect_methods(&outcome);
    outcome.stacks.expect_some("_start .. reviver repeat .. calledBack burn");
}

#[test]
fn waits_have_javascript_frames_whether_they_began_before_the_recording_or_in_it() {
    Workspace::empty().expect_waits(
        "exec node $SRC/engine.js 0 gate nap",
        "_start .. <module·engine.js> gate readSync ..",
        "_start .. <module·engine.js> nap ..",
    );
}
