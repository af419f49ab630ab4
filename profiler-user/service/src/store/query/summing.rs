//! The walk for queries that add up stacks, whichever window they are from.

use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result};
use foldhash::quality::RandomState;

use super::hour_batch::HourBatch;
use super::segment_sums::{Direction, SegmentSums, add};
use super::trouble::Trouble;
use crate::store::archive::{Archive, Selection};
use crate::store::coverage::Coverage;

/// The budget that it takes for one more segment to wait between the two threads.
const QUEUED_SEGMENT_BYTES: usize = 256 << 20;

/// What the windows say beside their stacks.
pub(super) struct Facts {
    pub coverage: Coverage,
    pub samples: i64,
    /// Of the newest window.
    pub notes: Vec<String>,
    pub trouble: Trouble,
}

impl Archive {
    /// Calls `take` with what the selection has of each segment, or of a whole hour.
    pub(super) fn each_sum(
        &self,
        selection: &Selection,
        direction: Direction,
        hasher: &RandomState,
        mut take: impl FnMut(SegmentSums) -> Result<()> + Send,
    ) -> Result<Facts> {
        let (mut samples, mut notes, mut trouble) = (0, Vec::new(), Trouble::default());
        let mut read = |add_segment: &mut dyn FnMut(SegmentSums) -> Result<()>| {
            let (hasher, held) = (hasher.clone(), Vec::new());
            let mut batch =
                HourBatch { archive: self, direction, hasher, add: add_segment, hour: (0, 0), held };
            let coverage = self.walk(selection, |part| {
                let groups = part.segment.groups()?;
                for group in groups.iter().filter(|group| part.takes(group)) {
                    add(&mut samples, group.samples);
                }
                part.troubles().for_each(|(_, theirs, _)| trouble.add(theirs));
                // The notes of a host that the filters leave out would name the wrong machine.
                if notes.is_empty() || part.sets.contains(&true) {
                    notes.clone_from(&part.segment.head.notes);
                }
                batch.take(part, groups.iter().all(|group| part.takes(group)))
            })?;
            batch.end_hour().map(|()| coverage)
        };
        let coverage = if self.budget.is_tight() {
            read(&mut take)?
        } else {
            // Reading a segment and adding it take about as long, so each has a thread.
            thread::scope(|scope| {
                let (sender, segments) = sync_channel(self.budget.part(QUEUED_SEGMENT_BYTES, 2));
                let adder =
                    thread::Builder::new().spawn_scoped(scope, || segments.into_iter().try_for_each(take))?;
                let coverage =
                    read(&mut move |segment| sender.send(segment).ok().context("cannot add an index"));
                adder.join().ok().context("cannot add an index")?.and(coverage)
            })?
        };
        Ok(Facts { coverage, samples, notes, trouble })
    }
}
