//! A profile's columns of values: choosing one, scaling them, and telling time from samples.

use std::fmt;

use anyhow::{Result, bail, ensure};

use super::{Metadata, Profile, ValueType};

const SECOND_NS: i64 = 1_000_000_000;

impl ValueType {
    pub fn new(name: &str, unit: &str) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }

    pub fn samples() -> Self {
        Self::new("samples", "count")
    }

    pub fn cpu() -> Self {
        Self::new("cpu", "nanoseconds")
    }

    pub fn is_samples(&self) -> bool {
        matches!(&*self.name, "samples" | "sample") && self.unit == "count"
    }

    /// The length of its unit, if that is one of time.
    pub fn unit_ns(&self) -> Option<i64> {
        match self.unit.trim_end_matches('s') {
            "nanosecond" | "n" => Some(1),
            "microsecond" | "u" => Some(1_000),
            "millisecond" | "m" => Some(1_000_000),
            "second" => Some(SECOND_NS),
            _ => None,
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.name, self.unit)
    }
}

impl Metadata {
    /// The time between two samples, if the profile has one.
    pub fn period_ns(&self) -> Option<i64> {
        self.period.checked_mul(self.period_type.as_ref()?.unit_ns()?).filter(|&period| period > 0)
    }

    /// Samples a second, as a recording notes it.
    pub fn rate(&self) -> Option<String> {
        let hertz = SECOND_NS as f64 / self.period_ns()? as f64;
        Some(if hertz < 1.0 { format!("{hertz:.3} Hz") } else { format!("{hertz:.0} Hz") })
    }

    /// Whether it sums profiles of several rates, so that a count of samples says little about time.
    pub fn has_mixed_rates(&self) -> bool {
        let mut rates = self.notes("rate");
        rates.next().is_some_and(|first| rates.any(|rate| rate != first))
    }

    pub fn type_names(&self) -> String {
        self.sample_types.iter().map(ValueType::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl Profile {
    /// The sum of each sample type.
    pub fn totals(&self) -> Vec<i64> {
        let mut totals = vec![0_i64; self.metadata.sample_types.len()];
        for sample in &self.samples {
            totals.iter_mut().zip(&sample.values).for_each(|(sum, value)| *sum = sum.saturating_add(*value));
        }
        totals
    }

    /// How many samples were taken, if it counts them or has their time and period.
    pub fn sample_count(&self) -> Option<i64> {
        let (kind, total) = (self.metadata.sample_types.first()?, *self.totals().first()?);
        if kind.is_samples() {
            return Some(total);
        }
        Some(total.saturating_mul(kind.unit_ns()?) / self.metadata.period_ns()?)
    }

    /// Keeps only the sample type with this name, or with this `name/unit`.
    pub fn select_sample_type(&mut self, name: &str) -> Result<()> {
        let find = |profile: &Self| {
            profile
                .metadata
                .sample_types
                .iter()
                .position(|kind| kind.name == name || kind.to_string() == name)
        };
        if find(self).is_none() {
            self.weigh_by_time();
        }
        let Some(column) = find(self) else {
            bail!("it has no sample type '{name}', only {}", self.metadata.type_names());
        };
        self.metadata.sample_types = vec![self.metadata.sample_types.swap_remove(column)];
        self.samples.iter_mut().for_each(|sample| sample.values = vec![sample.values[column]]);
        Ok(())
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
        let is_sampled = |kind: &ValueType| kind.is_samples() || kind.unit_ns().is_some();
        if metadata.period_ns().is_some() || !metadata.sample_types.first().is_some_and(is_sampled) {
            return;
        }
        (metadata.period_type, metadata.period) =
            (Some(ValueType::cpu()), SECOND_NS / i64::from(hertz.max(1)));
        // Cycles, say, give way to time.
        if matches!(&metadata.sample_types[..], [first, last] if first.is_samples() && last.unit_ns().is_none())
        {
            metadata.sample_types.pop();
            self.samples.iter_mut().for_each(|sample| sample.values.truncate(1));
        }
        self.weigh_by_time();
    }

    /// Gives a profile of samples or of time both columns, as a recording has them, if its period allows.
    pub fn weigh_by_time(&mut self) {
        let metadata = &mut self.metadata;
        let period = metadata.period_ns();
        let in_ns = |kind: &ValueType| Some((ValueType::new(&kind.name, "nanoseconds"), kind.unit_ns()?));
        let (has_counts, time) = match (&metadata.sample_types[..], period) {
            ([counts, time], _) if counts.is_samples() => (true, in_ns(time)),
            ([counts], Some(period)) if counts.is_samples() => {
                (true, metadata.period_type.as_ref().and_then(in_ns).map(|(kind, _)| (kind, period)))
            }
            ([time], Some(_)) => (false, in_ns(time)),
            _ => return,
        };
        let Some((time, factor)) = time else { return };
        if let Some(period) = period {
            (metadata.period_type, metadata.period) = (Some(time.clone()), period);
        }
        let types = vec![ValueType::samples(), time];
        if std::mem::replace(&mut metadata.sample_types, types) == metadata.sample_types {
            return;
        }
        let mut rounding = Rounding::default();
        for sample in &mut self.samples {
            let time = sample.values.last().map_or(0, |value| value.saturating_mul(factor));
            let count = match period {
                Some(period) if !has_counts => rounding.next(time as f64 / period as f64).unwrap_or(0),
                _ => sample.values[0],
            };
            sample.values = vec![count, time];
        }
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
    fn an_unknown_sample_type_lists_the_known() {
        let refusal = recording(&[]).select_sample_type("wall").unwrap_err().to_string();
        assert_eq!(refusal, "it has no sample type 'wall', only samples/count, cpu/nanoseconds");
    }
}
