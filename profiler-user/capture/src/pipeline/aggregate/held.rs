//! Samples that wait to learn whether their cgroup is in scope.

use foldhash::HashMap;

use crate::pipeline::budget::Budget;
use crate::pipeline::stack::UnwoundSample;

const MAX_BYTES: usize = 32 << 20;

/// One cgroup's samples.
#[derive(Default)]
pub struct Held {
    pub samples: Vec<UnwoundSample>,
    /// The ticks, the time off the CPU and the memory for which there was no room.
    pub dropped: u64,
    pub dropped_wait_ns: u64,
    pub dropped_bytes: u64,
}

impl Held {
    pub fn drop_samples(&mut self) {
        for sample in std::mem::take(&mut self.samples) {
            match sample.stack.task.wait {
                Some(_) => self.dropped_wait_ns += sample.tick.weight,
                None if sample.stack.task.memory.is_some() => self.dropped_bytes += sample.tick.weight,
                None => self.dropped += 1,
            }
        }
    }
}

pub struct HeldSamples {
    by_cgroup: HashMap<u64, Held>,
    bytes: usize,
    max_bytes: usize,
}

impl HeldSamples {
    pub fn new(budget: &Budget) -> Self {
        Self { by_cgroup: HashMap::default(), bytes: 0, max_bytes: budget.part(16, MAX_BYTES) }
    }

    /// When there is no room, the cgroup that has waited with the most samples gives them up: a new one is more
    /// likely to get a name.
    pub fn hold(&mut self, cgroup: u64, sample: UnwoundSample) {
        self.bytes += bytes(&sample);
        self.by_cgroup.entry(cgroup).or_default().samples.push(sample);
        if self.bytes > self.max_bytes
            && let Some(largest) = self.by_cgroup.values_mut().max_by_key(|held| held.samples.len())
        {
            self.bytes -= largest.samples.iter().map(bytes).sum::<usize>();
            largest.drop_samples();
        }
    }

    pub fn samples(&self) -> impl Iterator<Item = &UnwoundSample> {
        self.by_cgroup.values().flat_map(|held| &held.samples)
    }

    /// Takes the samples of the cgroups that have a verdict now, each with whether it is in scope.
    pub fn release(&mut self, verdict: impl Fn(u64) -> Option<bool>) -> Vec<(bool, Held)> {
        let decided = self.by_cgroup.extract_if(|&id, _| verdict(id).is_some());
        let decided: Vec<_> = decided.map(|(id, held)| (verdict(id) == Some(true), held)).collect();
        self.bytes -= decided.iter().flat_map(|(_, held)| &held.samples).map(bytes).sum::<usize>();
        decided
    }
}

fn bytes(sample: &UnwoundSample) -> usize {
    size_of::<UnwoundSample>() + sample.stack.bytes()
}

#[cfg(test)]
mod tests {
    use profiler_common::unwind::Stop;

    use super::*;
    use crate::pipeline::stack::Stack;

    #[test]
    fn every_sample_comes_back_with_its_verdict_or_is_counted() {
        let sample = || {
            let (task, frames, tick, view) = Default::default();
            let stack = Stack { event: 0, task, stop: Stop::Entry, frames };
            UnwoundSample { stack, tick, view, key: None, was_copied: false }
        };
        let mut held =
            HeldSamples { by_cgroup: HashMap::default(), bytes: 0, max_bytes: 4 * bytes(&sample()) };
        [1, 1, 1, 2, 2, 1].into_iter().for_each(|cgroup| held.hold(cgroup, sample()));
        let mut release = |decided, is_chosen| {
            let released = held.release(|id| (id == decided).then_some(is_chosen));
            released
                .iter()
                .map(|(is_chosen, held)| (*is_chosen, held.samples.len(), held.dropped))
                .collect::<Vec<_>>()
        };
        assert_eq!(release(2, true), [(true, 2, 0)]);
        assert_eq!(release(1, false), [(false, 1, 3)]);
        assert_eq!(held.bytes, 0);
    }
}
