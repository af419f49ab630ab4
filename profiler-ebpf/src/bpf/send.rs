//! Getting a sample to user space: as a count, a ring record, or a record with a copy of the stack.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, bpf_dynptr};
use aya_ebpf::helpers::generated as raw;
use bytemuck::Pod;
use profiler_common::countdown::Density;
use profiler_common::event::Event;
use profiler_common::hash::mix;
use profiler_common::record::{Count, MAX_STACK_PAGES, STACK_PAGE_BYTES, StackSpan, UnwindState};
use profiler_common::unwind::Stop;

use super::helpers::{Shared, bounded, current_task, member, read_user_into, verified_once};
use super::maps::{Record, Scratch, cpu_state, ring, setting};
use super::threads::thread_waits;
use super::{counts, known, vma};

const PAGE: u64 = STACK_PAGE_BYTES as u64;
/// Deeper than this below the main stack's end, the stack pointer may be on another stack.
const SURELY_MAIN_STACK: u64 = 1 << 20;
const PAGES_IF_END_UNKNOWN: u64 = 16;
const PAGES_IF_RING_IS_SHORT: u64 = 2;

verified_once! {
    /// Sends the sample and counts its outcome.
    pub fn send_sample(scratch: &mut Scratch) -> u32 {
        let header = &mut scratch.record.header;
        let ending = u64::from(header.cut_runtimes) << 32 | u64::from(header.stop) << 16;
        header.key.frames = mix(header.key.frames, ending | u64::from(header.kernel_frames));
        let event = bounded(header.event.into(), Event::COUNT - 1);
        let is_wait = setting!(wait_samples_a_second) != 0 && event == Event::OffCpu as usize;
        let needs_copy = header.stop == Stop::NeedsCopy as u8;
        if is_wait && (needs_copy || header.bypasses_count_map != 0) {
            // The stack is this wait's alone.
            header.key.task = mix(header.key.task, header.time_ns);
        }
        let Some(state) = cpu_state() else { return 0 };
        let sent = if needs_copy {
            unfinished(scratch)
        } else if header.bypasses_count_map != 0 {
            output(scratch, 0) != 0
        } else {
            // A wait is counted when it ends, and its entry says only that its frames have been sent.
            let count = Count { samples: (!is_wait).into(), weight: header.weight };
            counts::add(state, header.key, count, || output(scratch, 0) != 0)
        };
        if is_wait && sent && let Some(thread) = thread_waits(current_task()) {
            (thread.wait.key, thread.is_described) = (scratch.record.header.key, 1);
        }
        state.accounts[event].taken += u64::from(sent);
        state.accounts[event].lost_ring_full += u64::from(!sent);
        0
    }
}

/// Sends the frames so far with the rest of the stack. Returns false if the ring is full.
#[inline(always)]
fn unfinished(scratch: &mut Scratch) -> bool {
    let sp = scratch.unwind.cursor.sp;
    let main_stack_end: u64 = member(scratch.mm, setting!(offsets.mm_start_stack));
    let end = if main_stack_end.wrapping_sub(sp) < SURELY_MAIN_STACK {
        main_stack_end
    } else {
        vma::end_of(scratch, sp).unwrap_or(sp.wrapping_add(PAGES_IF_END_UNKNOWN * PAGE))
    };
    scratch.unwind.stack = StackSpan::new(sp, end);
    let pages = scratch.unwind.stack.pages;
    // The last VMA described may not be the cursor's. If this fails it is left empty.
    vma::describe_code(scratch, scratch.unwind.cursor.address()).ok();
    output(scratch, pages) != 0 || output(scratch, PAGES_IF_RING_IS_SHORT) != 0
}

verified_once! {
    /// Adds what a sample needs only when it goes through the ring.
    fn describe_sample(scratch: &mut Scratch) -> u32 {
        known::describe_process(scratch);
        0
    }
}

/// Sends a record of a fixed size, which `fill` must write whole. Returns false if the ring is full.
#[inline(always)]
pub fn send_record<T: Pod>(wake: u64, fill: impl FnOnce(&mut T)) -> bool {
    // SAFETY: the helper returns null or that many bytes, and any bytes are a valid `T`.
    let record = unsafe { raw::bpf_ringbuf_reserve(ring(), size_of::<T>() as u64, 0).cast::<T>().as_mut() };
    let Some(record) = record else { return false };
    fill(record);
    // SAFETY: releases the reservation.
    unsafe { raw::bpf_ringbuf_submit(core::ptr::from_mut(record).cast(), wake) };
    true
}

/// Wakes the reader only if the ring is filling up.
#[inline(always)]
pub fn wake_flag() -> u64 {
    if unread_bytes() < setting!(wake_bytes) { BPF_RB_NO_WAKEUP } else { BPF_RB_FORCE_WAKEUP }.into()
}

/// The same density, or a lower one while the ring is half full. A new process's stacks are all copied, and fewer,
/// heavier samples keep the total right where lost ones would not.
#[inline(always)]
pub fn affordable(density: Density) -> Density {
    let factor = if unread_bytes() < 2 * setting!(wake_bytes) { 1 } else { 16 };
    Density { least_interval: factor * density.least_interval, ..density }
}

#[inline(always)]
fn unread_bytes() -> u64 {
    // SAFETY: `ring()` is a ring buffer.
    unsafe { raw::bpf_ringbuf_query(ring(), BPF_RB_AVAIL_DATA.into()) }
}

verified_once! {
    /// Writes the sample's record, with so many pages of the stack if it needs a copy. Returns 0 if the ring is full.
    fn output(scratch: &mut Scratch, pages: u64) -> u32 {
        describe_sample(scratch);
        try_output(scratch, pages).into()
    }
}

#[inline(always)]
fn try_output(scratch: &mut Scratch, pages: u64) -> bool {
    let header = &scratch.record.header;
    let needs_copy = header.stop == Stop::NeedsCopy as u8;
    let state_at = header.part_bytes().into_iter().sum::<u64>();
    let stack_at = state_at + if needs_copy { size_of::<UnwindState>() as u64 } else { 0 };
    let mut slot = MaybeUninit::<bpf_dynptr>::uninit();
    let slot = slot.as_mut_ptr();
    // SAFETY: the helper initializes `slot`, which must be released even if it fails.
    if unsafe { raw::bpf_ringbuf_reserve_dynptr(ring(), (stack_at + pages * PAGE) as _, 0, slot) } != 0 {
        // SAFETY: releases `slot`.
        unsafe { raw::bpf_ringbuf_discard_dynptr(slot, BPF_RB_NO_WAKEUP.into()) };
        return false;
    }
    // SAFETY: each caller passes a part of the scratch memory, and at most its size.
    let write = |at: u64, from: *mut c_void, bytes: usize| unsafe {
        raw::bpf_dynptr_write(slot, at as _, from, bytes as _, 0);
    };
    // This loop comes before the checks of bounds, or the verifier would follow it once for each of their outcomes.
    if needs_copy {
        copy_stack(&mut scratch.unwind, slot, stack_at);
        write(state_at, (&raw mut scratch.unwind).cast(), size_of::<UnwindState>());
    }
    let [native, pointers, frames] = scratch.record.header.part_bytes();
    write(0, (&raw mut scratch.record).cast(), bounded(native, size_of::<Record>()));
    if frames != 0 {
        write(
            native,
            (&raw mut scratch.stack_pointers).cast(),
            bounded(pointers, size_of_val(&scratch.stack_pointers)),
        );
        write(
            native + pointers,
            (&raw mut scratch.runtime_frames).cast(),
            bounded(frames, size_of_val(&scratch.runtime_frames)),
        );
    }
    // A copy and new code are read at once, since the process and its files may not last.
    let is_urgent = needs_copy || scratch.runtimes.has_new_code != 0;
    let wake = if is_urgent { BPF_RB_FORCE_WAKEUP.into() } else { wake_flag() };
    // SAFETY: releases `slot`.
    unsafe { raw::bpf_ringbuf_submit_dynptr(slot, wake) };
    true
}

/// Fills the reservation from `at` to its end with pages of the stack.
#[inline(always)]
fn copy_stack(state: &mut UnwindState, slot: *mut bpf_dynptr, at: u64) {
    state.readable_pages = 0;
    for page in 0..MAX_STACK_PAGES as u64 {
        // SAFETY: the helper returns a page inside the reservation, or null beyond its end.
        let into = unsafe {
            let into = raw::bpf_dynptr_data(slot, (at + page * PAGE) as _, PAGE as _);
            into.cast::<[u8; STACK_PAGE_BYTES]>().as_mut()
        };
        let Some(into) = into else { break };
        let readable = read_user_into(into, state.stack.source(page));
        // Through the map, so that the verifier does not follow every combination of pages.
        // SAFETY: a field of a map value.
        unsafe { Shared::new(&raw mut state.readable_pages) }.add(u64::from(readable) << page);
    }
}
