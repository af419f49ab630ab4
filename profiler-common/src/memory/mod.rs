//! What the BPF programs tell user space about the memory that processes make resident and give back.

mod allocation;
mod system_call;

use bytemuck::{Pod, Zeroable};

pub use self::allocation::{ALLOCATION_SLOTS, Allocations};
pub use self::system_call::{Call, Effect, Span};
use crate::countdown::Density;
use crate::record::{Header, ImageKey};

/// On each CPU, and in bytes.
pub const DENSITY: Density =
    Density { samples_a_second: 512, least_interval: 64 << 10, most_interval: 2 << 20 };

/// What has happened to the addresses of a [`MemoryRecord`].
pub mod change {
    /// A page fault has given them new pages. A sample with the same time and thread follows, as for the next two.
    pub const TOUCHED: u32 = 0;
    /// A page fault has copied a page that was shared.
    pub const COPIED: u32 = 1;
    /// A system call has made them resident.
    pub const POPULATED: u32 = 2;
    /// Their pages have moved to the destination, and those for which it is too short are gone.
    pub const MOVED: u32 = 3;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct MemoryRecord {
    pub kind: u32,
    /// One of [`change`].
    pub change: u32,
    pub time_ns: u64,
    pub image: ImageKey,
    pub pid: u32,
    pub tid: u32,
    pub addresses: Span,
    pub destination: Span,
    /// The program break. When it falls, the pages above it are gone.
    pub heap_end: u64,
    /// The kernel's count of the process's anonymous memory. It lags by what each CPU has yet to add.
    pub anonymous_bytes: u64,
}

/// What the task iterator says of a process. The header is that of a sample without frames.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ProcessRecord {
    /// As in [`MemoryRecord`].
    pub anonymous_bytes: u64,
    pub header: Header,
}
