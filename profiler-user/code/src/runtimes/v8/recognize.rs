//! Whether a binary holds V8, and where that build keeps things.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use profiler_common::runtime::v8::{Layout, Offsets, Types};
use profiler_common::runtime::{Memory, RuntimeBinary};
use profiler_support::arch::Arch;

use super::bytecode_sizes::{self, SizeTables};
use super::layouts::VERSIONS;
use crate::binary::{self, Binary};
use crate::runtimes::file_memory::FileMemory;
use crate::runtimes::runtime::runtime_binary;

/// V8 alone has more code than this, so smaller binaries cost nothing.
const MIN_CODE_BYTES: u64 = 8 << 20;
const CONSTANT_PREFIX: &str = "v8dbg_";
const VERSION_PREFIX: &str = "_ZN2v88internal7Version6";

/// The settings of one binary that holds V8.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Build {
    pub layout: Layout,
    /// Its key in the [`SizeTables`].
    pub size_table: u32,
}

/// The numbers that V8 exports for debuggers, without their prefixes.
type Constants<'a> = HashMap<&'a str, u32>;

pub fn recognize(binary: &Binary, sizes: &mut SizeTables) -> Result<Option<RuntimeBinary>, String> {
    if binary.layout.code().map(|segment| segment.size).sum::<u64>() < MIN_CODE_BYTES {
        return Ok(None);
    }
    binary.file.read(|bytes| examine(&binary.layout, bytes, sizes)).unwrap_or(Ok(None))
}

fn examine(
    elf: &binary::Layout,
    bytes: &[u8],
    sizes: &mut SizeTables,
) -> Result<Option<RuntimeBinary>, String> {
    let Ok(file) = ElfFile64::<LittleEndian>::parse(bytes) else { return Ok(None) };
    let memory = FileMemory(elf, bytes);
    let constants = constants(&file, &memory);
    let (Some(major), Some(minor)) = (constants.get("major_E"), constants.get("minor_E")) else {
        return Ok(None);
    };
    let refuse = |kind: &str| format!("{kind}V8 {major}.{minor}");
    let known = VERSIONS.iter().find(|known| (known.major, known.minor) == (*major, *minor));
    let version = known.ok_or_else(|| refuse(""))?;
    if constants.get("TaggedSize") == Some(&4) {
        return Err(refuse("a build with compressed pointers of "));
    }
    let mut build = || {
        let layout = Layout {
            major: version.major,
            is_arm64: (elf.arch? == Arch::Arm64).into(),
            has_builtin_symbols: elf.section(".symtab").is_some().into(),
            // A build without WebAssembly has none, and no marker is odd.
            wasm_marker: constants.get("frametype_WasmFrame").map_or(1, |kind| kind.wrapping_mul(2)),
            feedback_slot: version.feedback_slot,
            regexp_kind: version.regexp_kind,
            baseline_kind: *constants.get("CodeKindBaseline")?,
            types: types(&constants)?,
            offsets: offsets(&constants, version.offsets)?,
        };
        let size_table = sizes.add(bytecode_sizes::find(&file, &memory).unwrap_or_default());
        runtime_binary(elf, &Build { layout, size_table })
    };
    build().map(Some).ok_or_else(|| refuse("an unusual build of "))
}

fn constants<'a>(file: &ElfFile64<'a, LittleEndian>, memory: &FileMemory) -> Constants<'a> {
    let mut constants = Constants::default();
    for symbol in file.dynamic_symbols().filter(|symbol| symbol.size() == 4 && symbol.is_definition()) {
        let name = symbol.name().unwrap_or_default();
        if let Some(name) = name.strip_prefix(CONSTANT_PREFIX).or(name.strip_prefix(VERSION_PREFIX)) {
            // One that is 0 is not in the file.
            let mut value = [0; 4];
            memory.read(symbol.address(), &mut value);
            constants.insert(name, u32::from_le_bytes(value));
        }
    }
    constants
}

fn types(constants: &Constants) -> Option<Types> {
    let get = |name: &str| constants.get(format!("type_{name}_TYPE").as_str()).copied();
    let code = get("Code__CODE")?;
    let bytes = get("ByteArray__BYTE_ARRAY")?;
    Some(Types {
        bytes,
        trusted_bytes: get("TrustedByteArray__TRUSTED_BYTE_ARRAY").unwrap_or(bytes),
        bytecode: get("BytecodeArray__BYTECODE_ARRAY")?,
        code,
        debug_info: get("DebugInfo__DEBUG_INFO")?,
        instructions: get("InstructionStream__INSTRUCTION_STREAM").unwrap_or(code),
        interpreter_data: get("InterpreterData__INTERPRETER_DATA")?,
        scope_info: get("ScopeInfo__SCOPE_INFO")?,
        script: get("Script__SCRIPT")?,
        shared: get("SharedFunctionInfo__SHARED_FUNCTION_INFO")?,
    })
}

/// `None` if the build contradicts the table.
fn offsets(constants: &Constants, mut offsets: Offsets) -> Option<Offsets> {
    // The header is padded as the processor likes its code.
    let starts = ["InstructionStream", "Code"].map(|of| format!("class_{of}__instruction_start__uintptr_t"));
    offsets.instructions_start = *starts.iter().find_map(|name| constants.get(name.as_str()))?;
    let stated = [
        ("class_JSFunction__shared__SharedFunctionInfo", offsets.closure_shared),
        ("class_SharedFunctionInfo__flags__int", offsets.shared_literal_id - 4),
        ("class_BytecodeArray__data__uintptr_t", offsets.bytecode_start),
        ("class_Code__flags__uint32_t", offsets.code_flags),
        ("class_Code__instruction_size__int", offsets.code_size),
    ];
    stated.iter().all(|(name, offset)| constants.get(name).is_none_or(|own| own == offset)).then_some(offsets)
}
