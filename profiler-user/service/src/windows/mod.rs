//! What happens while a recording runs: it is cut into slices, those are summed into windows for the store, the
//! server and collectors, and a checkpoint is kept in case of a kill.

mod builder;
mod checkpoint;
mod metrics;
mod scheduler;
mod sinks;
mod source;
mod spill;
mod status;
mod sum;
#[cfg(test)]
mod tests;

pub use builder::{TotalPlan, WindowPlan};
pub use checkpoint::{Append, Checkpoint};
pub use scheduler::Scheduler;
pub use sinks::SinkPlan;
pub use source::{SliceSource, SumKind};
