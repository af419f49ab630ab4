//! The path of a wait through the stages.

use profiler_support::sync::lock;

use super::Pipeline;
use crate::pipeline::input::{Sample, WaitSample, Wakeup};
use crate::pipeline::source::Host;
use crate::pipeline::stack::{Frame, UnwoundSample, Waker};
use crate::pipeline::waits::{WaitStack, WaitedTime, waker};

impl Pipeline {
    pub(super) fn take_wait_stack(&mut self, host: &mut dyn Host, sample: Sample, wait: WaitSample) {
        if matches!(wait, WaitSample::Sleeper(_)) {
            self.cgroups.look_up(host, sample.cgroup, sample.tick.tid, sample.tick.time_ns);
        }
        let (known, awaits_verdict) = (self.cgroups.get(sample.cgroup), sample.awaits_verdict);
        let cgroup = known.map(|known| known.cgroup.clone());
        let is_out_of_scope =
            awaits_verdict && known.is_some_and(|known| known.cgroup.is_chosen() == Some(false));
        let sample = if is_out_of_scope { sample.without_frames() } else { sample };
        let is_skipped = |name| self.output.config.skipped_threads.contains(&name);
        let is_ours =
            sample.thread.as_deref().is_some_and(is_skipped) || self.is_before_command(sample.tick.pid);
        let mut sample = self.unwinder.unwind(host, sample, cgroup);
        // The frames above the scheduler's are those of its tracepoint and of our program.
        let is_scheduler = |frame: &Frame| frame.is_in_kernel() && frame.name() == Some("__schedule");
        let own_frames = sample.stack.frames.iter().position(is_scheduler).unwrap_or(0);
        sample.stack.frames.drain(..own_frames);
        let stack = WaitStack { sample, awaits_verdict, is_ours };
        lock(&self.output.stacks).copies += u64::from(stack.sample.was_copied);
        match wait {
            WaitSample::Leaving(key) => self.waits.add_stack(key, stack),
            WaitSample::Sleeper(sleeper) => {
                let holds = host.sleepers().is_some_and(|sleepers| sleepers.has_not_run(&sleeper));
                lock(&self.output.stacks).sleepers += u64::from(holds && !is_out_of_scope);
                self.waits.add_sleeper(&sleeper, stack, holds);
            }
        }
    }

    pub(super) fn take_wakeup(&mut self, host: &mut dyn Host, wakeup: &Wakeup) {
        let Some(mut waker) = waker(wakeup, &host.kernel_frames(&wakeup.kernel_addresses)) else { return };
        if let Waker::Thread { tid, .. } = &mut waker
            && !self.output.config.options.keeps_thread_ids
        {
            *tid = 0;
        }
        self.waits.add_waker(wakeup.task, wakeup.began_ns, waker);
    }

    /// Gets stacks for the waits that were not sampled and have turned out to be long.
    pub(super) fn read_long_waits(&mut self, host: &mut dyn Host, handled_to_ns: u64) {
        let Some(sleepers) = host.sleepers() else { return };
        for tid in self.waits.long_waits(sleepers, handled_to_ns) {
            // A later wait may be in code whose mapping we have not heard of yet.
            if let Some(mut sample) = host.sleepers().and_then(|sleepers| sleepers.describe(tid))
                && let Some(WaitSample::Sleeper(sleeper)) = sample.wait.clone()
                && sleeper.entry.wait.began_ns <= handled_to_ns
            {
                sample.tick.time_ns = handled_to_ns;
                self.take_wait_stack(host, sample, WaitSample::Sleeper(sleeper));
            }
        }
    }

    /// Takes those from before `time_ns`.
    pub(super) fn take_thread_lists(&mut self, host: &mut dyn Host, time_ns: u64) {
        while let Some(list) = self.thread_lists.pop_front_if(|list| list.time_ns < time_ns) {
            self.waits.add_list(&list);
            self.count_waits(host);
        }
    }

    pub(super) fn count_waits(&mut self, host: &mut dyn Host) {
        for time in std::mem::take(&mut self.waits.times) {
            let Some((sample, is_in_scope)) = self.as_sample(&time) else {
                lock(&self.output.stacks).lost_wait_ns += time.weight_ns;
                continue;
            };
            match (is_in_scope, &sample.stack.task.cgroup) {
                (Some(true), _) => self.count(host, sample),
                (None, Some(cgroup)) => self.held.hold(cgroup.id, sample),
                _ => {}
            }
        }
    }

    /// Also says whether it is in scope, if that is decided. `None` if its thread or its cgroup is unknown.
    fn as_sample(&self, time: &WaitedTime) -> Option<(UnwoundSample, Option<bool>)> {
        let stack = time.stack.as_ref()?;
        let task = &stack.sample.stack.task;
        let is_in_scope = match stack.awaits_verdict {
            _ if stack.is_ours => Some(false),
            true => task.cgroup.as_ref()?.is_chosen(),
            false => Some(true),
        };
        Some((time.sample(stack), is_in_scope))
    }
}
