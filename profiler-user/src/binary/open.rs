//! Opening paths that others control, without following them out of their root or waking a device.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};

const LOOK: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A process's root folder. It stays usable after the process has ended.
#[derive(Clone, Debug)]
pub struct Root(Arc<OwnedFd>);

impl Root {
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self(fs::open(path.as_ref(), LOOK | OFlags::DIRECTORY, Mode::empty())?.into()))
    }

    pub(super) fn descriptor(&self) -> io::Result<OwnedFd> {
        self.0.try_clone()
    }

    /// What a path below this folder leads to, which may be a root of its own. It keeps its file system mounted.
    pub fn folder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.look(path.as_ref()).map(|folder| Self(folder.into()))
    }

    fn look(&self, path: &Path) -> io::Result<OwnedFd> {
        // The kernel asks for another try when a rename or mount races with `..`.
        const TRIES: usize = 4;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let mut tries = (0..TRIES).map(|_| fs::openat2(&*self.0, path, LOOK, Mode::empty(), resolve));
        let again = rustix::io::Errno::AGAIN;
        Ok(tries.find(|result| result.as_ref().err() != Some(&again)).unwrap_or(Err(again))?)
    }
}

/// Follows links, so the path must be our own, the user's, or one of the kernel's in `/proc`.
pub fn open_regular(path: impl AsRef<Path>) -> io::Result<File> {
    reopen_regular(&fs::open(path.as_ref(), LOOK, Mode::empty())?)
}

pub(super) fn reopen_regular(found: &OwnedFd) -> io::Result<File> {
    if FileType::from_raw_mode(fs::fstat(found)?.st_mode) != FileType::RegularFile {
        return Err(io::Error::other("not a regular file"));
    }
    // Without NONBLOCK, an owner who holds a lease on the file could stall us.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(fs::open(format!("/proc/self/fd/{}", found.as_raw_fd()), flags, Mode::empty())?.into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_stay_inside_the_root_and_only_regular_files_open() {
        let outside = tempfile::tempdir().unwrap();
        let inside = outside.path().join("root");
        std::fs::create_dir(&inside).unwrap();
        std::fs::write(outside.path().join("secret"), "outside").unwrap();
        std::fs::write(inside.join("secret"), "inside").unwrap();
        symlink("../secret", inside.join("up")).unwrap();
        symlink(outside.path().join("secret"), inside.join("absolute")).unwrap();
        fs::mknodat(fs::CWD, inside.join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();

        let root = Root::at(&inside).unwrap();
        let open = |path: &str| reopen_regular(&root.look(path.as_ref())?);
        assert_eq!(io::read_to_string(open("/up").unwrap()).unwrap(), "inside");
        assert_eq!(open("/absolute").unwrap_err().kind(), io::ErrorKind::NotFound);
        assert_eq!(open("/fifo").unwrap_err().to_string(), "not a regular file");
    }
}
