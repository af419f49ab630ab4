//! The thread that names native frames as they first appear, while their files are still as they ran.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use profiler_code::binary::{DebugFinder, copies, hex};
use profiler_code::unwind::Tables;
use profiler_common::address::FileOffset;
use profiler_common::unwind::Site;
use profiler_support::sync::lock;
use profiler_support::worker;

use super::budget::Budget;
use super::lexicon::Lexicon;
use super::symbol_cache::SymbolCache;

/// The DWARF parser and the demanglers recurse.
const STACK_BYTES: usize = 16 << 20;
/// Between two searches for the debug files whose places did not answer.
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);
/// Of the copies of remote binaries that no disk has room for, unless the memory limit allows less.
const MAX_COPY_BYTES: usize = 1 << 30;

/// The queue is bounded by the lexicon: each site is asked for once.
pub enum Request {
    /// All in the binary with this number.
    Name {
        binary: u32,
        tables: Arc<Tables>,
        sites: Vec<Site>,
    },
    Close {
        binary: u32,
    },
    /// Memory is short.
    Shed,
    /// Puts the debug files that have been fetched to use, and then drops the token.
    CatchUp(Sender<()>),
}

pub fn start(
    finder: Arc<DebugFinder>,
    lexicon: Arc<Mutex<Lexicon>>,
    budget: Arc<Budget>,
    working: Sender<()>,
) -> std::io::Result<Sender<Request>> {
    copies::allow_in_memory(budget.part(8, MAX_COPY_BYTES) as u64);
    let (sender, requests) = channel();
    thread::Builder::new().name("profiler-name".into()).stack_size(STACK_BYTES).spawn(move || {
        let _watch = worker::watch();
        let (open, unanswered, fetched) = Default::default();
        let mut namer = Namer { finder, lexicon, cache: SymbolCache::new(budget), open, unanswered, fetched };
        namer.run(&requests);
        copies::forget_all();
        // Before the symbols are freed, which nobody needs to wait for.
        drop(working);
    })?;
    Ok(sender)
}

struct Namer {
    finder: Arc<DebugFinder>,
    lexicon: Arc<Mutex<Lexicon>>,
    cache: SymbolCache,
    open: HashMap<u32, Arc<Tables>>,
    /// The open binaries that may have a debug file in a place that did not answer.
    unanswered: HashSet<u32>,
    /// The build ids that debuginfod had answered for at the last look.
    fetched: HashSet<String>,
}

impl Namer {
    fn run(&mut self, requests: &Receiver<Request>) {
        let mut searched = Instant::now();
        loop {
            let patience = if self.unanswered.is_empty() { Duration::MAX } else { SEARCH_INTERVAL };
            match requests.recv_timeout(patience) {
                Ok(Request::Close { binary }) => self.close(binary),
                Ok(Request::Name { binary, tables, sites }) => self.name(binary, tables, &sites),
                Ok(Request::Shed) => self.cache.shed(),
                Ok(Request::CatchUp(_token)) => self.use_fetched(),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.search_again(),
            }
            if searched.elapsed() >= SEARCH_INTERVAL {
                self.search_again();
                searched = Instant::now();
            }
        }
    }

    fn name(&mut self, binary: u32, tables: Arc<Tables>, sites: &[Site]) {
        let address = |site: &Site| {
            let offset = FileOffset(site.binary()?.1);
            Some((*site, tables.binary.layout.code_at_offset(offset)?.address_of(offset)))
        };
        let (sites, addresses): (Vec<_>, Vec<_>) = sites.iter().filter_map(address).unzip();
        let namings = self.cache.name(binary, &tables, &addresses, &self.finder);
        lock(&self.lexicon).add_names(sites.into_iter().zip(namings));
        self.open.insert(binary, tables);
        if self.cache.is_search_unanswered(binary) {
            self.unanswered.insert(binary);
        }
    }

    fn close(&mut self, binary: u32) {
        self.open.remove(&binary);
        self.unanswered.remove(&binary);
        self.cache.remove(binary);
    }

    /// For a binary that may have a new debug file.
    fn name_again(&mut self, binary: u32) {
        self.cache.remove(binary);
        let sites = lock(&self.lexicon).sites_in(binary);
        self.name(binary, self.open[&binary].clone(), &sites);
    }

    fn search_again(&mut self) {
        let answered =
            self.unanswered.extract_if(|binary| self.finder.find(&self.open[binary].binary).is_ok());
        answered.collect::<Vec<_>>().into_iter().for_each(|binary| self.name_again(binary));
    }

    fn use_fetched(&mut self) {
        let Some(client) = &self.finder.debuginfod else { return };
        let earlier = std::mem::replace(&mut self.fetched, client.progress().fetched.into_iter().collect());
        let is_new = |build_id: String| self.fetched.contains(&build_id) && !earlier.contains(&build_id);
        let outdated = self.open.iter().filter(|(_, tables)| is_new(hex(&tables.binary.layout.build_id)));
        let outdated: Vec<_> = outdated.map(|(&binary, _)| binary).collect();
        outdated.into_iter().for_each(|binary| self.name_again(binary));
    }
}
