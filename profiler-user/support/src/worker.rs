//! Noticing that a thread has died, by a panic or at the hands of a system call filter.

use std::io;
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use rustix::thread::{Pid, gettid};

use crate::sync::lock;

/// The threads that have not come to a normal end, with their names.
static WATCHED: Mutex<Vec<(Pid, String)>> = Mutex::new(Vec::new());

/// The thread counts as dead if it ends in any other way than by returning from `work`.
pub fn spawn(builder: thread::Builder, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    builder.spawn(|| {
        lock(&WATCHED).push((gettid(), thread::current().name().unwrap_or_default().into()));
        work();
        lock(&WATCHED).retain(|(id, _)| *id != gettid());
    })
}

/// The names of the watched threads that have died.
pub fn dead() -> Vec<String> {
    let watched = lock(&WATCHED);
    let process = std::process::id();
    let is_gone = |id: &Pid| {
        // SAFETY: the call takes only integers, and the signal 0 just asks whether the thread exists.
        let result = unsafe { libc::syscall(libc::SYS_tgkill, process, id.as_raw_pid(), 0) };
        result < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
    };
    watched.iter().filter(|(id, _)| is_gone(id)).map(|(_, name)| name.clone()).collect()
}

pub fn is_dead(name: &str) -> bool {
    dead().iter().any(|dead| dead == name)
}

/// Joining a thread that was killed would panic.
pub fn join(thread: JoinHandle<()>) {
    if !thread.thread().name().is_some_and(is_dead) {
        thread.join().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_a_death_and_a_return_is_not() {
        for (name, panics) in [("returns", false), ("panics", true)] {
            let work = move || assert!(!panics, "on purpose");
            spawn(thread::Builder::new().name(name.into()), work).unwrap().join().ok();
        }
        // A thread stays listed for a moment after it was joined.
        let dead = std::iter::repeat_with(dead).find(|dead| !dead.is_empty());
        assert_eq!(dead.unwrap(), ["panics"]);
    }
}
