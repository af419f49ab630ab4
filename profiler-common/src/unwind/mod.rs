//! Unwinding one frame at a time. The kernel and user space run this same code over different memory.

pub mod arm64;
mod columns;
mod direct;
mod expression;
pub mod go;
pub mod guess;
mod rule;
mod site;
mod step;
mod table;
#[cfg(test)]
mod testing;
pub mod x86_64;

pub use columns::{evaluate, follow_columns};
pub use expression::{Column, Expression};
pub use rule::{Cfa, Register, Rule, Saved};
pub use site::{BinaryId, Binding, RUNTIME_SHIFT, RuntimeId, Site};
pub use step::{Cursor, Machine, Stop, Walker, unwind_frame};
pub use table::{CacheEntry, PAGE_BYTES, PageSpan, Row, Stretch, find_rule, find_stretch};

/// Those of the processor that this is built for.
pub type Registers = cfg_select! {
    any(target_arch = "aarch64", feature = "arm64") => { arm64::Registers }
    _ => { x86_64::Registers }
};

/// A deeper user stack keeps its leaf end and is marked as truncated.
pub const MAX_USER_FRAMES: usize = 8192;
