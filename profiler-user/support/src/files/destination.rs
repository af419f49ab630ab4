//! What an output's path turns out to be: a file to replace, or a stream to write in place.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{FromRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{self, Access, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::entry::{Entry, MAX_LINKS, file_type, is_trusted};
use super::folder::Owner;
use super::regular::Fill;

/// A device and an inode.
type FileId = (u64, u64);

#[derive(Debug)]
pub enum Destination {
    /// Looked up again at the end, since the profiled command may have made the folder anew.
    Regular {
        path: PathBuf,
        owner: Owner,
        keeps_earlier: bool,
        entry_id: (FileId, OsString),
        present: Option<FileId>,
    },
    /// A device or an inherited descriptor. `id` is `None` for devices, which outputs can share.
    Open { file: File, is_stdout: bool, id: Option<FileId> },
    /// Opened only at the end, so that its reader may start later than we do.
    Fifo { entry: Entry, id: FileId },
}

impl Destination {
    /// Refuses what could not be written, and changes nothing on disk.
    pub fn prepare(path: &Path, keeps_earlier: bool, owner: Owner) -> io::Result<Self> {
        if let Some(stream) = Self::stream(path, owner)? {
            return Ok(stream);
        }
        let entry = Entry::find(path, owner)?;
        entry.check(keeps_earlier)?;
        let present = entry.folder.status_of(&entry.name)?.as_ref().map(file_id);
        let entry_id = (file_id(&entry.folder.status()?), entry.name);
        Ok(Self::Regular { path: path.to_owned(), owner, keeps_earlier, entry_id, present })
    }

    /// The stream that a path names, directly or through trusted links.
    fn stream(path: &Path, owner: Owner) -> io::Result<Option<Self>> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            if let Some(descriptor) = descriptor_named(&path) {
                return Self::open(duplicate(descriptor)?, descriptor == libc::STDOUT_FILENO).map(Some);
            }
            let Ok(entry) = Entry::find(&path, owner) else { break };
            let Some(status) = entry.folder.status_of(&entry.name)? else { break };
            match file_type(&status) {
                FileType::CharacterDevice => {
                    return Self::open(open_in_place(&entry, file_id(&status))?, false).map(Some);
                }
                FileType::Fifo if is_trusted(&status, owner) => {
                    fs::accessat(&entry.folder.descriptor, &entry.name, Access::WRITE_OK, AtFlags::EACCESS)?;
                    return Ok(Some(Self::Fifo { entry, id: file_id(&status) }));
                }
                FileType::Fifo => return Err(io::Error::other("it is another user's FIFO")),
                _ => match entry.trusted_link()? {
                    Some(next) => path = Path::new(".").join(&path).with_file_name(next),
                    None => break,
                },
            }
        }
        Ok(None)
    }

    fn open(file: File, is_stdout: bool) -> io::Result<Self> {
        if !fs::fcntl_getfl(&file)?.intersects(OFlags::WRONLY | OFlags::RDWR) {
            return Err(io::Error::other("it is not open for writing"));
        }
        let status = fs::fstat(&file)?;
        let id = (file_type(&status) != FileType::CharacterDevice).then(|| file_id(&status));
        Ok(Self::Open { file, is_stdout, id })
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self, Self::Open { is_stdout: true, .. })
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Open { file, .. } if file.is_terminal())
    }

    pub fn collides_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Regular { entry_id, .. }, Self::Regular { entry_id: other, .. }) => entry_id == other,
            _ => self.id().is_some() && self.id() == other.id(),
        }
    }

    fn id(&self) -> Option<FileId> {
        match *self {
            Self::Regular { present: id, .. } | Self::Open { id, .. } => id,
            Self::Fifo { id, .. } => Some(id),
        }
    }

    /// A FIFO that has no reader after `reader_timeout` is an error.
    pub fn write(&self, fill: Fill, reader_timeout: Duration) -> io::Result<()> {
        match self {
            Self::Regular { path, owner, keeps_earlier, .. } => {
                Entry::find(path, *owner)?.replace(*keeps_earlier, fill)
            }
            Self::Open { file, .. } => fill(&mut file.try_clone()?),
            Self::Fifo { entry, id } => fill(&mut open_when_read(entry, *id, reader_timeout)?),
        }
    }
}

/// The descriptor of this process that a path stands for.
pub fn descriptor_named(path: &Path) -> Option<RawFd> {
    match path.to_str()? {
        "/dev/stdin" => Some(libc::STDIN_FILENO),
        "-" | "/dev/stdout" => Some(libc::STDOUT_FILENO),
        "/dev/stderr" => Some(libc::STDERR_FILENO),
        other => other.strip_prefix("/dev/fd/").or(other.strip_prefix("/proc/self/fd/"))?.parse().ok(),
    }
}

fn file_id(status: &Stat) -> FileId {
    (status.st_dev, status.st_ino)
}

/// Opening `/dev/fd/N` anew would lose its position, so that `>>` would no longer append.
fn duplicate(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: the call touches no memory, and fails if the descriptor is not open.
    let copy = unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) };
    if copy < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(copy) })
}

fn open_in_place(entry: &Entry, expected: FileId) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::openat(&entry.folder.descriptor, &entry.name, flags, Mode::empty())?;
    let status = fs::fstat(&file)?;
    if file_id(&status) != expected || file_type(&status) == FileType::RegularFile {
        return Err(io::Error::other("another file has taken its place"));
    }
    fs::fcntl_setfl(&file, OFlags::empty())?;
    Ok(file.into())
}

fn open_when_read(entry: &Entry, id: FileId, timeout: Duration) -> io::Result<File> {
    let began = Instant::now();
    while began.elapsed() < timeout {
        match open_in_place(entry, id) {
            Err(cause) if Errno::from_io_error(&cause) == Some(Errno::NXIO) => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
    Err(io::Error::other("nothing reads from this FIFO"))
}
