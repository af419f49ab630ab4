//! Names for addresses: in binaries, in the kernel and in generated code.

mod dwarf;
mod file;
mod jit;
mod kernel;
mod listed;
mod memory;
mod native;
mod plt;
mod saved;
mod table;
mod twins;

#[cfg(test)]
mod tests;

pub use file::SourceFrame;
pub use jit::{JitName, JitOwner, JitSymbols};
pub use kernel::{GeneratedCode, KernelFrame, KernelSymbols, kernel_build_id, symbol_address};
pub use listed::listed_names;
pub use memory::{MemoryRequest, SHARE_OF_LIMIT};
pub use native::{Naming, NativeSymbols};
pub use saved::{add_names, elf_address, is_unnamed, placeholder, unnamed_build_ids};
