//! Timelines, `perf.data` and the library's examples, with perf as the peer.

mod from_perf;
mod importers;
mod library;
mod spall;
mod to_perf;
mod viewer;

use profiler_tests::{Stacks, Workspace};

/// Its cache of binaries stays in the workspace. Without `-o`, it would write to the test's pipe.
const PERF: &str = "HOME=$PWD perf record -q -e cpu-clock -F 499 -o perf.data";

/// Spends about 0.2 s in the kernel.
const ZEROS: &str = "timeout 0.3 dd if=/dev/zero of=/dev/null bs=1M || true";

/// The script that runs one of the library's examples.
fn example(name: &str) -> String {
    format!("\"${{PROFILER%/*}}\"/../debug/examples/{name}")
}

/// As we read the file.
fn converted(workspace: &Workspace, file: &str) -> Stacks {
    Stacks::parse(&workspace.succeed(&format!("HOME=$PWD $PROFILER convert {file} -o -")).stdout)
}

/// As perf reads the file, under each thread's name, and with `@BINARY` after each frame.
fn scripted(workspace: &Workspace, file: &str) -> Stacks {
    let script = format!("HOME=$PWD perf script -i {file} --no-inline -F comm,ip,sym,dso");
    let text = workspace.succeed(&script).stdout;
    let stack = |sample: &str| {
        let mut lines = sample.trim().lines().map(str::trim);
        let comm = lines.next().unwrap().to_owned();
        let frame = |line: &str| {
            let (name, path) = line.split_once(' ').unwrap().1.rsplit_once(" (").unwrap();
            format!("{name}@{}", path.trim_end_matches(')').rsplit('/').next().unwrap())
        };
        ([comm].into_iter().chain(lines.rev().map(frame)).collect(), 1)
    };
    Stacks(text.split_terminator("\n\n").map(stack).collect())
}
