//! A made-up machine and its samples, for tests that need no kernel.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_code::binary::{Binary, DebugFinder, MappedFile};
use profiler_code::symbols::{JitOwner, KernelSymbols};
use profiler_code::unwind::UserStack;
use profiler_common::address::{Address, FileOffset};
use profiler_common::record::ImageKey;
use profiler_common::unwind::{Site, Stop};
use profiler_profiles::timeline::Tick;

use super::input::{CallChainEntry, Record, Sample};
use super::source::{Host, MappedBinary};
use crate::process::{Backing, Change, Listing, Mapping, ProcessView};

/// Its files are missing, so that a frame is named `FILE+OFFSET`, except that those below `/real` are the test itself,
/// and that a `.dll` is no ELF file.
#[derive(Default)]
pub struct TestHost {
    /// What `/proc` would show, by PID.
    pub listings: HashMap<u32, Listing>,
    pub kernel_symbols: KernelSymbols,
    /// Is called before a file is opened.
    pub on_open: Option<Box<dyn FnMut() + Send>>,
}

impl Host for TestHost {
    fn is_live(&self) -> bool {
        true
    }

    fn open(&mut self, _: ProcessView, mapping: &Mapping) -> MappedBinary {
        self.on_open.iter_mut().for_each(|hook| hook());
        match mapping.file().filter(|file| file.path.starts_with("/real")) {
            Some(file) => MappedBinary::Found {
                binary: Box::new(own_binary(&file.path.to_string_lossy())),
                is_layered: false,
            },
            None if mapping.file_name().is_some_and(|name| name.ends_with(".dll")) => MappedBinary::Other,
            None => {
                MappedBinary::Missing { build_id: String::new(), offsets: FileOffset(0)..Site::MAX_OFFSET }
            }
        }
    }

    fn jit_owner(&mut self, _: ProcessView) -> Option<JitOwner> {
        None
    }

    fn kernel_symbols(&mut self) -> &mut KernelSymbols {
        &mut self.kernel_symbols
    }

    fn mappings(&mut self, view: ProcessView) -> Listing {
        self.listings.get(&view.pid).cloned().unwrap_or_default()
    }
}

pub fn own_binary(path: &str) -> Binary {
    let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
    Binary::new(path.into(), MappedFile::new(file).unwrap(), None).unwrap()
}

pub fn finder() -> Arc<DebugFinder> {
    Arc::new(DebugFinder::new(Vec::new(), None))
}

/// One page of a file, or of anonymous memory if the path is empty.
pub fn mapping(start: u64, path: &str) -> Mapping {
    let inode = path.bytes().fold(0, |hash: u64, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let backing = Backing::new(path.as_bytes(), 1, inode, 0, 0);
    Mapping { addresses: Address(start)..Address(start + 0x1000), offset: FileOffset(0), backing }
}

pub fn process(pid: u32, change: Change) -> Record {
    Record::Process { pid, change }
}

pub fn map(pid: u32, start: u64, path: &str) -> Record {
    process(pid, Change::Map(mapping(start, path)))
}

/// Its addresses are leaf first, and it weighs 10.
pub fn sample(pid: u32, comm: &str, addresses: &[u64]) -> Sample {
    Sample {
        event: 0,
        tick: Tick { weight: 10, pid, tid: pid, ..Tick::default() },
        image: ImageKey(pid.into()),
        cgroup: 0,
        comm: Some(comm.into()),
        thread: None,
        exe: None,
        call_chain: addresses.iter().map(|&address| CallChainEntry::User(Address(address))).collect(),
        user: UserStack::native(Vec::new(), Stop::Entry),
        copy: None,
        vma: None,
        key: None,
        awaits_verdict: false,
        wait: None,
    }
}

/// Gives a record its time.
pub fn at(time_ns: u64, mut record: Record) -> (u64, Record) {
    if let Record::Sample(sample) = &mut record {
        sample.tick.time_ns = time_ns;
    }
    (time_ns, record)
}

impl From<Sample> for Record {
    fn from(sample: Sample) -> Self {
        Self::Sample(Box::new(sample))
    }
}
