//! Opens a file for reading once it is known to be a regular one. Opening a pipe may wait, and a device may act on it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{self, FileType, Mode, OFlags};

/// Without `NONBLOCK`, an owner who holds a lease on the file could stall us.
const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

/// Follows links, so the path must be our own, the user's, or one of the kernel's in `/proc`.
pub fn open_regular(path: impl AsRef<Path>) -> io::Result<File> {
    let path = path.as_ref();
    match reopen_regular(fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.as_fd()) {
        // The file is there, so `/proc` is not. The toolbox needs it for nothing else.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            let file = fs::open(path, READ, Mode::empty())?;
            check_regular(file.as_fd()).map(|()| file.into())
        }
        opened => opened,
    }
}

/// Opens what a descriptor with `O_PATH` stands for.
pub fn reopen_regular(found: BorrowedFd) -> io::Result<File> {
    check_regular(found)?;
    Ok(fs::open(format!("/proc/self/fd/{}", found.as_raw_fd()), READ, Mode::empty())?.into())
}

fn check_regular(file: BorrowedFd) -> io::Result<()> {
    match FileType::from_raw_mode(fs::fstat(file)?.st_mode) {
        FileType::RegularFile => Ok(()),
        _ => Err(io::Error::other("not a regular file")),
    }
}
