//! Where one build of Ruby keeps things.

use bytemuck::{Pod, Zeroable};

use crate::runtime::tls::ThreadLocal;

/// The settings of one binary that holds Ruby.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Interpreter {
    /// `ruby_current_ec`, which points to the execution context of the thread's running fiber.
    pub context: ThreadLocal,
    /// The file offsets at which `rb_vm_exec` and its cold part start and end.
    pub evaluator: [[u64; 2]; 2],
    /// In 3.2, the ELF address of `ruby_current_vm_ptr`.
    pub vm: u64,
    /// The ELF address of the binary's code, and its size.
    pub code: [u32; 2],
    /// The ELF address of `.rodata`, and its size.
    pub constants: [u32; 2],
    /// The ELF address of `ruby_global_symbols`.
    pub symbols: u32,
    pub layout: Layout,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// 304 for 3.4.
    pub version: u32,
    pub singleton_flag: u32,
    /// Up to this one, an `ID` is its own serial number.
    pub last_operator_id: u32,
    /// The first serial number that no predefined `ID` has.
    pub first_free_serial: u32,
    /// Before 3.3, the `ID` of the variable in which a singleton class keeps its object.
    pub attached_id: u32,
    /// The size of an entry of the line table, which begins with its line.
    pub line_entry_bytes: u32,
    pub frame_bytes: u32,
    pub shape_bytes: u32,
    pub offsets: Offsets,
}

/// 0 where a version has no such member.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Offsets {
    pub context_stack: u32,
    pub context_stack_words: u32,
    pub context_frame: u32,
    pub frame_pc: u32,
    pub frame_iseq: u32,
    pub frame_environment: u32,
    pub iseq_body: u32,
    pub body_words: u32,
    pub body_instructions: u32,
    pub body_path: u32,
    pub body_label: u32,
    pub body_first_line: u32,
    pub body_line_entries: u32,
    pub body_line_count: u32,
    pub body_line_index: u32,
    pub special_variables_method: u32,
    pub method_definition: u32,
    pub method_owner: u32,
    pub definition_id: u32,
    pub string_length: u32,
    pub string_pointer: u32,
    pub string_embedded: u32,
    pub array_length: u32,
    pub array_pointer: u32,
    pub array_embedded: u32,
    pub class_path: u32,
    pub class_attached: u32,
    /// Before 3.3, a class's path and object are among its instance variables. In 3.1 this points to the structure
    /// that has their table, and in 3.2 to their array.
    pub class_variables: u32,
    pub extension_table: u32,
    pub table_entries: u32,
    pub table_bound: u32,
    pub vm_shapes: u32,
    pub shape_id: u32,
    pub shape_count: u32,
    pub shape_parent: u32,
}
