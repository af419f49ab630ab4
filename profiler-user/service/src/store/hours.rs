//! Sums the indexes of an hour's slots into one.

use std::sync::atomic::Ordering;

use profiler_common::hash::mix;
use profiler_support::clock;

use super::budget::QueryBudget;
use super::index::{Key, Packed, sum_up};
use super::layout::{HOUR_NS, SLOT_NS, floor, hour_sum_name};
use super::source::Source;

const SLOTS: usize = (HOUR_NS / SLOT_NS) as usize;
/// Bounds the memory for summing an hour.
const MAX_PACKED_BYTES: usize = 32 << 20;

impl Source {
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

    /// For the store's writer, once it has indexed a slot. It does nothing unless that is the last of its hour.
    pub(super) fn sum_hour_after(&self, slot: i64, budget: &QueryBudget) {
        if floor(slot + SLOT_NS, HOUR_NS) > slot {
            let hour = floor(slot, HOUR_NS);
            let slots = (0..SLOTS as i64).filter_map(|index| self.saved(hour + index * SLOT_NS, budget));
            self.condensed(hour, slots.flatten().collect(), budget);
        }
    }
}
