//! HotSpot's frames.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use profiler_common::runtime::jvm::{Epoch, Frame, ID, MEMO_SLOTS, Memo, MemoEntry, Native, Stage, Step, Vm};
use profiler_common::runtime::{FrameRecord, Unwound};
use profiler_common::unwind::{Cursor, RuntimeId, Site};

use crate::bpf::helpers::{UserMemory, verified_once};
use crate::bpf::maps::Scratch;
use crate::bpf::runtime::{self, CurrentThread, Runtime};
use crate::bpf::walk::Unwinder;

runtime::programs!(Jvm, on_jvm, on_jvm_wait);

#[btf_map]
static JVM_MEMO: Array<MemoEntry, MEMO_SLOTS> = Array::new();

struct SharedMemo<'a>(&'a Epoch);

impl Memo for SharedMemo<'_> {
    #[inline(always)]
    fn get(&self, address: u64) -> Option<[u64; 2]> {
        let entry = JVM_MEMO.get_ptr(self.0.slot(address)?)?;
        // SAFETY: a map value. A torn one fails its checksum.
        unsafe { entry.read_volatile() }.finding(self.0, address)
    }

    #[inline(always)]
    fn set(&self, address: u64, finding: [u64; 2]) {
        if let Some(entry) = self.0.slot(address).and_then(|slot| JVM_MEMO.get_ptr_mut(slot)) {
            // SAFETY: a map value.
            unsafe { entry.write_volatile(MemoEntry::new(self.0, address, finding)) };
        }
    }
}

#[repr(C)]
struct Jvm {
    epoch: Epoch,
    frame: Frame,
}

impl Jvm {
    #[inline(always)]
    fn get(scratch: &Scratch) -> Option<&'static mut Self> {
        // SAFETY: it is written before it is read, and no reference to it lasts until the next is taken.
        unsafe { runtime::working_memory(scratch) }
    }
}

impl Runtime for Jvm {
    #[inline(always)]
    fn begin_unwinding(scratch: &mut Scratch) {
        read_jvm_epoch(scratch);
    }
}

impl Unwinder for Jvm {
    const ID: RuntimeId = ID;
    const UNWINDS: bool = true;

    /// The scratch memory has the same cursor.
    #[inline(always)]
    fn unwind_frame(scratch: &mut Scratch, _: Site, cursor: &Cursor) -> Option<Unwound> {
        if !runtime::process_settings::<Vm>(scratch).code_cache.holds(cursor.ip) {
            return None;
        }
        Self::get(scratch)?.frame = Frame::unknown();
        for stage in Stage::ALL {
            run_jvm_stage(scratch, stage as u32);
        }
        Some(Self::get(scratch)?.frame.unwound())
    }

    #[inline(always)]
    fn repeating_record(scratch: &Scratch) -> Option<FrameRecord> {
        Self::get(scratch)?.frame.is_plain.then_some(FrameRecord::AtTop)
    }
}

verified_once! {
    fn read_jvm_epoch(scratch: &mut Scratch) -> u32 {
        let Some(jvm) = Jvm::get(scratch) else { return 0 };
        jvm.epoch = Epoch::now(&UserMemory, runtime::process_settings(scratch), scratch.record.header.image);
        0
    }
}

verified_once! {
    fn run_jvm_stage(scratch: &mut Scratch, stage: u32) -> u32 {
        let Some(Jvm { epoch, frame }) = Jvm::get(scratch) else { return 0 };
        let (vm, thread) = (runtime::process_settings::<Vm>(scratch), &CurrentThread(&scratch.unwind.registers));
        let stage = match stage {
            0 => Stage::Locate,
            1 => Stage::Identify,
            2 => Stage::Inspect,
            _ => Stage::FindCaller,
        };
        let step = Step { vm, memory: &UserMemory, thread, memo: &SharedMemo(epoch), is_at_sample: true };
        step.run::<Native>(stage, &scratch.unwind.cursor, frame);
        0
    }
}
