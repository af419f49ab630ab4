//! Replaces a regular file that the user has named, after checking that this can work.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};

use rustix::fs::{self, Access, AtFlags, FileType, Mode, StatxAttributes, StatxFlags};

use super::atomic::{TemporaryFile, temporary_name};
use super::entry::{Entry, file_type};

/// Writes a file's content. It may be called again for a second attempt.
pub type Fill<'a> = &'a dyn Fn(&mut File) -> io::Result<()>;

impl Entry {
    /// Finds out whether `replace` would work, and leaves nothing behind.
    pub(super) fn check(&self, keeps_earlier: bool) -> io::Result<()> {
        check_replaceable(self, &self.name)?;
        if keeps_earlier && self.folder.status_of(&self.name)?.is_some() {
            let name = self.earlier_name();
            check_replaceable(self, &name)
                .map_err(|cause| io::Error::other(format!("{} is in the way: {cause}", name.display())))?;
        }
        // A full disk may still have room for an empty file.
        TemporaryFile::create(&self.folder, temporary_name(), |file| file.write_all(b"\n")).map(drop)
    }

    /// A link in the file's place is replaced like a file, and what it points to is left alone. With
    /// `keeps_earlier`, the file that was there gets the ending `.old`.
    pub fn replace(&self, keeps_earlier: bool, fill: Fill) -> io::Result<()> {
        let temporary = TemporaryFile::create(&self.folder, temporary_name(), fill)?;
        check_replaceable(self, &self.name)?;
        if keeps_earlier && self.folder.status_of(&self.name)?.is_some() {
            self.folder.rename(&self.name, self.earlier_name())?;
        }
        temporary.rename_to(&self.name)
    }

    fn earlier_name(&self) -> OsString {
        [self.name.as_os_str(), OsStr::new(".old")].into_iter().collect()
    }
}

fn check_replaceable(entry: &Entry, name: &OsStr) -> io::Result<()> {
    let Some(status) = entry.folder.status_of(name)? else { return Ok(()) };
    match file_type(&status) {
        FileType::Directory => return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder")),
        FileType::RegularFile => {
            fs::accessat(&entry.folder.descriptor, name, Access::WRITE_OK, AtFlags::EACCESS)?
        }
        FileType::Symlink => {}
        _ => return Err(io::Error::other("it is not a regular file")),
    }
    let folder = entry.folder.status()?;
    let user = rustix::process::geteuid().as_raw();
    if Mode::from_raw_mode(folder.st_mode).contains(Mode::SVTX)
        && ![0, status.st_uid, folder.st_uid].contains(&user)
    {
        return Err(io::Error::other("it belongs to another user"));
    }
    let extended = fs::statx(&entry.folder.descriptor, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    if extended.is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
        return Err(io::Error::other(
            "it is a mount point, which cannot be replaced; mount its folder instead",
        ));
    }
    Ok(())
}
