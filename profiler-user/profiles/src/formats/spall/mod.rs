//! Spall: a timeline of nested spans, with one lane for each thread.

mod layout;
mod read;
mod sums;
#[cfg(test)]
mod tests;
mod write;

pub use layout::{Buffer, Named, is_spall, stream_header};
pub use read::read;
pub(super) use sums::MAX_PATHS;
pub use write::write;
