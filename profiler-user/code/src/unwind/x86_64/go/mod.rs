//! Unwind rules for one Go function.

mod prologue;
mod switch;

use profiler_common::unwind::Rule;

use self::prologue::{LEAF, Prologue};
use crate::binary::go::Function;
use crate::unwind::code::Spans;

pub fn add_function(function: &Function, follows_go: bool, spans: &mut Spans) {
    // Callers are looked up one byte before the return address, and a function's entry is one when a
    // signal handler returns to it or when the runtime turns a fault there into a call.
    let byte_before = function.entry.saturating_sub(1)..function.entry;
    if let Some(rule) = whole_function_rule(function) {
        if rule == Rule::SIGNAL {
            spans.forget_from(byte_before.start);
            spans.add(byte_before, rule);
        }
        return function.stack_depths().for_each(|run| spans.add(run.addresses, rule));
    }
    if follows_go {
        spans.add(byte_before, LEAF);
    }
    let prologue = Prologue::of(function);
    if function.writes_sp() {
        switch::rules(function, &prologue)
            .into_iter()
            .for_each(|(addresses, rule)| spans.add(addresses, rule));
    } else {
        let end = spans.range.end;
        prologue
            .rules(function)
            .take_while(|(addresses, _)| addresses.start < end)
            .for_each(|(addresses, rule)| spans.add(addresses, rule));
    }
}

fn whole_function_rule(function: &Function) -> Option<Rule> {
    match function.name()? {
        _ if function.is_collector_work() => Some(Rule::ENTRY),
        // A wrapper shares its name with the assembly that it calls.
        _ if !function.is_assembly() => None,
        b"runtime.sigreturn" | b"runtime.sigreturn__sigaction" => Some(Rule::SIGNAL),
        // The runtime's tracebacks stop here, but it returns to a signal trampoline like any handler.
        b"runtime.sigtramp" => None,
        b"_rt0_amd64_linux" | b"_rt0_amd64" => Some(Rule::ENTRY),
        _ => function.is_top_frame().then_some(Rule::ENTRY),
    }
}

#[cfg(test)]
mod tests;
