//! pprof: a gzipped `perftools.profiles.Profile` message.

mod messages;
mod read;
mod receive;
mod tables;
#[cfg(test)]
mod tests;
mod wire;
mod write;

pub(super) use read::{is_pprof, read};
pub use receive::MAX_PPROF_BYTES;
pub use write::PprofWriter;
pub(super) use write::write;
