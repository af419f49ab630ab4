//! Finishing a stack that is larger than perf's copy of it, from its process's memory.
//!
//! The thread has run on since the sample, so its memory is no proof. But the outer frames of a deep stack seldom change.
//! They count if a reading from before the sample and one from after it both hold the copy's last bytes, and both lead
//! from there through the same callers to the thread's entry.

use profiler_code::unwind::{StackCopy, UserStack};
use profiler_common::record::{ImageKey, MAX_STACK_PAGES, STACK_PAGE_BYTES};
use profiler_common::unwind::Stop;
use profiler_support::cache::Cache;
use profiler_support::clock;

use super::Locator;
use super::sleeper::read_stack;

/// This much of the copy's end must be the same in the process. It is enough for several frames.
const OVERLAP_BYTES: usize = 1024;
const MAX_CACHED_BYTES: usize = 16 << 20;

/// The last two readings of each thread's stack, the earlier one first.
pub struct StackReadings(Cache<(ImageKey, u32), [Reading; 2]>);

#[derive(Clone, Default)]
struct Reading {
    time_ns: u64,
    address: u64,
    bytes: Vec<u8>,
}

impl Default for StackReadings {
    fn default() -> Self {
        Self(Cache::weighted(MAX_CACHED_BYTES, |_, [one, other]| 256 + one.bytes.len() + other.bytes.len()))
    }
}

impl StackReadings {
    /// The copy with the rest of its stack, as that was before the sample and after it. Samples come in the order of
    /// time, so one reading serves all of a thread's samples that are waiting.
    fn complete(
        &mut self,
        thread: (ImageKey, u32),
        copy: &StackCopy,
        time_ns: u64,
        read: impl FnOnce() -> Reading,
    ) -> Option<[StackCopy; 2]> {
        let [before, after] = match self.0.get(&thread) {
            Some([_, latest]) if latest.time_ns > time_ns => self.0.peek(&thread)?,
            known => {
                let before = known.map(|[_, latest]| latest.clone()).unwrap_or_default();
                self.0.insert(thread, [before, read()])
            }
        };
        Some([before.appended_to(copy)?, after.appended_to(copy)?])
    }
}

impl Reading {
    fn appended_to(&self, copy: &StackCopy) -> Option<StackCopy> {
        let overlap = &copy.bytes[copy.bytes.len().saturating_sub(OVERLAP_BYTES)..];
        let overlap_address = copy.cursor.sp.checked_add((copy.bytes.len() - overlap.len()) as u64)?;
        let from_overlap = self.bytes.get(overlap_address.checked_sub(self.address)? as usize..)?;
        let mut bytes = [&copy.bytes, from_overlap.strip_prefix(overlap)?].concat();
        bytes.truncate(MAX_STACK_PAGES * STACK_PAGE_BYTES);
        Some(StackCopy { bytes, ..*copy })
    }
}

impl Locator<'_> {
    /// Leaves the stack as it is unless it becomes whole.
    pub fn finish_large_stack(
        &mut self,
        copy: &StackCopy,
        readings: &mut StackReadings,
        stack: &mut UserStack,
    ) {
        // Go moves its stacks, and a cut there is mostly at a switch to another one.
        let is_go = stack.sites.last().is_some_and(|&site| self.binaries.is_go(site));
        if stack.stop != Stop::CopyEnded || copy.bytes.is_empty() || is_go {
            return;
        }
        let read = || {
            let time_ns = clock::monotonic_ns();
            let (address, bytes) = read_stack(&self.sampled.memory, copy.cursor.sp, MAX_STACK_PAGES);
            Reading { time_ns, address, bytes }
        };
        let Some(copies) = readings.complete((self.view.image, self.view.tid), copy, self.time_ns, read)
        else {
            return;
        };
        let [before, after] = copies.map(|copy| {
            let mut stack = UserStack::native(Vec::new(), Stop::Entry);
            copy.unwind(self, &mut stack);
            stack
        });
        if [before.stop, after.stop] == [Stop::Entry; 2]
            && (&before.sites, &before.runtime_frames) == (&after.sites, &after.runtime_frames)
        {
            *stack = after;
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use profiler_common::unwind::x86_64::Registers;

    use super::*;

    #[test]
    fn the_rest_counts_only_between_two_readings_that_hold_the_copys_end() {
        let copy =
            StackCopy::at_sampled_frame(Registers { sp: 0x1002, ..Registers::zeroed() }, b"leaf".into());
        let mut readings = StackReadings::default();
        let mut complete = |sampled_ns, time_ns, bytes: &[u8]| {
            let read = || Reading { time_ns, address: 0x1000, bytes: bytes.into() };
            let copies = readings.complete((ImageKey(1), 1), &copy, sampled_ns, read)?;
            Some(copies.map(|copy| String::from_utf8(copy.bytes).unwrap()).join(" "))
        };
        assert_eq!(complete(10, 15, b"..leaf,a"), None, "nothing was read before it");
        assert_eq!(complete(20, 35, b"..leaf,b").as_deref(), Some("leaf,a leaf,b"));
        assert_eq!(complete(30, 36, b"not read").as_deref(), Some("leaf,a leaf,b"));
        assert_eq!(complete(40, 45, b"..next,b"), None, "the thread has moved on");
        assert_eq!(complete(50, 55, b"..leaf,b"), None, "it was elsewhere before");
    }
}
