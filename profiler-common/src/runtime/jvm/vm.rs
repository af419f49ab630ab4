//! What the step knows about one running JVM.

use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Vm {
    /// All that is reserved for the code heaps.
    pub code_cache: Span,
    pub heaps: [CodeHeap; 3],
    pub interpreter: Span,
    /// The code of `libjvm.so`.
    pub library: Span,
    /// Where a call from native code into Java returns to.
    pub call_stub_return: u64,
    /// The addresses of the counts of safepoints and of the sweeper's rounds. Each is 0 without its symbol.
    pub safepoint_count: u64,
    pub sweep_count: u64,
    pub continuations: Continuations,
    pub offsets: Offsets,
    /// Java's own number, such as 17.
    pub version: u32,
    pub log2_segment_bytes: u32,
}

impl Vm {
    /// From 9 to 22, a code blob gives its parts by address, and otherwise by their distance from it.
    #[inline(always)]
    pub fn has_blob_addresses(&self) -> bool {
        (9..=22).contains(&self.version)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Span {
    pub start: u64,
    pub bytes: u64,
}

impl Span {
    #[inline(always)]
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CodeHeap {
    pub memory: Span,
    /// It has a byte for each segment, which is a distance back towards the first segment of its block.
    pub segment_map: u64,
}

/// The addresses of variables, since the JVM sets some of them only for its first virtual thread. Each is 0 if the
/// JVM has no such variable, or no symbol for it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Continuations {
    pub return_barrier: u64,
    /// Where a continuation's first frame returns to.
    pub entry_return: u64,
    /// These five hold the offsets of the fields of `Continuation` and `StackChunk`.
    pub tail: u64,
    pub parent: u64,
    pub sp: u64,
    pub bottom: u64,
    pub stack: u64,
    pub uses_compressed_oops: u64,
    pub oop_base: u64,
    pub oop_shift: u64,
    /// The colours of a pointer whose object generational ZGC may have moved. It holds 0 under other collectors.
    pub z_bad_mask: u64,
    pub z_shift: u64,
}

/// Where members lie in HotSpot's structures, and how large some of those are.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Offsets {
    pub heap_block_size: u32,
    pub blob_name: u32,
    pub blob_header_size: u32,
    pub blob_frame_size: u32,
    pub blob_frame_complete: u32,
    pub blob_code: u32,
    pub nmethod_size: u32,
    pub nmethod_compile_id: u32,
    pub nmethod_verified_entry: u32,
    pub nmethod_deopt_handler: u32,
    pub nmethod_deopt_mh_handler: u32,
    pub nmethod_original_pc: u32,
    pub method_const: u32,
    pub const_method_size: u32,
    pub const_method_pool: u32,
    pub const_method_code_size: u32,
    pub const_method_name: u32,
    pub pool_size: u32,
    pub pool_holder: u32,
    pub class_name: u32,
    /// Of 16 bits that are chosen at random for each symbol.
    pub symbol_hash: u32,
    pub symbol_length: u32,
    pub symbol_body: u32,
    /// How far below an interpreted frame's frame pointer its bytecode pointer is.
    pub frame_bytecode: u32,
}
