//! Holds back the segments of which every sample is wanted, so that a whole hour's saved sum can stand in for them.
//! That sum has only the default sample type.

use anyhow::Result;
use foldhash::quality::RandomState;

use super::segment_sums::{Direction, SegmentSums};
use crate::store::archive::{Archive, Part};
use crate::store::index::{Group, Packed, Segment};
use crate::store::layout::{HOUR_NS, floor};

const MAX_HELD: usize = 24;

pub(super) struct HourBatch<'a> {
    pub archive: &'a Archive,
    pub direction: Direction,
    pub hasher: RandomState,
    pub add: &'a mut dyn FnMut(SegmentSums) -> Result<()>,
    /// The source and the hour of the segments that are held, all of whose samples are wanted.
    pub hour: (usize, i64),
    pub held: Vec<Packed>,
}

impl HourBatch<'_> {
    pub fn take(&mut self, part: &Part, is_whole: bool) -> Result<()> {
        // With little memory, an hour's sum seldom fits, and the held segments would be opened beside this one.
        let may_wait = is_whole && part.segment.is_in_default_type() && !self.archive.budget.is_tight();
        let Some(first) = part.segment.head.windows.first().filter(|_| may_wait) else {
            return self.send(part.segment, |group| part.takes(group));
        };
        let hour = (part.source.0, floor(first.key.start_ns, HOUR_NS));
        if hour != self.hour || self.held.len() == MAX_HELD {
            self.end_hour()?;
        }
        self.hour = hour;
        self.held.push(part.segment.packed.clone());
        Ok(())
    }

    pub fn end_hour(&mut self) -> Result<()> {
        let ((source, hour), held, budget) =
            (self.hour, std::mem::take(&mut self.held), &self.archive.budget);
        let segments = self.archive.sources.get(source).map(|source| source.condensed(hour, held, budget));
        for packed in segments.iter().flatten() {
            self.send(&Segment::without_windows(packed, budget)?, |_| true)?;
        }
        Ok(())
    }

    fn send(&mut self, segment: &Segment, wanted: impl Fn(&Group) -> bool) -> Result<()> {
        (self.add)(SegmentSums::new(segment, wanted, self.direction, &self.hasher)?)
    }
}
