//! Writes a regular file whole or not at all, for its owner alone.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::path::Path;

use rustix::fs::{self, Access, AtFlags, FileType, Mode, OFlags, StatxAttributes, StatxFlags};

use super::folder::{Entry, file_type};
use super::{Fill, Owner, shown};

/// Finds out whether `replace` would work, and leaves nothing behind.
pub fn check(entry: &Entry, keeps_earlier: bool) -> io::Result<()> {
    check_replaceable(entry, &entry.name)?;
    if keeps_earlier && entry.status(&entry.name)?.is_some() {
        let name = earlier_name(entry);
        check_replaceable(entry, &name).map_err(|cause| {
            io::Error::other(format!("{} is in the way: {cause}", shown(Path::new(&name))))
        })?;
    }
    // A full disk may still have room for an empty file.
    Temporary::filled(entry, &|file| file.write_all(b"\n"), None).map(drop)
}

fn check_replaceable(entry: &Entry, name: &OsStr) -> io::Result<()> {
    let Some(status) = entry.status(name)? else { return Ok(()) };
    match file_type(&status) {
        FileType::Directory => return Err(io::Error::other("it is a folder")),
        FileType::RegularFile => fs::accessat(&entry.folder, name, Access::WRITE_OK, AtFlags::EACCESS)?,
        FileType::Symlink => {}
        _ => return Err(io::Error::other("it is not a regular file")),
    }
    let folder = fs::fstat(&entry.folder)?;
    let user = rustix::process::geteuid().as_raw();
    if Mode::from_raw_mode(folder.st_mode).contains(Mode::SVTX)
        && ![0, status.st_uid, folder.st_uid].contains(&user)
    {
        return Err(io::Error::other("it belongs to another user"));
    }
    let extended = fs::statx(&entry.folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    if extended.is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
        return Err(io::Error::other(
            "it is a mount point, which cannot be replaced; mount its folder instead",
        ));
    }
    Ok(())
}

/// A link in the file's place is replaced like a file, and what it points to is left alone.
pub fn replace(entry: &Entry, keeps_earlier: bool, fill: Fill, owner: Owner) -> io::Result<()> {
    let temporary = Temporary::filled(entry, fill, owner)?;
    let rename = |from: &OsStr, to: &OsStr| fs::renameat(&entry.folder, from, &entry.folder, to);
    check_replaceable(entry, &entry.name)?;
    if keeps_earlier && entry.status(&entry.name)?.is_some() {
        rename(&entry.name, &earlier_name(entry))?;
    }
    Ok(rename(&temporary.name, &entry.name)?)
}

fn earlier_name(entry: &Entry) -> OsString {
    [entry.name.as_os_str(), OsStr::new(".old")].into_iter().collect()
}

/// Fills a file that we have just created, gives it away and closes it.
pub fn complete(mut file: File, fill: Fill, owner: Owner) -> io::Result<()> {
    fill(&mut file)?;
    if let Some((user, group)) = owner {
        // Some file systems have no owners, and the profile is still worth having.
        _ = std::os::unix::fs::fchown(&file, Some(user), Some(group));
    }
    // Network file systems report a full disk only now, and dropping the file would ignore that.
    // SAFETY: `into_raw_fd` hands over the descriptor, so it is closed exactly once.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A file beside an entry. It is removed when dropped, unless it was renamed.
struct Temporary<'a> {
    beside: &'a Entry,
    name: OsString,
}

impl<'a> Temporary<'a> {
    fn filled(beside: &'a Entry, fill: Fill, owner: Owner) -> io::Result<Self> {
        let name = OsString::from(format!(".profiler-{:016x}.tmp", RandomState::new().hash_one(())));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        // Stacks tell what every user's programs are doing.
        let file = fs::openat(&beside.folder, &name, flags, Mode::RUSR | Mode::WUSR)?;
        let temporary = Self { beside, name };
        complete(file.into(), fill, owner)?;
        Ok(temporary)
    }
}

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        _ = fs::unlinkat(&self.beside.folder, &self.name, AtFlags::empty());
    }
}
