//! What each CPU remembers of the processes that it has sampled of late. Reading it from the kernel's structures again
//! would cost a cache miss for each pointer on the way.

use profiler_common::hash::mix;
use profiler_common::unwind::Binding;

use super::helpers::{bounded, member, read_kernel_text, verified_once};
use super::maps::{BoundVma, KNOWN_PROCESSES, KNOWN_VMAS, KnownProcess, Scratch, cpu_state, setting};
use super::{cgroup, task};

verified_once! {
    /// Must come first in each sample, once the scratch memory has the task's `mm`.
    pub fn forget_outdated(scratch: &mut Scratch) -> u32 {
        /// Nothing here shows that a file was renamed or overwritten, so all is looked up again after 2^32 ns.
        const LIFETIME_BITS: u32 = 32;
        let header = &scratch.record.header;
        let vmas_version = match setting!(offsets.mm_version) {
            0 => header.time_ns,
            offset => member::<u32>(scratch.mm, offset).into(),
        };
        let maps_version = cpu_state().map_or(0, |state| state.maps_version);
        let checksum = mix(header.image.0 ^ scratch.mm, maps_version << 32 ^ header.time_ns >> LIFETIME_BITS);
        let known = process(scratch);
        if known.checksum != checksum {
            (known.checksum, known.vmas_version) = (checksum, !vmas_version);
            (known.announced_cgroup, known.exe[0]) = (0, 0);
        }
        if known.vmas_version != vmas_version {
            (known.vmas_version, known.found) = (vmas_version, 0);
            known.vmas.iter_mut().for_each(|vma| vma.length = 0);
        }
        0
    }
}

/// What was found in the maps for the sampled process holds while this is the same.
#[inline(always)]
pub fn checksum(scratch: &mut Scratch) -> u64 {
    process(scratch).checksum
}

#[inline(always)]
pub fn binding_at(scratch: &mut Scratch, address: u64) -> Option<Binding> {
    let vma = process(scratch).vmas.iter().find(|vma| address.wrapping_sub(vma.start) < vma.length)?;
    Some(vma.binding)
}

/// It takes the oldest one's place.
#[inline(always)]
pub fn add_vma(scratch: &mut Scratch, vma: BoundVma) {
    let known = process(scratch);
    known.vmas[bounded(known.found % KNOWN_VMAS as u64, KNOWN_VMAS - 1)] = vma;
    known.found = known.found.wrapping_add(1);
}

/// Gives the sample its executable's name, and tells user space of its cgroup unless that is known.
#[inline(always)]
pub fn describe_process(scratch: &mut Scratch) {
    let known = &mut scratch.known[index(scratch.record.header.image.0)];
    let header = &mut scratch.record.header;
    if known.exe[0] == 0 {
        task::read_exe_name(scratch.mm, &mut known.exe);
    }
    read_kernel_text(&mut header.exe, known.exe.as_ptr() as u64);
    if known.announced_cgroup != header.cgroup && cgroup::announce(header.cgroup, header.time_ns) {
        known.announced_cgroup = header.cgroup;
    }
}

#[inline(always)]
fn process(scratch: &mut Scratch) -> &mut KnownProcess {
    &mut scratch.known[index(scratch.record.header.image.0)]
}

#[inline(always)]
fn index(image: u64) -> usize {
    image as usize % KNOWN_PROCESSES
}
