//! Whether a binary holds Ruby, and where that build keeps things.

use std::ffi::CStr;
use std::ops::Range;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use profiler_common::runtime::ruby::{Interpreter, Layout};
use profiler_common::runtime::{Memory, RuntimeBinary, member};

use super::evaluator;
use super::layouts::LAYOUTS;
use crate::binary::{self, Binary};
use crate::runtimes::counted::evaluator_parts;
use crate::runtimes::file_memory::FileMemory;
use crate::runtimes::runtime::runtime_binary;
use crate::runtimes::tls;

/// Every Ruby since 2.1 exports it, and the first thing that it reads is the execution context.
const PROFILING_FUNCTION: &str = "rb_profile_frames";

pub fn recognize(binary: &Binary) -> Result<Option<RuntimeBinary>, String> {
    let Some(exports) = binary.layout.section(".dynstr") else { return Ok(None) };
    let examine = |bytes: &[u8]| {
        // Other binaries must cost next to nothing.
        memchr::memmem::find(exports.extent.bytes(bytes), PROFILING_FUNCTION.as_bytes())?;
        examine(&binary.layout, bytes).transpose()
    };
    binary.file.read(examine).flatten().transpose()
}

fn examine(elf: &binary::Layout, bytes: &[u8]) -> Result<Option<RuntimeBinary>, String> {
    let Ok(file) = ElfFile64::<LittleEndian>::parse(bytes) else { return Ok(None) };
    let (build, memory) = (Build { elf, bytes, file }, FileMemory(elf, bytes));
    let Some(version) = build.symbol("ruby_version") else { return Ok(None) };
    let text: [u8; 16] = member(&memory, version.start, 0);
    let version = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    let refuse = |kind: &str| format!("{kind}Ruby {}", version.escape_debug());
    let layout = layout_of(&version).ok_or_else(|| refuse(""))?;
    // Structures change until the release.
    if build.symbol("ruby_patchlevel").is_some_and(|level| (memory.word(level.start, 0) as i32) < 0) {
        return Err(refuse("a preview of "));
    }
    let settings = build.interpreter(layout).and_then(|interpreter| runtime_binary(elf, &interpreter));
    settings.map(Some).ok_or_else(|| refuse("an unusual build of "))
}

pub fn layout_of(version: &str) -> Option<Layout> {
    let is_series = |layout: &&Layout| {
        version.starts_with(&format!("{}.{}.", layout.version / 100, layout.version % 100))
    };
    LAYOUTS.iter().find(is_series).copied()
}

struct Build<'a> {
    elf: &'a binary::Layout,
    bytes: &'a [u8],
    file: ElfFile64<'a, LittleEndian>,
}

impl Build<'_> {
    fn symbol(&self, name: &str) -> Option<Range<u64>> {
        let mut symbols = self.file.dynamic_symbols().chain(self.file.symbols());
        let symbol = symbols.find(|symbol| symbol.is_definition() && symbol.name() == Ok(name))?;
        Some(symbol.address()..symbol.address().saturating_add(symbol.size()))
    }

    fn interpreter(&self, layout: Layout) -> Option<Interpreter> {
        let Self { elf, bytes, .. } = *self;
        let context = tls::by_symbol(elf, bytes, "ruby_current_ec")
            .or_else(|| tls::first_read_by(elf, bytes, PROFILING_FUNCTION))?;
        let evaluator = self.symbol("rb_vm_exec").or_else(|| {
            evaluator::called_by_both(
                elf,
                bytes,
                [self.symbol("rb_iseq_eval")?, self.symbol("rb_iseq_eval_main")?],
            )
        })?;
        let symbols =
            self.symbol("ruby_global_symbols").map(|it| it.start).or_else(|| self.symbol_table(&layout))?;
        let vm = if layout.offsets.vm_shapes == 0 { 0 } else { self.symbol("ruby_current_vm_ptr")?.start };
        let code = elf
            .code()
            .find(|segment| (segment.address.0..segment.addresses().end.0).contains(&evaluator.start))?;
        let constants = elf.section(".rodata")?.extent;
        let mut interpreter = Interpreter {
            context,
            symbols: symbols.try_into().ok()?,
            vm,
            code: [code.address.0.try_into().ok()?, code.size.try_into().ok()?],
            constants: [constants.address.0.try_into().ok()?, constants.size.try_into().ok()?],
            evaluator: evaluator_parts(elf, bytes, evaluator),
            layout,
        };
        // A `pthread_mutex_t` comes before that member, and it is one word longer there.
        if vm != 0 && context.abi.is_arm64 != 0 && context.abi.is_musl == 0 {
            interpreter.layout.offsets.vm_shapes += 8;
        }
        Some(interpreter)
    }

    /// `ruby_global_symbols` is never exported. It starts out as the count of predefined names and then zeros, which no
    /// other variable does.
    fn symbol_table(&self, layout: &Layout) -> Option<u64> {
        // Before 4.0 it holds the last serial number, and from then on the next.
        let serial = layout.first_free_serial - u32::from(layout.version < 400);
        let data = self.elf.section(".data")?.extent;
        let start = [u64::from(serial), 0, 0];
        let places = memchr::memmem::find_iter(data.bytes(self.bytes), bytemuck::bytes_of(&start));
        let addresses: Vec<_> = places
            .map(|place| data.address.0 + place as u64)
            .filter(|it| it.is_multiple_of(8))
            .take(2)
            .collect();
        if let [only] = addresses[..] { Some(only) } else { None }
    }
}
