//! A function's instructions as text, each with its source lines.

mod decode;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use profiler_common::address::ElfAddress;
use profiler_profiles::Mapping;
use profiler_support::files::open_regular;

use crate::binary::{Binary, DebugFinder, Handle, MappedFile, hex};
use crate::symbols::{Naming, NativeSymbols, SourceFrame, elf_address};
use crate::unwind::Tables;

/// Of a longer function, or of one whose end is not known, only the code around the samples is shown.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;
const BYTES_AFTER_SAMPLE: u64 = 64;

pub struct Instruction {
    pub addresses: Range<u64>,
    pub text: String,
    /// Innermost first. Empty if the binary has no name for it.
    pub frames: Vec<SourceFrame>,
}

pub struct Disassembler {
    tables: Arc<Tables>,
    symbols: NativeSymbols,
}

impl Disassembler {
    /// Opens a mapping's file, or a copy in the finder's folders, unless it is another build than was sampled. The
    /// path comes from a profile, so the process must have no more rights than its user.
    pub fn open(mapping: &Mapping, recorded_ns: i64, finder: &DebugFinder) -> Result<Self> {
        let open = |file| Binary::new(mapping.path.clone(), file, Handle::at("/").ok());
        let at_its_path = || {
            let binary = open(MappedFile::new(open_regular(&mapping.path)?)?)?;
            let is_same = match &*mapping.build_id {
                "" => recorded_ns == 0 || binary.file.stamp().modified_ns <= recorded_ns,
                build_id => hex(&binary.layout.build_id).eq_ignore_ascii_case(build_id),
            };
            ensure!(is_same, "it is another build than the one that was sampled");
            Ok(binary)
        };
        let binary = at_its_path().or_else(|cause| {
            let copy = finder.by_build_id(&mapping.build_id.to_ascii_lowercase());
            copy.filter(|copy| copy.layout.section(".text").is_some())
                .map_or(Err(cause), |copy| open(copy.file))
        })?;
        let tables = Arc::new(Tables::new(binary));
        Ok(Self { symbols: NativeSymbols::load(tables.clone(), finder, &mut |_| true), tables })
    }

    /// A profile's address as the binary's own.
    pub fn address(&self, mapping: &Mapping, address: u64) -> Option<u64> {
        elf_address(mapping, address, &self.tables.binary.layout).map(|address| address.0)
    }

    /// All instructions of the functions that hold these addresses, in order.
    pub fn functions_at(&self, addresses: impl IntoIterator<Item = u64>) -> Result<Vec<Instruction>> {
        let Binary { file, layout, .. } = &self.tables.binary;
        let arch = layout.arch.context("it is for a processor other than x86-64 and arm64")?;
        let decoded = file.read(|bytes| {
            let mut decoded = Vec::new();
            for (start, end) in self.extents(bytes, addresses) {
                let Some(segment) = layout.starting_at(ElfAddress(start)) else { continue };
                let code = segment.bytes(bytes);
                decoded.extend(decode::all(arch, code, start).take_while(|it| it.addresses.start < end));
            }
            decoded
        });
        let mut decoded = decoded.context("it has changed while it was read")?;
        decoded.sort_by_key(|instruction| instruction.addresses.start);
        decoded.dedup_by_key(|instruction| instruction.addresses.start);
        let frames = self.frames(decoded.iter().map(|instruction| instruction.addresses.start));
        let mut callees =
            self.frames(decoded.iter().filter_map(|instruction| instruction.callee)).into_iter();
        let instructions = decoded.into_iter().zip(frames).map(|(decoded, frames)| {
            let callee = decoded.callee.and_then(|_| callees.next()?.pop());
            let callee = callee.map_or(String::new(), |frame| format!(" <{}>", frame.function.name));
            Instruction { addresses: decoded.addresses, text: decoded.text + &callee, frames }
        });
        Ok(instructions.collect())
    }

    /// The end of each stretch of code, by its start. x86 code can be decoded only from the start of an instruction.
    fn extents(&self, bytes: &[u8], addresses: impl IntoIterator<Item = u64>) -> BTreeMap<u64, u64> {
        let mut extents = BTreeMap::new();
        for address in addresses {
            let whole = self.tables.function_range(bytes, ElfAddress(address));
            let extent = whole.filter(|it| it.end - it.start <= MAX_FUNCTION_BYTES).unwrap_or_else(|| {
                let start = self.tables.function_start(bytes, ElfAddress(address)).map(|start| start.0);
                let start = start.filter(|&start| address.wrapping_sub(start) <= MAX_FUNCTION_BYTES);
                start.unwrap_or(address)..address.saturating_add(BYTES_AFTER_SAMPLE)
            });
            let end = extents.entry(extent.start).or_default();
            *end = extent.end.max(*end);
        }
        extents
    }

    fn frames(&self, addresses: impl Iterator<Item = u64>) -> Vec<Vec<SourceFrame>> {
        let namings = self.symbols.name_all(&addresses.map(ElfAddress).collect::<Vec<_>>(), &mut |_| true);
        let frames = namings.into_iter().map(|naming| match naming {
            Naming::Named(frames) => frames,
            Naming::Unnamed(_) => Vec::new(),
        });
        frames.collect()
    }
}
