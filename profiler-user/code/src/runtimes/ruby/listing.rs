//! Listing the frames of a thread that is not running, from its process's memory. The BPF program takes the same steps.

use bytemuck::Zeroable;
use profiler_common::runtime::ruby::{Interpreter, Layout, Reader, Step, UNREADABLE, Walk};
use profiler_common::runtime::{
    CodeId, Description, MAX_RUNTIME_FRAMES, Memory, RecentCodes, RuntimeFrame, Thread,
};

use super::function::{self, Functions};
use crate::binary::Binary;
use crate::runtimes::runtime::{Instance, settings_of};

/// The frames, and whether they are all. `None` if the thread has none, or if they cannot be read.
pub fn list(
    instance: &Instance,
    binary: &Binary,
    thread: &Thread,
    functions: &mut Functions,
) -> Option<(Vec<RuntimeFrame>, bool)> {
    let (memory, interpreter) = (&instance.memory, settings_of::<Interpreter>(instance.binary));
    let (mut walk, mut reader, mut recent) = (Walk::zeroed(), Reader::zeroed(), RecentCodes::zeroed());
    reader.begin(interpreter, instance.load_bias);
    let context = interpreter.context.read(memory, instance.load_bias, thread.pointer);
    if !walk.begin(memory, &mut reader, context) {
        return None;
    }
    let mut frames = Vec::new();
    for _ in 0..MAX_RUNTIME_FRAMES {
        walk.advance(memory, &mut reader)?;
        let step = walk.step;
        if step.is_call() {
            let code = recent.get(step.key()).unwrap_or_else(|| {
                let code = identify(memory, &mut reader, &step, binary, &interpreter.layout, functions)
                    .unwrap_or(UNREADABLE);
                recent.insert(step.key(), code);
                code
            });
            frames.push(step.frame(code));
        }
        if walk.is_over() {
            break;
        }
    }
    Some((frames, walk.is_over()))
}

fn identify(
    memory: &impl Memory,
    reader: &mut Reader,
    step: &Step,
    binary: &Binary,
    layout: &Layout,
    functions: &mut Functions,
) -> Option<CodeId> {
    reader.begin_function();
    while reader.advance(memory, step) {}
    let code = reader.code()?;
    if functions.get(code).is_none() {
        let mut description = Description::zeroed();
        reader.describe(&mut description.facts);
        function::learn(functions, code, description.complete(memory), binary, layout);
    }
    Some(code)
}
