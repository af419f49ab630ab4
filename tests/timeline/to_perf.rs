//! What perf makes of our `perf.data`.

use profiler_tests::{CHAIN, Workspace, python};

use crate::{ZEROS, converted, scripted, viewer};

#[test]
fn a_recording_has_every_sample_with_its_names_and_time() {
    let workspace = Workspace::with_chain();
    let script = format!("$RECORD -o out.data -- sh -c './app 0.2; {ZEROS}' 2>log; stat -c %a out.data");
    let outcome = workspace.succeed(&script).expect_no_loss();
    assert_eq!(outcome.stdout, "600\n");

    let theirs = scripted(&workspace, "out.data");
    assert_eq!(theirs.total(), outcome.stat("recorded"));
    theirs.expect_whole("app _start@app .. main@app outer@app middle@app leaf@app");
    theirs.expect_some("dd .. read@libc.so.6 .. vfs_read@[kernel.kallsyms]");
    let report = workspace.succeed("HOME=$PWD perf report -i out.data --stdio -g none --no-inline");
    assert!(["[.] leaf", "[k] vfs_read", "'cpu-clock'"].iter().all(|text| report.stdout.contains(text)));
    assert_eq!(report.stderr, "");

    let times = workspace.succeed("perf script -i out.data -G --ns -F time --comms app").stdout;
    let times: Vec<f64> = times.lines().map(|time| time.trim_matches([' ', ':']).parse().unwrap()).collect();
    assert!(times.is_sorted() && times[times.len() - 1] - times[0] > 0.15, "{times:?}");

    assert_eq!(converted(&workspace, "out.data").0, outcome.stacks.0);

    workspace.succeed("$PROFILER convert out.data --redact -o shared.data");
    let shared = scripted(&workspace, "shared.data");
    shared.expect_none("*@[kernel.kallsyms]");
    assert_eq!(shared.count("vfs_read@*"), theirs.count("vfs_read@*"));
}

#[test]
fn names_that_no_file_here_has_are_carried() {
    let workspace = Workspace::with_chain();
    let outcome = workspace
        .succeed("$RECORD -o out.pb.gz -- ./app 0.2; rm app; $PROFILER convert out.pb.gz -o out.data");
    let theirs = scripted(&workspace, "out.data");
    assert_eq!(theirs.total(), outcome.stat("recorded"));
    theirs.expect_whole("app .. __libc_start_call_main@libc.so.6 main@* outer@* middle@* leaf@*");
    converted(&workspace, "out.data").expect_whole(CHAIN);

    workspace.succeed("printf 'main;parse 3\\nmain;draw 20\\n' | $PROFILER convert - -o folded.data");
    let theirs = scripted(&workspace, "folded.data");
    assert_eq!([theirs.count("main@* parse@*"), theirs.count("main@* draw@*")], [3, 20]);
    assert_eq!(converted(&workspace, "folded.data").count("main draw"), 20);
}

#[test]
fn generated_code_keeps_the_name_of_its_time_between_native_frames() {
    let workspace = Workspace::built("$CC $SRC/jit.c -o app");
    let outcome = workspace
        .succeed("$RECORD -o out.data -- sh -c 'echo $$ >pid; exec ./app map'; rm /tmp/perf-$(cat pid).map");
    let theirs = scripted(&workspace, "out.data");
    for which in ["first", "second"] {
        let pattern = format!("main@app run_{which}@app generated·{which}@*");
        theirs.expect_some(&pattern);
        assert_eq!(theirs.count(&pattern), outcome.stacks.count(&format!("generated·{which}")));
    }
    assert_eq!(converted(&workspace, "out.data").0, outcome.stacks.0);
}

#[test]
fn python_frames_lie_between_native_ones_as_they_do_in_spall() {
    let workspace = python::workspace();
    let stacks =
        python::record(&workspace, "-o out.data -o out.spall -- /usr/bin/python3", "callbacks").stacks;

    let (theirs, pattern) = (scripted(&workspace, "out.data"), "callbacks bridge_call called_back burn");
    stacks.expect_some(pattern);
    assert_eq!(theirs.count("callbacks@* bridge_call@bridge.so called_back@* burn@*"), stacks.count(pattern));
    assert_eq!(converted(&workspace, "out.data").0, stacks.0);
    converted(&workspace, "out.spall").expect_some(pattern);
    let lanes = viewer::lanes(&std::fs::read(workspace.path("out.spall")).unwrap());
    assert!(lanes.values().any(|lane| !lane.spans("called_back").is_empty()));
}
