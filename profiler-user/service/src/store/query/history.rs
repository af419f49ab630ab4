//! A function's time in each window.

use anyhow::Result;
use profiler_profiles::Symbol;
use serde::Serialize;

use super::grid::{COLUMNS, Grid};
use crate::store::archive::{Archive, Part, Selection};
use crate::store::coverage::Coverage;
use crate::store::index::Summary;

/// With its host's name.
const POINT_BYTES: usize = size_of::<Point>() + 48;

#[derive(Debug, PartialEq)]
pub struct Point {
    pub start_ns: i64,
    pub duration_ns: i64,
    pub host: String,
    pub own: i64,
    pub total: i64,
}

#[derive(Serialize)]
pub struct Chart {
    pub own: i64,
    pub total: i64,
    /// For each column: per second, or the level.
    pub own_rates: Vec<f32>,
    pub total_rates: Vec<f32>,
}

impl Chart {
    fn add(&mut self, [own, total]: [i64; 2]) {
        (self.own, self.total) = (self.own.saturating_add(own), self.total.saturating_add(total));
    }
}

impl Archive {
    /// Oldest first. A sample counts once, however many of its frames match.
    pub fn history(
        &self,
        selection: &Selection,
        matches: impl Fn(Symbol) -> bool,
    ) -> Result<(Vec<Point>, Coverage)> {
        let (mut points, mut memory) = (Vec::<Point>::new(), self.budget.reserve_nothing());
        let coverage = self.walk_without_summing(selection, |part| {
            memory.resize((points.len() + part.windows.len()) * POINT_BYTES)?;
            let hosts = part.hosts()?;
            values(part, &matches, |at, [own, total]| {
                let window = &part.segment.head.windows[at];
                if let Some(last) = points.last_mut().filter(|_| window.is_continued) {
                    (last.own, last.total) = (last.own.wrapping_add(own), last.total.wrapping_add(total));
                    return;
                }
                let Summary { start_ns, duration_ns, .. } = *window;
                points.push(Point { start_ns, duration_ns, host: hosts[at].into(), own, total });
            })
        })?;
        points.sort_by_key(|point| point.start_ns);
        Ok((points, coverage))
    }

    /// The same, in the timeline's columns.
    pub fn chart(&self, selection: &Selection, matches: impl Fn(Symbol) -> bool) -> Result<Chart> {
        let grid = Grid::new(self, selection)?;
        let mut chart =
            Chart { own: 0, total: 0, own_rates: vec![0.0; COLUMNS], total_rates: vec![0.0; COLUMNS] };
        let coverage = self.walk_without_summing(selection, |part| {
            values(part, &matches, |at, [own, total]| {
                let window = &part.segment.head.windows[at];
                chart.add([own, total]);
                grid.spread(part, &window.key, own, &mut chart.own_rates);
                grid.spread(part, &window.key, total, &mut chart.total_rates);
            })
        })?;
        if coverage.measure.is_level() {
            (chart.own, chart.total) = (0, 0);
            self.walk(selection, |part| values(part, &matches, |_, latest| chart.add(latest)))?;
        }
        Ok(chart)
    }
}

/// Calls `each` with the index of every window that the part takes, and its self and total value.
fn values(
    part: &Part,
    matches: impl Fn(Symbol) -> bool,
    mut each: impl FnMut(usize, [i64; 2]),
) -> Result<()> {
    let segment = part.segment;
    let is_match: Vec<_> = segment
        .with_symbols(|symbols| Ok(symbols.iter().map(|(key, _)| matches(Symbol::of_key(key))).collect()))?;
    let mut sums = vec![[0i64; 2]; part.windows.len()];
    if is_match.contains(&true) {
        let stacks = segment.stacks(is_match.len())?;
        // Whether each node is a match, and whether it is in one.
        let mut nodes: Vec<_> = stacks.symbol.iter().map(|&symbol| [is_match[symbol as usize]; 2]).collect();
        stacks.waits().for_each(|wait| nodes[wait][0] = nodes[stacks.blamed(wait)][0]);
        (1..nodes.len()).for_each(|node| nodes[node][1] |= nodes[stacks.parent[node] as usize][1]);
        let add_row = |window: usize, node: usize, value: i64| {
            for (sum, counts) in sums[window].iter_mut().zip(nodes[node]) {
                *sum = sum.wrapping_add(value * i64::from(counts));
            }
        };
        segment.rows(&stacks, |group| part.takes(group), add_row)?;
    }
    sums.into_iter().enumerate().filter(|&(at, _)| part.windows[at]).for_each(|(at, sums)| each(at, sums));
    Ok(())
}
