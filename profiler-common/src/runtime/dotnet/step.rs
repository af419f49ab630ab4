//! From one frame in CoreCLR's code to its caller.
//!
//! The step has several searches, and the BPF verifier would follow every path through each into the next. So it is
//! a state machine, whose stages have no loops and share only a [`Frame`].

use bytemuck::Zeroable;

use super::fingerprint::Fingerprint;
use super::nibble_map::{UNIT_BYTES, start_in_unit};
use super::processor::{Function, Processor, Shape};
use super::{Image, Layout, RangeMap, Section, Token};
use crate::runtime::{Memory, SampledThread, Unwound, try_member};
use crate::unwind::{Cursor, Stop};

/// In place of a code header, a block of stubs has its kind, which is at most this.
const LAST_STUB_KIND: u64 = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    FindFragment,
    FindSection,
    EnterSection,
    FindStart,
    ReadHeader,
    Fingerprint,
    FindFunction,
    FindShape,
    InStub,
    FindCaller,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Method,
    Stub,
    /// The runtime knows no such code, and it does not look like a stub.
    Foreign,
    /// Some memory could not be read, or the steps have run out.
    Unfinished,
}

/// Where a method's code is.
#[derive(Clone, Copy)]
pub struct Code {
    /// In a ReadyToRun image, an exception handler has a start of its own.
    pub start: u64,
    /// The `RealCodeHeader`. It is 0 in a ReadyToRun image, like the next.
    pub header: u64,
    /// The `MethodDesc`.
    pub method: u64,
    /// As in the [`Token`].
    pub check: u32,
    /// The index of the function that holds the address, in the table at `functions`.
    pub index: u32,
    pub functions: u64,
}

/// What is known so far about the frame that is being unwound.
#[derive(Clone, Copy)]
pub struct Frame<P> {
    /// It is kept for the next frame, which is often in the same one.
    pub section: Section,
    pub code: Code,
    pub outcome: Outcome,
    pub(super) shape: Shape,
    caller: Cursor,
    has_caller: bool,
    stage: Stage,
    /// The fragment, or the offset in the code heap, that is looked at next.
    next: u64,
    /// The function is one of this many from `code.index` on.
    candidates: u32,
    /// The table of functions counts from this address.
    base: u64,
    function: Function,
    fingerprint: Fingerprint,
    processor: P,
}

impl<P: Processor> Frame<P> {
    /// Takes all the stages at once. It is for user space, which can afford a search through a huge method.
    pub fn find(
        memory: &(impl Memory + ?Sized),
        layout: &Layout,
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Self {
        const MAX_STEPS: usize = 1 << 13;
        let mut frame = Self {
            section: Section::zeroed(),
            code: Code { start: 0, header: 0, method: 0, check: 0, index: 0, functions: 0 },
            outcome: Outcome::Unfinished,
            shape: Shape::zeroed(),
            caller: Cursor::zeroed(),
            has_caller: false,
            stage: Stage::FindFragment,
            next: 0,
            candidates: 0,
            base: 0,
            function: Function { start: 0, length: 0, unwind_info: 0 },
            fingerprint: Fingerprint::new(0),
            processor: P::zeroed(),
        };
        for _ in 0..MAX_STEPS {
            if !frame.advance(memory, layout, thread, cursor) {
                break;
            }
        }
        frame
    }

    #[inline(always)]
    pub fn begin(&mut self, cursor: &Cursor) {
        self.outcome = Outcome::Unfinished;
        self.stage =
            if self.section.holds(cursor.address()) { Stage::EnterSection } else { Stage::FindFragment };
    }

    /// In place of [`Self::begin`], for a method that is never freed and whose shape is known.
    #[inline(always)]
    pub(super) fn begin_with(&mut self, start: u64, shape: Shape) {
        (self.outcome, self.shape, self.stage) = (Outcome::Method, shape, Stage::FindCaller);
        (self.code.start, self.code.check) = (start, 0);
    }

    /// Runs one stage, and returns whether another must follow.
    #[inline(always)]
    pub fn advance(
        &mut self,
        memory: &(impl Memory + ?Sized),
        layout: &Layout,
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> bool {
        let address = cursor.address();
        let next = match self.stage {
            Stage::FindFragment => self.find_fragment(memory, layout, address),
            Stage::FindSection => self.find_section(memory, layout, address),
            Stage::EnterSection => self.enter_section(memory, address),
            Stage::FindStart => self.find_start(memory),
            Stage::ReadHeader => self.read_header(memory, layout),
            Stage::Fingerprint => self.take_fingerprint(memory, layout),
            Stage::FindFunction => self.find_function(memory, address),
            Stage::FindShape => self.find_shape(memory, cursor),
            Stage::InStub => Some(self.in_stub(memory, thread, cursor)),
            Stage::FindCaller => Some(self.find_caller(thread, cursor)),
            Stage::Done => None,
        };
        self.stage = next.unwrap_or(Stage::Done);
        self.stage != Stage::Done
    }

    /// For a method or a stub. `unreadable` is why the stack ends if its memory cannot be read.
    #[inline(always)]
    pub fn unwound(&self, cursor: &Cursor, unreadable: Stop) -> Unwound {
        let Code { start, check, .. } = self.code;
        let token = match self.outcome {
            Outcome::Method => {
                Token::Method { start, check, offset: cursor.address().wrapping_sub(start) as u32 }
            }
            _ => Token::Hidden,
        };
        let (code, position) = token.pack();
        Unwound { code, position, caller: if self.has_caller { Ok(self.caller) } else { Err(unreadable) } }
    }

    #[inline(always)]
    fn find_fragment(
        &mut self,
        memory: &(impl Memory + ?Sized),
        layout: &Layout,
        address: u64,
    ) -> Option<Stage> {
        self.next = RangeMap::descend(memory, layout, address, RangeMap::LEVELS)?;
        Some(Stage::FindSection)
    }

    #[inline(always)]
    fn find_section(
        &mut self,
        memory: &(impl Memory + ?Sized),
        layout: &Layout,
        address: u64,
    ) -> Option<Stage> {
        // The write barrier and some other stubs are in no section.
        if self.next == 0 {
            return Some(Stage::InStub);
        }
        self.section.read(memory, layout, try_member(memory, self.next, layout.fragment_section)?)?;
        if self.section.holds(address) {
            return Some(Stage::EnterSection);
        }
        self.next = RangeMap::target(try_member(memory, self.next, layout.fragment_next)?);
        Some(Stage::FindSection)
    }

    #[inline(always)]
    fn enter_section(&mut self, memory: &(impl Memory + ?Sized), address: u64) -> Option<Stage> {
        let code = &mut self.code;
        (code.header, code.method, code.check, code.index) = (0, 0, 0, 0);
        if self.section.is_code_heap() {
            self.next = address.wrapping_sub(self.section.map_base);
            return Some(Stage::FindStart);
        }
        if self.section.module == 0 {
            return Some(Stage::InStub);
        }
        self.base = self.section.start;
        let [table, bytes] =
            Image { base: self.base, is_mapped: true }.directory(memory, Image::FUNCTIONS)?;
        (code.functions, self.candidates) = (self.base.wrapping_add(table.into()), bytes / P::ENTRY_BYTES);
        Some(Stage::FindFunction)
    }

    #[inline(always)]
    fn find_start(&mut self, memory: &(impl Memory + ?Sized)) -> Option<Stage> {
        let index = self.next / UNIT_BYTES;
        let unit = try_member(memory, self.section.map.wrapping_add(4 * index), 0)?;
        if let Some(offset) = start_in_unit(unit, self.next) {
            self.code.start = self.section.map_base.wrapping_add(offset);
            return Some(Stage::ReadHeader);
        }
        self.next = (index * UNIT_BYTES).wrapping_sub(1);
        Some(if index == 0 { Stage::InStub } else { Stage::FindStart })
    }

    #[inline(always)]
    fn read_header(&mut self, memory: &(impl Memory + ?Sized), layout: &Layout) -> Option<Stage> {
        let code = &mut self.code;
        code.header = try_member(memory, code.start.wrapping_sub(8), 0)?;
        if code.header <= LAST_STUB_KIND {
            return Some(Stage::InStub);
        }
        code.method = try_member(memory, code.header, layout.header_method)?;
        code.functions = code.header.wrapping_add(layout.header_functions.into());
        self.candidates = try_member(memory, code.header, layout.header_function_count)?;
        // The first function is the method's body.
        self.base = code.start.wrapping_sub(try_member::<u32>(memory, code.functions, 0)?.into());
        if !self.section.is_collectible() {
            return Some(Stage::FindFunction);
        }
        self.fingerprint = Fingerprint::new(code.method);
        Some(Stage::Fingerprint)
    }

    #[inline(always)]
    fn take_fingerprint(&mut self, memory: &(impl Memory + ?Sized), layout: &Layout) -> Option<Stage> {
        let is_done = self.fingerprint.advance(memory, layout)?;
        self.code.check = Token::check_of(self.fingerprint.hash);
        Some(if is_done { Stage::FindFunction } else { Stage::Fingerprint })
    }

    /// One step of a binary search for the last function that starts at or before the address.
    #[inline(always)]
    fn find_function(&mut self, memory: &(impl Memory + ?Sized), address: u64) -> Option<Stage> {
        let half = self.candidates / 2;
        let middle = self.code.index.wrapping_add(half);
        let entry = self.code.functions.wrapping_add(u64::from(middle) * u64::from(P::ENTRY_BYTES));
        if half != 0 {
            if self.base.wrapping_add(try_member::<u32>(memory, entry, 0)?.into()) <= address {
                self.code.index = middle;
            }
            self.candidates -= half;
            return Some(Stage::FindFunction);
        }
        self.function = P::function(memory, self.base, entry)?;
        // An image has stubs for its imports between its functions.
        if address.wrapping_sub(self.function.start) >= self.function.length {
            return Some(Stage::InStub);
        }
        if self.code.header == 0 {
            self.code.start = self.function.start;
        }
        self.shape = Shape::zeroed();
        self.processor.begin(memory, &self.function)?;
        Some(Stage::FindShape)
    }

    #[inline(always)]
    fn find_shape(&mut self, memory: &(impl Memory + ?Sized), cursor: &Cursor) -> Option<Stage> {
        if !self.processor.advance(memory, &self.function, cursor, &mut self.shape)? {
            return Some(Stage::FindShape);
        }
        self.outcome = Outcome::Method;
        Some(Stage::FindCaller)
    }

    #[inline(always)]
    fn in_stub(
        &mut self,
        memory: &(impl Memory + ?Sized),
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Stage {
        self.outcome = Outcome::Foreign;
        if !cursor.is_after_call()
            && let Some(shape) = P::stub_shape(memory, thread, cursor)
        {
            (self.outcome, self.shape) = (Outcome::Stub, shape);
            return Stage::FindCaller;
        }
        Stage::Done
    }

    #[inline(always)]
    fn find_caller(&mut self, thread: &(impl SampledThread + ?Sized), cursor: &Cursor) -> Stage {
        self.has_caller = false;
        if let Some(caller) = self.shape.caller::<P::Machine>(thread, cursor) {
            (self.caller, self.has_caller) = (caller, true);
        }
        Stage::Done
    }
}
