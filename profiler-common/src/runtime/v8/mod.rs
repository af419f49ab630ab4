//! Reading V8's frames, and the objects that they lead to.

mod code;
mod frame;
mod heap;
mod layout;
mod step;
mod subject;

pub use code::{CODE_SLOTS, Code, CodeCache, CodeSearch, Tier};
pub use frame::Frame;
pub use heap::{Heap, smi};
pub use layout::{Layout, Offsets, Types};
pub use step::{Step, Stepper};
pub use subject::{Label, Subject, SubjectKind};

use crate::unwind::RuntimeId;

pub const ID: RuntimeId = RuntimeId(3);
