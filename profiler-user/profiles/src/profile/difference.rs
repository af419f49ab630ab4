//! Two profiles in one, the way `go tool pprof -diff_base` keeps them.

use anyhow::Result;

use super::{Merger, Profile, Sample};

/// The label of the base's samples, whose values are negated.
const BASE: &str = "pprof::base";

impl Profile {
    /// Its values add up to `new` less `base`, and no stack of either is lost.
    pub fn difference(mut base: Self, new: Self) -> Result<Self> {
        let values = base.samples.iter_mut().flat_map(|sample| &mut sample.values);
        values.for_each(|value| *value = value.saturating_neg());
        base.relabel(&[(BASE.into(), "true".into())], &[]);
        let mut merger = Merger::default();
        let times = (new.metadata.start_ns, new.metadata.duration_ns);
        merger.add_run(new)?;
        merger.add_run(base)?;
        let mut difference = merger.finish();
        let metadata = &mut difference.metadata;
        (metadata.start_ns, metadata.duration_ns) = times;
        metadata.notes = std::mem::take(&mut metadata.notes).only_rates();
        Ok(difference)
    }

    pub fn is_difference(&self) -> bool {
        self.label_sets.iter().flatten().any(|label| label.key == BASE)
    }

    pub fn is_base(&self, sample: &Sample) -> bool {
        self.text_label(sample, BASE).is_some()
    }

    /// The base and the new side of a difference.
    pub fn sides(&self) -> [Self; 2] {
        [true, false].map(|is_base| {
            let mut side = self.clone();
            // A side may have only one of the functions that clash.
            side.add_suffixes();
            side.retain_labelled(|labels| labels.iter().any(|label| label.key == BASE) == is_base);
            side.relabel(&[], &[BASE.into()]);
            let values = side.samples.iter_mut().flat_map(|sample| &mut sample.values).filter(|_| is_base);
            values.for_each(|value| *value = value.saturating_neg());
            side
        })
    }
}
