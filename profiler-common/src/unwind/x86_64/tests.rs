use super::*;
use crate::unwind::Expression;
use crate::unwind::testing::{CALLER, LEAF, STACK, START, unwind, unwind_with_columns, whole, word_at};

fn sampled(fp: u64) -> Registers {
    let mut registers = Registers { ip: LEAF, sp: STACK, cs: 0x33, ..Registers::zeroed() };
    (registers.general[4], registers.general[15]) = (fp, u64::MAX);
    registers
}

fn plain(cfa: Cfa) -> Rule {
    Rule::frame(cfa, Saved::Unchanged, Saved::Unchanged)
}

#[test]
fn a_saved_frame_pointer_serves_a_caller_without_a_rule() {
    let leaf = Rule::frame(Cfa::Offset(Register::SP, 24), Saved::AtCfa(-16), Saved::Unchanged);
    assert_eq!(unwind(sampled(1), [leaf, Rule::NONE], &[9, STACK + 32, CALLER, 9, 0, START]), whole());
}

#[test]
fn a_saved_rbx_serves_the_lazy_binding_trampoline() {
    let leaf = Rule::frame(Cfa::Offset(Register::SP, 16), Saved::Unchanged, Saved::AtCfa(-16));
    let rules = [leaf, plain(Cfa::Offset(Register::BX, 16))];
    assert_eq!(unwind(sampled(0), rules, &[STACK + 24, CALLER, 9, 9, START]), whole());
}

#[test]
fn a_realigned_frame_is_left_through_its_stored_address() {
    let leaf = Rule::frame(Cfa::Stored(Register::FP, -8), Saved::AtFp(0), Saved::Lost);
    let stack = [STACK + 40, STACK + 40, 9, 9, CALLER, 0, START];
    assert_eq!(unwind(sampled(STACK + 8), [leaf, Rule::FRAME_POINTER], &stack), whole());
}

#[test]
fn other_registers_are_known_in_the_sampled_frame_only() {
    const DI: Register = Register(5);
    let mut registers = sampled(0);
    registers.general[14] = CALLER;
    let vfork = plain(Cfa::ReturnIn(DI, 0));
    assert_eq!(unwind(registers, [vfork, plain(Cfa::Offset(Register::SP, 8))], &[START]), whole());
    assert_eq!(unwind(registers, [vfork, plain(Cfa::Offset(DI, 8))], &[START]).1, Stop::UnsupportedRule);
}

#[test]
fn the_frame_under_a_signal_is_at_its_exact_address() {
    let mut stack = [9; 23];
    (stack[0], stack[21], stack[22]) = (CALLER, STACK + 0x900, 0x300);
    let rules = [plain(Cfa::Offset(Register::SP, 8)), Rule::SIGNAL];
    assert_eq!(unwind(sampled(0), rules, &stack), ([LEAF, CALLER, 0x300].into(), Stop::Entry));
}

#[test]
fn a_call_that_ends_its_function_belongs_to_that_function() {
    let rule = plain(Cfa::Offset(Register::SP, 8));
    assert_eq!(unwind(sampled(0), [rule, rule], &[0x300, START]).0, [LEAF, 0x2ff, START - 1]);
}

#[test]
fn a_frame_pointer_that_holds_something_else_adds_no_frame() {
    for fp in [0, 1, STACK - 8, STACK + 4, STACK, u64::MAX - 7] {
        assert_eq!(unwind(sampled(fp), [Rule::NONE; 2], &[0, 0xdead_0000]), ([LEAF].into(), Stop::NoRule));
    }
}

#[test]
fn stops_are_listed_in_the_order_of_their_numbers() {
    assert!(Stop::ALL.iter().enumerate().all(|(number, &stop)| stop as usize == number));
}

#[test]
fn a_new_thread_has_no_caller_but_a_forked_child_has() {
    let rule = plain(Cfa::Offset(Register::SP, 8));
    for (number, si, di, frames) in
        [(56, STACK, 0, 1), (56, 0, 0, 3), (435, 88, 0x90_0000, 1), (435, 88, STACK + 16, 3)]
    {
        let mut registers = sampled(0);
        registers.general[13..].copy_from_slice(&[si, di, number]);
        let (found, stop) = unwind(registers, [rule, rule], &[CALLER, START]);
        assert_eq!((found.len(), stop), (frames, Stop::Entry));
    }
}

#[test]
fn a_return_to_a_functions_start_is_a_coroutines_entry_unless_it_was_guessed() {
    let leaf = plain(Cfa::Offset(Register::SP, 16));
    assert_eq!(unwind(sampled(0), [leaf, Rule::PADDING], &[0, 0x300]), ([LEAF, 0x300].into(), Stop::Entry));
    assert_eq!(unwind(sampled(STACK), [Rule::NONE, Rule::PADDING], &[0, 0x300]).1, Stop::NoRule);
}

const R12: Column = Column(12);

/// The columns of a caller whose CFA is 8 bytes above where r12 points.
fn cfa_in_r12() -> [(u64, Column, Rule); 2] {
    [
        (CALLER, Column::CFA, Expression::new(R12, 8).rule()),
        (CALLER, Column::RETURN_ADDRESS, word_at(Column::CFA, -8)),
    ]
}

fn with_r12(value: u64) -> Registers {
    let mut registers = sampled(0);
    registers.general[3] = value;
    registers
}

#[test]
fn a_register_that_no_callee_has_saved_still_holds_its_value() {
    let rules = [plain(Cfa::Offset(Register::SP, 8)), Rule::IN_COLUMNS];
    assert_eq!(unwind_with_columns(with_r12(STACK + 16), rules, &cfa_in_r12(), &[CALLER, 9, START]), whole());
}

#[test]
fn a_register_that_a_callee_has_saved_is_read_from_its_frame() {
    let rules = [plain(Cfa::Offset(Register::SP, 16)), Rule::IN_COLUMNS];
    let columns = [&cfa_in_r12()[..], &[(LEAF, R12, word_at(Column::CFA, -16))]].concat();
    assert_eq!(unwind_with_columns(with_r12(7), rules, &columns, &[STACK + 24, CALLER, 9, START]), whole());
}

#[test]
fn a_register_under_a_signal_is_read_from_the_signal_frame() {
    let mut stack = [9; 24];
    (stack[0], stack[10], stack[21], stack[22], stack[23]) =
        (0x330, STACK + 184, STACK + 0x900, CALLER, 0x440);
    let rules = [plain(Cfa::Offset(Register::SP, 8)), Rule::IN_COLUMNS, Rule::SIGNAL];
    let columns = [&cfa_in_r12()[..], &[(0x330, R12, Rule::SIGNAL)]].concat();
    let found = unwind_with_columns(with_r12(7), rules, &columns, &stack);
    assert_eq!(found, ([LEAF, 0x330, CALLER, 0x43f].into(), Stop::Entry));
}

#[test]
fn a_register_that_was_changed_without_a_record_adds_no_frame() {
    let rules = [plain(Cfa::Offset(Register::SP, 8)), Rule::IN_COLUMNS];
    let found = unwind_with_columns(with_r12(STACK + 8), rules, &cfa_in_r12(), &[CALLER, START + 1, START]);
    assert_eq!(found, ([LEAF, CALLER - 1].into(), Stop::NotCode));
}

#[test]
fn a_callers_frame_pointer_hides_no_frame() {
    let found = unwind(sampled(STACK + 16), [Rule::NONE; 2], &[9, CALLER, 0, START]);
    assert_eq!(found, ([LEAF].into(), Stop::NoRule));
    // A pointer to a function is no return address.
    let found = unwind(sampled(STACK + 16), [Rule::NONE; 2], &[9, CALLER + 1, 0, START]);
    assert_eq!(found, ([LEAF, START - 1].into(), Stop::Entry));
}

#[test]
fn a_record_whose_address_follows_no_call_adds_no_frame() {
    assert_eq!(unwind(sampled(STACK), [Rule::NONE; 2], &[0, START + 1]), ([LEAF].into(), Stop::NoRule));
}

#[test]
fn every_form_of_call_is_known_by_its_bytes() {
    let is_call = |code: &[u8]| {
        let mut bytes = [0x90; 8];
        bytes[8 - code.len()..].copy_from_slice(code);
        Registers::ends_with_call(u64::from_le_bytes(bytes))
    };
    let calls: [&[u8]; 10] = [
        &[0xe8, 1, 2, 3, 4],
        &[0x41, 0xff, 0xd7],
        &[0xff, 0x13],
        &[0xff, 0x14, 0x24],
        &[0xff, 0x50, 8],
        &[0xff, 0x54, 0x24, 8],
        &[0xff, 0x15, 1, 2, 3, 4],
        &[0xff, 0x93, 1, 2, 3, 4],
        &[0xff, 0x14, 0xc5, 1, 2, 3, 4],
        &[0xff, 0x94, 0x24, 1, 2, 3, 4],
    ];
    assert!(calls.into_iter().all(is_call));
    let others: [&[u8]; 5] =
        [&[0xc3], &[0xff, 0xe0], &[0xe9, 1, 2, 3, 4], &[0xff, 0x25, 1, 2, 3, 4], &[0xff, 0xc0]];
    assert!(!others.into_iter().any(is_call));
}
