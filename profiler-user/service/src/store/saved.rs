//! Reads and writes the files of a store's index.

use std::path::Path;

use profiler_support::files::open_regular;

use super::budget::QueryBudget;
use super::cache::Blob;
use super::index::Packed;
use super::layout::{hour_name, index_name};
use super::privacy;
use super::source::{Origin, Source};

const MAX_INDEX_BYTES: usize = 1 << 30;

impl Source {
    pub(super) fn indexed_store(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Store(path) if self.reader.is_none() => Some(path),
            _ => None,
        }
    }

    pub(super) fn saved(&self, slot: i64, budget: &QueryBudget) -> Option<Vec<Packed>> {
        self.saved_as(slot, &index_name(slot), budget)
    }

    /// One that was built with more memory than we have counts as missing, and is built again in smaller segments.
    pub(super) fn saved_as(&self, slot: i64, name: &str, budget: &QueryBudget) -> Option<Vec<Packed>> {
        let file = open_regular(self.indexed_store()?.join(hour_name(slot)).join(name)).ok()?;
        let length = file.metadata().ok().map(|it| it.len()).filter(|&it| it <= MAX_INDEX_BYTES as u64)?;
        let segments = Packed::find_all(Blob::Saved { file, length }, budget).ok()?;
        segments.iter().all(|it| it.working_bytes() <= budget.part(2, usize::MAX)).then_some(segments)
    }

    pub(super) fn save(&self, slot: i64, segments: &[Packed]) -> bool {
        self.save_as(slot, &index_name(slot), segments)
    }

    pub(super) fn save_as(&self, slot: i64, name: &str, segments: &[Packed]) -> bool {
        let save = |path| {
            let folder = privacy::folder_for_index(path, slot)?;
            folder.write(name, |file| segments.iter().try_for_each(|segment| segment.copy_to(file)))
        };
        segments.iter().map(Packed::packed_bytes).sum::<usize>() <= MAX_INDEX_BYTES
            && self.indexed_store().is_some_and(|path| save(path).is_ok())
    }
}
