//! From one of V8's frames to its caller.

use super::code::{Code, Tier};
use super::frame::{BYTECODE, BYTECODE_OFFSET, CLOSURE, Frame, MARKER};
use super::heap::{Heap, is_object, smi};
use super::subject::{Label, Subject, SubjectKind};
use crate::hash::mix;
use crate::runtime::{Memory, SampledThread, Unwound};
use crate::unwind::{Cursor, Stop};

/// A function has built its frame this many bytes into its code.
const PROLOGUE_BYTES: u32 = 64;
/// A marker is twice a `StackFrame::Type`.
const MAX_MARKER: u64 = 2 * 40;
const FEEDBACK_SHARED: u32 = 24;

#[derive(Debug, PartialEq, Eq)]
pub struct Step {
    pub label: Label,
    /// The frame does not confirm the label, which is wrong if its code is younger than the sample.
    pub is_in_doubt: bool,
    /// Whether it is a whole frame of compiled code, which belongs to one function.
    pub is_plain: bool,
    /// Its `ip` is 0 if it was not found.
    caller: Cursor,
}

impl Step {
    #[inline(always)]
    pub fn unwound(&self) -> Unwound {
        let mut unwound =
            Unwound { code: self.label.code, position: self.label.position, caller: Ok(self.caller) };
        // Set afterwards, it leaves no byte undefined, which the verifier would refuse to copy.
        if self.caller.ip == 0 {
            unwound.caller = Err(Stop::NoRule);
        }
        unwound
    }
}

pub struct Stepper<'a, M: ?Sized, T: ?Sized> {
    pub heap: Heap<'a, M>,
    pub thread: &'a T,
    pub cursor: &'a Cursor,
    /// What the cursor is in. Builtins and WebAssembly are in no such object.
    pub code: &'a Code,
    /// Whether the cursor is outside the binary.
    pub is_generated: bool,
    /// Otherwise the process has run on, and closures that the stack points to may have moved.
    pub is_heap_as_sampled: bool,
    /// The one at the cursor's frame pointer.
    pub frame: &'a Frame,
}

impl<M: Memory + ?Sized, T: SampledThread + ?Sized> Stepper<'_, M, T> {
    #[inline(always)]
    pub fn step(self) -> Step {
        let mut is_in_doubt = false;
        let tier = self.code.tier(self.heap.layout);
        let (mut label, lack) = match tier {
            Tier::Optimized => self.optimized(&mut is_in_doubt),
            Tier::Baseline => self.baseline(),
            Tier::RegExp => (Label::REGEXP, Lack::No),
            Tier::Other => self.by_frame(),
        };
        let mut caller = self.frame.caller(self.thread, self.cursor);
        if lack != Lack::No {
            let nearer =
                self.frame.frameless_caller(self.heap.layout, self.heap.memory, self.thread, self.cursor);
            if lack == Lack::Yes {
                caller = nearer;
            } else if nearer.ip != 0 {
                (label, caller) = (self.stub(), nearer);
            }
        }
        let is_plain = tier != Tier::Other && lack == Lack::No && label != Label::UNKNOWN;
        Step { label, is_in_doubt, is_plain, caller }
    }

    #[inline(always)]
    fn offset(&self) -> u32 {
        self.cursor.address().wrapping_sub(self.code.start) as u32
    }

    #[inline(always)]
    fn stub(&self) -> Label {
        if self.is_generated { Label::HIDDEN } else { Label::NATIVE }
    }

    /// The function of the frame's closure.
    #[inline(always)]
    fn shared(&self) -> u64 {
        let layout = self.heap.layout;
        self.heap.typed_field(self.frame.slot(CLOSURE), layout.offsets.closure_shared, layout.types.shared)
    }

    #[inline(always)]
    fn optimized(&self, is_in_doubt: &mut bool) -> (Label, Lack) {
        let subject =
            Subject::new(SubjectKind::Optimized, self.code.start, self.code.fingerprint(&self.heap));
        let label = Label::at(subject, self.offset());
        let is_interrupted = !self.cursor.is_after_call() && !self.frame.is_half_built();
        if self.is_heap_as_sampled && !is_interrupted || self.shared() == self.code.shared(&self.heap) {
            return (label, Lack::No);
        }
        *is_in_doubt = !self.is_heap_as_sampled;
        // In a prologue or an epilogue, the frame is another function's.
        let lacks_frame = is_interrupted && (self.is_heap_as_sampled || self.offset() < PROLOGUE_BYTES);
        (label, if lacks_frame { Lack::Yes } else { Lack::No })
    }

    /// Baseline code does not point to its function, but the function points to the code.
    #[inline(always)]
    fn baseline(&self) -> (Label, Lack) {
        let (heap, layout) = (&self.heap, self.heap.layout);
        let mut shared = self.shared();
        if heap.data_of(shared) != self.code.object {
            // Unlike a closure, a feedback vector seldom moves.
            let feedback = self.frame.slot(layout.feedback_slot.into());
            shared = heap.typed_field(feedback, FEEDBACK_SHARED, layout.types.shared);
        }
        if heap.data_of(shared) != self.code.object {
            // It begins by calling a builtin, which builds its frame.
            let is_starting = self.offset() < PROLOGUE_BYTES;
            return (Label::UNKNOWN, if is_starting { Lack::Perhaps } else { Lack::No });
        }
        let function = heap.fingerprint(shared, heap.script_of(shared), heap.bytecode_of(shared));
        let subject = Subject::new(SubjectKind::Baseline, shared, mix(function, self.code.size.into()));
        (Label::at(subject, self.offset()), Lack::No)
    }

    /// For the interpreter, other builtins and WebAssembly.
    #[inline(always)]
    fn by_frame(&self) -> (Label, Lack) {
        let (heap, layout, marker) = (&self.heap, self.heap.layout, self.frame.slot(MARKER));
        if marker == layout.wasm_marker.into() {
            return (Label::NATIVE, Lack::No);
        }
        if self.frame.is_half_built() || marker.is_multiple_of(2) && (1..=MAX_MARKER).contains(&marker) {
            return (self.stub(), Lack::No);
        }
        if !is_object(marker) || !is_object(self.frame.slot(CLOSURE)) {
            return (Label::NATIVE, Lack::No);
        }
        // Only the interpreter runs in a script function's frame. Other code here has no frame, and was called by it.
        let lack = if self.cursor.is_after_call() { Lack::No } else { Lack::Perhaps };
        let shared = self.shared();
        if shared == 0 {
            return (Label::UNKNOWN, lack);
        }
        let (script, bytecode) = (heap.script_of(shared), heap.bytecode_of(shared));
        let subject = Subject::new(SubjectKind::Function, shared, heap.fingerprint(shared, script, bytecode));
        let offset = self.bytecode_offset();
        if bytecode == 0 {
            return (self.builtin(subject, offset < Label::NO_OFFSET), Lack::No);
        }
        if bytecode == self.frame.slot(BYTECODE) {
            return (Label::at(subject, offset), lack);
        }
        (if self.is_heap_as_sampled { Label::at(subject, Label::NO_OFFSET) } else { Label::UNKNOWN }, lack)
    }

    #[inline(always)]
    fn builtin(&self, subject: Subject, has_offset: bool) -> Label {
        let layout = self.heap.layout;
        if !self.is_heap_as_sampled
            && has_offset
            && self.heap.type_of(self.frame.slot(BYTECODE)) == layout.types.bytecode
        {
            // The frame looks interpreted, so the builtin's closure may have taken another's place.
            Label::UNKNOWN
        } else if self.is_generated || layout.has_builtin_symbols == 0 {
            Label::at(subject, Label::NO_OFFSET)
        } else {
            Label::NATIVE
        }
    }

    /// The interpreter counts from the bytecode's tagged pointer, and stores the offset before each call.
    #[inline(always)]
    fn bytecode_offset(&self) -> u32 {
        let word = self.frame.slot(BYTECODE_OFFSET);
        if word as u32 != 0 {
            return Label::NO_OFFSET;
        }
        (smi(word) as u32).wrapping_add(1).wrapping_sub(self.heap.layout.offsets.bytecode_start)
    }
}

/// Whether the code at the cursor lacks a frame, so that the frame pointer is its caller's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lack {
    No,
    /// It does if a return address is where a call leaves it. It is then a stub, and the label is not its own.
    Perhaps,
    Yes,
}
