//! Opening the events and their buffers.
//!
//! Each CPU has one buffer for samples and one for side-band records, so that a lost sample is counted exactly and
//! costs no process its mappings. Where we may, one pair of events watches the whole CPU. Otherwise each thread gets a
//! pair on each CPU, which its children inherit.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, ErrorKind};

use anyhow::{Context, Result};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use profiler_profiles::formats::perf_data::Facts;
use profiler_support::clock::SECOND_NS;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::access::Access;
use crate::kernel::perf_fd::{PerfBuffer, PerfFd, Target, online_cpus, software_attributes};
use crate::kernel::sideband;
use crate::process::procfs;

/// A record's size has 16 bits, and the kernel's frames and the registers must fit too.
const MAX_STACK_BYTES: usize = 62 << 10;
const MIN_BUFFER_BYTES: usize = 128 << 10;
const MAX_BUFFER_BYTES: usize = 8 << 20;
const MAX_BYTES_OF_ALL_BUFFERS: u64 = 512 << 20;

const SAMPLE_FIELDS: u32 = perf::PERF_SAMPLE_IP
    | perf::PERF_SAMPLE_TID
    | perf::PERF_SAMPLE_TIME
    | perf::PERF_SAMPLE_ID
    | perf::PERF_SAMPLE_CPU
    | perf::PERF_SAMPLE_CALLCHAIN
    | perf::PERF_SAMPLE_REGS_USER
    | perf::PERF_SAMPLE_STACK_USER;

/// The general registers, the stack pointer and the instruction pointer, by perf's numbers.
const USER_REGISTERS: u64 = if cfg!(target_arch = "aarch64") { (1 << 33) - 1 } else { 0xff_01ff };

/// The context of an error for a process that we may not watch.
#[derive(Debug)]
pub struct ForbiddenProcess(pub u32);

impl fmt::Display for ForbiddenProcess {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "may not profile PID {}, which belongs to another user or is not dumpable", self.0)
    }
}

pub struct Events {
    pub access: Access,
    pub cpus: BTreeMap<u32, CpuEvents>,
    /// For the events that are opened from now on.
    pub period: u64,
    buffer_bytes: usize,
}

pub struct CpuEvents {
    pub samples: PerfBuffer,
    pub side_band: PerfBuffer,
    /// These are enabled when the recording starts.
    pub sampling: Vec<PerfFd>,
    /// The kernel enables this one's copy in the COMMAND, at its `exec`.
    command_sampling: Option<PerfFd>,
    /// These write the side-band records, from the moment that they are opened.
    listening: Vec<PerfFd>,
}

impl CpuEvents {
    pub fn all_sampling(&self) -> impl Iterator<Item = &PerfFd> {
        self.sampling.iter().chain(&self.command_sampling)
    }
}

impl Events {
    /// The buffers hold a quarter of a second if they may, and are halved until they fit in the locked memory.
    pub fn open(access: Access, period: u64, frequency: u32, memory_limit: Option<u64>) -> Result<Self> {
        let cpus = online_cpus()?;
        let wanted = (MAX_STACK_BYTES * frequency as usize / 4).next_power_of_two();
        let all_bytes = memory_limit.map_or(u64::MAX, |limit| limit / 8).min(MAX_BYTES_OF_ALL_BUFFERS);
        let affordable = 1 << (all_bytes as usize / cpus.len()).max(MIN_BUFFER_BYTES).ilog2();
        let buffer_bytes = wanted.clamp(8 * MAX_STACK_BYTES.next_power_of_two(), MAX_BUFFER_BYTES);
        let mut events =
            Self { access, cpus: BTreeMap::new(), period, buffer_bytes: buffer_bytes.min(affordable) };
        loop {
            match cpus.iter().try_for_each(|&cpu| events.add_cpu(cpu)) {
                Err(error)
                    if error.kind() == ErrorKind::QuotaExceeded && events.buffer_bytes > MIN_BUFFER_BYTES =>
                {
                    events.cpus.clear();
                    events.buffer_bytes /= 2;
                }
                outcome => return outcome.map(|()| events).context("cannot open the perf events"),
            }
        }
    }

    /// Does nothing for a CPU that has just gone offline.
    pub fn add_cpu(&mut self, cpu: u32) -> io::Result<()> {
        let side_band_bytes = self.side_band_bytes();
        let mut events = CpuEvents {
            // Each copy of a stack wakes the reader, since its process may end soon.
            samples: open_buffer(cpu, self.buffer_bytes, self.stack_bytes())?,
            side_band: open_buffer(cpu, side_band_bytes, side_band_bytes / 4)?,
            sampling: Vec::new(),
            command_sampling: None,
            listening: Vec::new(),
        };
        if self.access == Access::AllProcesses {
            match events.watch(self.sampling_attributes(), Target::Everyone, cpu) {
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => return Ok(()),
                sampling => events.sampling.push(sampling?),
            }
        }
        self.cpus.insert(cpu, events);
        Ok(())
    }

    pub fn start_cpu(&self, cpu: u32) -> io::Result<()> {
        self.cpus
            .get(&cpu)
            .into_iter()
            .flat_map(|it| &it.sampling)
            .try_for_each(|event| event.set_enabled(true))
    }

    /// Watches the next program that the calling thread starts, from its `exec` on.
    pub fn watch_command(&mut self) -> Result<()> {
        let mut attributes = self.sampling_attributes();
        attributes.set_enable_on_exec(1);
        for (&cpu, events) in &mut self.cpus {
            let sampling = events.watch(attributes, Target::CallingThread, cpu);
            events.command_sampling = Some(sampling.context("cannot open the perf events")?);
        }
        Ok(())
    }

    /// Watches every thread of the processes that `list` gives. A thread that is not watched yet may start another,
    /// so passes repeat until one finds nothing new.
    pub fn watch_processes(&mut self, list: impl Fn() -> Vec<u32>) -> Result<()> {
        const MAX_PASSES: usize = 8;
        let mut watched = BTreeSet::new();
        for _ in 0..MAX_PASSES {
            let before = watched.len();
            for pid in list() {
                let mut threads = procfs::threads(pid);
                threads.retain(|&tid| watched.insert(tid));
                make_room_for_descriptors(2 * watched.len() * self.cpus.len());
                for tid in threads {
                    self.watch_thread(pid, tid)?;
                }
            }
            if watched.len() == before {
                break;
            }
        }
        Ok(())
    }

    fn watch_thread(&mut self, pid: u32, tid: u32) -> Result<()> {
        let attributes = self.sampling_attributes();
        for (&cpu, events) in &mut self.cpus {
            match events.watch(attributes, Target::Thread(tid), cpu) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    return Err(error).context(ForbiddenProcess(pid));
                }
                sampling => events.sampling.push(sampling.context("cannot open the perf events")?),
            }
        }
        Ok(())
    }

    /// The kernel reports a loss only with the next record. So for the last loss of a CPU, the calling thread moves
    /// there and causes a record.
    pub fn flush_loss(&self, cpu: u32) -> io::Result<()> {
        let Some(events) = self.cpus.get(&cpu).filter(|_| (cpu as usize) < CpuSet::MAX_CPU) else {
            return Ok(());
        };
        let mut attributes = dummy_attributes();
        attributes.set_comm(1);
        attributes.set_disabled(0);
        let renames = PerfFd::open(attributes, Target::CallingThread, cpu)?;
        renames.set_output(&events.samples)?;
        let mut only_there = CpuSet::new();
        only_there.set(cpu as usize);
        sched_setaffinity(None, &only_there)?;
        Ok(rustix::thread::set_name(&rustix::thread::name()?)?)
    }

    /// How much of each stack is copied. A sample takes that much of its buffer, however short its stack is.
    pub fn stack_bytes(&self) -> usize {
        MAX_STACK_BYTES.min(self.buffer_bytes / 8)
    }

    /// How long a busy CPU takes to fill its buffer.
    pub fn fill_time_ns(&self, frequency: u32) -> u64 {
        (self.buffer_bytes / self.stack_bytes()) as u64 * SECOND_NS / u64::from(frequency)
    }

    pub fn locked_bytes(&self) -> u64 {
        (self.cpus.len() * (self.buffer_bytes + self.side_band_bytes())) as u64
    }

    fn side_band_bytes(&self) -> usize {
        (self.buffer_bytes / 8).clamp(64 << 10, 256 << 10)
    }

    fn sampling_attributes(&self) -> perf_event_attr {
        let mut attributes = software_attributes(perf::PERF_COUNT_SW_CPU_CLOCK, self.period);
        attributes.sample_type = SAMPLE_FIELDS.into();
        attributes.sample_regs_user = USER_REGISTERS;
        attributes.sample_stack_user = self.stack_bytes() as u32;
        if !self.access.sees_kernel() {
            attributes.set_exclude_kernel(1);
            attributes.set_exclude_callchain_kernel(1);
        }
        attributes
    }
}

impl CpuEvents {
    /// Opens a pair of events, and returns the one that samples.
    fn watch(&mut self, sampling: perf_event_attr, target: Target, cpu: u32) -> io::Result<PerfFd> {
        let open = |mut attributes: perf_event_attr, buffer| {
            attributes.set_inherit((target != Target::Everyone).into());
            let event = PerfFd::open(attributes, target, cpu)?;
            event.set_output(buffer).map(|()| event)
        };
        let mut listening = dummy_attributes();
        sideband::ask_for_records(&mut listening);
        listening.set_disabled(0);
        self.listening.push(open(listening, &self.side_band)?);
        open(sampling, &self.samples)
    }
}

/// What is needed to read the samples.
pub fn sample_format() -> Facts {
    Facts::of_one_event(SAMPLE_FIELDS, USER_REGISTERS)
}

/// Its event is one of our own, since that of a thread that has ended could no longer be polled.
fn open_buffer(cpu: u32, bytes: usize, wakeup_bytes: usize) -> io::Result<PerfBuffer> {
    let mut attributes = dummy_attributes();
    attributes.wakeup_watermark = wakeup_bytes as u32;
    attributes.set_watermark(1);
    PerfBuffer::map(PerfFd::open(attributes, Target::CallingThread, cpu)?, bytes)
}

/// A program that profiles itself may have a low soft limit, most of which it needs for its own files.
fn make_room_for_descriptors(count: usize) {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| count as u64 > current / 4) {
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
    }
}

/// An event that never occurs.
fn dummy_attributes() -> perf_event_attr {
    let mut attributes = software_attributes(perf::PERF_COUNT_SW_DUMMY, 0);
    attributes.set_exclude_kernel(1);
    attributes
}
