//! Compilers take our profiles, and act on them.

use profiler_tests::{Workspace, go};

#[test]
fn go_devirtualizes_the_hot_call_also_after_a_merge() {
    let newest = go::VERSIONS.last().unwrap();
    let build =
        format!("env -u GOROOT GOTOOLCHAIN=local $XDG_CACHE_HOME/profiler-dev/go/1.{newest}/bin/go build");
    let workspace = Workspace::built(&format!("cp $SRC/guided.go .; {build} -ldflags='-s -w' guided.go"));
    workspace
        .succeed("$RECORD -o run.pb.gz -- ./guided; $PROFILER merge run.pb.gz run.pb.gz -o pprof:sum.pgo");
    // Go finds the call by its distance from the function's start line.
    let rebuilt = workspace.succeed(&format!("{build} -pgo=sum.pgo -gcflags=-m guided.go"));
    rebuilt.expect_said("PGO devirtualizing interface call it.area to square.area");
}

#[test]
fn clang_finds_every_record_and_tells_the_branches_of_an_inlined_line_apart() {
    let build = "clang -O2 -Wall -Werror -gline-tables-only -fdebug-info-for-profiling $SRC/guided.c -o app";
    let workspace = Workspace::built(build);
    workspace.succeed(
        "$RECORD -o run.pb.gz -o llvm:direct.prof -- ./app
        $PROFILER convert run.pb.gz --binary app -o llvm:app.prof; cmp direct.prof app.prof",
    );
    let rebuilt = workspace.succeed(&format!(
        "{build} -fprofile-sample-use=app.prof -mllvm -sample-profile-check-sample-coverage=90 \
        -Rpass=sample-profile -Rpass-analysis=sample-profile"
    ));
    rebuilt.expect_said("'step' inlined into 'walk' to match profiling context");

    let source = include_str!("../workloads/guided.c");
    let (line, text) = (1..).zip(source.lines()).find(|(_, text)| text.contains(" else ")).unwrap();
    let samples_applied = |remark: &str| {
        let (column, rest) =
            remark.split_once(&format!("guided.c:{line}:"))?.1.split_once(": remark: Applied ")?;
        Some((rest.split(' ').next()?.parse::<u64>().ok()?, column.parse::<usize>().ok()?))
    };
    let (samples, column) = rebuilt.stderr.lines().filter_map(samples_applied).max().unwrap();
    assert!(samples > 50 && column > text.find(" else ").unwrap(), "{}", rebuilt.stderr);
}

#[test]
fn rustc_inlines_as_the_profile_says() {
    let build = "RUSTC_BOOTSTRAP=1 rustc -O --edition 2024 -D warnings -C debuginfo=1 -Z debug-info-for-profiling \
        $SRC/guided.rs -o app";
    let workspace = Workspace::built(build);
    workspace.succeed("$RECORD -o llvm:app.prof -- ./app");
    let remarks = "-C remark=sample-profile-inline -C remark=sample-profile-impl";
    let rebuilt = workspace.succeed(&format!("{build} -Z profile-sample-use=app.prof {remarks}"));
    let has_remark =
        |words: [&str; 2]| rebuilt.stderr.lines().any(|it| words.iter().all(|word| it.contains(word)));
    assert!(has_remark(["6guided4step", "to match profiling context"]), "{}", rebuilt.stderr);
    assert!(has_remark(["guided.rs:6:", "samples from profile"]), "{}", rebuilt.stderr);
}

#[test]
fn a_build_without_lines_is_refused_with_the_fix_and_the_other_outputs_are_written() {
    let workspace = Workspace::with_chain();
    let outcome = workspace.run("$RECORD -o llvm:app.prof -- ./app 0.1").expect_status(125);
    outcome.expect_said("Could not write app.prof: the samples of app have no lines");
    outcome.stacks.expect_some("leaf");
    assert!(!workspace.path("app.prof").exists());
}

#[test]
fn a_python_function_has_its_start_line() {
    let workspace = Workspace::empty();
    let script = "import time\n\ndef hot():\n    while time.process_time() < 0.3: sum(range(9999))\nhot()\n";
    std::fs::write(workspace.path("hot.py"), script).unwrap();
    let raw = workspace
        .succeed("$RECORD -o run.pb.gz -- /usr/bin/python3 hot.py; go tool pprof -raw run.pb.gz")
        .stdout;
    assert!(raw.lines().any(|line| line.contains(" hot ") && line.contains(" s=3")), "{raw}");
}
