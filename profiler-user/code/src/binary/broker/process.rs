//! The broker's own process.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use profiler_support::memory::release_freed_memory;
use rustix::process::{Pid, PidfdFlags, WaitOptions, pidfd_open, waitpid};

use super::requests::{Request, serve, worker};
use super::wire;

/// As urgent as the thread that waits for it, which must get to a short-lived process before that is gone.
const NICE: i32 = -15;
const MAX_IDLE_THREADS: usize = 3;

/// Also returns the socket for requests. The broker exits when that is closed, even by our death.
pub fn fork() -> io::Result<(Pid, OwnedFd)> {
    let (ours, theirs) = wire::socket_pair()?;
    // SAFETY: no other thread runs yet, so the child inherits no lock that is held.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    let Some(pid) = Pid::from_raw(pid) else {
        drop(ours);
        run(theirs)
    };
    Ok((pid, ours))
}

/// A broker that hangs is left behind. It is gone once its file system answers or is aborted.
pub fn reap(pid: Pid) {
    const LIMIT: Duration = Duration::from_millis(100);
    if pidfd_open(pid, PidfdFlags::empty()).is_ok_and(|end| wire::is_ready(&end, LIMIT)) {
        waitpid(Some(pid), WaitOptions::NOHANG).ok();
    }
}

fn run(socket: OwnedFd) -> ! {
    // If it hangs, it must not keep our pipes open or our working folder busy.
    close_all_but(&socket);
    std::env::set_current_dir("/").ok();
    // A signal for the whole group or unit must leave it to open the last files.
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGXFSZ] {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    rustix::thread::set_name(c"profiler-open").ok();
    rustix::process::setpriority_process(None, NICE).ok();
    // It has inherited the memory in which the command line was parsed.
    release_freed_memory();
    let pool = Arc::new(Pool { socket, idle: 0.into() });
    pool.grow();
    loop {
        std::thread::park();
    }
}

/// The standard streams become copies of the socket, so that no file that is opened later takes their numbers.
fn close_all_but(socket: &OwnedFd) {
    let kept = socket.as_raw_fd();
    // SAFETY: `run` never returns, so the owners of these descriptors never use them again.
    unsafe {
        (0..=2).for_each(|stream| _ = libc::dup2(kept, stream));
        libc::syscall(libc::SYS_close_range, 3, kept - 1, 0);
        libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
    }
}

/// One thread is always free for the next request. The clients bound how many hang.
struct Pool {
    socket: OwnedFd,
    idle: AtomicUsize,
}

impl Pool {
    fn grow(self: &Arc<Self>) {
        let pool = self.clone();
        self.idle.fetch_add(1, Ordering::SeqCst);
        if worker().spawn(move || pool.work()).is_err() {
            exit();
        }
    }

    fn work(self: Arc<Self>) {
        loop {
            let Ok((request, mut files)) = wire::receive::<Request>(&self.socket) else { exit() };
            if self.idle.fetch_sub(1, Ordering::SeqCst) == 1 {
                self.grow();
            }
            if let Some(reply_to) = files.pop() {
                serve(&request, &files, &reply_to);
            }
            if self.idle.load(Ordering::SeqCst) >= MAX_IDLE_THREADS {
                return;
            }
            self.idle.fetch_add(1, Ordering::SeqCst);
        }
    }
}

fn exit() -> ! {
    // SAFETY: has no preconditions. Unlike `exit`, it runs nothing that the parent has registered.
    unsafe { libc::_exit(0) }
}
