//! Finding the separate debug file of a binary. A file is used only if it provably belongs to it.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::broker;
use super::debug_file::{DebugFile, SYSTEM_FOLDER, build_id_path};
use super::debuginfod::Debuginfod;
use super::elf::hex;
use super::executable::Binary;
use super::handle::Handle;

/// Of the files that lie loose in one of the user's folders.
const MAX_LOOSE_FILES: usize = 4096;

/// No debug file was found, but a place where one may be did not answer.
#[derive(Debug)]
pub struct Unanswered;

#[derive(Clone)]
pub struct DebugFinder {
    pub(super) folders: Vec<PathBuf>,
    loose_files: Arc<OnceLock<HashMap<String, PathBuf>>>,
    pub debuginfod: Option<Debuginfod>,
}

impl DebugFinder {
    pub fn new(folders: Vec<PathBuf>, debuginfod: Option<Debuginfod>) -> Self {
        Self { folders, loose_files: Arc::default(), debuginfod }
    }

    pub fn find(&self, binary: &Binary) -> Result<Option<DebugFile>, Unanswered> {
        let has_timed_out = Cell::new(false);
        let load_below = |root: &Handle, path: &Path| {
            let loaded = DebugFile::load_below(root, path);
            has_timed_out.set(has_timed_out.get() || loaded.as_ref().is_err_and(broker::is_timeout));
            loaded.ok()?
        };
        let build_id = hex(&binary.layout.build_id);
        let in_its_root = || {
            // The search by build id covers our own root.
            let root = binary.root.as_ref().filter(|root| !root.is_our_root())?;
            let path = Path::new(SYSTEM_FOLDER).join(build_id_path(&build_id)?);
            load_below(root, &path).filter(|found| found.has_id(&build_id))
        };
        match self.by_build_id(&build_id).or_else(in_its_root).or_else(|| self.by_link(binary, &load_below)) {
            None if has_timed_out.get() => Err(Unanswered),
            found => Ok(found),
        }
    }

    /// Looks in the user's folders, this host's, and what debuginfod has fetched.
    pub fn by_build_id(&self, build_id: &str) -> Option<DebugFile> {
        let name = build_id_path(build_id)?;
        let folders = self.folders.iter().map(PathBuf::as_path).chain([Path::new(SYSTEM_FOLDER)]);
        folders
            .map(|folder| folder.join(&name))
            .chain(self.loose_files().get(build_id).cloned())
            .filter_map(DebugFile::open)
            .find(|found| found.has_id(build_id))
            .or_else(|| self.debuginfod.as_ref()?.cached(build_id))
    }

    fn by_link(
        &self,
        binary: &Binary,
        load_below: &dyn Fn(&Handle, &Path) -> Option<DebugFile>,
    ) -> Option<DebugFile> {
        let link = binary.layout.section(".gnu_debuglink")?;
        let (name, checksum) = binary.file.read(|bytes| parse_link(link.extent.bytes(bytes)))??;
        let folder = Path::new(&binary.path).parent()?;
        let below = |top: &Path| top.join(folder.strip_prefix("/").unwrap_or(folder)).join(&name);
        let beside = [folder.join(&name), folder.join(".debug").join(&name), below(Path::new(SYSTEM_FOLDER))];
        // A path from `/proc` starts at our root, even if the process has changed its own.
        let is_elsewhere = !binary.root.as_ref().is_some_and(Handle::is_our_root);
        let roots = [binary.root.clone(), is_elsewhere.then(|| Handle::at("/").ok()).flatten()];
        let in_roots = roots
            .iter()
            .flatten()
            .flat_map(|root| beside.iter().filter_map(move |path| load_below(root, path)));
        let in_folders = self.folders.iter().flat_map(|top| [top.join(&name), below(top)]);
        in_roots.chain(in_folders.filter_map(DebugFile::open)).find(|found| {
            let same_build =
                !found.layout.build_id.is_empty() && found.layout.build_id == binary.layout.build_id;
            found.file.stamp() != binary.file.stamp()
                && (same_build || found.file.read(crc32fast::hash) == Some(checksum))
        })
    }

    /// By build id. Where a folder has a binary both stripped and whole, the larger wins.
    fn loose_files(&self) -> &HashMap<String, PathBuf> {
        self.loose_files.get_or_init(|| {
            let entries = self.folders.iter().flat_map(|folder| {
                std::fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_LOOSE_FILES)
            });
            let mut files: Vec<_> = entries
                .filter_map(|entry| {
                    let found = DebugFile::open(entry.path())?;
                    let has_dwarf = found.layout.section(".debug_info").is_some();
                    Some(((has_dwarf, found.file.stamp().size), found.id(), entry.path()))
                })
                .collect();
            files.sort();
            files.into_iter().map(|(_, build_id, path)| (build_id, path)).collect()
        })
    }
}

/// The file name and its CRC-32.
fn parse_link(section: &[u8]) -> Option<(PathBuf, u32)> {
    let length = section.iter().take(256).position(|&byte| byte == 0)?;
    let checksum = u32::from_le_bytes(*section.get((length + 1).next_multiple_of(4)..)?.first_chunk()?);
    Some((Path::new(OsStr::from_bytes(&section[..length])).file_name()?.into(), checksum))
}
