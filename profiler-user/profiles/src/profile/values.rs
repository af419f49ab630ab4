//! A profile's columns of values: choosing one, scaling them, and telling time from samples.

use anyhow::{Result, bail, ensure};

use super::{Metadata, Profile, Rate, ValueType, printable};

const SECOND_NS: i64 = 1_000_000_000;

impl Metadata {
    /// The column that views show, and that stacks are weighed by. By pprof's convention it is the last, so a
    /// source puts there what it wants shown. `None` only if there are no sample types.
    pub fn default_column(&self) -> Option<usize> {
        self.sample_types.len().checked_sub(1)
    }

    /// The sample type of [`Self::default_column`].
    pub fn default_type(&self) -> Option<&ValueType> {
        Some(&self.sample_types[self.default_column()?])
    }

    /// The sample types in printable text, for the page and the index. The default is the last.
    pub fn shown_types(&self) -> Vec<ValueType> {
        let shown = |kind: &ValueType| ValueType::new(&printable(&kind.name), &printable(&kind.unit));
        self.sample_types.iter().map(shown).collect()
    }

    /// The column that counts the samples that were taken.
    pub fn count_column(&self) -> Option<usize> {
        self.sample_types.iter().position(ValueType::is_samples)
    }

    /// The column with this name, or with this `name/unit`.
    pub fn column_named(&self, name: &str) -> Option<usize> {
        self.sample_types.iter().position(|kind| kind.is_named(name))
    }

    /// The columns that say what the samples weigh, which are all but their count.
    fn weight_columns(&self) -> Vec<usize> {
        (0..self.sample_types.len()).filter(|&column| Some(column) != self.count_column()).collect()
    }

    /// Whether it counts samples or holds only time, but does not say how far apart the samples were.
    pub(super) fn lacks_period(&self) -> bool {
        let is_time = |kind: &ValueType| kind.unit_ns().is_some();
        let is_all_time = !self.sample_types.is_empty() && self.sample_types.iter().all(is_time);
        self.period_ns().is_none() && (self.count_column().is_some() || is_all_time)
    }

    /// The time between two samples, if the profile has one.
    pub fn period_ns(&self) -> Option<i64> {
        self.period.checked_mul(self.period_type.as_ref()?.unit_ns()?).filter(|&period| period > 0)
    }

    /// The rate that its period implies.
    pub fn rate(&self) -> Option<Rate> {
        Some(Rate::from_hertz(SECOND_NS as f64 / self.period_ns()? as f64))
    }

    /// Whether it sums profiles of several rates, so that a count of samples says little about time.
    pub fn has_mixed_rates(&self) -> bool {
        self.notes.rates.windows(2).any(|pair| pair[0] != pair[1])
    }

    pub fn type_names(&self) -> String {
        self.sample_types.iter().map(ValueType::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl Profile {
    /// The sum of each sample type.
    pub fn totals(&self) -> Vec<i64> {
        let mut totals = vec![0_i64; self.metadata.sample_types.len()];
        self.samples.iter().for_each(|sample| add_values(&mut totals, &sample.values));
        totals
    }

    /// The sum of one column, or 0 without one.
    pub fn total_of(&self, column: Option<usize>) -> i64 {
        self.samples.iter().map(|sample| sample.value(column)).fold(0, i64::saturating_add)
    }

    /// The sum of the default sample type.
    pub fn total(&self) -> i64 {
        self.total_of(self.metadata.default_column())
    }

    /// How many samples were taken, if it counts them or has their time and period.
    pub fn sample_count(&self) -> Option<i64> {
        let metadata = &self.metadata;
        if metadata.count_column().is_some() {
            return Some(self.total_of(metadata.count_column()));
        }
        Some(self.total().saturating_mul(metadata.default_type()?.unit_ns()?) / metadata.period_ns()?)
    }

    /// Keeps only the sample type with this name, or with this `name/unit`.
    pub fn select_sample_type(&mut self, name: &str) -> Result<()> {
        if self.metadata.column_named(name).is_none() {
            self.weigh_by_time();
        }
        let Some(column) = self.metadata.column_named(name) else {
            bail!("it has no sample type '{name}', only {}", self.metadata.type_names());
        };
        self.keep_column(column);
        Ok(())
    }

    pub fn keep_column(&mut self, column: usize) {
        self.metadata.sample_types = vec![self.metadata.sample_types.swap_remove(column)];
        self.metadata.default_sample_type = None;
        // A sample of another event has nothing in this column.
        self.samples
            .retain(|sample| sample.values[column] != 0 || sample.values.iter().all(|&value| value == 0));
        self.samples.iter_mut().for_each(|sample| sample.values = vec![sample.values[column]]);
    }

    /// Zeroes the columns that pass the test, and drops the samples that have nothing left.
    pub(super) fn clear_columns(&mut self, test: impl Fn(&ValueType) -> bool) {
        for (column, _) in self.metadata.sample_types.iter().enumerate().filter(|(_, kind)| test(kind)) {
            self.samples.iter_mut().for_each(|sample| sample.values[column] = 0);
        }
        self.samples.retain(|sample| sample.values.iter().any(|&value| value != 0));
        self.compact();
    }

    /// Takes those columns away as well.
    pub fn remove_columns(&mut self, test: impl Fn(&ValueType) -> bool) {
        self.clear_columns(&test);
        while let Some(column) = self.metadata.sample_types.iter().position(&test) {
            self.metadata.sample_types.remove(column);
            self.samples.iter_mut().for_each(|sample| _ = sample.values.remove(column));
        }
    }

    /// Multiplies every value. What rounding takes from one sample goes to the next, so totals stay true.
    pub fn scale(&mut self, ratio: f64) -> Result<()> {
        if ratio == 1.0 { Ok(()) } else { self.scale_each(&vec![ratio; self.metadata.sample_types.len()]) }
    }

    /// The same with a ratio for each sample type.
    pub fn scale_each(&mut self, ratios: &[f64]) -> Result<()> {
        let mut roundings = vec![Rounding::default(); ratios.len()];
        for sample in &mut self.samples {
            for ((value, rounding), ratio) in sample.values.iter_mut().zip(&mut roundings).zip(ratios) {
                *value = rounding.next(*value as f64 * ratio)?;
            }
        }
        self.samples.retain(|sample| sample.values.iter().any(|&value| value != 0));
        Ok(())
    }

    /// Takes the samples of a profile that has no period to be this many a second of CPU time.
    pub fn assume_frequency(&mut self, hertz: u32) {
        let metadata = &mut self.metadata;
        if !metadata.lacks_period() {
            return;
        }
        (metadata.period_type, metadata.period) =
            (Some(ValueType::cpu()), SECOND_NS / i64::from(hertz.max(1)));
        // A weight that is not time, such as cycles, gives way to time.
        if let (Some(counts), &[weight]) = (metadata.count_column(), &metadata.weight_columns()[..])
            && metadata.sample_types[weight].unit_ns().is_none()
        {
            self.keep_column(counts);
        }
        self.weigh_by_time();
    }

    /// Gives a profile of samples or of time both columns, as a recording has them, if its period allows.
    pub fn weigh_by_time(&mut self) {
        let metadata = &mut self.metadata;
        let (period, counts) = (metadata.period_ns(), metadata.count_column());
        // The kind of time, the column that it comes from, and the nanoseconds in one unit of that column.
        let (kind, source, unit_ns) = match (&metadata.weight_columns()[..], &metadata.period_type) {
            (&[time], _) if counts.is_some() || period.is_some() => {
                (&metadata.sample_types[time], Some(time), metadata.sample_types[time].unit_ns())
            }
            ([], Some(kind)) if counts.is_some() => (kind, counts, period),
            _ => return,
        };
        let Some(unit_ns) = unit_ns else { return };
        let time = ValueType::new(&kind.name, "nanoseconds");
        if let Some(period) = period {
            (metadata.period_type, metadata.period) = (Some(time.clone()), period);
        }
        if metadata.sample_types.len() == 1 {
            // Being the only one, it was no choice.
            metadata.default_sample_type = None;
        }
        let types = vec![ValueType::samples(), time];
        if std::mem::replace(&mut metadata.sample_types, types) == metadata.sample_types {
            return;
        }
        let mut rounding = Rounding::default();
        for sample in &mut self.samples {
            let time = sample.value(source).saturating_mul(unit_ns);
            let count = match (counts, period) {
                (None, Some(period)) => rounding.next(time as f64 / period as f64).unwrap_or(0),
                _ => sample.value(counts),
            };
            sample.values = vec![count, time];
        }
    }
}

/// Adds each value to the sum of its column.
pub fn add_values(sums: &mut [i64], values: &[i64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = sum.saturating_add(*value);
    }
}

/// Rounds a series so that its sum is the rounded sum.
#[derive(Clone, Copy, Default)]
pub struct Rounding {
    owed: f64,
}

impl Rounding {
    pub fn next(&mut self, exact: f64) -> Result<i64> {
        ensure!(exact.abs() < i64::MAX as f64, "a value is beyond 64 bits");
        let rounded = if exact.fract() == 0.0 { exact } else { (exact + self.owed).round() };
        self.owed += exact - rounded;
        Ok(rounded as i64)
    }
}

#[cfg(test)]
mod tests {
    use crate::formats::{Format, read_pprof};
    use crate::profile::examples::{PERIOD, recording};

    #[test]
    fn scaling_keeps_the_total_although_no_count_divides() {
        let mut profile = recording(&[("a", "f", 1); 100]);
        profile.scale(0.25).unwrap();
        assert_eq!(profile.totals(), [25, 25 * PERIOD]);
        assert!(profile.scale(1e18).unwrap_err().to_string().contains("64 bits"));
    }

    #[test]
    fn either_column_and_the_period_give_the_other() {
        let whole = recording(&[("a", "f", 3), ("a", "g", 4)]);
        for name in ["samples", "cpu/nanoseconds"] {
            let mut profile = whole.clone();
            profile.select_sample_type(name).unwrap();
            assert_eq!(profile.metadata.sample_types.len(), 1);
            let mut without_period = profile.clone();
            profile.weigh_by_time();
            assert_eq!(profile, whole);

            without_period.metadata.period = 0;
            without_period.assume_frequency(100);
            assert_eq!(without_period, whole);
        }
    }

    #[test]
    fn every_view_finds_its_columns_among_others() {
        let usual = recording(&[("a", "main;f", 3), ("b", "main;g", 4)]);
        let mut wider = usual.clone();
        wider.metadata.sample_types.insert(0, crate::profile::ValueType::wall());
        wider.metadata.default_sample_type = Some("wall".into());
        wider.samples.iter_mut().for_each(|sample| sample.values.insert(0, 99));
        assert_eq!((wider.total(), wider.sample_count()), (7 * PERIOD, Some(7)));
        assert_eq!(wider.hottest_functions(9), usual.hottest_functions(9));
        assert_eq!(wider.totals_by_label("comm"), usual.totals_by_label("comm"));
        let written = |format: Format, profile| {
            let mut bytes = Vec::new();
            format.write(profile, &mut bytes).unwrap();
            bytes
        };
        for format in [Format::Folded, Format::Dtrace, Format::Svg] {
            assert!(written(format, &wider) == written(format, &usual), "{format:?}");
        }
        // The page holds every column, after each row's node and label set.
        let page = String::from_utf8(written(Format::Html, &wider)).unwrap();
        assert!(page.contains(&format!(r#""rows":[3,0,99,3,{},"#, 3 * PERIOD)));
        assert!(page.contains(r#""count_column":1,"#));
        assert_eq!(read_pprof(&written(Format::Pprof, &wider)).unwrap().metadata, wider.metadata);
    }

    #[test]
    fn an_unknown_sample_type_lists_the_known() {
        let refusal = recording(&[]).select_sample_type("wall").unwrap_err().to_string();
        assert_eq!(refusal, "it has no sample type 'wall', only samples/count, cpu/nanoseconds");
    }
}
