//! Runs the scripts in `browser/`, which use the page in Chromium and in Firefox.

use profiler_tests::Workspace;

fn run(workspace: &Workspace, script: &str) {
    workspace.succeed(&format!("node '{}/page/browser/{script}.mjs'", env!("CARGO_MANIFEST_DIR")));
}

#[test]
fn the_live_page_finds_the_function_that_changed() {
    run(&Workspace::built("$CC -g $SRC/shift.c -o shift"), "live");
}

#[test]
fn the_page_shows_stores_and_files() {
    run(&Workspace::empty(), "saved");
}

#[test]
fn the_pages_figures_are_true() {
    run(&Workspace::empty(), "figures");
}

#[test]
fn the_page_suits_long_names_narrow_windows_and_the_keyboard() {
    run(&Workspace::empty(), "comfort");
}

#[test]
fn every_view_of_a_random_profile_agrees_with_go_tool_pprof() {
    run(&Workspace::empty(), "agreement");
}

#[test]
fn the_page_shows_a_functions_source() {
    run(&Workspace::empty(), "source");
}

#[test]
fn the_page_and_the_toolbox_never_sum_a_level_over_time() {
    run(&Workspace::empty(), "levels");
}

#[test]
fn the_main_path_works_in_firefox() {
    run(&Workspace::empty(), "firefox");
}
