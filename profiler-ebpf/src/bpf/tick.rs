//! The CPU clock as a source: whether a tick is sampled, and how much it weighs.

use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use profiler_common::event::Event;

use super::arch::{interrupted_sp, landed_in_kernel};
use super::capture;
use super::helpers::{cpu, current_task, now_ns, user_registers_address, verified_once};
use super::maps::{Scratch, cpu_state, scratch, setting};
use super::task::Task;
use super::threads::thread_waits;

#[inline(always)]
pub fn take(context: &PerfEventContext) {
    let (Some(state), Some(scratch)) = (cpu_state(), scratch()) else { return };
    if state.accounts[Event::CpuClock as usize].seen == 0 {
        debug!(context, "first tick on CPU {}", cpu());
    }
    if begin_tick(scratch, interrupted_sp(context)) != 0 {
        capture::take_stack(context, scratch, landed_in_kernel(context));
    }
}

verified_once! {
    /// Counts the tick, and returns 0 if it is not to be sampled.
    fn begin_tick(scratch: &mut Scratch, interrupted_sp: u64) -> u32 {
        let Some(state) = cpu_state() else { return 0 };
        let (account, time_ns) = (&mut state.accounts[Event::CpuClock as usize], now_ns());
        let weight = state.clock.tick(time_ns, setting!(period_ns));
        account.seen += 1;
        if Task(current_task()).is_idle() {
            state.clock.note_idle();
            if records_interrupts() && is_interrupt_stack(interrupted_sp) {
                capture::begin_interrupt_sample(scratch, time_ns, weight);
                return 1;
            }
            account.idle += 1;
            return 0;
        }
        let thread = if setting!(wait_samples_a_second) == 0 { None } else { thread_waits(current_task()) };
        let weight = thread.map_or(weight, |thread| thread.weigh_tick(time_ns, weight));
        if !capture::begin_sample(scratch, Event::CpuClock, time_ns, weight) {
            account.out_of_scope += 1;
            return 0;
        }
        1
    }
}

/// An idle CPU's interrupts belong to no process, so only the whole machine has them in scope.
#[inline(always)]
fn records_interrupts() -> bool {
    setting!(scoped) == 0 && setting!(is_in_root_namespace) != 0
}

/// Hard and soft interrupts of kernel code run on a stack of their own. The current task's ends with its user registers.
#[inline(always)]
fn is_interrupt_stack(sp: u64) -> bool {
    !(Task(current_task()).kernel_stack()..=user_registers_address()).contains(&sp)
}
