//! Keeping track of which sampled memory is still resident.
//!
//! Each sample of a page fault stands for some bytes around its address. It counts until its own page is given back.

mod extents;
mod process;
#[cfg(test)]
mod tests;
mod tracker;

pub use tracker::{MemoryTracker, Targets};
