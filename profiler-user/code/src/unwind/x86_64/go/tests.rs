use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register as X86};
use profiler_common::address::ElfAddress;
use profiler_common::unwind::{Cfa, PAGE_BYTES, Register, Saved};
use profiler_testing::seeded;
use proptest::prelude::*;

use super::*;
use crate::binary::go::tests::{PROGRAM, damage, damages};
use crate::unwind::go::rules_by_depth as rules;

fn rule_at(address: u64) -> Option<Rule> {
    rules(&PROGRAM.table, &PROGRAM.elf, address..address + 1).pop().map(|(_, rule)| rule)
}

fn called_functions() -> impl Iterator<Item = Function<'static>> {
    PROGRAM.functions().filter(|function| whole_function_rule(function).is_none())
}

fn instructions(function: &Function) -> impl Iterator<Item = Instruction> {
    let end = function.stack_depths().last().unwrap().addresses.end;
    Decoder::with_ip(64, function.code_from(function.entry), function.entry, DecoderOptions::NONE)
        .into_iter()
        .take_while(move |instruction| instruction.ip() < end)
}

/// The rules by which the function is left when it is the caller of a function pointer.
fn rules_at_indirect_calls(name: &str) -> Vec<Rule> {
    instructions(&PROGRAM.function(name))
        .filter(|instruction| instruction.flow_control() == FlowControl::IndirectCall)
        .map(|call| rule_at(call.next_ip() - 1).unwrap())
        .collect()
}

#[test]
fn rules_follow_what_each_prologue_does() {
    let mut framed = 0;
    for function in called_functions().filter(|function| !function.is_assembly()) {
        let (mut depth, mut fp) = (0, Saved::Unchanged);
        for instruction in instructions(&function).take(12) {
            let expected = Rule::frame(Cfa::Offset(Register::SP, depth + 8), fp, Saved::Lost);
            assert_eq!(rule_at(instruction.ip()), Some(expected), "{:#x}", instruction.ip());
            let stores_rbp =
                instruction.op0_kind() == OpKind::Memory && instruction.op1_register() == X86::RBP;
            match (instruction.mnemonic(), instruction.op0_register()) {
                (Mnemonic::Push, X86::RBP) => (depth, fp) = (depth + 8, Saved::AtCfa(-16)),
                (Mnemonic::Mov, _) if stores_rbp => fp = Saved::AtCfa(-16),
                (Mnemonic::Sub, X86::RSP) => depth += instruction.immediate(1) as i64,
                (Mnemonic::Add, X86::RSP) if (instruction.immediate(1) as i64) < 0 => depth += 128,
                (Mnemonic::Add, X86::RSP) | (Mnemonic::Pop | Mnemonic::Ret | Mnemonic::Jmp, _) => break,
                (Mnemonic::Call, _) => break,
                _ => {}
            }
        }
        framed += usize::from(fp != Saved::Unchanged);
    }
    assert!(framed > 500, "{framed}");
}

#[test]
fn every_return_finds_its_address_on_top_of_the_stack() {
    let mut returns = 0;
    for function in called_functions() {
        for ret in instructions(&function).filter(|instruction| instruction.mnemonic() == Mnemonic::Ret) {
            assert_eq!(rule_at(ret.ip()), Some(LEAF), "{}", function.name().unwrap().escape_ascii());
            returns += 1;
        }
    }
    assert!(returns > 1000, "{returns}");
}

#[test]
fn stacks_begin_where_goroutines_threads_and_the_scheduler_do() {
    for name in ["runtime.goexit", "runtime.mstart", "runtime.rt0_go", "_rt0_amd64_linux"] {
        assert_eq!(rule_at(PROGRAM.function(name).entry), Some(Rule::ENTRY), "{name}");
    }
    for name in ["runtime.mcall", "runtime.clone"] {
        assert_eq!(rule_at(PROGRAM.function(name).entry), Some(LEAF), "{name}");
        assert_eq!(rules_at_indirect_calls(name), [Rule::ENTRY], "{name}");
    }
}

#[test]
fn the_frame_pointer_leads_back_from_the_system_stack() {
    for name in ["runtime.systemstack", "runtime.nanotime1", "time.now"] {
        assert_eq!(rule_at(PROGRAM.function(name).entry), Some(LEAF), "{name}");
        assert_eq!(rules_at_indirect_calls(name)[0], Rule::FRAME_POINTER, "{name}");
    }
}

#[test]
fn a_mark_worker_is_not_followed_to_a_stack_that_it_may_have_moved() {
    let function = PROGRAM.function("runtime.gcBgMarkWorker.func2");
    let calls = || instructions(&function).filter(|instruction| instruction.mnemonic() == Mnemonic::Call);
    assert!(calls().all(|call| rule_at(call.ip()) == Some(Rule::ENTRY)));
    let mut callees =
        calls().flat_map(|call| PROGRAM.table.frames(&PROGRAM.elf, ElfAddress(call.near_branch_target())));
    assert!(callees.any(|callee| callee.name.starts_with("runtime.gcDrain")));
}

#[test]
fn a_half_finished_switch_is_unsupported() {
    let jump = instructions(&PROGRAM.function("gogo")).last().unwrap();
    assert_eq!(rule_at(jump.ip()), Some(Rule::UNSUPPORTED));
}

#[test]
fn a_signal_handler_returns_to_a_signal_frame() {
    let is_trampoline = |function: &Function| function.name().unwrap().starts_with(b"runtime.sigreturn");
    let entry = PROGRAM.functions().filter(Function::is_assembly).find(is_trampoline).unwrap().entry;
    assert_eq!([rule_at(entry - 1), rule_at(entry)], [Some(Rule::SIGNAL); 2]);
    let handler = PROGRAM.function("runtime.sigtramp");
    let call = instructions(&handler).find(|instruction| instruction.mnemonic() == Mnemonic::Call).unwrap();
    assert_eq!(rule_at(call.next_ip() - 1).unwrap().fp(), Saved::AtCfa(-16));
}

#[test]
fn a_fault_just_after_a_prologue_is_unwound_with_the_whole_frame() {
    let function = PROGRAM.function("main.callSite");
    let call = instructions(&function).find(|instruction| instruction.mnemonic() == Mnemonic::Call).unwrap();
    let body = function.stack_depths().find(|run| run.addresses.contains(&call.ip())).unwrap();
    let pushes_rbp = instructions(&function).any(|instruction| instruction.mnemonic() == Mnemonic::Push);
    let first = if pushes_rbp { body.addresses.start } else { call.ip() };
    assert_eq!(rule_at(first - 1), rule_at(call.ip()));
}

#[test]
fn pages_add_up_to_the_whole() {
    let Range { start, end } = PROGRAM.functions().next().unwrap().entry..PROGRAM.function("main.main").end;
    let mut joined = Spans { list: Vec::new(), range: start..end };
    for page in (start..end).step_by(1024) {
        for (addresses, rule) in rules(&PROGRAM.table, &PROGRAM.elf, page..page + 1024) {
            joined.add(addresses, rule);
        }
    }
    assert!(joined.list == rules(&PROGRAM.table, &PROGRAM.elf, start..end));
    assert_eq!(rules(&PROGRAM.table, &PROGRAM.elf, 0..start), []);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn damaged_tables_give_ordered_spans_within_the_page(case in damages()) {
        let (table, elf) = damage(case);
        let text = PROGRAM.functions().next().unwrap().entry..PROGRAM.function("main.main").end;
        for page in text.step_by(PAGE_BYTES as usize) {
            let mut floor = page;
            for (addresses, _) in rules(&table, &elf, page..page + PAGE_BYTES) {
                prop_assert!(floor <= addresses.start && addresses.start < addresses.end);
                floor = addresses.end;
            }
            prop_assert!(floor <= page + PAGE_BYTES);
        }
    }
}
