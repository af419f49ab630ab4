//! Heavy queries under a memory limit past which the kernel kills.

use std::fmt::Write;

use profiler_tests::{MemoryCgroup, Workspace};
use serde_json::Value;

use crate::server::{get, listening, serving};

const WINDOWS: u64 = 8;
const STACKS: u64 = 3000;
const DEPTH: usize = 60;
/// The first hour of 1970 has the heavy windows, and the next has one window that no budget here can hold.
const HEAVY: &str = "from=0&to=3600000";
const GIANT: &str = "from=3600000&to=7200000";

/// Nearly every frame in it is a node of its own.
fn with_heavy_store() -> Workspace {
    let (workspace, mut state) = (Workspace::empty(), 1u64);
    workspace.succeed("mkdir -p store/1970-01-01T0{0,1}; echo 1 >store/profiler-store");
    let heavy = (0..WINDOWS).map(|minute| (format!("00/19700101T00{:02}", 2 * minute + 1), STACKS));
    for (time, stacks) in heavy.chain([("01/19700101T0101".into(), 25 * STACKS)]) {
        let mut folded = String::new();
        for _ in 0..stacks {
            for _ in 0..DEPTH {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
                write!(folded, "{};", (b'a' + (state >> 60) as u8) as char).unwrap();
            }
            folded.push_str("leaf 1\n");
        }
        std::fs::write(workspace.path("in.folded"), folded).unwrap();
        let window = format!("store/1970-01-01T{time}00.000Z_10000ms.pb.gz");
        workspace.succeed(&format!("$PROFILER merge in.folded --freq 100 -o {window}"));
    }
    workspace
}

fn ask_heavy_queries(workspace: &Workspace) {
    let paths = [
        "/api/graph?",
        "/api/graph?where=comm!=x&",
        "/api/timeline?by=(function)&",
        "/api/labels?key=comm&",
        "/api/history?kind=n&binary=&name=leaf&",
    ];
    std::thread::scope(|scope| {
        for path in paths {
            scope.spawn(move || {
                let (status, body) = get(workspace, &format!("{path}{HEAVY}"), "");
                assert_eq!(status, 200, "{path}: {body}");
                if path.starts_with("/api/graph") {
                    assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["samples"], WINDOWS * STACKS);
                }
            });
        }
        for path in ["/download?format=folded&", "/download?format=svg&"] {
            scope.spawn(move || {
                let (status, _) = get(workspace, &format!("{path}{HEAVY}"), "-o /dev/null");
                assert!([200, 503].contains(&status), "{path}: {status}");
            });
        }
    });
    for path in ["/api/graph", "/download"] {
        let (status, reason) = get(workspace, &format!("{path}?{GIANT}"), "");
        assert!(status == 503 && reason.contains("memory limit"), "{path}: {status}");
    }
    let (status, folded) = get(workspace, "/download?format=folded&from=60000&to=70000", "");
    assert_eq!((status, folded.lines().count() as u64), (200, STACKS));
}

#[test]
fn services_and_serve_outlive_heavy_queries() {
    let workspace = with_heavy_store();
    let idle = workspace.start_workload("echo; exec cat");
    // Each limit meets the indexes that were built under a higher one.
    for mebibytes in [128, 64] {
        let cgroup = MemoryCgroup::with_mebibytes(mebibytes);
        let profiler = listening(&workspace, &cgroup.enter(), &format!("--store store --pid {}", idle.pid()));
        ask_heavy_queries(&workspace);
        assert_eq!(get(&workspace, "/debug/pprof/profile?seconds=0.1", "-o /dev/null").0, 200);
        profiler.interrupt(&workspace).expect_no_loss();
    }
    let cgroup = MemoryCgroup::with_mebibytes(48);
    let server = serving(&workspace, &format!("{}; exec $PROFILER serve store --listen 0", cgroup.enter()));
    ask_heavy_queries(&workspace);
    server.interrupt(&workspace);
}
