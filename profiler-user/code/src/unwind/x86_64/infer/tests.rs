mod oracle;

use profiler_common::unwind::{Cfa, Saved};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use self::oracle::{Binary, rule_at};
use super::*;
use crate::unwind::code::CodeReader;

const BASE: u64 = 0x1000;
const FAR_CALL: &str = "e8 00 00 10 00";
const EMPTY: Option<Rule> = sp(8, 0, 0);

/// The slots of `rbp` and `rbx` are depths, with 0 for unchanged.
const fn frame(base: Register, offset: i64, fp: i64, bx: i64) -> Option<Rule> {
    const fn saved(depth: i64) -> Saved {
        if depth == 0 { Saved::Unchanged } else { Saved::AtCfa(-depth) }
    }
    Some(Rule::frame(Cfa::Offset(base, offset), saved(fp), saved(bx)))
}

const fn sp(offset: i64, fp: i64, bx: i64) -> Option<Rule> {
    frame(Register::SP, offset, fp, bx)
}

fn assemble(text: &str) -> Vec<u8> {
    text.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

fn whole(code: &Code) -> Range<u64> {
    code.address..code.address + code.bytes.len() as u64
}

/// Checks the rule at the last byte of each instruction, which is where callers are looked up.
#[track_caller]
fn check(entry_point: u64, program: &[(&str, Option<Rule>)]) {
    let bytes: Vec<u8> = program.iter().flat_map(|(text, _)| assemble(text)).collect();
    let code = Code { bytes: &bytes, address: BASE, entry_point };
    let spans = rules(&code, whole(&code), whole(&code));
    let mut end = BASE;
    for (line, (text, expected)) in program.iter().enumerate() {
        end += assemble(text).len() as u64;
        assert_eq!(rule_at(&spans, end - 1), *expected, "line {line}: {text}");
    }
}

#[test]
fn padding_has_no_rules() {
    check(0, &[("0f 1f 00", None), ("cc", None), ("00 00 00", None), ("90", None)]);
}

#[test]
fn a_call_that_never_returns_does_not_lend_its_frame_to_the_next_function() {
    let program = [
        ("55", EMPTY),                     // push %rbp
        (FAR_CALL, sp(16, 16, 0)),         // call main
        ("89 c7", sp(16, 16, 0)),          // mov %eax,%edi
        ("e8 00 00 20 00", sp(16, 16, 0)), // call exit
        ("53", EMPTY),                     // push %rbx
        (FAR_CALL, sp(16, 0, 16)),         // call
        ("5b", sp(16, 0, 16)),             // pop %rbx
        ("c3", EMPTY),                     // ret
    ];
    check(0, &program);
}

#[test]
fn a_realigned_frame_is_found_through_its_frame_pointer() {
    let program = [
        ("55", EMPTY),                                    // push %rbp
        ("48 89 e5", sp(16, 16, 0)),                      // mov %rsp,%rbp
        ("53", frame(Register::FP, 16, 16, 0)),           // push %rbx
        ("48 83 e4 e0", frame(Register::FP, 16, 16, 24)), // and $-32,%rsp
        (FAR_CALL, frame(Register::FP, 16, 16, 24)),      // call
        ("48 8b 5d f8", frame(Register::FP, 16, 16, 24)), // mov -8(%rbp),%rbx
        ("c9", frame(Register::FP, 16, 16, 0)),           // leave
        ("c3", EMPTY),                                    // ret
    ];
    check(0, &program);
}

#[test]
fn a_realigned_frame_is_found_through_a_copy_of_the_stack_pointer() {
    let in_rax = frame(Register(0), 8, 0, 0);
    let on_stack = |offset| {
        Some(Rule::frame(Cfa::StoredPlus(Register::SP, offset, 8), Saved::Unchanged, Saved::Unchanged))
    };
    let program = [
        ("48 89 e0", EMPTY),              // mov %rsp,%rax
        ("48 83 e4 e0", EMPTY),           // and $-32,%rsp
        ("48 83 ec 20", in_rax),          // sub $32,%rsp
        ("48 89 44 24 18", in_rax),       // mov %rax,24(%rsp)
        ("31 c0", on_stack(24)),          // xor %eax,%eax
        ("50", on_stack(24)),             // push %rax
        ("48 8b 64 24 20", on_stack(32)), // mov 32(%rsp),%rsp
        ("c3", EMPTY),                    // ret
    ];
    check(0, &program);
}

#[test]
fn a_copy_of_the_stack_pointer_that_is_overwritten_finds_no_frame() {
    // 1: mov %rsp,%rcx; and $-32,%rsp; rep stosb; jmp far; call 1b
    let bytes = assemble("48 89 e1 48 83 e4 e0 f3 aa e9 00 00 10 00 e8 ed ff ff ff");
    let code = Code { bytes: &bytes, address: BASE, entry_point: 0 };
    let spans = rules(&code, whole(&code), whole(&code));
    assert_eq!([7, 9].map(|offset| rule_at(&spans, BASE + offset)), [frame(Register(2), 8, 0, 0), None]);
}

#[test]
fn a_call_that_surely_returns_needs_no_frame() {
    // 1: ret; call 1b; inc %eax; ret
    check(0, &[("c3", EMPTY), ("e8 fa ff ff ff", EMPTY), ("ff c0", EMPTY), ("c3", EMPTY)]);
}

fn ahead(bytes: &[u8]) -> Lookahead {
    let mut read = |address: u64, into: &mut [u8]| {
        into.iter_mut().zip(bytes).for_each(|(into, byte)| *into = *byte);
        address == BASE
    };
    look_ahead(&mut CodeReader::new(&mut read), BASE)
}

#[test]
fn the_code_ahead_is_read_along_the_path_with_the_fewest_calls() {
    // je 1f; call abort; pop %rax; ret; 1: add $16,%rsp; pop %rbp; ret
    assert_eq!(ahead(&assemble("74 07 e8 00 00 10 00 58 c3 48 83 c4 10 5d c3")).rule, sp(32, 16, 0));
    // call abort; push %rbx; pop %rbx; ret
    assert_eq!(ahead(&assemble("e8 00 00 10 00 53 5b c3")).rule, None);
}

#[test]
fn code_that_never_returns_may_still_show_that_rbp_is_its_own() {
    // mov -8(%rbp),%rax; jmp *%rax
    assert_eq!(ahead(&assemble("48 8b 45 f8 ff e0")), Lookahead { rule: None, uses_fp: true });
    // The same after `mov %rdi,%rbp`.
    assert_eq!(ahead(&assemble("48 89 fd 48 8b 45 f8 ff e0")), Lookahead::default());
}

#[test]
fn the_cases_of_a_jump_table_have_its_frame() {
    let program = [
        ("53", EMPTY),             // push %rbx
        ("ff e0", sp(16, 0, 16)),  // jmp *%rax
        (FAR_CALL, sp(16, 0, 16)), // call abort
        ("0f 0b", None),           // ud2
        ("5b", sp(16, 0, 16)),     // pop %rbx
        ("c3", EMPTY),             // ret
    ];
    check(0, &program);
}

#[test]
fn a_stack_probe_is_unwound_through_its_limit() {
    let probing = frame(R11, 0x8008, 0, 0);
    let program = [
        ("4c 8d 9c 24 00 80 ff ff", EMPTY),         // lea -0x8000(%rsp),%r11
        ("48 81 ec 00 10 00 00", probing),          // 1: sub $0x1000,%rsp
        ("48 83 0c 24 00", probing),                // orq $0,(%rsp)
        ("4c 39 dc", probing),                      // cmp %r11,%rsp
        ("75 ef", probing),                         // jne 1b
        ("48 81 c4 00 80 00 00", sp(0x8008, 0, 0)), // add $0x8000,%rsp
        ("c3", EMPTY),                              // ret
    ];
    check(0, &program);
}

#[test]
fn paths_that_disagree_have_no_rule() {
    // je 1f; push %rax; 1: ret
    check(0, &[("74 01", None), ("50", None), ("c3", None)]);
}

#[test]
fn a_block_that_uses_another_frame_is_not_taken_for_a_function() {
    // push -0x20(%rbp); call; jmp far
    check(0, &[("ff 75 e0", None), (FAR_CALL, None), ("e9 00 00 10 00", None)]);
}

#[test]
fn a_lazy_plt_is_unwound() {
    let program = [
        ("ff 35 00 20 00 00", sp(16, 0, 0)),      // 1: push GOT+8
        ("ff 25 00 20 00 00", sp(24, 0, 0)),      // jmp *GOT+16
        ("0f 1f 40 00 ff 25 00 20 00 00", EMPTY), // nop; jmp *slot
        ("68 00 00 00 00", EMPTY),                // push $0
        ("e9 e0 ff ff ff", sp(16, 0, 0)),         // jmp 1b
    ];
    check(0, &program);
}

#[test]
fn the_signal_trampoline_starts_a_byte_early() {
    let signal = Some(Rule::SIGNAL);
    // ret; nop; mov $15,%rax; syscall
    check(0, &[("c3", EMPTY), ("90", signal), ("48 c7 c0 0f 00 00 00", signal), ("0f 05", signal)]);
}

#[test]
fn only_start_up_code_makes_the_entry_point_an_entry() {
    let entry = Some(Rule::ENTRY);
    // xor %ebp,%ebp; and $-16,%rsp; call
    check(BASE, &[("31 ed", entry), ("48 83 e4 f0", entry), (FAR_CALL, entry)]);
    // push %rbp; xor %ebp,%ebp; call
    check(BASE, &[("55", EMPTY), ("31 ed", sp(16, 16, 0)), (FAR_CALL, sp(16, 16, 0))]);
}

#[test]
fn the_child_of_clone_is_an_entry_and_the_parent_returns() {
    let entry = Some(Rule::ENTRY);
    let program = [
        ("0f 05", EMPTY),    // syscall
        ("85 c0", EMPTY),    // test %eax,%eax
        ("75 0b", EMPTY),    // jne 1f
        ("31 ed", entry),    // xor %ebp,%ebp
        ("5f", entry),       // pop %rdi
        ("41 ff d1", entry), // call *%r9
        ("b0 3c", entry),    // mov $60,%al
        ("0f 05", entry),    // syscall
        ("f4", EMPTY),       // hlt
        ("c3", EMPTY),       // 1: ret
    ];
    check(0, &program);
}

#[test]
fn an_early_return_does_not_split_a_function() {
    // f: je 1f; ret; 1: inc %eax; ret; padding; g: push %rbx; pop %rbx; ret
    let bytes = assemble("74 01 c3 ff c0 c3 66 2e 0f 1f 84 00 00 00 00 00 53 5b c3");
    let code = Code { bytes: &bytes, address: BASE, entry_point: 0 };
    let start = |offset| function_start(&code, whole(&code), BASE + offset);
    assert_eq!(
        [0, 5, 16, 18, 19].map(start),
        [Some(BASE), Some(BASE), Some(BASE + 16), Some(BASE + 16), None]
    );
}

fn system_libc() -> Vec<u8> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let path = maps.split_whitespace().find(|word| word.contains("/libc.so") || word.contains("/libc-2"));
    std::fs::read(path.expect("the tests are linked with glibc")).unwrap()
}

#[test]
fn rules_for_libc_agree_with_its_call_frame_information() {
    let bytes = system_libc();
    let score = Binary::parse(&bytes).score(3);
    assert!(score.covered * 10 > score.instructions * 9, "{} of {}", score.covered, score.instructions);
    // The allowance is for glibc's multi-precision assembly, which pushes without recording it.
    assert!(score.wrong.len() * 500 < score.instructions, "{:x?}", score.wrong);
}

#[test]
fn function_starts_in_libc_agree_with_its_call_frame_information() {
    let bytes = system_libc();
    let libc = Binary::parse(&bytes);
    let sample = libc.functions.iter().step_by(16);
    let is_found = |function: &&Range<u64>| {
        function_start(&libc.code, libc.text(), function.start.midpoint(function.end)) == Some(function.start)
    };
    let found = sample.clone().filter(is_found).count();
    assert!(found * 10 > sample.len() * 8, "{found} of {}", sample.len());
}

/// Random bytes among the instructions that the analysis acts on, with random operands.
fn hostile_code() -> impl Strategy<Value = Vec<u8>> {
    let openings = [
        "55",
        "5d",
        "53",
        "5b",
        "c3",
        "c9",
        "74",
        "eb",
        "90",
        "0f 05",
        "31 ed",
        "ff e0",
        "48 89 e5",
        "48 89 e1",
        "48 89 cc",
        "48 83 e4",
        "48 89 8c 24",
        "48 8b a4 24",
        "48 81 ec",
        "48 81 c4",
        "48 8d a5",
        "48 8d ac 24",
        "48 89 9c 24",
        "48 8b 9d",
        "e8 01 00 00 00",
        "b0 0f 0f 05",
        "48 81 ec 00 00 00 80",
        "48 81 ec ff ff ff 7f",
    ];
    let piece = prop_oneof![3 => select(openings.to_vec()).prop_map(assemble), 1 => vec(any::<u8>(), 1..5)];
    vec(piece, 0..200).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(profiler_testing::seeded(256))]

    #[test]
    fn any_bytes_give_sorted_disjoint_spans_within_what_was_wanted(
        bytes in hostile_code(),
        address in select(vec![0, BASE, u64::MAX - 500]),
        offsets in any::<[u8; 4]>(),
    ) {
        let [entry_point, gap_start, start, length] = offsets.map(u64::from);
        let code = Code { bytes: &bytes, address, entry_point: address + entry_point };
        let gap = address + gap_start / 8..u64::MAX;
        let wanted = address + start..(address + start).saturating_add(length * 2);
        let mut reached = wanted.start;
        for (span, rule) in rules(&code, gap.clone(), wanted.clone()) {
            prop_assert!(reached <= span.start && span.start < span.end && span.end <= wanted.end);
            prop_assert!(rule != Rule::NONE && rule != Rule::UNSUPPORTED);
            reached = span.end;
        }
        prop_assert!(ahead(&bytes).rule.is_none_or(|rule| rule.cfa().is_some()));
        let found = function_start(&code, gap.clone(), wanted.start);
        prop_assert!(found.is_none_or(|start| (gap.start..=wanted.start).contains(&start)));
    }
}
