//! The entry points. A module imports only those above it in the path of a sample:
//! helpers, maps, arch, task, threads, cgroup, scope, known, vma, rules, walk, counts, send, announce, runtime, runtimes, capture, tick, perf_event,
//! wait, sleepers, memory, processes.

mod announce;
mod announced;
mod arch;
mod capture;
mod cgroup;
mod counts;
mod helpers;
mod known;
mod maps;
mod memory;
mod perf_event;
mod processes;
mod rules;
mod runtime;
mod runtimes;
mod scope;
mod send;
mod sleepers;
mod task;
mod threads;
mod tick;
mod vma;
mod wait;
mod walk;

use aya_ebpf::macros::{perf_event, raw_tracepoint};
use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};

use self::task::Task;

#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// Returns 0, so that perf writes no sample of its own.
#[perf_event]
pub fn on_tick(context: PerfEventContext) -> u32 {
    tick::take(&context);
    0
}

#[perf_event]
pub fn on_event(context: PerfEventContext) -> u32 {
    perf_event::take(&context);
    0
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn on_switch(context: RawTracePointContext) -> i32 {
    let (is_preempted, state): (u64, u64) = (context.arg(0), context.arg(3));
    let (previous, next) = (Task(context.arg(1)), Task(context.arg(2)));
    if wait::switch(is_preempted as u8 != 0, previous, next, state as u32) {
        wait::take_stack(&context);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_wakeup")]
pub fn on_wakeup(context: RawTracePointContext) -> i32 {
    wait::wake(Task(context.arg(0)));
    0
}

#[raw_tracepoint(tracepoint = "sched_waking")]
pub fn on_waking(context: RawTracePointContext) -> i32 {
    wait::note_waker(&context, Task(context.arg(0)));
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn on_thread_end(context: RawTracePointContext) -> i32 {
    wait::note_exit(Task(context.arg(0)));
    0
}

/// aya has no macro for iterators.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn list_sleepers(iterator: &helpers::TaskIterator) -> i32 {
    sleepers::describe(iterator);
    0
}

#[raw_tracepoint(tracepoint = "mm_page_alloc")]
pub fn on_page_alloc(context: RawTracePointContext) -> i32 {
    let (order, flags): (u64, u64) = (context.arg(1), context.arg(2));
    memory::note_allocation(context.arg(0), order as u32, flags as u32);
    0
}

#[perf_event]
pub fn on_fault(context: PerfEventContext) -> u32 {
    memory::take_fault(&context);
    0
}

#[raw_tracepoint(tracepoint = "sys_exit")]
pub fn on_syscall_exit(context: RawTracePointContext) -> i32 {
    memory::end_system_call(&context, context.arg(0), context.arg(1));
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn list_processes(iterator: &helpers::TaskIterator) -> i32 {
    processes::describe(iterator);
    0
}

#[raw_tracepoint(tracepoint = "sched_process_fork")]
pub fn on_fork(context: RawTracePointContext) -> i32 {
    scope::inherit(&context, Task(context.arg(0)), Task(context.arg(1)));
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn on_exit(context: RawTracePointContext) -> i32 {
    scope::keep_wait(Task(context.arg(0)));
    0
}

/// Never attached. The profiler runs it once, since nothing else tells a process how deeply its PID
/// namespace is nested, or where its cgroup namespace starts.
#[raw_tracepoint]
pub fn find_self(_: RawTracePointContext) -> i32 {
    cgroup::announce(cgroup::of(Task(helpers::current_task())), 0);
    maps::OWN_NAMESPACE.set(0, Task(helpers::current_task()).namespace(), 0).err().unwrap_or(0)
}

/// Never attached. The profiler runs it for each kernel address that it has not seen before.
#[raw_tracepoint]
pub fn name_address(context: RawTracePointContext) -> i32 {
    // SAFETY: one thread runs this program, and reads the value only afterwards.
    let into = maps::SYMBOL.get_ptr_mut(0).map(|text| unsafe { &mut *text });
    into.map_or(0, |into| helpers::print_symbol(into, context.arg(0)))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}
