//! Finding the frame description entries (FDEs) near an address, without reading all of them.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry, LittleEndian,
    UnwindContext, UnwindSection, Vendor,
};
use profiler_common::address::ElfAddress;
use profiler_support::arch::Arch;

use super::code::{Reader, Span, overlap};
use super::{arm64, x86_64};
use crate::binary::{Layout, Segment};

/// Of one look-up. Real code is far below both.
const MAX_ENTRIES: usize = 1 << 15;
const MAX_ENTRY_BYTES: usize = 16 << 20;

/// One of `.eh_frame` and `.debug_frame`.
pub struct FrameSection {
    content: Content,
    index: Index,
}

enum Content {
    Eh(Segment),
    Debug(Segment),
    UnpackedDebug(Vec<u8>),
}

enum Index {
    /// The linker's own: pairs of 32-bit distances from `base`, to a function and to its FDE.
    Linked { table: Segment, base: u64, section_address: u64 },
    /// Each function's start and its FDE's offset, sorted.
    Scanned(Vec<(u64, usize)>),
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
        let listed = || layout.section(".eh_frame").map(|section| section.extent);
        let Some((extent, linked)) = from_header(layout, file) else {
            return Some(Self::scanned(Content::Eh(listed()?), layout, file));
        };
        Some(match linked {
            Some(index) => Self { content: Content::Eh(extent), index },
            None => Self::scanned(Content::Eh(listed().unwrap_or(extent)), layout, file),
        })
    }

    pub fn debug_frame(layout: &Layout, file: &[u8]) -> Option<Self> {
        let section = layout.section(".debug_frame")?;
        let content = match section.content(file)? {
            Cow::Borrowed(_) => Content::Debug(section.extent),
            Cow::Owned(unpacked) => Content::UnpackedDebug(unpacked),
        };
        Some(Self::scanned(content, layout, file))
    }

    fn scanned(content: Content, layout: &Layout, file: &[u8]) -> Self {
        let mut starts = match &content {
            Content::Eh(extent) => scan(&eh_frame(extent.bytes(file)), &bases(extent)),
            Content::Debug(extent) => scan(&debug_frame(extent.bytes(file)), &bases(extent)),
            Content::UnpackedDebug(bytes) => scan(&debug_frame(bytes), &BaseAddresses::default()),
        };
        // The linker leaves the entries of discarded functions in `.debug_frame`, at address 0.
        starts.retain(|&(start, _)| {
            start != 0 && layout.code().any(|code| code.addresses().contains(&ElfAddress(start)))
        });
        starts.sort_unstable();
        Self { content, index: Index::Scanned(starts) }
    }

    /// Adds the functions around `addresses` and, if told their processor, their rules within it.
    pub fn look(
        &self,
        file: &[u8],
        addresses: &Range<u64>,
        rules_for: Option<Arch>,
        findings: &mut Findings,
    ) {
        let before = self.index.get(file, self.index.starts_up_to(file, addresses.start).saturating_sub(1));
        // Empty functions share their start with the next one.
        let first = before.map_or(0, |(start, _)| self.index.starts_up_to(file, start.saturating_sub(1)));
        let last = self.index.starts_up_to(file, addresses.end.saturating_sub(1));
        let offsets = (first..=last).take(MAX_ENTRIES).filter_map(|at| Some(self.index.get(file, at)?.1));
        let wanted = rules_for.map(|arch| (addresses, arch));
        match &self.content {
            Content::Eh(extent) => {
                read(&eh_frame(extent.bytes(file)), &bases(extent), offsets, wanted, findings)
            }
            Content::Debug(extent) => {
                read(&debug_frame(extent.bytes(file)), &bases(extent), offsets, wanted, findings);
            }
            Content::UnpackedDebug(bytes) => {
                read(&debug_frame(bytes), &BaseAddresses::default(), offsets, wanted, findings);
            }
        }
    }
}

impl Index {
    fn len(&self) -> usize {
        match self {
            Self::Linked { table, .. } => table.size as usize / 8,
            Self::Scanned(starts) => starts.len(),
        }
    }

    fn get(&self, file: &[u8], at: usize) -> Option<(u64, usize)> {
        match self {
            Self::Linked { table, base, section_address } => {
                let pair = table.bytes(file).get(at * 8..at * 8 + 8)?;
                let [start, fde] = bytemuck::pod_read_unaligned::<[i32; 2]>(pair)
                    .map(|distance| base.wrapping_add_signed(distance.into()));
                Some((start, fde.wrapping_sub(*section_address) as usize))
            }
            Self::Scanned(starts) => starts.get(at).copied(),
        }
    }

    /// How many functions start at or before `address`.
    fn starts_up_to(&self, file: &[u8], address: u64) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.get(file, middle).is_some_and(|(start, _)| start <= address) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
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

/// The vendor only adds one instruction, which says that the return address is signed.
fn eh_frame(bytes: &[u8]) -> EhFrame<Reader<'_>> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_vendor(Vendor::AArch64);
    section
}

fn debug_frame(bytes: &[u8]) -> DebugFrame<Reader<'_>> {
    let mut section = DebugFrame::new(bytes, LittleEndian);
    section.set_vendor(Vendor::AArch64);
    section
}

fn bases(extent: &Segment) -> BaseAddresses {
    BaseAddresses::default().set_eh_frame(extent.address.0)
}

fn scan<'a, S: UnwindSection<Reader<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut starts = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(S::cie_from_offset)
            && fde.len() > 0
        {
            starts.push((fde.initial_address(), fde.offset()));
        }
    }
    starts
}

fn read<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offsets: impl Iterator<Item = usize>,
    wanted: Option<(&Range<u64>, Arch)>,
    findings: &mut Findings,
) {
    let mut context = None;
    let mut bytes_read = 0usize;
    for fde in offsets.filter_map(|offset| first_with_code(section, bases, offset)) {
        let function = fde.initial_address()..fde.initial_address().saturating_add(fde.len());
        if let Some((wanted, arch)) =
            wanted.filter(|(wanted, _)| function.start < wanted.end && wanted.start < function.end)
        {
            bytes_read = bytes_read.saturating_add(fde.entry_len()).saturating_add(fde.cie().entry_len());
            if bytes_read > MAX_ENTRY_BYTES {
                return;
            }
            let (context, wanted) = (context.get_or_insert_default(), overlap(wanted, &function));
            add_rules(section, bases, &fde, context, (wanted, arch), &mut findings.rules);
        }
        findings.functions.push(function);
    }
}

fn add_rules<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    fde: &FrameDescriptionEntry<Reader<'a>>,
    context: &mut UnwindContext<usize>,
    (wanted, arch): (Range<u64>, Arch),
    into: &mut Vec<Span>,
) {
    let Ok(mut rows) = fde.rows(section, bases, context) else { return };
    while let Ok(Some(row)) = rows.next_row()
        && row.start_address() < wanted.end
    {
        let span = overlap(&(row.start_address()..row.end_address()), &wanted);
        match arch {
            _ if span.is_empty() => {}
            Arch::X86_64 => x86_64::cfi::add_row(section, fde, row, span, into),
            Arch::Arm64 => into.push((span, arm64::cfi::rule(fde, row))),
        }
    }
}

/// lld indexes one function for each address, even where that is an empty one just before the real one.
fn first_with_code<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
) -> Option<FrameDescriptionEntry<Reader<'a>>> {
    const MAX_EMPTY: usize = 512;
    let at = |offset: usize| section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok();
    let same_start = |fde: &FrameDescriptionEntry<_, usize>| {
        at(fde.offset() + 4 + fde.entry_len()).filter(|next| next.initial_address() == fde.initial_address())
    };
    let next = |fde: &FrameDescriptionEntry<_, usize>| if fde.len() == 0 { same_start(fde) } else { None };
    std::iter::successors(at(offset), next).take(MAX_EMPTY).last()
}
