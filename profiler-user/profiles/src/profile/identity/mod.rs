//! Keeps different functions with one name apart, by a suffix: `parse(double)`, `helper (b.c)`.
//!
//! The model holds plain names, since what clashes changes as profiles are filtered and merged. Each view adds the
//! suffixes that its own functions need.

mod origin;
mod suffix;
#[cfg(test)]
mod tests;

use foldhash::{HashMap, HashSet};
pub use origin::{Origin, plain_name};
pub(super) use suffix::suffixes;

use super::{Mapping, Profile};

impl Profile {
    /// The name with its suffix, by index, of each function that shares its name with another in its binary.
    pub fn distinct_names(&self) -> HashMap<u32, String> {
        self.names_with_suffixes(|function| &self.functions[function as usize].name)
    }

    /// Makes the suffixes a part of the names, for a reader that goes by names alone.
    pub fn add_suffixes(&mut self) {
        for (function, name) in self.distinct_names() {
            self.functions[function as usize].name = name;
        }
    }

    /// Undoes [`Self::add_suffixes`]. A name that would not get its ending back keeps it.
    pub fn remove_suffixes(&mut self) {
        if self.functions.iter().all(|function| plain_name(&function.name) == function.name) {
            return;
        }
        let plain = |function: u32| plain_name(&self.functions[function as usize].name);
        for (function, expected) in self.names_with_suffixes(plain) {
            let name = &mut self.functions[function as usize].name;
            if *name == expected {
                name.truncate(plain_name(&expected).len());
            }
        }
    }

    fn names_with_suffixes<'a>(&'a self, name_of: impl Fn(u32) -> &'a str) -> HashMap<u32, String> {
        let mut namesakes = HashMap::<_, Vec<_>>::default();
        for (function, mapping) in self.uses(&self.repeated(&name_of)) {
            let origin = Origin::of(&self.functions[function as usize], mapping);
            let binary = mapping.map_or("", Mapping::file_name);
            namesakes.entry((binary, name_of(function))).or_default().push((function, origin));
        }
        let mut names = HashMap::<u32, String>::default();
        for ((_, name), rows) in namesakes {
            let (functions, origins): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
            for (function, suffix) in functions.into_iter().zip(suffixes(&origins)) {
                if !suffix.is_empty() {
                    // A row may be in two binaries. Its name must not depend on the order of a hash map.
                    let known = names.entry(function).or_default();
                    *known = format!("{name}{suffix}").max(std::mem::take(known));
                }
            }
        }
        names
    }

    /// For each row of the functions, whether another has its name. Few have, so this saves most of the work.
    fn repeated<'a>(&self, name_of: impl Fn(u32) -> &'a str) -> Vec<bool> {
        let mut is_repeated = vec![false; self.functions.len()];
        if self.functions.iter().all(|function| function.file.is_empty() && function.system_name.is_empty()) {
            return is_repeated;
        }
        let mut first_rows = HashMap::default();
        for row in 0..is_repeated.len() {
            let name = name_of(row as u32);
            let first = *first_rows.entry(name).or_insert(row);
            if first != row && !name.is_empty() {
                (is_repeated[first], is_repeated[row]) = (true, true);
            }
        }
        is_repeated
    }

    /// Each wanted function, once for each mapping that it is in.
    pub(super) fn uses(&self, is_wanted: &[bool]) -> Vec<(u32, Option<&Mapping>)> {
        let (mut uses, mut seen) = (Vec::new(), HashSet::default());
        for location in &self.locations {
            for line in location.lines.iter().filter(|line| is_wanted[line.function as usize]) {
                if seen.insert((line.function, location.mapping)) {
                    uses.push((line.function, self.mapping_of(location)));
                }
            }
        }
        uses
    }
}
