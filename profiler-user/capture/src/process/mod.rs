//! Processes and what they have mapped, followed over time.

#[cfg(feature = "bpf")]
mod cgroup;
mod mapping;
mod moved;
mod open;
pub mod procfs;
mod tracker;

#[cfg(feature = "bpf")]
pub use cgroup::{CgroupChoice, CgroupCounters, Hierarchy, Identity};
pub use mapping::{FileName, Mapping, Source, Space};
pub use moved::{moved_code_offset, next_file};
pub use open::{Viewpoint, generation};
pub use tracker::{Change, Process, Processes};
