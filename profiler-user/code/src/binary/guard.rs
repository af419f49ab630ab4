//! Surviving a file that is truncated while it is mapped, and a parser that panics on it.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};
use std::sync::{Once, OnceLock};

/// A mapped file that this thread is reading.
struct Guard<'a> {
    addresses: Range<usize>,
    faulted: &'a AtomicBool,
    /// The file that the thread was already reading, or null.
    outer: *const Guard<'static>,
}

thread_local! {
    static INNERMOST: Cell<*const Guard<'static>> = const { Cell::new(std::ptr::null()) };
}

/// The action that was set before ours, perhaps by the program that we are a library of.
static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();
/// Finding it out is not safe in a signal handler.
static PAGE_BYTES: OnceLock<usize> = OnceLock::new();

/// Runs `work`, and returns `None` if it panics. If a page of `mapping` is gone, that page reads as zeros from then
/// on, and `faulted` is set.
pub fn guarded<T>(mapping: &[u8], faulted: &AtomicBool, work: impl FnOnce() -> T) -> Option<T> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(install);
    let start = mapping.as_ptr().addr();
    let guard = Guard { addresses: start..start + mapping.len(), faulted, outer: INNERMOST.get() };
    INNERMOST.set((&raw const guard).cast());
    // The signal handler reads the guard, which the compiler cannot know.
    compiler_fence(Ordering::SeqCst);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    compiler_fence(Ordering::SeqCst);
    INNERMOST.set(guard.outer);
    result.ok()
}

/// Maps zeros over a page if it belongs to a file that this thread is reading, and returns whether it did.
fn replace_page(page: usize, page_bytes: usize) -> bool {
    // SAFETY: a guard is in the list only while the call that owns it is on this thread's stack.
    let follow = |guard: *const Guard<'static>| unsafe { guard.as_ref() };
    let mut guards = std::iter::successors(follow(INNERMOST.get()), |guard| follow(guard.outer));
    let Some(guard) = guards.find(|guard| guard.addresses.contains(&page)) else { return false };
    guard.faulted.store(true, Ordering::Relaxed);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the page belongs to our own read-only mapping of a file, and has no content left to lose.
    unsafe { libc::mmap(page as *mut c_void, page_bytes, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
}

fn install() {
    PAGE_BYTES.get_or_init(rustix::param::page_size);
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        #[cfg(test)]
        profiler_testing::note_panic(panic);
        if INNERMOST.get().is_null() {
            report(panic)
        } else {
            log::debug!("a parser gave up on a file: {panic}")
        }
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
    // SAFETY: every `SIGBUS` comes with this field.
    let page = unsafe { info.si_addr() }.addr() & !(page_bytes - 1);
    if info.si_code == libc::BUS_ADRERR && replace_page(page, page_bytes) {
        return;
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
