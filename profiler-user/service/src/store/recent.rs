//! A recording's last windows, as pprof files in memory, for when it has no store.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use profiler_support::sync::lock;

use super::budget::QueryBudget;
use super::entry::{Content, Entry};
use super::index::Key;
use super::layout::{HOUR_NS, SLOT_NS, floor};
use crate::encoded::EncodedWindow;

const KEPT_NS: i64 = HOUR_NS;

/// The windows are in the order in which they came.
#[derive(Clone, Default)]
pub struct Recent {
    entries: Arc<Mutex<VecDeque<Entry>>>,
    budget: QueryBudget,
}

impl Recent {
    pub fn within(budget: QueryBudget) -> Self {
        Self { entries: Arc::default(), budget }
    }

    pub fn add(&self, window: impl Into<EncodedWindow>) {
        let EncodedWindow { time, pprof, .. } = window.into();
        let key = Key { start_ns: time.start, end_ns: time.end, mark: pprof.len() as u64 };
        let mut entries = lock(&self.entries);
        entries.push_back(Entry { key, slot: floor(key.start_ns, SLOT_NS), content: Content::Pprof(pprof) });
        // Their lengths tell their age, since the clock may have been set.
        let length = |entry: &Entry| entry.key.end_ns - entry.key.start_ns;
        let mut time: i64 = entries.iter().map(length).sum();
        let mut size: u64 = entries.iter().map(|entry| entry.key.mark).sum();
        while entries.len() > 1 && (time > KEPT_NS || size > self.budget.for_kept_windows() as u64) {
            time -= length(&entries[0]);
            size -= entries[0].key.mark;
            entries.pop_front();
        }
    }

    /// By their starts.
    pub(super) fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<_> = lock(&self.entries).iter().cloned().collect();
        entries.sort_by_key(|entry| entry.key);
        entries
    }
}
