//! CPython 3.8 to 3.15.

mod code;
mod dispatch;
mod layouts;
mod lines;
mod listing;
mod outline;
mod recognize;

use profiler_common::address::FileOffset;
use profiler_common::runtime::python::{ID, Interpreter, Layout};
use profiler_common::runtime::{CodeId, RuntimeBinary, RuntimeFrame, Thread};
use profiler_support::prehashed::Prehashed;

use self::code::Code;
use self::listing::{Learner, Lister, ThreadStates};
use self::outline::Outlines;
use super::announced::Announced;
use super::counted::is_in_parts;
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
    is_trampoline: dispatch::is_trampoline,
    new: || Box::<Python>::default(),
};

#[derive(Default)]
struct Python {
    codes: Announced<Code>,
    outlines: Outlines,
    thread_states: ThreadStates,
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
        let (codes, outlines, layout) = (&mut self.codes, &mut self.outlines, layout_of(settings));
        Functions { codes, outlines, pid: record.header.pid, binary, layout }
            .learn(record.header.code, &record.body);
    }

    fn forget_unused(&mut self, now_ns: u64) -> bool {
        self.codes.forget_unused(now_ns)
    }

    fn list_frames(
        &mut self,
        instance: &Instance,
        binary: &Binary,
        thread: &Thread,
        frames: &mut Vec<RuntimeFrame>,
    ) -> bool {
        let Self { codes, outlines, thread_states } = self;
        let mut functions =
            Functions { codes, outlines, pid: instance.pid, binary, layout: layout_of(instance.binary) };
        let Some((listed, is_whole)) = Lister::new(instance).list(thread, thread_states, &mut functions)
        else {
            return true;
        };
        frames.extend(listed);
        is_whole
    }

    fn is_evaluator(&self, binary: &RuntimeBinary, offset: FileOffset) -> bool {
        is_in_parts(&settings_of::<Interpreter>(binary).evaluator, offset)
    }
}

fn layout_of(binary: &RuntimeBinary) -> &Layout {
    &settings_of::<Interpreter>(binary).layout
}

/// The known functions, and the process that new ones come from.
struct Functions<'a> {
    codes: &'a mut Announced<Code>,
    outlines: &'a mut Outlines,
    pid: u32,
    binary: &'a Binary,
    layout: &'a Layout,
}

impl Learner for Functions<'_> {
    fn knows(&self, code: CodeId) -> bool {
        self.codes.get(code).is_some()
    }

    fn learn(&mut self, code: CodeId, description: &[u8]) {
        let Some((mut function, lines, first_line)) = code::parse(description, self.layout, self.binary)
        else {
            return;
        };
        if self.layout.minor < 11
            && let Some(name) = self.outlines.qualify(self.pid, &function.file, first_line, &function.name)
        {
            function.name = name.into();
        }
        let bytes = 200 + function.name.len() + function.file.len() + lines.bytes();
        self.codes.insert(code, Code { function: Prehashed::new(function).into(), lines }, bytes);
    }
}
