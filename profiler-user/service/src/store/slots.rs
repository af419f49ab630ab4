//! Finds the index of a slot or of an hour, or builds what is missing from it.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::Result;
use profiler_common::hash::mix;
use profiler_support::clock::{self, SECOND_NS};
use profiler_support::files::open_regular;
use profiler_support::sync::lock;

use super::budget::{QueryBudget, is_over_budget};
use super::cache::Blob;
use super::deadline::Deadline;
use super::entry::Entry;
use super::index::{Builder, Key, Packed, sum_up};
use super::layout::{HOUR_NS, SLOT_NS, floor, hour_name, hour_sum_name, index_name};
use super::privacy;
use super::source::{Built, Origin, Source};

const MAX_INDEX_BYTES: usize = 1 << 30;
const SLOTS: usize = (HOUR_NS / SLOT_NS) as usize;
/// Bounds the memory for summing an hour.
const MAX_PACKED_BYTES: usize = 32 << 20;
/// For a window to be named and written after its end.
const LAG_NS: i64 = 30 * SECOND_NS as i64;

impl Source {
    /// Segments that hold every one of a slot's `entries`. They may also hold windows that have gone.
    /// They hold `sample_type` if the windows have it.
    pub(super) fn segments(
        &self,
        entries: &[Entry],
        sample_type: Option<&str>,
        deadline: &Deadline,
        budget: &QueryBudget,
    ) -> Result<Vec<Packed>> {
        let Some(last) = entries.last() else { return Ok(Vec::new()) };
        let length = last.key.end_ns - last.key.start_ns;
        let is_over = clock::unix_ns() - LAG_NS > last.slot.saturating_add(SLOT_NS).saturating_add(length);
        // A repair may keep a window's size, so those that were damaged are tried each time.
        let is_stale = |segments: &[Packed]| {
            damaged(entries, segments).any(|entry| !deadline.has_passed() && self.read(entry, budget).is_ok())
        };
        let is_complete = |segments: &[Packed]| {
            let omits_type = sample_type.is_some_and(|name| segments.iter().any(|it| it.may_omit(name)));
            !omits_type && missing(entries, segments).is_empty()
        };
        let saved = || self.saved(last.slot, budget).filter(|it| is_complete(it) && !is_stale(it));
        if let Some(segments) = saved() {
            _ = self.built.try_lock().map(|mut built| built.remove(&last.slot));
            return Ok(segments);
        }
        let mut all_built = lock(&self.built);
        // Another query may have saved it while this one waited.
        if let Some(segments) = saved() {
            return Ok(segments);
        }
        let built = all_built.entry(last.slot).or_default();
        if is_over && !built.is_whole || is_stale(&built.segments) {
            *built = Built::default();
        }
        let wanted = missing(entries, &built.segments);
        if !wanted.is_empty() {
            let (segments, is_final) = self.build(&wanted, deadline, budget)?;
            if is_over && is_final && wanted.len() == entries.len() && self.save(last.slot, &segments) {
                return Ok(segments);
            }
            built.is_whole = is_over;
            built.segments.extend(segments);
        }
        Ok(built.segments.clone())
    }

    /// For the store's writer, which knows that the slot is over.
    pub(super) fn index(&self, slot: i64, deadline: &Deadline, budget: &QueryBudget) -> Result<()> {
        self.each_slot(&(slot..slot), budget, |entries| {
            if entries[0].slot == slot
                && !missing(entries, &self.saved(slot, budget).unwrap_or_default()).is_empty()
                && let (segments, true) = self.build(&missing(entries, &[]), deadline, budget)?
            {
                self.save(slot, &segments);
            }
            Ok(())
        })?;
        if floor(slot + SLOT_NS, HOUR_NS) > slot {
            self.sum_hour(floor(slot, HOUR_NS), budget);
        }
        Ok(())
    }

    /// Also says whether anybody would get the same: a window that only we cannot read is not damaged.
    fn build(
        &self,
        entries: &[&Entry],
        deadline: &Deadline,
        budget: &QueryBudget,
    ) -> Result<(Vec<Packed>, bool)> {
        let (mut builder, mut is_final) = (Builder::within(budget.clone()), true);
        let _for_builder = budget.reserve(Builder::working_bytes(budget))?;
        for entry in entries {
            deadline.check()?;
            match self.read(entry, budget) {
                Ok((window, _memory)) => builder.add(entry.key, &window)?,
                Err(error) if is_over_budget(&error) => {
                    return Err(error.context(format!("cannot read {}", entry.name())));
                }
                Err(error) => {
                    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
                    is_final &= kind.is_none();
                    if kind != Some(io::ErrorKind::NotFound) {
                        builder.add_damaged(entry.key, format!("{error:#}"));
                    }
                }
            }
        }
        Ok((builder.finish()?, is_final))
    }

    /// The same sums in fewer segments, if these are all of an hour that is over. That spares a graph of days
    /// most of its work.
    pub(super) fn condensed(&self, hour: i64, segments: Vec<Packed>, budget: &QueryBudget) -> Vec<Packed> {
        let is_over = clock::unix_ns() > hour.saturating_add(HOUR_NS);
        let bytes: usize = segments.iter().map(Packed::packed_bytes).sum();
        if segments.len() < SLOTS || !is_over || bytes > MAX_PACKED_BYTES || self.indexed_store().is_none() {
            return segments;
        }
        // It stands for exactly these segments, so it cannot be out of date unnoticed.
        let mark = segments.iter().fold(0, |mark, segment| mix(mark, segment.checksum.into()));
        let (key, name) = (Key { start_ns: hour, end_ns: hour, mark }, hour_sum_name(hour));
        let is_it = |sum: &Vec<Packed>| sum.len() == 1 && sum[0].windows.iter().any(|it| it.key == key);
        let make = || {
            let sum = sum_up(&segments, key, budget).ok()?;
            self.is_read_only.store(!self.save_as(hour, &name, &sum), Ordering::Relaxed);
            Some(sum)
        };
        // Making one takes longer than going without.
        let is_worth_making = !self.is_read_only.load(Ordering::Relaxed);
        let sum = self.saved_as(hour, &name, budget).filter(is_it).or_else(|| is_worth_making.then(make)?);
        sum.unwrap_or(segments)
    }

    /// For the store's writer, once it has indexed an hour's last slot.
    fn sum_hour(&self, hour: i64, budget: &QueryBudget) {
        let slots = (0..SLOTS as i64).filter_map(|slot| self.saved(hour + slot * SLOT_NS, budget));
        self.condensed(hour, slots.flatten().collect(), budget);
    }

    fn indexed_store(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Store(path) if self.reader.is_none() => Some(path),
            _ => None,
        }
    }

    fn saved(&self, slot: i64, budget: &QueryBudget) -> Option<Vec<Packed>> {
        self.saved_as(slot, &index_name(slot), budget)
    }

    /// One that was built with more memory than we have counts as missing, and is built again in smaller segments.
    fn saved_as(&self, slot: i64, name: &str, budget: &QueryBudget) -> Option<Vec<Packed>> {
        let file = open_regular(&self.indexed_store()?.join(hour_name(slot)).join(name)).ok()?;
        let length = file.metadata().ok().map(|it| it.len()).filter(|&it| it <= MAX_INDEX_BYTES as u64)?;
        let segments = Packed::find_all(Blob::Saved { file, length }, budget).ok()?;
        segments.iter().all(|it| it.working_bytes() <= budget.part(2, usize::MAX)).then_some(segments)
    }

    fn save(&self, slot: i64, segments: &[Packed]) -> bool {
        self.save_as(slot, &index_name(slot), segments)
    }

    fn save_as(&self, slot: i64, name: &str, segments: &[Packed]) -> bool {
        let save = |path| {
            let folder = privacy::folder_for_index(path, slot)?;
            folder.write(name, |file| segments.iter().try_for_each(|segment| segment.copy_to(file)))
        };
        segments.iter().map(Packed::packed_bytes).sum::<usize>() <= MAX_INDEX_BYTES
            && self.indexed_store().is_some_and(|path| save(path).is_ok())
    }
}

fn damaged<'a>(entries: &'a [Entry], segments: &[Packed]) -> impl Iterator<Item = &'a Entry> {
    let damaged = segments.iter().flat_map(|it| &*it.windows).filter(|window| window.damage.is_some());
    damaged.filter_map(|window| entries.iter().find(|entry| entry.key == window.key))
}

fn missing<'a>(entries: &'a [Entry], segments: &[Packed]) -> Vec<&'a Entry> {
    let known: BTreeSet<_> = segments.iter().flat_map(|it| &*it.windows).map(|window| window.key).collect();
    entries.iter().filter(|entry| !known.contains(&entry.key)).collect()
}
