//! Unwinding CoreCLR's frames: those of the JIT compiler's code, of ReadyToRun code, and of the stubs between them.

mod arm64;
mod fingerprint;
mod image;
mod known;
mod layout;
mod method;
mod nibble_map;
mod processor;
mod section;
mod step;
#[cfg(test)]
mod tests;
mod token;
mod x86_64;

pub use arm64::Arm64;
pub use fingerprint::MAX_NAME_BYTES;
pub use image::Image;
pub use known::{KNOWN_FRAME_SLOTS, KnownFrame};
pub use layout::Layout;
pub use method::Method;
pub use processor::Processor;
pub use section::{RangeMap, Section};
pub use step::{Code, Frame, Outcome};
pub use token::Token;
pub use x86_64::X86_64;

use crate::unwind::RuntimeId;

pub const ID: RuntimeId = RuntimeId(7);

/// The processor that this is built for.
pub type Native = cfg_select! {
    any(target_arch = "aarch64", feature = "arm64") => { Arm64 }
    _ => { X86_64 }
};
