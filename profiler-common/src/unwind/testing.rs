//! A made-up thread, for the tests of each processor.

use std::vec::Vec;

use super::*;

pub const STACK: u64 = 0x7000;
pub const LEAF: u64 = 0x110;
pub const CALLER: u64 = 0x220;
pub const START: u64 = 0x330;

/// Code lies below 0x1000, one function to each 0x100 bytes. A call comes before each multiple of 0x10.
struct Thread<M> {
    registers: M,
    stack: Vec<u64>,
    rules: Vec<Rule>,
    columns: Vec<(u64, Column, Rule)>,
    frames: Vec<u64>,
    stack_pointers: Vec<u32>,
}

impl<M: Machine> Walker for Thread<M> {
    type Machine = M;

    fn registers(&self) -> &M {
        &self.registers
    }

    fn word(&mut self, at: u64) -> Result<u64, Stop> {
        self.stack.get((at.wrapping_sub(STACK) / 8) as usize).copied().ok_or(Stop::UnreadableStack)
    }

    fn site(&mut self, address: u64) -> Result<Site, Stop> {
        (0x100..0x1000).contains(&address).then_some(Site(address)).ok_or(Stop::NotCode)
    }

    fn rule(&mut self, site: Site) -> Result<Rule, Stop> {
        Ok(self.rules.get(site.0 as usize / 0x100 - 1).copied().unwrap_or(Rule::ENTRY))
    }

    fn push(&mut self, site: Site) -> Result<(), Stop> {
        self.frames.push(site.0);
        Ok(())
    }

    fn column(&mut self, site: Site, column: Column) -> Result<Rule, Stop> {
        let found = self.columns.iter().find(|it| (it.0 / 0x100, it.1) == (site.0 / 0x100, column));
        Ok(found.map_or(Rule::NONE, |it| it.2))
    }

    fn callee(&mut self, level: usize) -> Option<(Site, u32)> {
        let index = self.frames.len().checked_sub(level + 1)?;
        Some((Site(self.frames[index]), self.stack_pointers[index]))
    }

    fn code_before(&mut self, address: u64) -> Result<u64, Stop> {
        /// It ends with a call on both processors.
        const CALL: u64 = 0x9400_0000_e800_0000;
        self.site(address).map(|_| if address.is_multiple_of(0x10) { CALL } else { 0 })
    }

    fn guess_rule(&mut self, _: Site, cursor: &Cursor) -> Result<Rule, Stop> {
        Ok(if guess::owns_frame_record(self, cursor) { Rule::OWN_RECORD } else { Rule::NONE })
    }

    fn follow_columns(&mut self, site: Site, cursor: &mut Cursor) -> Result<(), Stop> {
        follow_columns(self, site, cursor)
    }

    crate::direct_steps!();
}

pub fn unwind(registers: impl Machine, rules: impl Into<Vec<Rule>>, stack: &[u64]) -> (Vec<u64>, Stop) {
    unwind_with_columns(registers, rules, &[], stack)
}

/// Each of the columns' rules comes after an address in its function.
pub fn unwind_with_columns(
    registers: impl Machine,
    rules: impl Into<Vec<Rule>>,
    columns: &[(u64, Column, Rule)],
    stack: &[u64],
) -> (Vec<u64>, Stop) {
    let (stack, rules, columns) = (stack.into(), rules.into(), columns.into());
    let mut thread =
        Thread { registers, stack, rules, columns, frames: Vec::new(), stack_pointers: Vec::new() };
    let mut cursor = registers.sampled_frame();
    loop {
        thread.stack_pointers.push(cursor.sp as u32);
        if let Err(stop) = unwind_frame(&mut thread, &mut cursor) {
            return (thread.frames, stop);
        }
    }
}

/// The word at a distance from a register or the CFA.
pub fn word_at(base: Column, offset: i64) -> Rule {
    Expression::new(base, offset).load().unwrap().rule()
}

pub fn whole() -> (Vec<u64>, Stop) {
    ([LEAF, CALLER - 1, START - 1].into(), Stop::Entry)
}
