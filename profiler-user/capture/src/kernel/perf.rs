//! One CPU's perf events. The clock runs the tick program, and its buffer carries the side-band records.

use std::fs::File;
use std::io::{self, Read};
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::sync::atomic::Ordering;

use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};
// Never use `ioctls::REFRESH`. On a clock event it deadlocks the kernels that docs/kernel.md lists.
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::param::page_size;

use super::mapped::SharedWords;

/// This is within what a user may lock for each CPU, and leaves room for a second profiler.
const BUFFER_BYTES: usize = 128 << 10;
const HEAD_WORD: usize = offset_of!(perf_event_mmap_page, data_head) / 8;
const TAIL_WORD: usize = offset_of!(perf_event_mmap_page, data_tail) / 8;

pub struct CpuEvent {
    file: File,
    buffer: SharedWords,
}

impl CpuEvent {
    /// The event begins disabled.
    pub fn open(cpu: u32, period_ns: u64, on_tick: BorrowedFd) -> io::Result<Self> {
        let file = open(clock_attributes(period_ns), cpu, on_tick)?;
        let buffer = SharedWords::map(&file, page_size() + BUFFER_BYTES)?;
        Ok(Self { file, buffer })
    }

    /// Once the event is disabled, no sample of this CPU is under way.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let request = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: both requests take an integer, and touch none of our memory.
        check(unsafe { request(self.file.as_raw_fd(), 0) }).map(drop)
    }

    /// The running period begins again.
    pub fn set_period(&self, period_ns: u64) -> io::Result<()> {
        // SAFETY: the kernel takes the argument as the address of a `u64`, which it only reads.
        check(unsafe { ioctls::PERIOD(self.file.as_raw_fd(), (&raw const period_ns) as u64) }).map(drop)
    }

    /// An event whose CPU has been offline stays dead, and only its stopped time shows it.
    pub fn is_alive(&self) -> bool {
        let time_enabled = || {
            let mut count_and_time = [0u64; 2];
            (&self.file)
                .read_exact(bytemuck::bytes_of_mut(&mut count_and_time))
                .ok()
                .map(|()| count_and_time[1])
        };
        time_enabled() != time_enabled()
    }

    /// Takes all that the buffer holds, and tells whether it was so full that records may be missing.
    pub fn read_records(&self, into: &mut Vec<u64>) -> bool {
        /// This is the size of a `PERF_RECORD_MMAP2` with the longest path.
        const LARGEST_RECORD: u64 = 4200;
        let (control, data) = self.buffer.words().split_at(page_size() / 8);
        let (tail, head) =
            (control[TAIL_WORD].load(Ordering::Relaxed), control[HEAD_WORD].load(Ordering::Acquire));
        into.clear();
        into.extend((tail / 8..head / 8).map(|at| data[at as usize % data.len()].load(Ordering::Relaxed)));
        control[TAIL_WORD].store(head, Ordering::Release);
        head - tail + LARGEST_RECORD > BUFFER_BYTES as u64
    }
}

impl AsFd for CpuEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn open(mut attributes: perf_event_attr, cpu: u32, program: BorrowedFd) -> io::Result<File> {
    let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attributes` has the size that it states.
    let descriptor = check(unsafe { perf_event_open(&mut attributes, -1, cpu as i32, -1, flags) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    // SAFETY: the request takes an integer, and touches none of our memory.
    check(unsafe { ioctls::SET_BPF(descriptor, program.as_raw_fd() as u32) })?;
    Ok(file)
}

fn software_attributes(event: u32, period: u64) -> perf_event_attr {
    let mut attributes = perf_event_attr {
        type_: bindings::PERF_TYPE_SOFTWARE,
        size: size_of::<perf_event_attr>() as u32,
        config: event.into(),
        ..perf_event_attr::default()
    };
    attributes.sample_period = period;
    attributes.set_disabled(1);
    attributes
}

fn clock_attributes(period_ns: u64) -> perf_event_attr {
    let mut attributes = software_attributes(bindings::PERF_COUNT_SW_CPU_CLOCK, period_ns);
    attributes.sample_type = bindings::PERF_SAMPLE_TIME.into();
    attributes.read_format = bindings::PERF_FORMAT_TOTAL_TIME_ENABLED.into();
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.wakeup_watermark = BUFFER_BYTES as u32 / 4;
    attributes.set_watermark(1);
    // These ask for the side-band records.
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    attributes.set_ksymbol(1);
    // Each record then ends with its time, on the clock that the BPF programs read.
    attributes.set_sample_id_all(1);
    attributes.set_use_clockid(1);
    attributes
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
