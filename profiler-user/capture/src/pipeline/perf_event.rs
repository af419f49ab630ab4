//! The perf events that can take the CPU clock's place, under the names that perf gives them.

use anyhow::{Result, anyhow};
use profiler_profiles::ValueType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfEvent {
    pub name: &'static str,
    /// Whether it is of `PERF_TYPE_HARDWARE`. The others are of `PERF_TYPE_SOFTWARE`.
    pub is_hardware: bool,
    /// Its number in that type.
    pub config: u32,
}

impl PerfEvent {
    pub const ALL: [Self; 8] = [
        Self::software("page-faults", 2),
        Self::software("major-faults", 6),
        Self::software("context-switches", 3),
        Self::software("cpu-migrations", 4),
        Self::hardware("cycles", 0),
        Self::hardware("instructions", 1),
        Self::hardware("cache-misses", 3),
        Self::hardware("branch-misses", 5),
    ];

    const fn software(name: &'static str, config: u32) -> Self {
        Self { name, is_hardware: false, config }
    }

    const fn hardware(name: &'static str, config: u32) -> Self {
        Self { name, is_hardware: true, config }
    }

    pub fn named(name: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|event| event.name == name);
        known.ok_or_else(|| anyhow!("the events are {}", Self::ALL.map(|event| event.name).join(", ")))
    }

    pub fn sample_type(self) -> ValueType {
        ValueType::new(self.name, "count")
    }
}
