//! CoreCLR's frames.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use profiler_common::runtime::dotnet::{Frame, ID, KNOWN_FRAME_SLOTS, KnownFrame, Layout, Native, Outcome};
use profiler_common::runtime::{CodeId, Unwound};
use profiler_common::unwind::{Cursor, RuntimeId, Site, Stop};

use crate::bpf::helpers::{UserMemory, verified_once};
use crate::bpf::maps::Scratch;
use crate::bpf::runtime::{self, CurrentThread, Runtime};
use crate::bpf::walk::Unwinder;

/// Before .NET 10, each 256 bytes from a method's start take one. User space unwinds a method that needs more.
const MAX_STEPS: usize = 256;

#[btf_map]
static DOTNET_FRAMES: Array<KnownFrame, KNOWN_FRAME_SLOTS> = Array::new();

runtime::programs!(Dotnet, on_dotnet, on_dotnet_wait);

struct Dotnet;

impl Runtime for Dotnet {
    #[inline(always)]
    fn begin_unwinding(scratch: &mut Scratch) {
        if let Some(frame) = frame(scratch) {
            // What is there is from another sample.
            frame.section.end = 0;
        }
    }
}

impl Unwinder for Dotnet {
    const ID: RuntimeId = ID;
    const UNWINDS: bool = true;

    /// The scratch memory has the same cursor.
    #[inline(always)]
    fn unwind_frame(scratch: &mut Scratch, site: Site, cursor: &Cursor) -> Option<Unwound> {
        if site.binary().is_some() {
            return None;
        }
        find_dotnet_frame(scratch);
        let frame = frame(scratch)?;
        match frame.outcome {
            Outcome::Method | Outcome::Stub => Some(frame.unwound(cursor, Stop::UnreadableStack)),
            Outcome::Foreign => None,
            // An image's tables may not be resident. User space can fault them in.
            Outcome::Unfinished => {
                Some(Unwound { code: CodeId(0), position: 0, caller: Err(Stop::NeedsCopy) })
            }
        }
    }
}

#[inline(always)]
fn frame(scratch: &Scratch) -> Option<&'static mut Frame<Native>> {
    // SAFETY: each member is written before it is read, and no reference to it lasts until the next is taken.
    unsafe { runtime::working_memory(scratch) }
}

verified_once! {
    fn find_dotnet_frame(scratch: &mut Scratch) -> u32 {
        let key = KnownFrame::key(scratch.record.header.image, &scratch.unwind.cursor);
        let Some(slot) = DOTNET_FRAMES.get_ptr_mut((key % KNOWN_FRAME_SLOTS as u64) as u32) else { return 0 };
        let Some(new) = frame(scratch) else { return 0 };
        // SAFETY: a map value. A torn one fails its checksum.
        if unsafe { slot.read_volatile() }.recall(key, new, &scratch.unwind.cursor) {
            return run_dotnet_stage(scratch);
        }
        new.begin(&scratch.unwind.cursor);
        run_dotnet_stages(scratch);
        if let Some(known) = frame(scratch).and_then(|found| KnownFrame::of(key, found, &scratch.unwind.cursor)) {
            // SAFETY: as above.
            unsafe { slot.write_volatile(known) };
        }
        0
    }
}

verified_once! {
    fn run_dotnet_stages(scratch: &mut Scratch) -> u32 {
        for _ in 0..MAX_STEPS {
            if run_dotnet_stage(scratch) == 0 {
                break;
            }
        }
        0
    }
}

verified_once! {
    /// Returns 1 if another must follow.
    fn run_dotnet_stage(scratch: &mut Scratch) -> u32 {
        let Some(frame) = frame(scratch) else { return 0 };
        let (layout, thread) = (runtime::process_settings::<Layout>(scratch), &CurrentThread(&scratch.unwind.registers));
        frame.advance(&UserMemory, layout, thread, &scratch.unwind.cursor).into()
    }
}
