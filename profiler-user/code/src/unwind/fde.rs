//! Finding the frame description entries (FDEs) near an address, without reading all of them.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, UnwindContext, UnwindSection,
    Vendor,
};
use profiler_common::address::ElfAddress;
use profiler_common::unwind::{Column, Rule};
use profiler_support::arch::Arch;

use super::code::{Fde, Reader, Span, overlap};
use super::columns::CfiRow;
use super::{arm64, x86_64};
use crate::binary::{Layout, Segment};

/// Of one look-up. Real code is far below both.
const MAX_ENTRIES: usize = 1 << 15;
const MAX_ENTRY_BYTES: usize = 16 << 20;

/// One of `.eh_frame` and `.debug_frame`.
pub struct FrameSection {
    extent: Segment,
    /// Its content, if that is compressed in the file.
    unpacked: Option<Vec<u8>>,
    is_eh_frame: bool,
    index: Index,
}

enum Index {
    /// The linker's own: pairs of 32-bit distances from `base`, to a function and to its FDE.
    Linked { table: Segment, base: u64, section_address: u64 },
    /// Each function's start and its FDE's offset, sorted.
    Scanned(Vec<(u64, usize)>),
}

/// Which rules are wanted.
#[derive(Clone, Copy)]
pub struct Table {
    pub arch: Arch,
    /// `None` for the main table.
    pub column: Option<Column>,
}

/// What a section knows around some addresses.
#[derive(Default)]
pub struct Findings {
    /// The functions there, and the nearest on each side.
    pub functions: Vec<Range<u64>>,
    pub rules: Vec<Span>,
}

impl FrameSection {
    pub fn eh_frame(layout: &Layout, file: &[u8]) -> Option<Self> {
        let listed = layout.section(".eh_frame").map(|section| section.extent);
        let extent = match from_header(layout, file) {
            Some((extent, Some(index))) => {
                return Some(Self { extent, unpacked: None, is_eh_frame: true, index });
            }
            Some((extent, None)) => listed.unwrap_or(extent),
            None => listed?,
        };
        let index = Parser::eh_frame(extent.bytes(file), extent).scan(layout);
        Some(Self { extent, unpacked: None, is_eh_frame: true, index })
    }

    pub fn debug_frame(layout: &Layout, file: &[u8]) -> Option<Self> {
        let section = layout.section(".debug_frame")?;
        let content = section.content(file)?;
        let index = Parser::debug_frame(&content, section.extent).scan(layout);
        let unpacked = section.compressed.then(|| content.into_owned());
        Some(Self { extent: section.extent, unpacked, is_eh_frame: false, index })
    }

    /// Adds the functions around `addresses` and, if a table is wanted, their rules within it.
    pub fn look(&self, file: &[u8], addresses: &Range<u64>, table: Option<Table>, into: &mut Findings) {
        let before = self.index.get(file, self.index.starts_up_to(file, addresses.start).saturating_sub(1));
        // Empty functions share their start with the next one.
        let first = before.map_or(0, |(start, _)| self.index.starts_up_to(file, start.saturating_sub(1)));
        let last = self.index.starts_up_to(file, addresses.end.saturating_sub(1));
        let offsets = (first..=last).take(MAX_ENTRIES).filter_map(|at| Some(self.index.get(file, at)?.1));
        let bytes = self.unpacked.as_deref().unwrap_or(self.extent.bytes(file));
        if self.is_eh_frame {
            Parser::eh_frame(bytes, self.extent).read(offsets, addresses, table, into);
        } else {
            Parser::debug_frame(bytes, self.extent).read(offsets, addresses, table, into);
        }
    }
}

impl Index {
    fn get(&self, file: &[u8], at: usize) -> Option<(u64, usize)> {
        match self {
            Self::Linked { table, base, section_address } => {
                let [start, fde] = addresses_in(table.bytes(file).as_chunks().0.get(at)?, *base);
                Some((start, fde.wrapping_sub(*section_address) as usize))
            }
            Self::Scanned(starts) => starts.get(at).copied(),
        }
    }

    /// How many functions start at or before `address`.
    fn starts_up_to(&self, file: &[u8], address: u64) -> usize {
        match self {
            Self::Linked { table, base, .. } => {
                let (pairs, _) = table.bytes(file).as_chunks();
                pairs.partition_point(|pair| addresses_in(pair, *base)[0] <= address)
            }
            Self::Scanned(starts) => starts.partition_point(|&(start, _)| start <= address),
        }
    }
}

fn addresses_in(pair: &[u8; 8], base: u64) -> [u64; 2] {
    bytemuck::cast::<_, [i32; 2]>(*pair).map(|distance| base.wrapping_add_signed(distance.into()))
}

/// Finds `.eh_frame` as a running program does, with no need for section headers.
fn from_header(layout: &Layout, file: &[u8]) -> Option<(Segment, Option<Index>)> {
    /// Version 1; then a 4-byte relative pointer, a 4-byte count, and 4-byte distances. Every linker's choice.
    const USUAL_FORM: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let header = layout.eh_frame_header?;
    let bytes = header.bytes(file);
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address.0);
    let section_address =
        EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
    let extent = layout.starting_at(ElfAddress(section_address))?;
    let linked = || {
        let count = u32::from_le_bytes(*bytes.strip_prefix(&USUAL_FORM)?.get(4..)?.first_chunk()?);
        let mut table = header.starting_at(ElfAddress(header.address.0 + 12))?;
        table.size = table.size.min(8 * u64::from(count));
        Some(Index::Linked { table, base: header.address.0, section_address })
    };
    Some((extent, linked()))
}

/// gimli has a type for each of the two sections.
struct Parser<S> {
    section: S,
    bases: BaseAddresses,
}

impl<'a> Parser<EhFrame<Reader<'a>>> {
    fn eh_frame(bytes: &'a [u8], extent: Segment) -> Self {
        let mut section = EhFrame::new(bytes, LittleEndian);
        // The vendor only adds one instruction, which says that the return address is signed.
        section.set_vendor(Vendor::AArch64);
        Self { section, bases: BaseAddresses::default().set_eh_frame(extent.address.0) }
    }
}

impl<'a> Parser<DebugFrame<Reader<'a>>> {
    fn debug_frame(bytes: &'a [u8], extent: Segment) -> Self {
        let mut section = DebugFrame::new(bytes, LittleEndian);
        section.set_vendor(Vendor::AArch64);
        Self { section, bases: BaseAddresses::default().set_eh_frame(extent.address.0) }
    }
}

impl<'a, S: UnwindSection<Reader<'a>>> Parser<S> {
    fn scan(&self, layout: &Layout) -> Index {
        let mut starts = Vec::new();
        let mut entries = self.section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(S::cie_from_offset)
                && fde.len() > 0
                // The linker leaves the entries of discarded functions in `.debug_frame`, at address 0.
                && let start @ 1.. = fde.initial_address()
                && layout.code().any(|code| code.addresses().contains(&ElfAddress(start)))
            {
                starts.push((start, fde.offset()));
            }
        }
        starts.sort_unstable();
        Index::Scanned(starts)
    }

    fn read(
        &self,
        offsets: impl Iterator<Item = usize>,
        wanted: &Range<u64>,
        table: Option<Table>,
        into: &mut Findings,
    ) {
        let mut context = None;
        let mut bytes_read = 0usize;
        for fde in offsets.filter_map(|offset| self.first_with_code(offset)) {
            let function = fde.initial_address()..fde.initial_address().saturating_add(fde.len());
            let is_wanted = function.start < wanted.end && wanted.start < function.end;
            if let Some(table) = table.filter(|_| is_wanted) {
                bytes_read = bytes_read.saturating_add(fde.entry_len()).saturating_add(fde.cie().entry_len());
                if bytes_read > MAX_ENTRY_BYTES {
                    return;
                }
                let context = context.get_or_insert_default();
                self.add_rules(&fde, context, &overlap(wanted, &function), table, &mut into.rules);
            }
            into.functions.push(function);
        }
    }

    fn add_rules(
        &self,
        fde: &Fde<'a>,
        context: &mut UnwindContext<usize>,
        wanted: &Range<u64>,
        table: Table,
        into: &mut Vec<Span>,
    ) {
        let Ok(mut rows) = fde.rows(&self.section, &self.bases, context) else { return };
        while let Ok(Some(row)) = rows.next_row()
            && row.start_address() < wanted.end
        {
            let span = overlap(&(row.start_address()..row.end_address()), wanted);
            let row = CfiRow { section: &self.section, fde, row };
            match (table.arch, table.column) {
                _ if span.is_empty() => {}
                (Arch::X86_64, None) => x86_64::cfi::add_row(&row, span, into),
                (Arch::Arm64, None) => into.push((span, arm64::cfi::rule(&row))),
                (Arch::X86_64, _) if x86_64::cfi::is_signal_frame(&row) => into.push((span, Rule::SIGNAL)),
                (_, Some(column)) => into.push((span, row.rule(column))),
            }
        }
    }

    /// lld indexes one function for each address, even where that is an empty one just before the real one.
    fn first_with_code(&self, offset: usize) -> Option<Fde<'a>> {
        const MAX_EMPTY: usize = 512;
        let at =
            |offset: usize| self.section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok();
        let same_start = |fde: &Fde| {
            at(fde.offset() + 4 + fde.entry_len())
                .filter(|next| next.initial_address() == fde.initial_address())
        };
        let next = |fde: &Fde| if fde.len() == 0 { same_start(fde) } else { None };
        std::iter::successors(at(offset), next).take(MAX_EMPTY).last()
    }
}
