//! Finishing a stack from the copy that the kernel made.

use profiler_common::record::{Handover, STACK_PAGE_BYTES};
use profiler_common::unwind::{MAX_USER_FRAMES, Registers, Rule, Site, Stop, Walker, unwind_frame};

/// Unwound and discarded, never written out: it holds the program's data.
pub struct StackCopy {
    pub handover: Handover,
    pub pages: Vec<u8>,
}

/// A process's code as it was at the tick.
pub trait AddressSpace {
    fn site(&mut self, address: u64) -> Result<Site, Stop>;
    fn rule(&mut self, site: Site) -> Result<Rule, Stop>;
}

impl StackCopy {
    /// Appends the remaining frames to those that the kernel found, and tells `note` each one's stack pointer.
    pub fn unwind(
        &self,
        space: &mut impl AddressSpace,
        frames: &mut Vec<Site>,
        mut note: impl FnMut(u64),
    ) -> Stop {
        let mut cursor = self.handover.cursor;
        let mut walker = CopyWalker { copy: self, space, frames };
        loop {
            note(cursor.sp);
            if let Err(stop) = unwind_frame(&mut walker, &mut cursor) {
                return stop;
            }
        }
    }
}

struct CopyWalker<'a, S> {
    copy: &'a StackCopy,
    space: &'a mut S,
    frames: &'a mut Vec<Site>,
}

impl<S: AddressSpace> Walker for CopyWalker<'_, S> {
    type Machine = Registers;

    fn registers(&self) -> &Registers {
        &self.copy.handover.registers
    }

    fn word(&mut self, at: u64) -> Result<u64, Stop> {
        let StackCopy { handover, pages } = self.copy;
        let offset = handover.stack.place(at).ok_or(Stop::CopyEnded)? as usize;
        let word = pages.get(offset..).and_then(<[u8]>::first_chunk).ok_or(Stop::CopyEnded)?;
        let readable = |offset| handover.readable_pages >> (offset / STACK_PAGE_BYTES) & 1 != 0;
        (readable(offset) && readable(offset + 7))
            .then(|| u64::from_le_bytes(*word))
            .ok_or(Stop::UnreadableStack)
    }

    fn site(&mut self, address: u64) -> Result<Site, Stop> {
        self.space.site(address)
    }

    fn rule(&mut self, site: Site) -> Result<Rule, Stop> {
        self.space.rule(site)
    }

    fn push(&mut self, site: Site) -> Result<(), Stop> {
        if self.frames.len() >= MAX_USER_FRAMES {
            return Err(Stop::TooDeep);
        }
        self.frames.push(site);
        Ok(())
    }
}
