//! Unwinding HotSpot's frames: interpreted ones, compiled ones, stubs, and those that a virtual thread has on the heap.

mod arm64;
mod blob;
mod continuation;
mod memo;
mod method;
mod processor;
mod step;
#[cfg(test)]
mod tests;
mod token;
mod vm;
mod x86_64;

pub use arm64::Arm64;
pub use blob::Blob;
pub use memo::{Epoch, MEMO_SLOTS, Memo, MemoEntry, NoMemo};
pub use method::Method;
pub use step::{Frame, Stage, Step};
pub use token::Token;
pub use vm::{CodeHeap, Continuations, Offsets, Span, Vm};
pub use x86_64::X86_64;

use crate::unwind::RuntimeId;

pub const ID: RuntimeId = RuntimeId(2);

/// The processor that this is built for.
pub type Native = cfg_select! {
    any(target_arch = "aarch64", feature = "arm64") => { Arm64 }
    _ => { X86_64 }
};
