//! Everything that talks to BPF and perf. No other folder imports aya.

mod btf;
mod cgroups;
mod clocks;
mod counts;
pub mod doctor;
mod generated;
mod load;
mod loader;
mod mapped;
mod pace;
mod perf;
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
pub use load::{Loaded, Plan, load};
pub use runtimes::KernelRuntimes;
pub use sampler::{Batch, Sampler};
pub use scope::{Marks, comm_pattern};
pub use sideband::Event;
pub use symbol::SymbolPrinter;
pub use tables::KernelTables;
pub use tick::Tick;
