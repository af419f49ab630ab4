//! HotSpot's prologues, epilogues and stubs on arm64.

use super::processor::{BetweenFrames, PartialFrame, Processor, Prologue, is_caller_sp};
use super::vm::Vm;
use crate::runtime::{Memory, SampledThread, member};
use crate::unwind::Cursor;

pub struct Arm64;

/// The interpreter has the method that it enters here.
const METHOD_REGISTER: u8 = 12;

const NO_FRAME: PartialFrame = PartialFrame { bytes: 0, has_record: false };

const MAX_PROLOGUE_INSTRUCTIONS: u64 = 12;
/// After the frame is gone come at most a check of the return address, a safepoint poll and `ret`.
const MAX_EPILOGUE_INSTRUCTIONS: u64 = 6;

const RET: u32 = 0xd65f_03c0;
/// `stp x29, x30, [sp, #-16]!`
const PUSH_RECORD: u32 = 0xa9bf_7bfd;
/// `ldp x29, x30, [sp], #16`
const POP_RECORD: u32 = 0xa8c1_7bfd;
/// `stp x29, x30, [sp, #N]` and its `ldp`, under [`PAIR_MASK`].
const STORE_RECORD: u32 = 0xa900_7bfd;
const LOAD_RECORD: u32 = 0xa940_7bfd;
const PAIR_MASK: u32 = 0xffc0_7fff;
/// `sub sp, sp, #N` and its `add`, under [`IMMEDIATE_MASK`].
const SUB_SP: u32 = 0xd100_03ff;
const ADD_SP: u32 = 0x9100_03ff;
const IMMEDIATE_MASK: u32 = 0xffc0_03ff;
/// `mov sp, x29`, with which a frame of a native method or a stub ends.
const SP_FROM_FP: u32 = 0x9100_03bf;

impl Processor for Arm64 {
    type Machine = crate::unwind::arm64::Registers;

    const BYTECODE_REGISTER: u8 = 22;
    const ENTER: u32 = PUSH_RECORD;

    #[inline(always)]
    fn partial_frame(code: &(impl Memory + ?Sized), prologue: Prologue, ip: u64) -> Option<PartialFrame> {
        if ip <= prologue.start {
            return Some(NO_FRAME);
        }
        if ip < prologue.end {
            return in_prologue(code, prologue.start, ip);
        }
        in_epilogue(code, ip)
    }

    #[inline(always)]
    fn pushed_for_call(code: &(impl Memory + ?Sized), ip: u64) -> u64 {
        /// `stp xzr, x9, [sp, #-16]!; blr x8`, by which compiled code calls the JVM.
        const CALL: u64 = 0xd63f_0100_a9bf_27ff;
        if code.word(ip.wrapping_sub(8), 0) == CALL { 16 } else { 0 }
    }

    #[inline(always)]
    fn between_frames(
        vm: &Vm,
        _: &(impl Memory + ?Sized),
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<BetweenFrames> {
        // Any call from the interpreter would have changed the link register. With an interpreted caller, the frame
        // pointer is at a whole frame all the time.
        let ip = thread.plain_address(cursor.extra);
        let sp = thread.register(if vm.version < 20 { 13 } else { 19 });
        let is_entering = vm.code_cache.holds(ip)
            && !vm.interpreter.holds(ip)
            && is_caller_sp(cursor, sp)
            && !(cursor.fp < sp && thread.plain_address(thread.word(cursor.fp, 8)) == ip);
        let method = thread.register(METHOD_REGISTER);
        is_entering.then(|| BetweenFrames { method, caller: Cursor::caller(ip, sp, cursor.fp) })
    }

    #[inline(always)]
    fn stub_frame(
        _: &Vm,
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
        saves_fp: bool,
    ) -> Option<PartialFrame> {
        let link = thread.plain_address(cursor.extra);
        let has_record = saves_fp && thread.plain_address(thread.word(cursor.fp, 8)) == link;
        if has_record || cursor.is_after_call() { None } else { Some(NO_FRAME) }
    }
}

#[inline(always)]
fn immediate(instruction: u32) -> u64 {
    (instruction >> 10 & 0xfff).into()
}

/// A prologue is `sub sp, sp, #N; stp x29, x30, [sp, #N - 16]`, or pushes the record and then subtracts the rest.
#[inline(always)]
fn in_prologue(code: &(impl Memory + ?Sized), start: u64, ip: u64) -> Option<PartialFrame> {
    // The first instruction that moves the stack pointer decides. A running sum would give the verifier a state for
    // every mix of instructions.
    for index in 0..MAX_PROLOGUE_INSTRUCTIONS {
        let at = start.wrapping_add(4 * index);
        if at >= ip {
            return Some(NO_FRAME);
        }
        let instruction: u32 = member(code, at, 0);
        if instruction == PUSH_RECORD || instruction & IMMEDIATE_MASK == SUB_SP {
            return after_first_move(code, at, ip);
        }
    }
    Some(NO_FRAME)
}

/// `at` is the prologue's first instruction that moves the stack pointer, and has run.
#[inline(always)]
fn after_first_move(code: &(impl Memory + ?Sized), at: u64, ip: u64) -> Option<PartialFrame> {
    let [first, second, third]: [u32; 3] = member(code, at, 0);
    let has_run = |index: u64| at.wrapping_add(4 * index) < ip;
    if first != PUSH_RECORD {
        let is_whole = has_run(1) && second & PAIR_MASK == STORE_RECORD;
        return (!is_whole).then_some(PartialFrame { bytes: immediate(first), has_record: false });
    }
    // The frame pointer may be set in between.
    let is_rest = |index, instruction| has_run(index) && instruction & IMMEDIATE_MASK == SUB_SP;
    let rest = if is_rest(1, second) {
        second
    } else if is_rest(2, third) {
        third
    } else {
        0
    };
    Some(PartialFrame { bytes: 16 + immediate(rest), has_record: true })
}

/// An epilogue is `ldp x29, x30, [sp, #N]; add sp, sp, #N + 16`, or ends by popping the record.
#[inline(always)]
fn in_epilogue(code: &(impl Memory + ?Sized), ip: u64) -> Option<PartialFrame> {
    let next: u32 = member(code, ip, 0);
    if next == POP_RECORD {
        return Some(PartialFrame { bytes: 16, has_record: true });
    }
    if next == RET {
        return Some(NO_FRAME);
    }
    for index in 0..MAX_EPILOGUE_INSTRUCTIONS {
        let [first, second]: [u32; 2] = member(code, ip.wrapping_sub(8 + 4 * index), 0);
        if second == POP_RECORD || first & PAIR_MASK == LOAD_RECORD && second & IMMEDIATE_MASK == ADD_SP {
            return Some(NO_FRAME);
        }
        // What follows a return or a jump belongs to another path.
        if second == RET || second == SP_FROM_FP || second >> 26 == 0b000101 {
            break;
        }
    }
    None
}
