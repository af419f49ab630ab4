//! What earlier samples have found out about a JVM's methods and return addresses.
//!
//! What was on a stack can be freed only after a safepoint or, up to Java 19, after the sweeper has looked at the stacks
//! again. The JVM counts both, so a finding holds for as long as those counts stand still.

use bytemuck::{Pod, Zeroable};

use super::vm::Vm;
use crate::hash::mix;
use crate::record::ImageKey;
use crate::runtime::{Memory, try_member};

/// A collision costs time, and is never wrong.
pub const MEMO_SLOTS: usize = 1 << 11;
/// One JVM's entries lie together, since each page that a sample touches costs a miss in the TLB.
const SLOTS_OF_PROCESS: u64 = 1 << 9;

/// Two words about an address. Only a frame that is surely on the stack may set them.
pub trait Memo {
    fn get(&self, address: u64) -> Option<[u64; 2]>;
    fn set(&self, address: u64, finding: [u64; 2]);
}

/// For a step that runs after its sample.
pub struct NoMemo;

impl Memo for NoMemo {
    fn get(&self, _: u64) -> Option<[u64; 2]> {
        None
    }

    fn set(&self, _: u64, _: [u64; 2]) {}
}

/// One JVM, from one safepoint or sweep to the next.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Epoch {
    image: ImageKey,
    /// 0 if the counts cannot be read.
    hash: u64,
}

impl Epoch {
    /// The sampled thread must not run between this and the use of the result.
    #[inline(always)]
    pub fn now(memory: &(impl Memory + ?Sized), vm: &Vm, image: ImageKey) -> Self {
        let count = |at: u64| if at == 0 { None } else { try_member::<u32>(memory, at, 0).map(u64::from) };
        let sweeps = if vm.version < 20 { count(vm.sweep_count) } else { Some(0) };
        let hash = match (count(vm.safepoint_count), sweeps) {
            (Some(safepoints), Some(sweeps)) => mix(image.0, safepoints << 32 | sweeps),
            _ => 0,
        };
        Self { image, hash }
    }

    /// `None` if nothing may be remembered.
    #[inline(always)]
    pub fn slot(&self, address: u64) -> Option<u32> {
        let slot = self.image.0.wrapping_add(mix(0, address) % SLOTS_OF_PROCESS) % MEMO_SLOTS as u64;
        (self.hash != 0).then_some(slot as u32)
    }
}

/// Several writers share a slot without a lock.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct MemoEntry {
    finding: [u64; 2],
    checksum: u64,
}

impl MemoEntry {
    #[inline(always)]
    pub fn new(epoch: &Epoch, address: u64, finding: [u64; 2]) -> Self {
        Self { finding, checksum: mix(mix(mix(epoch.hash, address), finding[0]), finding[1]) }
    }

    #[inline(always)]
    pub fn finding(&self, epoch: &Epoch, address: u64) -> Option<[u64; 2]> {
        (Self::new(epoch, address, self.finding).checksum == self.checksum).then_some(self.finding)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epoch(vm: &Vm, image: u64, [safepoints, sweeps]: [u32; 2]) -> Epoch {
        let memory = [0, safepoints, sweeps];
        Epoch::now(&bytemuck::bytes_of(&memory), vm, ImageKey(image))
    }

    #[test]
    fn a_finding_ends_with_a_safepoint_or_a_sweep_and_is_one_process_s() {
        let vm = Vm { safepoint_count: 4, sweep_count: 8, version: 17, ..Vm::zeroed() };
        let entry = MemoEntry::new(&epoch(&vm, 1, [6, 3]), 0x100, [7, 8]);
        let finding = |image, counts, address| entry.finding(&epoch(&vm, image, counts), address);
        assert_eq!(finding(1, [6, 3], 0x100), Some([7, 8]));
        let others = [(1, [7, 3], 0x100), (1, [6, 4], 0x100), (2, [6, 3], 0x100), (1, [6, 3], 0x108)];
        assert_eq!(others.map(|(image, counts, address)| finding(image, counts, address)), [None; 4]);
    }

    #[test]
    fn nothing_is_remembered_without_each_count_that_the_version_has() {
        let has_slot = |version, safepoint_count, sweep_count| {
            epoch(&Vm { safepoint_count, sweep_count, version, ..Vm::zeroed() }, 1, [6, 3])
                .slot(0x100)
                .is_some()
        };
        assert!(has_slot(17, 4, 8) && has_slot(21, 4, 0));
        assert!(!has_slot(17, 4, 0) && !has_slot(21, 0, 0) && !has_slot(21, 4096, 0));
    }
}
