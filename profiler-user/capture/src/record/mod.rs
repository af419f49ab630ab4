//! A recording: the threads that feed the pipeline from a live source, its slices, and the account of every tick.
//!
//! ```text
//! ring, perf buffers ─► profiler-drain ──► queue ─► profiler-stacks (the pipeline) ─► Slice
//! counts ─────────────► profiler-counts ────┘            └─► profiler-name
//! ```

mod bpf;
mod drain;
mod host;
mod memory_stats;
mod perf;
mod queue;
mod read_ahead;
mod recording;
mod scope;
mod slice;
mod snapshot;
mod start;
mod stats;
#[cfg(test)]
mod tests;
mod threads;
mod wait_stats;

pub use memory_stats::MemoryStats;
pub use recording::{Recording, Stopped};
pub use scope::Scope;
pub use slice::{Slice, Slicer};
pub use stats::{Blame, Stats, reason, share};
pub use threads::OWN_THREADS;
pub use wait_stats::WaitStats;

pub use crate::pipeline::{Options, PerfEvent, SamplerKind};
