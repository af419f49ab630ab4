//! Reading CPython's structures.

mod layout;
mod objects;
mod stack;

pub use layout::{Interpreter, Layout, Offsets};
pub use objects::{CodeObject, Contents, PARTS, Part, Reader};
pub use stack::{Step, Thread, ThreadSearch, Walk};

use crate::unwind::RuntimeId;

pub const ID: RuntimeId = RuntimeId(1);
