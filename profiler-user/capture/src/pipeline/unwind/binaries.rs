//! The binaries in use: their numbers, their runtimes, their unwind tables here and in the kernel, and when they are
//! closed. Each is a local file or a copy, so nothing here waits for a server.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_code::binary::{Binary, Identity, copies, hex};
use profiler_code::runtimes::{CodeRecord, Runtime, count_out_anchors};
use profiler_code::unwind::{Tables, UserStack};
use profiler_common::address::FileOffset;
use profiler_common::runtime::{COUNTED_ANCHOR, RuntimeBinary, RuntimeFrame, Thread};
use profiler_common::unwind::{
    BinaryId, Column, PAGE_BYTES, PageSpan, Row, Rule, RuntimeId, Site, find_rule,
};
use profiler_support::cache::Cache;
use profiler_support::clock::{self, SECOND_NS};

use super::runtimes::{Runtimes, SampledProcess};
use crate::pipeline::config::Config;
use crate::pipeline::name::{BinaryInfo, Namer};
use crate::pipeline::source::{Host, KernelMaps};
use crate::process::FileName;

/// A binary's tables go to the kernel once this many stack copies have passed through it.
const HOT_COPIES: u32 = 3;
/// After this many, a page brings its neighbours: a copy costs as much as building several.
const BUSY_COPIES: u32 = 16;
const NEIGHBOURS: u64 = 8;
/// An open file blocks unmounting and keeps a deleted file's space, so it is closed this long after
/// its last user has ended.
const UNUSED_NS: u64 = 5 * SECOND_NS;
const MAX_REMEMBERED: usize = 1 << 16;

pub struct Binaries {
    pub namer: Namer,
    pub runtimes: Runtimes,
    /// It outlives closing, so that a binary that comes back has the same sites.
    ids: HashMap<Key, BinaryId>,
    last_serial: u32,
    open: HashMap<BinaryId, Entry>,
    max_open: usize,
    /// The open binaries that a device and an inode are sure to stand for.
    inodes: HashMap<(u64, u64), BinaryId>,
    pages: Cache<Site, Vec<Row>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Binary(Identity),
    /// The path, build id and mapped offsets of a file that could not be opened.
    Missing(String, String, Range<FileOffset>),
}

#[derive(Default)]
struct Entry {
    /// `None` for a file that could not be opened.
    tables: Option<Arc<Tables>>,
    runtime: Option<Box<RuntimeBinary>>,
    copies: u32,
    used_ns: u64,
    /// A process that has used it and was alive when last checked, and the latest one.
    users: [u32; 2],
    /// When the kernel was told to forget it. Samples from before then still need it.
    evicted_ns: Option<u64>,
}

impl Binaries {
    pub fn new(config: &Config, namer: Namer) -> Self {
        let (ids, open, inodes) = Default::default();
        let runtimes = Runtimes::new(config.runtimes);
        let pages = Cache::weighted(config.limits.cached_unwind_rows, |_, rows: &Vec<Row>| rows.len() + 8);
        Self {
            namer,
            runtimes,
            ids,
            last_serial: 0,
            open,
            max_open: config.limits.open_binaries,
            inodes,
            pages,
        }
    }

    /// Returns its number, which an equal binary may already have. `None` once numbers have run out.
    pub fn add(&mut self, host: &mut dyn Host, binary: Binary) -> Option<BinaryId> {
        let key = Key::Binary(binary.identity());
        let known = self.ids.get(&key).copied().filter(|&id| !self.is_damaged(id));
        let runtime = match known.and_then(|id| Some((id, self.open.get(&id)?))) {
            Some((id, entry)) => entry.runtime.clone().map(|settings| (id.runtime(), settings)),
            None => self.runtimes.recognize(&binary),
        };
        let runtime_id = runtime.as_ref().map_or(RuntimeId::NONE, |(id, _)| *id);
        let id = known.or_else(|| self.new_id(key, &binary.path, runtime_id))?;
        if let Some((_, settings)) = runtime.as_ref().filter(|_| !self.is_current(id)) {
            self.runtimes.tell_kernel(host, id, &binary, settings);
        }
        let (path, build_id) = (binary.path.clone(), hex(&binary.layout.build_id));
        let code = binary.layout.code().copied().collect();
        let htlhash = binary.htlhash().unwrap_or_default();
        let info = BinaryInfo { path, build_id, htlhash, code, offsets: FileOffset(0)..Site::MAX_OFFSET };
        let runtime = runtime.map(|(_, settings)| settings);
        let has_unwinder = self.runtimes.unwinding() & runtime_id.bit() != 0;
        self.enter(id, info, || {
            let mut tables = Tables::new(binary);
            tables.has_unwinder = has_unwinder;
            Entry { tables: Some(Arc::new(tables)), runtime, ..Entry::default() }
        });
        Some(id)
    }

    pub fn add_missing(
        &mut self,
        path: String,
        build_id: String,
        offsets: Range<FileOffset>,
    ) -> Option<BinaryId> {
        let key = Key::Missing(path.clone(), build_id.clone(), offsets.clone());
        let id = self.ids.get(&key).copied().or_else(|| self.new_id(key, &path, RuntimeId::NONE))?;
        self.enter(id, BinaryInfo { path, build_id, offsets, ..BinaryInfo::default() }, Entry::default);
        Some(id)
    }

    fn new_id(&mut self, key: Key, path: &str, runtime: RuntimeId) -> Option<BinaryId> {
        if self.ids.len() >= MAX_REMEMBERED {
            self.ids.retain(|_, id| self.open.contains_key(id));
        }
        self.last_serial = Some(self.last_serial + 1).filter(|&next| next <= BinaryId::MAX_SERIAL)?;
        log::debug!("binary {}: {path}", self.last_serial);
        let id = BinaryId::new(self.last_serial, runtime);
        self.ids.insert(key, id);
        Some(id)
    }

    fn enter(&mut self, id: BinaryId, info: BinaryInfo, open: impl FnOnce() -> Entry) {
        let entry = self.open.entry(id).or_insert_with(|| {
            self.namer.open(id, info);
            open()
        });
        (entry.used_ns, entry.evicted_ns) = (clock::monotonic_ns(), None);
    }

    /// Lets [`Self::by_inode`] find it, if no other file can come to have that name while it is open.
    pub fn remember_inode(&mut self, host: &dyn Host, name: &FileName, id: BinaryId) {
        // Its descriptor keeps the inode's number from being reused. A copy cannot tell whether its original changes.
        let holds_inode = self.binary(id).is_some_and(|Binary { file, .. }| {
            !file.is_copy() && (file.stamp().device, file.stamp().inode) == (name.device, name.inode)
        });
        if holds_inode || !host.is_live() {
            self.inodes.insert((name.device, name.inode), id);
        }
    }

    /// The number of this very file, if it is open.
    pub fn by_inode(&self, name: &FileName) -> Option<BinaryId> {
        let id = *self.inodes.get(&(name.device, name.inode)).filter(|&&id| self.is_current(id))?;
        self.binary(id)
            .is_none_or(|binary| name.path.ends_with(binary.name()) && binary.file.is_intact())
            .then_some(id)
    }

    /// The runtime that a binary holds, the binary, and its settings.
    pub fn runtime_in(&mut self, id: BinaryId) -> Option<(&mut dyn Runtime, &Binary, &RuntimeBinary)> {
        let runtime = self.runtimes.get(id.runtime())?;
        let entry = self.open.get(&id)?;
        Some((runtime, &entry.tables.as_ref()?.binary, entry.runtime.as_ref()?))
    }

    /// Appends a waiting thread's frames in the interpreter that this binary holds. Returns false if it has more.
    pub fn list_frames(
        &mut self,
        id: BinaryId,
        process: &SampledProcess,
        thread: &Thread,
        frames: &mut Vec<RuntimeFrame>,
    ) -> bool {
        let tables = self.open.get(&id).and_then(|entry| entry.tables.as_ref());
        match (tables, self.runtimes.in_process(id.runtime(), process)) {
            (Some(tables), Some((runtime, Some(instance)))) => {
                runtime.list_frames(&instance, &tables.binary, thread, frames)
            }
            _ => true,
        }
    }

    /// Says which native frames run the frames that have counted anchors.
    pub fn find_anchors(&mut self, stack: &mut UserStack) {
        let counted = stack.runtime_frames.iter().filter(|frame| frame.anchor == COUNTED_ANCHOR);
        let mut runtimes = counted.fold(0, |set, frame| set | frame.code.runtime().bit());
        if runtimes == 0 {
            return;
        }
        for index in 0..stack.sites.len() {
            if let Some((id, _)) = stack.sites[index].binary()
                && runtimes & id.runtime().bit() != 0
                && let Some((runtime, _, settings)) = self.runtime_in(id)
            {
                runtimes &= !id.runtime().bit();
                runtime.find_anchors(settings, stack);
            }
        }
        count_out_anchors(stack, |site| self.is_evaluator(site));
    }

    fn is_evaluator(&mut self, site: Site) -> bool {
        let Some((id, offset)) = site.binary() else { return false };
        self.runtime_in(id).is_some_and(|(runtime, _, settings)| runtime.is_evaluator(settings, offset))
    }

    pub fn learn(&mut self, record: &CodeRecord) {
        if let Some((runtime, binary, settings)) = self.runtime_in(record.header.binary) {
            runtime.learn(record, binary, settings);
        }
    }

    fn tables(&self, id: BinaryId) -> Option<&Arc<Tables>> {
        self.open.get(&id)?.tables.as_ref()
    }

    /// `None` if its file could not be opened.
    pub fn binary(&self, id: BinaryId) -> Option<&Binary> {
        self.tables(id).map(|tables| &tables.binary)
    }

    fn is_damaged(&self, id: BinaryId) -> bool {
        self.binary(id).is_some_and(|binary| !binary.file.is_intact())
    }

    /// Whether its sites may still be used, and given to the kernel.
    pub fn is_current(&self, id: BinaryId) -> bool {
        self.open.get(&id).is_some_and(|entry| entry.evicted_ns.is_none())
    }

    pub fn is_go(&self, site: Site) -> bool {
        site.binary().and_then(|(id, _)| self.binary(id)).is_some_and(|binary| binary.go.is_some())
    }

    pub fn is_missing(&self, site: Site) -> bool {
        site.binary().is_some_and(|(id, _)| self.tables(id).is_none())
    }

    /// `None` if the file can no longer be read.
    pub fn rule(&mut self, host: &mut dyn Host, site: Site) -> Option<Rule> {
        self.rule_in(host, site, site.page())
    }

    /// Likewise in the table of one column. Few stacks need one, so its page goes to the kernel at once.
    pub fn column(&mut self, host: &mut dyn Host, site: Site, column: Column) -> Option<Rule> {
        let page = site.page_of_column(column);
        let rule = self.rule_in(host, site, page)?;
        if site.binary().is_some_and(|(id, _)| self.is_current(id))
            && let Some(maps) = host.kernel_maps().filter(|maps| !maps.has_page(page))
        {
            maps.load_page(page, self.pages.peek(&page)?);
        }
        Some(rule)
    }

    fn rule_in(&mut self, host: &mut dyn Host, site: Site, page: Site) -> Option<Rule> {
        let Some((_, offset)) = site.binary() else { return Some(Rule::NONE) };
        let rows = self.page(host.kernel_maps(), page)?;
        find_rule(PageSpan { first: 0, rows: rows.len() as u32 }, offset.0, |index| {
            rows.get(index as usize).copied()
        })
    }

    fn page(&mut self, maps: Option<&mut dyn KernelMaps>, page: Site) -> Option<&Vec<Row>> {
        if self.pages.peek(&page).is_some() {
            return self.pages.get(&page);
        }
        let (id, offset) = page.page().binary()?;
        let build = |tables: &Arc<Tables>| match page.column_of_page() {
            Some(column) => tables.page_of_column(offset, column),
            None => tables.page(offset),
        };
        let rows = match self.open.get(&id)?.tables.as_ref().map(build) {
            Some(Some(rows)) => rows,
            Some(None) if self.is_damaged(id) => {
                // Another copy of it may still be running, and is opened at its next sample.
                self.evict(maps, id);
                return None;
            }
            _ => vec![Row::new(0, Rule::NONE)],
        };
        Some(self.pages.insert(page, rows))
    }

    /// After a stack copy, gives the kernel the pages of the hot binaries among these sites. A copy that
    /// was cut makes them all hot, since only the kernel can reach the rest of that stack.
    pub fn load_hot_pages(&mut self, maps: &mut dyn KernelMaps, sites: &[Site], was_cut: bool) {
        let mut pages: Vec<_> = sites.iter().filter_map(|site| site.page().binary()).collect();
        pages.sort_unstable();
        pages.dedup();
        for pages in pages.chunk_by(|one, next| one.0 == next.0) {
            let Some(entry) = self.open.get_mut(&pages[0].0).filter(|entry| entry.evicted_ns.is_none())
            else {
                continue;
            };
            entry.copies = entry.copies.saturating_add(if was_cut { HOT_COPIES } else { 1 });
            let copies = entry.copies;
            for &(id, offset) in pages.iter().filter(|_| copies >= HOT_COPIES) {
                let page = Site::in_binary(id, offset);
                if !maps.has_page(page)
                    && let Some(rows) = self.page(Some(maps), page)
                {
                    maps.load_page(page, rows);
                    if copies >= BUSY_COPIES && maps.has_ample_room() {
                        self.load_neighbours(maps, id, offset);
                    }
                }
            }
        }
    }

    fn load_neighbours(&self, maps: &mut dyn KernelMaps, id: BinaryId, offset: FileOffset) -> Option<()> {
        let tables = self.tables(id)?;
        let first = offset.0 - offset.0 % (NEIGHBOURS * PAGE_BYTES);
        for offset in (0..NEIGHBOURS).map(|index| FileOffset(first + index * PAGE_BYTES)) {
            let page = Site::in_binary(id, offset);
            if !maps.has_page(page) && tables.binary.layout.code_at_offset(offset).is_some() {
                maps.load_page(page, &tables.page(offset)?);
            }
        }
        Some(())
    }

    pub fn note_use(&mut self, sites: impl Iterator<Item = Site>, pid: u32, time_ns: u64) {
        let mut previous = None;
        for (id, _) in sites.filter_map(Site::binary) {
            if previous.replace(id) != Some(id)
                && let Some(entry) = self.open.get_mut(&id).filter(|entry| entry.tables.is_some())
            {
                (entry.used_ns, entry.users[1]) = (entry.used_ns.max(time_ns), pid);
            }
        }
    }

    pub fn request_names(&mut self, host: &dyn Host, sites: Vec<Site>) {
        // A file's frames are asked for all at once, so no binary's symbols need be kept for more.
        self.namer.request(sites, |id| self.tables(id).cloned(), host.is_live());
    }

    pub fn has_surplus(&self) -> bool {
        self.open.len() > self.max_open
    }

    /// Closes the older half at once, which is right only if no sample is on its way.
    pub fn close_surplus(&mut self, host: &mut dyn Host) {
        self.evict_least_recent(host, self.max_open / 2);
        self.close_evicted(u64::MAX);
        self.namer.caught_up().recv().ok();
    }

    /// Evicts what is no longer used, and closes what no sample after `handled_to_ns` can refer to.
    pub fn sweep(&mut self, host: &mut dyn Host, handled_to_ns: u64) {
        self.close_evicted(handled_to_ns);
        self.runtimes.sweep(host, handled_to_ns);
        copies::sweep();
        let mut unused = Vec::new();
        for (&id, entry) in self.open.iter_mut().filter(|(_, entry)| entry.evicted_ns.is_none()) {
            entry.users[0] =
                entry.users.into_iter().find(|&pid| pid != 0 && !host.has_ended(pid)).unwrap_or(0);
            // A file that could not be opened is tried again after a while.
            let is_unused =
                (entry.users[0] == 0 || entry.tables.is_none()) && entry.used_ns + UNUSED_NS < handled_to_ns;
            if is_unused || entry.tables.as_ref().is_some_and(|tables| !tables.binary.file.is_intact()) {
                unused.push(id);
            }
        }
        unused.into_iter().for_each(|id| self.evict(host.kernel_maps(), id));
        self.evict_least_recent(host, self.max_open);
    }

    fn evict_least_recent(&mut self, host: &mut dyn Host, kept: usize) {
        let current = self.open.iter().filter(|(_, entry)| entry.evicted_ns.is_none());
        let mut by_use: Vec<_> = current.map(|(&id, entry)| (entry.used_ns, id)).collect();
        by_use.sort_unstable();
        by_use.into_iter().rev().skip(kept).for_each(|(_, id)| self.evict(host.kernel_maps(), id));
    }

    fn evict(&mut self, maps: Option<&mut dyn KernelMaps>, id: BinaryId) {
        if let Some(maps) = maps {
            maps.evict(id);
        }
        if self.is_damaged(id) {
            self.ids.retain(|_, known| *known != id);
        }
        if let Some(entry) = self.open.get_mut(&id) {
            entry.evicted_ns.get_or_insert(clock::monotonic_ns());
        }
    }

    fn close_evicted(&mut self, handled_to_ns: u64) {
        let is_over = |entry: &Entry| {
            entry.evicted_ns.is_some_and(|evicted_ns| evicted_ns + SECOND_NS <= handled_to_ns)
        };
        self.open.extract_if(|_, entry| is_over(entry)).for_each(|(id, _)| self.namer.close(id));
        self.inodes.retain(|_, id| self.open.contains_key(id));
    }

    /// Frees what can be made again. The kernel keeps its rows.
    pub fn shed(&mut self) {
        self.pages.clear();
        let open = self.open.values().filter_map(|entry| entry.tables.as_ref());
        open.for_each(|tables| tables.binary.file.release_pages());
        self.namer.shed();
    }
}
