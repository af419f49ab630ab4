//! The timeline stacked by function, which shows a change that leaves the sum as it was.

use anyhow::Result;
use profiler_profiles::Symbol;

use super::grid::{Grid, SHOWN_SERIES, Series};
use super::labels::Totals;
use crate::store::archive::{Archive, Part, Selection};

/// Stands for the leaf function where a label's key is expected. The page knows it.
pub(super) const BY_FUNCTION: &str = "(function)";

impl Archive {
    /// The functions with most self time, each with its key as the value, and then all others as one.
    pub(super) fn leaf_series(&self, selection: &Selection, grid: &Grid) -> Result<(Vec<Series>, Series)> {
        let mut totals = Totals::within(&self.budget);
        self.walk(selection, |part| {
            part.segment.with_symbols(|symbols| {
                let mut own = vec![0i64; symbols.len()];
                leaves(part, symbols.len(), |_, symbol, value| {
                    own[symbol] = own[symbol].wrapping_add(value)
                })?;
                let own = symbols.iter().map(|(key, _)| *key).zip(own);
                totals.add(own.filter(|(key, _)| Symbol::of_key(key).is_function()))
            })
        })?;
        let shown = totals.take_heaviest(SHOWN_SERIES);
        let mut series: Vec<_> = shown.iter().map(|(key, _)| Series::new(BY_FUNCTION, key)).collect();
        let mut rest = Series::new("", "");
        self.walk(selection, |part| {
            let find_series = |key: &str| shown.iter().position(|it| it.0 == key).unwrap_or(shown.len());
            let series_of: Vec<_> =
                part.segment.with_symbols(|all| Ok(all.iter().map(|it| find_series(it.0)).collect()))?;
            let mut sums = vec![[0i64; SHOWN_SERIES + 1]; part.windows.len()];
            leaves(part, series_of.len(), |window, symbol, value| {
                let sum = &mut sums[window][series_of[symbol]];
                *sum = sum.wrapping_add(value);
            })?;
            for (window, sums) in part.segment.head.windows.iter().zip(sums) {
                for (series, value) in series.iter_mut().chain([&mut rest]).zip(sums).filter(|it| it.1 != 0) {
                    series.add(grid, part.source.0, &window.key, value);
                }
            }
            Ok(())
        })?;
        Ok((series, rest))
    }
}

/// Calls `leaf` with the window, symbol and value of each row that the part takes.
fn leaves(part: &Part, symbols: usize, mut leaf: impl FnMut(usize, usize, i64)) -> Result<()> {
    let stacks = part.segment.stacks(symbols)?;
    let row = |window, node: usize, value| leaf(window, stacks.symbol[node] as usize, value);
    part.segment.rows(&stacks, |group| part.takes(group), row)
}
