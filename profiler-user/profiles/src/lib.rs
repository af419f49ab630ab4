//! Finished profiles: their model, what can be computed from them, and their file formats.

pub mod formats;
mod profile;

pub use profile::*;
