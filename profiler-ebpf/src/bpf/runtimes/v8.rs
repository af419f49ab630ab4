//! V8's frames.

use core::cell::UnsafeCell;

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use profiler_common::runtime::v8::{
    CODE_SLOTS, Code, CodeCache, CodeSearch, Frame, Heap, ID, Layout, Step, Stepper,
};
use profiler_common::runtime::{FrameRecord, Memory, RecentLines, Unwound};
use profiler_common::unwind::{Cursor, RuntimeId, Site};

use crate::bpf::helpers::{Repeat, UserMemory, repeat, verified_once};
use crate::bpf::maps::Scratch;
use crate::bpf::runtime::{self, CurrentThread, Runtime};
use crate::bpf::walk::Unwinder;

runtime::programs!(V8, on_v8, on_v8_wait);

#[btf_map]
static V8_CODE_STARTS: Array<u64, CODE_SLOTS> = Array::new();

struct CodeStarts;

impl CodeCache for CodeStarts {
    #[inline(always)]
    fn get(&self, slot: u32) -> u64 {
        V8_CODE_STARTS.get(slot).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn set(&mut self, slot: u32, value: u64) {
        if let Some(word) = V8_CODE_STARTS.get_ptr_mut(slot) {
            // SAFETY: a word in a map value.
            unsafe { word.write_volatile(value) };
        }
    }
}

#[repr(C)]
struct V8 {
    search: CodeSearch,
    frame: Frame,
    step: Step,
    lines: UnsafeCell<RecentLines>,
}

impl V8 {
    #[inline(always)]
    fn get(scratch: &Scratch) -> Option<&'static mut Self> {
        // SAFETY: its flag is written before it is read, the rest are integers, and no caller uses it across a call that takes it again.
        unsafe { runtime::working_memory(scratch) }
    }
}

impl Runtime for V8 {
    #[inline(always)]
    fn begin_unwinding(scratch: &mut Scratch) {
        if let Some(v8) = Self::get(scratch) {
            v8.lines.get_mut().clear();
        }
    }
}

impl Unwinder for V8 {
    const ID: RuntimeId = ID;
    const UNWINDS: bool = true;

    /// The scratch memory has the same cursor.
    #[inline(always)]
    fn unwind_frame(scratch: &mut Scratch, site: Site, _: &Cursor) -> Option<Unwound> {
        let is_generated = site.binary().is_none().into();
        find_v8_code(scratch, is_generated);
        if step_v8_frame(scratch, is_generated) == 0 {
            return None;
        }
        Some(Self::get(scratch)?.step.unwound())
    }

    #[inline(always)]
    fn repeating_record(scratch: &Scratch) -> Option<FrameRecord> {
        Self::get(scratch)?.step.is_plain.then_some(FrameRecord::AtFramePointer)
    }
}

/// The process's memory, with its words read through the lines that the stack has needed so far.
struct HeapMemory<'a>(&'a UnsafeCell<RecentLines>);

impl Memory for HeapMemory<'_> {
    #[inline(always)]
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        UserMemory.read(at, into)
    }

    #[inline(always)]
    fn word(&self, base: u64, offset: u32) -> u64 {
        // SAFETY: no other reference to the lines exists during this call.
        read_v8_word(unsafe { &mut *self.0.get() }, base.wrapping_add(offset.into()))
    }
}

verified_once! {
    fn read_v8_word(lines: &mut RecentLines, at: u64) -> u64 {
        lines.word(&UserMemory, at)
    }
}

#[inline(always)]
fn heap<'a, M>(scratch: &'a Scratch, memory: &'a M) -> Heap<'a, M> {
    Heap { memory, layout: runtime::process_settings::<Layout>(scratch) }
}

verified_once! {
    fn find_v8_code(scratch: &mut Scratch, is_generated: u32) -> u32 {
        let (Some(V8 { search, lines, .. }), header) = (V8::get(scratch), &scratch.record.header) else { return 0 };
        search.found = Code::default();
        let wanted = [header.image.0, header.time_ns, scratch.unwind.cursor.address()];
        if is_generated != 0 && search.begin(&heap(scratch, &HeapMemory(lines)), &CodeStarts, wanted) {
            repeat(CodeSearch::MAX_STEPS, &mut Searching { search, scratch });
            search.finish(&mut CodeStarts);
        }
        0
    }
}

struct Searching<'a> {
    search: &'a mut CodeSearch,
    scratch: &'a Scratch,
}

impl Repeat for Searching<'_> {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        // Each step is in a line of its own.
        self.search.advance(&heap(self.scratch, &UserMemory))
    }
}

verified_once! {
    /// Returns 0 if the frame pointer leads nowhere.
    fn step_v8_frame(scratch: &mut Scratch, is_generated: u32) -> u32 {
        let Some(v8) = V8::get(scratch) else { return 0 };
        let (thread, cursor) = (&CurrentThread(&scratch.unwind.registers), &scratch.unwind.cursor);
        if !v8.frame.read(thread, cursor) {
            return 0;
        }
        let memory = HeapMemory(&v8.lines);
        let stepper = Stepper {
            heap: heap(scratch, &memory),
            thread,
            cursor,
            code: &v8.search.found,
            is_generated: is_generated != 0,
            is_heap_as_sampled: true,
            frame: &v8.frame,
        };
        v8.step = stepper.step();
        1
    }
}
