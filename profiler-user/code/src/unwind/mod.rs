//! Building unwind tables from binaries, and unwinding copies of stacks.

pub(crate) mod arm64;
mod code;
mod cold;
mod columns;
pub mod compare;
mod copy;
mod fde;
mod fiber;
mod go;
mod greenlet;
mod guess;
mod tables;
mod x86_64;

pub(crate) use cold::{cold_part, function_at};
pub use copy::{AddressSpace, StackCopy, UserRegisters, UserStack};
pub use tables::Tables;
