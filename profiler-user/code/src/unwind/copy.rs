//! Unwinding a copy of a stack, which a BPF program or perf has made.

use profiler_common::address::Address;
use profiler_common::record::{STACK_PAGE_BYTES, StackSpan};
use profiler_common::runtime::{MAX_RUNTIME_FRAMES, Memory, RuntimeFrame, SampledThread, Unwound};
use profiler_common::unwind::guess::{CodeBlock, guess_key, owns_frame_record};
use profiler_common::unwind::{
    Cfa, Column, Cursor, MAX_USER_FRAMES, Machine, Register, Rule, Saved, Site, Stop, Walker, arm64,
    follow_columns, unwind_frame, x86_64,
};

use super::code::CodeReader;
use super::guess;

/// A thread's user frames, as far as they have been unwound. Each list is leaf first.
#[derive(Debug)]
pub struct UserStack {
    pub sites: Vec<Site>,
    /// The low half of each site's stack pointer. It may be empty if there are no runtime frames.
    pub stack_pointers: Vec<u32>,
    pub runtime_frames: Vec<RuntimeFrame>,
    /// The set of the runtimes that had more frames than these.
    pub cut_runtimes: u16,
    pub stop: Stop,
}

impl UserStack {
    pub fn native(sites: Vec<Site>, stop: Stop) -> Self {
        Self { sites, stack_pointers: Vec::new(), runtime_frames: Vec::new(), cut_runtimes: 0, stop }
    }
}

/// A `perf.data` file may come from another processor than ours.
#[derive(Clone, Copy)]
pub enum UserRegisters {
    X86_64(x86_64::Registers),
    Arm64(arm64::Registers),
}

impl From<x86_64::Registers> for UserRegisters {
    fn from(registers: x86_64::Registers) -> Self {
        Self::X86_64(registers)
    }
}

impl From<arm64::Registers> for UserRegisters {
    fn from(registers: arm64::Registers) -> Self {
        Self::Arm64(registers)
    }
}

/// It is unwound and discarded, and never written out, since it holds the program's data.
pub struct StackCopy {
    pub registers: UserRegisters,
    /// The first frame that has yet to be unwound.
    pub cursor: Cursor,
    pub span: StackSpan,
    /// One bit for each page of the copy.
    pub readable_pages: u64,
    pub bytes: Vec<u8>,
}

/// A process's code as it was at a sample.
pub trait AddressSpace {
    fn site(&mut self, address: Address) -> Result<Site, Stop>;
    fn rule(&mut self, site: Site) -> Rule;
    /// [`Rule::NONE`] says that the column's register is unchanged.
    fn column(&mut self, site: Site, column: Column) -> Rule;
    /// Fills all of `into` from executable memory, or fails.
    fn read_code(&mut self, address: Address, into: &mut [u8]) -> Result<(), Stop>;
    /// Passes on what was found for code that no table covers, so that the kernel need not copy that stack again.
    fn remember_guess(&mut self, key: u64, rule: Rule);
    /// Asks the site's runtime about a frame in its code.
    fn unwind_in_runtime(
        &mut self,
        thread: &dyn SampledThread,
        site: Site,
        cursor: &Cursor,
    ) -> Option<Unwound>;
}

impl StackCopy {
    /// For bytes that begin at the sampled stack pointer, as perf copies them.
    pub fn at_sampled_frame(registers: impl Machine + Into<UserRegisters>, bytes: Vec<u8>) -> Self {
        let cursor = registers.sampled_frame();
        let span = StackSpan::contiguous(cursor.sp);
        Self { registers: registers.into(), cursor, span, readable_pages: u64::MAX, bytes }
    }

    /// Appends the remaining frames to `stack`, and sets its stop.
    pub fn unwind(&self, space: &mut dyn AddressSpace, stack: &mut UserStack) {
        stack.stack_pointers.resize(stack.sites.len(), 0);
        stack.stop = match self.registers {
            UserRegisters::X86_64(registers) => self.walk(registers, space, stack),
            UserRegisters::Arm64(registers) => self.walk(registers, space, stack),
        };
    }

    fn walk(&self, registers: impl Machine, space: &mut dyn AddressSpace, stack: &mut UserStack) -> Stop {
        let mut walker = CopyWalker { copy: self, registers, space, stack, rule: Rule::NONE };
        let mut cursor = self.cursor;
        loop {
            walker.stack.stack_pointers.push(cursor.sp as u32);
            if let Err(stop) = unwind_frame(&mut walker, &mut cursor) {
                return stop;
            }
        }
    }

    fn bytes_at(&self, at: u64, length: usize) -> Result<&[u8], Stop> {
        let offset = self.span.offset_of(at).ok_or(Stop::CopyEnded)? as usize;
        let bytes = self.bytes.get(offset..).and_then(|rest| rest.get(..length)).ok_or(Stop::CopyEnded)?;
        let mut pages = offset / STACK_PAGE_BYTES..(offset + length).div_ceil(STACK_PAGE_BYTES);
        if pages.all(|page| self.readable_pages >> page & 1 != 0) {
            Ok(bytes)
        } else {
            Err(Stop::UnreadableStack)
        }
    }
}

impl Memory for StackCopy {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        self.bytes_at(at, into.len()).map(|bytes| into.copy_from_slice(bytes)).is_ok()
    }
}

impl SampledThread for StackCopy {
    fn register(&self, number: u8) -> u64 {
        match &self.registers {
            UserRegisters::X86_64(registers) => registers.register(number),
            UserRegisters::Arm64(registers) => registers.register(number),
        }
    }

    fn plain_address(&self, return_address: u64) -> u64 {
        match &self.registers {
            UserRegisters::X86_64(registers) => registers.plain_address(return_address),
            UserRegisters::Arm64(registers) => registers.plain_address(return_address),
        }
    }
}

struct CopyWalker<'a, M> {
    copy: &'a StackCopy,
    registers: M,
    space: &'a mut dyn AddressSpace,
    stack: &'a mut UserStack,
    /// The rule of the frame that is being unwound.
    rule: Rule,
}

impl<M: Machine> CopyWalker<'_, M> {
    fn rule_from_code(&mut self, cursor: &Cursor) -> Option<Rule> {
        let mut read_code = |address, into: &mut [u8]| self.space.read_code(Address(address), into).is_ok();
        let code = &mut CodeReader::new(&mut read_code);
        let read = match self.copy.registers {
            UserRegisters::X86_64(_) => guess::read_x86_64(code, cursor),
            UserRegisters::Arm64(_) => guess::read_arm64(code, cursor),
        };
        guess::checked(self, cursor, &read)
    }

    /// perf's copy starts at the stack pointer, but in an epilogue the leaf's rule still points to where a register
    /// was before it was popped.
    fn popped(&self, at: u64) -> Option<u64> {
        let sampled = self.registers.sampled_frame();
        if self.stack.sites.len() != 1 || at >= sampled.sp {
            return None;
        }
        let Cfa::Offset(Register::SP, offset) = self.rule.cfa()? else { return None };
        let from_cfa = at.wrapping_sub(sampled.sp.wrapping_add_signed(offset)) as i64;
        let saved = [(self.rule.fp(), sampled.fp), (self.rule.bx(), sampled.extra)];
        saved.into_iter().find(|(saved, _)| *saved == Saved::AtCfa(from_cfa)).map(|(_, value)| value)
    }
}

impl<M: Machine> Walker for CopyWalker<'_, M> {
    type Machine = M;

    fn registers(&self) -> &M {
        &self.registers
    }

    fn word(&mut self, at: u64) -> Result<u64, Stop> {
        match self.copy.bytes_at(at, 8) {
            Ok(bytes) => Ok(bytemuck::pod_read_unaligned(bytes)),
            Err(stop) => self.popped(at).ok_or(stop),
        }
    }

    fn site(&mut self, address: u64) -> Result<Site, Stop> {
        self.space.site(Address(address))
    }

    fn rule(&mut self, site: Site) -> Result<Rule, Stop> {
        self.rule = self.space.rule(site);
        Ok(self.rule)
    }

    fn push(&mut self, site: Site) -> Result<(), Stop> {
        if self.stack.sites.len() >= MAX_USER_FRAMES {
            return Err(Stop::TooDeep);
        }
        self.stack.sites.push(site);
        Ok(())
    }

    fn column(&mut self, site: Site, column: Column) -> Result<Rule, Stop> {
        Ok(self.space.column(site, column))
    }

    fn callee(&mut self, level: usize) -> Option<(Site, u32)> {
        let index = self.stack.sites.len().checked_sub(level + 1)?;
        Some((self.stack.sites[index], self.stack.stack_pointers[index]))
    }

    fn code_before(&mut self, address: u64) -> Result<u64, Stop> {
        let mut code = [0; 8];
        self.space.read_code(Address(address.wrapping_sub(8)), &mut code)?;
        Ok(u64::from_le_bytes(code))
    }

    fn follow_columns(&mut self, site: Site, cursor: &mut Cursor) -> Result<(), Stop> {
        // Asking gives the kernel each table. It needs them all, also where this copy ends at the first.
        for column in [Column::CFA, Column::RETURN_ADDRESS, M::SP, M::FP, M::EXTRA] {
            self.space.column(site, column);
        }
        follow_columns(self, site, cursor)
    }

    fn guess_rule(&mut self, site: Site, cursor: &Cursor) -> Result<Rule, Stop> {
        let mut read_code = |address, into: &mut [u8]| self.space.read_code(Address(address), into).is_ok();
        let key = guess_key(site, |address| {
            let mut block = CodeBlock::default();
            read_code(address, bytemuck::bytes_of_mut(&mut block)).then_some(block)
        });
        let rule = if owns_frame_record(self, cursor) {
            Some(Rule::OWN_RECORD)
        } else {
            self.rule_from_code(cursor)
        };
        // A short copy says nothing about the code, so the kernel is not told.
        let Some(rule) = rule else { return self.push(site).and(Err(Stop::CopyEnded)) };
        self.rule = rule;
        self.space.remember_guess(key, self.rule);
        Ok(self.rule)
    }

    fn unwind_in_runtime(&mut self, site: Site, cursor: &mut Cursor) -> Option<Result<(), Stop>> {
        let unwound = self.space.unwind_in_runtime(self.copy, site, cursor)?;
        if self.stack.runtime_frames.len() >= MAX_RUNTIME_FRAMES {
            return Some(Err(Stop::TooDeep));
        }
        let index = self.stack.sites.len();
        let pushed = self.push(site);
        let frames = &mut self.stack.runtime_frames;
        let push = |frame| {
            frames.push(frame);
            Some(())
        };
        Some(pushed.and_then(|()| unwound.apply(index, cursor, push)))
    }

    profiler_common::direct_steps!();
}
