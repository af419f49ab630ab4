//! Reading Perl's structures.

mod layout;
mod names;
mod stack;

pub use layout::{Interpreter, Layout};
pub use names::{FILE, FIRST_LINE, HAS_PACKAGE, KIND, NAME, PACKAGE, Reader, UNREADABLE};
pub use stack::{AT_FIRST_LINE, Kind, Step, Walk};

use crate::unwind::RuntimeId;

pub const ID: RuntimeId = RuntimeId(6);
