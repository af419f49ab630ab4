//! The broker, which touches other processes' files for us, so that a file system that hangs stops none of
//! our threads.
//!
//! A thread that waits for a FUSE server cannot be killed, and keeps its whole process from exiting. So does
//! closing a FUSE file. The broker is therefore a process of its own, and passes back only descriptors that
//! are safe to hold: those of local files, and those opened with `O_PATH`.

mod hung;
mod process;
mod requests;
mod wire;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use profiler_support::sync::lock;
use rustix::process::Pid;

use self::hung::HungRequests;
pub(super) use self::hung::Resource;
pub(super) use self::requests::read_memory;
use self::requests::{Answer, Reply, answer, worker};
pub use self::requests::{Request, is_whole_copy};

/// Who carries requests out.
enum Executor {
    /// Without a recording, nothing else waits for the caller.
    Caller,
    /// A library must not fork its host.
    Threads,
    Process(OwnedFd),
    /// We are about to exit.
    Nobody,
}

static EXECUTOR: Mutex<Executor> = Mutex::new(Executor::Caller);
static HUNG: Mutex<HungRequests> = Mutex::new(HungRequests::NONE);
static SLOW_REQUESTS: AtomicUsize = AtomicUsize::new(0);

/// Forks the broker, which ends when the result is dropped. No other thread may be running yet.
pub fn start_process() -> io::Result<impl Drop> {
    struct Running(Pid);
    impl Drop for Running {
        fn drop(&mut self) {
            // Closing the socket tells it to exit.
            *lock(&EXECUTOR) = Executor::Nobody;
            process::reap(self.0);
        }
    }
    let (pid, socket) = process::fork()?;
    *lock(&EXECUTOR) = Executor::Process(socket);
    Ok(Running(pid))
}

/// From now on, no caller waits long for a file.
pub fn limit_waiting() {
    let mut executor = lock(&EXECUTOR);
    if matches!(*executor, Executor::Caller) {
        *executor = Executor::Threads;
    }
}

pub(super) fn is_hung(resource: Resource) -> bool {
    lock(&HUNG).is_hung(resource)
}

/// Whether the error says nothing about the file, which may well be there at a later try.
pub fn is_timeout(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::TimedOut
}

/// On the caller's thread, for files that cannot hang or whose hanging holds up nothing else.
pub(super) fn answer_here(request: &Request, files: &[BorrowedFd]) -> io::Result<Answer> {
    answer(request, files, |_| true)
}

/// Times out if the answer takes too long, and at once while an earlier request for that resource still hangs.
pub(super) fn ask(resource: Resource, request: Request, files: &[BorrowedFd]) -> io::Result<Answer> {
    if matches!(*lock(&EXECUTOR), Executor::Caller) {
        return answer_here(&request, files);
    }
    let limit = lock(&HUNG).time_limit(resource).ok_or(io::ErrorKind::TimedOut)? + request.extra_time();
    let pending = submit(request, files)?;
    if !is_answered(&pending, limit) {
        lock(&HUNG).add(resource, pending);
        return Err(io::ErrorKind::TimedOut.into());
    }
    let (reply, mut files): (Reply, _) = wire::receive(&pending)?;
    Ok((reply.map_err(io::Error::from_raw_os_error)?, files.pop()))
}

fn is_answered(pending: &OwnedFd, limit: Duration) -> bool {
    const SLOW: Duration = Duration::from_millis(5);
    if wire::is_ready(pending, SLOW) {
        return true;
    }
    SLOW_REQUESTS.fetch_add(1, Ordering::Relaxed);
    let is_answered = wire::is_ready(pending, limit) || was_only_starved(pending);
    SLOW_REQUESTS.fetch_sub(1, Ordering::Relaxed);
    is_answered
}

/// Whether some request has gone unanswered for longer than a local disk takes.
pub fn keeps_a_caller_waiting() -> bool {
    SLOW_REQUESTS.load(Ordering::Relaxed) > 0
}

/// On a busy machine, it may be the CPU that the broker lacks. Then a request that touches no file is as late.
fn was_only_starved(pending: &OwnedFd) -> bool {
    const PING_LIMIT: Duration = Duration::from_secs(5);
    const GRACE: Duration = Duration::from_millis(50);
    let Ok(ping) = submit(Request::Ping, &[]) else { return false };
    if !wire::is_ready(&ping, PING_LIMIT) {
        // A broker that is killed while a thread of it hangs keeps its socket open.
        give_up_process(&mut lock(&EXECUTOR));
    }
    wire::is_ready(pending, GRACE)
}

fn give_up_process(executor: &mut Executor) {
    if matches!(executor, Executor::Process(_)) {
        log::warn!("the process that opens files for us has stopped; threads do its work from now on");
        *executor = Executor::Threads;
    }
}

/// Returns the socket on which the reply will come.
fn submit(request: Request, files: &[BorrowedFd]) -> io::Result<OwnedFd> {
    let (pending, reply_to) = wire::socket_pair()?;
    let mut executor = lock(&EXECUTOR);
    if let Executor::Process(socket) = &*executor {
        match wire::send(socket, &request, &[files, &[reply_to.as_fd()]].concat()) {
            Err(error) if wire::is_closed(&error) => give_up_process(&mut executor),
            sent => return sent.map(|()| pending),
        }
    }
    if matches!(*executor, Executor::Nobody) {
        return Err(io::ErrorKind::TimedOut.into());
    }
    let files = files.iter().map(BorrowedFd::try_clone_to_owned).collect::<io::Result<Vec<_>>>()?;
    worker().spawn(move || requests::serve(&request, &files, &reply_to))?;
    Ok(pending)
}
