//! The values of a label.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use crate::store::archive::{Archive, Selection};
use crate::store::budget::{QueryBudget, Reservation};

const SHOWN_VALUES: usize = 1000;
const MAX_BYTES: usize = 32 << 20;
/// What a total takes beside its name's text, also while they are sorted.
const TOTAL_BYTES: usize = 128;

impl Archive {
    /// The heaviest first, each with its total.
    pub fn label_values(&self, selection: &Selection, key: &str) -> Result<Vec<(String, i64)>> {
        let mut totals = self.label_totals(selection, key, |_| true)?;
        let heaviest = totals.take_heaviest(SHOWN_VALUES);
        if !totals.has_forgotten {
            return Ok(heaviest);
        }
        // A value that was forgotten and came back lacks its earlier samples.
        drop(totals);
        let shown: HashSet<_> = heaviest.into_iter().map(|(value, _)| value).collect();
        Ok(self.label_totals(selection, key, |value| shown.contains(value))?.take_heaviest(SHOWN_VALUES))
    }

    fn label_totals(
        &self,
        selection: &Selection,
        key: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Totals> {
        let mut totals = Totals::within(&self.budget);
        self.walk(selection, |part| {
            let mut sets = vec![0i64; part.sets.len()];
            for group in part.segment.groups()?.iter().filter(|group| part.takes(group)) {
                sets[group.set] = sets[group.set].saturating_add(group.value);
            }
            let values = (0..sets.len()).map(|set| part.label(set, key).unwrap_or_default());
            totals.add(values.zip(sets).filter(|(value, _)| is_wanted(value)))
        })?;
        Ok(totals)
    }
}

/// Sums by name. When there are too many, the lighter half is forgotten.
pub(super) struct Totals {
    by_name: HashMap<String, i64>,
    pub has_forgotten: bool,
    pub bytes: usize,
    max_bytes: usize,
    memory: Reservation,
}

impl Totals {
    pub fn within(budget: &QueryBudget) -> Self {
        let (max_bytes, memory) = (budget.part(4, MAX_BYTES), budget.reserve_nothing());
        Self { by_name: HashMap::default(), has_forgotten: false, bytes: 0, max_bytes, memory }
    }

    pub fn add<'a>(&mut self, more: impl Iterator<Item = (&'a str, i64)>) -> Result<()> {
        for (name, value) in more.filter(|&(_, value)| value != 0) {
            match self.by_name.get_mut(name) {
                Some(total) => *total = total.saturating_add(value),
                None => {
                    self.by_name.insert(name.into(), value);
                    self.bytes += TOTAL_BYTES + name.len();
                }
            }
        }
        while self.bytes > self.max_bytes {
            self.has_forgotten = true;
            self.by_name = self.take_heaviest(self.by_name.len() / 2).into_iter().collect();
            self.bytes = self.by_name.keys().map(|name| TOTAL_BYTES + name.len()).sum();
        }
        Ok(self.memory.resize(self.bytes)?)
    }

    pub fn take_heaviest(&mut self, count: usize) -> Vec<(String, i64)> {
        let mut totals: Vec<_> = std::mem::take(&mut self.by_name).into_iter().collect();
        totals.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        totals.truncate(count);
        totals
    }
}
