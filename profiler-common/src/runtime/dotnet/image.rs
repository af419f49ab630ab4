//! An assembly's PE file, as a process holds it in memory.

use super::Layout;
use crate::runtime::{Memory, try_member};

#[derive(Clone, Copy, Debug)]
pub struct Image {
    pub base: u64,
    /// If so, its sections are at their relative addresses. If not, it is a plain copy of the file.
    pub is_mapped: bool,
}

impl Image {
    /// The numbers of the data directories.
    pub const FUNCTIONS: u32 = 3;
    pub const DEBUG: u32 = 6;
    const CLI_HEADER: u32 = 14;

    /// The base is 0 for a module that the program has emitted itself.
    #[inline(always)]
    pub fn of_module(memory: &(impl Memory + ?Sized), layout: &Layout, module: u64) -> Option<Self> {
        const MAPPED: u32 = 1;
        let assembly = try_member(memory, module, layout.module_assembly)?;
        let image = try_member(memory, assembly, layout.assembly_image)?;
        if image == 0 {
            return Some(Self { base: 0, is_mapped: false });
        }
        let loaded = try_member(memory, image, layout.image_layout)?;
        let is_mapped = try_member::<u32>(memory, loaded, layout.layout_flags)? & MAPPED != 0;
        Some(Self { base: try_member(memory, loaded, layout.layout_base)?, is_mapped })
    }

    #[inline(always)]
    fn pe_header(&self, memory: &(impl Memory + ?Sized)) -> Option<u64> {
        Some(self.base.wrapping_add(try_member::<u32>(memory, self.base, 0x3c)?.into()))
    }

    /// A data directory's relative address and size.
    #[inline(always)]
    pub fn directory(&self, memory: &(impl Memory + ?Sized), number: u32) -> Option<[u32; 2]> {
        const OPTIONAL_HEADER: u32 = 24;
        const PE32: u16 = 0x10b;
        let header = self.pe_header(memory)?;
        let first = if try_member::<u16>(memory, header, OPTIONAL_HEADER)? == PE32 { 96 } else { 112 };
        try_member(memory, header, OPTIONAL_HEADER + first + 8 * number)
    }

    /// Where a relative address is in the process.
    #[inline(always)]
    pub fn address(&self, memory: &(impl Memory + ?Sized), relative: u32) -> Option<u64> {
        /// Compilers put all that is read here in one of the first sections.
        const MAX_SECTIONS: u32 = 3;
        if self.is_mapped {
            return Some(self.base.wrapping_add(relative.into()));
        }
        let header = self.pe_header(memory)?;
        let sections = header.wrapping_add(24 + u64::from(try_member::<u16>(memory, header, 20)?));
        for index in 0..MAX_SECTIONS {
            let [start, size, offset] = try_member::<[u32; 3]>(memory, sections, 40 * index + 12)?;
            let within = relative.wrapping_sub(start);
            if within < size {
                return Some(self.base.wrapping_add(u64::from(offset) + u64::from(within)));
            }
        }
        None
    }

    /// The address of the root of its metadata.
    #[inline(always)]
    pub fn metadata(&self, memory: &(impl Memory + ?Sized)) -> Option<u64> {
        let [cli_header, _] = self.directory(memory, Self::CLI_HEADER)?;
        self.address(memory, try_member(memory, self.address(memory, cli_header)?, 8)?)
    }

    /// It tells two builds of an assembly apart. Compilers make the fourth stream that of the GUIDs, which begins with
    /// the module's version id.
    #[inline(always)]
    pub fn version_id(memory: &(impl Memory + ?Sized), metadata: u64) -> Option<u64> {
        const FOURTH_STREAM: u32 = 76;
        let [offset, _, name] = try_member::<[u32; 3]>(memory, metadata, FOURTH_STREAM)?;
        if name == u32::from_le_bytes(*b"#GUI") {
            try_member(memory, metadata, offset)
        } else {
            Some(offset.into())
        }
    }
}
