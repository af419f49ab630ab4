//! Where one build of CPython keeps things.

use bytemuck::{Pod, Zeroable};

/// The settings of one binary that holds CPython.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Interpreter {
    /// The ELF address of `_PyRuntime`.
    pub runtime: u64,
    pub layout: Layout,
    /// Before 3.10, the file offsets at which `_PyEval_EvalFrameDefault` and its cold part start and end.
    pub evaluator: [[u64; 2]; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// The 12 of 3.12.
    pub minor: u32,
    /// 1 for a build without the GIL.
    pub is_free_threaded: u32,
    /// From this value up, a frame's role says that native code called it, or that it stands for such a call.
    pub entry_role: u32,
    /// By how much a string's header is longer if it is not ASCII.
    pub wide_text_extra: u32,
    /// The bit of a string's state at which the width of its characters starts.
    pub text_width_bit: u32,
    pub offsets: Offsets,
}

/// 0 where a version has no such member.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Offsets {
    pub runtime_interpreters: u32,
    pub interpreter_next: u32,
    pub interpreter_threads: u32,
    pub thread_next: u32,
    pub thread_id: u32,
    pub thread_native_id: u32,
    pub thread_frame: u32,
    /// From 3.15 on, a thread's frames end with one that stands for no call.
    pub thread_base_frame: u32,
    /// From 3.10 to 3.12, each native call of the interpreter has a record on the native stack.
    pub thread_call: u32,
    pub call_frame: u32,
    pub call_previous: u32,
    pub frame_previous: u32,
    pub frame_code: u32,
    pub frame_position: u32,
    pub frame_role: u32,
    /// From 3.14 on, the threads of a free-threaded build each run their own copy of the instructions.
    pub frame_copy_index: u32,
    pub code_copies: u32,
    pub code_name: u32,
    pub code_file: u32,
    pub code_lines: u32,
    pub code_first_line: u32,
    /// The size of a code object. From 3.11 on, its instructions follow.
    pub code_end: u32,
    pub object_type: u32,
    pub type_name: u32,
    pub bytes_length: u32,
    pub bytes_data: u32,
    pub text_length: u32,
    pub text_state: u32,
    pub text_data: u32,
}
