//! Summing unwound samples, once their cgroup is known to be in scope and their generated code has names.

mod aggregator;
mod cgroups;
mod counts;
mod held;
mod jit;
mod throttling;

pub use aggregator::{AggregatedStack, Aggregator};
pub use cgroups::Cgroups;
pub use counts::KernelCounts;
pub use held::HeldSamples;
pub use jit::JitProcesses;
pub use throttling::Throttling;
