//! Finding a binary's thread-local variables, by their symbols or by the code that reads them.
//!
//! The result goes in a runtime's settings, and [`ThreadLocal::read`] then gives any thread's value.

mod arm64;
mod slots;
mod value;
mod x86_64;

use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, SymbolKind, elf};
use profiler_common::runtime::tls::{ThreadAbi, ThreadLocal, model};
use profiler_support::arch::Arch;

use self::slots::Slots;
use self::value::Scan;
use crate::binary::Layout;

/// The variable with this name in either symbol table.
pub fn by_symbol(layout: &Layout, bytes: &[u8], name: &str) -> Option<ThreadLocal> {
    let file = ElfFile64::<LE>::parse(bytes).ok()?;
    let place = symbol_value(&file, name, SymbolKind::Tls)?;
    let abi = abi(layout, bytes)?;
    if is_executable(&file) {
        let offset = executable_block(&file, abi)?.wrapping_add(place);
        return Some(ThreadLocal { slot: 0, offset, model: model::LOCAL_EXEC, abi });
    }
    // Any of the library's own slots leads into its block.
    let slots = Slots::read(layout, bytes);
    let (slot, slot_place) = slots.nearest(place)?;
    Some(ThreadLocal { slot: slot.address, offset: place.wrapping_sub(slot_place), model: slot.model, abi })
}

/// The first thread-local word that the function with this name reads, itself or in a function that it calls. It is
/// for a variable whose symbol has been stripped.
pub fn first_read_by(layout: &Layout, bytes: &[u8], function: &str) -> Option<ThreadLocal> {
    let start = symbol_value(&ElfFile64::<LE>::parse(bytes).ok()?, function, SymbolKind::Text)?;
    let scan = Scan { layout, bytes, slots: &Slots::read(layout, bytes) };
    let found = match layout.arch? {
        Arch::X86_64 => x86_64::first_read(&scan, start, true),
        Arch::Arm64 => arm64::first_read(&scan, start, true),
    };
    Some(ThreadLocal { abi: abi(layout, bytes)?, ..found? })
}

/// `None` for another processor.
pub fn abi(layout: &Layout, bytes: &[u8]) -> Option<ThreadAbi> {
    let holds = |section, text: &str| {
        layout.section(section).and_then(|it| memchr::memmem::find(it.extent.bytes(bytes), text.as_bytes()))
    };
    // glibc's symbols have versions, and a static program has its note.
    let is_glibc = holds(".dynstr", "GLIBC_").or(holds(".note.ABI-tag", "GNU")).is_some();
    Some(ThreadAbi { is_arm64: (layout.arch? == Arch::Arm64).into(), is_musl: (!is_glibc).into() })
}

fn symbol_value(file: &ElfFile64<LE>, name: &str, kind: SymbolKind) -> Option<u64> {
    let mut symbols = file.dynamic_symbols().chain(file.symbols());
    let symbol = symbols.find(|it| it.kind() == kind && !it.is_undefined() && it.name() == Ok(name))?;
    Some(symbol.address())
}

fn is_executable(file: &ElfFile64<LE>) -> bool {
    let entries = file.elf_program_headers().iter().find_map(|it| it.dynamic(LE, file.data()).ok()?);
    let is_pie =
        |it: &elf::Dyn64<LE>| it.tag(LE) == elf::DT_FLAGS_1 && it.val(LE) & u64::from(elf::DF_1_PIE) != 0;
    file.elf_header().e_type(LE) == elf::ET_EXEC || entries.unwrap_or_default().iter().any(is_pie)
}

/// The distance from the thread pointer to the executable's block, which each processor's ABI fixes.
fn executable_block(file: &ElfFile64<LE>, abi: ThreadAbi) -> Option<u64> {
    /// On arm64 the block follows this much, and on x86-64 it ends at the thread pointer.
    const CONTROL_BLOCK_BYTES: u64 = 16;
    let segment = file.elf_program_headers().iter().find(|it| it.p_type(LE) == elf::PT_TLS)?;
    let (start, mask) = (segment.p_vaddr(LE), segment.p_align(LE).saturating_sub(1));
    if abi.is_arm64 != 0 {
        return CONTROL_BLOCK_BYTES.checked_add(start.wrapping_sub(CONTROL_BLOCK_BYTES) & mask);
    }
    let padding = start.wrapping_add(segment.p_memsz(LE)).wrapping_neg() & mask;
    Some(segment.p_memsz(LE).wrapping_add(padding).wrapping_neg())
}

#[cfg(test)]
mod tests;
