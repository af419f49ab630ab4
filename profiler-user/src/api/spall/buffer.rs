//! One thread's events, on their way to the file.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;

use profiler_profiles::formats::spall::{self, Named};

use super::context::Context;

/// The events of one thread. It is written out when it is full, by [`flush`](Self::flush), and when it is
/// dropped.
///
/// An event allocates nothing, and takes a lock only if it fills the buffer. Names and arguments are cut to
/// 255 bytes.
#[derive(Debug)]
pub struct Buffer {
    context: Context,
    events: RefCell<spall::Buffer>,
    capacity: usize,
    /// The viewer refuses a thread whose time goes back.
    latest: Cell<u64>,
}

/// Ends its span when it is dropped.
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Span<'a>(&'a Buffer);

impl Context {
    /// A buffer of 64 KiB for the calling thread. A thread must have only one at a time.
    pub fn buffer(&self) -> Buffer {
        let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        self.buffer_for(std::process::id(), tid, 64 << 10)
    }

    /// A buffer for the lane with these ids, which need not be real ones. Its size is kept between 1 KiB and
    /// 1 MiB, since the viewer needs a whole buffer at once.
    pub fn buffer_for(&self, pid: u32, tid: u32, bytes: usize) -> Buffer {
        let capacity = bytes.clamp(1 << 10, 1 << 20);
        let events = spall::Buffer::new(pid, tid, capacity).into();
        Buffer { context: self.clone(), events, capacity, latest: 0.into() }
    }
}

impl Buffer {
    /// Begins a span that lasts until the guard is dropped.
    #[inline]
    pub fn span(&self, name: &str) -> Span<'_> {
        self.span_with(name, "")
    }

    /// The same, with text that the viewer shows beside the name.
    #[inline]
    pub fn span_with(&self, name: &str, arguments: &str) -> Span<'_> {
        self.begin(name, arguments);
        Span(self)
    }

    /// Begins a span inside those that are open.
    #[inline]
    pub fn begin(&self, name: &str, arguments: &str) {
        self.begin_at(name, arguments, self.context.now());
    }

    /// Ends the innermost open span.
    #[inline]
    pub fn end(&self) {
        self.end_at(self.context.now());
    }

    /// Begins a span at a time in ticks. One before this buffer's last event counts as that event's.
    #[inline]
    pub fn begin_at(&self, name: &str, arguments: &str, timestamp: u64) {
        self.add(|events| events.begin(self.in_order(timestamp), name, arguments));
    }

    /// Ends the innermost open span at a time in ticks.
    #[inline]
    pub fn end_at(&self, timestamp: u64) {
        self.add(|events| events.end(self.in_order(timestamp)));
    }

    /// Names this buffer's process.
    pub fn name_process(&self, name: &str) {
        self.add(|events| events.name(Named::Process, name));
    }

    /// Names this buffer's thread.
    pub fn name_thread(&self, name: &str) {
        self.add(|events| events.name(Named::Thread, name));
    }

    /// Writes out this buffer's events. Once any write of the context has failed, later events are discarded,
    /// and this returns that error every time.
    pub fn flush(&self) -> io::Result<()> {
        self.write_out(&mut self.events.borrow_mut());
        match &self.context.attempt(|out| out.flush()).failure {
            Some(failure) => Err(io::Error::new(failure.kind(), failure.to_string())),
            None => Ok(()),
        }
    }

    #[inline]
    fn in_order(&self, timestamp: u64) -> u64 {
        self.latest.update(|latest| latest.max(timestamp));
        self.latest.get()
    }

    #[inline]
    fn add(&self, event: impl FnOnce(&mut spall::Buffer)) {
        const PADDING: usize = 8;
        let mut events = self.events.borrow_mut();
        event(&mut events);
        if events.size() + spall::Buffer::LARGEST_EVENT_BYTES + PADDING > self.capacity {
            self.write_out(&mut events);
        }
    }

    #[cold]
    fn write_out(&self, events: &mut spall::Buffer) {
        let Ok(()) = events.drain(|bytes| {
            drop(self.context.attempt(|out| out.write_all(bytes)));
            Ok::<_, Infallible>(())
        });
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.flush().ok();
    }
}

impl Drop for Span<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.end();
    }
}
