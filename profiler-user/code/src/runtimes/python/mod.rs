//! CPython 3.10 to 3.14.

mod code;
mod dispatch;
mod layouts;
mod lines;
mod outline;
mod recognize;

use profiler_common::runtime::python::{ID, Interpreter};
use profiler_common::runtime::{RuntimeBinary, RuntimeFrame};
use profiler_support::prehashed::Prehashed;

use self::code::Code;
use self::outline::Outlines;
use super::announced::Announced;
use super::runtime::{
    CodeRecord, Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, settings_of, unknown_function,
};
use crate::binary::Binary;

pub const PYTHON: RuntimeKind = RuntimeKind {
    id: ID,
    mapping: "[python]",
    program: "on_python",
    unwinds: false,
    lists_frames: true,
    is_dispatch: dispatch::is_dispatch,
    new: || Box::<Python>::default(),
};

#[derive(Default)]
struct Python {
    codes: Announced<Code>,
    outlines: Outlines,
}

impl Runtime for Python {
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
        recognize::recognize(binary).map_err(Unsupported)
    }

    fn describe(
        &mut self,
        _: Option<&Instance>,
        frame: RuntimeFrame,
        add: &mut dyn FnMut(SharedFunction, u32),
    ) {
        match self.codes.get(frame.code) {
            // From 3.13 on, this stands between a constructor and its caller. Python does not show it either.
            Some(code) if code.function.name == "__init__" && code.function.file == "__init__" => {}
            Some(code) => add(code.function.clone(), code.lines.at(frame.position)),
            None => add(unknown_function(), 0),
        }
    }

    fn learn(&mut self, record: &CodeRecord, binary: &Binary, settings: &RuntimeBinary) {
        let layout = &settings_of::<Interpreter>(settings).layout;
        let Some((mut function, lines, first_line)) = code::parse(&record.body, layout, binary) else {
            return;
        };
        if layout.minor == 10
            && let Some(name) =
                self.outlines.qualify(record.header.pid, &function.file, first_line, &function.name)
        {
            function.name = name.into();
        }
        let bytes = 200 + function.name.len() + function.file.len() + lines.bytes();
        self.codes.insert(
            record.header.code,
            Code { function: Prehashed::new(function).into(), lines },
            bytes,
        );
    }

    fn forget_unused(&mut self, now_ns: u64) -> bool {
        self.codes.forget_unused(now_ns)
    }
}
