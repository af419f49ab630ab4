//! Reading a live process's memory from user space, without stopping it.

use std::cell::{Cell, OnceCell, RefCell};

use profiler_common::runtime::Memory;

use crate::binary::ResidentMemory;

/// What one reader may cost in all. The process chooses the pointers and lengths that are followed, so every loop
/// over its memory ends here at the latest.
const MAX_READS: usize = 1 << 17;
const MAX_BYTES: usize = 64 << 20;

/// Make one for each piece of work, such as a sample. It caches no content, so a second read can check the first.
pub struct ProcessMemory {
    pid: u32,
    /// A thread that was alive a moment ago. A leader that has ended has no memory.
    tid: u32,
    /// Most samples need none.
    memory: OnceCell<Option<RefCell<ResidentMemory>>>,
    reads: Cell<usize>,
    bytes: Cell<usize>,
    is_forbidden: Cell<bool>,
}

impl ProcessMemory {
    pub fn new(pid: u32, tid: u32) -> Self {
        Self {
            pid,
            tid,
            memory: OnceCell::new(),
            reads: Cell::new(0),
            bytes: Cell::new(0),
            is_forbidden: Cell::new(false),
        }
    }

    /// Whether a read has failed for lack of permission.
    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden.get()
    }
}

impl Memory for ProcessMemory {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        self.reads.set(self.reads.get() + 1);
        self.bytes.set(self.bytes.get().saturating_add(into.len()));
        if self.reads.get() > MAX_READS || self.bytes.get() > MAX_BYTES {
            return false;
        }
        let memory = self.memory.get_or_init(|| ResidentMemory::open(self.pid, self.tid).map(RefCell::new));
        match memory.as_ref().map(|memory| memory.borrow_mut().read(at, into)) {
            Some(Ok(bytes)) => bytes == into.len(),
            // A system call filter may answer with either.
            Some(Err(error)) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS)) => {
                self.is_forbidden.set(true);
                false
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static WORD: u64 = 0x1234_5678_9abc;

    #[test]
    fn a_read_is_whole_or_fails() {
        let (pid, at) = (std::process::id(), &raw const WORD as u64);
        let memory = ProcessMemory::new(pid, pid);
        assert_eq!([memory.word(at, 0), memory.word(8, 0), memory.word(u64::MAX, 0)], [WORD, 0, 0]);
        assert!(!memory.is_forbidden());
        assert_eq!(ProcessMemory::new(i32::MAX as u32, pid).word(at, 0), WORD, "through the thread");
    }

    #[test]
    fn a_reader_stops_at_its_limit() {
        let (source, mut into) = (vec![1u8; 1 << 20], vec![0; 1 << 20]);
        let memory = ProcessMemory::new(std::process::id(), 0);
        let reads = (0..100).take_while(|_| memory.read(source.as_ptr() as u64, &mut into)).count();
        assert_eq!(reads, MAX_BYTES >> 20);
    }
}
