//! The entries of a binary's global offset table that lead to thread-local variables.

use object::read::elf::Sym;
use object::{LittleEndian as LE, elf};
use profiler_common::runtime::Memory;
use profiler_common::runtime::tls::model;

use crate::binary::Layout;
use crate::runtimes::file_memory::FileMemory;

const MAX_SLOTS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Slot {
    pub address: u64,
    pub model: u32,
    /// Where it leads in the binary's own block. `None` for another binary's variable.
    place: Option<u64>,
}

pub struct Slots(Vec<Slot>);

impl Slots {
    pub fn read(layout: &Layout, bytes: &[u8]) -> Self {
        let symbols = layout.section(".dynsym").map_or(&[][..], |it| it.records::<elf::Sym64<LE>>(bytes));
        let tables = [".rela.dyn", ".rela.plt"].into_iter().filter_map(|name| layout.section(name));
        let slots =
            tables.flat_map(|table| table.records::<elf::Rela64<LE>>(bytes)).filter_map(|relocation| {
                let model = match relocation.r_type(LE, false) {
                    elf::R_X86_64_TPOFF64 | elf::R_AARCH64_TLS_TPREL => model::INITIAL_EXEC,
                    elf::R_X86_64_DTPMOD64 | elf::R_AARCH64_TLS_DTPMOD => model::DYNAMIC,
                    elf::R_X86_64_TLSDESC | elf::R_AARCH64_TLSDESC => model::DESCRIPTOR,
                    _ => return None,
                };
                let (address, addend) = (relocation.r_offset.get(LE), relocation.r_addend.get(LE) as u64);
                let place = match relocation.r_sym(LE, false) {
                    // The offset is known at link time, so it is in the file.
                    0 if model == model::DYNAMIC => Some(FileMemory(layout, bytes).word(address, 8)),
                    0 => Some(addend),
                    index => {
                        let own = symbols.get(index as usize).filter(|symbol| !symbol.is_undefined(LE));
                        own.map(|symbol| symbol.st_value(LE).wrapping_add(addend))
                    }
                };
                Some(Slot { address, model, place })
            });
        Self(slots.take(MAX_SLOTS).collect())
    }

    pub fn model_at(&self, address: u64) -> Option<u32> {
        self.0.iter().find(|slot| slot.address == address).map(|slot| slot.model)
    }

    /// The slot that leads nearest to a place in the binary's block, and where it leads. A variable's own is best,
    /// since it is right even if another binary overrides that variable.
    pub fn nearest(&self, wanted: u64) -> Option<(Slot, u64)> {
        let own = self.0.iter().filter_map(|slot| Some((*slot, slot.place?)));
        own.min_by_key(|(_, place)| place.abs_diff(wanted))
    }
}
