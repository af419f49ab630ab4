//! Telling a task that ends a wait from an interrupt that has only borrowed its stack.

use crate::pipeline::input::Wakeup;
use crate::pipeline::stack::{Frame, Waker};

const TIMERS: [&str; 2] = ["hrtimer_wakeup", "process_timeout"];

/// How the names of the kernel's entries to hard and soft interrupts begin, on x86-64 and on arm64.
const INTERRUPT_ENTRIES: [&str; 11] = [
    "__do_softirq",
    "handle_softirqs",
    "asm_common_interrupt",
    "common_interrupt",
    "asm_sysvec_",
    "sysvec_",
    "fred_extint",
    "el0_interrupt",
    "el1_interrupt",
    "do_interrupt_handler",
    "call_on_irq_stack",
];

/// `frames` are the wake-up's. `None` if they have no names to tell by.
pub fn waker(wakeup: &Wakeup, frames: &[Frame]) -> Option<Waker> {
    let names = || frames.iter().filter_map(Frame::name);
    if names().any(|name| TIMERS.contains(&name)) {
        Some(Waker::Timer)
    } else if names().any(|name| INTERRUPT_ENTRIES.iter().any(|entry| name.starts_with(entry))) {
        Some(Waker::Interrupt)
    } else if !names().any(|name| name.starts_with("try_to_wake_up")) {
        None
    } else if wakeup.tid == 0 {
        Some(Waker::Outsider)
    } else {
        Some(Waker::Thread { name: wakeup.name.clone(), tid: wakeup.tid })
    }
}
