//! The one pipeline from samples to a profile. It needs neither a kernel nor privileges.
//!
//! ```text
//! source ─► unwind ─► waits ─► cgroups ─► generated code ─► aggregator ─► assemble ─► Profile
//!             └──────► namer (a thread) ─► names ────────────────────────────┘
//! ```

mod budget;
mod config;
mod input;
mod perf_event;
mod source;
mod stack;
mod totals;

mod aggregate;

mod memory;

mod name;

mod unwind;

mod waits;

mod stages;

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use aggregate::{AggregatedStack, Aggregator};
pub use budget::Budget;
pub use config::{Config, Limits, Options, SamplerKind};
pub use input::{
    Batch, CallChainEntry, ProcessList, Record, Sample, Sleeper, ThreadList, WaitSample, Wakeup,
};
pub use name::{Description, Names, assemble};
pub use perf_event::PerfEvent;
pub use source::{Counters, Host, KernelMaps, MappedBinary, Sampler, Sleepers};
pub use stack::{Frame, MemoryKind};
pub use stages::{Cut, CutRequest, Message, Output, Pipeline};
pub use totals::{MemoryTotals, TickTotals, WaitTotals};
