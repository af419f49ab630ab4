//! Naming the code of one binary, from the best source that it has.

use std::cell::OnceCell;
use std::sync::Arc;

use profiler_common::address::ElfAddress;
use profiler_profiles::{Function, demangle};

use super::dwarf::Dwarf;
use super::file::{FileSymbols, SourceFrame};
use super::memory::Grant;
use super::plt::{self, Slots, Target};
use crate::binary::{DebugFile, DebugFinder, LinkedFiles, VDSO_PATH, hex};
use crate::unwind::Tables;

#[derive(Clone, Debug, PartialEq)]
pub enum Naming {
    /// Innermost first.
    Named(Vec<SourceFrame>),
    /// The start of its function if that is known, and else the address itself.
    Unnamed(ElfAddress),
}

pub struct NativeSymbols {
    tables: Arc<Tables>,
    finder: DebugFinder,
    /// It lacks DWARF, and no debug file was found.
    lacks_debug_file: bool,
    /// A place where its debug file may be did not answer.
    is_search_unanswered: bool,
    /// Read only if Go's table or the debug file leaves an address unnamed.
    own: OnceCell<FileSymbols>,
    debug: Option<(DebugFile, FileSymbols)>,
    slots: OnceCell<Slots>,
}

impl NativeSymbols {
    pub fn load(tables: Arc<Tables>, finder: &DebugFinder, grant: Grant) -> Self {
        let binary = &tables.binary;
        let has_dwarf = binary.layout.section(".debug_info").is_some();
        let wants_more =
            binary.go.is_none() && (!has_dwarf || binary.layout.section(".gnu_debuglink").is_some());
        let found = if wants_more { finder.find(binary) } else { Ok(None) };
        let is_search_unanswered = found.is_err();
        let debug = found.ok().flatten().map(|debug| {
            let linked = LinkedFiles::of_debug_file(finder, &debug, Some(binary));
            let symbols = FileSymbols::load(&debug.file, &debug.layout, linked, grant);
            (debug, symbols)
        });
        let (finder, lacks_debug_file) = (finder.clone(), wants_more && debug.is_none());
        let (own, slots) = Default::default();
        Self { tables, finder, lacks_debug_file, is_search_unanswered, own, debug, slots }
    }

    /// The id of a file that would give better names: its debug file, or the supplement of its DWARF.
    pub fn missing_file(&self) -> Option<String> {
        let supplement = self.files().find_map(|file| file.dwarf.as_ref()?.missing_supplement.clone());
        supplement.or_else(|| self.lacks_debug_file.then(|| hex(&self.tables.binary.layout.build_id)))
    }

    pub fn is_search_unanswered(&self) -> bool {
        self.is_search_unanswered
    }

    /// The memory that has been granted for its symbol tables and DWARF.
    pub fn held_bytes(&self) -> u64 {
        self.files().map(|file| file.table_bytes).sum::<u64>() + self.dwarf_bytes()
    }

    pub fn dwarf_bytes(&self) -> u64 {
        self.files().flat_map(|file| &file.dwarf).map(Dwarf::bytes).sum()
    }

    fn files(&self) -> impl Iterator<Item = &FileSymbols> {
        self.own.get().into_iter().chain(self.debug.as_ref().map(|(_, symbols)| symbols))
    }

    /// Later names come from the symbol tables alone.
    pub fn drop_dwarf(&mut self) {
        let files = self.own.get_mut().into_iter().chain(self.debug.as_mut().map(|(_, symbols)| symbols));
        files.for_each(|file| file.dwarf = None);
    }

    /// Most of what was read of the files is never read again.
    pub fn release_pages(&self) {
        self.tables.binary.file.release_pages();
        self.debug.iter().for_each(|(debug, _)| debug.file.release_pages());
        self.files().flat_map(|file| &file.dwarf).for_each(Dwarf::release_pages);
    }

    /// One for each of the binary's own addresses. A file that has changed since it ran gives no names.
    pub fn name_all(&self, addresses: &[ElfAddress], grant: Grant) -> Vec<Naming> {
        let file = &self.tables.binary.file;
        let in_debug_file = self.debug.as_ref().and_then(|(debug, symbols)| {
            debug.file.read(|bytes| {
                addresses
                    .iter()
                    .map(|&address| symbols.frames(bytes, address, Some(&self.tables), grant))
                    .collect()
            })
        });
        let found = in_debug_file.unwrap_or_else(|| vec![Vec::new(); addresses.len()]);
        let own = file.read(|bytes| {
            let missing = addresses.iter().zip(&found).filter(|(_, frames)| frames.is_empty());
            missing.map(|(&address, _)| self.name_from_binary(bytes, address, grant)).collect::<Vec<_>>()
        });
        let mut own = own.into_iter().flatten();
        let namings = found.into_iter().zip(addresses).map(|(frames, &address)| match frames[..] {
            [] => own.next().unwrap_or(Naming::Unnamed(address)),
            _ => Naming::Named(frames),
        });
        namings.collect()
    }

    fn name_from_binary(&self, bytes: &[u8], address: ElfAddress, grant: Grant) -> Naming {
        let frames = self.go_frames(bytes, address);
        if !frames.is_empty() {
            return Naming::Named(frames);
        }
        let binary = &self.tables.binary;
        let own = self.own.get_or_init(|| {
            FileSymbols::load(
                &binary.file,
                &binary.layout,
                LinkedFiles::of_binary(&self.finder, binary),
                grant,
            )
        });
        let frames = own.frames(bytes, address, Some(&self.tables), grant);
        if !frames.is_empty() {
            return Naming::Named(frames);
        }
        let start = self.tables.function_start(bytes, address).unwrap_or(address);
        let name = self
            .stub_name(own, bytes, address)
            .or_else(|| plt::section_name(&binary.layout, address))
            .or_else(|| self.vdso_name(own, bytes, start));
        let Some(name) = name else { return Naming::Unnamed(start) };
        Naming::Named(vec![SourceFrame {
            function: demangle::function(&name, String::new()),
            ..SourceFrame::default()
        }])
    }

    fn go_frames(&self, bytes: &[u8], address: ElfAddress) -> Vec<SourceFrame> {
        let frames = self.tables.binary.go.iter().flat_map(|table| table.frames(bytes, address));
        frames.map(|frame| SourceFrame::new(frame, Function::named)).collect()
    }

    fn stub_name(&self, own: &FileSymbols, bytes: &[u8], address: ElfAddress) -> Option<String> {
        let layout = &self.tables.binary.layout;
        let slot = plt::slot_of_stub(layout, bytes, address)?;
        match self.slots.get_or_init(|| plt::slots(layout, bytes)).get(&slot)? {
            Target::Import(name) => Some(format!("{name}@plt")),
            Target::ChosenBy(chooser) => {
                let name = own.symbol(bytes, *chooser).filter(|found| found.start == *chooser)?.name;
                Some(format!("{}@plt", name.split('@').next()?))
            }
        }
    }

    /// The vDSO has only its exports' names, and some of those just jump to the code that does the work.
    fn vdso_name(&self, own: &FileSymbols, bytes: &[u8], start: ElfAddress) -> Option<String> {
        let binary = Some(&self.tables.binary).filter(|binary| binary.path == VDSO_PATH)?;
        let mut exports =
            own.starts().filter(|&export| plt::forwarded_to(&binary.layout, bytes, export) == Some(start));
        let export = exports.next().filter(|&first| exports.all(|other| other == first))?;
        Some(own.symbol(bytes, export)?.name.into())
    }
}
