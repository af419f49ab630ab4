//! A file that holds the symbols or the DWARF of another.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{EndianSlice, LittleEndian, Reader};

use super::elf::{Layout, hex};
use super::file::MappedFile;
use super::foreign::ForeignFile;
use super::handle::Handle;
use super::open::open_regular;

pub const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub struct DebugFile {
    pub file: MappedFile,
    pub layout: Layout,
    /// It comes from root on this host or from the user, so the paths that it names may be followed.
    pub trusted: bool,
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
}

impl DebugFile {
    pub(super) fn load(file: File) -> Option<Self> {
        Self::parse(MappedFile::new(file).ok()?, true)
    }

    /// The path must come from the user, from us or from a trusted file.
    pub(super) fn open(path: impl AsRef<Path>) -> Option<Self> {
        Self::load(open_regular(path).ok()?)
    }

    /// The file into which `dwz` has moved a part of a trusted file's DWARF.
    pub(crate) fn supplement_of(file: &MappedFile, layout: &Layout) -> Option<Self> {
        let gnu_link = file.read(|bytes| parse_altlink(layout, bytes))?;
        let is_gnu = gnu_link.is_some();
        let (path, id) = gnu_link.or_else(|| file.read(|bytes| parse_debug_sup(layout, bytes, false))?)?;
        let paths = [
            file.own_path().read_link().ok()?.parent()?.join(path),
            Path::new(SYSTEM_FOLDER).join(build_id_path(&id)?),
        ];
        paths.iter().filter_map(Self::open).find(|found| {
            let checksum = |bytes: &[u8]| Some(parse_debug_sup(&found.layout, bytes, true)?.1);
            if is_gnu { found.has_id(&id) } else { found.file.read(checksum).flatten().as_ref() == Some(&id) }
        })
    }

    pub(super) fn load_below(root: &Handle, path: &Path) -> io::Result<Option<Self>> {
        Ok(ForeignFile::open(root.below(path)?)?.map()?.and_then(|file| Self::parse(file, false)))
    }

    fn parse(file: MappedFile, trusted: bool) -> Option<Self> {
        let layout = file.read(Layout::parse)?.ok()?;
        Some(Self { file, layout, trusted })
    }

    pub(super) fn has_id(&self, build_id: &str) -> bool {
        hex(&self.layout.build_id) == build_id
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

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Whether each of these files, which the script makes, gets a supplement.
    fn have_supplements<const N: usize>(script: &str, names: [&str; N]) -> [bool; N] {
        let folder = tempfile::tempdir().unwrap();
        assert!(Command::new("sh").args(["-ec", script]).current_dir(&folder).status().unwrap().success());
        names.map(|name| {
            let found = DebugFile::open(folder.path().join(name)).unwrap();
            DebugFile::supplement_of(&found.file, &found.layout).is_some()
        })
    }

    #[test]
    fn a_supplement_is_used_only_if_it_has_the_build_id_in_the_link() {
        let script = r"gcc -shared -Wl,--build-id=0x616263 -x c /dev/null -o shared.debug
            for id in abc abd; do
                printf 'shared.debug\0%s' $id > link
                objcopy --add-section .gnu_debugaltlink=link shared.debug $id.debug
            done";
        assert_eq!(
            have_supplements(script, ["abc.debug", "abd.debug", "shared.debug"]),
            [true, false, false]
        );
    }

    #[test]
    fn a_dwarf_5_supplement_is_used_only_if_it_has_the_checksum_in_the_link() {
        let script = r"gcc -shared -Wl,--build-id=0x616264 -x c /dev/null -o plain
            add() { printf $2 > section; objcopy --add-section .debug_sup=section plain $1; }
            add shared '\5\0\1\0\3abc'
            add right '\5\0\0shared\0\3abc'
            add wrong '\5\0\0shared\0\3abd'
            add cut '\5\0\0shared\0\4abc'
            add empty '\5\0\0shared\0\0'
            add itself '\5\0\0itself\0\3abc'";
        let found = have_supplements(script, ["right", "wrong", "cut", "empty", "itself", "shared"]);
        assert_eq!(found, [true, false, false, false, false, false]);
    }
}
