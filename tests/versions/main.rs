//! The versions of each runtime between the oldest and the newest, which `tools` checks.

mod dotnet;
mod java;
mod node;
mod perl;
mod php;

use profiler_tests::{go, python};

#[test]
fn every_go_in_every_way_of_linking() {
    let [_, between @ .., _] = go::VERSIONS;
    between.into_iter().for_each(go::check_every_way_of_linking);
}

#[test]
fn every_python_has_names_files_lines_and_order() {
    let [_, between @ .., _] = python::VERSIONS;
    between.into_iter().for_each(python::check_version);
}
mod ruby;
