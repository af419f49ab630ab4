//! Where one build of PHP keeps things.

use bytemuck::{Pod, Zeroable};

use crate::runtime::Memory;
use crate::runtime::tls::ThreadLocal;

/// The settings of one binary that holds PHP.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Engine {
    /// The ELF address of `executor_globals`, or in a threaded build of `executor_globals_offset`.
    pub globals: u64,
    /// If it is not 0, the entry in the global offset table that has the true address of that variable. A program
    /// that embeds PHP may hold the only copy that is in use.
    pub globals_slot: u64,
    /// In a threaded build, the start of each thread's globals. It is all zeros in any other.
    pub thread_storage: ThreadLocal,
    /// The file offsets of the two parts of `execute_ex`, each as a start and an end.
    pub evaluator: [[u64; 2]; 2],
    /// With ELF addresses. It is all zeros unless the build has the hybrid VM.
    pub jit: super::Jit,
    pub layout: Layout,
}

impl Engine {
    #[inline(always)]
    pub fn is_threaded(&self) -> bool {
        self.thread_storage.model != 0
    }

    /// The address of a thread's `zend_executor_globals`. `None` if it is not one of PHP's threads.
    #[inline(always)]
    pub fn globals_of(&self, memory: &impl Memory, load_bias: u64, thread_pointer: u64) -> Option<u64> {
        let variable = match self.globals_slot {
            0 => load_bias.wrapping_add(self.globals),
            slot => memory.word(load_bias.wrapping_add(slot), 0),
        };
        if !self.is_threaded() {
            return Some(variable);
        }
        let storage = self.thread_storage.read(memory, load_bias, thread_pointer);
        (storage != 0).then(|| storage.wrapping_add(memory.word(variable, 0)))
    }
}

/// What one version's headers say. Threaded builds and both processors have the same.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Layout {
    pub major: u32,
    pub minor: u32,
    /// In a frame's call info: native code has made this call.
    pub top_flag: u32,
    /// In a string's type info: it outlives the request.
    pub permanent_flag: u32,
    /// Its type info without such flags.
    pub string_kind: u32,
    pub opline_bytes: u32,
    pub offsets: Offsets,
}

/// Each is named after its structure and its member.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Offsets {
    pub globals_frame: u32,
    pub globals_bailout: u32,
    pub frame_opline: u32,
    pub frame_function: u32,
    pub frame_this: u32,
    pub frame_call_info: u32,
    pub frame_previous: u32,
    pub function_name: u32,
    pub function_class: u32,
    pub function_opline_count: u32,
    pub function_oplines: u32,
    pub function_file: u32,
    pub function_first_line: u32,
    pub opline_line: u32,
    pub class_name: u32,
    pub generator_frame: u32,
    /// The generator that it yields from.
    pub generator_delegate: u32,
    /// The frame that stands for it while another yields in its place.
    pub generator_placeholder: u32,
    pub string_type: u32,
    pub string_hash: u32,
    pub string_length: u32,
    pub string_data: u32,
}
