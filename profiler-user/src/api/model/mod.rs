//! The public profile: one sample type of the internal model, which stays hidden.

mod files;
mod profile;
mod sample;
#[cfg(test)]
mod tests;

pub use files::Format;
pub(super) use files::{check_style, write};
pub use profile::{Metadata, Profile, ValueType};
pub use sample::{Frame, NumericLabel, Sample, StacktraceKey};
