//! Reading another process's memory without waiting for its file systems.
//!
//! A read of a page that is not resident faults it in, which waits for the mapped file. So the broker does that. Any
//! read also waits for locks that a hung process may hold, so the broker tries each process first.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use profiler_support::cache::Cache;
use profiler_support::sync::lock;

use super::broker::{self, Request, Resource, read_memory};

/// Each takes a round trip to the broker, and a process chooses the addresses that are read.
const MAX_FAULTS: usize = 1 << 10;

/// A process that has answered the broker is trusted for this long.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
static ANSWERED: LazyLock<Mutex<Cache<u32, Instant>>> = LazyLock::new(|| Mutex::new(Cache::new(1 << 10)));

/// Make one for each piece of work, since it remembers which pages were resident.
pub struct ResidentMemory {
    pid: u32,
    /// The task through which the memory is reached.
    task: u32,
    /// Without it, the broker is asked about every page.
    pagemap: Option<File>,
    resident: HashSet<u64>,
    faults: usize,
}

impl ResidentMemory {
    /// A leader that has ended has no memory, so a thread comes first. `None` if both are gone, or if it hangs.
    pub fn open(pid: u32, tid: u32) -> Option<Self> {
        if !answers(pid, tid) {
            return None;
        }
        [tid, pid].into_iter().find_map(|task| {
            let pagemap = match File::open(format!("/proc/{task}/pagemap")) {
                Err(_) if !std::fs::exists(format!("/proc/{task}")).ok()? => return None,
                pagemap => pagemap.ok(),
            };
            Some(Self { pid, task, pagemap, resident: HashSet::new(), faults: 0 })
        })
    }

    /// Returns how many bytes it has read.
    pub fn read(&mut self, at: u64, into: &mut [u8]) -> io::Result<usize> {
        let page_bytes = rustix::param::page_size() as u64;
        let end = at.checked_add(into.len() as u64).ok_or(io::ErrorKind::InvalidInput)?;
        for page in at / page_bytes..end.div_ceil(page_bytes) {
            if !self.resident.contains(&page) && !self.is_resident(page) {
                self.fault_in(page * page_bytes)?;
            }
            self.resident.insert(page);
        }
        read_memory(self.task, at, into)
    }

    fn is_resident(&self, page: u64) -> bool {
        const PRESENT: u64 = 1 << 63;
        let mut entry = [0; 8];
        let is_read =
            self.pagemap.as_ref().is_some_and(|map| map.read_exact_at(&mut entry, 8 * page).is_ok());
        is_read && u64::from_ne_bytes(entry) & PRESENT != 0
    }

    fn fault_in(&mut self, address: u64) -> io::Result<()> {
        self.faults += 1;
        if self.faults > MAX_FAULTS {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        broker::ask(Resource::process(self.pid), Request::FaultIn { task: self.task, address }, &[]).map(drop)
    }
}

fn answers(pid: u32, task: u32) -> bool {
    if lock(&ANSWERED).get(&pid).is_some_and(|answered| answered.elapsed() < TRUSTED_FOR) {
        return true;
    }
    // Nothing is mapped there, but finding that out takes the same locks as any read.
    let answer = broker::ask(Resource::process(pid), Request::FaultIn { task, address: 0 }, &[]);
    if answer.is_err_and(|error| broker::is_timeout(&error)) {
        return false;
    }
    lock(&ANSWERED).insert(pid, Instant::now());
    true
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_page_that_was_never_touched_is_faulted_in_and_then_read() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 100]).unwrap();
        // SAFETY: nobody else has the file.
        let mapped = unsafe { memmap2::Mmap::map(&file) }.unwrap();
        let mut memory = ResidentMemory::open(std::process::id(), std::process::id()).unwrap();
        let mut bytes = [0; 4];
        assert_eq!(memory.read(mapped.as_ptr() as u64, &mut bytes).unwrap(), 4);
        assert_eq!((bytes, memory.faults), ([7; 4], 1));
        memory.read(bytes.as_ptr() as u64, &mut [0; 4]).unwrap();
        assert_eq!(memory.faults, 1);
    }
}
