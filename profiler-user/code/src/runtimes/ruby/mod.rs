//! CRuby 3.1 to 4.0.

mod dispatch;
mod evaluator;
mod function;
mod layouts;
mod lines;
mod listing;
mod recognize;

use std::ops::Range;

use profiler_common::address::{Address, FileOffset};
use profiler_common::runtime::ruby::jit::Caller;
use profiler_common::runtime::ruby::{GENERATED, ID, Interpreter};
use profiler_common::runtime::{
    ProcessSettings, RuntimeBinary, RuntimeFrame, SampledThread, Thread, Unwound,
};
use profiler_common::unwind::{Cursor, Registers, Site};

use self::function::Functions;
use super::counted::is_in_parts;
use super::runtime::{
    CodeRecord, Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, process_settings, settings_of,
    unknown_function,
};
use crate::binary::Binary;

pub const RUBY: RuntimeKind = RuntimeKind {
    id: ID,
    mapping: "[ruby]",
    program: "on_ruby",
    unwinds: true,
    lists_frames: true,
    is_dispatch: dispatch::is_dispatch,
    is_trampoline: |_| false,
    new: || Box::<Ruby>::default(),
};

#[derive(Default)]
struct Ruby {
    functions: Functions,
}

impl Runtime for Ruby {
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
        recognize::recognize(binary).map_err(Unsupported)
    }

    fn attach(&mut self, instance: &Instance) -> Result<Option<ProcessSettings>, Unsupported> {
        let [start, bytes] = settings_of::<Interpreter>(instance.binary).code.map(u64::from);
        Ok(Some(process_settings(&Caller { start: instance.load_bias.wrapping_add(start), bytes })))
    }

    fn describe(
        &mut self,
        _: Option<&Instance>,
        frame: RuntimeFrame,
        add: &mut dyn FnMut(SharedFunction, u32),
    ) {
        match self.functions.get(frame.code) {
            Some(known) => add(known.function.clone(), known.lines.at(frame.position as u32)),
            None if frame.code == GENERATED => {}
            None => add(unknown_function(), 0),
        }
    }

    fn learn(&mut self, record: &CodeRecord, binary: &Binary, settings: &RuntimeBinary) {
        let layout = &settings_of::<Interpreter>(settings).layout;
        function::learn(&mut self.functions, record.header.code, &record.body, binary, layout);
    }

    fn forget_unused(&mut self, now_ns: u64) -> bool {
        self.functions.forget_unused(now_ns)
    }

    fn list_frames(
        &mut self,
        instance: &Instance,
        binary: &Binary,
        thread: &Thread,
        frames: &mut Vec<RuntimeFrame>,
    ) -> bool {
        let Some((listed, is_whole)) = listing::list(instance, binary, thread, &mut self.functions) else {
            return true;
        };
        frames.extend(listed);
        is_whole
    }

    fn is_evaluator(&self, binary: &RuntimeBinary, offset: FileOffset) -> bool {
        is_in_parts(&settings_of::<Interpreter>(binary).evaluator, offset)
    }

    /// YJIT puts its code where a call with a 32-bit distance reaches the interpreter.
    fn owns(&mut self, instance: &Instance, addresses: &Range<Address>) -> bool {
        addresses.start.0.abs_diff(instance.settings::<Caller>().start) < 1 << 32
    }

    fn unwind_frame(
        &mut self,
        instance: &Instance,
        thread: &dyn SampledThread,
        site: Site,
        cursor: &Cursor,
    ) -> Option<Unwound> {
        site.address()?;
        let caller = instance.settings::<Caller>().find::<Registers>(&instance.memory, thread, cursor)?;
        Some(Unwound { code: GENERATED, position: 0, caller: Ok(caller) })
    }
}

#[cfg(test)]
mod tests;
