//! What the newest windows are like, which decides what the page shows first.

use anyhow::Result;
use profiler_profiles::ValueType;
use profiler_support::clock::MILLISECOND_NS;
use serde::Serialize;

use crate::store::archive::Archive;
use crate::store::deadline::Deadline;
use crate::store::index::Segment;
use crate::store::source::Source;

#[derive(Default, Serialize)]
pub struct Newest {
    /// The one to show unless the user chooses another: a default that all sources have, if there is one.
    pub sample_type: Option<String>,
    pub sample_types: Vec<ValueType>,
    /// The length of the longest, which is how long the next may take to come.
    pub window_ms: i64,
}

impl Archive {
    /// A source whose newest windows cannot be read has no say. The queries that need them will tell why.
    pub fn newest(&self, deadline: &Deadline) -> Newest {
        let (mut newest, mut by_source) = (Newest::default(), Vec::new());
        for source in &self.sources {
            let Ok(Some(segment)) = self.newest_segment(source, deadline) else { continue };
            let lengths = segment.head.windows.iter().map(|it| it.key.end_ns.saturating_sub(it.key.start_ns));
            newest.window_ms = newest.window_ms.max(lengths.max().unwrap_or(0) / MILLISECOND_NS);
            by_source.push(Vec::from_iter(segment.sample_types().cloned()));
        }
        let mut defaults = by_source.iter().filter_map(|types| types.last());
        let shared = defaults.clone().find(|kind| by_source.iter().all(|types| types.contains(kind)));
        newest.sample_type =
            self.sample_type.clone().or(shared.or(defaults.next()).map(ValueType::to_string));
        newest.sample_types = by_source.into_iter().max_by_key(Vec::len).unwrap_or_default();
        newest
    }

    fn newest_segment(&self, source: &Source, deadline: &Deadline) -> Result<Option<Segment>> {
        let Some(end) = source.extent()?.map(|extent| extent.end.min(self.range.end)) else {
            return Ok(None);
        };
        let mut last_slot = Vec::new();
        source.each_slot(&(end..end), &self.budget, |slot| {
            if last_slot.is_empty() || slot[0].key.start_ns < end {
                last_slot = slot.to_vec();
            }
            Ok(())
        })?;
        for packed in source.segments(&last_slot, None, deadline, &self.budget)?.iter().rev() {
            let segment = Segment::open(packed, &self.budget)?;
            if segment.measure().is_some() {
                return Ok(Some(segment));
            }
        }
        Ok(None)
    }
}
