//! Describing an interpreted function to user space, once, before its first sample.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::helpers::generated as raw;
use profiler_common::record::kind;
use profiler_common::runtime::{CodeHeader, CodeId, Description, Facts};
use profiler_common::unwind::BinaryId;

use super::announced::set_announced;
use super::helpers::{UserMemory, bounded, verified_once};
use super::maps::ring;
use super::send;

/// A ring record. It is a part of an interpreter's working memory.
#[repr(C)]
pub struct Announcement {
    header: CodeHeader,
    pub description: Description,
}

impl Announcement {
    /// Must come before each stack. `binary` holds the interpreter.
    #[inline(always)]
    pub fn begin(&mut self, binary: BinaryId, pid: u32) {
        (self.header.kind, self.header.binary, self.header.pid) = (kind::RUNTIME_CODE, binary, pid);
        self.description.facts = Facts::default();
    }

    /// Sends the description's facts with their texts. It is urgent if user space must read more from the process,
    /// which may not last. Returns false if the ring is full.
    #[inline(always)]
    pub fn send(&mut self, code: CodeId, is_urgent: bool) -> bool {
        send_announcement(self, code.0, is_urgent.into()) != 0
    }
}

verified_once! {
    fn send_announcement(record: &mut Announcement, code: u64, is_urgent: u32) -> u32 {
        record.header.code = CodeId(code);
        let mut used = 0;
        for index in 0..Facts::TEXTS as u64 {
            used = copy_announced_text(record, index, used);
        }
        let wake = if is_urgent != 0 { BPF_RB_FORCE_WAKEUP.into() } else { send::wake_flag() };
        let bytes = size_of::<CodeHeader>() + size_of::<Facts>() + bounded(used, Description::MAX_COPIED_BYTES);
        // SAFETY: `bytes` is at most the record's size.
        if unsafe { raw::bpf_ringbuf_output(ring(), core::ptr::from_mut(record).cast(), bytes as u64, wake) } != 0 {
            return 0;
        }
        set_announced(CodeId(code));
        1
    }
}

verified_once! {
    fn copy_announced_text(record: &mut Announcement, index: u64, used: u64) -> u64 {
        record.description.copy_text(&UserMemory, index as usize, used)
    }
}
