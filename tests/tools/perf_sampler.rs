//! What runtimes get from the sampler on perf events alone.

use profiler_tests::{Outcome, Workspace, node, python};

fn record(workspace: &Workspace, command: &str) -> Outcome {
    workspace.succeed(&format!("exec $RECORD --sampler perf -- {command}")).expect_accounted()
}

#[test]
fn java_is_unwound_and_named_from_user_space() {
    let workspace = Workspace::built("javac -Xlint:all -Werror -d . $SRC/Chain.java");
    let stacks = record(&workspace, "java Chain").stacks;
    stacks.matching("Chain.leaf").expect_share("start_thread .. Chain.main Chain.outer Chain.leaf", 0.95);
}

#[test]
fn node_is_unwound_and_named_from_user_space() {
    let command = format!("{} $SRC/engine.js 0.4 methods", node::without_maglev("node"));
    node::expect_methods(&record(&node::workspace(), &command));
}

#[test]
fn python_has_the_names_of_its_perf_map() {
    let python = format!("{} -X perf snake.py 0.3 methods", python::interpreter("3.13"));
    let isolated = "mkdir tmp; mount --rbind . /mnt; cd /mnt; cp $SRC/snake.py .; mount --bind tmp /tmp";
    let command = format!("unshare --mount sh -ec '{isolated}; exec {python}'");
    record(&python::workspace(), &command)
        .stacks
        .expect_some("py::methods:* .. py::Shop.pay:* .. py::burn:*");
}
