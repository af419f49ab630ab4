use std::io::Seek;
use std::os::fd::AsRawFd;

use profiler_profiles::examples::recording;
use profiler_profiles::formats::FlameGraphOptions;

use super::*;

#[test]
fn bad_options_are_refused_before_the_command_runs() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    let valid = TracingOptions::builder().fold_outfile(at("out"));
    let (mut fold, mut graph) = (FoldOptions::default(), FlameGraphOptions::default());
    fold.skip_after = vec!["main\\".into()];
    graph.min_width = Some(f64::NAN);
    for (builder, cause) in [
        (TracingOptions::builder(), "no outfile"),
        (valid.clone().frequency(0), "at least 1 Hz"),
        (valid.clone().event("cycle"), "the events are page-faults"),
        (valid.clone().event("cycles").wall(true), "cannot be combined"),
        (valid.clone().memory(true).perf_raw_outfile(at("raw")), "no length in time"),
        (valid.clone().dtrace_outfile(at("./out")), "the same file"),
        (valid.clone().perf_raw_outfile(at("missing/out")), "missing/out: its folder does not exist"),
        (valid.clone().flamegraph_outfile(folder.path()), "it is a folder"),
        (valid.clone().fold_perf_options(fold), "skip_after"),
        (valid.flamegraph_options(graph), "min_width"),
    ] {
        let mut command = Command::new("touch");
        command.arg(at("ran"));
        let message = builder.build().trace_command(command).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_fold_option_counts_from_either_field() {
    let mut all = FoldOptions::default();
    all.include_pid = true;
    all.include_tid = true;
    all.annotate_kernel = false;
    all.annotate_jit = true;
    all.include_addresses = true;
    all.include_offsets = true;
    all.include_binaries = true;
    all.skip_after = vec!["main".into()];
    assert_eq!(TracingOptions::builder().fold_perf_options(all.clone()).build().fold(), all);
    assert_eq!(TracingOptions::builder().fold_dtrace_options(all.clone()).build().fold(), all);
    assert_eq!(TracingOptions::default().fold(), FoldOptions::default());
}

#[test]
fn a_descriptor_is_written_in_place_even_if_it_is_a_file() {
    let mut file = tempfile::tempfile().unwrap();
    let path = PathBuf::from(format!("/dev/fd/{}", file.as_raw_fd()));
    let outfile = Outfile::prepare(&path, Format::Folded(FoldOptions::default())).unwrap();
    outfile.write(&Timeline::untimed(recording(&[("a", "main", 2)]))).unwrap();
    file.rewind().unwrap();
    assert_eq!(io::read_to_string(file).unwrap(), "a;main 2\n");
}
