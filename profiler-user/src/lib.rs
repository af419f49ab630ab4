//! A whole-machine CPU profiler for Linux.
//!
//! | To | Use | Feature |
//! |---|---|---|
//! | Profile the calling process | `Cpu` | `sampling` |
//! | Profile a command or a PID into files | `TracingOptions` | `sampling` |
//! | Read, compare, merge and write profiles | [`Profile`] | |
//! | Write a program's own spans | [`spall`] | |
//!
//! The default feature `cli` is the `profiler` binary, and includes `sampling`. A program that wants only the
//! library sets `default-features = false`. Warnings, such as of lost samples, go to the `log` crate.

#![warn(missing_docs)]
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, reason = "the binary is their only user"))]

mod any_format;
mod api;

#[cfg(feature = "cli")]
mod cli;

#[cfg(feature = "sampling")]
pub use api::{Cpu, TracingOptions, TracingOptionsBuilder};
pub use api::{
    Error, Format, Frame, Metadata, NumericLabel, Privilege, Profile, Sample, StacktraceKey, ValueType, spall,
};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use profiler_profiles::formats::{FlameGraphOptions, FoldOptions};

#[cfg(all(doctest, feature = "sampling"))]
#[doc = include_str!("../../docs/library.md")]
struct ManualExamples;
