//! The binaries that were mapped. One is used only if it is still what it was then.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use profiler_code::binary::{self, Binary, DebugFinder, Handle, MappedFile, VDSO_PATH};
use profiler_common::address::{Address, FileOffset};
use profiler_common::unwind::Site;
use profiler_profiles::formats::perf_data::{Facts, FileIdentity, Map};
use profiler_profiles::printable;
use profiler_support::files::open_regular;

use super::provenance::{is_from_here, is_same_build, perfs_copy};
use crate::pipeline::MappedBinary;
use crate::process::{Backing, Mapping, generation, is_shared_memory, without_deleted_mark};

const MAX_FILES: usize = 1 << 20;

pub struct Files {
    finder: Arc<DebugFinder>,
    root: Option<Handle>,
    /// By path and identity. The pipeline knows a file by an inode number, which is its index here plus one.
    known: IndexMap<(Vec<u8>, FileIdentity), KnownFile, RandomState>,
}

struct KnownFile {
    /// All that were mapped.
    offsets: Range<FileOffset>,
    is_reported_missing: bool,
}

impl Files {
    pub fn new(finder: Arc<DebugFinder>) -> Self {
        Self { finder, root: Handle::at("/").ok(), known: IndexMap::default() }
    }

    pub fn add(&mut self, map: &Map) -> Result<Mapping> {
        const GENERATED: [&[u8]; 2] = [b"//anon", b"/memfd:"];
        let is_special =
            [VDSO_PATH, "[vsyscall]", "[unknown]"].iter().any(|name| map.path == name.as_bytes());
        let is_generated = !is_special && map.path.starts_with(b"[")
            || is_shared_memory(map.path)
            || GENERATED.iter().any(|start| map.path.starts_with(start));
        let addresses = Address(map.addresses.start)..Address(map.addresses.end);
        if is_generated {
            return Ok(Mapping { addresses, offset: FileOffset(0), backing: Backing::Anonymous });
        }
        let end = map.offset.saturating_add(map.addresses.end - map.addresses.start);
        let (path, offsets) = if end > Site::MAX_OFFSET.0 + 1 {
            (&b"[unknown]"[..], FileOffset(0)..Site::MAX_OFFSET)
        } else {
            (without_deleted_mark(map.path), FileOffset(map.offset)..FileOffset(end))
        };
        let entry = self.known.entry((path.into(), map.identity.clone()));
        ensure!(entry.index() < MAX_FILES, "it is over the limit of {MAX_FILES} mapped files");
        let backing = Backing::new(path, 0, entry.index() as u64 + 1, 0, 0);
        let all =
            &mut entry.or_insert(KnownFile { offsets: offsets.clone(), is_reported_missing: false }).offsets;
        *all = all.start.min(offsets.start)..all.end.max(offsets.end);
        Ok(Mapping { addresses, offset: offsets.start, backing })
    }

    /// `None` for a mapping that is not from [`Self::add`].
    pub fn open(&mut self, facts: &Facts, mapping: &Mapping) -> Option<MappedBinary> {
        let index = mapping.file()?.inode as usize - 1;
        let ((path, identity), _) = self.known.get_index(index)?;
        let build_id = match identity {
            FileIdentity::BuildId(id) => id,
            _ => facts.build_ids.get(path).map_or(&[][..], Vec::as_slice),
        };
        if let Some(binary) = self.find(facts, path, identity, build_id) {
            return Some(MappedBinary::Found { binary: Box::new(binary), is_layered: false });
        }
        let build_id = binary::hex(build_id);
        let ((path, _), known) = self.known.get_index_mut(index)?;
        if !known.is_reported_missing
            && path.starts_with(b"/")
            && self.finder.by_build_id(&build_id).is_none()
        {
            log::warn!(
                "{} is gone or has changed, so its frames get no names",
                printable(&String::from_utf8_lossy(path))
            );
        }
        known.is_reported_missing = true;
        Some(MappedBinary::Missing { build_id, offsets: known.offsets.clone() })
    }

    fn find(&self, facts: &Facts, path: &[u8], identity: &FileIdentity, build_id: &[u8]) -> Option<Binary> {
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
                FileIdentity::Inode { number, generation, .. } => {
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
