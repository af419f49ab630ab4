//! The profiler under seccomp filters, such as those of systemd and of container runtimes.

use profiler_tests::{CHAIN, IS_ARM64, Workspace};

fn workspace() -> Workspace {
    Workspace::built(
        "$CC $SRC/sandbox.c -o sandbox; $CC $SRC/jit.c -o jit; $CC $SRC/chain.c -o app
        objcopy --only-keep-debug app app.debug; objcopy --strip-all --add-gnu-debuglink=app.debug app",
    )
}

#[test]
fn debug_files_and_perf_maps_give_names_where_openat2_is_refused() {
    let workspace = workspace();
    let script = "mount -t tmpfs none /tmp; exec ./jit map";
    for errno in [libc::ENOSYS, libc::EPERM] {
        let record = format!("exec ./sandbox openat2 {errno} $RECORD --");
        workspace.succeed(&format!("{record} ./app 0.3")).stacks.expect_whole(CHAIN);
        let outcome = workspace.succeed(&format!("{record} unshare --mount --pid --fork sh -ec '{script}'"));
        outcome.stacks.expect_some("main run_second generated·second");
    }
}

#[test]
fn doctor_opens_and_names_a_real_binary() {
    let workspace = workspace();
    let report = workspace.succeed(&format!("./sandbox openat2 {} $PROFILER doctor", libc::ENOSYS)).stdout;
    assert!(report.contains("/profiler, and named ") && report.ends_with("Ready to profile.\n"), "{report}");

    let blind = workspace.run(&format!("./sandbox O_PATH {} $PROFILER doctor", libc::EPERM));
    let report = blind.expect_status(1).stdout;
    // arm64 has no `open` beside `openat`, so there the filter already stops the look at `/proc`.
    let cause = if IS_ARM64 { "cannot read /proc/" } else { "cannot open" };
    assert!(
        report.contains(&format!("programs get no names: {cause}")) && !report.contains("Ready"),
        "{report}"
    );
}

#[test]
fn doctor_notices_that_other_processes_are_hidden() {
    let script = "cp $PROFILER .; unshare --pid --fork --mount sh -ec 'mount -t proc -o hidepid=invisible proc /proc
        setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +sys_admin --ambient-caps +sys_admin ./profiler doctor; true'";
    let report = Workspace::empty().succeed(script).stdout;
    assert!(report.contains("some programs get no names: cannot read /proc/1/maps"), "{report}");
}

#[test]
fn a_link_that_another_user_left_in_a_shared_folder_is_not_followed() {
    let workspace = workspace();
    workspace.succeed("mkdir -m 1777 shared; mv app shared; ln -s ../app.debug shared");
    workspace.record("shared/app 0.3").stacks.expect_whole(CHAIN);
    let stacks = workspace.succeed("chown -h 65534 shared/app.debug; $RECORD -- shared/app 0.3").stacks;
    stacks.expect_some("app");
    stacks.expect_none("leaf");
}
