//! The binaries that were mapped. One is used only if it is still what it was then.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use profiler_code::binary::{self, Binary, DebugFinder, Handle, MappedFile, VDSO_PATH, open_regular};
use profiler_code::unwind::Tables;
use profiler_common::address::FileOffset;
use profiler_common::unwind::{PageSpan, Row, Rule, Site, find_rule};
use profiler_profiles::formats::perf_data::{Facts, FileIdentity, Map};

use super::{is_from_here, is_same_build, perfs_copy};
use crate::process::generation;

const MAX_FILES: usize = 1 << 20;
/// At this many, all are closed. Each takes a descriptor.
const MAX_OPEN: usize = 256;
const MAX_CACHED_ROWS: usize = 1 << 22;

pub struct Files<'a> {
    pub finder: &'a DebugFinder,
    root: Option<Handle>,
    /// By path and identity, the offsets that were mapped. A site's number is an index into it.
    known: IndexMap<(Vec<u8>, FileIdentity), Range<u64>, RandomState>,
    open: HashMap<u32, Option<Arc<Tables>>>,
    pages: HashMap<Site, Option<Vec<Row>>>,
    cached_rows: usize,
}

impl<'a> Files<'a> {
    pub fn new(finder: &'a DebugFinder) -> Self {
        let (known, open, pages) = Default::default();
        Self { finder, root: Handle::at("/").ok(), known, open, pages, cached_rows: 0 }
    }

    /// The site of its first address.
    pub fn add(&mut self, map: &Map) -> Result<Site> {
        const GENERATED: [&[u8]; 5] = [b"//anon", b"/anon_hugepage", b"/dev/zero", b"/memfd:", b"/SYSV"];
        let is_special =
            [VDSO_PATH, "[vsyscall]", "[unknown]"].iter().any(|name| map.path == name.as_bytes());
        let is_generated = !is_special && map.path.starts_with(b"[")
            || GENERATED.iter().any(|start| map.path.starts_with(start));
        if is_generated {
            return Ok(Site(map.addresses.start & u64::MAX >> 1));
        }
        let offsets = map.offset..map.offset.saturating_add(map.addresses.end - map.addresses.start);
        let (path, offsets) = match map.path.strip_suffix(b" (deleted)").unwrap_or(map.path) {
            _ if offsets.end > Site::MAX_OFFSET + 1 => (&b"[unknown]"[..], 0..Site::MAX_OFFSET),
            path => (path, offsets),
        };
        let entry = self.known.entry((path.into(), map.identity.clone()));
        let number = entry.index();
        let all = entry.or_insert(offsets.clone());
        *all = all.start.min(offsets.start)..all.end.max(offsets.end);
        ensure!(number < MAX_FILES, "it is over the limit of {MAX_FILES} mapped files");
        Ok(Site::in_binary(number as u32, offsets.start))
    }

    /// Its path, its recorded build id, and the offsets that were mapped.
    pub fn describe<'b>(&'b self, facts: &'b Facts, number: u32) -> Option<(&'b [u8], &'b [u8], Range<u64>)> {
        let ((path, identity), offsets) = self.known.get_index(number as usize)?;
        let build_id = match identity {
            FileIdentity::BuildId(id) => id,
            _ => facts.build_ids.get(path).map_or(&[][..], Vec::as_slice),
        };
        Some((path, build_id, offsets.clone()))
    }

    pub fn tables(&mut self, facts: &Facts, number: u32) -> Option<Arc<Tables>> {
        if !self.open.contains_key(&number) {
            if self.open.len() >= MAX_OPEN {
                self.open.clear();
            }
            self.open.insert(number, self.find(facts, number).map(|binary| Arc::new(Tables::new(binary))));
        }
        self.open[&number].clone()
    }

    /// `None` without the file.
    pub fn rule(&mut self, facts: &Facts, site: Site) -> Option<Rule> {
        let Some((number, offset)) = site.binary() else { return Some(Rule::NONE) };
        if !self.pages.contains_key(&site.page()) {
            if self.cached_rows > MAX_CACHED_ROWS {
                (self.pages, self.cached_rows) = Default::default();
            }
            let rows = self
                .tables(facts, number)
                .and_then(|tables| tables.page(FileOffset(site.page().binary()?.1)));
            self.cached_rows += rows.as_ref().map_or(0, Vec::len) + 8;
            self.pages.insert(site.page(), rows);
        }
        let rows = self.pages[&site.page()].as_ref()?;
        find_rule(PageSpan { first: 0, rows: rows.len() as u32 }, offset, |row| {
            rows.get(row as usize).copied()
        })
    }

    fn find(&self, facts: &Facts, number: u32) -> Option<Binary> {
        let (path, build_id, _) = self.describe(facts, number)?;
        let identity = &self.known.get_index(number as usize)?.0.1;
        let is_vdso = path == VDSO_PATH.as_bytes();
        let load = |file| Binary::new(String::from_utf8_lossy(path).into(), file, self.root.clone()).ok();
        let at = |path: &Path| open_regular(path).ok().filter(|_| path.is_absolute());
        let in_place = at(Path::new(OsStr::from_bytes(path)));
        let map = |file| load(MappedFile::new(file).ok()?);
        if build_id.is_empty() {
            let release = rustix::system::uname().release().to_string_lossy().into_owned();
            let is_this_kernel = facts.kernel_release.as_ref().is_none_or(|recorded| *recorded == release);
            return match identity {
                _ if is_vdso => binary::vdso().ok().filter(|_| is_this_kernel && is_from_here(facts)),
                FileIdentity::Inode { number, generation } => {
                    map(in_place.filter(|file| is_same_inode(file, *number, *generation))?)
                }
                _ => map(in_place.filter(|_| is_from_here(facts))?),
            };
        }
        let fits = |binary: &Binary| is_same_build(build_id, &binary.layout.build_id);
        let kept_by_perf = || map(at(&perfs_copy(build_id, if is_vdso { "vdso" } else { "elf" })?)?);
        // A debug file has no code, but a whole binary may be among them.
        let given = || load(self.finder.by_build_id(&binary::hex(build_id))?.file);
        (if is_vdso { binary::vdso().ok() } else { in_place.and_then(map) }.filter(fits))
            .or_else(|| kept_by_perf().filter(fits))
            .or_else(|| given().filter(|binary| binary.layout.section(".text").is_some()))
    }
}

/// An overlay puts its layer in the high bits of a number.
fn is_same_inode(file: &File, number: u64, recorded_generation: u64) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.ino() as u32 == number as u32)
        && (recorded_generation == 0 || generation(file).is_none_or(|now| now == recorded_generation as u32))
}
