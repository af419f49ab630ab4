use profiler_tests::{Workspace, java};

#[test]
fn java_has_its_frames_among_native_and_kernel_ones() {
    java::check_native_calls(&java::workspace(), "java");
}

#[test]
fn methods_have_their_names_lines_and_callers() {
    java::check_frames(&java::workspace(), "java");
}

#[test]
fn a_class_never_gets_the_name_of_one_that_was_unloaded() {
    java::check_unloading(&java::workspace(), "java");
}

#[test]
fn an_interpreter_in_a_container_with_its_own_pids_and_paths() {
    let script = "mkdir -p jdk; mount --bind $(dirname $(readlink -f $(command -v java)))/.. jdk; exec jdk/bin/java -Xint \"$@\"";
    java::check_native_calls(
        &java::workspace(),
        &format!("unshare --mount --pid --kill-child sh -ec '{script}' sh"),
    );
}

#[test]
fn a_jvm_whose_memory_may_not_be_read_gets_one_warning_and_a_hint() {
    let workspace = Workspace::built("$CC $SRC/sandbox.c -o sandbox; javac -d . $SRC/Chain.java");
    let outcome =
        workspace.succeed(&format!("exec ./sandbox process_vm_readv {} $RECORD -- java Chain", libc::EPERM));
    assert_eq!(outcome.stderr.matches("may not read the memory").count(), 1, "{}", outcome.stderr);
    outcome.expect_said("-XX:+PreserveFramePointer");
    outcome.expect_no_loss().stacks.expect_some("[jit]");
}

#[test]
fn waits_have_java_frames_whether_they_began_before_the_recording_or_in_it() {
    java::workspace().expect_waits(
        "exec java com.shop.Shop 0 nap",
        "start_thread .. com.shop.Shop.main .. java.io.FileInputStream.read ..",
        "start_thread .. com.shop.Shop.main .. com.shop.Shop.nap java.lang.Thread.sleep ..",
    );
}
