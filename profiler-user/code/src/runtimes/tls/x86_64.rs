//! Following x86-64 code to its first read of a thread-local variable.

use foldhash::HashMap;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use profiler_common::runtime::tls::{ThreadLocal, model};

use super::value::{MAX_INSTRUCTIONS, Scan, Value};

/// Those whose values are known.
#[derive(Default)]
struct Registers(HashMap<Register, Value>);

pub fn first_read(scan: &Scan, mut address: u64, enters_calls: bool) -> Option<ThreadLocal> {
    let (mut registers, mut factory) = (Registers::default(), InstructionInfoFactory::new());
    for _ in 0..MAX_INSTRUCTIONS {
        let instruction =
            Decoder::with_ip(64, scan.code_at(address)?, address, DecoderOptions::NONE).decode();
        address = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Next | FlowControl::ConditionalBranch => {}
            FlowControl::UnconditionalBranch => address = instruction.near_branch_target(),
            FlowControl::Call | FlowControl::IndirectCall => {
                if !registers.call(scan)
                    && enters_calls
                    && instruction.is_call_near()
                    && let Some(found) = first_read(scan, instruction.near_branch_target(), false)
                {
                    return Some(found);
                }
                continue;
            }
            _ => return None,
        }
        if let Some(found) = registers.variable_read_by(&instruction) {
            return Some(found);
        }
        let result = registers.result_of(scan, &instruction);
        for used in factory.info(&instruction).used_registers() {
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                registers.set(used.register().full_register(), None);
            }
        }
        if result.is_some() {
            registers.set(instruction.op0_register(), result);
        }
    }
    None
}

impl Registers {
    fn get(&self, register: Register) -> Option<Value> {
        self.0.get(&register).copied()
    }

    fn set(&mut self, register: Register, value: Option<Value>) {
        match value {
            Some(value) => self.0.insert(register, value),
            None => self.0.remove(&register),
        };
    }

    /// Returns whether the call was one that finds a variable.
    fn call(&mut self, scan: &Scan) -> bool {
        let by_descriptor = scan.through_slot(self.get(Register::RAX), model::DESCRIPTOR);
        let result = by_descriptor.or(scan.through_slot(self.get(Register::RDI), model::DYNAMIC));
        // A descriptor's function keeps every other register.
        if by_descriptor.is_none() {
            self.0.retain(|it, _| matches!(*it, Register::RBX | Register::RBP) || *it >= Register::R12);
        }
        self.set(Register::RAX, result);
        result.is_some()
    }

    /// Where an instruction's memory operand is.
    fn address(&self, instruction: &Instruction) -> Option<Value> {
        // For one that is relative to rip, this is the whole address.
        let mut sum = Value::constant(instruction.memory_displacement64());
        for register in [instruction.memory_base(), instruction.memory_index()] {
            if !matches!(register, Register::None | Register::RIP) {
                sum = sum.plus(self.get(register)?);
            }
        }
        Some(if instruction.memory_segment() == Register::FS { sum.plus(Value::THREAD_POINTER) } else { sum })
    }

    fn variable_read_by(&self, instruction: &Instruction) -> Option<ThreadLocal> {
        if instruction.mnemonic() != Mnemonic::Mov || instruction.op1_kind() != OpKind::Memory {
            return None;
        }
        // From the thread pointer up lie the C library's own words, such as the stack protector's canary.
        self.address(instruction)?
            .as_variable()
            .filter(|it| it.model != model::LOCAL_EXEC || (it.offset as i64) < 0)
    }

    /// What an instruction leaves in its first operand, if that is a whole register.
    fn result_of(&self, scan: &Scan, instruction: &Instruction) -> Option<Value> {
        let target =
            Some(instruction.op0_register()).filter(|it| it.is_gpr64() && instruction.op_count() == 2)?;
        let source = || match instruction.op1_kind() {
            OpKind::Register => self.get(instruction.op1_register()),
            OpKind::Memory => match self.address(instruction)?.as_variable() {
                // The word at the thread pointer holds the thread pointer.
                Some(word) => {
                    (word.model == model::LOCAL_EXEC && word.offset == 0).then_some(Value::THREAD_POINTER)
                }
                None => scan.through_slot(self.address(instruction), model::INITIAL_EXEC),
            },
            _ => instruction.try_immediate(1).ok().map(Value::constant),
        };
        match instruction.mnemonic() {
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Mov => source(),
            Mnemonic::Add => Some(self.get(target)?.plus(source()?)),
            _ => None,
        }
    }
}
