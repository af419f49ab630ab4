//! The files that were executed just now, kept in case they are deleted before their first sample is unwound.
//!
//! fanotify queues an event at each `execve`, and the event holds the file until it is read. So there is no race with
//! the program's end, nothing waits for us, and nobody has to be woken.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use profiler_support::clock::{self, SECOND_NS};

use super::file::{FileStatus, Stamp};
use super::foreign::ForeignFile;
use super::handle::Handle;
use super::locality::{is_local, is_root_device};

/// Each holds a descriptor, and perhaps a deleted file's space.
const MAX_FILES: usize = 512;
/// How long after its start a program may have its first sample. One that runs longer can be reached through `/proc`.
const KEPT_NS: u64 = 2 * SECOND_NS;
const EVENT_BYTES: usize = size_of::<libc::fanotify_event_metadata>();
/// The kernel queues 16,384 by default, and drops those that come after.
const MAX_READS: usize = 16_384 / EVENTS_A_READ;
const EVENTS_A_READ: usize = 32;

pub struct ExecutedFiles {
    events: File,
    /// The oldest comes first. Each has the time at which its last event was read.
    kept: VecDeque<(Stamp, OwnedFd, u64)>,
}

impl ExecutedFiles {
    /// Watches the mounts that hold these folders, if they are local. That takes `CAP_SYS_ADMIN`.
    pub fn watch(folders: &[&Path]) -> io::Result<Self> {
        let flags = libc::FAN_CLASS_NOTIF | libc::FAN_CLOEXEC | libc::FAN_NONBLOCK;
        // SAFETY: the call takes only integers.
        let group =
            unsafe { libc::fanotify_init(flags, (libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK) as _) };
        if group < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let events = unsafe { File::from_raw_fd(group) };
        // Reading an event opens its file, which must not hang.
        let cannot_hang = |folder: &File| {
            FileStatus::cached(folder).is_ok_and(|status| is_root_device(status.stamp.device))
                || is_local(folder)
        };
        for folder in folders.iter().filter_map(|path| File::open(path).ok()).filter(cannot_hang) {
            let (how, what) = (libc::FAN_MARK_ADD | libc::FAN_MARK_MOUNT, libc::FAN_OPEN_EXEC);
            // SAFETY: without a path, the call takes the folder's descriptor and reads none of our memory.
            if unsafe { libc::fanotify_mark(group, how, what, folder.as_raw_fd(), std::ptr::null()) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(Self { events, kept: VecDeque::new() })
    }

    /// The latest file with this inode number that passes the test. An overlay may report other high bits.
    pub fn find(&mut self, inode: u64, is_it: impl Fn(&ForeignFile) -> bool) -> Option<ForeignFile> {
        // Reading further ahead than need be could push out files that later samples want.
        for _ in 0..MAX_READS {
            let alike = self.kept.iter().rev().filter(|(stamp, ..)| stamp.inode as u32 == inode as u32);
            let mut files =
                alike.flat_map(|(_, file, _)| Handle::of_open_file(file).and_then(ForeignFile::open));
            if let Some(file) = files.find(&is_it) {
                return Some(file);
            }
            self.read_events()?;
        }
        None
    }

    /// Lets go of the files that no sample after `handled_to_ns` needs.
    pub fn sweep(&mut self, handled_to_ns: u64) {
        self.kept.retain(|&(_, _, read_ns)| read_ns + KEPT_NS > handled_to_ns);
        // While the pipeline is behind, the kernel's queue is the larger place to keep them.
        if handled_to_ns + KEPT_NS > clock::monotonic_ns() {
            (0..MAX_READS).try_for_each(|_| self.read_events());
        }
    }

    /// `None` if there are no more.
    fn read_events(&mut self) -> Option<()> {
        let mut bytes = [0; EVENTS_A_READ * EVENT_BYTES];
        let filled = self.events.read(&mut bytes).ok()?;
        for event in bytes[..filled].as_chunks::<EVENT_BYTES>().0 {
            let [.., descriptor, _pid] = bytemuck::pod_read_unaligned::<[i32; EVENT_BYTES / 4]>(event);
            // The event that tells of an overflow has none.
            if descriptor >= 0 {
                // SAFETY: the kernel has just opened it for us, and nothing else owns it.
                self.keep(unsafe { OwnedFd::from_raw_fd(descriptor) });
            }
        }
        Some(())
    }

    fn keep(&mut self, file: OwnedFd) {
        let Ok(FileStatus { stamp, .. }) = FileStatus::cached(&file) else { return };
        self.kept.retain(|(known, ..)| *known != stamp);
        if self.kept.len() == MAX_FILES {
            self.kept.pop_front();
        }
        self.kept.push_back((stamp, file, clock::monotonic_ns()));
    }
}
