//! What an instruction does to the flow of control, the stack pointer, x29 and x30.

pub const FP: u8 = 29;
pub const LINK: u8 = 30;
pub const SP: u8 = 31;

pub const SYSTEM_CALL: u32 = 0xd400_0001;

/// `mov x8, number`
pub const fn system_call_number(number: u32) -> u32 {
    0xd280_0008 | number << 5
}

/// A target is a distance in instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Other,
    /// `nop`, or zeros.
    Filler,
    Trap,
    Call(Option<i64>),
    Return,
    Jump(i64),
    Branch(i64),
    JumpThrough(u8),
    /// `to = from + amount`, where either may be the stack pointer.
    Add {
        to: u8,
        from: u8,
        amount: i64,
    },
    /// `sp += sign * register`
    AddRegisterToSp {
        register: u8,
        sign: i64,
    },
    /// Sets 16 bits of a register, and unless it keeps the rest, clears that.
    Constant {
        to: u8,
        bits: u16,
        shift: u8,
        keeps_rest: bool,
    },
    /// Any other write to a register, or to the stack pointer.
    Write(u8),
    Memory(Access),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub is_load: bool,
    /// The 64-bit general registers among those that it moves, in the order of their addresses.
    pub registers: [Option<u8>; 2],
    pub base: u8,
    /// From the base as it was before.
    pub offset: i64,
    /// What is then added to the base.
    pub step: i64,
}

pub fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

/// The low bits of a word, as a signed number.
pub fn signed(word: u32, bits: u32) -> i64 {
    i64::from((word << (32 - bits)).cast_signed() >> (32 - bits))
}

/// What the instruction at `address` loads, if it is an `adrp`.
pub fn page(word: u32, address: u64) -> Option<u64> {
    let pages = signed(word >> 5, 19) << 2 | i64::from(word >> 29 & 3);
    (word & 0x9f00_0000 == 0x9000_0000).then(|| (address & !0xfff).wrapping_add_signed(pages << 12))
}

pub fn decode(word: u32) -> Instruction {
    match word >> 25 & 15 {
        _ if word == 0 || word == 0xd503_201f => Instruction::Filler,
        0 if word >> 16 == 0 => Instruction::Trap,
        // SVE's `addvl` and `addpl`, whose amounts depend on the processor.
        2 if word & 0xffa0_f800 == 0x0420_5000 => Instruction::Write(register(word)),
        8 | 9 => with_immediate(word),
        10 | 11 => control(word),
        5 | 13 => with_registers(word),
        4 | 6 | 12 | 14 => memory(word).map_or(Instruction::Other, Instruction::Memory),
        _ => Instruction::Other,
    }
}

fn register(bits: u32) -> u8 {
    bits as u8 & 31
}

/// Where 31 means the zero register.
fn write_unless_zero(word: u32) -> Instruction {
    if register(word) == SP { Instruction::Other } else { Instruction::Write(register(word)) }
}

fn with_immediate(word: u32) -> Instruction {
    let (to, is_wide, operation) = (register(word), word >> 31 != 0, word >> 29 & 3);
    match word >> 23 & 7 {
        2 if is_wide && operation & 1 == 0 => {
            let amount = i64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
            let amount = if operation == 0 { amount } else { -amount };
            Instruction::Add { to, from: register(word >> 5), amount }
        }
        4 if operation != 3 => Instruction::Write(to),
        5 if operation >= 2 && to != SP => {
            let shift = 16 * (word >> 21 & 3) as u8;
            Instruction::Constant { to, bits: (word >> 5) as u16, shift, keeps_rest: operation == 3 }
        }
        _ => write_unless_zero(word),
    }
}

fn with_registers(word: u32) -> Instruction {
    let sign = if word >> 30 & 1 == 0 { 1 } else { -1 };
    match word {
        _ if word & 0xbfe0_ffff == 0x8b20_63ff => {
            Instruction::AddRegisterToSp { register: register(word >> 16), sign }
        }
        // Only an addition of an extended register can write the stack pointer.
        _ if word & 0x3fe0_0000 == 0x0b20_0000 => Instruction::Write(register(word)),
        _ => write_unless_zero(word),
    }
}

fn control(word: u32) -> Instruction {
    match word {
        _ if word >> 26 == 0x05 => Instruction::Jump(signed(word, 26)),
        _ if word >> 26 == 0x25 => Instruction::Call(Some(signed(word, 26))),
        _ if word >> 24 == 0x54 || word >> 25 & 63 == 0x1a => Instruction::Branch(signed(word >> 5, 19)),
        _ if word >> 25 & 63 == 0x1b => Instruction::Branch(signed(word >> 5, 14)),
        // `brk` and `hlt`
        _ if matches!(word >> 21, 0x6a1 | 0x6a2) => Instruction::Trap,
        _ if word >> 25 != 0x6b => Instruction::Other,
        _ => match word >> 21 & 7 {
            1 => Instruction::Call(None),
            // With a signature check, it names no register.
            2 if word >> 11 & 1 != 0 || register(word >> 5) == LINK => Instruction::Return,
            _ => Instruction::JumpThrough(register(word >> 5)),
        },
    }
}

/// Only the forms with a constant offset.
fn memory(word: u32) -> Option<Access> {
    let (size, is_vector, base) = (word >> 30, word >> 26 & 1 != 0, register(word >> 5));
    let (registers, offset, indexing) = match word >> 27 & 7 {
        5 => {
            let scale = if is_vector { 2 + size } else { 2 + size / 2 };
            let registers =
                [word, word >> 10].map(|bits| (!is_vector && size == 2).then_some(register(bits)));
            (registers, signed(word >> 15, 7) << scale, word >> 23 & 3)
        }
        7 => {
            let registers =
                [(!is_vector && size == 3 && word >> 23 & 1 == 0).then_some(register(word)), None];
            match (word >> 24 & 1, word >> 21 & 1) {
                (1, _) => (registers, i64::from(word >> 10 & 0xfff) << size, 0),
                (_, 0) => (registers, signed(word >> 12, 9), word >> 10 & 3),
                _ => return None,
            }
        }
        _ => return None,
    };
    let (offset, step) = match indexing {
        1 => (0, offset),
        3 => (offset, offset),
        _ => (offset, 0),
    };
    Some(Access { is_load: word >> 22 & 1 != 0, registers, base, offset, step })
}
