//! A file that holds the symbols or the DWARF of another.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{EndianSlice, LittleEndian, Reader};
use profiler_support::files::open_regular;

use super::elf::{Layout, hex};
use super::file::MappedFile;
use super::foreign::ForeignFile;
use super::handle::Handle;

pub const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub struct DebugFile {
    pub file: MappedFile,
    pub layout: Layout,
    pub origin: Origin,
}

/// Where a file lies. The paths that it names are resolved from there, and never lead out of its root.
#[derive(Clone)]
pub struct Origin {
    /// `None` for our own.
    root: Option<Handle>,
    /// Within that root.
    pub(super) path: PathBuf,
}

/// Names the file into which `dwz` has moved a part of another's DWARF.
pub(super) struct SupplementLink {
    pub path: PathBuf,
    /// As [`DebugFile::id`] gives it.
    pub id: String,
}

/// A function at an address, inlined or not, as DWARF or Go's table has it. What is unknown is empty or 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawFrame {
    pub name: String,
    pub file: String,
    pub line: u32,
    pub discriminator: u32,
    /// The line on which the function's definition starts.
    pub start_line: u32,
    /// The file of that line, unless it is `file`.
    pub start_file: String,
}

impl DebugFile {
    pub(super) fn load(file: File) -> Option<Self> {
        let file = MappedFile::new(file).ok()?;
        let path = file.own_path().read_link().ok()?;
        Self::parse(file, Origin::new(None, &path))
    }

    /// The path must come from the user or from us.
    pub(super) fn open(path: impl AsRef<Path>) -> Option<Self> {
        Self::load(open_regular(path).ok()?)
    }

    pub(super) fn load_below(root: &Handle, path: &Path) -> io::Result<Option<Self>> {
        let found = root.below(path)?;
        // A relative path in it starts at the file itself, and not at the link by which it was found.
        let origin = Origin::new(Some(root.clone()), &found.path()?);
        Ok(ForeignFile::open(found)?.map()?.and_then(|file| Self::parse(file, origin)))
    }

    fn parse(file: MappedFile, origin: Origin) -> Option<Self> {
        let layout = file.read(Layout::parse)?.ok()?;
        Some(Self { file, layout, origin })
    }

    /// Its build id, or the checksum that stands for one in a supplement of DWARF 5.
    pub(super) fn id(&self) -> String {
        let own_link = self.file.read(|bytes| parse_debug_sup(&self.layout, bytes, true)).flatten();
        own_link.map_or_else(|| hex(&self.layout.build_id), |(_, checksum)| checksum)
    }

    pub(super) fn has_id(&self, id: &str) -> bool {
        !id.is_empty() && self.id() == id
    }
}

impl Origin {
    /// The path may start at our root, as the kernel gives it for a process that has changed its own.
    pub(super) fn new(root: Option<Handle>, path: &Path) -> Self {
        let top = root.as_ref().and_then(|root| root.path().ok()).unwrap_or_default();
        Self { root, path: Path::new("/").join(path.strip_prefix(top).unwrap_or(path)) }
    }

    /// For a file that is in a folder of the user's.
    pub(super) fn in_folder(folder: &Path, name: &OsStr) -> Option<Self> {
        Some(Self::new(None, &std::path::absolute(folder).ok()?.join(name)))
    }

    /// A relative path starts at the file's folder.
    pub(super) fn open(&self, path: impl AsRef<Path>) -> Option<DebugFile> {
        let root = self.root.clone().or_else(|| Handle::at("/").ok())?;
        DebugFile::load_below(&root, &self.path.parent()?.join(path)).ok()?
    }
}

impl SupplementLink {
    pub fn of(file: &MappedFile, layout: &Layout) -> Option<Self> {
        let parse =
            |bytes: &[u8]| parse_altlink(layout, bytes).or_else(|| parse_debug_sup(layout, bytes, false));
        file.read(parse)?.map(|(path, id)| Self { path, id })
    }
}

/// The supplement's path and build id.
fn parse_altlink(layout: &Layout, file: &[u8]) -> Option<(PathBuf, String)> {
    let (path, build_id) = split_path(layout.section(".gnu_debugaltlink")?.extent.bytes(file))?;
    Some((path, hex(build_id)))
}

/// The supplement's path and checksum, in DWARF 5's form. The supplement has this section too, with a flag set.
fn parse_debug_sup(layout: &Layout, file: &[u8], is_supplement: bool) -> Option<(PathBuf, String)> {
    let section = layout.section(".debug_sup")?.content(file)?;
    let (path, rest) = split_path(section.strip_prefix(&[5, 0, is_supplement.into()])?)?;
    let mut rest = EndianSlice::new(rest, LittleEndian);
    let length = rest.read_uleb128().ok()?;
    Some((path, hex(rest.get(..length as usize)?)))
}

/// A path that ends with a zero, and what follows it.
fn split_path(bytes: &[u8]) -> Option<(PathBuf, &[u8])> {
    let end = memchr::memchr(0, bytes)?;
    Some((OsStr::from_bytes(&bytes[..end]).into(), &bytes[end + 1..]))
}

/// `None` unless the id is hexadecimal: one from a saved profile could be any text.
pub(super) fn build_id_path(build_id: &str) -> Option<PathBuf> {
    (build_id.len() > 2 && build_id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| format!(".build-id/{}/{}.debug", &build_id[..2], &build_id[2..]).into())
}
