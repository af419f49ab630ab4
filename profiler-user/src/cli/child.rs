//! The COMMAND: started as the user who called sudo, with nothing of our own set-up.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use nix::unistd::{Uid, User};
use rustix::process::{Resource, setrlimit};

use super::privileges::{Caller, sudo_caller, users_file_limit};

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn spawn(words: &[OsString], stdout_is_taken: bool) -> io::Result<Child> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    if stdout_is_taken {
        command.stdout(io::stderr());
    }
    let caller = Caller::find()?;
    if let Some(User { name, dir, .. }) = caller.as_ref().and_then(|caller| caller.account.as_ref()) {
        command.env("USER", name).env("LOGNAME", name).env("HOME", dir);
    }
    let file_limit = users_file_limit();
    let prepare = move || {
        setrlimit(Resource::Nofile, file_limit)?;
        caller.as_ref().map_or(Ok(()), Caller::assume)
    };
    // SAFETY: between fork and exec, `prepare` only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) }.spawn()
}

pub fn user() -> u32 {
    sudo_caller().map_or(Uid::current().as_raw(), |(user, _)| user)
}

pub fn status_for_spawn_error(error: &io::Error) -> u8 {
    if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
}

/// As a shell reports it.
pub fn status_of(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
