//! Which source files a server shows.

use profiler_tests::Workspace;

use crate::server::{as_user, get, listening, serving};

const LINES: &str = "/api/lines?kind=n&binary=app&name=work";
const TOKEN: &str = "-H 'Authorization: Bearer secret'";

fn with_source() -> Workspace {
    let workspace = Workspace::empty();
    workspace.succeed(
        "mkdir src; cp $SRC/lines.c $SRC/burn.h src; $CC -g src/lines.c -o app; echo secret >token
         cp $PROFILER profiler; $PROFILER -o a.pb.gz -- ./app; chmod -R a+rX .",
    );
    workspace
}

/// Whether the answer has the source. It always has the times.
#[track_caller]
fn shows_source(workspace: &Workspace, flags: &str) -> bool {
    let (status, body) = get(workspace, LINES, flags);
    assert!(status == 200 && body.contains(r#""number":9,"own":"#), "{status} {body}");
    body.contains("// spins")
}

#[test]
fn a_server_reads_the_paths_in_a_profile_only_for_the_user_that_it_runs_as() {
    let (workspace, nobody) = (with_source(), as_user(65534));
    let shows = |before: &str, flags: &str| {
        let _server =
            serving(&workspace, &format!("exec {before} ./profiler serve a.pb.gz --listen 0 {flags}"));
        shows_source(&workspace, TOKEN)
    };
    assert!(shows(&nobody, ""));
    assert!(!shows(&nobody, "--listen-token-file token"));
    assert!(!shows(&nobody, "--listen-without-token"));
    assert!(!shows(&format!("env SUDO_UID=1234 {nobody}"), ""));
    assert!(!shows("", ""));
    assert!(shows("", "--source-dir src"));
    workspace.succeed("chmod 600 src/lines.c");
    assert!(!shows("", "--source-dir src"));
}

#[test]
fn a_recording_shows_source_only_from_its_folders() {
    let workspace = with_source();
    workspace.succeed("$PROFILER --store store -- ./app");
    for (flags, expected) in [("", false), ("--source-dir src", true)] {
        let _profiler = listening(&workspace, "", &format!("--store store {flags} -- head -n1"));
        assert_eq!(shows_source(&workspace, ""), expected);
    }
}
