//! The interpreted functions that the kernel has described.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_code::runtimes::python::{Code, Notice, Outlines};
use profiler_code::runtimes::{Interpreter, Runtime};
use profiler_common::runtime::InterpretedFrame;
use profiler_profiles::Function;
use profiler_support::clock::SECOND_NS;

use super::catalog::Catalog;
use super::tally::Place;

/// The kernel is made to forget this often, or at this size, which shows the functions that still run.
const GENERATION_NS: u64 = 120 * SECOND_NS;
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Codes {
    current: HashMap<u64, Arc<Code>>,
    /// Kept for the ticks that are still on their way.
    previous: HashMap<u64, Arc<Code>>,
    /// A server's workers all run the same.
    distinct: HashSet<Arc<Code>>,
    bytes: usize,
    generation_began_ns: u64,
    outlines: Outlines,
}

impl Codes {
    pub fn learn(&mut self, notice: Notice, catalog: &Catalog) {
        let head = notice.head;
        let Some((Interpreter::Python(python), binary)) = catalog.interpreter(head.binary) else { return };
        let (mut function, lines) = notice.describe(&python.layout, binary);
        if python.layout.minor == 10
            && let Some(name) =
                self.outlines.qualify(head.pid, &function.file, head.first_line, &function.name)
        {
            function.name = name.into();
        }
        let bytes = 200 + function.name.len() + function.file.len() + lines.bytes();
        let code = Arc::new(Code { function: function.into(), lines });
        let code = self.distinct.get(&code).cloned().unwrap_or_else(|| {
            self.bytes += bytes;
            self.distinct.insert(code.clone());
            code
        });
        self.bytes += 32;
        self.current.insert(head.code, code);
    }

    /// `None` for a frame that the language itself does not show.
    pub fn place(&self, frame: InterpretedFrame) -> Option<Place> {
        let place = |function, line| Some(Place::Interpreted { runtime: Runtime::Python, function, line });
        match self.current.get(&frame.code).or_else(|| self.previous.get(&frame.code)) {
            // From 3.13 on, this stands between a constructor and its caller.
            Some(code) if code.function.name == "__init__" && code.function.file == "__init__" => None,
            Some(code) => place(code.function.clone(), code.lines.at(frame.position)),
            None => place(Arc::<Function>::default(), 0),
        }
    }

    /// Between batches, when no notice is waiting for its tick.
    pub fn sweep(&mut self, now_ns: u64, catalog: &Catalog) {
        if self.bytes > MAX_BYTES || now_ns > self.generation_began_ns + GENERATION_NS {
            if !self.current.is_empty() {
                catalog.runtimes.forget_announced();
            }
            self.previous = std::mem::take(&mut self.current);
            (self.distinct, self.bytes, self.generation_began_ns) = (HashSet::default(), 0, now_ns);
        }
    }
}
