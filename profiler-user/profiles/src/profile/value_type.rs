//! What the values of a sample measure.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A quantity and its unit, as pprof names them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueType {
    pub name: String,
    pub unit: String,
}

/// The types whose value is what there was at one moment, like a gauge. pprof has no field that says so, so the
/// name tells. Any other value is what happened during the profile, and the values of two times add up.
const LEVELS: [&str; 2] = ["inuse_space", "inuse_objects"];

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

    pub fn off_cpu() -> Self {
        Self::new("off_cpu", "nanoseconds")
    }

    pub fn wall() -> Self {
        Self::new("wall", "nanoseconds")
    }

    pub fn alloc_space() -> Self {
        Self::new("alloc_space", "bytes")
    }

    pub fn inuse_space() -> Self {
        Self::new("inuse_space", "bytes")
    }

    /// Whether this is its name, or its `name/unit`.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.to_string() == name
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
        LEVELS.contains(&&*self.name)
    }

    /// Whether it is an amount of memory. A recording's count of samples is then that of its CPU time.
    pub fn is_bytes(&self) -> bool {
        self.unit == "bytes"
    }

    /// What a sentence calls it, as in "2 s of CPU time".
    pub fn title(&self) -> &str {
        match &*self.name {
            "cpu" => "CPU time",
            "off_cpu" => "time off the CPU",
            "wall" => "threads' time",
            name => name,
        }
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
