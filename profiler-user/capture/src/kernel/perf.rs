//! One CPU's clock event. It runs the tick program, and its buffer carries the side-band records.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::sync::atomic::Ordering;

use bytemuck::{Pod, Zeroable};
use rustix::param::page_size;

use super::mapped::SharedWords;

/// Within what a user may lock for each CPU, with room for a second profiler.
const BUFFER_BYTES: usize = 128 << 10;
/// Places in `struct perf_event_mmap_page`, in words.
const HEAD: usize = 128;
const TAIL: usize = 129;

// Never add PERF_EVENT_IOC_REFRESH. On a clock event it deadlocks the kernels that docs/kernel.md lists.
const ENABLE: libc::Ioctl = 0x2400;
const DISABLE: libc::Ioctl = 0x2401;
const SET_PERIOD: libc::Ioctl = 0x4008_2404;
const SET_BPF: libc::Ioctl = 0x4004_2408;

/// `struct perf_event_attr`, up to the last member that we set.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wake_bytes: u32,
    unused: [u32; 10],
    clock: i32,
}

pub struct CpuEvent {
    file: File,
    buffer: SharedWords,
}

impl CpuEvent {
    /// It begins disabled.
    pub fn open(cpu: u32, period_ns: u64, program: BorrowedFd) -> io::Result<Self> {
        const SOFTWARE: u32 = 1;
        const CPU_CLOCK: u64 = 0;
        const SAMPLE_TIME: u64 = 1 << 2;
        const READ_TIME_ENABLED: u64 = 1;
        const CLOSE_ON_EXEC: u64 = 8;
        // disabled, mmap, comm, task, watermark, sample_id_all, mmap2, comm_exec, use_clockid, ksymbol
        const FLAG_BITS: [u32; 10] = [0, 8, 9, 13, 14, 18, 23, 24, 25, 29];
        let attributes = Attributes {
            kind: SOFTWARE,
            size: size_of::<Attributes>() as u32,
            config: CPU_CLOCK,
            period: period_ns,
            sample_type: SAMPLE_TIME,
            read_format: READ_TIME_ENABLED,
            flags: FLAG_BITS.iter().map(|bit| 1 << bit).sum(),
            wake_bytes: BUFFER_BYTES as u32 / 4,
            unused: [0; 10],
            clock: libc::CLOCK_MONOTONIC,
        };
        // SAFETY: `attributes` has the size that it states.
        let descriptor = unsafe {
            libc::syscall(libc::SYS_perf_event_open, &raw const attributes, -1, cpu, -1, CLOSE_ON_EXEC)
        };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor as i32) };
        let event = Self { buffer: SharedWords::map(&file, page_size() + BUFFER_BYTES)?, file };
        event.control(SET_BPF, program.as_raw_fd())?;
        Ok(event)
    }

    /// Once it is disabled, no tick of this CPU is under way.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.control(if enabled { ENABLE } else { DISABLE }, 0)
    }

    /// The running period begins again.
    pub fn set_period(&self, period_ns: u64) -> io::Result<()> {
        // SAFETY: the request reads one word.
        let result = unsafe { libc::ioctl(self.file.as_raw_fd(), SET_PERIOD, &raw const period_ns) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    fn control(&self, request: libc::Ioctl, argument: i32) -> io::Result<()> {
        // SAFETY: each of our requests takes a plain integer.
        let result = unsafe { libc::ioctl(self.file.as_raw_fd(), request, libc::c_long::from(argument)) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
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
        /// A mapping record with the longest path.
        const LARGEST_RECORD: u64 = 4200;
        let (control, data) = self.buffer.words().split_at(page_size() / 8);
        let (tail, head) = (control[TAIL].load(Ordering::Relaxed), control[HEAD].load(Ordering::Acquire));
        into.clear();
        into.extend((tail / 8..head / 8).map(|at| data[at as usize % data.len()].load(Ordering::Relaxed)));
        control[TAIL].store(head, Ordering::Release);
        head - tail + LARGEST_RECORD > BUFFER_BYTES as u64
    }
}

impl AsFd for CpuEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
