use bytemuck::Zeroable;

use super::*;
use crate::unwind::arm64::{self, Frame};
use crate::unwind::testing::{CALLER, LEAF, STACK, START, unwind, whole};
use crate::unwind::{Cfa, Register, Saved, x86_64};

// All lie in the one made-up memory, after the thread's own stack.
const GOROUTINE_STACK: u64 = STACK + 0x100;
const OWN_G: u64 = STACK + 0x200;
const G: u64 = STACK + 0x300;
const M: u64 = STACK + 0x400;
const CURG: u64 = 184;
const LINK: u64 = 88;

/// A thread that runs a goroutine, and then these words.
fn memory(words: &[(u64, u64)]) -> [u64; 256] {
    let descriptors = [
        (OWN_G + G_M, M),
        (M + CURG, G),
        (G + G_M, M),
        (G + G_SELF, G),
        (G + G_STACK_END, GOROUTINE_STACK + 0x80),
        (G + G_SAVED_SP, GOROUTINE_STACK),
    ];
    let mut memory = [0; 256];
    for (address, word) in descriptors.iter().chain(words) {
        memory[(address - STACK) as usize / 8] = *word;
    }
    memory
}

fn on_x86_64(current: u64) -> x86_64::Registers {
    let mut registers = x86_64::Registers { ip: LEAF, sp: STACK, ..Zeroable::zeroed() };
    (registers.general[1], registers.general[15]) = (current, u64::MAX);
    registers
}

fn on_arm64(link: u64) -> arm64::Registers {
    let mut registers = arm64::Registers {
        ip: LEAF,
        sp: STACK,
        system_call: -1,
        address_mask: u64::MAX,
        ..Zeroable::zeroed()
    };
    (registers.general[28], registers.general[30]) = (OWN_G, link);
    registers
}

const NO_FRAME: Rule = Rule::frame(Cfa::Offset(Register::SP, 8), Saved::Unchanged, Saved::Lost);

fn arm64_frame() -> Rule {
    Frame { is_from_fp: false, size: 16, fp: Some(-8), link: Some(0) }.rule()
}

#[test]
fn a_rule_gives_back_its_switch() {
    for switch in [
        Switch::Growth { curg: 192, link: 96 },
        Switch::SystemStack { curg: MAX_FIELD, depth: 16 },
        Switch::CallOfC { slot: 48, depth: MAX_FIELD },
        Switch::Injected { depth: 0 },
    ] {
        assert_eq!(Switch::of(switch.rule()), Some(switch));
    }
    assert_eq!(Switch::Injected { depth: -16i64 as u64 }.rule(), Rule::UNSUPPORTED);
    assert_eq!([Rule::ENTRY, NO_FRAME, arm64_frame()].map(Switch::of), [None; 3]);
}

#[test]
fn a_stack_that_grows_goes_on_in_its_goroutine() {
    let growth = Switch::Growth { curg: CURG, link: LINK }.rule();
    let words = memory(&[(G + G_SAVED_PC, CALLER), (GOROUTINE_STACK, START)]);
    assert_eq!(unwind(on_x86_64(OWN_G), [growth, NO_FRAME], &words), whole());
    let words = memory(&[(G + G_SAVED_PC, CALLER), (G + LINK, START)]);
    assert_eq!(
        unwind(on_arm64(0), [growth, Frame::default().rule()], &words),
        ([LEAF, CALLER - 4, START - 1].into(), Stop::Entry)
    );
}

#[test]
fn a_register_that_holds_no_goroutine_cuts_the_stack() {
    let rules = [Switch::Growth { curg: CURG, link: LINK }.rule(), NO_FRAME];
    for (current, damage) in [(STACK, (STACK, 0)), (OWN_G, (G + G_M, 0)), (OWN_G, (G + G_SELF, 0))] {
        let words = memory(&[(G + G_SAVED_PC, CALLER), (GOROUTINE_STACK, START), damage]);
        let (frames, stop) = unwind(on_x86_64(current), rules, &words);
        assert!(frames == [LEAF] && stop.truncates(), "{frames:x?} {stop:?}");
    }
}

#[test]
fn the_system_stack_leads_to_the_frame_that_was_saved() {
    let rules = [Switch::SystemStack { curg: CURG, depth: 16 }.rule(), arm64_frame()];
    let words = memory(&[(GOROUTINE_STACK, CALLER), (GOROUTINE_STACK + 16, START)]);
    assert_eq!(unwind(on_arm64(0), rules, &words), whole());
}

#[test]
fn c_code_leads_back_to_a_goroutine_or_to_the_threads_own_stack() {
    for (goroutine, place) in [(G, 0x80), (0, GOROUTINE_STACK)] {
        let frames = [(GOROUTINE_STACK + 8, CALLER), (GOROUTINE_STACK + 16, START)];
        let words = memory(&[(STACK, place), (STACK + 8, goroutine), frames[0], frames[1]]);
        assert_eq!(
            unwind(on_x86_64(0), [Switch::CallOfC { slot: 8, depth: 8 }.rule(), NO_FRAME], &words),
            whole()
        );
        let words = memory(&[(STACK, goroutine), (STACK + 8, place), (GOROUTINE_STACK, CALLER), frames[1]]);
        assert_eq!(
            unwind(on_arm64(0), [Switch::CallOfC { slot: 0, depth: 16 }.rule(), arm64_frame()], &words),
            whole()
        );
    }
}

#[test]
fn an_injected_call_leads_to_the_very_instruction_with_its_link_register() {
    let expected = ([LEAF, CALLER, START - 1].into(), Stop::Entry);
    let rules = |depth| [Switch::Injected { depth }.rule(), Frame::default().rule()];
    assert_eq!(unwind(on_arm64(CALLER), rules(0), &[START]), expected);
    assert_eq!(unwind(on_arm64(0), rules(16), &[CALLER, 0, START]), expected);
}
