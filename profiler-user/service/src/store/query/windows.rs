//! The selection's windows themselves, with the addresses and lines that the index leaves out.

use std::io;

use anyhow::Result;
use profiler_profiles::{Label, LabelTable, Profile, SOURCE_LABEL};

use crate::store::archive::{Archive, Selection};
use crate::store::budget::is_over_budget;
use crate::store::coverage::Coverage;

impl Archive {
    /// Each has only the samples that the selection takes, and shows its sample type.
    pub fn each_window(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Profile) -> Result<()>,
    ) -> Result<()> {
        self.each_slot(selection, |source, entries| {
            for entry in entries.iter().filter(|entry| self.takes(selection, entry)) {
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
                if let Some(name) = self.sample_type_of(selection) {
                    let Some(column) = window.metadata.column_named(name) else { continue };
                    if Some(column) != window.metadata.default_column() {
                        window.keep_column(column);
                        window.samples.retain(|sample| sample.values[0] != 0);
                    }
                }
                let mut labels = LabelTable::default();
                let is_taken = labels.add(&window, None).into_iter().map(|set| {
                    let pairs = labels.sets[set as usize].iter().map(|&pair| &labels.pairs[pair as usize]);
                    self.allows(selection, source, pairs.map(|(key, value)| (&**key, &**value)))
                });
                let is_taken: Vec<_> = is_taken.collect();
                window.samples.retain(|sample| is_taken[sample.label_set as usize]);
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
