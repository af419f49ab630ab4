//! Joining the stacks in which threads wait to the lengths of those waits. [`profiler_common::wait`] says what the
//! kernel reports.

mod thread;
mod tracker;
mod waker;

#[cfg(test)]
mod tests;

pub use thread::{WaitStack, WaitedTime};
pub use tracker::Waits;
pub use waker::waker;
