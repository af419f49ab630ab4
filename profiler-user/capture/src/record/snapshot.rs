//! A copy of a running recording, made in parts that fit in memory.

use std::time::Duration;

use profiler_common::record::Count;
use profiler_profiles::Blocklist;
use profiler_profiles::timeline::Events;
use profiler_support::sync::lock;

use super::slice::{Boundary, Slice, Slicer};
use super::tally::Tally;
use super::{Options, Stats, assemble};

/// The resolver waits while so many stacks are copied.
const STACKS_AT_ONCE: usize = 1000;
const MIN_PART_BYTES: u64 = 2 << 20;
const MAX_PART_BYTES: u64 = 256 << 20;

pub struct Snapshot<'a> {
    slicer: &'a Slicer,
    blocklist: &'a Blocklist,
    start: Boundary,
    /// Those of the tally's stacks, as they were at the snapshot's end.
    counts: Vec<Count>,
    copied: usize,
    /// The ticks that are not in the tally yet. They start the first part.
    waiting: Option<Tally>,
    /// Of the parts so far.
    stats: Stats,
}

impl Slicer {
    /// All since the last cut, which stays where it is. `None` if the recording has stopped or is stuck.
    pub fn snapshot<'a>(
        &'a self,
        blocklist: &'a Blocklist,
        is_stopping: impl Fn() -> bool,
    ) -> Option<Snapshot<'a>> {
        let cut = self.ask_resolver(true, is_stopping)?;
        let start = lock(&self.ledger).last;
        let duration = Duration::from_nanos(cut.end.time_ns.saturating_sub(start.time_ns));
        let ticks = cut.end.totals.since(&start.totals);
        let stats = Stats::new(self.options.frequency, self.cpus, duration, ticks);
        let (counts, waiting) = (cut.kept_counts, Some(cut.tally));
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
        let max_bytes = (slicer.budget.room() / 4).clamp(MIN_PART_BYTES, MAX_PART_BYTES);
        let mut part = self.waiting.take().unwrap_or_default();
        while self.copied < self.counts.len() && part.profile_bytes() < max_bytes {
            let tally = lock(&slicer.tally);
            for &count in self.counts[self.copied..].iter().take(STACKS_AT_ONCE) {
                let stack = part.carry_over(&tally, self.copied, &mut Vec::new())?;
                part.count(stack, count);
                self.copied += 1;
            }
        }
        let lexicon = lock(&slicer.lexicon);
        let mut stats = Stats::new(slicer.options.frequency, slicer.cpus, Duration::ZERO, Default::default());
        stats.add_tally(&part, &lexicon, self.blocklist);
        self.stats.add(&stats);
        let options = Options { keeps_each_tick: false, ..slicer.options };
        let profile = assemble::profile(part, &lexicon, &self.stats, self.start.unix_ns, options);
        Some(Slice { profile, stats: self.stats.clone(), events: Events::Untimed })
    }
}
