//! The CPU clock as a source: whether a tick is sampled, and how much it weighs.

use aya_ebpf::programs::PerfEventContext;
use aya_log_ebpf::debug;
use profiler_common::event::Event;

use super::arch::landed_in_kernel;
use super::capture;
use super::helpers::{cpu, current_task, now_ns, verified_once};
use super::maps::{Scratch, cpu_state, scratch, setting};
use super::task::Task;

#[inline(always)]
pub fn take(context: &PerfEventContext) {
    let (Some(state), Some(scratch)) = (cpu_state(), scratch()) else { return };
    if state.accounts[Event::CpuClock as usize].seen == 0 {
        debug!(context, "first tick on CPU {}", cpu());
    }
    if begin_tick(scratch) != 0 {
        capture::take_stack(context, scratch, landed_in_kernel(context));
    }
}

verified_once! {
    /// Counts the tick, and returns 0 if it is not to be sampled.
    fn begin_tick(scratch: &mut Scratch) -> u32 {
        let Some(state) = cpu_state() else { return 0 };
        let (account, time_ns) = (&mut state.accounts[Event::CpuClock as usize], now_ns());
        let weight = state.clock.tick(time_ns, setting!(period_ns));
        account.seen += 1;
        if Task(current_task()).is_idle() {
            state.clock.note_idle();
            account.idle += 1;
            return 0;
        }
        if !capture::begin_sample(scratch, Event::CpuClock, time_ns, weight) {
            account.out_of_scope += 1;
            return 0;
        }
        1
    }
}
