//! What the runtime's assembly does, in terms that both processors share.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use profiler_support::arch::Arch;

use crate::binary::go::Function;
use crate::unwind::arm64::decode::{Access, Instruction, SP, decode, words};

/// The functions that are read are far shorter.
const MAX_OPERATIONS: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// With its target, unless it is indirect.
    Call(Option<u64>),
    /// It loads the member at this offset from a structure.
    Load(u64),
    /// It loads the word at this offset from the stack pointer.
    LoadFromStack(u64),
    /// On arm64, it stores x3 in the member of `g` at this offset. `morestack` gets its caller's link register in x3.
    StoreLink(u64),
}

/// Each with the addresses of its instruction. Other instructions are left out.
pub fn operations(arch: Arch, function: &Function) -> Vec<(Range<u64>, Operation)> {
    let code = function.code_from(function.entry);
    match arch {
        Arch::X86_64 => Decoder::with_ip(64, code, function.entry, DecoderOptions::NONE)
            .into_iter()
            .take(MAX_OPERATIONS)
            .filter_map(|instruction| {
                Some((instruction.ip()..instruction.next_ip(), on_x86_64(&instruction)?))
            })
            .collect(),
        Arch::Arm64 => ((function.entry..function.end).step_by(4).zip(words(code)))
            .take(MAX_OPERATIONS)
            .filter_map(|(address, word)| {
                Some((address..address.saturating_add(4), on_arm64(address, word)?))
            })
            .collect(),
    }
}

fn on_x86_64(instruction: &iced_x86::Instruction) -> Option<Operation> {
    match instruction.flow_control() {
        FlowControl::Call => Some(Operation::Call(Some(instruction.near_branch_target()))),
        FlowControl::IndirectCall => Some(Operation::Call(None)),
        _ if instruction.mnemonic() == Mnemonic::Mov && instruction.op1_kind() == OpKind::Memory => {
            let offset = instruction.memory_displacement64();
            let is_from_stack = instruction.memory_base() == Register::RSP;
            Some(if is_from_stack { Operation::LoadFromStack(offset) } else { Operation::Load(offset) })
        }
        _ => None,
    }
}

fn on_arm64(address: u64, word: u32) -> Option<Operation> {
    const G: u8 = 28;
    match decode(word) {
        Instruction::Call(distance) => {
            Some(Operation::Call(distance.map(|distance| address.wrapping_add_signed(4 * distance))))
        }
        Instruction::Memory(Access { is_load: true, base: SP, offset, .. }) => {
            Some(Operation::LoadFromStack(offset as u64))
        }
        Instruction::Memory(Access { is_load: true, offset, .. }) => Some(Operation::Load(offset as u64)),
        Instruction::Memory(Access { base: G, registers: [Some(3), None], offset, .. }) => {
            Some(Operation::StoreLink(offset as u64))
        }
        _ => None,
    }
}
