//! The symbol tables and DWARF of the open binaries, kept within their share of the memory limit.
//!
//! What does not fit is refused before it is loaded, and what is in use is not evicted to be read again.

use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use profiler_code::binary::DebugFinder;
use profiler_code::symbols::{MemoryRequest, Naming, NativeSymbols, SHARE_OF_LIMIT};
use profiler_code::unwind::Tables;
use profiler_common::address::ElfAddress;
use profiler_common::unwind::BinaryId;
use profiler_support::memory::release_freed_memory;

use crate::pipeline::budget::{Budget, Degradation};

/// A binary's files leave our resident memory after its first names, and then at most this often.
const RELEASE_INTERVAL: Duration = Duration::from_secs(5);
/// A binary that has needed no new name for this long may be evicted, so none is read more often.
const IDLE: Duration = Duration::from_secs(60);
/// If memory is short again within this time, releasing pages was not enough.
const STILL_SHORT: Duration = Duration::from_secs(3);

pub struct SymbolCache {
    budget: Arc<Budget>,
    share: u64,
    entries: HashMap<BinaryId, Entry>,
    shed: Option<Instant>,
}

struct Entry {
    symbols: NativeSymbols,
    /// Its DWARF gives way to that of other binaries. Otherwise libc, which comes first, could take all the room.
    is_system_library: bool,
    used: Instant,
    released: Option<Instant>,
}

impl SymbolCache {
    pub fn new(budget: Arc<Budget>) -> Self {
        let share = budget.part(SHARE_OF_LIMIT, usize::MAX) as u64;
        Self { budget, share, entries: HashMap::default(), shed: None }
    }

    /// One for each of the binary's own addresses.
    pub fn name(
        &mut self,
        binary: BinaryId,
        tables: &Arc<Tables>,
        addresses: &[ElfAddress],
        finder: &DebugFinder,
    ) -> Vec<Naming> {
        // It is out of the cache meanwhile, so that others can be evicted for it.
        let entry = self.entries.remove(&binary);
        let mut granted = entry.as_ref().map_or(0, |entry| entry.symbols.held_bytes());
        let is_system_library = ["/lib", "/usr/lib"].iter().any(|top| tables.binary.path.starts_with(top));
        let mut affords = |need| self.grant(need, is_system_library, &mut granted);
        let mut entry = entry.unwrap_or_else(|| Entry {
            symbols: NativeSymbols::load(tables.clone(), finder, &mut affords),
            is_system_library,
            used: Instant::now(),
            released: None,
        });
        let namings = entry.symbols.name_all(addresses, &mut affords);
        entry.used = Instant::now();
        if entry.released.is_none_or(|released| released.elapsed() > RELEASE_INTERVAL) {
            entry.symbols.release_pages();
            entry.released = Some(entry.used);
        }
        self.entries.insert(binary, entry);
        namings
    }

    pub fn is_search_unanswered(&self, binary: BinaryId) -> bool {
        self.entries.get(&binary).is_some_and(|entry| entry.symbols.is_search_unanswered())
    }

    pub fn missing_file(&self, binary: BinaryId) -> Option<String> {
        self.entries.get(&binary)?.symbols.missing_file()
    }

    pub fn remove(&mut self, binary: BinaryId) {
        self.entries.remove(&binary);
    }

    /// `granted` is what the binary that asks has already.
    fn grant(&mut self, need: MemoryRequest, is_system_library: bool, granted: &mut u64) -> bool {
        let (MemoryRequest::Symbols(bytes) | MemoryRequest::Dwarf(bytes) | MemoryRequest::WouldFit(bytes)) =
            need;
        let wanted = granted.saturating_add(bytes);
        if !self.fits(wanted) && wanted <= self.share {
            self.evict_idle();
        }
        let yielding = if is_system_library { 0 } else { self.system_dwarf() };
        let could_fit = (self.held() - yielding).saturating_add(wanted) <= self.share;
        let is_granted = match need {
            MemoryRequest::WouldFit(_) => return could_fit && self.budget.has_room_for(bytes),
            MemoryRequest::Dwarf(_) => {
                while could_fit
                    && !self.fits(wanted)
                    && self.drop_largest_dwarf(|entry| entry.is_system_library)
                {}
                could_fit && self.budget.has_room_for(bytes)
            }
            MemoryRequest::Symbols(_) => self.grant_symbols(bytes, wanted),
        };
        if is_granted {
            *granted = wanted;
        } else if matches!(need, MemoryRequest::Dwarf(_)) {
            self.budget.report(Degradation::Dwarf);
        }
        is_granted
    }

    /// Without its symbols a binary has no names at all, so they may exceed the share, and DWARF goes for them.
    fn grant_symbols(&mut self, bytes: u64, wanted: u64) -> bool {
        while !self.fits(wanted) && !self.budget.has_room_for(bytes) {
            if !self.could_make_room(bytes, wanted) {
                static WARNING: Once = Once::new();
                WARNING.call_once(|| {
                    log::warn!(
                        "a symbol table is too large for the memory limit, so its binary gets no names"
                    )
                });
                return false;
            }
            if !self.drop_largest_dwarf(|_| true) {
                self.evict_least_recent();
            }
        }
        true
    }

    fn could_make_room(&self, bytes: u64, wanted: u64) -> bool {
        !self.entries.is_empty()
            && (wanted <= self.share || self.budget.has_room_for(bytes.saturating_sub(self.held())))
    }

    fn held(&self) -> u64 {
        self.entries.values().map(|entry| entry.symbols.held_bytes()).sum()
    }

    fn system_dwarf(&self) -> u64 {
        let libraries = self.entries.values().filter(|entry| entry.is_system_library);
        libraries.map(|entry| entry.symbols.dwarf_bytes()).sum()
    }

    fn fits(&self, bytes: u64) -> bool {
        self.held().saturating_add(bytes) <= self.share
    }

    /// For when the recording as a whole is short of memory, which may be said every second.
    pub fn shed(&mut self) {
        self.entries.values().for_each(|entry| entry.symbols.release_pages());
        self.evict_idle();
        release_freed_memory();
        let is_still_short =
            self.shed.replace(Instant::now()).is_some_and(|shed| shed.elapsed() < STILL_SHORT);
        if is_still_short && !self.drop_largest_dwarf(|_| true) && !self.fits(0) {
            self.evict_least_recent();
        }
    }

    fn evict_idle(&mut self) {
        if self.entries.extract_if(|_, entry| entry.used.elapsed() >= IDLE).count() > 0 {
            release_freed_memory();
        }
    }

    fn evict_least_recent(&mut self) {
        let oldest = self.entries.iter().min_by_key(|(_, entry)| entry.used).map(|(&binary, _)| binary);
        oldest.inspect(|&binary| self.remove(binary));
        self.budget.report(Degradation::Caches);
        release_freed_memory();
    }

    /// The binary stays in the cache, so its DWARF is not loaded again. Returns whether any had some.
    fn drop_largest_dwarf(&mut self, may_go: fn(&Entry) -> bool) -> bool {
        let dwarf = |entry: &&mut Entry| entry.symbols.dwarf_bytes();
        let Some(largest) =
            self.entries.values_mut().filter(|entry| may_go(entry) && dwarf(entry) > 0).max_by_key(dwarf)
        else {
            return false;
        };
        largest.symbols.drop_dwarf();
        self.budget.report(Degradation::Dwarf);
        release_freed_memory();
        true
    }
}
