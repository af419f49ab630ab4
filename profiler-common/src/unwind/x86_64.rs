//! Unwinding on x86-64.

use bytemuck::{Pod, Zeroable};

use super::step::{AFTER_CALL, CLONE_ARGUMENTS_REACH, GUESSED, SAMPLED};
use super::{Cfa, Column, Cursor, Machine, Register, Rule, Saved, Stop, Walker};

/// `struct pt_regs`, whose layout is part of the kernel's ABI.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Registers {
    /// r15 to r12, rbp, rbx, r11 to r8, rax, rcx, rdx, rsi, rdi, and the system call's number.
    pub general: [u64; 16],
    pub ip: u64,
    pub cs: u64,
    pub flags: u64,
    pub sp: u64,
    pub ss: u64,
}

impl Registers {
    const AX: Register = Register(0);
    const CX: Register = Register(2);
    const SI: Register = Register(4);
    const DI: Register = Register(5);

    /// Any register but the stack pointer.
    #[inline(always)]
    pub fn get(&self, register: Register) -> u64 {
        // One hexadecimal digit for each DWARF number, from the low end.
        const PLACES: u64 = 0x0123_6789_f4ed_5bca;
        self.general[(PLACES >> (4 * (register.0 & 15))) as usize & 15]
    }

    /// The system call that the thread is in, if any.
    #[inline(always)]
    fn system_call(&self) -> Option<u64> {
        Some(self.general[15]).filter(|&number| number as i64 >= 0)
    }

    #[inline(always)]
    fn is_newborn(&self) -> bool {
        const CLONE: u64 = 56;
        const CLONE3: u64 = 435;
        let has_own_stack = match self.system_call() {
            Some(CLONE) => self.get(Self::SI) != 0,
            Some(CLONE3) => self.get(Self::DI).wrapping_sub(self.sp) > CLONE_ARGUMENTS_REACH,
            _ => false,
        };
        has_own_stack && self.get(Self::AX) == 0
    }

    #[inline(always)]
    fn is_64_bit(&self) -> bool {
        const USER32_CS: u16 = 0x23;
        self.cs as u16 != USER32_CS
    }
}

impl Machine for Registers {
    const SP: Column = Column(Register::SP.0);
    const FP: Column = Column(Register::FP.0);
    const EXTRA: Column = Column(Register::BX.0);
    const REGISTERS: u8 = 16;
    const HAS_LINK_REGISTER: bool = false;

    #[inline(always)]
    fn ends_with_call(code: u64) -> bool {
        const DIRECT: u8 = 0xe8;
        let ends_with = |length: u32, modrm: u16, ignored: u16| {
            // An indirect call is 0xff and a ModRM byte with 2 in the middle. That byte says what follows.
            let opening = (code >> (64 - 8 * length)) as u16;
            opening & !(ignored << 8) == 0xff | (modrm | 2 << 3) << 8
        };
        // Some of these are in truth longer or shorter, which lets a few other instructions pass.
        ((code >> 24) as u8 == DIRECT)
            | ends_with(2, 0xc0, 7)
            | ends_with(2, 0x00, 7)
            | ends_with(3, 0x04, 0)
            | ends_with(3, 0x40, 7)
            | ends_with(4, 0x44, 0)
            | ends_with(6, 0x05, 0)
            | ends_with(6, 0x80, 7)
            | ends_with(7, 0x04, 0x80)
    }

    #[inline(always)]
    fn place_in_signal_frame(register: Column) -> u64 {
        /// Where the registers begin in `ucontext_t`.
        const START: u64 = 40;
        /// One hexadecimal digit for each DWARF number, from the low end.
        const PLACES: u64 = 0x7654_3210_fa89_becd;
        START + 8 * (PLACES >> (4 * (register.0 & 15)) & 15)
    }

    #[inline(always)]
    fn sampled_frame(&self) -> Cursor {
        // `syscall` leaves its return address in rcx. They differ once a signal handler is set up.
        let after_syscall = self.system_call().is_some() && self.get(Self::CX) == self.ip;
        let state = Cursor::sampled_state(after_syscall, !self.is_64_bit(), self.is_newborn());
        Cursor { ip: self.ip, sp: self.sp, fp: self.get(Register::FP), extra: self.get(Register::BX), state }
    }

    #[inline(always)]
    fn is_in_exec(&self) -> bool {
        const EXECVE: u64 = 59;
        const EXECVEAT: u64 = 322;
        matches!(self.system_call(), Some(EXECVE | EXECVEAT))
    }

    #[inline(always)]
    fn register(&self, number: u8) -> u64 {
        self.get(Register(number))
    }

    #[inline(always)]
    fn follow_rule(
        walker: &mut impl Walker<Machine = Self>,
        cursor: &mut Cursor,
        rule: Rule,
    ) -> Result<(), Stop> {
        let form = rule.cfa().ok_or(Stop::UnsupportedRule)?;
        let (register, offset) = form.register_and_offset();
        let value = match register {
            Register::SP => cursor.sp,
            Register::FP => cursor.fp,
            Register::BX => cursor.extra,
            _ if cursor.state & SAMPLED != 0 => walker.registers().get(register),
            _ => return Err(Stop::UnsupportedRule),
        };
        let place = value.wrapping_add_signed(offset);
        let cfa = match form {
            Cfa::Offset(..) => place,
            Cfa::Stored(..) => walker.word(place)?,
            Cfa::StoredPlus(.., size) => walker.word(place)?.wrapping_add_signed(size),
            Cfa::ReturnIn(..) => cursor.sp.wrapping_add_signed(offset),
        };
        let ip = match form {
            Cfa::ReturnIn(..) => value,
            _ if cfa == cursor.sp => return Err(Stop::UnreadableStack),
            _ => walker.word(cfa.wrapping_sub(8))?,
        };
        if ip == 0 {
            return Err(cursor.stop_at_zero());
        }
        let fp = restore(walker, rule.fp(), cursor.fp, cfa, cursor.fp);
        let bx = restore(walker, rule.bx(), cursor.extra, cfa, cursor.fp);
        *cursor = Cursor { ip, sp: cfa, fp, extra: bx, state: AFTER_CALL | cursor.state & GUESSED };
        Ok(())
    }

    #[inline(always)]
    fn leave_signal_frame(walker: &mut impl Walker<Machine = Self>, cursor: &mut Cursor) -> Result<(), Stop> {
        let place = |register| cursor.sp.wrapping_add(Self::place_in_signal_frame(register));
        let (sp, fp, bx) = (place(Self::SP), place(Self::FP), place(Self::EXTRA));
        // The instruction pointer follows the stack pointer there.
        *cursor = Cursor::interrupted(walker, [sp.wrapping_add(8), sp, fp, bx])?;
        Ok(())
    }
}

/// A lost register matters only if a caller's rule needs it, and reading at 0 then fails.
#[inline(always)]
fn restore(walker: &mut impl Walker, saved: Saved, unchanged: u64, cfa: u64, fp: u64) -> u64 {
    let place = match saved {
        Saved::Unchanged => return unchanged,
        Saved::AtCfa(offset) => cfa.wrapping_add_signed(offset),
        Saved::AtFp(offset) => fp.wrapping_add_signed(offset),
        Saved::Lost => return 0,
    };
    walker.word(place).unwrap_or(0)
}

#[cfg(test)]
mod tests;
