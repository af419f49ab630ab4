//! Language runtimes. Each has a folder here, and a row in [`RUNTIMES`].

mod announced;
mod python;
mod runtime;
mod weave;

pub use runtime::{CodeRecord, Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, runtime_binary};
pub use weave::{Woven, weave};

pub const RUNTIMES: &[RuntimeKind] = &[python::PYTHON];
