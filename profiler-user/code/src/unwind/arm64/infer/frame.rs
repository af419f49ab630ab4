//! What is known of a function's frame before an instruction, and how an instruction changes it.

use profiler_common::unwind::{Rule, arm64};

use crate::unwind::arm64::decode::{Access, FP, Instruction, LINK, SP};

/// Each number is a distance below the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// `None` after `alloca`.
    pub sp: Option<i64>,
    /// While x29 points at the frame's record.
    pub fp: Option<i64>,
    saved_fp: Option<i64>,
    pub saved_link: Option<i64>,
}

impl Frame {
    pub const EMPTY: Self = Self { sp: Some(0), fp: None, saved_fp: None, saved_link: None };

    pub fn rule(self) -> Option<Rule> {
        let size = self.fp.or(self.sp)?;
        let [fp, link] = [self.saved_fp, self.saved_link].map(|saved| saved.map(|depth| size - depth));
        Some(arm64::Frame { is_from_fp: self.fp.is_some(), size, fp, link }.rule())
    }

    /// Whether two paths may meet with these.
    pub fn agrees_with(self, other: Self) -> bool {
        self == other || self.fp.is_some() && self == Self { sp: self.sp, ..other }
    }

    /// `None` if no correct program does this with such a frame.
    pub fn after(mut self, instruction: Instruction) -> Option<Self> {
        match instruction {
            Instruction::Call(_) => drop(self.saved_link?),
            Instruction::Return if self.sp != Some(0) || self.saved_link.is_some() => return None,
            Instruction::Add { to: SP, from, amount } => {
                self.sp = self.depth(from).map(|depth| depth - amount)
            }
            Instruction::AddRegisterToSp { .. } | Instruction::Write(SP) => self.sp = None,
            Instruction::Add { to: FP, from: SP, amount } => {
                let has_record =
                    |&depth: &i64| (self.saved_fp, self.saved_link) == (Some(depth), Some(depth - 8));
                self.saved_fp?;
                self.fp = self.sp.map(|depth| depth - amount).filter(has_record);
            }
            Instruction::Add { to, .. } | Instruction::Write(to) | Instruction::Constant { to, .. } => {
                self.overwrite(to)?;
            }
            Instruction::Memory(access) => self.access(access)?,
            _ => {}
        }
        let is_lost = self.sp.is_none() && self.fp.is_none();
        (!is_lost && self.sp.is_none_or(|depth| depth >= 0)).then_some(self)
    }

    fn depth(self, register: u8) -> Option<i64> {
        match register {
            SP => self.sp,
            FP => self.fp,
            _ => None,
        }
    }

    fn saved(&mut self, register: u8) -> Option<&mut Option<i64>> {
        match register {
            FP => Some(&mut self.saved_fp),
            LINK => Some(&mut self.saved_link),
            _ => None,
        }
    }

    fn overwrite(&mut self, register: u8) -> Option<()> {
        self.fp = self.fp.filter(|_| register != FP);
        self.saved(register).is_none_or(|saved| saved.is_some()).then_some(())
    }

    fn access(&mut self, Access { is_load, registers, base, offset, step }: Access) -> Option<()> {
        let first = self.depth(base).map(|depth| depth - offset);
        for (register, depth) in registers.into_iter().zip([first, first.map(|depth| depth - 8)]) {
            let Some(register) = register else { continue };
            if is_load {
                self.overwrite(register)?;
            }
            match self.saved(register) {
                Some(saved) if is_load && *saved == depth => *saved = None,
                Some(saved @ None) if !is_load => *saved = depth.filter(|&depth| depth > 0),
                _ => {}
            }
        }
        match base {
            SP => self.sp = self.sp.map(|depth| depth - step),
            _ if step != 0 => self.overwrite(base)?,
            _ => {}
        }
        Some(())
    }
}
