//! Figures that the page computes from a whole graph, and must ask for when its graph is thinned. Like the graph,
//! each query takes the one or two sides that are shown, since together they decide what a function is called.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldhash::quality::RandomState;
use profiler_profiles::{Symbol, distinct_keys};
use serde::Serialize;

use super::labels::Totals;
use super::segment_sums::{Direction, add};
use crate::store::archive::{Archive, Selection};
use crate::store::budget::Reservation;

#[derive(Serialize)]
pub struct Neighbours {
    pub own: i64,
    pub total: i64,
    /// Each with its key, and the total of the stacks that have that call.
    pub callers: Vec<(String, i64)>,
    pub callees: Vec<(String, i64)>,
}

/// For each key in the segments, the key under which a graph shows that function.
struct ShownKeys {
    by_key: HashMap<String, String>,
    _memory: Reservation,
}

impl ShownKeys {
    fn of<'a>(&'a self, key: &'a str) -> &'a str {
        self.by_key.get(key).map_or(key, String::as_str)
    }
}

impl Archive {
    /// For each side, the total of the stacks that have a function or a process with a matching name.
    pub fn matching_totals(
        &self,
        sides: &[&Selection],
        matches: impl Fn(&str) -> bool + Sync,
    ) -> Result<Vec<i64>> {
        let shown = self.shown_keys(sides)?;
        let test = |key: &str| matches(Symbol::of_key(key).name);
        let tested: HashMap<_, _> =
            shown.by_key.iter().map(|(key, shown)| (key.as_str(), test(shown))).collect();
        let total_of = |side: &&Selection| {
            let mut total = 0;
            self.each_sum(side, Direction::TopDown, &RandomState::default(), |segment| {
                let symbols = segment.symbols().zip(&segment.functions);
                let is_match = symbols.map(|((key, _), sums)| {
                    sums.is_some() && tested.get(key).copied().unwrap_or_else(|| test(key))
                });
                let is_match: Vec<_> = is_match.collect();
                let as_one = |node: usize| is_match[segment.stacks.symbol[node] as usize].then_some(0);
                add(&mut total, segment.outermost_totals(as_one)[0]);
                Ok(())
            })?;
            Ok(total)
        };
        sides.iter().map(total_of).collect()
    }

    /// For each side, a function's figures, its callers and its callees.
    pub fn neighbours(
        &self,
        sides: &[&Selection],
        is_it: impl Fn(Symbol) -> bool + Sync,
    ) -> Result<Vec<Neighbours>> {
        let shown = self.shown_keys(sides)?;
        sides.iter().map(|side| self.neighbours_in(side, &shown, &is_it)).collect()
    }

    fn neighbours_in(
        &self,
        side: &Selection,
        shown: &ShownKeys,
        is_it: &(impl Fn(Symbol) -> bool + Sync),
    ) -> Result<Neighbours> {
        let ([mut callers, mut callees], [mut own, mut total]) =
            ([(); 2].map(|()| Totals::within(&self.budget)), [0; 2]);
        self.each_sum(side, Direction::TopDown, &RandomState::default(), |segment| {
            let keys: Vec<_> = segment.symbols().map(|(key, _)| shown.of(key)).collect();
            let is_chosen: Vec<_> = keys.iter().map(|key| is_it(Symbol::of_key(key))).collect();
            // No stack has a function under two keys, so the figures of its keys add up.
            for (sums, _) in segment.functions.iter().zip(&is_chosen).filter(|(_, is_chosen)| **is_chosen) {
                add(&mut own, sums.unwrap_or_default()[0]);
                add(&mut total, sums.unwrap_or_default()[1]);
            }
            let symbol = |node: usize| segment.stacks.symbol[node] as usize;
            let caller = |node: usize| symbol(segment.stacks.parent[node] as usize);
            let calling = segment.outermost_totals(|node| is_chosen[symbol(node)].then(|| caller(node)));
            let called = segment.outermost_totals(|node| is_chosen[caller(node)].then(|| symbol(node)));
            // The root calls nothing.
            callers.add(keys.iter().copied().zip(calling).skip(1))?;
            callees.add(keys.iter().copied().zip(called))
        })?;
        ensure!(
            !callers.has_forgotten && !callees.has_forgotten,
            "it has too many callers or callees; ask for less time"
        );
        let [callers, callees] = [callers, callees].map(|mut totals| totals.take_heaviest(usize::MAX));
        Ok(Neighbours { own, total, callers, callees })
    }

    /// If there are too many, the lightest keys are missing, and stand for themselves.
    fn shown_keys(&self, sides: &[&Selection]) -> Result<ShownKeys> {
        let mut used = Totals::within(&self.budget);
        for side in sides {
            self.each_sum(side, Direction::TopDown, &RandomState::default(), |segment| {
                let totals =
                    segment.functions.iter().map(|sums| sums.map_or(0, |[_, total]| total.saturating_abs()));
                used.add(segment.symbols().map(|(key, _)| key).zip(totals))
            })?;
        }
        let _memory = self.budget.reserve(2 * used.bytes)?;
        let keys: Vec<_> = used.take_heaviest(usize::MAX).into_iter().map(|(key, _)| key).collect();
        let shown = distinct_keys(&Vec::from_iter(keys.iter().map(String::as_str)));
        Ok(ShownKeys { by_key: keys.into_iter().zip(shown).collect(), _memory })
    }
}
