//! One CPU's perf events for the BPF programs. The clock, or the event in its place, runs the main program, and its buffer
//! carries the side-band records.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Result, ensure};
use perf_event_open_sys::bindings::{self, perf_event_attr};

use super::perf_fd::{PerfBuffer, PerfFd, Target, event_attributes, software_attributes};
use super::sideband;
use crate::pipeline::PerfEvent;

/// This is within what a user may lock for each CPU, and leaves room for a second profiler.
const BUFFER_BYTES: usize = 128 << 10;

pub struct CpuEvent {
    main: PerfBuffer,
    /// The events for page faults, if memory is recorded.
    faults: Vec<PerfFd>,
}

/// What runs the main program.
#[derive(Clone, Copy)]
pub enum Trigger {
    Clock {
        period_ns: u64,
    },
    /// A hardware counter overflows so many times a second. A software event runs the program at each occurrence.
    Event {
        event: PerfEvent,
        frequency: u32,
    },
}

impl CpuEvent {
    /// The events begin disabled.
    pub fn open(
        cpu: u32,
        trigger: Trigger,
        program: BorrowedFd,
        on_fault: Option<BorrowedFd>,
    ) -> io::Result<Self> {
        let main = PerfBuffer::map(open(main_attributes(trigger), cpu, program)?, BUFFER_BYTES)?;
        let mut faults = Vec::new();
        if let Some(on_fault) = on_fault {
            // Unlike the event for all faults, these two come after the fault has been handled.
            for event in [bindings::PERF_COUNT_SW_PAGE_FAULTS_MIN, bindings::PERF_COUNT_SW_PAGE_FAULTS_MAJ] {
                let mut attributes = software_attributes(event, 1);
                // Without this, the kernel hides the fault's address from the program.
                attributes.sample_type = bindings::PERF_SAMPLE_ADDR.into();
                faults.push(open(attributes, cpu, on_fault)?);
            }
        }
        Ok(Self { main, faults })
    }

    /// Once the events are disabled, no sample of this CPU is under way.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        [&self.main.event].into_iter().chain(&self.faults).try_for_each(|event| event.set_enabled(enabled))
    }

    /// The running period begins again.
    pub fn set_period(&self, period_ns: u64) -> io::Result<()> {
        self.main.event.set_period(period_ns)
    }

    pub fn is_alive(&self) -> bool {
        self.main.event.is_alive()
    }

    pub fn has_records(&self) -> bool {
        !self.main.is_empty()
    }

    /// Takes all that the buffer holds, and tells whether it was so full that records may be missing.
    pub fn read_records(&mut self, take: impl FnMut(&[u8])) -> bool {
        self.main.read(take) < sideband::LARGEST_RECORD
    }
}

impl AsFd for CpuEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.main.as_fd()
    }
}

/// Fails if this machine cannot sample the event. Any other refusal is left to the recording, which explains it.
pub fn check_event(event: PerfEvent) -> Result<()> {
    let mut attributes = event_attributes(event, 1);
    attributes.set_exclude_kernel(1);
    let refusal =
        PerfFd::open(attributes, Target::CallingThread, rustix::thread::sched_getcpu() as u32).err();
    ensure!(
        !matches!(refusal.and_then(|error| error.raw_os_error()), Some(libc::ENOENT | libc::EOPNOTSUPP)),
        "this machine has no counter that can sample {}. Most virtual machines hide the processor's counters",
        event.name
    );
    Ok(())
}

fn open(attributes: perf_event_attr, cpu: u32, program: BorrowedFd) -> io::Result<PerfFd> {
    let event = PerfFd::open(attributes, Target::Everyone, cpu)?;
    event.set_program(program).map(|()| event)
}

fn main_attributes(trigger: Trigger) -> perf_event_attr {
    let mut attributes = match trigger {
        Trigger::Clock { period_ns } => software_attributes(bindings::PERF_COUNT_SW_CPU_CLOCK, period_ns),
        Trigger::Event { event, frequency } if event.is_hardware => event_attributes(event, frequency),
        Trigger::Event { event, .. } => software_attributes(event.config, 1),
    };
    attributes.wakeup_watermark = BUFFER_BYTES as u32 / 4;
    attributes.set_watermark(1);
    sideband::ask_for_records(&mut attributes);
    attributes
}
