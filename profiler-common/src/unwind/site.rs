//! Where an instruction is, in a form that means the same in every process.

use bytemuck::{Pod, Zeroable};

use super::Column;
use super::table::PAGE_BYTES;
use crate::address::{Address, FileOffset};

/// A file offset in a numbered binary or, for generated code, an address in its process. Either kind also says which
/// language runtime the code belongs to.
///
/// From the top, the bits are: 1 for "in a binary", 4 for the runtime, and then either 26 for the binary's serial
/// number and 33 for the offset, or 59 for the address.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
pub struct Site(pub u64);

const IN_BINARY: u64 = 1 << 63;
const OFFSET_BITS: u32 = 33;
const SERIAL_BITS: u32 = 26;
pub const RUNTIME_SHIFT: u32 = OFFSET_BITS + SERIAL_BITS;

/// A language runtime's number. It is also the index of its BPF program in the kernel's program array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RuntimeId(pub u8);

impl RuntimeId {
    /// For native code.
    pub const NONE: Self = Self(0);
    pub const COUNT: usize = 1 << (63 - RUNTIME_SHIFT);

    /// Its bit in a set of runtimes.
    #[inline(always)]
    pub const fn bit(self) -> u16 {
        1 << self.index()
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }
}

/// A binary's number in one recording. No other binary ever gets it.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
pub struct BinaryId(u32);

impl BinaryId {
    pub const MAX_SERIAL: u32 = (1 << SERIAL_BITS) - 1;

    pub const fn new(serial: u32, runtime: RuntimeId) -> Self {
        Self((runtime.0 as u32) << SERIAL_BITS | serial)
    }

    /// The runtime that it holds.
    pub const fn runtime(self) -> RuntimeId {
        RuntimeId((self.0 >> SERIAL_BITS) as u8)
    }
}

impl Site {
    pub const MAX_OFFSET: FileOffset = FileOffset((1 << OFFSET_BITS) - 1);
    const MAX_ADDRESS: u64 = (1 << RUNTIME_SHIFT) - 1;

    pub const fn in_binary(binary: BinaryId, offset: FileOffset) -> Self {
        Self(IN_BINARY | (binary.0 as u64) << OFFSET_BITS | offset.0 & Self::MAX_OFFSET.0)
    }

    pub const fn generated(address: Address, runtime: RuntimeId) -> Self {
        Self((runtime.0 as u64) << RUNTIME_SHIFT | address.0 & Self::MAX_ADDRESS)
    }

    #[inline(always)]
    pub const fn runtime(self) -> RuntimeId {
        RuntimeId(((self.0 & !IN_BINARY) >> RUNTIME_SHIFT) as u8)
    }

    /// `None` for generated code.
    #[inline(always)]
    pub const fn binary(self) -> Option<(BinaryId, FileOffset)> {
        if self.0 & IN_BINARY == 0 {
            return None;
        }
        Some((
            BinaryId(((self.0 & !IN_BINARY) >> OFFSET_BITS) as u32),
            FileOffset(self.0 & Self::MAX_OFFSET.0),
        ))
    }

    /// `None` for code in a binary.
    pub const fn address(self) -> Option<Address> {
        if self.0 & IN_BINARY == 0 { Some(Address(self.0 & Self::MAX_ADDRESS)) } else { None }
    }

    /// The first site of the unwind table's page that holds this one.
    #[inline(always)]
    pub const fn page(self) -> Self {
        Self(self.0 & !(PAGE_BYTES - 1))
    }

    /// The key of the same page in the table of one column. It lies within the page, where no other key does.
    #[inline(always)]
    pub const fn page_of_column(self, column: Column) -> Self {
        Self(self.page().0 + 1 + column.0 as u64)
    }

    /// The column that a page's key stands for, if any.
    pub fn column_of_page(self) -> Option<Column> {
        (self.0 - self.page().0).checked_sub(1).map(|column| Column(column as u8))
    }
}

/// What is added, wrapping, to a position in some memory to get its [`Site`], much like a load bias. The position is
/// a file offset when the binding is for a file, and an address when it is for one VMA of a process.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Binding(pub u64);

impl Binding {
    pub const fn new(position: u64, site: Site) -> Self {
        Self(site.0.wrapping_sub(position))
    }

    #[inline(always)]
    pub const fn site(self, position: u64) -> Site {
        Site(self.0.wrapping_add(position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_site_keep_their_runtime_and_position() {
        let runtime = RuntimeId(15);
        let (binary, address) = (BinaryId::new(BinaryId::MAX_SERIAL, runtime), Address((1 << 57) - 1));
        let parts = |site: Site| (site.runtime(), site.binary(), site.address());
        let in_binary = Site::in_binary(binary, Site::MAX_OFFSET);
        assert_eq!(parts(in_binary), (runtime, Some((binary, Site::MAX_OFFSET)), None));
        assert_eq!(parts(Site::generated(address, runtime)), (runtime, None, Some(address)));
    }
}
