//! What the kernel knows for unwinding: which binary a file is, and the rows of the pages that run.
//!
//! Both are caches. Whatever is missing makes the kernel copy a stack, which brings it back.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use aya::maps::{HashMap, Map, MapData};
use indexmap::IndexMap;
use profiler_common::record::BindingKey;
use profiler_common::unwind::{BinaryId, Binding, PageSpan, Row, Site};
use profiler_support::clock::{self, SECOND_NS};

use super::cpus::CpuStates;
use super::mapped::SharedWords;
use super::pod::AyaPod;

/// Rows are written block after block, round and round, and a block is evicted as a whole.
const BLOCKS: u32 = 16;
const BLOCK_ROWS: u32 = 1 << 15;
const BLOCK_PAGES: u32 = 1 << 9;
pub(super) const MAX_ROWS: u32 = BLOCKS * BLOCK_ROWS;
pub(super) const MAX_PAGES: u32 = BLOCKS * BLOCK_PAGES;
pub(super) const MAX_BINDINGS: u32 = 1 << 13;

pub struct KernelTables {
    binding_map: HashMap<MapData, AyaPod<BindingKey>, AyaPod<Binding>>,
    /// Oldest first, each with the binary that it leads to.
    bindings: IndexMap<BindingKey, (Binding, Option<BinaryId>)>,
    page_map: HashMap<MapData, AyaPod<Site>, AyaPod<PageSpan>>,
    /// The block of each page.
    pages: foldhash::HashMap<Site, u32>,
    rows: SharedWords,
    arena: Arena,
    pub(super) cpus: Arc<CpuStates>,
}

/// Decides where rows go.
#[derive(Default)]
struct Arena {
    block: u32,
    rows_used: u32,
    pages_used: u32,
    /// When the block after this one was evicted. A running program may still be reading it for a moment.
    next_evicted_ns: Option<u64>,
}

impl KernelTables {
    pub(super) fn new(bindings: Map, pages: Map, rows: SharedWords, cpus: Arc<CpuStates>) -> Result<Self> {
        Ok(Self {
            binding_map: bindings.try_into()?,
            bindings: IndexMap::new(),
            page_map: pages.try_into()?,
            pages: Default::default(),
            rows,
            arena: Arena::default(),
            cpus,
        })
    }

    pub fn binding(&self, key: BindingKey) -> Option<Binding> {
        self.bindings.get(&key).map(|&(binding, _)| binding)
    }

    pub fn bind(&mut self, key: BindingKey, binding: Binding, binary: Option<BinaryId>) {
        let (old, is_full) = (self.binding(key), self.bindings.len() >= MAX_BINDINGS as usize);
        if old == Some(binding) {
            return;
        }
        if is_full {
            for (old, _) in self.bindings.drain(..MAX_BINDINGS as usize / 4) {
                self.binding_map.remove(&AyaPod(old)).ok();
            }
        }
        match self.binding_map.insert(AyaPod(key), AyaPod(binding), 0) {
            Ok(()) => drop(self.bindings.insert(key, (binding, binary))),
            Err(error) => log::debug!("cannot bind a file: {error}"),
        }
        if is_full || old.is_some() {
            self.cpus.outdate_maps();
        }
    }

    pub fn evict(&mut self, binary: BinaryId) {
        self.bindings.retain(|key, &mut (_, bound)| {
            bound != Some(binary) || self.binding_map.remove(&AyaPod(*key)).is_err()
        });
        self.cpus.outdate_maps();
        self.evict_pages(|page, _| page.binary().is_some_and(|(owner, _)| owner == binary));
    }

    fn evict_pages(&mut self, is_evicted: impl Fn(Site, u32) -> bool) {
        for (page, _) in self.pages.extract_if(|&page, &mut block| is_evicted(page, block)) {
            self.page_map.remove(&AyaPod(page)).ok();
        }
    }

    /// Whether under half of the rows have ever been used.
    pub fn has_ample_room(&self) -> bool {
        self.arena.next_evicted_ns.is_none() && self.arena.block < BLOCKS / 2
    }

    pub fn has_page(&self, page: Site) -> bool {
        self.pages.contains_key(&page)
    }

    /// Does nothing if there is no room just now.
    pub fn load_page(&mut self, page: Site, rows: &[Row]) {
        let Some((span, evicted)) = self.arena.reserve(rows.len() as u32, clock::monotonic_ns()) else {
            return;
        };
        if evicted.is_some() {
            self.evict_pages(|_, block| Some(block) == evicted);
        }
        for (word, &row) in self.rows.words()[span.first as usize..].iter().zip(rows) {
            word.store(bytemuck::cast(row), Ordering::Relaxed);
        }
        match self.page_map.insert(AyaPod(page), AyaPod(span), 0) {
            Ok(()) => drop(self.pages.insert(page, self.arena.block)),
            Err(error) => log::debug!("cannot load unwind rows: {error}"),
        }
    }
}

impl Arena {
    /// Room for one page's rows, and the block that must be evicted now.
    fn reserve(&mut self, rows: u32, now_ns: u64) -> Option<(PageSpan, Option<u32>)> {
        let mut evicted = None;
        if self.rows_used + rows > BLOCK_ROWS || self.pages_used == BLOCK_PAGES {
            if self.next_evicted_ns.is_some_and(|then_ns| now_ns - then_ns < SECOND_NS) {
                return None;
            }
            let block = (self.block + 1) % BLOCKS;
            // In the first round, the next block has never been used.
            evicted = (self.next_evicted_ns.is_some() || block == BLOCKS - 1).then_some((block + 1) % BLOCKS);
            *self = Self { block, rows_used: 0, pages_used: 0, next_evicted_ns: evicted.map(|_| now_ns) };
        }
        let span = PageSpan { first: self.block * BLOCK_ROWS + self.rows_used, rows };
        self.rows_used += rows;
        self.pages_used += 1;
        Some((span, evicted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_overwritten_only_a_second_after_their_eviction() {
        let mut arena = Arena::default();
        let (mut is_live, mut evicted_ns) = ([false; BLOCKS as usize], [None; BLOCKS as usize]);
        let (mut refusals, mut rounds) = (0, 0);
        for now_ns in (1..3000).map(|step| step * SECOND_NS / 50) {
            let Some((span, evicted)) = arena.reserve(9000, now_ns) else {
                refusals += 1;
                continue;
            };
            let block = (span.first / BLOCK_ROWS) as usize;
            assert_eq!(block, ((span.first + span.rows - 1) / BLOCK_ROWS) as usize);
            if span.first % BLOCK_ROWS == 0 {
                assert!(
                    !is_live[block] && evicted_ns[block].is_none_or(|then_ns| now_ns - then_ns >= SECOND_NS)
                );
                rounds += u32::from(block == 0);
            }
            is_live[block] = true;
            if let Some(evicted) = evicted {
                (is_live[evicted as usize], evicted_ns[evicted as usize]) = (false, Some(now_ns));
            }
        }
        assert!(refusals > 0 && rounds > 2);
    }
}
