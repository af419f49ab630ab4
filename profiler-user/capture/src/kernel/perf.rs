//! One CPU's perf events for the BPF programs. The clock runs the tick program, and its buffer carries the side-band
//! records.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use perf_event_open_sys::bindings::{self, perf_event_attr};

use super::perf_fd::{PerfBuffer, PerfFd, Target, software_attributes};
use super::sideband;

/// This is within what a user may lock for each CPU, and leaves room for a second profiler.
const BUFFER_BYTES: usize = 128 << 10;

pub struct CpuEvent {
    clock: PerfBuffer,
}

impl CpuEvent {
    /// The event begins disabled.
    pub fn open(cpu: u32, period_ns: u64, on_tick: BorrowedFd) -> io::Result<Self> {
        Ok(Self { clock: PerfBuffer::map(open(clock_attributes(period_ns), cpu, on_tick)?, BUFFER_BYTES)? })
    }

    /// Once the event is disabled, no sample of this CPU is under way.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.clock.event.set_enabled(enabled)
    }

    /// The running period begins again.
    pub fn set_period(&self, period_ns: u64) -> io::Result<()> {
        self.clock.event.set_period(period_ns)
    }

    pub fn is_alive(&self) -> bool {
        self.clock.event.is_alive()
    }

    /// Takes all that the buffer holds, and tells whether it was so full that records may be missing.
    pub fn read_records(&mut self, take: impl FnMut(&[u8])) -> bool {
        self.clock.read(take) < sideband::LARGEST_RECORD
    }
}

impl AsFd for CpuEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.clock.as_fd()
    }
}

fn open(attributes: perf_event_attr, cpu: u32, program: BorrowedFd) -> io::Result<PerfFd> {
    let event = PerfFd::open(attributes, Target::Everyone, cpu)?;
    event.set_program(program).map(|()| event)
}

fn clock_attributes(period_ns: u64) -> perf_event_attr {
    let mut attributes = software_attributes(bindings::PERF_COUNT_SW_CPU_CLOCK, period_ns);
    attributes.wakeup_watermark = BUFFER_BYTES as u32 / 4;
    attributes.set_watermark(1);
    sideband::ask_for_records(&mut attributes);
    attributes
}
