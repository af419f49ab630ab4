//! HotSpot's frames.

use profiler_common::runtime::jvm::{Frame, ID, Native, Stage, Step, Vm};
use profiler_common::runtime::{FrameRecord, Unwound};
use profiler_common::unwind::{Cursor, RuntimeId, Site};

use crate::bpf::helpers::{UserMemory, verified_once};
use crate::bpf::maps::Scratch;
use crate::bpf::runtime::{self, CurrentThread, Runtime};
use crate::bpf::walk::Unwinder;

runtime::programs!(Jvm, on_jvm, on_jvm_wait);

struct Jvm;

impl Runtime for Jvm {}

impl Unwinder for Jvm {
    const ID: RuntimeId = ID;
    const UNWINDS: bool = true;

    /// The scratch memory has the same cursor.
    #[inline(always)]
    fn unwind_frame(scratch: &mut Scratch, _: Site, cursor: &Cursor) -> Option<Unwound> {
        if !runtime::process_settings::<Vm>(scratch).code_cache.holds(cursor.ip) {
            return None;
        }
        *frame(scratch)? = Frame::unknown();
        for stage in Stage::ALL {
            run_jvm_stage(scratch, stage as u32);
        }
        Some(frame(scratch)?.unwound())
    }

    #[inline(always)]
    fn repeating_record(scratch: &Scratch) -> Option<FrameRecord> {
        frame(scratch)?.is_plain.then_some(FrameRecord::AtTop)
    }
}

#[inline(always)]
fn frame(scratch: &Scratch) -> Option<&'static mut Frame> {
    // SAFETY: it is written before it is read, and no reference to it lasts until the next is taken.
    unsafe { runtime::working_memory(scratch) }
}

verified_once! {
    fn run_jvm_stage(scratch: &mut Scratch, stage: u32) -> u32 {
        let Some(frame) = frame(scratch) else { return 0 };
        let (vm, thread) = (runtime::process_settings::<Vm>(scratch), &CurrentThread(&scratch.unwind.registers));
        let stage = match stage {
            0 => Stage::Locate,
            1 => Stage::Identify,
            2 => Stage::Inspect,
            _ => Stage::FindCaller,
        };
        let step = Step { vm, memory: &UserMemory, thread, is_at_sample: true };
        step.run::<Native>(stage, &scratch.unwind.cursor, frame);
        0
    }
}
