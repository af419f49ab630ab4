//! What is kept about one running CoreCLR.

use bytemuck::{Pod, Zeroable};
use profiler_common::runtime::dotnet::Layout;

/// A member that the runtime does not describe is searched for in so many bytes of its structure.
pub const MAX_SEARCHED_BYTES: u32 = 2048;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Settings {
    /// The BPF program reads only this.
    pub layout: Layout,
    pub offsets: NameOffsets,
}

/// Where the members lie that only names and lines need. Those that can be 0 are unknown if they are.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct NameOffsets {
    /// `RealCodeHeader`.
    pub header_debug_info: u32,
    /// `Module`. These can be 0.
    pub module_path: u32,
    pub module_ready_to_run: u32,
    pub module_dynamic_metadata: u32,
    /// `ReadyToRunInfo`. The last leads to the buckets of its map of entry points, and can be 0.
    pub info_header: u32,
    pub info_composite: u32,
    pub info_buckets: u32,
    pub unused: u32,
}
