//! The selection's windows themselves, with the addresses and lines that the index leaves out.

use std::io;

use anyhow::Result;
use profiler_profiles::{Label, LabelTable, Profile, SOURCE_LABEL, ValueType};

use crate::store::archive::{Archive, Selection};
use crate::store::budget::is_over_budget;
use crate::store::coverage::Coverage;

impl Archive {
    /// Each has only the samples that the selection takes, and shows its sample type. Of a level that the selection names,
    /// it visits only each host's latest window.
    pub fn each_window(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Profile) -> Result<()>,
    ) -> Result<()> {
        let name = self.sample_type_of(selection).and_then(|name| name.split('/').next());
        let is_level = name.is_some_and(|name| ValueType::new(name, "").is_level());
        let latest = is_level.then(|| self.latest_windows(selection)).transpose()?;
        self.each_slot(selection, |source, entries| {
            let is_wanted = |key| latest.as_ref().is_none_or(|latest| latest.contains(&(source, key)));
            for entry in entries.iter().filter(|entry| self.takes(selection, entry) && is_wanted(entry.key)) {
                selection.deadline.check()?;
                let (mut window, _memory) = match self.sources[source].read(entry, &self.budget) {
                    Ok(read) => read,
                    Err(error) if is_over_budget(&error) => return Err(error),
                    Err(error)
                        if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::NotFound) =>
                    {
                        continue;
                    }
                    Err(error) => {
                        self.warn(format!("skipped {}: {error:#}", entry.name()), &mut Coverage::default());
                        continue;
                    }
                };
                let mut labels = LabelTable::default();
                let mut sets = labels.add(&window, None).into_iter();
                let is_taken = labels.sets.iter().map(|set| {
                    let pairs = set.iter().map(|&pair| &labels.pairs[pair as usize]);
                    self.allows(selection, source, pairs.map(|(key, value)| (&**key, &**value)))
                });
                let is_taken: Vec<_> = is_taken.collect();
                window.samples.retain(|_| sets.next().is_some_and(|set| is_taken[set as usize]));
                if let Some(name) = self.sample_type_of(selection) {
                    let Some(column) = window.metadata.column_named(name) else { continue };
                    show_column(&mut window, column);
                }
                if let Some(name) = self.source_label(source) {
                    for set in &mut window.label_sets {
                        set.retain(|label| label.key != SOURCE_LABEL);
                        set.push(Label::text(SOURCE_LABEL, name));
                        set.sort();
                    }
                }
                // What was filtered out must not stay behind in the tables or the notes.
                if self.is_filtered(selection) {
                    window.compact();
                    window.drop_unused_notes();
                }
                visit(window)?;
            }
            Ok(())
        })
    }
}

fn show_column(window: &mut Profile, column: usize) {
    if Some(column) == window.metadata.default_column() {
        return;
    }
    if Some(column) == window.metadata.count_column() {
        // With a period, a sum would give the counts their time again, and show that in their place.
        (window.metadata.period_type, window.metadata.period) = (None, 0);
    }
    window.keep_column(column);
}
