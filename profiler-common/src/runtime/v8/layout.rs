//! Where one build of V8 keeps things.

use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout {
    /// The 11 of V8 11.3.
    pub major: u32,
    pub is_arm64: u32,
    /// Whether the binary's symbols name the builtins.
    pub has_builtin_symbols: u32,
    /// What a WebAssembly function puts below its frame pointer.
    pub wasm_marker: u32,
    /// How many words below the frame pointer a baseline frame has its feedback vector.
    pub feedback_slot: u32,
    /// Values of `CodeKind`. Those of the optimising compilers follow the baseline's.
    pub regexp_kind: u32,
    pub baseline_kind: u32,
    pub types: Types,
    pub offsets: Offsets,
}

/// Values of `InstanceType`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Types {
    pub bytes: u32,
    pub trusted_bytes: u32,
    pub bytecode: u32,
    pub code: u32,
    pub debug_info: u32,
    /// The object that instructions lie in: an `InstructionStream`, or before V8 11 the `Code` itself.
    pub instructions: u32,
    pub interpreter_data: u32,
    pub scope_info: u32,
    pub script: u32,
    pub shared: u32,
}

/// In bytes from an object's start. "Shared" is a `SharedFunctionInfo`, which all closures of a function share.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Offsets {
    pub closure_shared: u32,
    pub shared_name: u32,
    pub shared_script: u32,
    pub shared_literal_id: u32,
    pub bytecode_positions: u32,
    pub bytecode_start: u32,
    /// Of the first instruction, in the object that holds it.
    pub instructions_start: u32,
    /// A baseline function's bytecode, or an optimised one's deoptimisation data.
    pub code_data: u32,
    pub code_positions: u32,
    /// 0 if the instructions lie in the `Code` itself.
    pub code_start: u32,
    pub code_flags: u32,
    pub code_size: u32,
    pub deopt_literals: u32,
    /// The function, the inlined calls and the start of the exits follow it, in this order.
    pub deopt_id: u32,
    pub scope_variables: u32,
    pub script_source_url: u32,
}
