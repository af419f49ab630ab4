//! From one frame in HotSpot's code cache to its caller.

use super::blob::Blob;
use super::continuation::{Chunks, align};
use super::memo::Memo;
use super::method::{Method, Outline};
use super::processor::{CALLER_SP_SLOT, METHOD_SLOT, PartialFrame, Processor, Prologue};
use super::token::Token;
use super::vm::Vm;
use crate::runtime::{CodeId, Memory, SampledThread, Unwound, member};
use crate::unwind::{Cursor, Machine, Stop};

/// Compiled code saves registers below its frame around some calls. This is enough for all the general ones.
const MAX_PUSHED_BYTES: u64 = 256;

pub struct Step<'a, M: ?Sized, T: ?Sized, K> {
    pub vm: &'a Vm,
    pub memory: &'a M,
    pub thread: &'a T,
    pub memo: &'a K,
    /// Whether the thread has not run since its sample, so that its frames on the heap are still there.
    pub is_at_sample: bool,
}

/// The step's parts, in order. They share only a [`Frame`], so the verifier need not follow every path through one
/// into the next.
#[derive(Clone, Copy)]
pub enum Stage {
    Locate,
    Identify,
    Inspect,
    FindCaller,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Locate, Self::Identify, Self::Inspect, Self::FindCaller];
}

/// What is known so far about the frame that is being unwound.
#[derive(Clone, Copy)]
pub struct Frame {
    token: (CodeId, i32),
    shape: Shape,
    blob: Blob,
    /// For an interpreted frame. Of the pointers, the first is a register's and the second the one that it has saved.
    method: u64,
    bytecode_pointers: [u64; 2],
    /// The frame's size, where its shape needs one.
    bytes: u64,
    caller: Cursor,
    stop: Option<Stop>,
    /// Whether it is a compiled method's, and its return address alone has said where in that method it is.
    pub is_plain: bool,
}

/// How a frame's caller is found.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// That has been done.
    Done,
    /// So it has for these two, whose method has yet to be read. The second has no frame at the moment.
    Interpreted,
    Entering,
    Whole,
    FramePointer,
    /// Two kinds of [`PartialFrame`].
    WithRecord,
    WithoutRecord,
    /// It is in a stack chunk, and has a size unless it is interpreted.
    InChunk,
    Barrier,
}

impl Frame {
    /// The step starts from this.
    #[inline(always)]
    pub fn unknown() -> Self {
        let (token, caller) = (Token::Unknown.pack(), Cursor::caller(0, 0, 0));
        Self {
            token,
            shape: Shape::Done,
            blob: Blob::NONE,
            method: 0,
            bytecode_pointers: [0; 2],
            bytes: 0,
            caller,
            stop: Some(Stop::NoRule),
            is_plain: false,
        }
    }

    #[inline(always)]
    pub fn unwound(&self) -> Unwound {
        Unwound { code: self.token.0, position: self.token.1, caller: self.stop.map_or(Ok(self.caller), Err) }
    }

    #[inline(always)]
    fn finish(&mut self, caller: Result<Cursor, Stop>) {
        self.shape = Shape::Done;
        match caller {
            Ok(caller) => (self.caller, self.stop) = (caller, None),
            Err(stop) => self.stop = Some(stop),
        }
    }
}

impl<M: Memory + ?Sized, T: SampledThread + ?Sized, K: Memo> Step<'_, M, T, K> {
    /// The cursor must be in the code cache.
    pub fn unwind<P: Processor>(&self, cursor: &Cursor) -> Unwound {
        let mut frame = Frame::unknown();
        for stage in Stage::ALL {
            self.run::<P>(stage, cursor, &mut frame);
        }
        frame.unwound()
    }

    #[inline(always)]
    pub fn run<P: Processor>(&self, stage: Stage, cursor: &Cursor, frame: &mut Frame) {
        match stage {
            Stage::Locate if cursor.is_off_stack() && !self.is_at_sample => {}
            Stage::Locate if self.vm.interpreter.holds(cursor.ip) => self.interpreted::<P>(cursor, frame),
            Stage::Locate => self.locate(cursor, frame),
            Stage::Identify if matches!(frame.shape, Shape::Interpreted | Shape::Entering) => {
                self.in_method(cursor, frame)
            }
            Stage::Identify if frame.blob == Blob::NONE => {}
            Stage::Identify => self.in_blob(cursor, frame),
            Stage::Inspect => self.inspect::<P>(cursor, frame),
            Stage::FindCaller => self.find_caller::<P>(cursor, frame),
        }
    }

    #[inline(always)]
    fn chunks(&self) -> Chunks<'_, M> {
        Chunks { vm: self.vm, memory: self.memory }
    }

    #[inline(always)]
    fn locate(&self, cursor: &Cursor, frame: &mut Frame) {
        if cursor.is_waiting_on_stack()
            && let Some([code, rest]) = self.memo.get(cursor.ip)
        {
            (frame.token, frame.bytes) = ((CodeId(code), rest as i32), 8 * (rest >> 32));
            (frame.shape, frame.is_plain) = (Shape::Whole, true);
            return;
        }
        frame.blob = Blob::find(self.memory, self.vm, cursor.address()).unwrap_or(Blob::NONE);
    }

    #[inline(always)]
    fn interpreted<P: Processor>(&self, cursor: &Cursor, frame: &mut Frame) {
        let Self { vm, memory, thread, .. } = *self;
        if cursor.is_sampled()
            && let Some(between) = P::between_frames(vm, memory, thread, cursor)
        {
            frame.finish(Ok(between.caller));
            (frame.shape, frame.method) = (Shape::Entering, between.method);
            return;
        }
        let fp = if cursor.is_off_stack() { cursor.sp } else { cursor.fp };
        if !cursor.is_near(fp) {
            return;
        }
        let slot = |below: u64| thread.word(fp.wrapping_sub(below), 0);
        frame.finish(self.caller_at(fp, slot(CALLER_SP_SLOT)));
        let saved = slot(vm.offsets.frame_bytecode.into());
        // The register is saved in the frame only before a call.
        let live = if cursor.is_sampled() { thread.register(P::BYTECODE_REGISTER) } else { saved };
        (frame.shape, frame.method, frame.bytecode_pointers) =
            (Shape::Interpreted, slot(METHOD_SLOT), [live, saved]);
    }

    #[inline(always)]
    fn in_method(&self, cursor: &Cursor, frame: &mut Frame) {
        let token = self.interpreted_token(cursor, frame);
        let is_entering = core::mem::replace(&mut frame.shape, Shape::Done) == Shape::Entering;
        match token {
            Some(token) => frame.token = token.pack(),
            None if is_entering => frame.token = Token::Hidden.pack(),
            None => _ = frame.stop.get_or_insert(Stop::NoRule),
        }
        if token.is_some() && cursor.is_off_stack() {
            frame.shape = Shape::InChunk;
        }
    }

    /// `None` unless the frame has a method and, if it runs bytecodes, one of its pointers is into those.
    #[inline(always)]
    fn interpreted_token(&self, cursor: &Cursor, frame: &Frame) -> Option<Token> {
        let (method, [live, saved]) = (frame.method, frame.bytecode_pointers);
        let known = self.memo.get(method).map(bytemuck::cast);
        let outline: Outline = match known {
            Some(outline) => outline,
            None => Method::read(self.memory, self.vm, method)?.outline(self.memory, self.vm),
        };
        let Outline { bytecodes, length, check } = outline;
        let mut bytecode = 0;
        if length != 0 && frame.shape == Shape::Interpreted {
            // While it collects garbage, Java 8 keeps an index in place of the pointer.
            let indices = [live.wrapping_sub(bytecodes), saved.wrapping_sub(bytecodes), saved];
            bytecode = indices.into_iter().find(|&index| index < length.into())? as u16;
        }
        if known.is_none() && cursor.is_waiting_on_stack() {
            self.memo.set(method, bytemuck::cast(outline));
        }
        Some(Token::Interpreted { method, check, bytecode })
    }

    #[inline(always)]
    fn in_blob(&self, cursor: &Cursor, frame: &mut Frame) {
        let Self { vm, memory, .. } = *self;
        let blob = frame.blob;
        frame.bytes = blob.frame_bytes(memory, vm);
        frame.shape = match frame.bytes {
            0 => Shape::FramePointer,
            _ if cursor.is_off_stack() => Shape::InChunk,
            _ => Shape::Whole,
        };
        let from_start = blob.0.wrapping_sub(vm.code_cache.start) as u32;
        if blob.is_nmethod(memory, vm) {
            let address = self.original_address(blob, cursor);
            let offset = address.wrapping_sub(blob.0) as u32;
            frame.is_plain = address == cursor.address() && frame.bytes != 0;
            frame.token =
                Token::Compiled { blob: from_start, compile_id: blob.compile_id(memory, vm), offset }.pack();
            if frame.is_plain && cursor.is_waiting_on_stack() {
                self.memo.set(cursor.ip, [frame.token.0.0, (frame.bytes / 8) << 32 | u64::from(offset)]);
            }
        } else if cursor.ip == vm.call_stub_return {
            frame.token = Token::Hidden.pack();
        } else if self.chunks().is_barrier(cursor.ip) {
            (frame.token, frame.shape) = (Token::Hidden.pack(), Shape::Barrier);
        } else {
            let (name, offset) =
                (member(memory, blob.0, vm.offsets.blob_name), cursor.address().wrapping_sub(blob.0) as u32);
            frame.token = Token::Stub { blob: from_start, name, offset }.pack();
        }
    }

    /// An interrupted frame may be half built, and a stub may have none.
    #[inline(always)]
    fn inspect<P: Processor>(&self, cursor: &Cursor, frame: &mut Frame) {
        let Self { vm, memory, thread, .. } = *self;
        let blob = frame.blob;
        let code = || blob.part(memory, vm, vm.offsets.blob_code);
        let partial = match frame.shape {
            Shape::FramePointer => {
                let saves_fp =
                    blob.holds_stub_routines(memory, vm) || member::<u32>(memory, code(), 0) == P::ENTER;
                if saves_fp && cursor.is_after_call() {
                    return;
                }
                // The frame pointer is then that of an older frame, and following it would skip callers.
                if !saves_fp {
                    frame.shape = Shape::Done;
                }
                P::stub_frame(vm, thread, cursor, saves_fp)
            }
            Shape::Whole if !cursor.is_after_call() => {
                let (code, is_nmethod) = (code(), blob.is_nmethod(memory, vm));
                let start = if is_nmethod { blob.verified_entry(memory, vm, code) } else { code };
                let partial = P::partial_frame(
                    memory,
                    Prologue { start, end: blob.frame_complete(memory, vm, code) },
                    cursor.ip,
                );
                // Nothing is inlined there.
                if is_nmethod && partial.is_some() {
                    frame.token.1 = 0;
                }
                partial
            }
            _ => return,
        };
        if let Some(PartialFrame { bytes, has_record }) = partial {
            (frame.bytes, frame.shape) =
                (bytes, if has_record { Shape::WithRecord } else { Shape::WithoutRecord });
        }
    }

    #[inline(always)]
    fn find_caller<P: Processor>(&self, cursor: &Cursor, frame: &mut Frame) {
        let top = cursor.sp.wrapping_add(frame.bytes);
        match frame.shape {
            Shape::Done | Shape::Interpreted | Shape::Entering => {}
            Shape::Whole => frame.finish(self.above_whole_frame::<P>(cursor, top)),
            Shape::FramePointer => frame.finish(self.above_frame_pointer(cursor)),
            Shape::WithRecord => frame.finish(self.caller_at(top.wrapping_sub(16), top)),
            Shape::WithoutRecord => {
                let ip = if P::Machine::HAS_LINK_REGISTER {
                    cursor.extra
                } else {
                    self.thread.word(top.wrapping_sub(8), 0)
                };
                frame.finish(Ok(Cursor::caller(self.thread.plain_address(ip), top, cursor.fp)));
            }
            Shape::InChunk => frame.finish(self.chunks().caller(cursor, frame.bytes)),
            Shape::Barrier if self.is_at_sample => frame.finish(self.chunks().behind_barrier(cursor.sp)),
            Shape::Barrier => frame.finish(Err(Stop::CopyEnded)),
        }
    }

    /// A frame that is to be deoptimised returns to a handler, and keeps its own return address in a slot.
    #[inline(always)]
    fn original_address(&self, blob: Blob, cursor: &Cursor) -> u64 {
        let Self { vm, memory, thread, .. } = *self;
        let is_handler = |offset: u32| blob.part(memory, vm, offset) == cursor.ip;
        if is_handler(vm.offsets.nmethod_deopt_handler) || is_handler(vm.offsets.nmethod_deopt_mh_handler) {
            return thread
                .word(cursor.sp, member(memory, blob.0, vm.offsets.nmethod_original_pc))
                .wrapping_sub(1);
        }
        cursor.address()
    }

    #[inline(always)]
    fn above_frame_pointer(&self, cursor: &Cursor) -> Result<Cursor, Stop> {
        if !cursor.is_near(cursor.fp) {
            return Err(Stop::NoRule);
        }
        let mut caller = self.caller_at(cursor.fp, cursor.fp.wrapping_add(16))?;
        // On x86-64, the stub of a method's entry barrier pushes -1 before its frame pointer.
        if caller.ip == u64::MAX {
            (caller.ip, caller.sp) = (self.thread.word(caller.sp, 0), caller.sp.wrapping_add(8));
        }
        Ok(caller)
    }

    /// Only generated code calls such a frame, which tells where it ends if something was pushed below it.
    #[inline(always)]
    fn above_whole_frame<P: Processor>(&self, cursor: &Cursor, top: u64) -> Result<Cursor, Stop> {
        let pushed = if cursor.is_after_call() { P::pushed_for_call(self.memory, cursor.ip) } else { 0 };
        let lowest = align(top.wrapping_add(pushed));
        for index in 0..=MAX_PUSHED_BYTES / 16 {
            let sp = lowest.wrapping_add(16 * index);
            let caller = self.caller_at(sp.wrapping_sub(16), sp)?;
            if self.vm.code_cache.holds(caller.ip) {
                // The interpreter pushes its return addresses by hand.
                let is_return_address = index == 0
                    || self.vm.interpreter.holds(caller.ip)
                    || P::Machine::ends_with_call(self.memory.word(caller.ip.wrapping_sub(8), 0));
                return if is_return_address { Ok(caller) } else { Err(Stop::NoRule) };
            }
        }
        Err(Stop::NoRule)
    }

    /// The caller whose frame pointer and return address are saved at `record`.
    #[inline(always)]
    fn caller_at(&self, record: u64, sp: u64) -> Result<Cursor, Stop> {
        let mut words = [0u64; 2];
        if !self.thread.read(record, bytemuck::bytes_of_mut(&mut words)) {
            return Err(if self.is_at_sample { Stop::UnreadableStack } else { Stop::CopyEnded });
        }
        Ok(Cursor::caller(self.thread.plain_address(words[1]), sp, words[0]))
    }
}
