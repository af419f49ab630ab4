//! A copy of a running recording, made in parts that fit in memory.

use profiler_common::record::Count;
use profiler_profiles::Blocklist;
use profiler_profiles::timeline::Events;
use profiler_support::sync::lock;

use super::drain::CutPoint;
use super::slice::{Slice, Slicer};
use super::stats::Stats;
use crate::pipeline::Aggregator;

/// The pipeline waits while so many stacks are copied.
const STACKS_AT_ONCE: usize = 1000;
const MIN_PART_BYTES: u64 = 2 << 20;
const MAX_PART_BYTES: u64 = 256 << 20;

pub struct Snapshot<'a> {
    slicer: &'a Slicer,
    blocklist: &'a Blocklist,
    start: CutPoint,
    /// The counts of the pipeline's stacks, as they were at the snapshot's end.
    counts: Vec<Count>,
    copied: usize,
    /// The samples that the pipeline has not counted yet. They start the first part.
    waiting: Option<Aggregator>,
    /// The account of the parts so far.
    stats: Stats,
}

impl Slicer {
    /// All since the last cut, which stays where it is. `None` if the recording has stopped or is stuck.
    pub fn snapshot<'a>(
        &'a self,
        blocklist: &'a Blocklist,
        is_stopping: impl Fn() -> bool,
    ) -> Option<Snapshot<'a>> {
        let (end, cut) = self.ask_pipeline(true, is_stopping)?;
        let (start, stats) = (self.start(), self.stats_until(end));
        let (counts, waiting) = (cut.kept_counts, Some(cut.stacks));
        Some(Snapshot { slicer: self, blocklist, start, counts, copied: 0, waiting, stats })
    }
}

impl Snapshot<'_> {
    pub fn is_done(&self) -> bool {
        self.waiting.is_none() && self.copied == self.counts.len()
    }

    /// Its account and its notes cover the earlier parts too. `None` once the recording has finished.
    pub fn next_part(&mut self) -> Option<Slice> {
        let slicer = self.slicer;
        let max_bytes = (slicer.output.budget.room() / 4).clamp(MIN_PART_BYTES, MAX_PART_BYTES);
        let mut part = self.waiting.take().unwrap_or_default();
        while self.copied < self.counts.len() && part.profile_bytes() < max_bytes {
            let kept = lock(&slicer.output.stacks);
            for &count in self.counts[self.copied..].iter().take(STACKS_AT_ONCE) {
                let index = part.index_of(&kept.stack(self.copied)?);
                part.count(index, count);
                self.copied += 1;
            }
        }
        let names = lock(&slicer.output.names);
        self.stats.add_stacks(&part, &names, self.blocklist, &slicer.output.config.options);
        let profile = slicer.assemble(part, &names, &self.stats, self.start).profile;
        Some(Slice { profile, stats: self.stats.clone(), events: Events::Untimed })
    }
}
