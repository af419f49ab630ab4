//! What tells a runtime's threads apart.

use bytemuck::{Pod, Zeroable};

/// The thread whose frames are wanted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Thread {
    /// The thread pointer, which says where its thread-local storage is.
    pub pointer: u64,
    /// Its id in its own PID namespace. It may be left 0 if `pointer` is sure to be current.
    pub id: u64,
}
