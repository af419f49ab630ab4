//! The values of each function's lines, for the source view of a saved page. The source itself is never saved, since
//! pages are passed around.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use serde::Serialize;

use crate::profile::{FrameTable, Places, Profile, SelfAndTotal, printable};

/// Past this many, only the heavier functions have their lines. A function has all of them or none.
const MAX_ROWS: usize = 100_000;

#[derive(Default, Serialize)]
pub(super) struct Lines<'a> {
    files: Vec<Cow<'a, str>>,
    /// By binary and name, with a tab between them. For each line and label set: the file, the line, the set, and
    /// self and total for each sample type.
    functions: BTreeMap<String, Vec<i64>>,
}

impl<'a> Lines<'a> {
    /// `sets` gives the page's number for each sample's label set.
    pub fn of(profile: &'a Profile, sets: &[u32]) -> Self {
        if profile.functions.iter().all(|function| function.file.is_empty()) {
            return Self::default();
        }
        let table = FrameTable::new(profile);
        let has_file = |frame: u32| !table.definition(frame).file.is_empty();
        let functions = Places::new(profile, &table, |place| Some(place.frame).filter(|&it| has_file(it)));
        let mut functions: Vec<_> = functions.sums().collect();
        functions.sort_by_key(|(_, time)| Reverse(time.total.unsigned_abs()));
        loop {
            let wanted = functions.iter().map(|&(frame, _)| frame).collect();
            match Self::of_frames(profile, &table, sets, &wanted) {
                Some(lines) => return lines,
                None => functions.truncate(functions.len() / 4),
            }
        }
    }

    /// `None` if they have too many rows.
    fn of_frames(
        profile: &'a Profile,
        table: &FrameTable,
        sets: &[u32],
        wanted: &HashSet<u32>,
    ) -> Option<Self> {
        let places = Places::new(profile, table, |place| {
            wanted.contains(&place.frame).then(|| (place.frame, place.file, place.line_number()))
        });
        let mut sums = HashMap::<_, Vec<SelfAndTotal>>::default();
        places.each(|index, key, is_innermost| {
            if sums.len() <= MAX_ROWS {
                let (sample, row) = (&profile.samples[index], sums.entry((key, sets[index])).or_default());
                row.resize(sample.values.len(), SelfAndTotal::default());
                for (sum, &value) in row.iter_mut().zip(&sample.values) {
                    sum.add(SelfAndTotal::of_sample(value, is_innermost));
                }
            }
        });
        if sums.len() > MAX_ROWS {
            return None;
        }
        let (mut files, mut functions) =
            (IndexSet::<_, RandomState>::default(), BTreeMap::<_, Vec<_>>::new());
        for ((key, set), values) in BTreeMap::from_iter(sums) {
            let (frame, file, line) = places.keys[key];
            let frame = &table.frames[frame as usize];
            let rows = functions
                .entry(format!("{}\t{}", printable(frame.binary), printable(&frame.name)))
                .or_default();
            rows.extend([files.insert_full(file).0 as i64, line as i64, set.into()]);
            rows.extend(values.into_iter().flat_map(|SelfAndTotal { own, total }| [own, total]));
        }
        Some(Self { files: files.into_iter().map(printable).collect(), functions })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Sample;
    use crate::profile::examples::namesakes;

    #[test]
    fn a_function_has_all_of_its_lines_or_none() {
        let mut profile = namesakes(&[("light", "a.c", 1), ("heavy", "a.c", 2)]);
        let labelled = |set| Sample { label_set: set, ..profile.samples[set as usize % 2].clone() };
        profile.samples = (0..MAX_ROWS as u32 * 3 / 4).map(labelled).collect();
        let sets = Vec::from_iter(0..MAX_ROWS as u32);
        assert_eq!(Lines::of(&profile, &sets).functions["app\tlight"].len(), 7 * MAX_ROWS * 3 / 8);
        profile.functions.iter_mut().for_each(|function| function.file = "a.c".into());
        assert!(!Lines::of(&profile, &sets).functions.contains_key("app\tlight"));
    }
}
