use profiler_common::unwind::Rule;
use profiler_common::unwind::arm64::Frame;
use profiler_common::unwind::go::Switch;

use super::operations::{Operation, operations};
use super::*;
use crate::binary::go::tests::{ARM64, PROGRAM, Program};

fn rule_at(program: &Program, address: u64) -> Rule {
    let spans = rules(&program.table, &program.elf, address..address + 1);
    spans.into_iter().rfind(|(span, _)| span.contains(&address)).unwrap().1
}

/// The rules by which a function is left as the caller of `callee`. An empty name stands for a function pointer.
fn rules_at_calls(program: &Program, name: &str, callee: &str) -> Vec<Rule> {
    let name_at = |at| program.table.functions(&program.elf, at..at + 1).next().unwrap().name().unwrap();
    let mut found = Vec::new();
    for (addresses, operation) in operations(program.table.arch, &program.function(name)) {
        if let Operation::Call(target) = operation
            && target.map_or(&b""[..], name_at) == callee.as_bytes()
        {
            found.push(rule_at(program, addresses.end - 1));
        }
    }
    found
}

#[test]
fn growth_leads_to_the_goroutine_and_preemption_does_not() {
    for (program, links) in [(&*PROGRAM, &[0][..]), (&*ARM64, &[88, 96])] {
        let [rule] = rules_at_calls(program, "runtime.morestack", "runtime.newstack")[..] else { panic!() };
        let Some(Switch::Growth { curg: 184 | 192, link }) = Switch::of(rule) else { panic!("{rule:?}") };
        assert!(links.contains(&link), "{link}");
        assert_eq!(rules_at_calls(program, "runtime.newstack", "runtime.preemptPark"), [Rule::ENTRY]);
        let yielding = ["runtime.goschedImpl", "runtime.gopreempt_m"];
        assert_eq!(
            yielding.map(|it| rules_at_calls(program, "runtime.newstack", it)).concat(),
            [Rule::ENTRY]
        );
        assert_ne!(rules_at_calls(program, "runtime.newstack", "runtime.copystack")[0], Rule::ENTRY);
    }
}

#[test]
fn both_calls_of_c_lead_back() {
    for (program, depths) in [(&*PROGRAM, &[0, 8][..]), (&*ARM64, &[16])] {
        let callees = ["", "runtime.asmcgocall_landingpad"];
        let rules = callees.map(|callee| rules_at_calls(program, "runtime.asmcgocall", callee)).concat();
        assert_eq!(rules.len(), 2);
        for rule in rules {
            assert!(
                matches!(Switch::of(rule), Some(Switch::CallOfC { depth, .. }) if depths.contains(&depth))
            );
        }
    }
}

#[test]
fn on_arm64_a_callback_leads_back_to_c() {
    let frame = |name, callee| Frame::of(*rules_at_calls(&ARM64, name, callee).last().unwrap()).unwrap();
    assert_eq!(
        frame("runtime.cgocallback", ""),
        Frame { is_from_fp: true, size: 56, fp: Some(0), link: Some(8) }
    );
    assert_eq!(
        frame("crosscall2", "runtime.cgocallback"),
        Frame { is_from_fp: false, size: 192, fp: Some(176), link: Some(184) }
    );
}

#[test]
fn on_arm64_assembly_may_lower_the_stack_pointer_below_its_record() {
    let [rule] = rules_at_calls(&ARM64, "runtime.callCgoMmap", "")[..] else { panic!() };
    assert_eq!(Frame::of(rule), Some(Frame { is_from_fp: false, size: 32, fp: Some(8), link: Some(16) }));
}

#[test]
fn on_arm64_injected_calls_are_known_from_their_first_instruction() {
    for (name, callee) in
        [("runtime.asyncPreempt", "runtime.asyncPreempt2"), ("runtime.sigpanic", "runtime.throw")]
    {
        assert_eq!(
            Switch::of(rule_at(&ARM64, ARM64.function(name).entry)),
            Some(Switch::Injected { depth: 0 })
        );
        let rule = rules_at_calls(&ARM64, name, callee)[0];
        assert!(matches!(Switch::of(rule), Some(Switch::Injected { depth: 16.. })), "{name}");
    }
}
