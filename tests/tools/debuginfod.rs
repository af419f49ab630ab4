use std::net::TcpListener;

use profiler_tests::{Background, CHAIN, Stacks, Workspace};

const SPLIT: &str =
    "$CC -g $SRC/chain.c -o app; mkdir served; objcopy --only-keep-debug app served/app.debug; strip app";

/// The server cannot be bound to one address, so it and its clients get a network with only loopback.
fn serve(workspace: &Workspace) -> (Background, String) {
    let server = workspace.start_workload(
        "exec unshare --net bash -ec 'busybox ip link set lo up; debuginfod -p 8002 -d :memory: -F served > server.log 2>&1 &
        export DEBUGINFOD_URLS=http://127.0.0.1:8002 DEBUGINFOD_CACHE_PATH=probe
        until debuginfod-find debuginfo ./app > /dev/null 2>&1; do rm -rf probe; kill -0 $!; sleep 0.1; done; echo; wait'",
    );
    let client = format!(
        "nsenter --net -t {} env DEBUGINFOD_URLS=http://127.0.0.1:8002/ DEBUGINFOD_CACHE_PATH=cache",
        server.pid()
    );
    (server, client)
}

#[test]
fn debug_files_are_fetched_during_a_recording_and_then_come_from_the_cache() {
    let workspace = Workspace::built(SPLIT);
    let (server, client) = serve(&workspace);
    let whole = format!("{CHAIN} inlined");
    let outcome = workspace.succeed(&format!("{client} $RECORD -- ./app 0.5")).expect_no_loss();
    outcome.stacks.expect_whole(&whole);
    assert!(outcome.stats["unnamed_share"].as_f64().unwrap() < 0.1, "{}", outcome.stats);
    drop(server);
    let offline = "DEBUGINFOD_URLS=http://127.0.0.1:8002 DEBUGINFOD_CACHE_PATH=cache unshare --net $RECORD -- ./app 0.3";
    workspace.succeed(offline).stacks.expect_whole(&whole);
}

#[test]
fn a_saved_profile_is_named_from_the_server() {
    let workspace = Workspace::built(SPLIT);
    workspace.succeed("$PROFILER -F 499 -o saved.pb.gz -- ./app 0.3");
    let (_server, client) = serve(&workspace);
    Stacks::parse(&workspace.succeed(&format!("{client} $PROFILER symbolize saved.pb.gz -o -")).stdout)
        .expect_whole(CHAIN);
}

#[test]
fn capabilities_do_not_copy_a_file_that_the_user_may_not_read() {
    let workspace = Workspace::built(
        "$CC -g $SRC/chain.c -Wl,--build-id=0xabcdef01 -o app; mkdir -p served/buildid/abcdef01
        objcopy --only-keep-debug app served/buildid/abcdef01/debuginfo; strip app",
    );
    let capabilities = "+sys_admin,+bpf,+perfmon,+dac_read_search";
    let copies = |mode| {
        let script = format!(
            "cp $PROFILER .; chmod 755 .; chmod {mode} served; rm -rf cache; mkdir -m 777 cache
            DEBUGINFOD_URLS=file://$PWD/served DEBUGINFOD_CACHE_PATH=cache setpriv --reuid 65534 --regid 65534 \
                --clear-groups --inh-caps {capabilities} --ambient-caps {capabilities} \
                ./profiler -F 499 -o cache/out.folded -- ./app 0.2
            find cache -name debuginfo -size +0"
        );
        workspace.succeed(&script).stdout
    };
    assert_eq!([copies("700"), copies("755")], ["", "cache/abcdef01/debuginfo\n"]);
}

#[test]
fn a_server_that_never_answers_costs_no_samples() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = format!(
        "DEBUGINFOD_URLS=http://{} DEBUGINFOD_TIMEOUT=2 DEBUGINFOD_CACHE_PATH=cache",
        silent.local_addr().unwrap()
    );
    let outcome = Workspace::built(SPLIT).succeed(&format!("{settings} $RECORD -- ./app 1")).expect_no_loss();
    outcome.expect_said("gave up on debuginfod server");
    outcome.stacks.expect_some("app+0x* __libc_start_main .. app+0x*");
}

#[test]
fn the_supplement_of_dwz_is_fetched_too() {
    let workspace = Workspace::built(
        "$CC -g $SRC/chain.c -o app; cp app other; mkdir served; dwz -m served/shared.debug -M /nowhere app other
        cp app with_dwarf; objcopy --only-keep-debug app served/app.debug; strip app",
    );
    let (_server, client) = serve(&workspace);
    let whole = format!("{CHAIN} inlined burn");
    workspace.succeed(&format!("{client} $RECORD -- ./app 0.3")).stacks.expect_whole(&whole);
    // This one lacks only the supplement, and runs until a window shows that it has come.
    let script =
        format!("rm -r cache; exec {client} $RECORD --store store --interval 300ms -- ./with_dwarf 600");
    let profiler = workspace.start_profiler(&script);
    workspace.wait_for_window(&whole);
    profiler.signal(libc::SIGTERM);
    profiler.wait(&workspace);
}
