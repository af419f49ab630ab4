//! Processes and what they have mapped, followed over time.

mod cgroup;
pub mod jit_owner;
mod mapping;
mod moved;
mod open;
pub mod procfs;
mod tracker;

pub use cgroup::{CgroupChoice, Hierarchy, Identity, load_between, read_load};
pub use mapping::{Backing, FileName, Listing, Mapping, is_shared_memory, without_deleted_mark};
pub use moved::{moved_code_offset, next_file};
pub use open::{Opened, ProcessView, generation};
pub use tracker::{Change, Process, Processes};
