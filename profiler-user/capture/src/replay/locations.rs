//! Names every place, and makes it a location of the same index.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use anyhow::{Result, anyhow};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use profiler_code::binary::{Handle, file_name, hex};
use profiler_code::symbols::{JitName, JitOwner, JitSymbols, Naming, NativeSymbols, add_names, placeholder};
use profiler_common::address::{Address, FileOffset};
use profiler_profiles::formats::perf_data::Facts;
use profiler_profiles::{CodeKind, Function, Line, Location, Mapping, Profile, printable};

use super::files::Files;
use super::is_from_here;
use super::stack::Place;

/// The DWARF parser and the demanglers recurse.
const STACK_BYTES: usize = 16 << 20;
const PAGE_BYTES: u64 = 4096;

pub fn add(
    profile: &mut Profile,
    places: &IndexSet<Place, RandomState>,
    files: &mut Files,
    facts: &Facts,
) -> Result<()> {
    let work = || {
        let mut tables = Tables::default();
        let (mut native, mut generated) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        tables.locations = vec![Location { mapping: None, address: 0, lines: Vec::new() }; places.len()];
        for (index, place) in places.iter().enumerate() {
            match place {
                Place::Native(site) => {
                    site.binary()
                        .into_iter()
                        .for_each(|(file, at)| native.entry(file).or_default().push((index, at)));
                }
                Place::Generated { pid, address } => {
                    generated.entry(*pid).or_default().push((index, *address))
                }
                Place::Kernel(frame) => {
                    let name = frame.name.as_deref().unwrap_or(&frame.module);
                    tables.set_named(index, Some(whole(&frame.module, CodeKind::Kernel)), frame.offset, name);
                }
                Place::Named { name, binary, kind } => {
                    tables.set_named(index, kind.map(|kind| whole(binary, kind)), 0, name);
                }
            }
        }
        native.iter().for_each(|(&file, offsets)| tables.name_native(files, facts, file, offsets));
        generated.iter().for_each(|(&pid, addresses)| tables.name_generated(facts, pid, addresses));
        profile.mappings = tables.mappings.into_iter().collect();
        profile.functions = tables.functions.into_iter().collect();
        profile.locations = tables.locations;
        add_names(profile, files.finder, &tables.missing_builds);
    };
    thread::scope(|scope| {
        let naming =
            thread::Builder::new().name("name".into()).stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        naming.join().map_err(|_| anyhow!("its frames could not be named"))
    })
}

fn whole(path: &str, kind: CodeKind) -> Mapping {
    Mapping { path: path.into(), build_id: String::new(), start: 0, limit: 1 << 32, file_offset: 0, kind }
}

#[derive(Default)]
struct Tables {
    mappings: IndexSet<Mapping, RandomState>,
    functions: IndexSet<Function, RandomState>,
    locations: Vec<Location>,
    /// A debug file may still name them.
    missing_builds: BTreeSet<String>,
}

impl Tables {
    fn set(&mut self, index: usize, mapping: Option<Mapping>, address: u64, frames: Vec<(Function, i64)>) {
        let line = |(function, line)| Line { function: self.functions.insert_full(function).0 as u32, line };
        let lines = frames.into_iter().map(line).collect();
        let mapping = mapping.map(|mapping| self.mappings.insert_full(mapping).0 as u32);
        self.locations[index] = Location { mapping, address, lines };
    }

    fn set_named(&mut self, index: usize, mapping: Option<Mapping>, address: u64, name: &str) {
        self.set(index, mapping, address, vec![(Function::named(name), 0)]);
    }

    fn name_native(&mut self, files: &mut Files, facts: &Facts, file: u32, offsets: &[(usize, u64)]) {
        let found = files.tables(facts, file);
        let (path, build_id, mapped) = files.describe(facts, file).unwrap_or((b"[unknown]", b"", 0..0));
        let (path, build_id) = (String::from_utf8_lossy(path), hex(build_id));
        // Without the file, an address is an offset in it.
        let (start, limit) = (mapped.start, mapped.end);
        let raw = Mapping { build_id, start, limit, file_offset: start, ..whole(&path, CodeKind::Native) };
        for &(index, offset) in offsets {
            self.set_named(index, Some(raw.clone()), offset, &placeholder(file_name(&path), offset));
        }
        let Some(tables) = found else {
            if path.starts_with('/') && files.finder.by_build_id(&raw.build_id).is_none() {
                log::warn!("{} is gone or has changed, so its frames get no names", printable(&path));
            }
            self.missing_builds.insert(raw.build_id);
            return;
        };
        let layout = &tables.binary.layout;
        let in_code = |&(index, offset): &(usize, u64)| {
            let segment = layout.code_at_offset(FileOffset(offset))?;
            Some(((index, segment), segment.address_of(FileOffset(offset))))
        };
        let (places, addresses): (Vec<_>, Vec<_>) = offsets.iter().filter_map(in_code).unzip();
        let namings = NativeSymbols::load(tables.clone(), files.finder).name_all(&addresses);
        let build_id = hex(&layout.build_id);
        for (((index, segment), address), naming) in places.into_iter().zip(addresses).zip(namings) {
            let into_page = segment.address.0 % PAGE_BYTES;
            let mapping = Mapping {
                build_id: build_id.clone(),
                start: segment.address.0 - into_page,
                limit: segment.addresses().end.0,
                file_offset: segment.offset.0.saturating_sub(into_page),
                ..whole(&path, CodeKind::Native)
            };
            let frames = match naming {
                Naming::Named(frames) => {
                    frames.into_iter().map(|frame| (frame.function, frame.line)).collect()
                }
                Naming::Unnamed(start) => vec![(Function::named(placeholder(file_name(&path), start.0)), 0)],
            };
            self.set(index, Some(mapping), address.0, frames);
        }
    }

    fn name_generated(&mut self, facts: &Facts, pid: u32, addresses: &[(usize, u64)]) {
        let tmp = Handle::at("/tmp").ok().filter(|_| is_from_here(facts));
        let user_ids = vec![rustix::process::getuid().as_raw()];
        let mut symbols = JitSymbols::new(JitOwner { tmp, pid, user_ids, started_ns: 0 });
        symbols.refresh(true);
        for &(index, address) in addresses {
            // A perf map has no times, so an address that it gives two names has none.
            let name = match [0, u64::MAX].map(|time_ns| symbols.name(Address(address), time_ns)) {
                [JitName::Known(first), JitName::Known(last)] if first == last => first,
                _ => "[jit]",
            };
            self.set_named(index, Some(whole("[jit]", CodeKind::Jit)), 0, name);
        }
    }
}
