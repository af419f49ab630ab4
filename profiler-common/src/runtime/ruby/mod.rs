//! Reading CRuby's structures.

mod classes;
mod function;
pub mod jit;
mod layout;
mod objects;
mod stack;
mod step;

pub use function::{Reader, numbers, texts};
pub use layout::{Interpreter, Layout, Offsets};
pub use objects::Literal;
pub use stack::Walk;
pub use step::Step;

use super::CodeId;
use crate::unwind::RuntimeId;

pub const ID: RuntimeId = RuntimeId(4);

/// For a function that could not be read. The token of any other function is odd.
pub const UNREADABLE: CodeId = CodeId::new(ID, 2);
/// For a native frame of generated code. It is hidden, since the control frames say what runs there.
pub const GENERATED: CodeId = CodeId::new(ID, 4);
