//! What is mapped at an address right now, from the kernel's own records.

use profiler_common::hash::mix;
use profiler_common::maple;
use profiler_common::record::{BindingKey, Vma};
use profiler_common::unwind::Stop;

use super::helpers::{member, opaque, read_kernel_into, verified_once};
use super::maps::{Scratch, setting};

const VM_WRITE: u64 = 2;
const VM_EXEC: u64 = 4;
const VM_MAYSHARE: u64 = 0x80;
const VM_SHARED: u64 = 8;
/// Bits above these in a change time's nanoseconds are flags.
const NANOSECOND_MASK: u32 = (1 << 30) - 1;

/// The tree was being changed, or is not of the kind that we read.
const UNSURE: u64 = 1;

/// Describes the executable VMA around `address` in the unwind state.
#[inline(always)]
pub fn describe_code(scratch: &mut Scratch, address: u64) -> Result<(), Stop> {
    match describe_vma(scratch, address) {
        0 => Err(Stop::NotCode),
        UNSURE => Err(Stop::NeedsCopy),
        _ => Ok(()),
    }
}

/// Whether an address is surely not in executable memory.
#[inline(always)]
pub fn is_data(scratch: &mut Scratch, address: u64) -> bool {
    find_code(scratch, address) == 0
}

/// Returns what [`find_vma`] does, or 0 if the VMA is not executable.
#[inline(always)]
fn find_code(scratch: &mut Scratch, address: u64) -> u64 {
    match find_vma(scratch, address) {
        vma @ (0 | UNSURE) => vma,
        vma if member::<u64>(vma, setting!(offsets.vma_flags)) & VM_EXEC == 0 => 0,
        vma => vma,
    }
}

verified_once! {
    /// Returns what [`find_code`] does.
    fn describe_vma(scratch: &mut Scratch, address: u64) -> u64 {
        scratch.unwind.vma = bytemuck::zeroed();
        match find_code(scratch, address) {
            vma @ (0 | UNSURE) => vma,
            vma => {
                describe(scratch, vma);
                vma
            }
        }
    }
}

#[inline(always)]
fn describe(scratch: &mut Scratch, vma: u64) {
    let into = &mut scratch.unwind.vma;
    into.start = member(vma, setting!(offsets.vma_start));
    into.end = member(vma, setting!(offsets.vma_end));
    let file: u64 = member(vma, setting!(offsets.vma_file));
    if file != 0 {
        into.file_offset =
            member::<u64>(vma, setting!(offsets.vma_page_offset)).wrapping_mul(setting!(page_bytes));
        describe_file(into, member(file, setting!(offsets.file_inode)));
    } else if into.start == member::<u64>(scratch.mm, setting!(offsets.mm_vdso)) && into.start >> 32 != 0 {
        into.file_key = BindingKey::VDSO;
    }
    // A JIT compiler may write its code through a second mapping of a shared file, which changes that file's times.
    let is_shared = member::<u64>(vma, setting!(offsets.vma_flags)) & VM_SHARED != 0;
    // The compiler would subtract the flag from a pointer, which Linux 6.1 cannot bound.
    let content = if is_shared { opaque(into.file_inode) } else { into.file_key.0 };
    into.key = BindingKey(mix(mix(scratch.record.header.image.0, into.start), content));
}

/// Which pages of a VMA are anonymous.
pub enum Backing {
    Anonymous,
    /// Those that have been written to.
    PrivateFile,
    Other,
}

/// A VMA that cannot be found is taken for the usual kind.
#[inline(always)]
pub fn backing(scratch: &mut Scratch, address: u64) -> Backing {
    match find_vma(scratch, address) {
        0 | UNSURE => Backing::Anonymous,
        vma if member::<u64>(vma, setting!(offsets.vma_operations)) == 0 => Backing::Anonymous,
        vma if member::<u64>(vma, setting!(offsets.vma_flags)) & (VM_WRITE | VM_MAYSHARE) == VM_WRITE => {
            Backing::PrivateFile
        }
        _ => Backing::Other,
    }
}

/// Where the VMA around `address` ends.
#[inline(always)]
pub fn end_of(scratch: &mut Scratch, address: u64) -> Option<u64> {
    match find_vma(scratch, address) {
        0 | UNSURE => None,
        vma => Some(member(vma, setting!(offsets.vma_end))),
    }
}

#[inline(always)]
fn describe_file(into: &mut Vma, inode: u64) {
    into.file_size = member(inode, setting!(offsets.inode_size));
    into.file_inode = member(inode, setting!(offsets.inode_number));
    into.file_modified_ns = member::<i64>(inode, setting!(offsets.inode_modify_seconds))
        .wrapping_mul(1_000_000_000)
        .wrapping_add(member::<u32>(inode, setting!(offsets.inode_modify_nanoseconds)).into());
    let nanoseconds = member::<u32>(inode, setting!(offsets.inode_change_nanoseconds)) & NANOSECOND_MASK;
    let mut key = mix(setting!(seed), member(inode, setting!(offsets.inode_superblock)));
    key = mix(key, into.file_inode);
    key = mix(key, member(inode, setting!(offsets.inode_change_seconds)));
    into.file_key = BindingKey(mix(key, into.file_size << 30 | u64::from(nanoseconds)));
}

verified_once! {
    /// The `vm_area_struct` around `address`, 0 if nothing is mapped there, or [`UNSURE`].
    fn find_vma(scratch: &mut Scratch, address: u64) -> u64 {
        if setting!(has_maple_tree) == 0 {
            return UNSURE;
        }
        let mut link: u64 = member(scratch.mm, setting!(offsets.mm_tree_root));
        for _ in 0..maple::MAX_HEIGHT {
            read_kernel_into(&mut scratch.node, maple::node_address(link));
            let held = step_down(scratch, link, address);
            if !maple::is_leaf(link) {
                link = held;
            } else if held == 0 || holds(held, scratch.mm, address) {
                return held;
            } else {
                break;
            }
        }
        UNSURE
    }
}

verified_once! {
    /// A child that is 0 leads to no leaf, and so to [`UNSURE`].
    fn step_down(scratch: &mut Scratch, link: u64, address: u64) -> u64 {
        maple::descend(link, &scratch.node, address).unwrap_or(0)
    }
}

#[inline(always)]
fn holds(vma: u64, mm: u64, address: u64) -> bool {
    member::<u64>(vma, setting!(offsets.vma_mm)) == mm
        && member::<u64>(vma, setting!(offsets.vma_start)) <= address
        && member::<u64>(vma, setting!(offsets.vma_end)) > address
}
