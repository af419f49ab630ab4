//! Ticks that wait to learn whether their cgroup is in scope.

use foldhash::HashMap;
use profiler_common::record::Header;
use profiler_common::unwind::{Site, Stop};

use super::tally::{Owner, Place};

/// A tick that is ready to be counted, and no longer needs its process.
pub struct Unwound {
    pub header: Header,
    pub owner: Owner,
    pub stop: Stop,
    /// Leaf first. A native site that is in no binary is an address in generated code.
    pub places: Vec<Place>,
    pub was_copied: bool,
}

impl Unwound {
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        self.places
            .iter()
            .filter_map(|place| if let Place::Native(site) = place { Some(*site) } else { None })
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.places.capacity() * size_of::<Place>()
    }
}

/// One cgroup's ticks.
#[derive(Default)]
pub struct Held {
    pub ticks: Vec<Unwound>,
    /// Those for which there was no room.
    pub dropped: u64,
}

pub struct HeldTicks {
    by_cgroup: HashMap<u64, Held>,
    bytes: usize,
    max_bytes: usize,
}

impl HeldTicks {
    pub fn new(max_bytes: usize) -> Self {
        Self { by_cgroup: HashMap::default(), bytes: 0, max_bytes }
    }

    /// When there is no room, the cgroup that has waited with the most ticks gives them up: a new one is more
    /// likely to get a name.
    pub fn hold(&mut self, tick: Unwound) {
        self.bytes += tick.bytes();
        self.by_cgroup.entry(tick.header.cgroup).or_default().ticks.push(tick);
        if self.bytes > self.max_bytes
            && let Some(largest) = self.by_cgroup.values_mut().max_by_key(|held| held.ticks.len())
        {
            let ticks = std::mem::take(&mut largest.ticks);
            largest.dropped += ticks.len() as u64;
            self.bytes -= ticks.iter().map(Unwound::bytes).sum::<usize>();
        }
    }

    pub fn ticks(&self) -> impl Iterator<Item = &Unwound> {
        self.by_cgroup.values().flat_map(|held| &held.ticks)
    }

    /// Takes the ticks of the cgroups that have a verdict now, each with whether it is in scope.
    pub fn release(&mut self, verdict: impl Fn(u64) -> Option<bool>) -> Vec<(bool, Held)> {
        let decided = self.by_cgroup.extract_if(|&id, _| verdict(id).is_some());
        let decided: Vec<_> = decided.map(|(id, held)| (verdict(id) == Some(true), held)).collect();
        self.bytes -= decided.iter().flat_map(|(_, held)| &held.ticks).map(Unwound::bytes).sum::<usize>();
        decided
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn every_tick_comes_back_with_its_verdict_or_is_counted() {
        let tick = |cgroup| Unwound {
            header: Header { cgroup, ..Header::zeroed() },
            owner: Owner::default(),
            stop: Stop::Entry,
            places: Vec::new(),
            was_copied: false,
        };
        let mut held = HeldTicks::new(4 * size_of::<Unwound>());
        [1, 1, 1, 2, 2, 1].into_iter().for_each(|cgroup| held.hold(tick(cgroup)));
        let mut release = |decided, is_chosen| {
            let released = held.release(|id| (id == decided).then_some(is_chosen));
            released
                .iter()
                .map(|(is_chosen, held)| (*is_chosen, held.ticks.len(), held.dropped))
                .collect::<Vec<_>>()
        };
        assert_eq!(release(2, true), [(true, 2, 0)]);
        assert_eq!(release(1, false), [(false, 1, 3)]);
        assert_eq!(held.bytes, 0);
    }
}
