//! Executable files, which any user or container may have written: opening and reading them safely, and
//! finding their debug files.

pub mod broker;
pub mod copies;
mod debug;
mod debug_file;
mod debuginfod;
mod dynamic;
mod elf;
mod executable;
mod executed;
mod file;
mod foreign;
pub mod go;
mod guard;
mod handle;
mod linked;
mod locality;
mod memory;
mod open;
mod vdso;

pub use debug::DebugFinder;
pub use debug_file::{DebugFile, RawFrame};
pub use debuginfod::{Debuginfod, Settings as DebuginfodSettings};
pub use elf::{Layout, Section, Segment, hex};
pub use executable::{Binary, Identity, file_name};
pub use executed::ExecutedFiles;
pub use file::{MappedFile, Stamp};
pub use foreign::ForeignFile;
pub use handle::{Handle, read_in_proc};
pub use linked::{LinkedFiles, MissingSupplement, missing_file};
pub use locality::magic;
pub use memory::ResidentMemory;
pub use vdso::{VDSO_PATH, vdso};
