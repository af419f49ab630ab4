//! Unwinding a waiting thread from its process's memory.

use profiler_code::unwind::{StackCopy, UserStack};
use profiler_common::address::Address;
use profiler_common::record::{MAX_STACK_PAGES, STACK_PAGE_BYTES, StackSpan};
use profiler_common::runtime::{Memory, Thread};
use profiler_common::unwind::{Machine, Registers, Site, Stop};

use super::Locator;

/// Nothing says where a stack ends, and a read beyond its end is slow. So more pages are read only if they are needed.
const PAGES_TO_TRY: [usize; 4] = [1, 2, 8, MAX_STACK_PAGES];

impl Locator<'_> {
    /// The thread may wake meanwhile, so the caller must check afterwards that it has not.
    pub fn unwind_sleeper(&mut self, registers: Registers, thread: &Thread) -> UserStack {
        let mut stack = UserStack::native(Vec::new(), Stop::Entry);
        for pages in PAGES_TO_TRY {
            let copy = copy_stack(&self.sampled.memory, registers, pages);
            stack = UserStack::native(Vec::new(), Stop::Entry);
            copy.unwind(self, &mut stack);
            let has_all_pages = copy.bytes.len() < pages * STACK_PAGE_BYTES;
            if has_all_pages && stack.stop == Stop::CopyEnded {
                stack.stop = Stop::UnreadableStack;
            }
            if has_all_pages || !stack.stop.truncates() {
                break;
            }
        }
        if stack.stop.truncates()
            && let Some(copy) = copy_both_ends(&self.sampled.memory, registers, thread)
        {
            let mut longer = UserStack::native(Vec::new(), Stop::Entry);
            copy.unwind(self, &mut longer);
            if longer.sites.len() > stack.sites.len() {
                stack = longer;
            }
        }
        for (address, site) in std::mem::take(&mut self.runtime_places) {
            self.list_frames(address, site, thread, &mut stack);
        }
        stack
    }

    /// Adds the frames of the interpreter whose binary has this site.
    fn list_frames(&mut self, address: Address, site: Site, thread: &Thread, stack: &mut UserStack) {
        let Some((binary, _)) = site.binary() else { return };
        self.attach(site.runtime(), Some((address, site)));
        if !self.binaries.list_frames(binary, self.sampled, thread, &mut stack.runtime_frames) {
            stack.cut_runtimes |= site.runtime().bit();
        }
    }
}

/// Up to the first page that cannot be read.
fn copy_stack(memory: &impl Memory, registers: Registers, pages: usize) -> StackCopy {
    let cursor = registers.sampled_frame();
    let span = StackSpan::contiguous(cursor.sp - cursor.sp % STACK_PAGE_BYTES as u64);
    let mut bytes = vec![0; pages * STACK_PAGE_BYTES];
    let read = |(page, into): (u64, &mut [u8])| memory.read(span.source(page), into);
    let readable =
        (0..).zip(bytes.chunks_mut(STACK_PAGE_BYTES)).map(read).take_while(|&is_read| is_read).count();
    bytes.truncate(readable * STACK_PAGE_BYTES);
    StackCopy { registers: registers.into(), cursor, span, readable_pages: u64::MAX, bytes }
}

/// For a stack with a huge frame in its middle, such as the megabyte that each of Ruby's threads keeps there. The C library
/// puts the thread pointer just beyond the root of a stack that it has made. `None` if it lies elsewhere.
fn copy_both_ends(memory: &impl Memory, registers: Registers, thread: &Thread) -> Option<StackCopy> {
    let cursor = registers.sampled_frame();
    if !cursor.is_near(thread.pointer) {
        return None;
    }
    let span = StackSpan::new(cursor.sp, thread.pointer);
    let (mut bytes, mut readable_pages) = (vec![0; span.pages as usize * STACK_PAGE_BYTES], 0);
    for (page, into) in (0..).zip(bytes.chunks_mut(STACK_PAGE_BYTES)) {
        readable_pages |= u64::from(memory.read(span.source(page), into)) << page;
    }
    Some(StackCopy { registers: registers.into(), cursor, span, readable_pages, bytes })
}
