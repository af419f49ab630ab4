//! Writes in a folder that another user may own: through its descriptor, and never through a link.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const EXISTING: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub const MODE_BITS: u32 = 0o7777;
/// Stacks tell what every user's programs are doing, so files are private unless a group is chosen.
const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;
pub const SHARED_FILE: u32 = 0o640;
const SHARED_FOLDER: u32 = 0o2750;
/// The folders above the one that is asked for serve other ends too, so they are made as `mkdir -p` makes them.
const PARENT_FOLDER: u32 = 0o755;

/// The user and group that new files are given to.
pub type Owner = Option<(u32, u32)>;

#[derive(Debug)]
pub struct Folder {
    pub descriptor: File,
    pub owner: Owner,
    /// The group that may read what is made here. Without one, only the owner may.
    pub shared_with: Option<u32>,
}

impl Folder {
    /// With an `O_PATH` descriptor, files can be made and renamed in the folder, but it cannot be listed.
    pub fn new(descriptor: OwnedFd, owner: Owner) -> Self {
        Self { descriptor: descriptor.into(), owner, shared_with: None }
    }

    pub fn open(path: &Path, owner: Owner) -> io::Result<Self> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        Ok(Self::new(fs::open(path, FOLDER, Mode::empty())?, owner))
    }

    /// Makes it and its parents, if they are missing.
    pub fn create(path: &Path, owner: Owner) -> io::Result<Self> {
        Self::create_with_mode(path, owner, PRIVATE_FOLDER)
    }

    fn create_with_mode(path: &Path, owner: Owner, mode: u32) -> io::Result<Self> {
        match (Self::open(path, owner), path.parent(), path.file_name()) {
            (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
                let parent = Self::create_with_mode(parent, owner, PARENT_FOLDER)?;
                parent.make_child(name.as_ref(), mode).map(|(child, _)| child)
            }
            (opened, ..) => opened,
        }
    }

    pub fn child(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        let descriptor =
            fs::openat(&self.descriptor, name.as_ref(), FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
        Ok(Self { descriptor: descriptor.into(), ..*self })
    }

    pub fn create_child(&self, name: &str) -> io::Result<Self> {
        // With the right mode from the start, an owner outside the group needs no chmod, which would clear setgid.
        let mode = if self.shared_with.is_some() { SHARED_FOLDER & 0o777 } else { PRIVATE_FOLDER };
        let (child, is_new) = self.make_child(name.as_ref(), mode)?;
        if is_new {
            _ = child.protect();
        }
        Ok(child)
    }

    /// Also says whether it had to be made.
    fn make_child(&self, name: &Path, mode: u32) -> io::Result<(Self, bool)> {
        match fs::mkdirat(&self.descriptor, name, Mode::from_raw_mode(mode)) {
            Err(Errno::EXIST) => return Ok((self.child(name)?, false)),
            made => made?,
        }
        let child = self.child(name)?;
        child.hand_over();
        Ok((child, true))
    }

    fn give(&self, file: impl AsFd) {
        if let Some((user, group)) = self.owner {
            // Some file systems have no owners, and the file is still worth having.
            _ = fchown(file, Some(user), Some(self.shared_with.unwrap_or(group)));
        }
    }

    /// Gives the folder itself to the owner of new files.
    pub fn hand_over(&self) {
        self.give(&self.descriptor);
    }

    pub fn status(&self) -> io::Result<Stat> {
        Ok(fs::fstat(&self.descriptor)?)
    }

    /// Sets the folder's own mode.
    pub fn protect(&self) -> io::Result<()> {
        set_mode(&self.descriptor, self.shared_with, [PRIVATE_FOLDER, SHARED_FOLDER])
    }

    /// Sets the mode of a file that was there already, and had this status.
    pub fn protect_file(&self, name: &str, status: &Stat) -> io::Result<()> {
        let is_right = match self.shared_with {
            Some(group) => status.st_mode & MODE_BITS == SHARED_FILE && status.st_gid == group,
            None => status.st_mode & MODE_BITS == PRIVATE_FILE,
        };
        if is_right {
            return Ok(());
        }
        let file = self.open_to_read(name)?;
        let (status, folder) = (fs::fstat(&file)?, self.status()?);
        // Whoever owns the folder could link any file into it, or move one of root's there.
        if status.st_nlink > 1 || !FileType::from_raw_mode(status.st_mode).is_file() {
            return Ok(());
        }
        let may_share = folder.st_uid == 0 || status.st_uid == folder.st_uid;
        set_mode(&file, self.shared_with.filter(|_| may_share), [PRIVATE_FILE, SHARED_FILE])
    }

    pub fn create_file(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&self.descriptor, name, flags, Mode::from_raw_mode(PRIVATE_FILE))?;
        self.give(&file);
        // Some file systems have no modes either.
        _ = set_mode(&file, self.shared_with, [PRIVATE_FILE, SHARED_FILE]);
        Ok(file.into())
    }

    pub fn open_file(&self, name: &str) -> io::Result<File> {
        Ok(fs::openat(&self.descriptor, name, OFlags::RDWR | EXISTING, Mode::empty())?.into())
    }

    pub fn open_to_read(&self, name: &str) -> io::Result<File> {
        Ok(fs::openat(&self.descriptor, name, EXISTING, Mode::empty())?.into())
    }

    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        Ok(fs::renameat(&self.descriptor, from.as_ref(), &self.descriptor, to.as_ref())?)
    }

    /// `None` if nothing has this name. A link is not followed.
    pub fn status_of(&self, name: impl AsRef<Path>) -> io::Result<Option<Stat>> {
        match fs::statat(&self.descriptor, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    pub fn names(&self) -> io::Result<impl Iterator<Item = String> + use<>> {
        let entries = Dir::read_from(&self.descriptor)?.map_while(Result::ok);
        let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
        Ok(names.filter(|name| name != "." && name != ".."))
    }

    /// The regular files. A folder that cannot be read has none.
    pub fn files(&self) -> impl Iterator<Item = (String, Stat)> {
        self.names().into_iter().flatten().filter_map(|name| {
            let status = self.status_of(&name).ok()??;
            FileType::from_raw_mode(status.st_mode).is_file().then_some((name, status))
        })
    }

    pub fn remove(&self, name: impl AsRef<Path>) -> io::Result<()> {
        Ok(fs::unlinkat(&self.descriptor, name.as_ref(), AtFlags::empty())?)
    }

    pub fn remove_child_if_empty(&self, name: &str) {
        _ = fs::unlinkat(&self.descriptor, name, AtFlags::REMOVEDIR);
    }
}

/// The file stays private unless it can be given to the group, or another group could read it.
fn set_mode(file: impl AsFd, shared_with: Option<u32>, [private, shared]: [u32; 2]) -> io::Result<()> {
    let status = fs::fstat(&file)?;
    let is_shared =
        shared_with.is_some_and(|group| status.st_gid == group || fchown(&file, None, Some(group)).is_ok());
    let mode = if is_shared { shared } else { private };
    if status.st_mode & MODE_BITS != mode {
        fs::fchmod(&file, Mode::from_raw_mode(mode))?;
    }
    Ok(())
}

pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
