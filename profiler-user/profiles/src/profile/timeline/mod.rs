//! A profile together with when its samples were taken.

mod end_to_end;
mod scale;
mod ticks;

use std::io;

use foldhash::HashMap;
pub use scale::TimeScale;
pub use ticks::{Tick, TickLog, Ticks};

use super::{Label, LabelValue, Profile, Sample};

/// No flag can name it, so no flag can drop it.
const LINK: &str = "\0link";

/// Events refer to samples by a label, so the profile can be filtered and relabelled like any other. An
/// event whose sample is gone is left out.
#[derive(Debug, Default)]
pub struct Timeline {
    pub profile: Profile,
    pub events: Events,
}

#[derive(Debug, Default)]
pub enum Events {
    /// The samples are laid end to end.
    #[default]
    Untimed,
    /// Each is linked to one sample.
    Ticks(Ticks),
    Spans(Spans),
}

/// What a program said about itself. The profile has the time spent in each span and in none within it.
#[derive(Debug, Default)]
pub struct Spans {
    /// Each is linked to all of its samples, by its index.
    pub lanes: Vec<Lane>,
    /// Names and arguments.
    pub titles: Vec<(String, String)>,
}

#[derive(Debug, Default)]
pub struct Lane {
    pub pid: u32,
    pub tid: u32,
    /// In the order of time. Every span that begins also ends.
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub time_ns: u64,
    /// Of the span that begins; `None` ends the innermost one.
    pub title: Option<u32>,
}

impl Timeline {
    pub fn untimed(profile: Profile) -> Self {
        Self { profile, events: Events::Untimed }
    }

    /// The label that ties a sample to events. It sorts before any other.
    pub fn link(number: u32) -> Label {
        Label { key: LINK.into(), value: LabelValue::Number { value: number.into(), unit: String::new() } }
    }

    pub fn has_times(&self) -> bool {
        !matches!(self.events, Events::Untimed)
    }

    /// Whether it holds samples, not a program's own spans. Samples that were read from a Spall file are spans too.
    pub fn is_sampled(&self) -> bool {
        !matches!(self.events, Events::Spans(_)) || self.profile.metadata.count_column().is_some()
    }

    /// Without the links, for formats that keep no times.
    pub fn into_profile(mut self) -> Profile {
        if self.has_times() {
            self.profile.relabel(&[], &[LINK.into()]);
        }
        self.profile
    }

    pub fn to_profile(&self) -> Profile {
        let events = if self.has_times() { Events::Spans(Spans::default()) } else { Events::Untimed };
        Self { profile: self.profile.clone(), events }.into_profile()
    }

    /// A sample for each link that still has one.
    pub fn linked_samples(&self) -> HashMap<u32, &Sample> {
        let link = |sample: &Sample| {
            self.profile.label_sets[sample.label_set as usize].iter().find_map(|label| match label.value {
                LabelValue::Number { value, .. } if label.key == LINK => Some(value as u32),
                _ => None,
            })
        };
        self.profile.samples.iter().filter_map(|sample| Some((link(sample)?, sample))).collect()
    }

    pub fn time_scale(&self) -> TimeScale {
        TimeScale::new(&self.profile)
    }

    /// Calls `visit` in the order of time, with each tick, its sample, and how many samples it stands for.
    /// That is more than one only where there are no ticks, and one is made up for each sample.
    pub fn each_tick<'a>(
        &'a self,
        mut visit: impl FnMut(&Tick, &'a Sample, u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let Events::Ticks(ticks) = &self.events else { return end_to_end::each_tick(&self.profile, visit) };
        let samples = self.linked_samples();
        ticks.each(|tick| samples.get(&tick.stack).map_or(Ok(()), |sample| visit(tick, sample, 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Blocklist;
    use crate::profile::examples::{PERIOD, recording, sampled};

    /// Time in periods, thread, depth and count.
    fn ticks(timeline: &Timeline) -> Vec<(u64, u32, usize, u64)> {
        let mut seen = Vec::new();
        let visit = |tick: &Tick, sample: &Sample, count| {
            seen.push((tick.time_ns / PERIOD as u64, tick.tid, sample.stack.len(), count));
            Ok(())
        };
        timeline.each_tick(visit).unwrap();
        seen
    }

    #[test]
    fn ticks_follow_their_samples_through_a_blocklist() {
        let stacks = [("a", "main;f"), ("b", "main"), ("a", "main")];
        let mut timeline = sampled(&stacks, &[(3, 1, 0), (2, 2, 1), (1, 1, 2)]);
        let mut blocklist = Blocklist::default();
        ["f", "comm:b"].into_iter().for_each(|pattern| blocklist.add(pattern).unwrap());
        blocklist.apply(&mut timeline.profile);
        assert_eq!(ticks(&timeline), [(1, 1, 1, 1), (3, 1, 1, 1)]);
        let profile = timeline.to_profile();
        assert_eq!((profile.samples.len(), profile.label_sets), (1, vec![vec![Label::text("comm", "a")]]));
    }

    #[test]
    fn without_times_each_process_has_its_samples_end_to_end() {
        let profile = recording(&[("b", "main", 4), ("a", "main;f", 2), ("a", "main", 1), ("a", "g", -1)]);
        assert_eq!(ticks(&Timeline::untimed(profile)), [(1, 1, 1, 1), (3, 1, 2, 2), (7, 2, 1, 4)]);
    }
}
