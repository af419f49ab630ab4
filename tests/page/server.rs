//! Starting a server, and asking it.

use profiler_tests::{Background, Workspace};

/// Puts the server's address in the file `url`, before it passes on the line that gives it.
const NOTE_URL: &str = "2> >(while read -r line; do \
    [[ $line != Listening* ]] || echo ${line##* } >url; echo \"$line\"; done >&2)";

/// A recording with `--listen`, after the shell has run `setup`. Returns once it samples.
pub fn listening(workspace: &Workspace, setup: &str, flags: &str) -> Background {
    workspace.start_profiler(&format!("{setup}\nexec $RECORD --listen 0 {flags} {NOTE_URL}"))
}

/// Returns once the `serve` at the end of the script listens.
pub fn serving(workspace: &Workspace, script: &str) -> Background {
    let mut server = workspace.start_profiler(&format!("echo Profiling >&2; {script} {NOTE_URL}"));
    server.wait_for_line("Listening");
    server
}

/// Goes before a command.
pub fn as_user(id: u32) -> String {
    format!("setpriv --reuid {id} --regid {id} --clear-groups")
}

/// The status and the body.
pub fn get(workspace: &Workspace, path: &str, flags: &str) -> (u16, String) {
    get_as(workspace, 0, path, flags)
}

pub fn get_as(workspace: &Workspace, user: u32, path: &str, flags: &str) -> (u16, String) {
    let curl = format!("curl -sSg --noproxy '*' -w '%{{http_code}}' {flags} \"$(<url){path}\"");
    let said = workspace.succeed(&format!("{} {curl}", as_user(user))).stdout;
    let (body, status) = said.split_at(said.len() - 3);
    (status.parse().unwrap(), body.into())
}
