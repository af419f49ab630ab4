//! PHP 7.4 to 8.5.

mod dispatch;
mod jit;
mod layouts;
mod listing;
mod names;
mod recognize;

use std::ops::Range;

use profiler_common::address::{Address, FileOffset};
use profiler_common::runtime::php::{Engine, ID, Jit};
use profiler_common::runtime::{
    ProcessSettings, RuntimeBinary, RuntimeFrame, SampledThread, Thread, Unwound,
};
use profiler_common::unwind::{Cursor, Site};

use super::ProcessMemory;
use super::counted::is_in_parts;
use super::runtime::{
    CodeRecord, Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, process_settings, settings_of,
    unknown_function,
};
use crate::binary::Binary;

pub const PHP: RuntimeKind = RuntimeKind {
    id: ID,
    mapping: "[php]",
    program: "on_php",
    unwinds: true,
    lists_frames: true,
    is_dispatch: dispatch::is_dispatch,
    is_trampoline: dispatch::is_trampoline,
    new: || Box::<Php>::default(),
};

#[derive(Default)]
struct Php {
    functions: names::Functions,
}

impl Runtime for Php {
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
        binary
            .file
            .read(|bytes| recognize::examine(&binary.layout, bytes))
            .unwrap_or(Ok(None))
            .map_err(Unsupported)
    }

    fn attach(&mut self, instance: &Instance) -> Result<Option<ProcessSettings>, Unsupported> {
        let mut jit = engine(instance.binary).jit;
        if jit.after_jump != 0 {
            jit.after_jump = jit.after_jump.wrapping_add(instance.load_bias);
        }
        Ok(Some(process_settings(&jit)))
    }

    fn describe(
        &mut self,
        _: Option<&Instance>,
        frame: RuntimeFrame,
        add: &mut dyn FnMut(SharedFunction, u32),
    ) {
        match self.functions.get(frame.code) {
            Some(function) => add(function.clone(), frame.position.max(0) as u32),
            None if frame.code == Jit::CODE => {}
            None => add(unknown_function(), 0),
        }
    }

    fn learn(&mut self, record: &CodeRecord, _: &Binary, settings: &RuntimeBinary) {
        let memory = ProcessMemory::new(record.header.pid, record.header.pid);
        names::learn(
            &mut self.functions,
            record.header.code,
            &record.body,
            &engine(settings).layout,
            &memory,
        );
    }

    fn forget_unused(&mut self, now_ns: u64) -> bool {
        self.functions.forget_unused(now_ns)
    }

    fn list_frames(
        &mut self,
        instance: &Instance,
        _: &Binary,
        thread: &Thread,
        frames: &mut Vec<RuntimeFrame>,
    ) -> bool {
        let Some((listed, is_whole)) = listing::list(&mut self.functions, instance, thread) else {
            return true;
        };
        frames.extend(listed);
        is_whole
    }

    fn is_evaluator(&self, binary: &RuntimeBinary, offset: FileOffset) -> bool {
        is_in_parts(&engine(binary).evaluator, offset)
    }

    fn owns(&mut self, instance: &Instance, addresses: &Range<Address>) -> bool {
        jit::is_buffer(instance.memory, addresses)
    }

    fn unwind_frame(
        &mut self,
        instance: &Instance,
        _: &dyn SampledThread,
        site: Site,
        cursor: &Cursor,
    ) -> Option<Unwound> {
        site.address()?;
        instance.settings::<Jit>().unwind(&instance.memory, cursor)
    }
}

fn engine(binary: &RuntimeBinary) -> &Engine {
    settings_of(binary)
}

#[cfg(test)]
mod tests;
