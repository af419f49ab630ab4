use core::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::vec::Vec;

use bytemuck::Zeroable;

use super::processor::{PartialFrame, Processor, Prologue};
use super::*;
use crate::hash::mix;
use crate::runtime::{Memory, SampledThread};
use crate::unwind::{Cursor, Machine, Registers};

const CODE: u64 = 0x1000;

/// Instructions at [`CODE`], among zeros.
struct Code(Vec<u8>);

impl Memory for Code {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        for (byte, at) in into.iter_mut().zip(at..) {
            *byte = self.0.get(at.wrapping_sub(CODE) as usize).copied().unwrap_or(0);
        }
        true
    }
}

/// An instruction, and the frame that there is before it: its size and whether it has a record, or `None` if it is whole.
type Instruction<'a> = (&'a [u8], Option<(u64, bool)>);

#[track_caller]
fn check<P: Processor>(prologue_bytes: u64, instructions: &[Instruction]) {
    let code = Code(instructions.iter().flat_map(|(bytes, _)| bytes.iter().copied()).collect());
    let (prologue, mut ip) = (Prologue { start: CODE, end: CODE + prologue_bytes }, CODE);
    for (bytes, expected) in instructions {
        let expected = expected.map(|(bytes, has_record)| PartialFrame { bytes, has_record });
        assert_eq!(P::partial_frame(&code, prologue, ip), expected, "before {bytes:x?}");
        ip += bytes.len() as u64;
    }
}

#[test]
fn an_x86_64_frame_is_known_at_each_instruction() {
    let (none, record) = (Some((8, false)), Some((16, true)));
    check::<X86_64>(
        12,
        &[
            (&[0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff], none), // mov [rsp - 0x14000], eax
            (&[0x55], none),                                  // push rbp
            (&[0x48, 0x83, 0xec, 0x30], record),              // sub rsp, 0x30
            (&[0x48, 0xff, 0xc0], Some((0x40, true))),        // inc rax
            (&[0x48, 0x83, 0xc4, 0x30], None),                // add rsp, 0x30
            (&[0x5d], record),                                // pop rbp
            (&[0x49, 0x3b, 0x67, 0x28], none),                // cmp rsp, [r15 + 0x28]
            (&[0x0f, 0x87, 1, 0, 0, 0], none),                // ja
            (&[0xc3], none),                                  // ret
        ],
    );
    check::<X86_64>(
        12,
        &[
            (&[0x48, 0x81, 0xec, 0x18, 0, 0, 0], none), // sub rsp, 0x18
            (&[0x48, 0x89, 0x6c, 0x24, 0x10], Some((0x20, false))), // mov [rsp + 0x10], rbp
            (&[0xc9], None),                            // leave
            (&[0x49, 0x83, 0x7f, 8, 0], none),          // cmp qword [r15 + 8], 0
        ],
    );
}

#[test]
fn an_arm64_frame_is_known_at_each_instruction() {
    let (none, le) = (Some((0, false)), u32::to_le_bytes);
    check::<Arm64>(
        20,
        &[
            (&le(0xd503_201f), none),                // nop
            (&le(0xd140_53e9), none),                // sub x9, sp, #0x14000
            (&le(0xf900_013f), none),                // str xzr, [x9]
            (&le(0xd100_c3ff), none),                // sub sp, sp, #0x30
            (&le(0xa902_7bfd), Some((0x30, false))), // stp x29, x30, [sp, #0x20]
            (&le(0xa942_7bfd), None),                // ldp x29, x30, [sp, #0x20]
            (&le(0x9100_c3ff), None),                // add sp, sp, #0x30
            (&le(0xf940_1788), none),                // ldr x8, [x28, #40]
            (&le(0xeb28_63ff), none),                // cmp sp, x8
            (&le(0x5400_0048), none),                // b.hi
            (&le(0xd65f_03c0), none),                // ret
            (&le(0xd503_201f), None),                // nop
        ],
    );
}

/// Its words are at [`STACK`].
struct Stack(Vec<u64>);

impl Memory for Stack {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let rest = bytemuck::cast_slice(&self.0).get((at - STACK) as usize..);
        rest.and_then(|rest: &[u8]| rest.get(..into.len())).map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

impl SampledThread for Stack {
    fn register(&self, _: u8) -> u64 {
        0
    }

    fn plain_address(&self, return_address: u64) -> u64 {
        return_address
    }
}

#[test]
fn a_stub_that_the_jvm_calls_returns_there_and_not_to_the_code_that_it_works_on() {
    let (code_cache, library) = (Span { start: CODE, bytes: 0x1000 }, Span { start: 0x9000, bytes: 0x1000 });
    let (vm, cursor) = (Vm { code_cache, library, ..Vm::zeroed() }, Cursor::caller(CODE, STACK, STACK + 64));
    let frame =
        |words: &[u64]| X86_64::stub_frame(&vm, &Stack(words.into()), &cursor, false).map(|it| it.bytes);
    assert_eq!(
        [frame(&[0x9010, CODE + 64]), frame(&[1, 2, CODE + 64]), frame(&[1, 2])],
        [Some(8), Some(24), None]
    );
}

#[test]
fn a_token_is_unpacked_as_it_was_packed() {
    let (blob, id) = ((1 << 31) - 8, Token::ID_MASK);
    for token in [
        Token::Hidden,
        Token::Unknown,
        Token::Interpreted { method: (1 << 48) - 8, check: Token::CHECK_MASK, bytecode: u16::MAX },
        Token::Interpreted { method: 8, check: 0x0123_4567, bytecode: 2 },
        Token::Compiled { blob, compile_id: id, offset: u32::MAX },
        Token::Compiled { blob: 0, compile_id: 0, offset: 0 },
        Token::Stub { blob, name: 5, offset: 7 },
    ] {
        let (code, position) = token.pack();
        assert!(code.runtime() == ID && code.token() != 0);
        assert_eq!(Token::unpack(code, position), token);
    }
}

/// Each word is by chance one of the kinds that the step looks for, or any number, or unreadable.
struct Damaged {
    seed: u64,
    reads: Cell<u32>,
}

const STACK: u64 = 0x7000_0000;
const BARRIER: u64 = CODE + 0x800;

impl Damaged {
    fn value(&self, at: u64) -> u64 {
        let random = mix(self.seed, at);
        let small = random >> 8 & 0xff8;
        [0, 0, 1, 1, small >> 7, CODE + small, BARRIER, STACK + small, u64::MAX, random][random as usize % 10]
    }
}

impl Memory for Damaged {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        self.reads.set(self.reads.get() + 1);
        for (index, part) in (0..).zip(into.chunks_mut(8)) {
            part.copy_from_slice(&self.value(at.wrapping_add(8 * index)).to_le_bytes()[..part.len()]);
        }
        !mix(at, self.seed).is_multiple_of(50)
    }
}

impl SampledThread for Damaged {
    fn register(&self, number: u8) -> u64 {
        self.value(number.into())
    }

    fn plain_address(&self, return_address: u64) -> u64 {
        return_address
    }
}

/// A JVM in that memory, and a frame of each state in it.
fn damaged_jvm(memory: &Damaged) -> (Vm, [Cursor; 3]) {
    let (mut vm, seed) = (Vm::zeroed(), memory.seed);
    bytemuck::cast_slice_mut(core::slice::from_mut(&mut vm.offsets))
        .iter_mut()
        .zip(100..)
        .for_each(|(offset, at): (&mut u32, u64)| *offset = memory.value(at) as u32);
    vm.continuations = bytemuck::cast(core::array::from_fn::<u64, 12, _>(|index| 200 + index as u64));
    vm.code_cache = Span { start: CODE, bytes: 0x1000 };
    (vm.heaps[0].memory, vm.interpreter) = (vm.code_cache, Span { start: CODE, bytes: 0x400 });
    (vm.version, vm.log2_segment_bytes) = ([8, 17, 25][seed as usize % 3], memory.value(300) as u32);
    let (ip, fp) = (CODE + mix(seed, 1) % 4 * 0x400, memory.value(301));
    let mut sampled = Registers { ip, sp: STACK, ..Zeroable::zeroed() }.sampled_frame();
    sampled.fp = fp;
    (vm, [sampled, Cursor::caller(ip, STACK, fp), Cursor::off_stack(ip, STACK, fp, fp)])
}

#[test]
fn damaged_memory_costs_a_bounded_number_of_reads_and_never_a_panic() {
    let mut kinds = [0; 4];
    for seed in 0..20_000 {
        let memory = Damaged { seed, reads: Cell::new(0) };
        let (vm, cursors) = damaged_jvm(&memory);
        let step = Step { vm: &vm, memory: &memory, thread: &memory, memo: &NoMemo, is_at_sample: true };
        for cursor in cursors {
            for unwind in [Step::unwind::<X86_64>, Step::unwind::<Arm64>] {
                memory.reads.set(0);
                let unwound = unwind(&step, &cursor);
                assert!(memory.reads.get() < 150, "seed {seed}");
                assert!(unwound.code.runtime() == ID && unwound.code.token() != 0, "seed {seed}");
                kinds[(unwound.code.token() >> 57) as usize] += 1;
            }
        }
    }
    assert!(kinds.iter().all(|&count| count > 100), "each kind of frame is reached: {kinds:?}");
}

impl Memo for RefCell<HashMap<u64, [u64; 2]>> {
    fn get(&self, address: u64) -> Option<[u64; 2]> {
        self.borrow().get(&address).copied()
    }

    fn set(&self, address: u64, finding: [u64; 2]) {
        self.borrow_mut().insert(address, finding);
    }
}

#[test]
fn a_frame_that_is_remembered_comes_out_the_same_from_fewer_reads() {
    let mut spared = [0; 4];
    for seed in 0..20_000 {
        let (memory, memo) = (Damaged { seed, reads: Cell::new(0) }, RefCell::default());
        let (vm, cursors) = damaged_jvm(&memory);
        let step = Step { vm: &vm, memory: &memory, thread: &memory, memo: &memo, is_at_sample: true };
        let unwind = |cursor| {
            let unwound = step.unwind::<X86_64>(cursor);
            ((unwound.code, unwound.position, unwound.caller), memory.reads.replace(0))
        };
        let (first, again) = (cursors.each_ref().map(unwind), cursors.each_ref().map(unwind));
        for ((first, first_reads), (again, reads)) in first.into_iter().zip(again) {
            assert_eq!(first, again, "seed {seed}");
            spared[(first.0.token() >> 57) as usize] += u32::from(reads < first_reads);
        }
    }
    assert!(spared[1] > 100 && spared[2] > 10, "both methods and return addresses are recalled: {spared:?}");
}
