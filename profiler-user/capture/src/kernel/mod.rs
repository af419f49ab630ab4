//! The two live sources, and everything else that talks to BPF and perf. No other folder imports aya.

mod btf;
mod counts;
mod cpus;
pub mod doctor;
mod generated;
mod iterator;
mod jitter;
mod load;
mod mapped;
mod maps;
mod memory;
mod perf;
mod perf_fd;
mod perf_sampler;
mod pod;
mod programs;
mod ring;
mod sampler;
mod scope;
mod sideband;
mod symbol;
mod sys;
mod tables;
mod waits;

pub use generated::loaded_programs;
pub use load::{LoadOptions, load};
pub use perf::check_event;
pub use perf_sampler::{Access, PerfSampler};
pub use scope::{PidFilter, comm_pattern, matches_name};
