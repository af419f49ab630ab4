//! Where the members of CoreCLR's structures lie.

use bytemuck::{Pod, Zeroable};

/// The members that the step needs. Each `u32` but the version and the size is an offset.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Layout {
    /// The address of the top level of the `RangeSectionMap`.
    pub range_map: u64,
    /// The major version.
    pub version: u32,
    /// `RangeSectionFragment`.
    pub fragment_next: u32,
    pub fragment_section: u32,
    /// `RangeSection`.
    pub section_start: u32,
    pub section_end: u32,
    pub section_flags: u32,
    pub section_module: u32,
    pub section_heap: u32,
    /// `HeapList`.
    pub heap_map_base: u32,
    pub heap_map: u32,
    /// `RealCodeHeader`.
    pub header_method: u32,
    pub header_function_count: u32,
    pub header_functions: u32,
    /// `MethodDesc`. Only a dynamic one has a name.
    pub method_token: u32,
    pub method_chunk_index: u32,
    pub method_flags: u32,
    pub method_name: u32,
    /// `MethodDescChunk`.
    pub chunk_size: u32,
    pub chunk_type: u32,
    pub chunk_token: u32,
    /// `MethodTable`.
    pub type_flags: u32,
    pub type_virtuals: u32,
    pub type_module: u32,
    /// The links from a `Module` through `PEAssembly` and `PEImage` to `PEImageLayout`.
    pub module_assembly: u32,
    pub assembly_image: u32,
    pub image_layout: u32,
    pub layout_base: u32,
    pub layout_flags: u32,
}
