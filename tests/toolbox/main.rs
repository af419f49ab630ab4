//! The commands that work on saved profiles, as a user runs them.

mod agreement;
mod diff;
mod files;
mod first_use;
mod hiding;
mod lines;
mod manual;
mod namesakes;
mod stores;
mod tables;
mod threads;

use profiler_tests::Workspace;
use serde_json::Value;

/// A workspace with these files.
fn with_files(files: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::empty();
    for (name, text) in files {
        let path = workspace.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    workspace
}

#[track_caller]
fn printed(workspace: &Workspace, arguments: &str) -> String {
    workspace.succeed(&format!("$PROFILER {arguments}")).stdout
}

#[track_caller]
fn json(workspace: &Workspace, arguments: &str) -> Value {
    serde_json::from_str(&printed(workspace, &format!("{arguments} --format json"))).unwrap()
}

#[track_caller]
fn expect_failure(workspace: &Workspace, arguments: &str, status: i32, message: &str) {
    workspace.run(&format!("$PROFILER {arguments}")).expect_status(status).expect_said(message);
}
