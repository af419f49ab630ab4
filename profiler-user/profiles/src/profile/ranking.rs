//! Where the time went. Values are those of the default sample type.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{CodeKind, FrameTable, Places, Profile};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionTime {
    pub name: String,
    /// The file name; empty for a marker.
    pub binary: String,
    pub kind: Option<CodeKind>,
    /// Samples in which this is the innermost function, inlined or not.
    pub self_value: i64,
    /// Samples that have it anywhere in the stack, each counted once.
    pub total_value: i64,
}

impl Profile {
    /// By self value, then total value. Functions with no self value come last, and are not left out.
    pub fn hottest_functions(&self, limit: usize) -> Vec<FunctionTime> {
        let table = FrameTable::new(self);
        let sums = Places::new(self, &table, |place| Some(place.frame)).sums();
        let mut ranked: Vec<_> = sums.map(|(frame, sums)| (&table.frames[frame as usize], sums)).collect();
        ranked.sort_by_key(|&(frame, sums)| (Reverse((sums.own, sums.total)), &frame.name, frame.binary));
        let hottest = ranked.into_iter().take(limit).map(|(frame, sums)| FunctionTime {
            name: frame.name.to_string(),
            binary: frame.binary.to_owned(),
            kind: frame.kind,
            self_value: sums.own,
            total_value: sums.total,
        });
        hottest.collect()
    }

    /// Largest first. Samples that have no text label with this key are left out.
    pub fn totals_by_label(&self, key: &str) -> Vec<(String, i64)> {
        let (mut totals, column) = (BTreeMap::<&str, i64>::new(), self.metadata.default_column());
        for sample in &self.samples {
            if let Some(text) = self.text_label(sample, key) {
                let total = totals.entry(text).or_default();
                *total = total.saturating_add(sample.value(column));
            }
        }
        let mut totals: Vec<_> = totals.into_iter().map(|(text, total)| (text.to_owned(), total)).collect();
        totals.sort_by_key(|&(_, total)| Reverse(total));
        totals
    }
}

#[cfg(test)]
mod tests {
    use profiler_testing::seeded;
    use proptest::prelude::*;

    use crate::profile::examples::{PERIOD, any_profile, recording};

    #[test]
    fn self_goes_to_the_inlined_function_and_recursion_counts_once() {
        let profile =
            recording(&[("a", "main;walk;walk>hash", 5), ("a", "main;walk", 2), ("b", "hash@libh.so", 1)]);
        let hottest = profile.hottest_functions(3);
        let rows: Vec<_> = hottest
            .iter()
            .map(|f| (&*f.name, &*f.binary, f.self_value / PERIOD, f.total_value / PERIOD))
            .collect();
        assert_eq!(rows, [("hash", "app", 5, 5), ("walk", "app", 2, 7), ("hash", "libh.so", 1, 1)]);
    }

    #[test]
    fn labels_are_ranked_by_time() {
        let profile = recording(&[("a", "f", 2), ("b", "f", 2), ("b", "g", 1)]);
        assert_eq!(profile.totals_by_label("comm"), [("b".into(), 3 * PERIOD), ("a".into(), 2 * PERIOD)]);
        assert_eq!(profile.totals_by_label("pid"), []);
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn self_values_add_up_to_the_whole(profile in any_profile()) {
            let whole: i64 = profile.samples.iter().filter(|s| !s.stack.is_empty()).map(|s| s.values[1]).sum();
            let functions = profile.hottest_functions(usize::MAX);
            prop_assert_eq!(functions.iter().map(|f| f.self_value).sum::<i64>(), whole);
            prop_assert!(functions.iter().all(|f| f.self_value <= f.total_value && f.total_value <= whole));
        }
    }
}
