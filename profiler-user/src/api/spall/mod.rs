//! Spans that a program writes about itself, as a [Spall](https://gravitymoth.com/spall/) timeline.
//!
//! ```
//! use profiler::spall::Context;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("own.spall");
//! let context = Context::create(&path)?;
//! let buffer = context.buffer();
//! buffer.name_thread("main");
//! {
//!     let _request = buffer.span("request");
//!     let _query = buffer.span_with("query", "table=users");
//! }
//! buffer.flush()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffer;
mod clock;
mod context;
#[cfg(test)]
mod tests;

pub use buffer::{Buffer, Span};
pub use clock::Clock;
pub use context::Context;
