//! Private copies of the remote binaries in use, in files without names.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use profiler_support::sync::lock;
use rustix::fs::{MemfdFlags, fstatvfs, memfd_create};

use super::broker::{self, is_whole_copy};
use super::file::Stamp;
use super::handle::Handle;
use super::locality::{file_system, is_local, magic};

/// Unlike `/tmp`, it is usually on a disk.
const FOLDER: &str = "/var/tmp";
const MAX_BYTES_ON_DISK: u64 = 8 << 30;
const MAX_COPIES: usize = 2048;
/// A copy that took too long is kept this long after its end, for the next try to find.
const UNCLAIMED: Duration = Duration::from_secs(10);

static COPIES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
static MAX_BYTES_IN_MEMORY: AtomicU64 = AtomicU64::new(0);

struct Entry {
    stamp: Stamp,
    file: Arc<File>,
    /// Keeps the numbers of its device and inode from being reused.
    original: Handle,
    is_in_memory: bool,
    /// When it was last seen being made, if nobody has had it since.
    unclaimed: Option<Instant>,
}

/// For when no disk has room.
pub fn allow_in_memory(bytes: u64) {
    MAX_BYTES_IN_MEMORY.store(bytes, Ordering::Relaxed);
}

pub(super) fn find(stamp: Stamp) -> Option<Arc<File>> {
    let mut copies = lock(&COPIES);
    let entry = copies.iter_mut().find(|entry| entry.stamp == stamp && is_whole_copy(&entry.file))?;
    entry.unclaimed = None;
    Some(entry.file.clone())
}

pub(super) fn make(original: &Handle, stamp: Stamp) -> io::Result<Arc<File>> {
    let (file, is_in_memory) = make_room(stamp.size)?;
    let copy = Arc::new(file);
    let entry =
        |unclaimed| Entry { stamp, file: copy.clone(), original: original.clone(), is_in_memory, unclaimed };
    let copied = original.copy_to(&copy, stamp.size);
    if copied.as_ref().is_err_and(broker::is_timeout) {
        lock(&COPIES).push(entry(Some(Instant::now())));
    }
    if copied? != stamp || !is_whole_copy(&copy) {
        return Err(io::Error::other("it changed while it was copied"));
    }
    lock(&COPIES).push(entry(None));
    Ok(copy)
}

/// An empty file that may grow by this much, and whether it is in memory.
fn make_room(bytes: u64) -> io::Result<(File, bool)> {
    let copies = lock(&COPIES);
    let total_with_it = |is_in_memory| {
        let alike = copies.iter().filter(|entry| entry.is_in_memory == is_in_memory);
        alike.fold(bytes, |total, entry| total.saturating_add(entry.stamp.size))
    };
    if copies.len() < MAX_COPIES {
        if total_with_it(false) <= MAX_BYTES_ON_DISK
            && let Some(file) = file_on_disk(FOLDER, bytes)
        {
            return Ok((file, false));
        }
        if total_with_it(true) <= MAX_BYTES_IN_MEMORY.load(Ordering::Relaxed) {
            return Ok((memfd_create("copy", MemfdFlags::CLOEXEC)?.into(), true));
        }
    }
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        log::warn!("a binary on a remote file system gets no names: {FOLDER} has no room for a copy of it");
    });
    Err(io::ErrorKind::StorageFull.into())
}

/// A file without a name, if the folder is on a local disk and `bytes` are at most half of what is free there.
pub fn file_on_disk(folder: impl AsRef<Path>, bytes: u64) -> Option<File> {
    let file = tempfile::tempfile_in(folder).ok()?;
    let is_on_disk = is_local(&file) && !matches!(file_system(&file), magic::TMPFS | magic::RAMFS);
    let space = fstatvfs(&file).ok()?;
    (is_on_disk && bytes <= space.f_bavail.saturating_mul(space.f_frsize) / 2).then_some(file)
}

/// Removes those that are no longer mapped.
pub fn sweep() {
    lock(&COPIES).retain_mut(|entry| {
        if entry.unclaimed.is_some() && broker::is_hung(entry.original.resource()) {
            entry.unclaimed = Some(Instant::now());
        }
        Arc::strong_count(&entry.file) > 1 || entry.unclaimed.is_some_and(|since| since.elapsed() < UNCLAIMED)
    });
}

/// Those that are mapped last until they are unmapped.
pub fn forget_all() {
    lock(&COPIES).clear();
}
