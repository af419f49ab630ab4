//! The binaries in use: their numbers, their unwind tables here and in the kernel, and when they are closed.
//! Each is a local file or a copy, so nothing here waits for a server.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use profiler_code::binary::{Binary, Identity, broker, copies, hex};
use profiler_code::runtimes::Interpreter;
use profiler_code::unwind::Tables;
use profiler_common::address::FileOffset;
use profiler_common::unwind::{PAGE_BYTES, PageSpan, Row, Rule, Site, find_rule};
use profiler_support::clock::{self, SECOND_NS};
use profiler_support::sync::lock;

use super::lexicon::{Lexicon, Origin};
use super::name::Request;
use super::saved_mappings::SavedMappings;
use crate::kernel::{KernelRuntimes, KernelTables};
use crate::process::{FileName, procfs};

/// A binary's tables go to the kernel once this many stack copies have passed through it.
const HOT_COPIES: u32 = 3;
/// After this many, a page brings its neighbours: a copy costs as much as building several.
const BUSY_COPIES: u32 = 16;
const NEIGHBOURS: u64 = 8;
/// An open file blocks unmounting and keeps a deleted file's space, so it is closed this long after
/// its last user has ended.
const UNUSED_NS: u64 = 5 * SECOND_NS;
/// Past this many, the least recently used are closed even while their processes live.
const MAX_OPEN: usize = 1024;
const MAX_REMEMBERED: usize = 1 << 16;
const MAX_WARNINGS: usize = 64;
const MAX_CACHED_ROWS: usize = 1 << 18;

pub struct Catalog {
    pub kernel: KernelTables,
    pub runtimes: KernelRuntimes,
    pub saved_mappings: SavedMappings,
    namer: Sender<Request>,
    lexicon: Arc<Mutex<Lexicon>>,
    /// Outlives closing, so that a binary that comes back has the same sites.
    numbers: HashMap<Key, u32>,
    last_serial: u32,
    open: HashMap<u32, Entry>,
    /// The open binaries that are on no overlay, by device and inode.
    inodes: HashMap<(u64, u64), u32>,
    pages: HashMap<Site, Vec<Row>>,
    cached_rows: usize,
    warnings: HashSet<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Binary(Identity),
    /// The path of a file that could not be opened.
    Missing(String),
}

struct Entry {
    /// `None` for a file that could not be opened.
    tables: Option<Arc<Tables>>,
    interpreter: Option<Interpreter>,
    copies: u32,
    used_ns: u64,
    /// A process that has used it and was alive when last checked, and the latest one.
    users: [u32; 2],
    /// When the kernel was told to forget it. Ticks from before then still need it.
    evicted_ns: Option<u64>,
}

impl Catalog {
    pub fn new(
        kernel: KernelTables,
        runtimes: KernelRuntimes,
        namer: Sender<Request>,
        lexicon: Arc<Mutex<Lexicon>>,
    ) -> Self {
        broker::limit_waiting();
        let (numbers, open, inodes, pages, warnings) = Default::default();
        Self {
            kernel,
            runtimes,
            saved_mappings: SavedMappings::default(),
            namer,
            lexicon,
            numbers,
            last_serial: 0,
            open,
            inodes,
            pages,
            cached_rows: 0,
            warnings,
        }
    }

    /// Returns its number, which an equal binary may already have. `None` once numbers have run out.
    pub fn add(&mut self, binary: Binary) -> Option<u32> {
        let origin = Origin {
            path: binary.path.clone(),
            build_id: hex(&binary.layout.build_id),
            code: binary.layout.code().copied().collect(),
            is_open: true,
        };
        self.enter(Key::Binary(binary.identity()), origin, Some(binary))
    }

    /// Like [`Self::add`], for a file that [`Self::by_inode`] may find from now on.
    pub fn add_plain(&mut self, binary: Binary) -> Option<u32> {
        let number = self.add(binary)?;
        let file = &self.tables(number)?.binary.file;
        // A copy cannot tell whether its original has changed.
        if !file.is_copy() {
            self.inodes.insert((file.stamp().device, file.stamp().inode), number);
        }
        Some(number)
    }

    pub fn add_missing(&mut self, path: String) -> Option<u32> {
        self.enter(
            Key::Missing(path.clone()),
            Origin { path, build_id: String::new(), code: Vec::new(), is_open: true },
            None,
        )
    }

    fn enter(&mut self, key: Key, origin: Origin, binary: Option<Binary>) -> Option<u32> {
        if self.numbers.len() >= MAX_REMEMBERED {
            self.numbers.retain(|_, number| self.open.contains_key(number));
        }
        let known = self.numbers.get(&key).copied().filter(|&number| !self.is_damaged(number));
        let interpreter = match known.and_then(|number| self.open.get(&number)) {
            Some(entry) => entry.interpreter,
            None => binary.as_ref().and_then(|binary| self.find_interpreter(binary)),
        };
        let number = match known {
            Some(number) => number,
            None => {
                self.last_serial = Some(self.last_serial + 1).filter(|&next| next <= Site::MAX_SERIAL)?;
                log::debug!("binary {}: {}", self.last_serial, origin.path);
                let runtime = interpreter.map_or(0, |interpreter| interpreter.runtime() as u32);
                *self.numbers.entry(key).insert_entry(Site::binary_number(self.last_serial, runtime)).get()
            }
        };
        if let Some(interpreter) = interpreter.filter(|_| !self.is_current(Site::in_binary(number, 0)))
            && let Err(error) = self.runtimes.add(number, &interpreter)
        {
            self.warn_once(format!("{} gets no interpreted frames: {error:#}", origin.path));
        }
        let entry = self.open.entry(number).or_insert_with(|| {
            lock(&self.lexicon).open(number, origin);
            let tables = binary.map(|binary| Arc::new(Tables::new(binary)));
            Entry { tables, interpreter, copies: 0, used_ns: 0, users: [0; 2], evicted_ns: None }
        });
        (entry.used_ns, entry.evicted_ns) = (clock::monotonic_ns(), None);
        Some(number)
    }

    fn find_interpreter(&mut self, binary: &Binary) -> Option<Interpreter> {
        Interpreter::find(binary).unwrap_or_else(|kind| {
            self.warn_once(format!(
                "{} is {kind}, which is not supported: its stacks are native",
                binary.path
            ));
            None
        })
    }

    fn warn_once(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(warning.clone()) {
            log::warn!("{warning}");
        }
    }

    pub fn interpreter(&self, number: u32) -> Option<(&Interpreter, &Binary)> {
        let entry = self.open.get(&number)?;
        Some((entry.interpreter.as_ref()?, &entry.tables.as_ref()?.binary))
    }

    fn tables(&self, number: u32) -> Option<&Arc<Tables>> {
        self.open.get(&number)?.tables.as_ref()
    }

    fn is_damaged(&self, number: u32) -> bool {
        self.tables(number).is_some_and(|tables| !tables.binary.file.is_intact())
    }

    /// Whether a site found earlier may still be used, and given to the kernel.
    pub fn is_current(&self, site: Site) -> bool {
        site.binary()
            .is_none_or(|(number, _)| self.open.get(&number).is_some_and(|entry| entry.evicted_ns.is_none()))
    }

    pub fn is_missing(&self, site: Site) -> bool {
        site.binary().is_some_and(|(number, _)| self.tables(number).is_none())
    }

    /// `None` if the file can no longer be read.
    pub fn rule(&mut self, site: Site) -> Option<Rule> {
        let Some((_, offset)) = site.binary() else { return Some(Rule::NONE) };
        let rows = self.page(site.page())?;
        find_rule(PageSpan { first: 0, rows: rows.len() as u32 }, offset, |index| {
            rows.get(index as usize).copied()
        })
    }

    fn page(&mut self, page: Site) -> Option<&[Row]> {
        if !self.pages.contains_key(&page) {
            let (number, offset) = page.binary()?;
            let rows =
                match self.open.get(&number)?.tables.as_ref().map(|tables| tables.page(FileOffset(offset))) {
                    Some(Some(rows)) => rows,
                    Some(None) if self.is_damaged(number) => {
                        // Another copy of it may still be running, and is opened at its next tick.
                        self.evict(number);
                        return None;
                    }
                    _ => vec![Row::new(0, Rule::NONE)],
                };
            if self.cached_rows > MAX_CACHED_ROWS {
                (self.pages, self.cached_rows) = Default::default();
            }
            self.cached_rows += rows.len() + 8;
            self.pages.insert(page, rows);
        }
        self.pages.get(&page).map(Vec::as_slice)
    }

    /// After a stack copy: gives the kernel the pages of the hot binaries among these sites. A copy that
    /// was cut makes them all hot, since only the kernel can reach the rest of that stack.
    pub fn warm(&mut self, sites: &[Site], was_cut: bool) {
        let mut pages: Vec<_> =
            sites.iter().filter(|&&site| self.is_current(site)).map(|site| site.page()).collect();
        pages.sort_unstable_by_key(|page| page.0);
        pages.dedup();
        let number = |page: &Site| page.binary().map(|(number, _)| number);
        for pages in pages.chunk_by(|one, next| number(one) == number(next)) {
            let Some(entry) = number(&pages[0]).and_then(|number| self.open.get_mut(&number)) else {
                continue;
            };
            entry.copies = entry.copies.saturating_add(if was_cut { HOT_COPIES } else { 1 });
            if entry.copies < HOT_COPIES {
                continue;
            }
            let is_busy = entry.copies >= BUSY_COPIES;
            for &page in pages {
                if !self.kernel.has_page(page) && self.page(page).is_some() {
                    self.kernel.load_page(page, &self.pages[&page]);
                    if is_busy && self.kernel.has_ample_room() {
                        self.load_neighbours(page);
                    }
                }
            }
        }
    }

    fn load_neighbours(&mut self, page: Site) -> Option<()> {
        let (number, offset) = page.binary()?;
        let tables = self.tables(number)?.clone();
        let first = offset - offset % (NEIGHBOURS * PAGE_BYTES);
        for offset in (0..NEIGHBOURS).map(|index| first + index * PAGE_BYTES) {
            let page = Site::in_binary(number, offset);
            if !self.kernel.has_page(page)
                && tables.binary.layout.code_at_offset(FileOffset(offset)).is_some()
            {
                self.kernel.load_page(page, &tables.page(FileOffset(offset))?);
            }
        }
        Some(())
    }

    /// The open binary that is this very file. Its descriptor keeps the inode's number from being reused.
    pub fn by_inode(&self, file: &FileName) -> Option<(u32, &Binary)> {
        let number = *self.inodes.get(&(file.device, file.inode))?;
        let binary = &self.tables(number).filter(|_| self.is_current(Site::in_binary(number, 0)))?.binary;
        let stamp = binary.file.stamp();
        let is_it =
            (stamp.device, stamp.inode) == (file.device, file.inode) && file.path.ends_with(binary.name());
        (is_it && binary.file.is_intact()).then_some((number, binary))
    }

    pub fn note_use(&mut self, sites: &[Site], pid: u32, time_ns: u64) {
        let mut previous = None;
        for (number, _) in sites.iter().filter_map(|site| site.binary()) {
            if previous.replace(number) != Some(number)
                && let Some(entry) = self.open.get_mut(&number).filter(|entry| entry.tables.is_some())
            {
                (entry.used_ns, entry.users[1]) = (entry.used_ns.max(time_ns), pid);
            }
        }
    }

    pub fn ask_for_names(&self, mut sites: Vec<Site>) {
        let number = |site: &Site| site.binary().map_or(0, |(number, _)| number);
        lock(&self.lexicon).note_use(&mut sites, clock::monotonic_ns());
        sites.sort_unstable_by_key(|site| site.0);
        for sites in sites.chunk_by(|one, next| number(one) == number(next)) {
            let binary = number(&sites[0]);
            if let Some(tables) = self.tables(binary).cloned() {
                self.namer.send(Request::Name { binary, tables, sites: sites.into() }).ok();
            }
        }
    }

    /// The receiver disconnects once all that was asked for has its name.
    pub fn names_done(&self) -> Receiver<()> {
        let (token, done) = channel();
        self.namer.send(Request::CatchUp(token)).ok();
        done
    }

    /// Evicts what is no longer used, and closes what no tick after `handled_to_ns` can refer to.
    pub fn sweep(&mut self, handled_to_ns: u64) {
        self.open.retain(|&binary, entry| {
            let is_needed = entry.evicted_ns.is_none_or(|evicted_ns| evicted_ns + SECOND_NS > handled_to_ns);
            if !is_needed {
                lock(&self.lexicon).close(binary);
                self.namer.send(Request::Close { binary }).ok();
            }
            is_needed
        });
        copies::sweep();
        self.inodes.retain(|_, number| self.open.contains_key(number));
        let mut unused = Vec::new();
        let mut kept = Vec::new();
        for (&number, entry) in self.open.iter_mut().filter(|(_, entry)| entry.evicted_ns.is_none()) {
            entry.users[0] = entry.users.into_iter().find(|&pid| procfs::exists(pid)).unwrap_or(0);
            // A file that could not be opened is tried again after a while.
            let is_unused =
                (entry.users[0] == 0 || entry.tables.is_none()) && entry.used_ns + UNUSED_NS < handled_to_ns;
            let is_damaged = entry.tables.as_ref().is_some_and(|tables| !tables.binary.file.is_intact());
            if is_unused || is_damaged { unused.push(number) } else { kept.push((entry.used_ns, number)) }
        }
        kept.sort_unstable();
        unused.extend(kept.iter().rev().skip(MAX_OPEN).map(|&(_, number)| number));
        unused.into_iter().for_each(|number| self.evict(number));
    }

    /// Frees what can be made again. The kernel keeps its rows.
    pub fn shed(&mut self) {
        (self.pages, self.cached_rows) = Default::default();
        let open = self.open.values().filter_map(|entry| entry.tables.as_ref());
        open.for_each(|tables| tables.binary.file.release_pages());
        self.namer.send(Request::Shed).ok();
    }

    fn evict(&mut self, number: u32) {
        self.kernel.evict(number);
        if self.interpreter(number).is_some() {
            self.runtimes.remove(number);
        }
        if self.is_damaged(number) {
            self.numbers.retain(|_, known| *known != number);
        }
        if let Some(entry) = self.open.get_mut(&number) {
            entry.evicted_ns.get_or_insert(clock::monotonic_ns());
        }
    }
}
