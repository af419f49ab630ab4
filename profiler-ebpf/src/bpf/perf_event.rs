//! A perf event other than the CPU clock as a source. It takes the clock's place, and its account.
//!
//! A hardware counter interrupts as an NMI. The kernel still runs no two perf event programs at once on a CPU, and no
//! other program that user space loads beside this one uses its scratch memory.

use aya_ebpf::programs::PerfEventContext;
use profiler_common::countdown::Density;
use profiler_common::event::Event;

use super::arch::landed_in_kernel;
use super::helpers::{counter_reading, current_task, now_ns, verified_once};
use super::maps::{Scratch, cpu_state, scratch, setting};
use super::scope::{self, Caller};
use super::task::Task;
use super::{capture, send};

#[inline(always)]
pub fn take(context: &PerfEventContext) {
    let (Some(state), Some(scratch)) = (cpu_state(), scratch()) else { return };
    let mut counted = 0;
    if setting!(event_samples_a_second) == 0 {
        // The count covers the overflows that the kernel has skipped, which the sampling period would not.
        let Some(reading) = counter_reading(context) else { return };
        counted = reading.events_since(&state.counter);
        state.counter = reading;
    }
    if begin_event(scratch, counted) != 0 {
        capture::take_stack(context, scratch, landed_in_kernel(context));
    }
}

verified_once! {
    /// Returns 0 if there is no stack to take. `counted` is the weight, if the event is a hardware counter.
    fn begin_event(scratch: &mut Scratch, counted: u64) -> u32 {
        let Some(state) = cpu_state() else { return 0 };
        let (account, task) = (&mut state.accounts[Event::CpuClock as usize], Task(current_task()));
        let (samples_a_second, mut weight) = (setting!(event_samples_a_second), counted);
        if samples_a_second != 0 {
            // Only the events in scope are counted, so that their total owes nothing to chance.
            let leader = task.leader();
            if scope::contains(task, leader, leader.pid(), Caller::Sample) == Some(false) {
                return 0;
            }
            weight = state.countdown.count(1);
            if weight == 0 {
                return 0;
            }
            let density = Density { samples_a_second, least_interval: 1, most_interval: u64::MAX };
            state.countdown.pace(now_ns(), weight, send::affordable(density));
        }
        account.seen += 1;
        if task.is_idle() {
            account.idle += 1;
            return 0;
        }
        let is_in_scope = capture::begin_sample(scratch, Event::CpuClock, now_ns(), weight);
        account.out_of_scope += u64::from(!is_in_scope);
        is_in_scope.into()
    }
}
