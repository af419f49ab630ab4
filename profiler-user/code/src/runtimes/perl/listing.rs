//! Listing the frames of a thread that is not running, from its process's memory. The BPF program takes the same steps.

use bytemuck::Zeroable;
use profiler_common::runtime::perl::{Interpreter, Kind, Reader, UNREADABLE, Walk};
use profiler_common::runtime::{Description, MAX_RUNTIME_FRAMES, RuntimeFrame, Thread};

use super::function::{Functions, learn};
use crate::runtimes::runtime::{Instance, settings_of};

/// Loops and blocks have contexts too, so there are more steps than frames.
const MAX_STEPS: usize = 8 * MAX_RUNTIME_FRAMES;

/// The frames, and whether they are all. `None` if the thread has none, or if they cannot be read.
pub fn list(
    instance: &Instance,
    thread: &Thread,
    functions: &mut Functions,
) -> Option<(Vec<RuntimeFrame>, bool)> {
    let (interpreter, memory): (&Interpreter, _) = (settings_of(instance.binary), &instance.memory);
    let (layout, mut walk) = (&interpreter.layout, Walk::zeroed());
    if !walk.begin(memory, layout, interpreter.variables(memory, instance.load_bias, thread.pointer)?) {
        return None;
    }
    let (mut frames, mut reader, mut description) = (Vec::new(), Reader::zeroed(), Description::zeroed());
    for _ in 0..MAX_STEPS {
        if walk.is_over() || frames.len() == MAX_RUNTIME_FRAMES {
            break;
        }
        let (step, facts) = (walk.step(memory, layout)?, &mut description.facts);
        let code = match step.kind {
            Kind::None => None,
            Kind::Sub => reader.identify_sub(memory, layout, step.subject, facts),
            kind => reader.identify_top_level(memory, interpreter, (kind, step.subject, step.cop), facts),
        };
        if let Some(code) = code.filter(|&code| code != UNREADABLE && functions.get(code).is_none()) {
            learn(functions, code, description.complete(memory));
        }
        frames.extend(step.frame(code));
    }
    Some((frames, walk.is_over()))
}

#[cfg(test)]
mod tests;
