//! Reduces machine code to what it does to control flow, the stack pointer and the registers that find a frame.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use profiler_common::unwind;

use super::spare::{Transfer, numbered};

/// The callee-saved registers that a rule restores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    Fp,
    Bx,
}

/// A slot in the frame, as an offset from a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackSlot {
    Sp(i32),
    Fp(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// The stack grows by this many bytes.
    Grow(i32),
    Push(Kept),
    Pop(Kept),
    Store(Kept, StackSlot),
    Load(Kept, StackSlot),
    Overwrite(Kept),
    /// `rbp = rsp + offset`
    FpFromSp(i32),
    /// `rsp = rbp + offset`
    SpFromFp(i32),
    Leave,
    OverwriteSp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    /// A system call or a `hlt`: like a call, it may be the end of its function.
    Trap,
    Branch,
    Jump,
    /// Through a jump table, or a tail call through a pointer.
    ComputedJump,
    /// A return, or a tail call through the global offset table.
    Exit,
    Stop,
}

/// Instructions that are parts of idioms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    None,
    ClearFp,
    SpToArgument,
    SetAx(u8),
    Syscall,
    Return,
    PushGlobal,
    /// Sets `r11` this far below the stack pointer, if a stack probe follows.
    ProbeLimit(i32),
    CompareSp,
    /// Inside a stack probe's loop, where `r11` stands in for the stack pointer.
    Probing,
}

/// One instruction with the no-ops before it, which share its rule whenever they run.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Offsets in the window: of the no-ops, the instruction and its end.
    pub padding: u32,
    pub start: u32,
    pub end: u32,
    /// Where a direct call or jump leads, as an offset from the window.
    pub target: Option<i32>,
    pub effect: Effect,
    pub flow: Flow,
    pub mark: Mark,
    /// It addresses memory through `rbp`.
    pub uses_fp: bool,
    pub transfer: Transfer,
    /// One bit for each general register that it may change, by DWARF number.
    written: u16,
    /// It is a call, and the next step is known to run after it.
    pub surely_returns: bool,
}

impl Step {
    /// An invalid instruction stops the flow.
    fn new(instruction: &Instruction, [padding, start, end]: [u32; 3]) -> Self {
        let flow = if instruction.is_invalid() { Flow::Stop } else { flow_of(instruction) };
        let effect =
            if matches!(flow, Flow::Next | Flow::Branch) { effect_of(instruction) } else { Effect::None };
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        Self {
            padding,
            start,
            end,
            target: is_direct.then(|| instruction.near_branch64() as i32),
            effect,
            flow,
            mark: mark_of(instruction),
            uses_fp: instruction.memory_base() == Register::RBP,
            transfer: Transfer::of(instruction),
            written: written_by(instruction),
            surely_returns: false,
        }
    }

    pub fn writes(&self, register: unwind::Register) -> bool {
        self.written >> register.0 & 1 != 0
    }

    pub fn is_padded(&self) -> bool {
        self.padding != self.start
    }
}

pub fn decode(window: &[u8]) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::with_capacity(window.len() / 3);
    let mut decoder = Decoder::new(64, window, DecoderOptions::NONE);
    let mut instruction = Instruction::default();
    let mut padding = 0;
    while decoder.can_decode() {
        let start = decoder.position();
        decoder.decode_out(&mut instruction);
        let mut end = decoder.position();
        // Linkers fill with zeros, and an odd number of them would swallow the next instruction.
        let after_end = || steps.last().is_none_or(|last| !matches!(last.flow, Flow::Next | Flow::Branch));
        let zeros = window[start..].iter().take_while(|&&byte| byte == 0).count();
        if instruction.is_invalid() || zeros > 1 || zeros == 1 && after_end() {
            end = start + zeros.max(1);
            instruction = Instruction::default();
            decoder.set_ip(end as u64);
            if decoder.set_position(end).is_err() {
                break;
            }
        } else if instruction.mnemonic() == Mnemonic::Nop {
            continue;
        }
        steps.push(Step::new(&instruction, [padding, start as u32, end as u32]));
        padding = end as u32;
    }
    steps
}

/// The first instruction, whose offsets count from its own start.
pub fn decode_one(bytes: &[u8]) -> Step {
    // Zeros are filling, or memory that has no code yet.
    let bytes = if bytes.starts_with(&[0, 0]) { &[] } else { bytes };
    let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
    Step::new(&instruction, [0, 0, instruction.len() as u32])
}

fn flow_of(instruction: &Instruction) -> Flow {
    match (instruction.flow_control(), instruction.mnemonic()) {
        (_, Mnemonic::Syscall | Mnemonic::Hlt) => Flow::Trap,
        (_, Mnemonic::Call) => Flow::Call,
        (_, Mnemonic::Ret) => Flow::Exit,
        (_, Mnemonic::Xbegin) | (FlowControl::ConditionalBranch, _) => Flow::Branch,
        (FlowControl::Next | FlowControl::XbeginXabortXend, _) => Flow::Next,
        (FlowControl::UnconditionalBranch, _) => Flow::Jump,
        (FlowControl::IndirectBranch, _) if instruction.is_ip_rel_memory_operand() => Flow::Exit,
        (FlowControl::IndirectBranch, _) => Flow::ComputedJump,
        _ => Flow::Stop,
    }
}

fn effect_of(instruction: &Instruction) -> Effect {
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    let known = match (instruction.mnemonic(), first) {
        (Mnemonic::Push, _) => Some(kept(first).map_or(Effect::Grow(8), Effect::Push)),
        (Mnemonic::Pop, Register::RSP) | (Mnemonic::Enter, _) => Some(Effect::OverwriteSp),
        (Mnemonic::Pop, _) => Some(kept(first).map_or(Effect::Grow(-8), Effect::Pop)),
        (Mnemonic::Pushfq, _) => Some(Effect::Grow(8)),
        (Mnemonic::Popfq, _) => Some(Effect::Grow(-8)),
        (Mnemonic::Leave, _) => Some(Effect::Leave),
        (Mnemonic::Cpuid, _) => Some(Effect::Overwrite(Kept::Bx)),
        (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Mul, _) => Some(Effect::None),
        (Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Imul, _) if instruction.op_count() == 1 => {
            Some(Effect::None)
        }
        (Mnemonic::Sub, Register::RSP) => immediate(instruction).map(Effect::Grow),
        (Mnemonic::Add, Register::RSP) => immediate(instruction).and_then(i32::checked_neg).map(Effect::Grow),
        (Mnemonic::Lea, _) => match (first, slot(instruction)) {
            (Register::RSP, Some(StackSlot::Sp(offset))) => offset.checked_neg().map(Effect::Grow),
            (Register::RSP, Some(StackSlot::Fp(offset))) => Some(Effect::SpFromFp(offset)),
            (Register::RBP, Some(StackSlot::Sp(offset))) => Some(Effect::FpFromSp(offset)),
            _ => None,
        },
        (Mnemonic::Mov, Register::RBP) if second == Register::RSP => Some(Effect::FpFromSp(0)),
        (Mnemonic::Mov, Register::RSP) if second == Register::RBP => Some(Effect::SpFromFp(0)),
        (Mnemonic::Mov, _) => match (kept(first), kept(second), slot(instruction)) {
            (Some(register), _, Some(slot)) => Some(Effect::Load(register, slot)),
            (_, Some(register), Some(slot)) => Some(Effect::Store(register, slot)),
            _ => None,
        },
        (Mnemonic::Xchg | Mnemonic::Xadd | Mnemonic::Mulx, _) => overwrite(second),
        _ => None,
    };
    known.or_else(|| overwrite(first)).unwrap_or(Effect::None)
}

/// The decoder's own answer would make the whole analysis take twice as long.
fn written_by(instruction: &Instruction) -> u16 {
    use Register::{R11, RAX, RBP, RBX, RCX, RDI, RDX, RSI};
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    let registers: &[Register] = match instruction.mnemonic() {
        Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Push | Mnemonic::Call | Mnemonic::Jmp => {
            &[]
        }
        Mnemonic::Mul | Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Imul if instruction.op_count() == 1 => {
            &[RAX, RDX]
        }
        Mnemonic::Cbw | Mnemonic::Cwde | Mnemonic::Cdqe | Mnemonic::Lahf => &[RAX],
        Mnemonic::Cwd | Mnemonic::Cdq | Mnemonic::Cqo => &[RDX],
        Mnemonic::Cpuid | Mnemonic::Rdtsc | Mnemonic::Rdtscp | Mnemonic::Xgetbv => &[RAX, RBX, RCX, RDX],
        Mnemonic::Loop | Mnemonic::Pcmpestri | Mnemonic::Pcmpistri => &[RCX],
        Mnemonic::Syscall => &[RAX, RCX, R11],
        Mnemonic::Leave | Mnemonic::Enter => &[RBP],
        Mnemonic::Cmpxchg => &[first, RAX],
        Mnemonic::Xchg | Mnemonic::Xadd | Mnemonic::Mulx => &[first, second],
        _ if instruction.is_string_instruction() => &[RAX, RCX, RSI, RDI],
        _ => &[first],
    };
    registers
        .iter()
        .filter_map(|&register| numbered(register))
        .fold(0, |bits, register| bits | 1 << register.0)
}

fn mark_of(instruction: &Instruction) -> Mark {
    let second = instruction.op1_register();
    match (instruction.mnemonic(), instruction.op0_register()) {
        (Mnemonic::Syscall, _) => Some(Mark::Syscall),
        (Mnemonic::Ret, _) => Some(Mark::Return),
        (Mnemonic::Xor, first @ (Register::EBP | Register::RBP)) if second == first => Some(Mark::ClearFp),
        (Mnemonic::Mov, Register::RDI) if second == Register::RSP => Some(Mark::SpToArgument),
        (Mnemonic::Mov, Register::RAX | Register::EAX | Register::AL) => {
            immediate(instruction).and_then(|value| value.try_into().ok()).map(Mark::SetAx)
        }
        (Mnemonic::Push, _) if instruction.is_ip_rel_memory_operand() => Some(Mark::PushGlobal),
        (Mnemonic::Sub, Register::R11) => immediate(instruction).map(Mark::ProbeLimit),
        (Mnemonic::Lea, Register::R11) => match slot(instruction) {
            Some(StackSlot::Sp(offset)) => offset.checked_neg().map(Mark::ProbeLimit),
            _ => None,
        },
        (Mnemonic::Cmp, Register::RSP) if second == Register::R11 => Some(Mark::CompareSp),
        _ => None,
    }
    .unwrap_or(Mark::None)
}

fn kept(register: Register) -> Option<Kept> {
    match register {
        Register::RBP => Some(Kept::Fp),
        Register::RBX => Some(Kept::Bx),
        _ => None,
    }
}

fn overwrite(register: Register) -> Option<Effect> {
    match register.full_register() {
        Register::RSP => Some(Effect::OverwriteSp),
        full => kept(full).map(Effect::Overwrite),
    }
}

fn immediate(instruction: &Instruction) -> Option<i32> {
    use OpKind::{Immediate8, Immediate8to64, Immediate32, Immediate32to64};
    matches!(instruction.op1_kind(), Immediate8 | Immediate8to64 | Immediate32 | Immediate32to64)
        .then(|| instruction.immediate(1) as i32)
}

fn slot(instruction: &Instruction) -> Option<StackSlot> {
    let offset = instruction.memory_displacement32() as i32;
    match (instruction.memory_base(), instruction.memory_index()) {
        (Register::RSP, Register::None) => Some(StackSlot::Sp(offset)),
        (Register::RBP, Register::None) => Some(StackSlot::Fp(offset)),
        _ => None,
    }
}
