//! Merges what is equal and drops what nothing refers to.

use std::hash::Hash;
use std::mem::take;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::values::add_values;
use super::{Profile, Sample};

impl Profile {
    /// Merges equal rows and samples, and drops rows that no sample reaches. What stays keeps its order.
    pub fn compact(&mut self) {
        let used_locations = self.used_locations();
        let locations = || self.locations.iter().zip(&used_locations).filter(|row| *row.1).map(|row| row.0);
        let used_mappings = marks(self.mappings.len(), locations().filter_map(|location| location.mapping));
        let lines = locations().flat_map(|location| &location.lines);
        let used_functions = marks(self.functions.len(), lines.map(|line| line.function));
        let used_label_sets =
            marks(self.label_sets.len(), self.samples.iter().map(|sample| sample.label_set));

        let mapping_moves = keep_distinct(&mut self.mappings, &used_mappings);
        let function_moves = keep_distinct(&mut self.functions, &used_functions);
        for location in &mut self.locations {
            location.mapping = location.mapping.map(|mapping| mapping_moves[mapping as usize]);
            location.lines.iter_mut().for_each(|line| line.function = function_moves[line.function as usize]);
        }
        let location_moves = keep_distinct(&mut self.locations, &used_locations);
        let label_set_moves = keep_distinct(&mut self.label_sets, &used_label_sets);
        for sample in &mut self.samples {
            sample.stack.iter_mut().for_each(|location| *location = location_moves[*location as usize]);
            sample.label_set = label_set_moves[sample.label_set as usize];
        }
        self.samples = sum_equal(take(&mut self.samples));
    }

    pub(super) fn used_locations(&self) -> Vec<bool> {
        marks(self.locations.len(), self.samples.iter().flat_map(|sample| &sample.stack).copied())
    }
}

fn marks(rows: usize, references: impl Iterator<Item = u32>) -> Vec<bool> {
    let mut used = vec![false; rows];
    references.for_each(|row| used[row as usize] = true);
    used
}

/// Returns the new index of each old row; that of a dropped row means nothing.
fn keep_distinct<T: Hash + Eq>(rows: &mut Vec<T>, used: &[bool]) -> Vec<u32> {
    let mut kept = IndexSet::with_capacity_and_hasher(rows.len(), RandomState::default());
    let moves = rows.drain(..).zip(used).map(|(row, &used)| if used { kept.insert_full(row).0 } else { 0 });
    let moves = moves.map(|index| index as u32).collect();
    rows.extend(kept);
    moves
}

fn sum_equal(samples: Vec<Sample>) -> Vec<Sample> {
    let mut sums =
        IndexMap::<_, Vec<i64>, _>::with_capacity_and_hasher(samples.len(), RandomState::default());
    for Sample { stack, label_set, values } in samples {
        sums.entry((stack, label_set)).and_modify(|sum| add_values(sum, &values)).or_insert(values);
    }
    sums.into_iter().map(|((stack, label_set), values)| Sample { stack, label_set, values }).collect()
}

#[cfg(test)]
mod tests {
    use profiler_testing::seeded;
    use proptest::prelude::*;

    use crate::profile::examples::{any_profile, counts, recording};

    #[test]
    fn equal_rows_merge_and_unused_rows_go() {
        let mut profile = recording(&[("a", "main;f", 1), ("a", "main;f", 2), ("b", "g@libg.so", 4)]);
        profile.samples.pop();
        profile.compact();
        assert_eq!(profile.samples.len(), 1);
        assert_eq!(profile.samples[0].values, [3, 30_000_000]);
        assert_eq!((profile.mappings.len(), profile.functions.len()), (1, 2));
        assert_eq!((profile.locations.len(), profile.label_sets.len()), (2, 1));
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn keeps_every_stack_and_is_done_in_one_pass(original in any_profile()) {
            let mut once = original.clone();
            once.compact();
            prop_assert_eq!(counts(&once), counts(&original));
            let mut twice = once.clone();
            twice.compact();
            prop_assert_eq!(twice, once);
        }
    }
}
