//! HotSpot's prologues, epilogues and stubs on x86-64.

use super::processor::{BetweenFrames, CALLER_SP_SLOT, PartialFrame, Processor, Prologue, is_caller_sp};
use super::vm::Vm;
use crate::runtime::{Memory, SampledThread, member};
use crate::unwind::Cursor;

pub struct X86_64;

const RAX: u8 = 0;
/// The interpreter has the method that it enters here, and the caller's stack pointer as it leaves one.
const RBX: u8 = 3;
/// The caller's stack pointer on the way into a method, then the bytecode pointer, and at last the return address.
const R13: u8 = 13;

const PUSH_RBP: u8 = 0x55;
const POP_RBP: u8 = 0x5d;
const RET: u8 = 0xc3;
const LEAVE: u8 = 0xc9;

const NO_FRAME: PartialFrame = PartialFrame { bytes: 8, has_record: false };
const ONLY_RECORD: PartialFrame = PartialFrame { bytes: 16, has_record: true };

const MAX_PROLOGUE_INSTRUCTIONS: u32 = 8;
/// A stub that does not save the frame pointer pushes no more than this.
const MAX_STUB_WORDS: u32 = 6;

impl Processor for X86_64 {
    type Machine = crate::unwind::x86_64::Registers;

    const BYTECODE_REGISTER: u8 = R13;
    const ENTER: u32 = u32::from_le_bytes([PUSH_RBP, 0x48, 0x8b, 0xec]);

    #[inline(always)]
    fn partial_frame(code: &(impl Memory + ?Sized), prologue: Prologue, ip: u64) -> Option<PartialFrame> {
        if ip <= prologue.start {
            return Some(NO_FRAME);
        }
        in_epilogue(code, ip).or_else(|| in_prologue(code, prologue, ip))
    }

    #[inline(always)]
    fn between_frames(
        vm: &Vm,
        code: &(impl Memory + ?Sized),
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<BetweenFrames> {
        let (rbx, r13, top) = (thread.register(RBX), thread.register(R13), thread.word(cursor.sp, 0));
        let has_caller_sp = is_caller_sp(cursor, r13);
        let built = cursor.fp.wrapping_sub(cursor.sp);
        if built < vm.offsets.frame_bytecode.into() && (!has_caller_sp || cursor.fp < r13) {
            let sp = if has_caller_sp { r13 } else { thread.word(cursor.fp.wrapping_sub(CALLER_SP_SLOT), 0) };
            let caller = Cursor::caller(thread.word(cursor.fp, 8), sp, thread.word(cursor.fp, 0));
            return Some(BetweenFrames { method: rbx, caller });
        }
        let (method, ip, sp) = if has_caller_sp {
            // The return address waits in rax while the locals are pushed.
            (rbx, if vm.code_cache.holds(top) { top } else { thread.register(RAX) }, r13)
        } else if member::<u8>(code, cursor.ip.wrapping_sub(1), 0) == LEAVE {
            (0, top, rbx)
        } else {
            (0, r13, rbx)
        };
        let is_between = vm.code_cache.holds(ip) && is_caller_sp(cursor, sp);
        is_between.then(|| BetweenFrames { method, caller: Cursor::caller(ip, sp, cursor.fp) })
    }

    #[inline(always)]
    fn stub_frame(
        vm: &Vm,
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
        saves_fp: bool,
    ) -> Option<PartialFrame> {
        // The JVM calls some stubs itself.
        let is_return = |word: u64| vm.code_cache.holds(word) || vm.library.holds(word);
        if saves_fp {
            // It may keep any registers and stale words in its frame, so only its two ends are looked at.
            let [top, second] = [thread.word(cursor.sp, 0), thread.word(cursor.sp, 8)];
            if top == cursor.fp && is_return(second) {
                return Some(ONLY_RECORD);
            }
            return is_return(top).then_some(NO_FRAME);
        }
        let pushed = (0..MAX_STUB_WORDS).find(|&index| is_return(thread.word(cursor.sp, 8 * index)))?;
        Some(PartialFrame { bytes: 8 * u64::from(pushed) + 8, has_record: false })
    }
}

/// An epilogue is `add rsp, N; pop rbp` or `leave`, then a test for a safepoint or an exception, and `ret`.
#[inline(always)]
fn in_epilogue(code: &(impl Memory + ?Sized), ip: u64) -> Option<PartialFrame> {
    let (before, next) = (code.word(ip.wrapping_sub(8), 0).to_le_bytes(), code.word(ip, 0).to_le_bytes());
    match (before, next) {
        (_, [POP_RBP, ..]) => Some(ONLY_RECORD),
        ([.., 0x48, 0x83, 0xc4, _, POP_RBP] | [0x48, 0x81, 0xc4, .., POP_RBP], _)
        // A comparison with a member of the thread, which r15 points to.
        | ([.., LEAVE], [0x49, 0x81 | 0x83, 0x7f, ..])
        | (_, [RET, ..])
        // A conditional jump, or a read of the polling page.
        | (_, [0x0f, 0x85 | 0x87, _, _, _, _, RET, _] | [0x41, 0x85, 0x02, RET, ..] | [0x85, 0x05, _, _, _, _, RET, _]) => {
            Some(NO_FRAME)
        }
        _ => None,
    }
}

#[inline(always)]
fn in_prologue(code: &(impl Memory + ?Sized), prologue: Prologue, ip: u64) -> Option<PartialFrame> {
    let (mut at, mut frame) = (prologue.start, NO_FRAME);
    for _ in 0..MAX_PROLOGUE_INSTRUCTIONS {
        if at == ip {
            return Some(frame);
        }
        let word = code.word(at, 0);
        let (length, pushed, saves_rbp) = match word.to_le_bytes() {
            // It touches the stack's pages ahead.
            [0x89, 0x84, 0x24, ..] => (7, 0, false),
            [PUSH_RBP, ..] => (1, 8, true),
            // `mov rbp, rsp`
            [0x48, 0x8b, 0xec, ..] => (3, 0, false),
            // `sub rsp, N`
            [0x48, 0x83, 0xec, bytes, ..] => (4, bytes.into(), false),
            [0x48, 0x81, 0xec, ..] => (7, (word >> 24) as u32, false),
            _ => break,
        };
        at = at.wrapping_add(length);
        frame =
            PartialFrame { bytes: frame.bytes + u64::from(pushed), has_record: frame.has_record | saves_rbp };
    }
    // Some methods have a fast path, or check their class, before they begin their frame.
    (frame == NO_FRAME && ip < prologue.end).then_some(NO_FRAME)
}
