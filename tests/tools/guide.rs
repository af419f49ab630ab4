//! Runs every command of docs/guide.md, and looks for the findings that it shows.

use profiler_tests::{Cgroup, Container, Workspace};

const GUIDE: &str = include_str!("../../docs/guide.md");
/// The tests are root already.
const PRELUDE: &str = r#"sudo() { "$@"; }; profiler() { "$PROFILER" "$@"; }
    cp $SRC/bookshop.py $SRC/wordcount.c .; exec 2>&1"#;
/// The whole machine is then only what a section starts, and all of that ends with it.
const ALONE: &str = "unshare --pid --net --fork --kill-child --mount-proc";

/// Each section's title, with what both its printed output and a new run must say.
const FINDINGS: &[(&str, &[&str])] = &[
    ("A busy process", &["normalize  [python]", "└ find_books", "if query in normalize(title):"]),
    ("A slow request", &["fetch_stock < handle_order < serve  [sleeping]"]),
    ("Growing memory", &["[before recording]", "  render_page", "└ handle_browse"]),
    ("A regression in CI", &["strcmp", "Wrote diff.svg", "exit status 3"]),
    ("A container", &["find_entry", "  indexer\n"]),
    ("A fleet", &["summed over 2 hosts", "  web-2\n", "total, in ", "http://127.0.0.1:7100"]),
];

fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    GUIDE.split("\n## ").skip(1).map(|section| section.split_once('\n').unwrap())
}

/// Runs a section's commands in one shell, which `launcher` starts. `before` and `after` stand for the reader.
fn follow(workspace: &Workspace, title: &str, launcher: &str, before: &str, after: &str) {
    let (_, text) = sections().find(|&(name, _)| name == title).unwrap();
    let commands: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("$ ")).collect();
    std::fs::write(workspace.path("run"), [PRELUDE, before, &commands.join("\n"), after].join("\n")).unwrap();
    let output = workspace.succeed(&format!("{launcher} bash -e run")).stdout;
    let (_, findings) = FINDINGS.iter().find(|&&(name, _)| name == title).unwrap();
    for finding in *findings {
        assert!(text.contains(finding), "the guide does not show {finding:?}");
        assert!(output.contains(finding), "{finding:?} is not in:\n{output}");
    }
}

#[test]
fn no_section_or_command_is_left_out() {
    assert!(sections().map(|(title, _)| title).eq(FINDINGS.iter().map(|&(title, _)| title)));
    assert!(GUIDE.split("```").skip(1).step_by(2).all(|block| block.starts_with("console\n$ ")));
}

#[test]
fn a_busy_process() {
    follow(&Workspace::empty(), "A busy process", ALONE, "", "");
}

#[test]
fn a_slow_request() {
    follow(&Workspace::empty(), "A slow request", ALONE, "", "");
}

#[test]
fn growing_memory() {
    follow(&Workspace::empty(), "Growing memory", ALONE, "", "");
}

#[test]
fn a_regression_in_ci() {
    follow(&Workspace::empty(), "A regression in CI", ALONE, "", "");
}

#[test]
fn a_container() {
    let (workspace, cgroup) = (Workspace::built("$CC -g $SRC/wordcount.c -o wordcount"), Cgroup::create());
    let container =
        Container::new(&cgroup, 'd', "wordcount", &["1000000"]).in_pod("shop", "search-1", "indexer");
    let _running = workspace.start_workload(&container.script(&workspace));
    follow(&workspace, "A container", "", "", "");
}

#[test]
fn a_fleet() {
    let collector = r#"busybox ip link set lo up; python3 - <<'END'
import http.server, os
class Collector(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 4318), Collector)
if os.fork() == 0:
    os.dup2(os.open("requests", os.O_WRONLY | os.O_CREAT), 2)
    server.serve_forever()
END"#;
    let visit = "curl -fs --retry 60 --retry-delay 1 --retry-connrefused 'http://127.0.0.1:7100/download?format=folded' -o all";
    let workspace = Workspace::empty();
    follow(&workspace, "A fleet", ALONE, collector, visit);
    assert!(workspace.read("all").contains("find_books") && workspace.read("requests").contains("POST"));
}
