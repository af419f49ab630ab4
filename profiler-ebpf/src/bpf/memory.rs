//! Page faults and system calls as a source: sampling the memory that they make resident, and reporting what is given back.

use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};
use profiler_common::countdown::Countdown;
use profiler_common::event::Event;
use profiler_common::memory::{Allocations, Call, DENSITY, MemoryRecord, Span, change};
use profiler_common::record::kind;

use super::arch::{event_address, memory_call, system_call_arguments};
use super::helpers::{current_task, member, now_ns, verified_once};
use super::maps::{ALLOCATIONS, Scratch, cpu_state, scratch, setting, system_call_scratch};
use super::scope::{self, Caller};
use super::task::{self, Task};
use super::vma::{self, Backing};
use super::{capture, send};

#[inline(always)]
fn allocations(task: u64) -> Option<&'static mut Allocations> {
    // SAFETY: a map value of plain numbers. A task that shares the slot can at worst spoil one fault's size.
    ALLOCATIONS.get_ptr_mut(Allocations::slot(task)).map(|slot| unsafe { &mut *slot })
}

#[inline(always)]
fn take_allocations() -> Option<Allocations> {
    let task = current_task();
    allocations(task)?.take(task)
}

/// `page` is 0 if the allocation has failed.
#[inline(always)]
pub fn note_allocation(page: u64, order: u32, flags: u32) {
    if page == 0 || !Allocations::may_be_anonymous(order, flags) {
        return;
    }
    let task = current_task();
    if let Some(allocations) = allocations(task) {
        allocations.add(task, order, flags);
    }
}

/// Runs once a fault has been handled.
#[inline(always)]
pub fn take_fault(context: &PerfEventContext) {
    let (Some(allocated), Some(state)) = (take_allocations(), cpu_state()) else { return };
    let bytes = allocated.last_pages.wrapping_mul(setting!(page_bytes));
    let weight = state.countdown.count(bytes);
    if weight == 0 {
        return;
    }
    let Some(scratch) = scratch() else { return };
    let record = &mut scratch.memory;
    record.change = if allocated.is_copy != 0 { change::COPIED } else { change::TOUCHED };
    record.addresses = Span::of_pages(event_address(context), 1, bytes);
    if begin_fault(scratch, weight) != 0 {
        // The kernel's frames would only be those of the fault.
        capture::take_stack(context, scratch, false);
    }
}

verified_once! {
    fn begin_fault(scratch: &mut Scratch, weight: u64) -> u32 {
        cpu_state().is_some_and(|state| begin_sample(scratch, Event::Fault, weight, &mut state.countdown)).into()
    }
}

/// `registers` is the address of the task's user registers.
#[inline(always)]
pub fn end_system_call(context: &RawTracePointContext, registers: u64, result: u64) {
    // They are taken after any call, or the task's next fault would seem to have made them.
    let allocated =
        take_allocations().map_or(0, |allocated| allocated.pages).wrapping_mul(setting!(page_bytes));
    let Some(call) = memory_call(registers) else { return };
    let (Some(arguments), Some(scratch)) = (system_call_arguments(registers), system_call_scratch()) else {
        return;
    };
    let effect = call.effect(arguments, result, allocated, setting!(page_bytes));
    if effect.from.bytes() != 0 || call == Call::Brk {
        let record = &mut scratch.memory;
        (record.change, record.addresses, record.destination) = (change::MOVED, effect.from, effect.to);
        report_move(scratch);
    }
    (scratch.memory.change, scratch.memory.addresses) = (change::POPULATED, effect.populated);
    let bytes = allocated.min(effect.populated.bytes());
    if bytes != 0 && begin_populated(scratch, bytes) != 0 {
        capture::take_stack(context, scratch, false);
    }
}

verified_once! {
    fn report_move(scratch: &mut Scratch) -> u32 {
        let task = Task(current_task());
        let leader = task.leader();
        let pid = leader.pid();
        if scope::contains(task, leader, pid, Caller::SystemCall) == Some(false) {
            return 0;
        }
        let record = &mut scratch.memory;
        (record.time_ns, record.image, record.pid) = (now_ns(), leader.image(pid), pid);
        if !report(record, task.mm()) && let Some(state) = cpu_state() {
            state.lost_memory_moves += 1;
        }
        0
    }
}

verified_once! {
    fn begin_populated(scratch: &mut Scratch, bytes: u64) -> u32 {
        let Some(state) = cpu_state() else { return 0 };
        let weight = state.populate_countdown.count(bytes);
        (weight != 0 && begin_sample(scratch, Event::Populate, weight, &mut state.populate_countdown)).into()
    }
}

/// The memory record comes with its change and its addresses. Returns false if there is no stack to take.
#[inline(always)]
fn begin_sample(scratch: &mut Scratch, event: Event, weight: u64, countdown: &mut Countdown) -> bool {
    let Some(account) = cpu_state().map(|state| &mut state.accounts[event as usize]) else { return false };
    account.seen += 1;
    let time_ns = now_ns();
    let is_in_scope = capture::begin_sample(scratch, event, time_ns, weight);
    // Other processes' faults take no stacks, so they do not make the samples sparser.
    countdown.pace(time_ns, if is_in_scope { weight } else { 0 }, send::affordable(DENSITY));
    if !is_in_scope {
        account.out_of_scope += 1;
        return false;
    }
    scratch.mm = Task(current_task()).mm();
    let is_anonymous = match vma::backing(scratch, scratch.memory.addresses.start) {
        Backing::Anonymous => true,
        Backing::PrivateFile => scratch.memory.change != change::TOUCHED,
        Backing::Other => false,
    };
    if !is_anonymous {
        account.skipped += 1;
        return false;
    }
    let (header, record) = (&mut scratch.record.header, &mut scratch.memory);
    // User space needs the addresses of each sample.
    header.bypasses_count_map = 1;
    (record.time_ns, record.image, record.pid, record.tid) = (time_ns, header.image, header.pid, header.tid);
    let is_sent = report(record, scratch.mm);
    account.lost_ring_full += u64::from(!is_sent);
    is_sent
}

/// Returns false if the ring is full.
#[inline(always)]
fn report(record: &mut MemoryRecord, mm: u64) -> bool {
    record.kind = kind::MEMORY;
    record.heap_end = Span::of_pages(member(mm, setting!(offsets.mm_brk)), 0, setting!(page_bytes)).end;
    record.anonymous_bytes = task::anonymous_bytes(mm);
    send::send_record(send::wake_flag(), |sent: &mut MemoryRecord| *sent = *record)
}
