//! What the broker can be asked. Any call in here may hang.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::Duration;

use profiler_support::files::reopen_regular;
use rustix::fs::{self, AtFlags, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::wire;
use crate::binary::file::FileStatus;
use crate::binary::locality::{file_system, is_local};
use crate::binary::open::resolve_in_root;

/// A handle is a descriptor that was opened with `O_PATH`.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Ping,
    /// Gives a handle. If the handle of a folder comes with it, that is the path's root.
    Lookup(OsString),
    /// Opens the regular file behind a handle, and gives it only if it is local.
    Open,
    /// Copies from the file behind a handle to an open file.
    Copy {
        from: u64,
        most_bytes: u64,
    },
    /// Writes the names in the folder behind a handle to an open file, each with a zero after it.
    List {
        most_names: usize,
    },
    /// Makes a page of a process's memory resident.
    FaultIn {
        task: u32,
        address: u64,
    },
}

/// A file's status, and the descriptor that the request gives.
pub type Answer = (FileStatus, Option<OwnedFd>);
/// The error is an `errno`.
pub type Reply = Result<FileStatus, i32>;

/// The mode that a copy gets at its end, which can be seen even if nobody waited for the reply.
const WHOLE: u32 = 0o400;

pub fn is_whole_copy(copy: &File) -> bool {
    copy.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o777 == WHOLE)
}

impl Request {
    /// What it may take on a healthy file system, beyond the time for any answer.
    pub fn extra_time(&self) -> Duration {
        const BYTES_A_MILLISECOND: u64 = 100_000;
        const MOST: Duration = Duration::from_secs(2);
        let Self::Copy { most_bytes, .. } = self else { return Duration::ZERO };
        MOST.min(Duration::from_millis(most_bytes / BYTES_A_MILLISECOND))
    }
}

pub fn worker() -> thread::Builder {
    thread::Builder::new().name("profiler-open".into())
}

/// Carries a request out, and sends the reply.
pub fn serve(request: &Request, files: &[OwnedFd], reply_to: &OwnedFd) {
    let files: Vec<_> = files.iter().map(OwnedFd::as_fd).collect();
    let (reply, file): (Reply, _) = match answer(request, &files, is_local) {
        Ok((status, file)) => (Ok(status), file),
        Err(error) => (Err(error.raw_os_error().unwrap_or(libc::EINVAL)), None),
    };
    wire::send(reply_to, &reply, file.as_ref().map(OwnedFd::as_fd).as_slice()).ok();
}

/// An open file that does not pass `may_give` is closed before this returns, since closing can hang too.
pub fn answer(request: &Request, files: &[BorrowedFd], may_give: fn(&File) -> bool) -> io::Result<Answer> {
    let found = |handle: OwnedFd| Ok((FileStatus::cached(&handle)?, Some(handle)));
    match (request, files) {
        (Request::Ping, []) => Ok(Default::default()),
        (Request::Lookup(path), []) => found(fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?),
        (Request::Lookup(path), [root]) => found(resolve_in_root(*root, path.as_ref())?),
        (Request::Open, [handle]) => {
            let file = reopen_regular(*handle)?;
            let status = FileStatus { file_system: file_system(&file), ..FileStatus::cached(&file)? };
            Ok((status, may_give(&file).then(|| file.into())))
        }
        (&Request::Copy { from, most_bytes }, [handle, copy]) => {
            let source = reopen_regular(*handle)?;
            Ok((copy_part(source, from, most_bytes, copy.try_clone_to_owned()?.into())?, None))
        }
        (&Request::List { most_names }, [handle, copy]) => {
            let mut names = Vec::new();
            for entry in std::fs::read_dir(format!("/proc/self/fd/{}", handle.as_raw_fd()))?.take(most_names)
            {
                names.extend(entry?.file_name().as_encoded_bytes());
                names.push(0);
            }
            File::from(copy.try_clone_to_owned()?).write_all(&names)?;
            Ok(Default::default())
        }
        (&Request::FaultIn { task, address }, []) => {
            read_memory(task, address, &mut [0]).map(|_| Default::default())
        }
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

fn copy_part(mut source: File, from: u64, most_bytes: u64, mut copy: File) -> io::Result<FileStatus> {
    let before = FileStatus::cached(&source)?;
    source.seek(SeekFrom::Start(from))?;
    let copied = io::copy(&mut (&source).take(most_bytes), &mut copy)?;
    if copied == before.stamp.size && FileStatus::at(&source, "", AtFlags::EMPTY_PATH)?.stamp == before.stamp
    {
        copy.set_permissions(Permissions::from_mode(WHOLE))?;
    }
    Ok(before)
}

/// Returns how many bytes it has read. It hangs with the file behind a page that is not resident.
pub fn read_memory(task: u32, at: u64, into: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: at as *mut _, iov_len: into.len() };
    // SAFETY: the kernel writes only to `into`, and checks the other process's addresses.
    let bytes = unsafe { libc::process_vm_readv(task as i32, &raw const local, 1, &raw const remote, 1, 0) };
    usize::try_from(bytes).map_err(|_| io::Error::last_os_error())
}
