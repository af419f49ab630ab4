//! From a sample's addresses to frames that no longer depend on its process.

mod attachments;
mod binaries;
mod locate;
mod runtimes;

use std::sync::Arc;

use profiler_code::runtimes::{Woven, weave};
use profiler_code::unwind::{AddressSpace, UserStack};
use profiler_common::unwind::Stop;
use profiler_support::clock;

use self::binaries::Binaries;
use self::locate::{CachedCode, Locator};
use self::runtimes::SampledProcess;
use super::config::Config;
use super::input::{CallChainEntry, Sample, WaitSample};
use super::name::Namer;
use super::source::Host;
use super::stack::{Cgroup, Frame, Stack, Task, UnwoundSample};
use crate::process::{ProcessView, Processes};

pub struct Unwinder {
    pub processes: Processes<CachedCode>,
    pub binaries: Binaries,
    config: Arc<Config>,
}

impl Unwinder {
    pub fn new(config: Arc<Config>, namer: Namer) -> Self {
        Self {
            processes: Processes::new(config.limits.processes),
            binaries: Binaries::new(&config, namer),
            config,
        }
    }

    pub fn unwind(
        &mut self,
        host: &mut dyn Host,
        sample: Sample,
        cgroup: Option<Arc<Cgroup>>,
    ) -> UnwoundSample {
        let Sample {
            event,
            tick,
            image,
            comm,
            thread,
            exe,
            call_chain,
            mut user,
            mut copy,
            vma,
            key,
            wait,
            ..
        } = sample;
        // Unwinding and naming our own work would make more of it. Its waits must be unwound, or the kernel would wake
        // us with a copy each time that we sleep.
        if wait.is_none() && thread.as_deref().is_some_and(|name| self.config.skipped_threads.contains(&name))
        {
            (user, copy) = (UserStack::native(Vec::new(), Stop::Entry), None);
        }
        let process = self.processes.get(tick.pid);
        // A process that is exiting has already let go of its executable.
        if exe.is_some() {
            process.exe = exe;
        }
        let view = ProcessView {
            tid: tick.tid,
            pid: tick.pid,
            parent: process.parent,
            image,
            forked_ns: process.forked_ns,
        };
        let mut frames = Vec::with_capacity(call_chain.len() + user.sites.len() + user.runtime_frames.len());
        let sampled = SampledProcess::new(view, tick.time_ns);
        let mut locator = Locator::new(host, &mut self.binaries, process, &sampled);
        if let Err(stop) = follow_call_chain(&mut locator, &call_chain, &mut frames) {
            user = UserStack::native(Vec::new(), stop);
        } else if let Some(copy) = &copy {
            locator.unwind(copy, vma, &mut user);
            locator.finish_go_stack(&call_chain, &mut user);
        } else if let Some(WaitSample::Sleeper(sleeper)) = &wait
            && let Some(registers) = sleeper.registers
        {
            user = locator.unwind_sleeper(registers, &sleeper.thread);
        }
        if user.stop == Stop::NoRule && user.sites.last().is_some_and(|&site| self.binaries.is_missing(site))
        {
            user.stop = Stop::NoFile;
        }
        self.binaries.find_anchors(&mut user);
        // The last runtime frame, and where the frames that describe it are. A recursion repeats it.
        let mut last = (None, 0..0);
        let stop = weave(&mut user, |woven| match woven {
            Woven::Native(site) => frames.push(site.into()),
            Woven::Runtime(frame) if last.0 == Some((frame.code, frame.position)) => {
                frames.extend_from_within(last.1.clone())
            }
            Woven::Runtime(frame) => {
                let (runtime, start) = (frame.code.runtime(), frames.len());
                if let Some((describer, instance)) = self.binaries.runtimes.in_process(runtime, &sampled) {
                    describer.describe(instance.as_ref(), frame, &mut |function, line| {
                        frames.push(Frame::Runtime { runtime, function, line })
                    });
                }
                last = (Some((frame.code, frame.position)), start..frames.len());
            }
        });
        let tid = if self.config.options.keeps_thread_ids { tick.tid } else { 0 };
        let (exe, is_kernel_thread) = (process.exe.clone(), stop == Stop::KernelThread);
        let task =
            Task { pid: tick.pid, tid, cgroup, comm, thread, exe, is_kernel_thread, ..Task::default() };
        let stack = Stack { event, task, stop, frames };
        let used_ns = if host.is_live() { tick.time_ns } else { clock::monotonic_ns() };
        self.binaries.note_use(stack.sites(), tick.pid, used_ns);
        UnwoundSample { stack, tick, view, key, was_copied: copy.is_some() }
    }
}

/// It fails at an address outside all code, since without frame pointers what follows means nothing.
fn follow_call_chain(
    locator: &mut Locator,
    chain: &[CallChainEntry],
    frames: &mut Vec<Frame>,
) -> Result<(), Stop> {
    let mut kernel_run = Vec::new();
    for (index, &entry) in chain.iter().enumerate() {
        match entry {
            CallChainEntry::User(address) => frames.push(locator.site(address)?.into()),
            CallChainEntry::BesideCopy(_) => {}
            CallChainEntry::Kernel(address) => {
                kernel_run.push(address);
                if !matches!(chain.get(index + 1), Some(CallChainEntry::Kernel(_))) {
                    frames.extend(locator.host.kernel_frames(&std::mem::take(&mut kernel_run)));
                }
            }
        }
    }
    Ok(())
}
