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
        spans.extend(switch::rules(function, &prologue));
    } else {
        let end = spans.range.end;
        spans.extend(prologue.rules(function).take_while(|(addresses, _)| addresses.start < end));
    }
}

fn whole_function_rule(function: &Function) -> Option<Rule> {
    match function.name()? {
        b"runtime.sigreturn" | b"runtime.sigreturn__sigaction" if function.is_assembly() => {
            Some(Rule::SIGNAL)
        }
        _ => function.is_outermost().then_some(Rule::ENTRY),
    }
}

#[cfg(test)]
mod tests;
