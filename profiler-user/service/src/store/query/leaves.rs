//! The timeline stacked by function, which shows a change that leaves the sum as it was.

use anyhow::Result;
use foldhash::HashMap;
use profiler_profiles::{Symbol, distinct_keys};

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
        let by_key = totals.take_heaviest(usize::MAX);
        let keys: Vec<_> = by_key.iter().map(|(key, _)| key.as_str()).collect();
        let functions = distinct_keys(&keys);
        totals.add(functions.iter().zip(&by_key).map(|(function, (_, own))| (function.as_str(), *own)))?;
        let shown = totals.take_heaviest(SHOWN_SERIES);
        let series_of_keys = keys.into_iter().zip(&functions).filter_map(|(key, function)| {
            Some((key, shown.iter().position(|(shown, _)| shown == function)?))
        });
        let series_of_keys: HashMap<_, _> = series_of_keys.collect();
        let series = shown.iter().map(|(key, _)| {
            let Symbol { kind, binary, name, .. } = Symbol::of_key(key);
            Series::new(BY_FUNCTION, &[kind, binary, name].join("\t"))
        });
        let mut series: Vec<_> = series.collect();
        let mut rest = Series::new("", "");
        self.walk_without_summing(selection, |part| {
            let find_series = |key: &str| series_of_keys.get(key).copied().unwrap_or(shown.len());
            let series_of: Vec<_> =
                part.segment.with_symbols(|all| Ok(all.iter().map(|it| find_series(it.0)).collect()))?;
            let mut sums = vec![[0i64; SHOWN_SERIES + 1]; part.windows.len()];
            leaves(part, series_of.len(), |window, symbol, value| {
                let sum = &mut sums[window][series_of[symbol]];
                *sum = sum.wrapping_add(value);
            })?;
            for (window, sums) in part.segment.head.windows.iter().zip(sums) {
                for (series, value) in series.iter_mut().chain([&mut rest]).zip(sums).filter(|it| it.1 != 0) {
                    series.add(grid, part, &window.key, value);
                }
            }
            Ok(())
        })?;
        Ok((series, rest))
    }
}

/// Calls `leaf` with the window, symbol and value of each row that the part takes. For a wait, the symbol is
/// that of the function that waited.
fn leaves(part: &Part, symbols: usize, mut leaf: impl FnMut(usize, usize, i64)) -> Result<()> {
    let stacks = part.segment.stacks(symbols)?;
    let row = |window, node: usize, value| leaf(window, stacks.symbol[stacks.blamed(node)] as usize, value);
    part.segment.rows(&stacks, |group| part.takes(group), row)
}
