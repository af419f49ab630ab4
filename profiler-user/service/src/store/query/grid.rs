//! Spreads windows over a chart's columns, and sums them there into series.

use std::ops::Range;

use anyhow::Result;
use serde::Serialize;

use crate::store::archive::{Archive, Part, Selection};
use crate::store::coverage::{TIME_BYTES, joined};
use crate::store::index::Key;

pub(super) const COLUMNS: usize = 720;
pub(super) const SHOWN_SERIES: usize = 8;

pub(super) struct Grid {
    start_ns: i64,
    step_ns: f64,
    /// For each source, the nanoseconds of each column that its windows cover.
    covered: Vec<Vec<f64>>,
}

impl Grid {
    pub fn new(archive: &Archive, selection: &Selection) -> Result<Self> {
        let Range { start, end } = selection.range;
        let step_ns = (end as f64 - start as f64).max(1.0) / COLUMNS as f64;
        let mut grid = Self { start_ns: start, step_ns, covered: Vec::new() };
        let (mut all_times, mut count) = (vec![Vec::new(); archive.sources.len()], 0);
        let mut memory = archive.budget.reserve_nothing();
        archive.each_slot(selection, |source, entries| {
            count += entries.len();
            memory.resize(count * TIME_BYTES)?;
            let taken = entries.iter().filter(|entry| archive.takes(selection, entry));
            all_times[source].extend(taken.map(|entry| entry.key.start_ns..entry.key.end_ns));
            Ok(())
        })?;
        for times in all_times {
            let mut covered = vec![0.0; COLUMNS];
            for (column, ns) in joined(times).into_iter().flat_map(|time| grid.overlaps(time)) {
                covered[column] += ns;
            }
            grid.covered.push(covered);
        }
        Ok(grid)
    }

    fn position(&self, time_ns: i64) -> f64 {
        (time_ns.saturating_sub(self.start_ns) as f64 / self.step_ns).clamp(0.0, COLUMNS as f64)
    }

    pub fn column_of(&self, key: &Key) -> usize {
        (self.position(key.start_ns.midpoint(key.end_ns)) as usize).min(COLUMNS - 1)
    }

    fn overlaps(&self, time: Range<i64>) -> impl Iterator<Item = (usize, f64)> + use<> {
        let (from, to, step_ns) = (self.position(time.start), self.position(time.end), self.step_ns);
        (from as usize..to.ceil() as usize)
            .map(move |at| (at, (to.min(at as f64 + 1.0) - from.max(at as f64)) * step_ns))
    }

    /// Adds a window's value to `rates`, which are per second of recording: a gap does not dilute a column. For a
    /// level, each column gets its mean instead.
    pub fn spread(&self, part: &Part, key: &Key, value: i64, rates: &mut [f32]) {
        let seconds = if part.is_level() { 1.0 } else { (key.end_ns - key.start_ns).max(1) as f64 / 1e9 };
        let (rate, source) = (value as f64 / seconds, part.source.0);
        for (at, overlap) in self.overlaps(key.start_ns..key.end_ns).filter(|&(_, overlap)| overlap > 0.0) {
            // A window may have come since the grid was made.
            rates[at] += (rate * overlap / self.covered[source][at].max(overlap)) as f32;
        }
    }

    /// Whether each column has any of these times.
    pub fn touched_by(&self, times: &[Range<i64>]) -> Vec<bool> {
        let mut is_touched = vec![false; COLUMNS];
        for (column, ns) in times.iter().flat_map(|time| self.overlaps(time.clone())) {
            is_touched[column] |= ns > 0.0;
        }
        is_touched
    }
}

/// One band of the timeline.
#[derive(Serialize)]
pub struct Series {
    pub key: String,
    pub value: String,
    /// Of a level, its peak.
    pub total: i64,
    /// For each column: per second, or the level.
    pub rates: Vec<f32>,
}

impl Series {
    pub(super) fn new(key: &str, value: &str) -> Self {
        Self { key: key.into(), value: value.into(), total: 0, rates: vec![0.0; COLUMNS] }
    }

    pub(super) fn add(&mut self, grid: &Grid, part: &Part, window: &Key, value: i64) {
        grid.spread(part, window, value, &mut self.rates);
        self.total = match part.is_level() && window.start_ns < window.end_ns {
            true => self.total.max(self.rates[grid.column_of(window)].round() as i64),
            false => self.total.saturating_add(value),
        };
    }

    /// Takes in all but the `count` heaviest, and returns those.
    pub(super) fn absorb(&mut self, mut series: Vec<Self>, count: usize) -> Vec<Self> {
        series.sort_by(|a, b| b.total.cmp(&a.total).then_with(|| a.value.cmp(&b.value)));
        for light in series.split_off(count.min(series.len())) {
            self.total = self.total.saturating_add(light.total);
            self.rates.iter_mut().zip(light.rates).for_each(|(sum, rate)| *sum += rate);
        }
        series
    }
}
