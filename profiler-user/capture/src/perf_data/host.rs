//! The machine on which a file was recorded, as far as this one still has its files.

use profiler_code::binary::Handle;
use profiler_code::symbols::{JitOwner, KernelSymbols};
use profiler_profiles::formats::perf_data::Facts;

use super::files::Files;
use super::kernel::Kernel;
use super::provenance::is_from_here;
use crate::pipeline::{Frame, Host, MappedBinary};
use crate::process::{Mapping, ProcessView};

pub struct RecordedHost<'a> {
    pub facts: &'a Facts,
    pub files: &'a mut Files,
    pub kernel: &'a mut Kernel,
}

impl Host for RecordedHost<'_> {
    fn is_live(&self) -> bool {
        false
    }

    fn open(&mut self, _: ProcessView, mapping: &Mapping) -> MappedBinary {
        self.files.open(self.facts, mapping).unwrap_or(MappedBinary::Other)
    }

    fn jit_owner(&mut self, view: ProcessView) -> Option<JitOwner> {
        let tmp = Handle::at("/tmp").ok().filter(|_| is_from_here(self.facts));
        Some(JitOwner {
            tmp,
            pid: view.pid,
            user_ids: vec![rustix::process::getuid().as_raw()],
            started_ns: 0,
        })
    }

    fn kernel_symbols(&mut self) -> &mut KernelSymbols {
        &mut self.kernel.symbols
    }

    fn kernel_frames(&mut self, addresses: &[u64]) -> Vec<Frame> {
        self.kernel.frames(self.facts, addresses)
    }
}
