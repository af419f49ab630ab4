//! One band of the timeline.

use serde::Serialize;

use super::grid::{COLUMNS, Grid};
use crate::store::index::Key;

pub(super) const SHOWN_SERIES: usize = 8;

#[derive(Serialize)]
pub struct Series {
    pub key: String,
    pub value: String,
    pub total: i64,
    /// Per second, for each column.
    pub rates: Vec<f32>,
}

impl Series {
    pub(super) fn new(key: &str, value: &str) -> Self {
        Self { key: key.into(), value: value.into(), total: 0, rates: vec![0.0; COLUMNS] }
    }

    pub(super) fn add(&mut self, grid: &Grid, source: usize, window: &Key, value: i64) {
        self.total = self.total.saturating_add(value);
        grid.spread(source, window, value, &mut self.rates);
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
