//! Finds the index of a slot, or builds what is missing from it.

use std::collections::BTreeSet;
use std::io;

use anyhow::Result;
use profiler_support::clock::{self, SECOND_NS};
use profiler_support::sync::lock;

use super::budget::{QueryBudget, is_over_budget};
use super::deadline::Deadline;
use super::entry::Entry;
use super::index::{Builder, Packed};
use super::layout::SLOT_NS;
use super::source::{Built, Source};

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
        })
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
}

fn damaged<'a>(entries: &'a [Entry], segments: &[Packed]) -> impl Iterator<Item = &'a Entry> {
    let damaged = segments.iter().flat_map(|it| &*it.windows).filter(|window| window.damage.is_some());
    damaged.filter_map(|window| entries.iter().find(|entry| entry.key == window.key))
}

fn missing<'a>(entries: &'a [Entry], segments: &[Packed]) -> Vec<&'a Entry> {
    let known: BTreeSet<_> = segments.iter().flat_map(|it| &*it.windows).map(|window| window.key).collect();
    entries.iter().filter(|entry| !known.contains(&entry.key)).collect()
}
