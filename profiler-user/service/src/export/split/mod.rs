//! Cuts a window into parts that fit a server's limits.
//!
//! The rows of a window are put in an order that no setting changes, and a part is a range of them. So one
//! number says how much a collector has, even to a later run with other limits.

mod parts;
mod rows;
mod size;
#[cfg(test)]
mod tests;
mod timestamps;
mod window;

pub use parts::{Limits, Part, Piece, Pieces};
pub use rows::shorten;
pub use size::distinct_columns;
pub use window::WindowParts;

/// Whether a label tells the threads of one process apart.
pub fn is_of_thread(label: &profiler_profiles::Label) -> bool {
    label.key == "thread" || label.key == "tid"
}
