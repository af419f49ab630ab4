//! Which of this machine's users get profiles over loopback.

use profiler_tests::Workspace;

use crate::server::{as_user, get_as, listening, serving};

const NOBODY: u32 = 65534;
const CALLER: u32 = 1234;
const GUARDED: [&str; 5] =
    ["/", "/api/overview", "/api/graph", "/download", "/debug/pprof/profile?seconds=0.1"];

#[test]
fn a_recording_shows_profiles_only_to_root_and_to_sudos_caller() {
    let workspace = Workspace::with_chain();
    let busy = workspace.start_workload("echo; exec ./app 600");
    let sudo = format!("export SUDO_UID={CALLER} SUDO_GID={CALLER}");
    let profiler = listening(&workspace, &sudo, &format!("--interval 100ms --pid {}", busy.pid()));
    for user in [0, CALLER] {
        assert_eq!(get_as(&workspace, user, "/debug/pprof/profile?seconds=0.2", "-o /dev/null").0, 200);
    }
    for path in GUARDED {
        let (status, reason) = get_as(&workspace, NOBODY, path, "");
        assert!(status == 403 && reason.contains("--listen-token-file"), "{path}: {status}");
    }
    assert_eq!(get_as(&workspace, NOBODY, "/healthz", ""), (200, "ok\n".into()));
    let (status, metrics) = get_as(&workspace, NOBODY, "/metrics", "");
    assert!(status == 200 && metrics.contains("profiler_ticks_total"), "{metrics}");
    assert!(!["\"app\"", "outer", "middle"].iter().any(|name| metrics.contains(name)), "{metrics}");
    profiler.interrupt(&workspace);
}

#[test]
fn serve_knows_its_own_user_on_every_kind_of_loopback_address() {
    let workspace = Workspace::empty();
    workspace.succeed("echo 'main;f 1' >a.folded; cp $PROFILER profiler; chmod a+rx a.folded profiler");
    let mapped = "[::ffff:127.0.0.1]";
    for (server, client) in
        [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", mapped), (mapped, "127.0.0.1"), ("[::1]", "[::1]")]
    {
        let serve = format!("exec {} ./profiler serve a.folded --listen '{server}:0'", as_user(CALLER));
        let _server = serving(&workspace, &serve);
        let through = format!("--connect-to '::{client}:'");
        let statuses = [0, CALLER, NOBODY].map(|user| get_as(&workspace, user, "/api/graph", &through).0);
        assert_eq!(statuses, [200, 200, 403], "{client} to {server}");
    }
}

#[test]
fn a_token_or_a_waiver_lets_other_users_in() {
    let workspace = Workspace::empty();
    workspace.succeed("echo 'main;f 1' >a.folded; echo sesame >token");
    for (flags, without_token) in [("--listen-token-file token", 401), ("--listen-without-token", 200)] {
        let _server = serving(&workspace, &format!("exec $PROFILER serve a.folded --listen 0 {flags}"));
        let statuses = ["", "-u me:sesame"].map(|token| get_as(&workspace, NOBODY, "/api/graph", token).0);
        assert_eq!(statuses, [without_token, 200], "{flags}");
    }
}
