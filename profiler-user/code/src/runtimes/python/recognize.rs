//! Whether a binary holds CPython, and where that build keeps things.

use std::ops::Range;

use bytemuck::cast_mut;
use object::{Object, ObjectSymbol};
use profiler_common::runtime::python::{Interpreter, Offsets};
use profiler_common::runtime::{Memory, RuntimeBinary};

use super::layouts::LAYOUTS;
use crate::binary::{self, Binary};
use crate::runtimes::counted::evaluator_parts;
use crate::runtimes::file_memory::FileMemory;
use crate::runtimes::runtime::runtime_binary;

/// From this version on, `_PyRuntime` begins with `_Py_DebugOffsets`.
const FIRST_SELF_DESCRIBING: u32 = 13;
const COOKIE: u64 = u64::from_le_bytes(*b"xdebugpy");

#[derive(Default)]
struct Symbols {
    runtime: Option<u64>,
    version: Option<u64>,
    code_type: Option<u64>,
    evaluator: Option<Range<u64>>,
    /// The minor version that added the newest function among those that are looked for.
    least_minor: u64,
}

pub fn recognize(binary: &Binary) -> Result<Option<RuntimeBinary>, String> {
    // Other binaries must cost next to nothing. The name finds old versions, for the warning.
    if binary.layout.section(".PyRuntime").is_none() && !binary.name().contains("python") {
        return Ok(None);
    }
    binary.file.read(|bytes| examine(&binary.layout, bytes)).unwrap_or(Ok(None))
}

fn examine(elf: &binary::Layout, bytes: &[u8]) -> Result<Option<RuntimeBinary>, String> {
    let (symbols, memory) = (Symbols::find(bytes), FileMemory(elf, bytes));
    let runtime = symbols.runtime.or(elf.section(".PyRuntime").map(|section| section.extent.address.0));
    let describes_itself = runtime.is_some_and(|runtime| memory.word(runtime, 0) == COOKIE);
    let version = match (runtime, symbols.version) {
        (None, _) if symbols.code_type.is_none() => return Ok(None),
        (Some(runtime), _) if describes_itself => memory.word(runtime, 8),
        (Some(_), Some(version)) => memory.word(version, 0),
        (Some(_), None) if symbols.least_minor != 0 => 0x0300_00f0 | symbols.least_minor << 16,
        _ if symbols.code_type.is_some() => return Err("a Python older than 3.8".into()),
        _ => return Err("a Python without symbols".into()),
    };
    let runtime = runtime.unwrap_or_default();
    let [_, minor, major] = [8, 16, 24].map(|shift| (version >> shift) as u8);
    let refuse = |kind: &str| format!("{kind}Python {major}.{minor}");
    let is_free_threaded = u32::from(describes_itself && memory.word(runtime, 16) != 0);
    let build = (major, minor.into(), is_free_threaded);
    let known = LAYOUTS.iter().find(|layout| (3, layout.minor, layout.is_free_threaded) == build);
    let mut layout = *known.ok_or_else(|| refuse(""))?;
    // Structures change until the first release candidate.
    if version & 0xf0 < 0xc0 {
        return Err(refuse("an alpha or beta of "));
    }
    if describes_itself {
        let offsets: &mut [u32; size_of::<Offsets>() / 4] = cast_mut(&mut layout.offsets);
        for offset in offsets.iter_mut().filter(|offset| **offset != 0) {
            *offset = memory.word(runtime, *offset) as u32;
        }
    }
    // A build with `Py_TRACE_REFS`, or a fork, has objects of other sizes.
    let code_size = symbols.code_type.map(|at| memory.word(at, layout.offsets.type_name.wrapping_add(8)));
    let is_usual = elf.arch.is_some()
        && describes_itself == (layout.minor >= FIRST_SELF_DESCRIBING)
        && code_size.map_or(describes_itself, |size| size == u64::from(layout.offsets.code_end));
    let unusual = || refuse("an unusual build of ");
    if !is_usual {
        return Err(unusual());
    }
    let mut interpreter = Interpreter { runtime, layout, evaluator: Default::default() };
    if layout.minor < 10 {
        let hot = symbols.evaluator.ok_or_else(unusual)?;
        interpreter.evaluator = evaluator_parts(elf, bytes, hot);
    }
    runtime_binary(elf, &interpreter).map(Some).ok_or_else(unusual)
}

impl Symbols {
    fn find(bytes: &[u8]) -> Self {
        let mut found = Self::default();
        let Ok(file) = object::read::elf::ElfFile64::<object::LittleEndian>::parse(bytes) else {
            return found;
        };
        for table in [file.dynamic_symbols(), file.symbols()] {
            for symbol in table.filter(|symbol| symbol.is_definition()) {
                match symbol.name_bytes().unwrap_or_default() {
                    b"_PyRuntime" => found.runtime = Some(symbol.address()),
                    b"Py_Version" => found.version = Some(symbol.address()),
                    b"PyCode_Type" => found.code_type = Some(symbol.address()),
                    b"_PyEval_EvalFrameDefault" => {
                        found.evaluator =
                            Some(symbol.address()..symbol.address().saturating_add(symbol.size()));
                    }
                    b"PyCode_NewWithPosOnlyArgs" => found.least_minor = found.least_minor.max(8),
                    b"PyCMethod_New" => found.least_minor = found.least_minor.max(9),
                    b"Py_NewRef" => found.least_minor = 10,
                    _ => {}
                }
            }
            if found.runtime.is_some() && found.least_minor != 0 {
                break;
            }
        }
        found
    }
}
