//! What is kept about one running JVM.

use bytemuck::{Pod, Zeroable};
use profiler_common::runtime::jvm::Vm;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Settings {
    /// The BPF program reads only this.
    pub vm: Vm,
    /// The address of the number that the next collection will get, or 0 without its symbol.
    pub next_collection: u64,
    /// The address of the list of `StubCodeDesc`, or 0 without its symbol.
    pub stub_list: u64,
    pub offsets: NameOffsets,
}

/// Where the members lie that only names need.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct NameOffsets {
    pub block_used: u32,
    pub nmethod_method: u32,
    pub tables: TableOffsets,
    pub const_method_words: u32,
    pub const_method_flags: u32,
    pub const_method_signature: u32,
    /// In the class up to Java 14, and then in its constant pool.
    pub source_file: u32,
    pub class_pool: u32,
}

/// Of the members of an `nmethod` that say where its tables are.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct TableOffsets {
    pub scopes: u32,
    pub pcs: u32,
    /// These two are for tables inside the blob.
    pub metadata: u32,
    pub dependencies: u32,
    /// The rest are for tables in allocations of their own, from Java 25 on.
    pub immutable: u32,
    pub immutable_size: u32,
    pub mutable: u32,
    pub mutable_size: u32,
    pub relocation_size: u32,
}
