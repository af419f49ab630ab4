//! Listing the frames of a thread that is not running, from its process's memory. The BPF program takes the same steps.

use bytemuck::Zeroable;
use profiler_common::runtime::php::{Engine, Function, Layout, Reader, Walk};
use profiler_common::runtime::{CodeId, Description, MAX_RUNTIME_FRAMES, RecentCodes, RuntimeFrame, Thread};

use super::names::{self, Functions};
use crate::runtimes::runtime::{Instance, settings_of};

/// The frames, and whether they are all. `None` if the thread has none, or if they cannot be read.
pub fn list(
    known: &mut Functions,
    instance: &Instance,
    thread: &Thread,
) -> Option<(Vec<RuntimeFrame>, bool)> {
    let (engine, memory) = (settings_of::<Engine>(instance.binary), &instance.memory);
    let (layout, globals) = (&engine.layout, engine.globals_of(memory, instance.load_bias, thread.pointer)?);
    let (mut walk, mut recent, mut frames) = (Walk::zeroed(), RecentCodes::zeroed(), Vec::new());
    // A thread that waits is in a call, and so has stored its opline.
    if !walk.begin(memory, layout, globals, [0; 2]) {
        return None;
    }
    for _ in 0..MAX_RUNTIME_FRAMES {
        let step = walk.step(memory, layout)?;
        if step.function == 0 {
            walk.find_delegators(memory, layout);
        } else {
            let code = match recent.get(step.function) {
                Some(code) => code,
                None => identify(known, instance, layout, &walk.function)?,
            };
            recent.insert(step.function, code);
            frames.push(RuntimeFrame { code, position: step.line, anchor: step.anchor });
        }
        if walk.is_over() {
            break;
        }
    }
    Some((frames, walk.is_over()))
}

fn identify(
    known: &mut Functions,
    instance: &Instance,
    layout: &Layout,
    function: &Function,
) -> Option<CodeId> {
    let read_names = || {
        let mut reader = Reader::zeroed();
        reader.reset(instance.image.0);
        for (index, &string) in function.strings.iter().enumerate() {
            reader.read_name(&instance.memory, layout, index, string);
        }
        reader
    };
    let reader = read_names();
    let code = reader.id(function);
    if known.get(code).is_none() {
        let mut description = Description::zeroed();
        reader.describe(function, &mut description.facts);
        let description = description.complete(&instance.memory);
        // The thread may have woken and freed the names, and a wrong description would last.
        if read_names().id(function) != code {
            return None;
        }
        names::learn(known, code, description, layout, instance.memory);
    }
    Some(code)
}
