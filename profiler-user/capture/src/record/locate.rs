//! From an address in a process to a site in a binary, for the stacks that the kernel hands over. What is
//! found out here is passed on to the kernel, so that it can do the next such stack alone.

use std::cell::Cell;

use profiler_code::binary::{self, Binary, Stamp};
use profiler_code::unwind::{AddressSpace, StackCopy};
use profiler_common::address::FileOffset;
use profiler_common::record::{Header, Region, VDSO_KEY};
use profiler_common::runtime::Host;
use profiler_common::unwind::{Binding, Rule, Site, Stop};

use super::catalog::Catalog;
use crate::process::{Mapping, Process, Source, Viewpoint, moved_code_offset, next_file, procfs};

/// What a mapping was found to hold.
pub type Memo = Cell<Option<Code>>;

#[derive(Clone, Copy)]
pub struct Code {
    /// From addresses.
    binding: Binding,
    /// The file as it was when opened, if the mapping is of that very file; and whether it is layered.
    file: Option<(Stamp, bool)>,
}

/// One process at the time of one tick.
pub struct Locator<'a> {
    catalog: &'a mut Catalog,
    process: &'a mut Process<Memo>,
    view: Viewpoint,
    time_ns: u64,
    image: u64,
    /// Whether the kernel has been told where the process's runtime is.
    has_set_host: bool,
    /// Where the kernel stopped, and how its addresses are bound if that is known.
    region: (Region, Option<Binding>),
    /// All of the process's mappings, read from `/proc` at most once.
    listing: Option<Vec<(Mapping, bool)>>,
}

impl<'a> Locator<'a> {
    /// Appends the rest of the stack to `frames`.
    pub fn unwind(
        catalog: &'a mut Catalog,
        process: &'a mut Process<Memo>,
        header: &Header,
        copy: &StackCopy,
        frames: &mut Vec<Site>,
        stack_pointers: &mut Vec<u32>,
    ) -> Stop {
        let view = Viewpoint { tid: header.tid, pid: header.pid, parent: process.parent };
        let region = copy.handover.region;
        let mut locator = Self {
            catalog,
            process,
            view,
            time_ns: header.time_ns,
            image: header.image,
            has_set_host: false,
            region: (region, None),
            listing: None,
        };
        let (first_new, address) = (frames.len(), copy.handover.cursor.address());
        if region.end != 0 {
            locator.region.1 =
                locator.known_to_kernel(&region).or_else(|| locator.introduce(&region, address));
        }
        let stop = copy.unwind(&mut locator, frames, |sp| stack_pointers.push(sp as u32));
        locator.catalog.warm(&frames[first_new..], stop == Stop::CopyEnded);
        stop
    }

    fn known_to_kernel(&self, region: &Region) -> Option<Binding> {
        let of_file = self.catalog.kernel.binding(region.file_key);
        let of_file = of_file.map(|file| Binding::new(region.start, file.site(region.file_offset)));
        of_file.or_else(|| self.catalog.kernel.binding(region.region_key))
    }

    /// The kernel's view is the truth. Ours is used only if it agrees, since a wrong binding would last.
    fn introduce(&mut self, region: &Region, address: u64) -> Option<Binding> {
        let code = if region.file_key == VDSO_KEY {
            let mapping = Mapping { addresses: region.start..region.end, offset: 0, source: Source::Vdso };
            self.examine(&mapping, address)?
        } else {
            self.confirmed(region, address).or_else(|| {
                self.seed(|mapping| mapping.addresses.contains(&address) && lines_up(mapping, region));
                self.confirmed(region, address)
            })?
        };
        let site = code.binding.site(address);
        if code.file.is_some() || region.file_key == VDSO_KEY {
            self.catalog.kernel.bind(region.file_key, region.file_offset + (address - region.start), site);
        } else {
            self.catalog.kernel.bind(region.region_key, address, site);
        }
        Some(code.binding)
    }

    fn confirmed(&mut self, region: &Region, address: u64) -> Option<Code> {
        let entry = self
            .process
            .mapping_at(address, self.time_ns)
            .filter(|entry| lines_up(&entry.mapping, region))?;
        // The kernel does not know this file, so it may have changed since the memo was made.
        entry
            .memo
            .set(entry.memo.get().filter(|code| code.file.is_some_and(|file| is_same_file(file, region))));
        self.code_at(address).filter(|code| code.file.is_none_or(|file| is_same_file(file, region)))
    }

    /// Takes the mappings from `/proc`, if one of them passes the test. A process that has already ended
    /// or called `exec` may have left its parent with the same ones.
    fn seed(&mut self, test: impl Fn(&Mapping) -> bool) {
        let executable = |listing: &[(Mapping, bool)]| -> Vec<_> {
            listing.iter().filter(|(_, executable)| *executable).map(|(mapping, _)| mapping.clone()).collect()
        };
        let own = executable(self.listing());
        if own.iter().any(&test) {
            return self.process.seed(own.into_iter());
        }
        if !self.process.is_complete {
            let parents = executable(&procfs::mappings(self.view.parent, self.view.parent));
            if parents.iter().any(|mapping| test(mapping) && lines_up(mapping, &self.region.0)) {
                self.process.seed_from_parent(parents.into_iter());
            }
        }
    }

    fn listing(&mut self) -> &[(Mapping, bool)] {
        self.listing.get_or_insert_with(|| {
            let listing = self.view.mappings();
            if listing.is_empty() { self.catalog.saved_mappings.of(self.image) } else { listing }
        })
    }

    fn code_at(&mut self, address: u64) -> Option<Code> {
        let entry = self.process.mapping_at(address, self.time_ns)?;
        if let Some(code) =
            entry.memo.get().filter(|code| self.catalog.is_current(code.binding.site(address)))
        {
            return Some(code);
        }
        let mapping = entry.mapping.clone();
        let code = self.examine(&mapping, address);
        self.process.mapping_at(address, self.time_ns)?.memo.set(code);
        code
    }

    fn examine(&mut self, mapping: &Mapping, address: u64) -> Option<Code> {
        let in_binary = |number: u32, file| Code {
            binding: Binding::new(address, Site::in_binary(number, mapping.offset_of(address))),
            file,
        };
        if let Some((number, binary)) = mapping.file().and_then(|name| self.catalog.by_inode(name))
            && holds_code(binary, mapping.offset_of(address))
        {
            return Some(in_binary(number, Some((binary.file.stamp(), false))));
        }
        match &mapping.source {
            Source::Vdso if mapping.addresses.start >> 32 != 0 => {
                Some(in_binary(self.catalog.add(binary::vdso().ok()?)?, None))
            }
            Source::Vdso => Some(in_binary(self.catalog.add_missing(binary::VDSO_PATH.into())?, None)),
            Source::Anonymous => Some(self.moved_or_generated(mapping, address)),
            Source::File(name) => match self.open(mapping) {
                Some(Some((binary, file))) if holds_code(&binary, mapping.offset_of(address)) => {
                    // Where code starts at a file's first byte, a copy of it looks like a binary that was cut off.
                    if !binary.layout.is_complete
                        && let Some(code) = self.moved(mapping, address)
                    {
                        return Some(code);
                    }
                    let (_, is_layered) = file;
                    let number =
                        if is_layered { self.catalog.add(binary) } else { self.catalog.add_plain(binary) };
                    Some(in_binary(number?, Some(file)))
                }
                Some(_) => Some(self.moved_or_generated(mapping, address)),
                None => Some(in_binary(self.catalog.add_missing(name.path.to_string_lossy().into())?, None)),
            },
        }
    }

    /// `Some(None)` for a file that is no binary.
    fn open(&self, mapping: &Mapping) -> Option<Option<(Binary, (Stamp, bool))>> {
        let opened = self.view.open_with_root(mapping, self.catalog.saved_mappings.root_of(self.image))?;
        let path = mapping.file()?.path.to_string_lossy();
        let Some(file) = opened.file.map().inspect_err(|error| log::debug!("{path}: {error}")).ok()? else {
            return Some(None);
        };
        let stamp = file.stamp();
        let binary = Binary::new(path.to_string(), file, opened.root);
        let binary = binary.inspect_err(|error| log::debug!("{path}: {error:#}"));
        Some(binary.ok().map(|binary| (binary, (stamp, opened.is_layered))))
    }

    fn moved_or_generated(&mut self, mapping: &Mapping, address: u64) -> Code {
        self.moved(mapping, address)
            .unwrap_or(Code { binding: Binding::new(address, Site(address)), file: None })
    }

    /// Memory of no binary may lie where the binary that is mapped around it has its code: programs move
    /// theirs onto huge pages that way.
    fn moved(&mut self, mapping: &Mapping, address: u64) -> Option<Code> {
        let listing: Vec<_> = self.listing().iter().map(|(other, _)| other.clone()).collect();
        let neighbour = next_file(&listing, mapping)?;
        let (binary, _) = self.open(neighbour)??;
        let offset = moved_code_offset(&listing, neighbour, &binary.layout, address)?;
        let site = Site::in_binary(self.catalog.add(binary)?, offset);
        Some(Code { binding: Binding::new(address, site), file: None })
    }

    fn find_site(&mut self, address: u64) -> Result<Site, Stop> {
        let (region, binding) = self.region;
        if (region.start..region.end).contains(&address) {
            return binding.map(|binding| binding.site(address)).ok_or(Stop::NoFile);
        }
        if !self.process.is_complete && self.process.mapping_at(address, self.time_ns).is_none() {
            // Only if the process still has the region that the kernel saw, and so has not called `exec`.
            self.seed(|mapping| {
                region.end == 0 || mapping.addresses.contains(&region.start) && lines_up(mapping, &region)
            });
        }
        let unknown = if self.process.is_complete { Stop::NotCode } else { Stop::NoFile };
        self.code_at(address).map(|code| code.binding.site(address)).ok_or(unknown)
    }
}

impl AddressSpace for Locator<'_> {
    fn site(&mut self, address: u64) -> Result<Site, Stop> {
        let site = self.find_site(address)?;
        if site.runtime() != 0 && !std::mem::replace(&mut self.has_set_host, true) {
            let image = self.image;
            self.catalog.runtimes.set_host(image, Host::new(image, Binding::new(address, site), site));
        }
        Ok(site)
    }

    fn rule(&mut self, site: Site) -> Result<Rule, Stop> {
        Ok(self.catalog.rule(site).unwrap_or(Rule::UNSUPPORTED))
    }
}

fn holds_code(binary: &Binary, offset: u64) -> bool {
    binary.layout.code_at_offset(FileOffset(offset)).is_some() && binary.file.stamp().size <= Site::MAX_OFFSET
}

fn lines_up(mapping: &Mapping, region: &Region) -> bool {
    match mapping.source {
        Source::File(_) => {
            region.file_key > VDSO_KEY && mapping.offset_of(region.start) == region.file_offset
        }
        Source::Vdso | Source::Anonymous => region.file_key <= VDSO_KEY && region.end != 0,
    }
}

fn is_same_file((stamp, is_layered): (Stamp, bool), region: &Region) -> bool {
    (stamp.size, stamp.modified_ns) == (region.file_size, region.file_modified_ns)
        && (is_layered || stamp.inode == region.file_inode)
}
