//! The path of memory through the stages.

use profiler_support::sync::lock;

use super::Pipeline;
use crate::pipeline::input::{ProcessList, Sample};
use crate::pipeline::source::Host;

impl Pipeline {
    /// Counts the sample as allocated. It is counted again as in use at each cut, for as long as it is resident.
    pub(super) fn take_memory_sample(&mut self, host: &mut dyn Host, sample: Sample) {
        let (cgroup_id, awaits_verdict) = (sample.cgroup, sample.awaits_verdict);
        let cgroup = self.cgroups.get(cgroup_id).map(|known| known.cgroup.clone());
        let is_in_scope = match &cgroup {
            _ if !awaits_verdict => Some(true),
            Some(cgroup) => cgroup.is_chosen(),
            None => {
                lock(&self.output.stacks).lost_memory_bytes += sample.tick.weight;
                return;
            }
        };
        if is_in_scope == Some(false) || self.is_before_command(sample.tick.pid) {
            return;
        }
        let event = self.output.config.options.allocated_event();
        let mut sample = self.unwinder.unwind(host, Sample { event, ..sample }, cgroup);
        self.memory.add_sample(&mut sample, awaits_verdict);
        match is_in_scope {
            Some(_) => self.count(host, sample),
            None => self.held.hold(cgroup_id, sample),
        }
    }

    /// Takes those from before `time_ns`.
    pub(super) fn take_process_lists(&mut self, host: &mut dyn Host, time_ns: u64) {
        while let Some(ProcessList { time_ns, processes }) =
            self.process_lists.pop_front_if(|list| list.time_ns < time_ns)
        {
            let mut alive = Vec::with_capacity(processes.len());
            for sample in processes {
                if self.is_before_command(sample.tick.pid) {
                    continue;
                }
                self.cgroups.look_up(host, sample.cgroup, sample.tick.tid, time_ns);
                let cgroup = self.cgroups.get(sample.cgroup).map(|known| known.cgroup.clone());
                let awaits_verdict = sample.awaits_verdict;
                alive.push((self.unwinder.unwind(host, sample, cgroup), awaits_verdict));
            }
            self.memory.add_list(time_ns, &alive);
        }
    }

    /// Adds the level of memory to the slice that is ending.
    pub(super) fn count_memory_in_use(&mut self, host: &mut dyn Host, is_last: bool) {
        let event = self.output.config.options.in_use_event();
        let mut samples: Vec<_> = self.memory.in_use(event).collect();
        // A COMMAND's end is the recording's, but a window may still be cut between the two.
        if is_last || self.output.config.launcher.is_some() {
            samples.extend(self.memory.at_last_exit(event, self.has_been_cut));
        }
        samples.into_iter().for_each(|sample| self.count(host, sample));
    }
}
