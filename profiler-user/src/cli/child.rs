//! The COMMAND: started as the user who called sudo, with nothing of our own set-up.

use std::ffi::{CString, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use nix::unistd::{Gid, Uid, User, getgrouplist, setgid, setgroups, setuid};
use rustix::process::{Resource, setrlimit};

use super::privileges::{sudo_caller, users_file_limit};

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn spawn(words: &[OsString], stdout_is_taken: bool) -> io::Result<Child> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    if stdout_is_taken {
        command.stdout(io::stderr());
    }
    let mut identity = None;
    if let Some((user, group)) = sudo_caller() {
        let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
        let mut groups = vec![group];
        if let Ok(Some(User { name, dir, .. })) = User::from_uid(user) {
            command.env("USER", &name).env("LOGNAME", &name).env("HOME", dir);
            groups = getgrouplist(&CString::new(name)?, group).unwrap_or(groups);
        }
        identity = Some((user, group, groups));
    }
    let file_limit = users_file_limit();
    let prepare = move || {
        setrlimit(Resource::Nofile, file_limit)?;
        if let Some((user, group, groups)) = &identity {
            setgroups(groups)?;
            setgid(*group)?;
            setuid(*user)?;
        }
        Ok(())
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
