//! Naming native frames, and making a profile of the sums and the names.

mod assemble;
mod dispatch;
mod namer;
mod names;
mod symbol_cache;

pub use assemble::{Description, assemble};
pub use namer::Namer;
pub use names::{BinaryInfo, Names};
