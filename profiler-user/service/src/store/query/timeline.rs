//! The values over time, and what makes it look lower than it was.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use profiler_profiles::SOURCE_LABEL;
use profiler_support::clock::MILLISECOND_NS;
use serde::Serialize;

use super::grid::{COLUMNS, Grid, SHOWN_SERIES, Series};
use super::leaves::BY_FUNCTION;
use super::trouble::Trouble;
use crate::store::archive::{Archive, Selection};
use crate::store::coverage::Coverage;

/// Past this many, the lighter half joins the rest.
const MAX_SERIES: usize = 4096;
/// Its rates, its names and its place in a map.
const SERIES_BYTES: usize = COLUMNS * size_of::<f32>() + 512;
const MAX_KEYS: usize = 200;
/// Without a choice, samples are stacked by the first of these that they have.
const USUAL_KEYS: [&str; 3] = ["container_name", "container_id", "comm"];

#[derive(Serialize)]
pub struct Timeline {
    #[serde(flatten)]
    pub coverage: Coverage,
    pub series: Vec<Series>,
    pub rest: Series,
    /// Time that the sampler missed, to stalls and lost samples.
    pub missed: Vec<f32>,
    /// Whether each column has a window.
    pub covered: Vec<bool>,
    pub marks: Vec<Mark>,
    pub edges_ms: Vec<i64>,
    pub keys: BTreeSet<String>,
}

#[derive(Default, Serialize)]
pub struct Mark {
    pub from_ms: i64,
    pub to_ms: i64,
    #[serde(flatten)]
    pub trouble: Trouble,
    /// One that was throttled most.
    pub cgroup: String,
}

impl Archive {
    pub fn timeline(&self, selection: &Selection, stack_by: Option<&str>) -> Result<Timeline> {
        self.timeline_of(selection, stack_by, None)
    }

    /// Given the names of the series that are `shown`, all other samples go straight to the rest.
    fn timeline_of(
        &self,
        selection: &Selection,
        stack_by: Option<&str>,
        shown: Option<HashSet<String>>,
    ) -> Result<Timeline> {
        let grid = Grid::new(self, selection)?;
        let wanted = stack_by.as_ref().map_or(&USUAL_KEYS[..], std::slice::from_ref);
        let (mut series, mut rest) = (HashMap::<String, Series>::default(), Series::new("", ""));
        let (mut missed, mut marks, mut keys) =
            (vec![0.0; COLUMNS], BTreeMap::<_, Mark>::new(), BTreeSet::new());
        let max_series = self.budget.part(4 * SERIES_BYTES, MAX_SERIES);
        let (mut memory, mut has_overflowed) = (self.budget.reserve_nothing(), false);
        let coverage = self.walk_without_summing(selection, |part| {
            let head = &part.segment.head;
            memory.resize(max_series.min(series.len() + head.sets.len()) * SERIES_BYTES)?;
            let mut names = vec![None; head.sets.len()];
            for group in part.segment.groups()?.iter().filter(|group| part.takes(group)) {
                let (name, key, value) = names[group.set].get_or_insert_with(|| {
                    let found = wanted.iter().find_map(|&key| Some((key, part.label(group.set, key)?)));
                    let (key, value) = found.unwrap_or((wanted[wanted.len() - 1], ""));
                    (series_name(key, value), key, value)
                });
                if shown.as_ref().is_some_and(|shown| !shown.contains(name)) {
                    rest.add(&grid, part, &head.windows[group.window].key, group.value);
                    continue;
                }
                if shown.is_none() && !series.contains_key(name) && series.len() >= max_series {
                    has_overflowed = true;
                    let heavy =
                        rest.absorb(series.drain().map(|(_, series)| series).collect(), max_series / 2);
                    series.extend(heavy.into_iter().map(|it| (series_name(&it.key, &it.value), it)));
                }
                let series = match series.get_mut(name) {
                    Some(known) => known,
                    None => series.entry(name.clone()).or_insert(Series::new(key, value)),
                };
                series.add(&grid, part, &head.windows[group.window].key, group.value);
            }
            for (window, trouble, cgroup) in part.troubles() {
                let lost_ns = window.period.saturating_mul(trouble.lost as i64);
                let missed_ns = lost_ns.saturating_add(trouble.stalled_ns as i64);
                grid.spread(part, &window.key, missed_ns, &mut missed);
                let [from_ms, to_ms] = [window.key.start_ns, window.key.end_ns].map(|ns| ns / MILLISECOND_NS);
                let mark =
                    marks.entry(grid.column_of(&window.key)).or_insert(Mark { from_ms, ..Mark::default() });
                if trouble.throttled_ns > mark.trouble.throttled_ns {
                    mark.cgroup = cgroup.into();
                }
                (mark.from_ms, mark.to_ms) = (mark.from_ms.min(from_ms), mark.to_ms.max(to_ms));
                mark.trouble.add(trouble);
            }
            let own_keys = head.pairs.iter().map(|(key, _)| key.as_str());
            for key in own_keys.chain(part.source.1.map(|_| SOURCE_LABEL)) {
                if keys.len() < MAX_KEYS && !keys.contains(key) {
                    keys.insert(key.to_owned());
                }
            }
            Ok(())
        })?;
        let (series, rest) = match stack_by {
            Some(BY_FUNCTION) => self.leaf_series(selection, &grid)?,
            _ => (rest.absorb(series.into_values().collect(), SHOWN_SERIES), rest),
        };
        if has_overflowed && stack_by != Some(BY_FUNCTION) {
            // A series that joined the rest and came back lacks its earlier values.
            drop(memory);
            let shown = series.iter().map(|it| series_name(&it.key, &it.value)).collect();
            return self.timeline_of(selection, stack_by, Some(shown));
        }
        let covered = grid.touched_by(&coverage.covered);
        let edges_ms = coverage.edges_ns.iter().map(|ns| ns / MILLISECOND_NS).collect();
        let marks = marks.into_values().collect();
        Ok(Timeline { coverage, series, rest, missed, covered, marks, edges_ms, keys })
    }
}

fn series_name(key: &str, value: &str) -> String {
    format!("{key}\t{value}")
}
