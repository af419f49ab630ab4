//! What the values of a sample measure.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// A quantity and its unit, as pprof names them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueType {
    pub name: String,
    pub unit: String,
}

#[derive(PartialEq)]
enum OverTime {
    /// The value is what happened during the profile, so the values of two times add up.
    Sum,
    /// The value is what there was at one moment, like a gauge. A sum over time would mean nothing.
    Level,
}

/// Makes a constructor of each row, and a table of all rows.
macro_rules! well_known {
    ($($name:ident, $unit:literal, $over_time:ident, $title:literal;)*) => {
        const WELL_KNOWN: &[(&str, OverTime, &str)] = &[$((stringify!($name), OverTime::$over_time, $title)),*];

        impl ValueType {
            $(pub fn $name() -> Self {
                Self::new(stringify!($name), $unit)
            })*
        }
    };
}

// pprof has no field that says whether a type is a level, so its name tells. A type without a row is summed.
well_known! {
    // Name, unit, behaviour over time, and title in a sentence.
    samples, "count", Sum, "samples";
    cpu, "nanoseconds", Sum, "CPU time";
    wall, "nanoseconds", Sum, "wall";
    inuse_space, "bytes", Level, "inuse_space";
    inuse_objects, "count", Level, "inuse_objects";
}

impl ValueType {
    pub fn new(name: &str, unit: &str) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }

    /// Whether it counts the samples that were taken.
    pub fn is_samples(&self) -> bool {
        matches!(&*self.name, "samples" | "sample") && self.unit == "count"
    }

    /// Whether it is CPU time, in any unit.
    pub fn is_cpu(&self) -> bool {
        self.name == "cpu"
    }

    /// Whether it is a level, such as the memory in use, which must not be summed over time.
    pub fn is_level(&self) -> bool {
        WELL_KNOWN.iter().any(|(name, over_time, _)| *name == self.name && *over_time == OverTime::Level)
    }

    pub fn check_sums_over_time(&self) -> Result<()> {
        ensure!(
            !self.is_level(),
            "{} is a level, which cannot be summed over time; choose one window, or another --sample-type",
            self.name
        );
        Ok(())
    }

    /// What a sentence calls it, as in "2 s of CPU time".
    pub fn title(&self) -> &str {
        WELL_KNOWN.iter().find(|(name, ..)| *name == self.name).map_or(&self.name, |(.., title)| title)
    }

    /// The length of its unit, if that is one of time.
    pub fn unit_ns(&self) -> Option<i64> {
        match self.unit.trim_end_matches('s') {
            "nanosecond" | "n" => Some(1),
            "microsecond" | "u" => Some(1_000),
            "millisecond" | "m" => Some(1_000_000),
            "second" => Some(1_000_000_000),
            _ => None,
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.name, self.unit)
    }
}
