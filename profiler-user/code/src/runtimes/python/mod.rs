//! CPython 3.10 to 3.14.

mod code;
mod dispatch;
mod layouts;
mod lines;
mod outline;
mod recognize;

pub use code::{Code, Notice};
pub use dispatch::is_dispatch;
pub use outline::Outlines;
pub use profiler_common::runtime::python::Interpreter;
pub use recognize::recognize;
