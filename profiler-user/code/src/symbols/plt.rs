//! Names for the stubs through which a binary calls into others. No symbol table lists them.

use std::collections::HashMap;

use object::{LittleEndian as LE, elf};
use profiler_common::address::ElfAddress;
use profiler_support::arch::Arch;

use super::table::name_at;
use crate::binary::{Layout, Section, Segment};
use crate::unwind::arm64;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BND: &[u8] = &[0xf2];
const JUMP_THROUGH_MEMORY: &[u8] = &[0xff, 0x25];
const JUMP: &[u8] = &[0xe9];
const MAX_SLOTS: usize = 1 << 20;

/// What the dynamic linker puts in each slot of the global offset table.
pub type Slots = HashMap<ElfAddress, Target>;

pub enum Target {
    Import(String),
    /// Whatever the function at this address chooses, as for `memcpy` inside libc.
    ChosenBy(ElfAddress),
}

pub fn slots(layout: &Layout, file: &[u8]) -> Slots {
    let import = |index: u32| {
        let symbol = layout.section(".dynsym")?.records::<elf::Sym64<LE>>(file).get(index as usize)?;
        name_at(layout.section(".dynstr")?.extent.bytes(file), symbol.st_name.get(LE).into())
    };
    // Any code may jump through the other slots, so only a section's name can tell that it is a stub.
    let tables = layout.sections.iter().filter(|section| match &*section.name {
        ".rela.plt" => true,
        name => layout.has_section_headers && matches!(name, ".rela.dyn" | ".rela.iplt" | ".rela"),
    });
    let relocations = tables.take(4).flat_map(|table| table.records::<elf::Rela64<LE>>(file));
    let slots = relocations.filter_map(|relocation| {
        let target = match relocation.r_type(LE, false) {
            elf::R_X86_64_IRELATIVE | elf::R_AARCH64_IRELATIVE => {
                Target::ChosenBy(ElfAddress(relocation.r_addend.get(LE) as u64))
            }
            elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT | elf::R_AARCH64_JUMP_SLOT => {
                let name = import(relocation.r_sym(LE, false)).filter(|name| name.len() < 1024)?;
                Target::Import(String::from_utf8_lossy(name).into())
            }
            _ => return None,
        };
        Some((ElfAddress(relocation.r_offset.get(LE)), target))
    });
    slots.take(MAX_SLOTS).collect()
}

/// The slot that the stub around `address` jumps through.
pub fn slot_of_stub(layout: &Layout, file: &[u8], address: ElfAddress) -> Option<ElfAddress> {
    let holds = |extent: &Segment| extent.addresses().contains(&address);
    let plt = if layout.has_section_headers {
        let is_plt =
            |section: &&Section| matches!(&*section.name, ".plt" | ".plt.sec" | ".plt.got" | ".iplt");
        layout.sections.iter().filter(is_plt).map(|section| section.extent).find(holds)?
    } else {
        layout.code().copied().find(holds)?
    };
    if layout.arch? == Arch::Arm64 {
        return arm64::slot_of_stub(plt.bytes(file), plt.address.0, address.0).map(ElfAddress);
    }
    // Stubs are 8 or 16 bytes long.
    [8, 16].into_iter().find_map(|size| {
        let stub = plt.starting_at(ElfAddress(address.0 - (address.0 - plt.address.0) % size))?;
        jump_target(stub.bytes(file), stub.address, JUMP_THROUGH_MEMORY)
    })
}

/// The code of lazy binding, which all stubs share, goes by the name of its section, as it does in `objdump`.
pub fn section_name(layout: &Layout, address: ElfAddress) -> Option<String> {
    let plt = layout.section(".plt").filter(|plt| plt.extent.addresses().contains(&address))?;
    Some(plt.name.to_string())
}

/// Where the function at `address` goes, if it is nothing but a jump.
pub fn forwarded_to(layout: &Layout, file: &[u8], address: ElfAddress) -> Option<ElfAddress> {
    let code = layout.code().find_map(|segment| segment.starting_at(address))?.bytes(file);
    jump_target(code, address, JUMP).filter(|_| layout.arch == Some(Arch::X86_64))
}

fn jump_target(code: &[u8], address: ElfAddress, opcode: &[u8]) -> Option<ElfAddress> {
    let rest = [ENDBR64, BND].iter().fold(code, |rest, prefix| rest.strip_prefix(*prefix).unwrap_or(rest));
    let (distance, rest) = rest.strip_prefix(opcode)?.split_first_chunk()?;
    let next = address.0.wrapping_add((code.len() - rest.len()) as u64);
    Some(ElfAddress(next.wrapping_add_signed(i32::from_le_bytes(*distance).into())))
}
