//! What the BPF programs and user space share about language runtimes. Each runtime has a folder here, with the logic
//! that reads its structures.
//!
//! A runtime can take part in a stack in two ways. One that generates code *unwinds*: the walk gives it each frame in
//! its code, and goes on from the caller that it finds. An interpreter *lists* its frames once the walk is over,
//! since several of them share one native frame. Either way, an anchor ties its frames to a native frame.
//!
//! A runtime that unwinds is first *attached* to each process: user space reads from it what the step must know.

mod block;
mod description;
pub mod dotnet;
pub mod jvm;
mod lines;
pub mod perl;
pub mod php;
pub mod python;
mod recent;
mod repeated;
pub mod ruby;
mod thread;
pub mod tls;
pub mod v8;

pub use block::Block;
use bytemuck::{Pod, Zeroable};
pub use description::{Description, Facts, Text};
pub use lines::RecentLines;
pub use recent::RecentCodes;
pub use repeated::{FrameRecord, RepeatedFrames};
pub use thread::Thread;

use crate::hash::mix;
use crate::record::ImageKey;
use crate::unwind::{BinaryId, Binding, Cursor, RUNTIME_SHIFT, RuntimeId, Site, Stop};

/// A deeper stack keeps its leaf end and is marked as truncated.
pub const MAX_RUNTIME_FRAMES: usize = 2048;

/// The slots in two of the kernel's caches. A collision costs time, and is never wrong.
pub const RUNTIME_MAPPING_SLOTS: usize = 1 << 11;
pub const ANNOUNCED_SLOTS: usize = 1 << 15;
/// After those, each CPU has this many for the functions that it has seen of late. They lie in one page.
pub const CPU_ANNOUNCED_SLOTS: usize = 1 << 8;

/// What a runtime's BPF program must know about one binary that holds the runtime.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RuntimeBinary {
    /// In the order of their offsets.
    pub segments: [CodeSegment; 4],
    pub settings: RuntimeSettings,
}

/// It begins with a type of the runtime's own, which holds such things as the offsets of its structures.
pub type RuntimeSettings = [u64; 32];

/// At most this many processes have a runtime attached at a time.
pub const MAX_RUNTIME_PROCESSES: usize = 4096;

/// What the BPF program of a runtime that unwinds must know about one process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RuntimeProcess {
    /// 0 if the runtime's frames are left to their frame pointers.
    pub is_supported: u64,
    pub settings: ProcessSettings,
}

/// It begins with a type of the runtime's own, which holds what only the running process can tell.
pub type ProcessSettings = [u64; 64];

impl RuntimeProcess {
    #[inline(always)]
    pub const fn key(image: ImageKey, runtime: RuntimeId) -> u64 {
        image.0.wrapping_add(runtime.0 as u64)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct CodeSegment {
    pub end_offset: u64,
    /// Added to a file offset, wrapping, it gives the ELF address.
    pub shift: u64,
}

impl RuntimeBinary {
    /// What a process adds to the binary's ELF addresses.
    #[inline(always)]
    pub fn load_bias(&self, mapping: &RuntimeMapping) -> Option<u64> {
        let (_, offset) = mapping.site.binary()?;
        let segment = self.segments.iter().find(|segment| offset.0 < segment.end_offset)?;
        Some(
            mapping.site.0.wrapping_sub(mapping.binding.0).wrapping_sub(offset.0.wrapping_add(segment.shift)),
        )
    }
}

/// Where a process has mapped a runtime's binary.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct RuntimeMapping {
    /// From the addresses in the VMA that holds `site`.
    pub binding: Binding,
    pub site: Site,
    /// Several writers share a slot without a lock.
    checksum: u64,
}

impl RuntimeMapping {
    #[inline(always)]
    pub const fn new(image: ImageKey, binding: Binding, site: Site) -> Self {
        Self { binding, site, checksum: mix(mix(image.0, binding.0), site.0) }
    }

    #[inline(always)]
    pub const fn slot(image: ImageKey, runtime: RuntimeId) -> u32 {
        (image.0.wrapping_add(runtime.0 as u64) % RUNTIME_MAPPING_SLOTS as u64) as u32
    }

    #[inline(always)]
    pub fn is_of(&self, image: ImageKey) -> bool {
        self.checksum == Self::new(image, self.binding, self.site).checksum
    }
}

/// Stands for one of a runtime's functions. The runtime chooses the token, such as a hash of the function's name.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct CodeId(pub u64);

impl CodeId {
    const MAX_TOKEN: u64 = (1 << RUNTIME_SHIFT) - 1;

    /// The token 0 stands for no function.
    #[inline(always)]
    pub const fn new(runtime: RuntimeId, token: u64) -> Self {
        Self((runtime.0 as u64) << RUNTIME_SHIFT | token & Self::MAX_TOKEN)
    }

    pub const fn runtime(self) -> RuntimeId {
        RuntimeId((self.0 >> RUNTIME_SHIFT) as u8)
    }

    #[inline(always)]
    pub const fn token(self) -> u64 {
        self.0 & Self::MAX_TOKEN
    }
}

/// One step from the leaf towards the root: a frame, an anchor, or a frame and then an anchor.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct RuntimeFrame {
    /// Its token is 0 if this is only an anchor.
    pub code: CodeId,
    /// Within the function, in the runtime's own unit.
    pub position: i32,
    /// Which native frame runs this runtime's frames since its last anchor, or 0. An odd one is an [`anchor`] on the
    /// stack, and an even one is made by [`Self::unwound`].
    pub anchor: u32,
}

impl RuntimeFrame {
    /// For the user frame with this index.
    #[inline(always)]
    pub const fn unwound(code: CodeId, position: i32, index: usize) -> Self {
        Self { code, position, anchor: 2 * (index as u32 + 1) }
    }

    /// The index of the user frame that it stands for, if it was unwound and not listed.
    pub const fn unwound_index(&self) -> Option<usize> {
        if self.anchor.is_multiple_of(2) { (self.anchor as usize / 2).checked_sub(1) } else { None }
    }
}

/// The anchor for an address on the native stack.
#[inline(always)]
pub const fn anchor(address: u64) -> u32 {
    if address == 0 { 0 } else { address as u32 | 1 }
}

/// The anchor of a frame that has a native frame to itself, but no address in it. User space replaces it.
pub const COUNTED_ANCHOR: u32 = u32::MAX - 1;

/// What a runtime that unwinds finds out about one frame in its code.
pub struct Unwound {
    /// The kernel counts samples under it, and user space names it later, so its token must let that tell whether
    /// the code is still the same. With the token 0, a perf map names the frame.
    pub code: CodeId,
    pub position: i32,
    /// In the kernel, [`Stop::NeedsCopy`] leaves the whole frame to user space.
    pub caller: Result<Cursor, Stop>,
}

impl Unwound {
    /// Moves the cursor on to the caller, and gives `push` the runtime's frame for the user frame with this index.
    #[inline(always)]
    pub fn apply(
        self,
        index: usize,
        cursor: &mut Cursor,
        push: impl FnOnce(RuntimeFrame) -> Option<()>,
    ) -> Result<(), Stop> {
        push(RuntimeFrame::unwound(self.code, self.position, index)).ok_or(Stop::TooDeep)?;
        *cursor = self.caller?;
        Ok(())
    }
}

/// Starts a record that describes a function before its first sample. A [`Description`] follows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CodeHeader {
    pub kind: u32,
    pub pid: u32,
    pub code: CodeId,
    /// The binary that holds the runtime.
    pub binary: BinaryId,
    pub unused: u32,
}

/// A profiled process's memory.
pub trait Memory {
    /// Fills all of `into`, or fails.
    fn read(&self, at: u64, into: &mut [u8]) -> bool;

    /// The smaller of the two, in a way that the BPF verifier can follow.
    #[inline(always)]
    fn bounded(&self, length: u64, limit: usize) -> usize {
        limit.min(length as usize)
    }

    /// Copies a string that ends in a zero, and returns its length. One that does not fit with its zero is cut.
    fn read_c_string(&self, at: u64, into: &mut [u8]) -> Option<u64> {
        /// No read crosses a multiple of this, since the next page may not be there.
        const CHUNK_BYTES: u64 = 256;
        let (mut length, limit) = (0, into.len().checked_sub(1)?);
        while length < limit {
            let start = at.wrapping_add(length as u64);
            let end = limit.min(length + (CHUNK_BYTES - start % CHUNK_BYTES) as usize);
            self.read(start, &mut into[length..end]).then_some(())?;
            if let Some(zero) = into[length..end].iter().position(|&byte| byte == 0) {
                return Some((length + zero) as u64);
            }
            length = end;
        }
        Some(limit as u64)
    }

    /// 0 if it cannot be read.
    #[inline(always)]
    fn word(&self, base: u64, offset: u32) -> u64 {
        let mut word = 0;
        if self.read(base.wrapping_add(offset.into()), bytemuck::bytes_of_mut(&mut word)) { word } else { 0 }
    }

    /// Unlike [`Self::word`], it tells a zero from a failure.
    #[inline(always)]
    fn try_word(&self, base: u64, offset: u32) -> Option<u64> {
        let mut word = 0;
        self.read(base.wrapping_add(offset.into()), bytemuck::bytes_of_mut(&mut word)).then_some(word)
    }
}

impl Memory for &dyn Memory {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        (**self).read(at, into)
    }
}

/// Bytes that begin at address 0.
impl Memory for &[u8] {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let bytes = self.get(at as usize..).and_then(|rest| rest.get(..into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

/// A member of a structure in a process; zero if it cannot be read.
#[inline(always)]
pub fn member<T: Pod>(memory: &(impl Memory + ?Sized), base: u64, offset: u32) -> T {
    let mut value = T::zeroed();
    if memory.read(base.wrapping_add(offset.into()), bytemuck::bytes_of_mut(&mut value)) {
        value
    } else {
        T::zeroed()
    }
}

/// The same, for a reader that must tell a zero from memory that is not there.
#[inline(always)]
pub fn try_member<T: Pod>(memory: &(impl Memory + ?Sized), base: u64, offset: u32) -> Option<T> {
    let mut value = T::zeroed();
    memory.read(base.wrapping_add(offset.into()), bytemuck::bytes_of_mut(&mut value)).then_some(value)
}

/// The sampled thread. Its memory is its stack as it was at the sample, and need hold nothing else.
pub trait SampledThread: Memory {
    /// A general register by its DWARF number. It is a frame's own only if [`Cursor::is_sampled`].
    fn register(&self, number: u8) -> u64;

    /// Without the signature that some processors put in its high bits.
    fn plain_address(&self, return_address: u64) -> u64;
}
