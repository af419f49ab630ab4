//! Reading CPython's structures.

mod layout;
mod objects;
mod stack;
mod threads;

pub use layout::{Interpreter, Layout, Offsets};
pub use objects::{Contents, FIRST_LINE, PARTS, Part, Reader};
pub use stack::{Step, Walk};
pub use threads::{ThreadSearch, ids_of};

use crate::unwind::RuntimeId;

pub const ID: RuntimeId = RuntimeId(1);
