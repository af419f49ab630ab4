//! Where each version keeps what its `v8dbg_` constants do not tell.

use profiler_common::runtime::v8::Offsets;

pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub feedback_slot: u32,
    pub regexp_kind: u32,
    pub offsets: Offsets,
}

const V10: Offsets = Offsets {
    closure_shared: 24,
    shared_name: 16,
    shared_script: 32,
    shared_literal_id: 52,
    bytecode_positions: 32,
    bytecode_start: 56,
    // Every build states it.
    instructions_start: 0,
    code_data: 16,
    code_positions: 24,
    code_start: 0,
    code_flags: 48,
    code_size: 40,
    deopt_literals: 32,
    deopt_id: 56,
    scope_variables: 32,
    script_source_url: 104,
};

const V11: Offsets =
    Offsets { bytecode_start: 54, code_start: 40, code_size: 56, script_source_url: 112, ..V10 };

const V12: Offsets = Offsets {
    closure_shared: 32,
    bytecode_positions: 24,
    bytecode_start: 64,
    code_data: 8,
    code_positions: 16,
    code_size: 52,
    ..V11
};

const V13: Offsets = Offsets {
    shared_name: 24,
    shared_script: 40,
    shared_literal_id: 60,
    code_flags: 52,
    code_size: 56,
    deopt_literals: 40,
    deopt_id: 64,
    scope_variables: 48,
    ..V12
};

/// Those of Node 18, 20, 22, 24, 25 and 26.
pub const VERSIONS: [Version; 6] = [
    Version { major: 10, minor: 2, feedback_slot: 5, regexp_kind: 3, offsets: V10 },
    Version { major: 11, minor: 3, feedback_slot: 5, regexp_kind: 3, offsets: V11 },
    Version { major: 12, minor: 4, feedback_slot: 6, regexp_kind: 3, offsets: V12 },
    Version { major: 13, minor: 6, feedback_slot: 6, regexp_kind: 3, offsets: V13 },
    Version { major: 14, minor: 1, feedback_slot: 6, regexp_kind: 3, offsets: V13 },
    Version { major: 14, minor: 6, feedback_slot: 6, regexp_kind: 4, offsets: V13 },
];
