//! OTLP profiles: one resource for each process, and one dictionary for a request.

mod attributes;
mod options;
mod request;
mod tables;
#[cfg(test)]
mod tests;

pub(super) use attributes::relabel;
pub use options::{OtlpEnvironment, OtlpOptions};
pub(super) use request::encode;
