//! The windows that some collector still needs: in the spool if there is one with room, else in memory.

mod enqueue;
mod entries;
mod progress;
mod spool;

pub use entries::{Pending, Queue};
pub use spool::{SpoolFolder, SpoolSettings};
