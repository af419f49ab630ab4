//! A file that holds the symbols or the DWARF of another.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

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

impl DebugFile {
    pub(super) fn load(file: File, trusted: bool) -> Option<Self> {
        Self::parse(MappedFile::new(file).ok()?, trusted)
    }

    /// The file into which `dwz` has moved a part of a trusted file's DWARF.
    pub(crate) fn supplement_of(file: &MappedFile, layout: &Layout) -> Option<Self> {
        let link = layout.section(".gnu_debugaltlink")?;
        let (path, build_id) = file.read(|bytes| {
            let link = link.extent.bytes(bytes);
            let (path, build_id) = link.split_at(memchr::memchr(0, link)?);
            Some((PathBuf::from(OsStr::from_bytes(path)), hex(&build_id[1..])))
        })??;
        let paths = [
            file.own_path().read_link().ok()?.parent()?.join(path),
            Path::new(SYSTEM_FOLDER).join(build_id_path(&build_id)?),
        ];
        let mut found = paths.iter().filter_map(|path| Self::load(open_regular(path).ok()?, true));
        found.find(|found| found.has_id(&build_id))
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

/// `None` unless the id is hexadecimal: one from a saved profile could be any text.
pub(super) fn build_id_path(build_id: &str) -> Option<PathBuf> {
    (build_id.len() > 2 && build_id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| format!(".build-id/{}/{}.debug", &build_id[..2], &build_id[2..]).into())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_supplement_is_used_only_if_it_has_the_build_id_in_the_link() {
        let script = r"gcc -shared -Wl,--build-id=0x616263 -x c /dev/null -o shared.debug
            for id in abc abd; do
                printf 'shared.debug\0%s' $id > link
                objcopy --add-section .gnu_debugaltlink=link shared.debug $id.debug
            done";
        let folder = tempfile::tempdir().unwrap();
        assert!(Command::new("sh").args(["-ec", script]).current_dir(&folder).status().unwrap().success());
        let has_supplement = |name| {
            let found = DebugFile::load(File::open(folder.path().join(name)).unwrap(), true).unwrap();
            DebugFile::supplement_of(&found.file, &found.layout).is_some()
        };
        assert_eq!(["abc.debug", "abd.debug", "shared.debug"].map(has_supplement), [true, false, false]);
    }
}
