//! The system calls for one perf event, and for the ring buffer that it writes to.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::anyhow;
use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_header, perf_event_mmap_page};
// Never use `ioctls::REFRESH`. On a clock event it deadlocks the kernels that docs/kernel.md lists.
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::param::page_size;

use super::mapped::SharedWords;
use crate::pipeline::PerfEvent;

const HEAD_WORD: usize = offset_of!(perf_event_mmap_page, data_head) / 8;
const TAIL_WORD: usize = offset_of!(perf_event_mmap_page, data_tail) / 8;

/// Whom an event watches on its CPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Everyone,
    CallingThread,
    Thread(u32),
}

pub struct PerfFd(File);

impl PerfFd {
    pub fn open(mut attributes: perf_event_attr, target: Target, cpu: u32) -> io::Result<Self> {
        let tid = match target {
            Target::Everyone => -1,
            Target::CallingThread => 0,
            Target::Thread(tid) => tid as i32,
        };
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attributes` has the size that it states.
        let descriptor = check(unsafe { perf_event_open(&mut attributes, tid, cpu as i32, -1, flags) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(descriptor) }))
    }

    /// Once it is disabled, none of its samples is under way. The copies that children have inherited follow it.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let request = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: both requests take an integer, and touch none of our memory.
        check(unsafe { request(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// The running period begins again.
    pub fn set_period(&self, period: u64) -> io::Result<()> {
        // SAFETY: the kernel takes the argument as the address of a `u64`, which it only reads.
        check(unsafe { ioctls::PERIOD(self.0.as_raw_fd(), (&raw const period) as u64) }).map(drop)
    }

    pub fn set_program(&self, program: BorrowedFd) -> io::Result<()> {
        // SAFETY: the request takes an integer, and touches none of our memory.
        check(unsafe { ioctls::SET_BPF(self.0.as_raw_fd(), program.as_raw_fd() as u32) }).map(drop)
    }

    /// The buffer must be of the same CPU.
    pub fn set_output(&self, buffer: &PerfBuffer) -> io::Result<()> {
        // SAFETY: the request takes an integer, and touches none of our memory.
        check(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), buffer.event.0.as_raw_fd() as _) }).map(drop)
    }

    /// All that it and its inherited copies have counted, whether or not that was sampled.
    pub fn count(&self) -> Option<u64> {
        self.read().map(|[count, _]| count)
    }

    /// An event whose CPU has been offline stays dead, and only its stopped time shows it.
    pub fn is_alive(&self) -> bool {
        let time_enabled = || self.read().map(|[_, time_enabled]| time_enabled);
        time_enabled() != time_enabled()
    }

    fn read(&self) -> Option<[u64; 2]> {
        let mut values = [0u64; 2];
        (&self.0).read_exact(bytemuck::bytes_of_mut(&mut values)).ok().map(|()| values)
    }
}

pub struct PerfBuffer {
    pub event: PerfFd,
    memory: SharedWords,
}

impl PerfBuffer {
    /// `bytes` must be a power of two, and at least a page. Past the limit on locked memory, the error's kind is
    /// [`ErrorKind::QuotaExceeded`].
    pub fn map(event: PerfFd, bytes: usize) -> io::Result<Self> {
        match SharedWords::map(&event.0, page_size() + bytes) {
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => Err(io::Error::new(
                ErrorKind::QuotaExceeded,
                "the perf buffers do not fit in the limit on locked memory",
            )),
            memory => Ok(Self { event, memory: memory? }),
        }
    }

    pub fn is_empty(&self) -> bool {
        let [head, tail] =
            [HEAD_WORD, TAIL_WORD].map(|word| self.memory.words()[word].load(Ordering::Relaxed));
        head == tail
    }

    /// Passes on each record with its header, and returns how much room the buffer had left.
    pub fn read(&mut self, mut take: impl FnMut(&[u8])) -> usize {
        let (control, data) = self.memory.words().split_at(page_size() / 8);
        let size = size_of_val(data);
        let tail = control[TAIL_WORD].load(Ordering::Relaxed) as usize;
        let head = control[HEAD_WORD].load(Ordering::Acquire) as usize;
        let unread = |from: usize, length: usize| {
            let words = &data[from % size / 8..][..length / 8];
            // SAFETY: these words lie between the tail and the head, where the kernel does not write.
            unsafe { std::slice::from_raw_parts(words.as_ptr().cast::<u8>(), size_of_val(words)) }
        };
        let mut at = tail;
        while at < head {
            let size_field = &unread(at, 8)[offset_of!(perf_event_header, size)..];
            let length = usize::from(bytemuck::pod_read_unaligned::<u16>(size_field)).clamp(8, head - at);
            let until_end = size - at % size;
            if length <= until_end {
                take(unread(at, length));
            } else {
                take(&[unread(at, until_end), unread(0, length - until_end)].concat());
            }
            at += length;
        }
        control[TAIL_WORD].store(head as u64, Ordering::Release);
        size - (head - tail)
    }
}

impl AsFd for PerfBuffer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.0.as_fd()
    }
}

/// The event begins disabled, and its times are on `CLOCK_MONOTONIC`, which the BPF programs read too.
pub fn software_attributes(event: u32, period: u64) -> perf_event_attr {
    let mut attributes = perf_event_attr {
        type_: bindings::PERF_TYPE_SOFTWARE,
        size: size_of::<perf_event_attr>() as u32,
        config: event.into(),
        read_format: bindings::PERF_FORMAT_TOTAL_TIME_ENABLED.into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..perf_event_attr::default()
    };
    attributes.sample_period = period;
    attributes.set_use_clockid(1);
    attributes.set_disabled(1);
    attributes
}

/// The same for an event whose period the kernel adjusts, so that it is sampled about so many times a second.
pub fn event_attributes(event: PerfEvent, frequency: u32) -> perf_event_attr {
    // The period's field holds the frequency.
    let mut attributes = software_attributes(event.config, frequency.into());
    attributes.set_freq(1);
    if event.is_hardware {
        attributes.type_ = bindings::PERF_TYPE_HARDWARE;
    }
    attributes
}

/// Returns when any of them can be read, or after `timeout`.
pub fn wait_for_any<'a>(
    interrupt: BorrowedFd<'a>,
    buffers: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Duration,
) -> Woken {
    let sources = [interrupt].into_iter().chain(buffers);
    let mut sources: Vec<_> = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
    match poll(&mut sources, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(0) => Woken::Timeout,
        Ok(_) if !sources[0].revents().is_empty() => Woken::Interrupt,
        _ => Woken::Buffer,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Woken {
    Interrupt,
    Buffer,
    Timeout,
}

/// A sampler looks this often for CPUs that have come online, which it does not hear of.
pub const CPU_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub fn online_cpus() -> anyhow::Result<Vec<u32>> {
    aya::util::online_cpus().map_err(|(path, error)| anyhow!("cannot read {path}: {error}"))
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
