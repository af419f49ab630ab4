//! Gives every frame an address at which perf finds its name.
//!
//! A profile has a binary's own addresses, so each binary gets one load address, the same in every process. A name
//! that perf would not find in this host's files is embedded in the file itself, as a symbol of the kernel's:
//! that is the only record that holds one.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::layout::context;
use crate::profile::{CodeKind, FrameTable, Mapping, Profile, Sample, TRUNCATED};

const USER: Range<u64> = 1 << 40..0x7f00 << 32;
/// Below all of the kernel's code.
const EMBEDDED_START: u64 = 0xffff_9000 << 32;
pub const EMBEDDED_BYTES: u64 = 16;
/// What fits into a record, with the markers of contexts.
const MAX_CHAIN: usize = 8180;

/// What perf can name from this host's files.
#[derive(Default)]
pub struct Resolvable {
    /// For each part, and each of its locations.
    pub locations: Vec<Vec<bool>>,
    /// If any of them is in it.
    pub kernel: Option<KernelImage>,
}

pub struct KernelImage {
    /// Of the symbol `_text`.
    pub anchor: u64,
    /// A location's address is an offset into this.
    pub code: Range<u64>,
    pub build_id: Vec<u8>,
}

#[derive(Default)]
pub struct Addresses<'a> {
    /// With the address of each one's start.
    pub mappings: IndexMap<&'a Mapping, u64, RandomState>,
    /// Names, each with its binary's and its kind.
    pub embedded: IndexSet<(Cow<'a, str>, &'a str, Option<CodeKind>), RandomState>,
    used_bytes: u64,
}

pub struct Chain {
    /// Leaf first, and starting with a context.
    pub entries: Vec<u64>,
    /// Indices of those that it passes through.
    pub mappings: Vec<usize>,
}

pub struct Part<'a> {
    pub profile: &'a Profile,
    pub table: FrameTable<'a>,
    pub resolvable: &'a [bool],
    pub kernel: Option<&'a KernelImage>,
}

pub fn embedded_address(index: usize) -> u64 {
    EMBEDDED_START + index as u64 * EMBEDDED_BYTES
}

impl<'a> Addresses<'a> {
    pub fn chain(&mut self, part: &Part<'a>, sample: &Sample) -> Chain {
        let (mut frames, mut mappings) = (Vec::new(), Vec::new());
        let mut one = Sample { stack: vec![0], label_set: 0, values: Vec::new() };
        for &index in &sample.stack {
            let location = &part.profile.locations[index as usize];
            let mapping = part.profile.mapping_of(location);
            let address = mapping.filter(|_| part.resolvable[index as usize]).and_then(|mapping| {
                if mapping.kind == CodeKind::Kernel {
                    return part.kernel?.code.start.checked_add(location.address);
                }
                let (number, start) = self.load_address(mapping, location.address)?;
                mappings.push(number);
                Some(start + (location.address - mapping.start))
            });
            frames.extend(address);
            one.stack[0] = index;
            for frame in part.table.stack(&one).rev().filter(|_| address.is_none()) {
                let frame = &part.table.frames[frame as usize];
                frames.push(self.embed(frame.name.clone(), mapping.map_or("", |it| &it.path), frame.kind));
            }
        }
        if frames.is_empty() {
            frames.push(self.embed("[unknown]".into(), "", None));
        }
        mappings.sort_unstable();
        mappings.dedup();
        let context = |address: u64| if USER.contains(&address) { context::USER } else { context::KERNEL };
        let runs = frames.chunk_by(|&one, &next| context(one) == context(next));
        let mut entries: Vec<_> =
            runs.flat_map(|run| [context(run[0])].into_iter().chain(run.to_vec())).collect();
        if entries.len() > MAX_CHAIN {
            entries.truncate(MAX_CHAIN - 2);
            entries.extend([context::KERNEL, self.embed(TRUNCATED.into(), "", None)]);
        }
        Chain { entries, mappings }
    }

    /// `None` if the address is not in it, or if there is no room.
    fn load_address(&mut self, mapping: &'a Mapping, address: u64) -> Option<(usize, u64)> {
        const GAP: u64 = 1 << 20;
        const MAX_BYTES: u64 = 1 << 33;
        let size = mapping.limit.wrapping_sub(mapping.start);
        if !(mapping.start..mapping.limit).contains(&address) || size > MAX_BYTES {
            return None;
        }
        if let Some((index, _, &start)) = self.mappings.get_full(mapping) {
            return Some((index, start));
        }
        let start = Some(USER.start + self.used_bytes).filter(|start| start + size < USER.end)?;
        self.used_bytes += size.next_multiple_of(GAP) + GAP;
        Some((self.mappings.insert_full(mapping, start).0, start))
    }

    fn embed(&mut self, name: Cow<'a, str>, binary: &'a str, kind: Option<CodeKind>) -> u64 {
        embedded_address(self.embedded.insert_full((name, binary, kind)).0)
    }
}
