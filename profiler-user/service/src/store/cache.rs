//! Holds the bytes of an index. Those that no store holds are in memory, or else in a file without a name.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytes::Bytes;
use rustix::fs::{FallocateFlags, fallocate, fstatfs};

use super::budget::QueryBudget;

const MEMORY_BYTES: usize = 16 << 20;
const BLOCK_BYTES: u64 = 4096;

static IN_MEMORY: AtomicUsize = AtomicUsize::new(0);
/// `/tmp` is often memory itself.
static FILE: LazyLock<io::Result<File>> = LazyLock::new(|| match std::env::var_os("TMPDIR") {
    Some(_) => tempfile::tempfile(),
    None => tempfile::tempfile_in("/var/tmp").or_else(|_| tempfile::tempfile()),
});
static FILE_END: AtomicU64 = AtomicU64::new(0);

pub(super) enum Blob {
    Memory(Bytes),
    Spilled {
        file: &'static File,
        offset: u64,
        length: u64,
    },
    /// An index in a store. A new one takes its name by a rename, so this one never changes.
    Saved {
        file: File,
        length: u64,
    },
}

impl Blob {
    pub fn new(bytes: Vec<u8>, budget: &QueryBudget) -> io::Result<Self> {
        let in_memory = IN_MEMORY.load(Relaxed) + bytes.len();
        if in_memory > budget.part(16, MEMORY_BYTES) {
            if let Some(spilled) = Self::spill(&bytes, budget) {
                return Ok(spilled);
            }
            if in_memory > budget.part(4, usize::MAX) {
                return Err(budget.exceeded());
            }
        }
        IN_MEMORY.fetch_add(bytes.len(), Relaxed);
        Ok(Self::Memory(bytes.into_boxed_slice().into()))
    }

    fn spill(bytes: &[u8], budget: &QueryBudget) -> Option<Self> {
        let (file, length) = (FILE.as_ref().ok()?, bytes.len() as u64);
        // A file on tmpfs counts against the memory limit.
        if budget.is_limited() && fstatfs(file).is_ok_and(|system| system.f_type == libc::TMPFS_MAGIC) {
            return None;
        }
        let offset = FILE_END.fetch_add(length.next_multiple_of(BLOCK_BYTES), Relaxed);
        let spilled = Self::Spilled { file, offset, length };
        file.write_all_at(bytes, offset).ok().map(|()| spilled)
    }

    pub fn length(&self) -> usize {
        match *self {
            Self::Memory(ref bytes) => bytes.len(),
            Self::Spilled { length, .. } | Self::Saved { length, .. } => length as usize,
        }
    }

    pub fn read(&self, part: Range<usize>) -> io::Result<Bytes> {
        let (file, offset) = match self {
            _ if part.end > self.length() => return Err(io::ErrorKind::UnexpectedEof.into()),
            Self::Memory(bytes) => return Ok(bytes.slice(part)),
            Self::Spilled { file, offset, .. } => (*file, *offset),
            Self::Saved { file, .. } => (file, 0),
        };
        let mut bytes = vec![0; part.len()];
        file.read_exact_at(&mut bytes, offset + part.start as u64).map(|()| bytes.into())
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        match self {
            Self::Memory(bytes) => _ = IN_MEMORY.fetch_sub(bytes.len(), Relaxed),
            &mut Self::Spilled { file, offset, length } => {
                let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                _ = fallocate(file, hole, offset, length.next_multiple_of(BLOCK_BYTES));
            }
            Self::Saved { .. } => {}
        }
    }
}
