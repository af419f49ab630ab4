//! What `snake.py` must look like under every Python.

use crate::{COPY_ON_WRITE, Outcome, Workspace, fetch};

/// The versions that `scripts/setup` fetches.
pub const VERSIONS: [&str; 10] =
    ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"];

pub const EVERY_PART: &str = "methods callbacks suspended threads forks names reuse deep";

/// With the extension as `bridge.so`.
pub fn workspace() -> Workspace {
    workspace_with_headers("/usr/include/python3.11")
}

fn workspace_with_headers(folder: &str) -> Workspace {
    Workspace::built(&format!("$CC -isystem {folder} -shared -fPIC $SRC/bridge.c -o bridge.so"))
}

/// `command` ends with the interpreter. The parts of `snake.py` start once the kernel reads Python's frames.
pub fn record(workspace: &Workspace, command: &str, parts: &str) -> Outcome {
    let mut profiler =
        workspace.start_profiler(&format!("exec $RECORD -v {command} $SRC/snake.py 0.15 gate {parts}"));
    profiler.wait_for_line("debug: samples now reach on_python");
    profiler.release();
    profiler.wait(workspace).expect_status(0).expect_no_loss()
}

#[track_caller]
pub fn expect_every_part(outcome: &Outcome) {
    let stacks = &outcome.stacks;
    for pattern in [
        "_start .. <module> methods Shop.pay Shop.pay.<locals>.inner burn",
        "_start .. <module> callbacks bridge_call called_back burn",
        "_start .. <module> callbacks bridge_read read .. ksys_read_[k]",
        "_start .. <module> suspended produce burn",
        "_start .. <module> suspended run .. BaseEventLoop._run_once Handle._run .. task awaited burn",
        "start_thread .. Thread._bootstrap .. Thread.run without_gil bridge_spin",
        "start_thread .. Thread._bootstrap .. Thread.run with_gil burn",
        "_start .. <module> forks worker burn",
        "_start .. <module> names Café.__init__ 计算 𠀀 burn",
        &format!("_start .. <module> deep{} burn", " descend".repeat(601)),
    ] {
        stacks.expect_some(pattern);
    }
    stacks.expect_whole("<module> reuse as_red run_new red_code");
    stacks.expect_whole("<module> reuse as_tan run_new tan_code");
    for wrong in ["with_gil .. bridge_spin", "without_gil .. burn bridge_spin", "Event.wait .. burn"] {
        stacks.expect_none(wrong);
    }
    stacks.without(COPY_ON_WRITE).expect_none("[python]");
    stacks.expect_none("_PyEval_EvalFrameDefault .. <module>");
    assert!(outcome.stat("interpreted") > 4 * outcome.stat("interpreter_native_only"), "{}", outcome.stats);
}

pub fn interpreter(version: &str) -> String {
    format!("{}/bin/python{version}", fetch("python", version))
}

pub fn check_version(version: &str) {
    eprintln!("Python {version}");
    let (workspace, flags) = if version.ends_with('t') {
        (workspace_with_headers(&format!("{}/include/python{version}", fetch("python", version))), "-X gil=0")
    } else {
        (workspace(), "")
    };
    let command = format!("-o out.pb.gz -- {} {flags}", interpreter(version));
    expect_every_part(&record(&workspace, &command, EVERY_PART));
    workspace.expect_place("[python]", "with_gil", "snake.py", "This line runs in another thread");
    workspace.expect_place("[python]", "Shop.pay", "snake.py", "The tests look for this line");
}
