//! Folded stacks: one `comm;root;…;leaf count` a line.

mod read;
mod write;

pub(super) use read::{fits, read};
pub(super) use write::write;
