//! Perl 5.32 and later.

mod dispatch;
mod function;
mod layouts;
mod listing;
mod recognize;
mod run_loops;

use profiler_common::runtime::perl::{AT_FIRST_LINE, ID};
use profiler_common::runtime::{RuntimeBinary, RuntimeFrame, Thread};

use self::function::Functions;
use self::recognize::Build;
use super::runtime::{
    CodeRecord, Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, settings_of, unknown_function,
};
use crate::binary::Binary;
use crate::unwind::UserStack;

pub const PERL: RuntimeKind = RuntimeKind {
    id: ID,
    mapping: "[perl]",
    program: "on_perl",
    unwinds: false,
    lists_frames: true,
    is_dispatch: dispatch::is_dispatch,
    is_trampoline: |_| false,
    new: || Box::<Perl>::default(),
};

#[derive(Default)]
struct Perl {
    functions: Functions,
}

impl Runtime for Perl {
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
        recognize::recognize(binary).map_err(Unsupported)
    }

    fn describe(
        &mut self,
        _: Option<&Instance>,
        frame: RuntimeFrame,
        add: &mut dyn FnMut(SharedFunction, u32),
    ) {
        match self.functions.get(frame.code) {
            Some(function) if frame.position == AT_FIRST_LINE => {
                add(function.clone(), function.start_line as u32)
            }
            Some(function) => add(function.clone(), frame.position as u32),
            None => add(unknown_function(), 0),
        }
    }

    fn learn(&mut self, record: &CodeRecord, _: &Binary, _: &RuntimeBinary) {
        function::learn(&mut self.functions, record.header.code, &record.body);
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
        let Some((listed, is_whole)) = listing::list(instance, thread, &mut self.functions) else {
            return true;
        };
        frames.extend(listed);
        is_whole
    }

    fn find_anchors(&self, binary: &RuntimeBinary, stack: &mut UserStack) {
        let build: &Build = settings_of(binary);
        run_loops::find_anchors(&build.entries, build.interpreter.is_threaded(), stack);
    }
}
