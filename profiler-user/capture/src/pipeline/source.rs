//! What the pipeline, and the threads that feed it, ask of a source.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::Result;
use profiler_code::binary::{Binary, ForeignFile};
use profiler_code::runtimes::RuntimeKind;
use profiler_code::symbols::{JitOwner, KernelSymbols};
use profiler_common::address::FileOffset;
use profiler_common::record::{BindingKey, Count, ImageKey, StackKey};
use profiler_common::runtime::{RuntimeBinary, RuntimeMapping, RuntimeProcess};
use profiler_common::unwind::{BinaryId, Binding, Row, Rule, RuntimeId, Site};
use profiler_common::wait::ThreadWaits;

use super::input::{Batch, ProcessList, Sample, Sleeper, ThreadList};
use super::stack::Frame;
use super::totals::TickTotals;
use crate::process::{Listing, Mapping, ProcessView};

/// The machine on which the samples were taken, as far as it can still be seen.
pub trait Host {
    /// Whether the samples are being taken now. If not, files no longer change, and times are not on our clock.
    fn is_live(&self) -> bool;

    /// Opens what a mapping of a file, or of the vDSO, held.
    fn open(&mut self, view: ProcessView, mapping: &Mapping) -> MappedBinary;

    /// Where a process keeps its perf map. `None` if that cannot be told now.
    fn jit_owner(&mut self, view: ProcessView) -> Option<JitOwner>;

    fn kernel_symbols(&mut self) -> &mut KernelSymbols;

    /// Names a run of kernel addresses, leaf first.
    fn kernel_frames(&mut self, addresses: &[u64]) -> Vec<Frame> {
        self.kernel_symbols().stack(addresses).into_iter().map(Frame::from).collect()
    }

    /// For a process whose records do not tell all. It is empty if the process cannot be seen.
    fn mappings(&mut self, _view: ProcessView) -> Listing {
        Listing::new()
    }

    fn open_jit_dump(&mut self, _view: ProcessView, _mapping: &Mapping) -> Option<ForeignFile> {
        None
    }

    /// A source whose records tell of every process's end need not answer.
    fn has_ended(&self, _pid: u32) -> bool {
        false
    }

    /// Lets go of what no sample after this time can need.
    fn sweep(&mut self, _handled_to_ns: u64) {}

    /// `None` unless waits are recorded.
    fn sleepers(&self) -> Option<&dyn Sleepers> {
        None
    }

    /// `None` unless stacks are unwound in the kernel.
    fn kernel_maps(&mut self) -> Option<&mut dyn KernelMaps> {
        None
    }
}

pub enum MappedBinary {
    Found {
        binary: Box<Binary>,
        /// It is on an overlay, so the kernel may know it by another inode number.
        is_layered: bool,
    },
    /// The file is there, but holds no ELF binary.
    Other,
    Missing {
        /// In hexadecimal. It is empty if unknown.
        build_id: String,
        /// Those that were mapped, or all if that is unknown.
        offsets: Range<FileOffset>,
    },
}

/// What user space has found out, passed on so that the kernel can take the next such sample by itself.
pub trait KernelMaps {
    fn binding(&self, key: BindingKey) -> Option<Binding>;
    fn bind(&mut self, key: BindingKey, binding: Binding, binary: Option<BinaryId>);

    fn has_page(&self, page: Site) -> bool;
    /// It does nothing if there is no room just now.
    fn load_page(&mut self, page: Site, rows: &[Row]);
    /// Whether there is room for pages that no stack has needed yet.
    fn has_ample_room(&self) -> bool;
    /// For code that no table covers. [`Rule::NONE`] says that another copy would not help.
    fn remember_guess(&mut self, key: u64, rule: Rule);
    /// From here on, the kernel copies every stack that passes through this binary.
    fn evict(&mut self, binary: BinaryId);

    /// Loads the runtime's program too, the first time.
    fn add_runtime(
        &mut self,
        runtime: &RuntimeKind,
        binary: BinaryId,
        settings: &RuntimeBinary,
    ) -> Result<()>;
    /// Lets the kernel list a process's interpreted frames before it can unwind its native ones.
    fn set_runtime_mapping(&mut self, image: ImageKey, mapping: RuntimeMapping);
    /// Lets the kernel unwind a runtime's frames in a process. After `None`, it copies those stacks again.
    fn set_runtime_process(&mut self, image: ImageKey, runtime: RuntimeId, process: Option<&RuntimeProcess>);
    /// The kernel describes each of the runtimes' functions again at its next sample.
    fn forget_announced(&mut self);

    /// Says whether a cgroup is in scope. After `None`, the kernel announces it again with its next sample.
    fn set_verdict(&mut self, cgroup: u64, is_in_scope: Option<bool>);
}

/// The buffers of a source that samples now.
pub trait Sampler: Send {
    /// Returns the number of CPUs that are then being sampled.
    fn start(&mut self) -> Result<usize>;
    /// Returns when there is something that should be read soon, or after `timeout`. It returns true if `interrupt` is readable.
    fn wait(&mut self, interrupt: BorrowedFd, timeout: Duration, can_read: bool) -> bool;
    fn read(&mut self) -> Batch;
    fn stop(&mut self);
    /// Reads all that is left after [`Self::stop`].
    fn read_rest(&mut self) -> Batch;
}

/// What such a source counts by itself.
pub trait Counters: Send + Sync {
    fn totals(&self) -> TickTotals;
    /// What was counted under each key since the last drain.
    fn drain(&self) -> Vec<(StackKey, Count)>;

    /// `None` unless waits are recorded.
    fn threads(&self) -> Option<Result<ThreadList>> {
        None
    }

    /// `None` unless memory is recorded.
    fn processes(&self) -> Option<Result<ProcessList>> {
        None
    }
}

/// A live source's view of the threads that wait.
pub trait Sleepers: Send + Sync {
    /// The kernel's entry for a thread, as it is now.
    fn entry(&self, task: u64) -> Option<ThreadWaits>;
    /// Whether the thread is still in the wait in which it was described.
    fn has_not_run(&self, sleeper: &Sleeper) -> bool;
    /// A sample without user frames, if the thread is waiting.
    fn describe(&self, tid: u32) -> Option<Sample>;
}
