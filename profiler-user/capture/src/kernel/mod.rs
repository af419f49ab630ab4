//! Everything that talks to BPF and perf. No other folder imports aya.

mod btf;
mod cgroups;
mod clocks;
mod counts;
pub mod doctor;
mod generated;
mod jitter;
mod load;
mod mapped;
mod perf;
mod pod;
mod programs;
mod runtimes;
mod sampler;
mod scope;
mod sideband;
mod symbol;
mod sys;
mod tables;
mod tick;

pub use cgroups::{CgroupVerdicts, MAX_VERDICTS};
pub use clocks::{Clocks, TickTotals};
pub use counts::Counts;
pub use generated::loaded_programs;
pub use load::{LoadOptions, Loaded, load};
pub use runtimes::KernelRuntimes;
pub use sampler::{Batch, Sampler};
pub use scope::{PidFilter, comm_pattern};
pub use sideband::Event;
pub use symbol::SymbolPrinter;
pub use tables::KernelTables;
pub use tick::Tick;
