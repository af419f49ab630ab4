//! Holds a command just before its `exec`, so that it alone is profiled, and not whatever else the calling
//! program starts.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread;

use crate::api::error::Error;

/// The command runs only if `prepare`, which gets its PID, succeeds.
pub fn spawn<T>(
    mut command: Command,
    prepare: impl FnOnce(u32) -> Result<T, Error>,
) -> Result<(Child, T), Error> {
    let program = PathBuf::from(command.get_program());
    let (ours, theirs) = UnixStream::pair().map_err(Error::io)?;
    let our_descriptor = ours.as_raw_fd();
    let wait = move || {
        // SAFETY: this copy is the child's own, and nothing in it uses it. Open, it would hide our death.
        unsafe { libc::close(our_descriptor) };
        (&theirs).write_all(&std::process::id().to_ne_bytes())?;
        (&theirs).read_exact(&mut [0])
    };
    // SAFETY: between fork and exec, `wait` only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(wait) };
    let release = || drop(ours.shutdown(Shutdown::Both));
    thread::scope(|scope| {
        // `spawn` returns only after the `exec`.
        let spawn = || (command.spawn(), release()).0;
        let spawning = thread::Builder::new().spawn_scoped(scope, spawn).map_err(Error::io)?;
        let mut pid = [0; 4];
        let prepared = (&ours).read_exact(&mut pid).ok().map(|()| prepare(u32::from_ne_bytes(pid)));
        if let Some(Ok(_)) = prepared {
            (&ours).write_all(&[1]).ok();
        }
        release();
        let child = spawning.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let prepared = prepared.transpose()?;
        let both = child.and_then(|child| Ok((child, prepared.ok_or(io::ErrorKind::UnexpectedEof)?)));
        both.map_err(Error::at(&program))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_runs_only_after_and_only_if_it_is_prepared() {
        let folder = tempfile::tempdir().unwrap();
        let mark = folder.path().join("ran");
        let touch = || {
            let mut command = Command::new("touch");
            command.arg(&mark);
            command
        };
        let refused = spawn(touch(), |_| Err::<(), _>(Error::invalid("no")));
        assert!(matches!(refused, Err(Error::InvalidArgument(_))) && !mark.exists());
        let (mut child, seen) = spawn(touch(), |pid| Ok((pid, mark.exists()))).unwrap();
        assert!(seen == (child.id(), false) && child.wait().unwrap().success() && mark.exists());

        let mut elsewhere = touch();
        elsewhere.current_dir("/nonexistent");
        for command in [Command::new("/nonexistent"), elsewhere] {
            let Err(Error::Io { cause, .. }) = spawn(command, Ok) else { panic!("it ran") };
            assert_eq!(cause.kind(), io::ErrorKind::NotFound);
        }
    }
}
