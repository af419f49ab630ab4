use std::collections::BTreeMap;
use std::vec::Vec;

use bytemuck::{Pod, Zeroable};

use super::nibble_map::start_in_unit;
use super::processor::{Function, Shape};
use super::*;
use crate::hash::mix;
use crate::record::ImageKey;
use crate::runtime::{Memory, SampledThread};
use crate::unwind::{Cursor, Stop};

const MAP: u64 = 0x10_0000;
const HEAP: u64 = 0x7f00_0002_0000;
const START: u64 = HEAP + 0x134;
const METHOD: u64 = 0x20_3000;
const NAME: u64 = 0x20_4000;
const STACK: u64 = 0x30_0000;
const UNWIND_INFO: u64 = 0x40_0000;

/// Zeros, except where something has been put.
#[derive(Clone, Default)]
struct Process(BTreeMap<u64, u8>);

impl Process {
    fn put<T: Pod>(&mut self, at: u64, values: &[T]) {
        self.0.extend((at..).zip(bytemuck::cast_slice::<T, u8>(values).iter().copied()));
    }
}

impl Memory for Process {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        for (byte, offset) in into.iter_mut().zip(0..) {
            *byte = self.0.get(&at.wrapping_add(offset)).copied().unwrap_or(0);
        }
        true
    }
}

impl SampledThread for Process {
    fn register(&self, _: u8) -> u64 {
        0
    }

    fn plain_address(&self, return_address: u64) -> u64 {
        return_address
    }
}

fn interrupted(ip: u64) -> Cursor {
    let mut cursor = Cursor::zeroed();
    (cursor.ip, cursor.sp) = (ip, STACK);
    cursor
}

/// Each instruction comes with the shape that there is before it.
#[track_caller]
fn check_shapes<P: Processor>(unwind_info: &[u8], instructions: &[(&[u8], Shape)]) {
    let (mut process, code): (_, Vec<u8>) =
        (Process::default(), instructions.iter().flat_map(|(bytes, _)| bytes.iter().copied()).collect());
    process.put(START, &code);
    process.put(UNWIND_INFO, unwind_info);
    let (function, mut ip) =
        (Function { start: START, length: code.len() as u64, unwind_info: UNWIND_INFO }, START);
    for (bytes, expected) in instructions {
        let (mut processor, mut shape) = (P::zeroed(), Shape::zeroed());
        processor.begin(&process, &function).unwrap();
        while !processor.advance(&process, &function, &interrupted(ip), &mut shape).unwrap() {}
        assert_eq!(shape, *expected, "before {bytes:x?}");
        ip += bytes.len() as u64;
    }
}

#[test]
fn an_x86_64_frame_is_known_at_each_instruction() {
    let sp = |size, fp_below| Shape::new(Shape::STACK_POINTER, size, fp_below);
    check_shapes::<X86_64>(
        &[1, 7, 3, 0, 7, 0x32, 3, 0xf0, 1, 0x50],
        &[
            (&[0x55], sp(0, 0)),                          // push rbp
            (&[0x41, 0x57], sp(8, 8)),                    // push r15
            (&[0x48, 0x83, 0xec, 0x20], sp(16, 8)),       // sub rsp, 0x20
            (&[0xff, 0xe0], sp(48, 8)),                   // jmp rax, in a switch
            (&[0xe9, 0xf9, 0xff, 0xff, 0xff], sp(48, 8)), // jmp to the instruction before
            (&[0x48, 0x83, 0xc4, 0x20], sp(48, 8)),       // add rsp, 0x20
            (&[0x41, 0x5f], sp(16, 8)),                   // pop r15
            (&[0x5d], sp(8, 8)),                          // pop rbp
            (&[0xc3], sp(0, 0)),                          // ret
            (&[0x48, 0xff, 0xe0], sp(0, 0)),              // a tail call through rax
            (&[0xff, 0x25, 0, 1, 0, 0], sp(0, 0)),        // one through memory
            (&[0xe9, 0, 1, 0, 0], sp(0, 0)),              // a direct one
        ],
    );
    // After on-stack replacement, the method has the first tier's frame above its own. This one uses `stackalloc`.
    let fp = Shape::new(Shape::FRAME_POINTER, 0x1010, 0x1010);
    check_shapes::<X86_64>(
        &[1, 4, 5, 5, 4, 0x03, 1, 0x02, 0, 0x01, 0, 2, 0, 0x50],
        &[
            (&[0x50], sp(0x1008, 8)),             // push rax
            (&[0x48, 0x8b, 0xec], sp(0x1010, 8)), // mov rbp, rsp
            (&[0x48, 0x2b, 0xe0], fp),            // sub rsp, rax
            (&[0x90], fp),
        ],
    );
}

#[test]
fn an_arm64_frame_is_known_at_each_instruction() {
    let (none, whole) = (Shape::new(Shape::LINK_REGISTER, 0, 0), Shape::new(Shape::FRAME_POINTER, 8, 8));
    let le = u32::to_le_bytes;
    check_shapes::<Arm64>(
        &[],
        &[
            (&le(0xa9be_7bfd), none),  // stp x29, x30, [sp, #-32]!
            (&le(0xa901_53f3), none),  // stp x19, x20, [sp, #16]
            (&le(0x9100_03fd), none),  // mov x29, sp
            (&le(0x9400_0010), whole), // bl
            (&le(0xa941_53f3), whole), // ldp x19, x20, [sp, #16]
            (&le(0xa8c2_7bfd), whole), // ldp x29, x30, [sp], #32
            (&le(0xd65f_03c0), none),  // ret
            (&le(0xd503_201f), whole), // nop, the target of a branch
            (&le(0xa941_7bfd), whole), // ldp x29, x30, [sp, #16]
            (&le(0x9100_83ff), none),  // add sp, sp, #32
            (&le(0xd61f_0020), none),  // br x1
        ],
    );
}

#[test]
fn a_unit_of_the_nibble_map_gives_the_last_start() {
    // Methods start at 0x104, 0x130 and 0x1fc.
    let found = [0x103, 0x104, 0x12f, 0x130, 0x1fb, 0x1fc].map(|offset| start_in_unit(0x2500_0008, offset));
    assert_eq!(found, [None, Some(0x104), Some(0x104), Some(0x130), Some(0x130), Some(0x1fc)]);
    assert_eq!([start_in_unit(0, 0x500), start_in_unit(0x130 + 10, 0x500)], [None, Some(0x134)]);
}

#[test]
fn a_token_keeps_all_its_parts() {
    let method = |start, check, offset| Token::Method { start, check, offset };
    let largest = method((1 << 48) - 1, Token::check_of(u64::MAX), Token::MAX_OFFSET);
    for token in [Token::Hidden, Token::Unknown, method(START, 0, 7), largest] {
        let (code, position) = token.pack();
        assert_eq!((Token::unpack(code, position), code.runtime()), (token, ID));
    }
}

/// A process with one dynamic method of 0x400 bytes, which has pushed one word.
fn with_method(is_collectible: bool) -> (Process, Layout) {
    let (fragment, section, heap, nibbles, header) = (0x20_0000, 0x20_0100, 0x20_0200, 0x20_1000, 0x20_2000);
    let layout = Layout {
        range_map: MAP,
        fragment_section: 8,
        section_end: 8,
        section_flags: 16,
        section_module: 24,
        section_heap: 32,
        heap_map: 8,
        header_function_count: 8,
        header_functions: 12,
        method_name: 8,
        ..Layout::zeroed()
    };
    let mut process = Process::default();
    for level in 0..5 {
        let (table, index) = (MAP + 0x1000 * level, HEAP >> (49 - 8 * level) & 0xff);
        process.put(table + 8 * index, &[if level == 4 { fragment | 1 } else { table + 0x1000 }]);
    }
    process.put(fragment, &[0, section]);
    process.put(section, &[HEAP, HEAP + 0x1000, 2 | u64::from(is_collectible), 0, heap]);
    process.put(heap, &[HEAP, nibbles]);
    process.put(nibbles, &[0, 0x0600_0000u32]);
    process.put(START - 8, &[header]);
    process.put(header, &[METHOD]);
    process.put(header + 8, &[1, 0x134, 0x534, 0x540u32]);
    process.put(HEAP + 0x540, &[1, 1, 1, 0, 1, 0x02u8]);
    process.put(METHOD, &[7, NAME]);
    process.put(NAME, b"EmittedRed\0");
    process.put(STACK, &[0, 0x1234u64]);
    (process, layout)
}

fn find(process: &Process, layout: &Layout, cursor: &Cursor) -> Frame<X86_64> {
    Frame::find(process, layout, process, cursor)
}

#[test]
fn a_frame_has_its_method_and_its_caller_and_is_cached_only_if_it_is_never_freed() {
    let (cursor, (process, layout)) = (Cursor::caller(START + 0x3f0, STACK, 99), with_method(false));
    let frame = find(&process, &layout, &cursor);
    let key = KnownFrame::key(ImageKey(1), &cursor);
    let (known, mut recalled) =
        (KnownFrame::of(key, &frame, &cursor).unwrap(), find(&process, &layout, &interrupted(8)));
    assert_eq!(recalled.outcome, Outcome::Foreign);
    assert!(!known.recall(KnownFrame::key(ImageKey(2), &cursor), &mut recalled, &cursor));
    assert!(
        known.recall(key, &mut recalled, &cursor) && !recalled.advance(&process, &layout, &process, &cursor)
    );
    for unwound in [frame, recalled].map(|it| it.unwound(&cursor, Stop::CopyEnded)) {
        let token = Token::unpack(unwound.code, unwound.position);
        assert_eq!(token, Token::Method { start: START, check: 0, offset: 0x3ef });
        assert_eq!(unwound.caller, Ok(Cursor::caller(0x1234, STACK + 16, 99)));
    }
    assert!(KnownFrame::of(key, &find(&with_method(true).0, &layout, &cursor), &cursor).is_none());
}

#[test]
fn a_dynamic_method_is_told_from_another_by_its_name_alone() {
    let check = |name: &[u8]| {
        let (mut process, layout) = with_method(true);
        process.put(NAME, name);
        find(&process, &layout, &interrupted(START)).code.check
    };
    assert_eq!(check(b"EmittedRed\0"), check(b"EmittedRed\0rubbish"));
    assert_ne!(check(b"EmittedRed\0"), check(b"EmittedTan\0"));
    assert_ne!(check(b"\0"), 0);
}

#[test]
fn a_stub_is_hidden_if_it_was_called() {
    let (mut process, layout) = with_method(false);
    assert_eq!(find(&process, &layout, &interrupted(HEAP + 8)).outcome, Outcome::Foreign);
    process.put(0x1234 - 5, &[0xe8u8]);
    let unwound =
        find(&process, &layout, &interrupted(HEAP + 8)).unwound(&interrupted(HEAP + 8), Stop::CopyEnded);
    assert_eq!(Token::unpack(unwound.code, 0), Token::Hidden);
    assert_eq!(unwound.caller, Ok(Cursor::caller(0x1234, STACK + 16, 0)));
}

#[test]
fn the_step_ends_calmly_on_damaged_memory() {
    fn step<P: Processor>(process: &Process, layout: &Layout, cursor: &Cursor) -> bool {
        let frame = Frame::<P>::find(process, layout, process, cursor);
        // A caller's frame is never below its callee's.
        let caller = frame.unwound(cursor, Stop::CopyEnded).caller;
        assert!(caller.is_err() || caller.is_ok_and(|caller| caller.sp >= cursor.sp));
        frame.outcome == Outcome::Method
    }
    let (whole, layout) = with_method(true);
    let places: Vec<_> = whole.0.keys().copied().collect();
    let mut methods = 0;
    for seed in 0..1500 {
        let (mut process, random) = (whole.clone(), |index| mix(mix(99, seed), index));
        for edit in 0..1 + seed % 4 {
            let bytes = if seed % 3 == 0 { [0xff; 8] } else { random(edit).to_le_bytes() };
            process.put(
                places[random(edit + 10) as usize % places.len()],
                &bytes[..1 + random(20) as usize % 8],
            );
        }
        let ip = START + random(21) % 0x400;
        let cursor = if seed % 2 == 0 { interrupted(ip) } else { Cursor::caller(ip, STACK, STACK) };
        methods += u32::from(step::<X86_64>(&process, &layout, &cursor));
        step::<Arm64>(&process, &layout, &cursor);
    }
    assert!((100..1400).contains(&methods), "{methods}");
}
