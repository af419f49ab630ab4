//! From a function in a ReadyToRun image to its method and its debug information.

use profiler_common::runtime::dotnet::{Code, Native, Processor, Section};
use profiler_common::runtime::{Memory, try_member};

use super::boundaries::{self, Boundaries};
use super::reader::native_number;
use super::settings::{MAX_SEARCHED_BYTES, NameOffsets};

/// The kinds of an image's sections.
const DEBUG_INFO: u32 = 105;
const HOT_COLD_MAP: u32 = 120;

const MAX_HANDLERS: u32 = 256;

/// Four keys, and then their values. The first bucket holds only the number of the others.
type Bucket = [[u64; 4]; 2];
const BUCKET_BYTES: u64 = size_of::<Bucket>() as u64;

/// One loaded image. A composite one has the code of several assemblies.
#[derive(Clone, Copy)]
pub struct ReadyToRun {
    base: u64,
    /// The address of the pointer to the buckets. The runtime enters each method there before it first runs.
    buckets: u64,
    debug_info: Option<u64>,
    has_packed_boundaries: bool,
    /// If so, a function that is no method's start need not belong to the method before it.
    has_cold_code: bool,
}

/// The method that a function belongs to.
pub struct Entry {
    /// The `MethodDesc`.
    pub method: u64,
    /// The start and the index of its first function.
    pub start: u64,
    pub index: u32,
}

impl ReadyToRun {
    pub fn open(memory: &dyn Memory, offsets: &NameOffsets, section: &Section) -> Option<Self> {
        let candidates = |known: u32| {
            if known == 0 { 0..MAX_SEARCHED_BYTES } else { known..known.saturating_add(1) }.step_by(8)
        };
        let (info, header) = candidates(offsets.module_ready_to_run).find_map(|offset| {
            let info = memory.word(memory.word(section.module, offset), offsets.info_composite);
            let header = memory.word(info, offsets.info_header);
            (section.holds(header) && try_member(memory, header, 0) == Some(*b"RTR\0"))
                .then_some((info, header))
        })?;
        let buckets = candidates(offsets.info_buckets).find(|&offset| {
            offsets.info_buckets != 0 || has_keys_in(memory, memory.word(info, offset), section)
        })?;
        let count = try_member::<u32>(memory, header, 12)?.min(64);
        let sections: Vec<[u32; 3]> =
            (0..count).map(|index| try_member(memory, header, 16 + 12 * index)).collect::<Option<_>>()?;
        let find = |wanted| sections.iter().find(|&&[kind, _, size]| kind == wanted && size != 0);
        Some(Self {
            base: section.start,
            buckets: info.wrapping_add(buckets.into()),
            debug_info: find(DEBUG_INFO).map(|&[_, relative, _]| section.start.wrapping_add(relative.into())),
            has_packed_boundaries: try_member::<u16>(memory, header, 4)? >= 16,
            has_cold_code: find(HOT_COLD_MAP).is_some(),
        })
    }

    /// A method's exception handlers follow it.
    pub fn entry(&self, memory: &dyn Memory, code: &Code) -> Option<Entry> {
        let handlers = if self.has_cold_code { 0 } else { MAX_HANDLERS };
        for index in (code.index.saturating_sub(handlers)..=code.index).rev() {
            let relative: u32 = try_member(memory, code.functions, index.checked_mul(Native::ENTRY_BYTES)?)?;
            let start = self.base.wrapping_add(relative.into());
            match look_up(memory, self.buckets, start)? {
                0 => {}
                method => return Some(Entry { method, start, index }),
            }
        }
        None
    }

    pub fn boundaries(&self, memory: &dyn Memory, index: u32) -> Option<Boundaries> {
        let element = array_element(memory, self.debug_info?, index)?;
        // Methods with the same information share it.
        let at = match native_number(memory, element)? {
            (0, after) => after,
            (back, _) => element.wrapping_sub(back.into()),
        };
        boundaries::read(memory, at, self.has_packed_boundaries)
    }
}

/// Whether these could be the buckets of an image's entry points: the first that are in use lead back to themselves.
fn has_keys_in(memory: &dyn Memory, buckets: u64, section: &Section) -> bool {
    const MAX_BUCKETS: u64 = 1 << 20;
    let count = memory.word(buckets, 0);
    let key = |index| memory.word(buckets.wrapping_add(BUCKET_BYTES * index), 0);
    let is_at_home = |index| section.holds(key(index)) && first_bucket(key(index), count) == index - 1;
    (2..MAX_BUCKETS).contains(&count) && !section.holds(buckets) && (1..=count.min(64)).any(is_at_home)
}

fn first_bucket(key: u64, count: u64) -> u64 {
    u64::from((key >> 2) as u32) % count
}

/// The runtime's `PtrHashMap`, which uses double hashing. Gives 0 only for a key that is surely not there.
pub fn look_up(memory: &dyn Memory, pointer: u64, key: u64) -> Option<u64> {
    const MAX_PROBES: u64 = 64;
    /// This bit of a bucket's first value says that a key has had to go to a later bucket.
    const HAS_OVERFLOWED: u64 = 1 << 63;
    let buckets: u64 = try_member(memory, pointer, 0)?;
    let count = try_member::<u32>(memory, buckets, 0).map(u64::from).filter(|&count| count >= 2)?;
    let stride = 1 + u64::from(((key >> 5) as u32).wrapping_add(1)) % (count - 1);
    for probe in 0..MAX_PROBES.min(count) {
        let index = u64::from((key >> 2).wrapping_add(probe * stride) as u32) % count;
        let [keys, values]: Bucket = try_member(memory, buckets.wrapping_add(BUCKET_BYTES * (index + 1)), 0)?;
        let found = keys.iter().position(|&other| other == key).map(|slot| values[slot] << 1);
        if found.is_some() || values[0] & HAS_OVERFLOWED == 0 {
            // A map that has grown meanwhile has freed these buckets.
            return (try_member(memory, pointer, 0) == Some(buckets)).then_some(found.unwrap_or(0));
        }
    }
    None
}

/// Where an element of a sparse array is. Each block of 16 elements is a binary tree.
pub fn array_element(memory: &dyn Memory, array: u64, index: u32) -> Option<u64> {
    let (header, blocks) = native_number(memory, array).filter(|&(header, _)| index < header >> 2)?;
    let (mut offset, width) = ([0; 4], 1 << (header & 3));
    memory
        .read(blocks.wrapping_add(u64::from(index / 16) * width), offset.get_mut(..width as usize)?)
        .then_some(())?;
    let mut at = blocks.wrapping_add(u32::from_le_bytes(offset).into());
    for bit in [8, 4, 2, 1] {
        // The two lowest bits say which children a node has. One without any names the only element below it.
        let (node, after) = native_number(memory, at)?;
        at = match (index & bit != 0, node & 3) {
            (true, 2 | 3) => at.wrapping_add((node >> 2).into()),
            (false, 1 | 3) => after,
            (_, 0) if node >> 2 == index % 16 => return Some(after),
            _ => return None,
        };
    }
    Some(at)
}
