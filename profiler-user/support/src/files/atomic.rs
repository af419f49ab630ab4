//! The one atomic file writer. It fills a file under a temporary name, and then renames it.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::IntoRawFd;
use std::path::Path;

use super::folder::Folder;

const TEMPORARY_PREFIX: &str = ".profiler-";
const TEMPORARY_SUFFIX: &str = ".tmp";

/// A filled and closed file. It is removed when dropped, unless it was renamed.
pub struct TemporaryFile<'a> {
    folder: &'a Folder,
    name: String,
}

impl<'a> TemporaryFile<'a> {
    /// The file gets the owner and the mode that `folder` gives to new files. It must not exist yet.
    pub fn create(
        folder: &'a Folder,
        name: String,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut file = folder.create_file(&name)?;
        let temporary = Self { folder, name };
        fill(&mut file)?;
        close(file)?;
        Ok(temporary)
    }

    /// Replaces whatever has this name, in one step.
    pub fn rename_to(self, name: impl AsRef<Path>) -> io::Result<()> {
        self.folder.rename(&self.name, name)
    }
}

impl Drop for TemporaryFile<'_> {
    fn drop(&mut self) {
        // After a rename there is nothing left to remove.
        _ = self.folder.remove(&self.name);
    }
}

impl Folder {
    /// The file appears whole or not at all, even if the power fails.
    pub fn write(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let fill_and_sync = |file: &mut File| fill(file).and_then(|()| file.sync_data());
        TemporaryFile::create(self, temporary_name(), fill_and_sync)?.rename_to(name)
    }
}

/// A network file system may report a full disk only at the close, and dropping the file would ignore that.
fn close(file: File) -> io::Result<()> {
    // SAFETY: `into_raw_fd` hands over the descriptor, so it is closed exactly once.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn temporary_name() -> String {
    // Seeded by the kernel, so that another user cannot take the name first.
    let random = RandomState::new().hash_one(());
    format!("{TEMPORARY_PREFIX}{random:016x}{TEMPORARY_SUFFIX}")
}

pub fn is_temporary(name: &str) -> bool {
    name.starts_with(TEMPORARY_PREFIX) && name.ends_with(TEMPORARY_SUFFIX)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn a_file_is_replaced_only_by_a_whole_and_private_one() {
        let root = tempfile::tempdir().unwrap();
        let (folder, path) = (Folder::open(root.path(), None).unwrap(), root.path().join("file"));
        std::fs::write(&path, "earlier").unwrap();
        let fail = |file: &mut File| file.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into()));
        assert!(folder.write("file", fail).is_err());
        assert!(folder.write("missing/file", |file| file.write_all(b"whole")).is_err());
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "earlier");
        assert_eq!(folder.names().unwrap().collect::<Vec<_>>(), ["file"]);

        folder.write("file", |file| file.write_all(b"whole")).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "whole");
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
    }
}
