//! Whether a binary holds CPython, and where that build keeps things.

use bytemuck::cast_mut;
use object::{Object, ObjectSymbol};
use profiler_common::address::ElfAddress;
use profiler_common::runtime::python::{Interpreter, Offsets};
use profiler_common::runtime::{Memory, RuntimeBinary};

use super::layouts::LAYOUTS;
use crate::binary::{self, Binary};
use crate::runtimes::runtime::runtime_binary;

/// From this version on, `_PyRuntime` begins with `_Py_DebugOffsets`.
const FIRST_SELF_DESCRIBING: u32 = 13;
const COOKIE: u64 = u64::from_le_bytes(*b"xdebugpy");

/// A binary's data, by its own addresses and before relocation.
pub struct FileMemory<'a>(pub &'a binary::Layout, pub &'a [u8]);

impl Memory for FileMemory<'_> {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let rest = self.0.starting_at(ElfAddress(at));
        rest.and_then(|rest| rest.bytes(self.1).get(..into.len()))
            .map(|it| into.copy_from_slice(it))
            .is_some()
    }
}

#[derive(Default)]
struct Symbols {
    runtime: Option<u64>,
    version: Option<u64>,
    code_type: Option<u64>,
    is_at_least_3_10: bool,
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
        (Some(_), None) if symbols.is_at_least_3_10 => 0x030a_00f0,
        _ if symbols.code_type.is_some() => return Err("a Python older than 3.10".into()),
        _ => return Err("a Python without symbols".into()),
    };
    let runtime = runtime.unwrap_or_default();
    let [_, minor, major] = [8, 16, 24].map(|shift| (version >> shift) as u8);
    let refuse = |kind: &str| format!("{kind}Python {major}.{minor}");
    let known = LAYOUTS.iter().find(|layout| (3, layout.minor) == (major, minor.into()));
    let mut layout = *known.ok_or_else(|| refuse(""))?;
    // Structures change until the first release candidate.
    if version & 0xf0 < 0xc0 {
        return Err(refuse("an alpha or beta of "));
    }
    if describes_itself {
        if memory.word(runtime, 16) != 0 {
            return Err(refuse("free-threaded "));
        }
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
    let interpreter = is_usual.then(|| runtime_binary(elf, &Interpreter { runtime, layout })).flatten();
    interpreter.map(Some).ok_or_else(|| refuse("an unusual build of "))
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
                    b"Py_NewRef" => found.is_at_least_3_10 = true,
                    _ => {}
                }
            }
            if found.runtime.is_some() && found.is_at_least_3_10 {
                break;
            }
        }
        found
    }
}
