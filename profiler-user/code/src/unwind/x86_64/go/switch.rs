//! Assembly that switches or realigns its stack, after which the table's depths no longer hold.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use profiler_common::unwind::Rule;

use super::prologue::Prologue;
use crate::binary::go::Function;
use crate::unwind::code::Span;

/// A longer function is unsupported throughout.
const MAX_CODE_BYTES: u64 = 64 << 10;

struct Step {
    instruction: Instruction,
    depth: i32,
}

pub fn rules(function: &Function, prologue: &Prologue) -> Vec<Span> {
    let Some(steps) = decode(function) else {
        return vec![(function.entry..function.end, Rule::UNSUPPORTED)];
    };
    let moved_rule = rule_once_moved(function, prologue, &steps);
    let mut by_depth = prologue.rules(function).peekable();
    let mut spans = Vec::new();
    for (Step { instruction, .. }, moved) in steps.iter().zip(moved_steps(&steps)) {
        while by_depth.next_if(|(addresses, _)| addresses.end <= instruction.ip()).is_some() {}
        let rule = by_depth.peek().filter(|_| !moved).map_or(moved_rule, |&(_, rule)| rule);
        spans.push((instruction.ip()..instruction.next_ip(), rule));
    }
    spans
}

fn rule_once_moved(function: &Function, prologue: &Prologue, steps: &[Step]) -> Rule {
    match function.name().unwrap_or_default() {
        _ if function.leaves_its_goroutine() => Rule::ENTRY,
        // rbp stays on the goroutine's stack. Before Go 1.21 these have no frame of their own, so it
        // leads past their direct caller, whose address is kept only in the goroutine's descriptor.
        b"runtime.systemstack" | b"runtime.asmcgocall" => Rule::FRAME_POINTER,
        _ if prologue.saved_from.is_some() && keeps_frame_pointer(steps) => Rule::FRAME_POINTER,
        _ => Rule::UNSUPPORTED,
    }
}

fn decode(function: &Function) -> Option<Vec<Step>> {
    if function.end - function.entry > MAX_CODE_BYTES {
        return None;
    }
    let code = function.code_from(function.entry);
    let mut decoder = Decoder::with_ip(64, code, function.entry, DecoderOptions::NONE);
    let mut steps = Vec::new();
    for run in function.stack_depths() {
        while decoder.ip() < run.addresses.end {
            let instruction = Some(decoder.decode()).filter(|instruction| !instruction.is_invalid())?;
            steps.push(Step { instruction, depth: run.value });
        }
    }
    Some(steps)
}

/// For each step, whether it can be reached from a write to rsp that the depths do not account for.
fn moved_steps(steps: &[Step]) -> Vec<bool> {
    let mut info = InstructionInfoFactory::new();
    let mut pending: Vec<usize> = (1..steps.len())
        .filter(|&next| {
            let step = &steps[next - 1];
            step.depth == steps[next].depth && writes(&mut info, &step.instruction, Register::RSP)
        })
        .collect();
    let mut moved = vec![false; steps.len()];
    while let Some(index) = pending.pop() {
        if index >= steps.len() || std::mem::replace(&mut moved[index], true) {
            continue;
        }
        let instruction = &steps[index].instruction;
        let target =
            || steps.binary_search_by_key(&instruction.near_branch_target(), |to| to.instruction.ip());
        match instruction.flow_control() {
            FlowControl::Return | FlowControl::IndirectBranch => {}
            FlowControl::UnconditionalBranch => pending.extend(target()),
            FlowControl::ConditionalBranch => pending.extend(target().into_iter().chain([index + 1])),
            _ => pending.push(index + 1),
        }
    }
    // An epilogue works only if rsp is back in its place.
    let mut in_epilogue = false;
    for (index, step) in steps.iter().enumerate().rev() {
        in_epilogue = step.instruction.flow_control() == FlowControl::Return
            || in_epilogue && steps[index + 1].depth < step.depth;
        moved[index] &= !in_epilogue;
    }
    moved
}

/// Whether rbp is written only to point at its saved value, and to get that value back before returning.
fn keeps_frame_pointer(steps: &[Step]) -> bool {
    let mut info = InstructionInfoFactory::new();
    steps.iter().all(|Step { instruction, depth }| {
        let names_saved_rbp = instruction.memory_base() == Register::RSP
            && instruction.memory_index() == Register::None
            && instruction.memory_displacement64() as i64 == i64::from(*depth) - 8;
        !writes(&mut info, instruction, Register::RBP)
            || match instruction.mnemonic() {
                Mnemonic::Pop => *depth == 8,
                Mnemonic::Mov if instruction.op1_register() == Register::RSP => *depth == 8,
                Mnemonic::Mov | Mnemonic::Lea => names_saved_rbp,
                _ => false,
            }
    })
}

/// Only operands count, so a call or a push does not write rsp.
fn writes(info: &mut InstructionInfoFactory, instruction: &Instruction, register: Register) -> bool {
    (0..instruction.op_count()).any(|operand| {
        instruction.op_kind(operand) == OpKind::Register
            && instruction.op_register(operand).full_register() == register
            && !matches!(info.info(instruction).op_access(operand), OpAccess::Read | OpAccess::CondRead)
    })
}
