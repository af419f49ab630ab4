use profiler_tests::{Workspace, node};

#[test]
fn the_systems_node_has_its_frames_among_native_ones() {
    let outcome = node::record(&Workspace::empty(), &node::without_maglev("node"), "methods reviver");
    node::expect_methods(&outcome);
    outcome.stacks.expect_some("_start .. reviver repeat .. calledBack burn");
}
