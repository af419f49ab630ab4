//! Surviving a file that is truncated while it is mapped, and a parser that panics on it.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Once, OnceLock};

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    static FAULTED: Cell<bool> = const { Cell::new(false) };
}

/// What the program that we are a library of had set.
static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();
/// Finding it out is not safe in a signal handler.
static PAGE_BYTES: OnceLock<usize> = OnceLock::new();

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// Part of a mapping is gone, and reads as zeros from now on.
    Faulted,
    Panicked,
}

/// Runs `work`, which reads mapped files.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(install);
    let outer = (GUARDED.replace(true), FAULTED.replace(false));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    GUARDED.set(outer.0);
    if FAULTED.replace(outer.1) { Err(Failure::Faulted) } else { result.map_err(|_| Failure::Panicked) }
}

fn install() {
    PAGE_BYTES.get_or_init(rustix::param::page_size);
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        #[cfg(test)]
        profiler_testing::note_panic(panic);
        if GUARDED.get() { log::debug!("a parser gave up on a file: {panic}") } else { report(panic) }
    }));
    // SAFETY: all zeros is a valid `sigaction`, and the handler makes only async-signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, std::ptr::null(), &raw mut action);
        EARLIER_ACTION.get_or_init(|| action);
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_bus_error(_: i32, info: &libc::siginfo_t, context: *mut c_void) {
    let page_bytes = PAGE_BYTES.get().copied().unwrap_or(1);
    let replaced = GUARDED.get() && info.si_code == libc::BUS_ADRERR && {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the page belongs to a read-only file mapping and has no content left to lose.
        unsafe {
            let page = (info.si_addr() as usize & !(page_bytes - 1)) as *mut c_void;
            libc::mmap(page, page_bytes, libc::PROT_READ, flags, -1, 0) == page
        }
    };
    if replaced {
        return FAULTED.set(true);
    }
    let earlier =
        EARLIER_ACTION.get().filter(|it| ![libc::SIG_DFL, libc::SIG_IGN].contains(&it.sa_sigaction));
    // A positive code is a fault, not a signal that was sent.
    if let Some(earlier) = earlier.filter(|_| info.si_code > 0) {
        type Handler = extern "C" fn(i32, &libc::siginfo_t, *mut c_void);
        // SAFETY: it was installed as a handler, and on both of our processors one may ignore the last two arguments.
        let handler = unsafe { std::mem::transmute::<usize, Handler>(earlier.sa_sigaction) };
        handler(libc::SIGBUS, info, context);
    } else {
        // SAFETY: both calls are async-signal-safe. The signal is delivered once this handler returns.
        unsafe {
            libc::signal(libc::SIGBUS, libc::SIG_DFL);
            libc::raise(libc::SIGBUS);
        }
    }
}
