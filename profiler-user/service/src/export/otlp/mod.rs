//! OTLP profiles: one resource for each process, and one dictionary for a request.

mod attributes;
mod frame_type;
mod options;
mod request;
#[cfg(test)]
mod specification_tests;
mod tables;
#[cfg(test)]
mod tests;

pub(super) use attributes::relabel;
pub use options::{OtlpEnvironment, OtlpOptions};
pub(super) use request::encode;
