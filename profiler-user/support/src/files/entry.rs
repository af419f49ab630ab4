//! Finds a file's folder without following links that another user may have planted.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::folder::{Folder, Owner};

pub const MAX_LINKS: usize = 40;
const PATH_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A name in an open folder. It need not exist.
#[derive(Debug)]
pub struct Entry {
    pub folder: Folder,
    pub name: OsString,
}

impl Entry {
    pub fn find(path: &Path, owner: Owner) -> io::Result<Self> {
        let bytes = path.as_os_str().as_bytes();
        let (folder, name) =
            bytes.split_at(bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1));
        if bytes.is_empty() {
            return Err(io::Error::other("the file name is empty"));
        }
        if matches!(name, b"" | b"." | b"..") {
            return Err(io::Error::new(io::ErrorKind::IsADirectory, "it names a folder, not a file"));
        }
        let folder =
            open_folder(Path::new(OsStr::from_bytes(folder)), owner).map_err(|cause| match cause.kind() {
                io::ErrorKind::NotFound => io::Error::new(cause.kind(), "its folder does not exist"),
                _ => cause,
            })?;
        Ok(Self { folder: Folder::new(folder, owner), name: OsStr::from_bytes(name).to_owned() })
    }

    /// Where the entry points, if it is a link that root or this process's user made.
    pub(super) fn trusted_link(&self) -> io::Result<Option<PathBuf>> {
        let link =
            fs::openat(&self.folder.descriptor, &self.name, PATH_ONLY | OFlags::NOFOLLOW, Mode::empty())?;
        let status = fs::fstat(&link)?;
        (file_type(&status) == FileType::Symlink && is_trusted(&status, None))
            .then(|| read_link(&link))
            .transpose()
    }
}

pub fn file_type(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}

/// Whether a file belongs to root, to this process's user, or to `owner`.
pub fn is_trusted(status: &Stat, owner: Owner) -> bool {
    let user = status.st_uid;
    user == 0
        || user == rustix::process::geteuid().as_raw()
        || owner.is_some_and(|(owner, _)| user == owner)
        // In a user namespace, the machine's root goes by another number.
        || fs::stat("/").is_ok_and(|root| user == root.st_uid)
}

fn read_link(link: &OwnedFd) -> io::Result<PathBuf> {
    Ok(OsString::from_vec(fs::readlinkat(link, "", Vec::new())?.into_bytes()).into())
}

/// Goes one step at a time, so that each link is checked and read through the same descriptor.
fn open_folder(path: &Path, owner: Owner) -> io::Result<OwnedFd> {
    let steps = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let mut pending = steps(path);
    let mut folder = fs::open(if path.is_absolute() { "/" } else { "." }, PATH_ONLY, Mode::empty())?;
    let mut links = 0;
    while let Some(step) = pending.pop() {
        // Asking for a folder first is what makes the kernel mount an automounted one.
        let open = |flags| fs::openat(&folder, &step, PATH_ONLY | flags, Mode::empty());
        match open(OFlags::NOFOLLOW | OFlags::DIRECTORY) {
            Err(Errno::NOTDIR) => {}
            opened => {
                folder = opened?;
                continue;
            }
        }
        let link = open(OFlags::NOFOLLOW)?;
        let status = fs::fstat(&link)?;
        links += 1;
        if file_type(&status) != FileType::Symlink {
            return Err(Errno::NOTDIR.into());
        } else if links > MAX_LINKS {
            return Err(Errno::LOOP.into());
        } else if fs::fstatfs(&link)?.f_type == fs::PROC_SUPER_MAGIC {
            // The kernel makes these, and the text of `/proc/PID/root` does not say where it leads.
            folder = open(OFlags::DIRECTORY)?;
        } else if is_trusted(&status, owner) {
            pending.extend(steps(&read_link(&link)?));
        } else {
            let link = step.display();
            return Err(io::Error::other(format!(
                "{link} is another user's symbolic link; give the real path"
            )));
        }
    }
    Ok(folder)
}
