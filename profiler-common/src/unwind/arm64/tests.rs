use super::*;
use crate::unwind::Expression;
use crate::unwind::testing::{CALLER, LEAF, STACK, START, unwind, unwind_with_columns, whole, word_at};

const FRAMELESS: Frame = Frame { is_from_fp: false, size: 0, fp: None, link: None };

fn sampled(fp: u64, link: u64) -> Registers {
    let address_mask = (1 << 48) - 1;
    let mut registers =
        Registers { ip: LEAF, sp: STACK, system_call: -1, address_mask, ..Registers::zeroed() };
    (registers.general[FP], registers.general[LINK]) = (fp, link);
    registers
}

fn with_record(size: i64, at: i64) -> Rule {
    Frame { size, fp: Some(at), link: Some(at + 8), ..FRAMELESS }.rule()
}

#[test]
fn a_rule_gives_back_its_frame() {
    for (size, at) in [(16, 0), (32, -8), (8160, 8144), (100 << 20, 64), (100 << 20, (100 << 20) - 16)] {
        for is_from_fp in [false, true] {
            let frame = Frame { is_from_fp, size, fp: Some(at), link: Some(at + 8) };
            assert_eq!((Frame::of(frame.rule()), frame.rule().0 >> Rule::BITS), (Some(frame), 0));
        }
    }
    assert_eq!(Frame::of(FRAMELESS.rule()), Some(FRAMELESS));
    assert_eq!([Rule::NONE, Rule::ENTRY, Rule::FRAME_POINTER].map(Frame::of), [None; 3]);
}

#[test]
fn what_does_not_fit_is_given_up_and_never_wrapped() {
    for (size, at) in
        [(128 << 20, 0), (-16, 0), (20, 0), (32, 4), (32, -9000), (1 << 20, 1 << 19), (0, i64::MIN)]
    {
        assert_eq!(Frame { size, link: Some(at), ..FRAMELESS }.rule(), Rule::UNSUPPORTED, "{size} {at}");
    }
}

#[test]
fn only_a_frame_that_has_made_no_call_returns_through_the_link_register() {
    assert_eq!(unwind(sampled(0, CALLER), [FRAMELESS.rule(), with_record(16, 0)], &[0, START]), whole());
    assert_eq!(unwind(sampled(0, CALLER), [FRAMELESS.rule(); 2], &[]).1, Stop::UnsupportedRule);
}

#[test]
fn signatures_are_taken_off_wherever_an_address_comes_from() {
    const SIGNATURE: u64 = 0x5a << 48;
    let (caller, start) = (CALLER | SIGNATURE, START | SIGNATURE);
    assert_eq!(unwind(sampled(0, caller), [FRAMELESS.rule(), with_record(16, 0)], &[0, start]), whole());
    assert_eq!(unwind(sampled(STACK, 0), [Rule::NONE; 2], &[STACK + 16, caller, 0, start]), whole());
}

#[test]
fn above_code_without_a_rule_a_frame_is_found_by_its_record() {
    let stack = [STACK + 48, CALLER, 9, 9, 9, 9, 0, START];
    assert_eq!(unwind(sampled(STACK, 0), [Rule::NONE, with_record(32, 16)], &stack), whole());
    let without_record = Frame { size: 16, link: Some(0), ..FRAMELESS }.rule();
    let cut = ([LEAF, CALLER - 1].into(), Stop::NoRule);
    assert_eq!(unwind(sampled(STACK, 0), [Rule::NONE, without_record], &stack), cut);
}

#[test]
fn a_stack_pointer_that_rests_on_a_guess_finds_no_return_address() {
    let stack = [STACK + 16, CALLER, 0, CALLER + 0x100, START + 0x100];
    let rules = [Rule::NONE, with_record(16, 0), Frame { size: 16, link: Some(0), ..FRAMELESS }.rule()];
    let cut = ([LEAF, CALLER - 1, CALLER + 0xff].into(), Stop::NoRule);
    assert_eq!(unwind(sampled(STACK, 0), rules, &stack), cut);
}

#[test]
fn a_signal_brings_back_the_interrupted_frames_link_register() {
    let mut stack = [9; 72];
    stack[69..].copy_from_slice(&[START, STACK + 0x900, LEAF + 4]);
    let found = unwind(sampled(0, CALLER), [FRAMELESS.rule(), Rule::SIGNAL], &stack);
    assert_eq!(found, ([LEAF, CALLER, LEAF + 4, START - 1].into(), Stop::Entry));
}

#[test]
fn a_new_thread_has_no_caller_but_a_forked_child_has() {
    for (number, x1, first_argument, frames) in
        [(220, STACK, 0, 1), (220, 0, 0, 3), (435, 88, 0x90_0000, 1), (435, 88, STACK + 16, 3)]
    {
        let mut registers = Registers { system_call: number, first_argument, ..sampled(0, CALLER) };
        (registers.general[1], registers.general[8]) = (x1, number as u64);
        let (found, stop) = unwind(registers, [FRAMELESS.rule(), with_record(16, 0)], &[0, START]);
        assert_eq!((found.len(), found[0], stop), (frames, LEAF - 1, Stop::Entry));
    }
}

#[test]
fn a_frame_on_another_stack_is_left_through_its_columns() {
    let cfa = Expression::new(Registers::SP, 8).load().unwrap().plus(16).unwrap();
    let columns =
        [(CALLER, Column::CFA, cfa.rule()), (CALLER, Column::RETURN_ADDRESS, word_at(Column::CFA, -8))];
    let rules = [FRAMELESS.rule(), Rule::IN_COLUMNS];
    assert_eq!(unwind_with_columns(sampled(0, CALLER), rules, &columns, &[9, STACK + 16, 9, START]), whole());
}

#[test]
fn a_return_address_may_wait_in_any_register_but_the_link_register() {
    let mut registers = sampled(0, CALLER);
    registers.general[15] = START;
    let held_in = |register| {
        let address = Expression::new(Column(register), 0).rule();
        let columns = [
            (CALLER, Column::CFA, Expression::new(Registers::SP, 0).rule()),
            (CALLER, Column::RETURN_ADDRESS, address),
        ];
        unwind_with_columns(registers, [FRAMELESS.rule(), Rule::IN_COLUMNS], &columns, &[])
    };
    assert_eq!(held_in(15), whole());
    assert_eq!(held_in(30), ([LEAF, CALLER - 1].into(), Stop::NotCode));
}
