//! Language runtimes. Each has a folder here, and a row in [`RUNTIMES`].

mod announced;
mod counted;
mod dotnet;
mod file_memory;
mod jvm;
mod perl;
mod php;
mod process_memory;
mod python;
mod ruby;
mod runtime;
mod source_file;
pub mod tls;
mod v8;
mod weave;

pub use counted::count_out_anchors;
pub use process_memory::ProcessMemory;
pub use runtime::{
    CodeRecord, Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, process_settings,
    runtime_binary, unknown_function,
};
pub use weave::{Woven, weave};

pub const RUNTIMES: &[RuntimeKind] =
    &[python::PYTHON, jvm::JVM, v8::V8, ruby::RUBY, php::PHP, perl::PERL, dotnet::DOTNET];
