//! What the BPF programs tell user space through the ring buffer and the table of counts.
//!
//! A ring record starts with its [`kind`]. That of a sample is a [`Header`], its kernel addresses and its user sites,
//! each leaf first. If it has runtime frames, the low half of each user frame's stack pointer follows, and then those
//! frames. If the header's stop is `NeedsCopy`, an [`UnwindState`] and pages of the stack come last.
//! Further samples with the same key only add to a [`Count`], until the next drain.

use bytemuck::{Pod, Zeroable};

use crate::scope::Comm;
use crate::unwind::{Cursor, Registers};

pub mod kind {
    pub const SAMPLE: u32 = 0;
    pub const CGROUP: u32 = 1;
    pub const RUNTIME_CODE: u32 = 2;
    pub const THREAD: u32 = 3;
    pub const WAKER: u32 = 4;
    pub const MEMORY: u32 = 5;
}

/// The kernel's own default limit, `perf_event_max_stack`.
pub const MAX_KERNEL_FRAMES: usize = 127;

/// The longest name of a kernel symbol, with its offset, its size and its module.
pub const SYMBOL_BYTES: usize = 640;

pub const STACK_PAGE_BYTES: usize = 4096;
pub const MAX_STACK_PAGES: usize = 64;
/// Of a stack that is too long, this many pages are from the leaf's end and the rest from the root's.
/// What makes a stack that long is often one huge frame, and then nothing that matters is left out.
const LEAF_PAGES: usize = 48;

/// A hash that stands for one program image in one process. A reused PID or an `exec` gives another.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ImageKey(pub u64);

/// Samples with the same key are summed in the kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct StackKey {
    /// A hash of the image, the cgroup, the process's and the thread's name, and if wanted the thread's id.
    pub task: u64,
    /// A hash of the event, the frames and the stop.
    pub frames: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Count {
    pub samples: u64,
    /// In the unit of their event.
    pub weight: u64,
}

impl Count {
    /// Time off the CPU has a weight, but no number of samples.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Header {
    pub kind: u32,
    pub cpu: u32,
    pub key: StackKey,
    /// On `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// In the unit of its event.
    pub weight: u64,
    pub image: ImageKey,
    pub cgroup: u64,
    /// In the profiler's PID namespace, like `tid`.
    pub pid: u32,
    pub tid: u32,
    pub kernel_frames: u16,
    pub user_frames: u16,
    pub runtime_frames: u16,
    /// The set of the runtimes that had more frames than these.
    pub cut_runtimes: u16,
    /// A [`crate::event::Event`].
    pub event: u8,
    /// A [`crate::unwind::Stop`].
    pub stop: u8,
    /// 1 if the sample is in scope only if its cgroup is, which the kernel has not been told yet.
    pub awaits_verdict: u8,
    /// 1 if user space needs each such sample, so that none is added to a count.
    pub bypasses_count_map: u8,
    pub unused: u32,
    pub comm: Comm,
    pub thread: Comm,
    pub exe: ExeName,
}

/// The executable's file name, up to the first zero.
pub type ExeName = [u8; 128];

impl Header {
    /// The sizes of the header with the native frames, of their stack pointers, and of the runtime frames.
    #[inline(always)]
    pub fn part_bytes(&self) -> [u64; 3] {
        /// A runtime frame is two words.
        const RUNTIME_FRAME_BYTES: u64 = 16;
        let (user, runtime) = (u64::from(self.user_frames), u64::from(self.runtime_frames));
        let native = size_of::<Self>() as u64 + 8 * (u64::from(self.kernel_frames) + user);
        [native, if runtime == 0 { 0 } else { 4 * user }, RUNTIME_FRAME_BYTES * runtime]
    }
}

/// The kernel can be told of this many cgroups whether they are in scope.
pub const MAX_VERDICTS: u32 = 1 << 12;

/// A deeper cgroup goes by the name of its ancestor at this level.
pub const MAX_CGROUP_LEVELS: usize = 24;

/// Precedes each sample's record until user space has given a verdict on its cgroup.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CgroupNotice {
    pub kind: u32,
    /// How far below the hierarchy's root it is, whatever the cgroup namespace.
    pub levels: u32,
    pub id: u64,
    /// The time of the sample that it precedes.
    pub time_ns: u64,
    /// From the root down, each up to its first zero.
    pub names: [[u8; 256]; MAX_CGROUP_LEVELS],
}

/// A hash under which the kernel looks up a [`crate::unwind::Binding`].
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct BindingKey(pub u64);

impl BindingKey {
    /// The file key of memory without a file.
    pub const ANONYMOUS: Self = Self(0);
    /// The file key of the 64-bit vDSO, which has no file but is the same in every process.
    pub const VDSO: Self = Self(1);
}

/// The `vm_area_struct` around an address, as the kernel saw it at the sample.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Vma {
    /// 0, like `start`, if the kernel could not tell.
    pub end: u64,
    pub start: u64,
    /// The file offset that is mapped at `start`.
    pub file_offset: u64,
    pub file_size: u64,
    pub file_modified_ns: i64,
    pub file_inode: u64,
    /// Stands for the mapped file's present content, in every process.
    pub file_key: BindingKey,
    /// Stands for this VMA of this image.
    pub key: BindingKey,
}

/// All that user space needs to finish a stack.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UnwindState {
    pub cursor: Cursor,
    pub registers: Registers,
    /// Where the cursor is.
    pub vma: Vma,
    pub stack: StackSpan,
    /// One bit for each page that could be read. A large frame may have pages that were never touched.
    pub readable_pages: u64,
}

/// The pages that a stack takes up.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct StackSpan {
    start: u64,
    /// Left out after the leaf's pages.
    skipped_bytes: u64,
    /// How many pages the copy has.
    pub pages: u64,
}

impl StackSpan {
    const PAGE: u64 = STACK_PAGE_BYTES as u64;
    const LEAF_BYTES: u64 = LEAF_PAGES as u64 * Self::PAGE;

    #[inline(always)]
    pub fn new(sp: u64, end: u64) -> Self {
        /// A function may keep data this far below the stack pointer.
        const RED_ZONE: u64 = 128;
        let start = sp.wrapping_sub(RED_ZONE) & !(Self::PAGE - 1);
        let all = end.wrapping_sub(start).wrapping_add(Self::PAGE - 1) / Self::PAGE;
        let pages = all.min(MAX_STACK_PAGES as u64);
        Self { start, skipped_bytes: (all - pages).wrapping_mul(Self::PAGE), pages }
    }

    /// For a copy that begins at this address, and leaves nothing out.
    pub fn contiguous(start: u64) -> Self {
        Self { start, skipped_bytes: 0, pages: MAX_STACK_PAGES as u64 }
    }

    /// The address that a page of the copy comes from.
    #[inline(always)]
    pub fn source(&self, page: u64) -> u64 {
        let skipped = if page < LEAF_PAGES as u64 { 0 } else { self.skipped_bytes };
        self.start.wrapping_add(page * Self::PAGE).wrapping_add(skipped)
    }

    /// Where in the copy a word of the stack is.
    pub fn offset_of(&self, at: u64) -> Option<u64> {
        let offset = at.checked_sub(self.start)?;
        if offset <= Self::LEAF_BYTES - 8 || self.skipped_bytes == 0 {
            return Some(offset);
        }
        offset.checked_sub(self.skipped_bytes).filter(|&offset| offset >= Self::LEAF_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stack_is_copied_from_both_ends() {
        let (sp, end) = (0x10_0100, 0x90_0000);
        let span = StackSpan::new(sp, end);
        assert_eq!((span.pages, span.source(0), span.source(63)), (64, 0x10_0000, end - 4096));
        assert!((0..64).all(|page| span.offset_of(span.source(page) + 8) == Some(page * 4096 + 8)));
        assert_eq!(
            [span.offset_of(0x50_0000), span.offset_of(span.source(47) + 4090), span.offset_of(8)],
            [None; 3]
        );
        assert_eq!(StackSpan::new(0x10_0010, 0x10_0020).pages, 2, "the red zone is on the page below");
    }
}
