//! From an address in a process to a site in a binary. What is found out for a stack that the kernel has copied is
//! passed on to the kernel, so that it can unwind the next such stack alone.

mod go;
mod owners;
mod sleeper;

use std::cell::Cell;

use profiler_code::binary::{Binary, Stamp, VDSO_PATH};
use profiler_code::unwind::{AddressSpace, StackCopy, UserStack};
use profiler_common::address::{Address, FileOffset};
use profiler_common::record::{BindingKey, Vma};
use profiler_common::runtime::{Memory, RuntimeMapping, SampledThread, Unwound};
use profiler_common::unwind::{BinaryId, Binding, Column, Cursor, Rule, RuntimeId, Site, Stop};

use super::binaries::Binaries;
use super::runtimes::SampledProcess;
use crate::pipeline::source::{Host, MappedBinary};
use crate::process::{Backing, Listing, Mapping, Process, ProcessView, moved_code_offset, next_file};

/// What a mapping was found to hold.
pub type CachedCode = Cell<Option<Code>>;

#[derive(Clone, Copy)]
pub struct Code {
    /// It turns an address in the mapping into a site.
    binding: Binding,
    /// The file as it was when opened, if the mapping is of that very file; and whether it is layered.
    file: Option<(Stamp, bool)>,
    /// The search for runtimes has found that it is no binary's, and has not asked whose code it is.
    is_provisional: bool,
}

impl Code {
    fn new(address: Address, site: Site, file: Option<(Stamp, bool)>) -> Self {
        Self { binding: Binding::new(address.0, site), file, is_provisional: false }
    }
}

/// One process at the time of one sample.
pub struct Locator<'a> {
    pub host: &'a mut dyn Host,
    binaries: &'a mut Binaries,
    process: &'a mut Process<CachedCode>,
    sampled: &'a SampledProcess,
    view: ProcessView,
    time_ns: u64,
    /// The VMA in which the kernel stopped, and how its addresses are bound if that is known.
    vma: Option<Vma>,
    vma_binding: Option<Binding>,
    /// Where the copy's first frame is.
    first_address: Option<Address>,
    /// All of the process's mappings, asked of the host at most once.
    listing: Option<Listing>,
    /// For each runtime whose binary the stack has passed through, an address in that binary and its site.
    runtime_places: Vec<(Address, Site)>,
    /// The set of those that have had their try at attaching for this sample.
    tried_runtimes: u16,
    is_looking_for_runtimes: bool,
}

impl<'a> Locator<'a> {
    pub fn new(
        host: &'a mut dyn Host,
        binaries: &'a mut Binaries,
        process: &'a mut Process<CachedCode>,
        sampled: &'a SampledProcess,
    ) -> Self {
        let (vma, vma_binding, listing, runtime_places, tried_runtimes, is_looking_for_runtimes) =
            Default::default();
        Self {
            host,
            binaries,
            process,
            sampled,
            view: sampled.view,
            time_ns: sampled.time_ns,
            vma,
            vma_binding,
            first_address: None,
            listing,
            runtime_places,
            tried_runtimes,
            is_looking_for_runtimes,
        }
    }

    /// Appends the rest of the stack.
    pub fn unwind(&mut self, copy: &StackCopy, vma: Option<Vma>, stack: &mut UserStack) {
        (self.vma, self.first_address) = (vma, Some(Address(copy.cursor.address())));
        if let Some(vma) = &vma {
            self.vma_binding =
                self.known_to_kernel(vma).or_else(|| self.bind_vma(vma, Address(copy.cursor.address())));
        }
        let first_new = stack.sites.len();
        copy.unwind(self, stack);
        if let Some(maps) = self.host.kernel_maps() {
            self.binaries.load_hot_pages(maps, &stack.sites[first_new..], stack.stop == Stop::CopyEnded);
        }
        // Inside `exec` and `exit` perf has no stack to copy, and the registers may be the old program's.
        if copy.bytes.is_empty() && stack.sites.is_empty() {
            stack.stop = Stop::NoUserMemory;
        }
    }

    fn known_to_kernel(&mut self, vma: &Vma) -> Option<Binding> {
        let maps = self.host.kernel_maps()?;
        let of_file =
            maps.binding(vma.file_key).map(|file| Binding::new(vma.start, file.site(vma.file_offset)));
        of_file.or_else(|| maps.binding(vma.key))
    }

    /// The kernel's view is the truth. Ours is used only if it agrees, since a wrong binding would last.
    fn bind_vma(&mut self, vma: &Vma, address: Address) -> Option<Binding> {
        let code = if vma.file_key == BindingKey::VDSO {
            let addresses = Address(vma.start)..Address(vma.end);
            self.examine(&Mapping { addresses, offset: FileOffset(0), backing: Backing::Vdso }, address)?
        } else {
            self.confirmed(vma, address).or_else(|| {
                self.read_mappings(|mapping| {
                    mapping.addresses.contains(&address) && matches_vma(mapping, vma)
                });
                self.confirmed(vma, address)
            })?
        };
        let site = code.binding.site(address.0);
        // A runtime's file may hold managed code too, in mappings of its own, as a single-file .NET program does.
        // An interpreter's does not. It must be bound as a file, or each new process would begin without its frames.
        let runtimes = &self.binaries.runtimes;
        let is_all_native = runtimes.unwinding() & !runtimes.interpreters() & site.runtime().bit() == 0;
        let (key, position) = if code.file.is_some() && is_all_native || vma.file_key == BindingKey::VDSO {
            (vma.file_key, vma.file_offset + (address.0 - vma.start))
        } else {
            (vma.key, address.0)
        };
        if let Some(maps) = self.host.kernel_maps() {
            maps.bind(key, Binding::new(position, site), site.binary().map(|(id, _)| id));
        }
        Some(code.binding)
    }

    fn confirmed(&mut self, vma: &Vma, address: Address) -> Option<Code> {
        let entry = self
            .process
            .mapping_at(address, self.time_ns)
            .filter(|entry| matches_vma(&entry.mapping, vma))?;
        // The kernel does not know this file, so it may have changed since it was examined.
        entry
            .cached
            .set(entry.cached.get().filter(|code| code.file.is_some_and(|file| is_same_file(file, vma))));
        self.code_at(address).filter(|code| code.file.is_none_or(|file| is_same_file(file, vma)))
    }

    /// Takes the mappings from the host, if one of them passes the test. A process that has already ended
    /// or called `exec` may have left its parent with the same ones.
    fn read_mappings(&mut self, test: impl Fn(&Mapping) -> bool) {
        let executable = |listing: &Listing| -> Vec<_> {
            listing.iter().filter(|(_, executable)| *executable).map(|(mapping, _)| mapping.clone()).collect()
        };
        let own = executable(self.listing());
        if own.iter().any(&test) {
            return self.process.replace_mappings(own.into_iter());
        }
        let vma = self.vma;
        if !self.process.is_complete && (vma.is_some() || self.process.runs_parents_program) {
            let parents = executable(&self.host.mappings(ProcessView::of(self.view.parent)));
            if parents.iter().any(|mapping| test(mapping) && vma.is_none_or(|vma| matches_vma(mapping, &vma)))
            {
                self.process.inherit_mappings(parents.into_iter());
            }
        }
    }

    fn listing(&mut self) -> &Listing {
        self.listing.get_or_insert_with(|| self.host.mappings(self.view))
    }

    fn code_at(&mut self, address: Address) -> Option<Code> {
        let entry = self.process.mapping_at(address, self.time_ns)?;
        let is_current = |code: &Code| {
            code.binding.site(address.0).binary().is_none_or(|(id, _)| self.binaries.is_current(id))
        };
        let is_enough = |code: &Code| !code.is_provisional || self.is_looking_for_runtimes;
        if let Some(code) = entry.cached.get().filter(is_current).filter(is_enough) {
            return Some(code);
        }
        let mapping = entry.mapping.clone();
        let code = self.examine(&mapping, address);
        self.process.mapping_at(address, self.time_ns)?.cached.set(code);
        code
    }

    fn examine(&mut self, mapping: &Mapping, address: Address) -> Option<Code> {
        let offset = mapping.offset_of(address);
        let in_binary = |id: BinaryId, file| Some(Code::new(address, Site::in_binary(id, offset), file));
        // A file's call chains can hold stray addresses, and one of those must not decide for its whole mapping.
        let is_live = self.host.is_live();
        let holds_code = |binary: &Binary| !is_live || holds_code(binary, offset);
        let name = match &mapping.backing {
            Backing::Anonymous => return Some(self.moved_or_generated(mapping, address)),
            Backing::Vdso => None,
            Backing::File(name) => Some(name),
        };
        if let Some(id) = name.and_then(|name| self.binaries.by_inode(name)) {
            let binary = self.binaries.binary(id);
            if binary.is_none_or(holds_code) {
                return in_binary(id, binary.map(|binary| (binary.file.stamp(), false)));
            }
        }
        let (id, file) = match self.host.open(self.view, mapping) {
            MappedBinary::Found { binary, .. } if name.is_none() => {
                (self.binaries.add(self.host, *binary)?, None)
            }
            MappedBinary::Found { binary, is_layered } if holds_code(&binary) => {
                // Where code starts at a file's first byte, a copy of it looks like a binary that was cut off.
                if !binary.layout.is_complete
                    && let Some(code) = self.moved(mapping, address)
                {
                    return Some(code);
                }
                let stamp = binary.file.stamp();
                (self.binaries.add(self.host, *binary)?, Some((stamp, is_layered)))
            }
            MappedBinary::Found { .. } | MappedBinary::Other => {
                return Some(self.moved_or_generated(mapping, address));
            }
            MappedBinary::Missing { build_id, offsets } => {
                let path = name.map_or(VDSO_PATH.into(), |name| name.path.to_string_lossy().into());
                (self.binaries.add_missing(path, build_id, offsets)?, None)
            }
        };
        if let Some(name) = name.filter(|_| file.is_none_or(|(_, is_layered)| !is_layered)) {
            self.binaries.remember_inode(self.host, name, id);
        }
        in_binary(id, file)
    }

    fn moved_or_generated(&mut self, mapping: &Mapping, address: Address) -> Code {
        let generated = |runtime| Code::new(address, Site::generated(address, runtime), None);
        if self.is_looking_for_runtimes {
            return Code { is_provisional: true, ..generated(RuntimeId::NONE) };
        }
        self.moved(mapping, address)
            .unwrap_or_else(|| generated(self.runtime_that_owns(mapping).unwrap_or(RuntimeId::NONE)))
    }

    /// Memory of no binary may lie where the binary that is mapped around it has its code: programs move
    /// theirs onto huge pages that way.
    fn moved(&mut self, mapping: &Mapping, address: Address) -> Option<Code> {
        let listing: Vec<_> = self.listing().iter().map(|(other, _)| other.clone()).collect();
        let neighbour = next_file(&listing, mapping)?;
        let MappedBinary::Found { binary, .. } = self.host.open(self.view, neighbour) else { return None };
        let offset = moved_code_offset(&listing, neighbour, &binary.layout, address)?;
        let site = Site::in_binary(self.binaries.add(self.host, *binary)?, offset);
        Some(Code::new(address, site, None))
    }

    fn find_site(&mut self, address: Address) -> Result<Site, Stop> {
        let vma = self.vma;
        if vma.is_some_and(|vma| (vma.start..vma.end).contains(&address.0)) {
            return self.vma_binding.map(|binding| binding.site(address.0)).ok_or(Stop::NoFile);
        }
        if !self.process.is_complete && self.process.mapping_at(address, self.time_ns).is_none() {
            // The process must still have the code that was sampled, and so not have called `exec`.
            let first_address = self.first_address;
            self.read_mappings(|mapping| match vma {
                Some(vma) => mapping.addresses.contains(&Address(vma.start)) && matches_vma(mapping, &vma),
                None => first_address.is_none_or(|first| mapping.addresses.contains(&first)),
            });
        }
        let unknown = if self.process.is_complete { Stop::NotCode } else { Stop::NoFile };
        self.code_at(address).map(|code| code.binding.site(address.0)).ok_or(unknown)
    }
}

impl AddressSpace for Locator<'_> {
    fn site(&mut self, address: Address) -> Result<Site, Stop> {
        let site = self.find_site(address)?;
        if site.runtime() != RuntimeId::NONE
            && site.binary().is_some()
            && !self.runtime_places.iter().any(|(_, seen)| seen.runtime() == site.runtime())
            && let Some(maps) = self.host.kernel_maps()
        {
            self.runtime_places.push((address, site));
            let image = self.view.image;
            maps.set_runtime_mapping(image, RuntimeMapping::new(image, Binding::new(address.0, site), site));
        }
        Ok(site)
    }

    fn rule(&mut self, site: Site) -> Rule {
        // The user chose stack copies for want of frame pointers, so following one would skip callers.
        if !self.host.is_live() && self.binaries.is_missing(site) {
            return Rule::UNSUPPORTED;
        }
        self.binaries.rule(self.host, site).unwrap_or(Rule::UNSUPPORTED)
    }

    fn column(&mut self, site: Site, column: Column) -> Rule {
        self.binaries.column(self.host, site, column).unwrap_or(Rule::UNSUPPORTED)
    }

    fn read_code(&mut self, address: Address, into: &mut [u8]) -> Result<(), Stop> {
        let is_read = match self.find_site(address)?.binary() {
            Some((id, offset)) => {
                self.binaries.binary(id).is_some_and(|binary| read_file(binary, offset, into))
            }
            None => self.host.is_live() && self.sampled.memory.read(address.0, into),
        };
        if is_read { Ok(()) } else { Err(Stop::NoFile) }
    }

    fn remember_guess(&mut self, key: u64, rule: Rule) {
        if let Some(maps) = self.host.kernel_maps() {
            maps.remember_guess(key, rule);
        }
    }

    fn unwind_in_runtime(
        &mut self,
        thread: &dyn SampledThread,
        site: Site,
        cursor: &Cursor,
    ) -> Option<Unwound> {
        if self.binaries.runtimes.unwinding() & site.runtime().bit() == 0 {
            return None;
        }
        self.attach(site.runtime(), site.binary().map(|_| (Address(cursor.address()), site)));
        let (runtime, instance) = self.binaries.runtimes.in_process(site.runtime(), self.sampled)?;
        runtime.unwind_frame(&instance?, thread, site, cursor)
    }
}

/// Beyond its end a file reads as zeros, as the rest of its last page does.
fn read_file(binary: &Binary, offset: FileOffset, into: &mut [u8]) -> bool {
    let copy = |file: &[u8]| {
        let bytes = file.get(offset.0 as usize..).unwrap_or_default();
        let length = bytes.len().min(into.len());
        into[..length].copy_from_slice(&bytes[..length]);
        into[length..].fill(0);
    };
    binary.file.read(copy).is_some()
}

fn holds_code(binary: &Binary, offset: FileOffset) -> bool {
    binary.layout.code_at_offset(offset).is_some() && binary.file.stamp().size <= Site::MAX_OFFSET.0
}

fn matches_vma(mapping: &Mapping, vma: &Vma) -> bool {
    let has_file = vma.file_key != BindingKey::ANONYMOUS && vma.file_key != BindingKey::VDSO;
    match mapping.backing {
        Backing::File(_) => has_file && mapping.offset_of(Address(vma.start)).0 == vma.file_offset,
        Backing::Vdso | Backing::Anonymous => !has_file,
    }
}

fn is_same_file((stamp, is_layered): (Stamp, bool), vma: &Vma) -> bool {
    (stamp.size, stamp.modified_ns) == (vma.file_size, vma.file_modified_ns)
        && (is_layered || stamp.inode == vma.file_inode)
}
