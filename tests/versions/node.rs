use profiler_tests::{Workspace, fetch, node};

fn check(node: &str) {
    let workspace = node::workspace();
    node::expect_every_part(&workspace, &node::record(&workspace, node, node::EVERY_PART));
}

fn check_version(major: u32) {
    let node = node::without_maglev(&format!("{}/bin/node", fetch("node", major)));
    check(&node);
    node::check_lower_tiers(&node);
    node::check_churn(&node);
}

#[test]
fn node_18() {
    check_version(18);
}

#[test]
fn node_20() {
    check_version(20);
}

#[test]
fn node_22() {
    check_version(22);
}

#[test]
fn node_24() {
    check_version(24);
}

#[test]
fn node_25() {
    check_version(25);
}

#[test]
fn node_26() {
    check_version(26);
}

#[test]
fn maglev_alone() {
    let workspace = Workspace::empty();
    let record = |major| {
        workspace.succeed("rm -rf store");
        node::record(&workspace, &format!("{}/bin/node --no-turbofan", fetch("node", major)), "methods")
    };
    node::expect_methods(&record(26));
    node::expect_methods(&record(24));
    node::expect_lines(&workspace);
}

/// V8 maps its builtins again beside its compiled code. It copies them there if it cannot open its own file.
#[test]
fn a_stripped_library_that_has_been_deleted() {
    let (folder, copy) = (fetch("node", 22), Workspace::empty());
    copy.succeed(&format!("strip {folder}/lib/libnode.so.* -o libnode.so"));
    let library = copy.path("libnode.so");
    let script = format!(
        r#"exec 7<{0}; rm {0}; LD_LIBRARY_PATH={folder}/lib LD_PRELOAD=/proc/self/fd/7 exec {folder}/bin/node "$@""#,
        library.display()
    );
    check(&format!("sh -c '{script}' sh"));
}
