//! Reading the structures of PHP's engine, Zend.

mod function;
mod jit;
mod layout;
mod stack;
mod strings;

pub use function::{Function, NAMES, Name, Reader};
pub use jit::Jit;
pub use layout::{Engine, Layout, Offsets};
pub use stack::{Step, Walk};
pub use strings::ZendString;

use crate::unwind::RuntimeId;

pub const ID: RuntimeId = RuntimeId(5);
