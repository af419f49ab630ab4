use profiler_tests::python;

#[test]
fn the_oldest_and_the_newest_version_have_names_files_lines_and_order() {
    let [oldest, .., newest] = python::VERSIONS;
    python::check_version(oldest);
    python::check_version(newest);
}

#[test]
fn a_free_threaded_build_has_the_lines_of_every_thread() {
    python::check_version("3.14t");
}

#[test]
fn the_trampolines_for_perf_double_no_frame() {
    let command = format!("-- {} -X perf", python::interpreter("3.13"));
    let stacks = python::record(&python::workspace(), &command, "methods callbacks").stacks;
    stacks.expect_some("<module> methods Shop.pay Shop.pay.<locals>.inner burn");
    stacks.expect_some("<module> callbacks bridge_call called_back burn");
}

#[test]
fn a_greenlets_stack_is_whole_from_where_it_began() {
    let stacks = python::record(&python::workspace(), "-- /usr/bin/python3", "greenlets").stacks;
    let inside = stacks.matching("in_greenlet");
    inside.expect_some("in_greenlet bridge_call called_back burn");
    for wrong in ["[truncated]", "_start", "bridge_call .. in_greenlet"] {
        inside.expect_none(wrong);
    }
}

#[test]
fn a_program_that_embeds_libpython_keeps_its_own_frames_too() {
    let workspace = python::workspace();
    workspace
        .succeed("$CC -isystem /usr/include/python3.11 -no-pie -fno-pie $SRC/embed.c -lpython3.11 -o embed");
    let outcome = python::record(&workspace, "-- ./embed", python::EVERY_PART);
    python::expect_every_part(&outcome);
    outcome.stacks.expect_whole("main host <module> methods");
}

#[test]
fn dispatch_frames_can_be_kept_and_python_frames_blocked() {
    let command = "-o out.pb.gz --keep-dispatch-frames --blocklist 'Shop.*' -- /usr/bin/python3";
    let workspace = python::workspace();
    let stacks = python::record(&workspace, command, "methods callbacks").stacks;
    stacks.expect_some("Py_BytesMain .. _PyEval_EvalFrameDefault <module> methods burn");
    stacks.expect_some("callbacks .. bridge_call .. _PyEval_EvalFrameDefault called_back burn");
    let native =
        workspace.succeed("$PROFILER convert out.pb.gz --blocklist 'lib:[python]' -o out.folded").stacks;
    assert_eq!((native.total(), native.count("<module>")), (stacks.total(), 0));
}

#[test]
fn a_stack_past_the_limit_keeps_its_leaf_end_and_says_so() {
    let outcome = python::record(&python::workspace(), "-- /usr/bin/python3", "too_deep");
    outcome.stacks.expect_some(&format!("[truncated]{} burn", " descend".repeat(2047)));
    assert!(outcome.stats["truncated_by_reason"]["too_deep"].as_u64() > Some(0));
}

#[test]
fn an_unknown_version_or_build_gets_native_stacks_and_one_warning() {
    // Each changes one byte of a real interpreter: its minor version, or its release level.
    for (offset, byte, kind) in [(10, 99, "Python 3.99"), (8, 0xb1, "an alpha or beta of Python 3.13")] {
        let workspace = python::workspace();
        let real = workspace.succeed(&format!("cp {0} python; echo {0}", python::interpreter("3.13"))).stdout;
        let mut bytes = std::fs::read(workspace.path("python")).unwrap();
        let cookie =
            bytes.windows(12).position(|it| it.starts_with(b"xdebugpy\xf0") && it[10] == 13).unwrap();
        bytes[cookie + offset] = byte;
        std::fs::write(workspace.path("python"), bytes).unwrap();
        let home = real.rsplit_once("/bin/").unwrap().0;
        let outcome =
            workspace.record(&format!("env PYTHONHOME='{home}' ./python $SRC/snake.py 0.1 methods forks"));
        assert_eq!(
            outcome.stderr.matches(&format!("is {kind}, which is not")).count(),
            1,
            "{}",
            outcome.stderr
        );
        outcome.stacks.expect_some("_start .. _PyEval_EvalFrameDefault");
        outcome.stacks.expect_none("burn");
    }
}
