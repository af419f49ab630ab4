//! A spare copy of the stack pointer, which assembly without a frame pointer makes before it realigns its stack.

use iced_x86::{Instruction, Mnemonic, OpKind};
use profiler_common::unwind::{Cfa, Register};

/// Where the copy is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Register(Register),
    /// At this offset from the stack pointer.
    Stack(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spare {
    pub holder: Holder,
    /// The depth that it points at.
    pub depth: i32,
}

/// What an instruction may do with such a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    None,
    /// `register = rsp`
    Copy(Register),
    /// `[rsp + offset] = register`
    Spill(Register, i32),
    /// `rsp = holder + offset`
    Restore(Holder, i32),
}

impl Spare {
    pub fn cfa(self) -> Cfa {
        match self.holder {
            Holder::Register(register) => Cfa::Offset(register, self.depth.into()),
            Holder::Stack(offset) => Cfa::StoredPlus(Register::SP, offset.into(), self.depth.into()),
        }
    }

    /// After the stack has grown by so many bytes.
    pub fn shifted(self, bytes: i32) -> Option<Self> {
        let Holder::Stack(offset) = self.holder else { return Some(self) };
        Some(Self { holder: Holder::Stack(offset.checked_add(bytes)?), ..self })
    }
}

impl Transfer {
    pub fn of(instruction: &Instruction) -> Self {
        use iced_x86::Register::{RBP, RSP};
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        let offset = instruction.memory_displacement32() as i32;
        let has_index = instruction.memory_index() != iced_x86::Register::None;
        let base = Some(instruction.memory_base()).filter(|_| !has_index);
        let whole = |register: iced_x86::Register| numbered(register).filter(|_| register.is_gpr64());
        // A frame pointer has its own rules.
        let spare = |register| whole(register).filter(|_| register != RBP && register != RSP);
        let found = match instruction.mnemonic() {
            Mnemonic::Mov if from == RSP && instruction.op0_kind() == OpKind::Register => {
                whole(to).map(Self::Copy)
            }
            Mnemonic::Mov if to == RSP && base == Some(RSP) => Some(Self::Restore(Holder::Stack(offset), 0)),
            Mnemonic::Mov if to == RSP => spare(from).map(|from| Self::Restore(Holder::Register(from), 0)),
            Mnemonic::Mov if base == Some(RSP) => whole(from).map(|from| Self::Spill(from, offset)),
            Mnemonic::Lea if to == RSP => {
                base.and_then(spare).map(|base| Self::Restore(Holder::Register(base), offset))
            }
            _ => None,
        };
        found.unwrap_or(Self::None)
    }
}

/// A general register or a part of one, by its DWARF number.
pub fn numbered(register: iced_x86::Register) -> Option<Register> {
    /// In the order of the instruction set's own numbers.
    const NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    if !register.is_gpr() {
        return None;
    }
    NUMBERS.get(register.full_register().number()).copied().map(Register)
}
