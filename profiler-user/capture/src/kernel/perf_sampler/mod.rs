//! The source that needs perf events alone. The kernel copies the stack of every sample, and the pipeline unwinds it.

mod access;
mod events;
mod filter;
mod reader;
mod sampler;
mod tasks;

pub use access::Access;
pub use events::ForbiddenProcess;
pub use sampler::PerfSampler;
