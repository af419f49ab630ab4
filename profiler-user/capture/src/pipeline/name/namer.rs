//! The thread that names native frames as they first appear, while their files are still as they ran.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use foldhash::{HashMap, HashSet};
use profiler_code::binary::{DebugFinder, hex};
use profiler_code::unwind::Tables;
use profiler_common::unwind::{BinaryId, Site};
use profiler_support::sync::lock;
use profiler_support::{clock, worker};

use super::names::{BinaryInfo, Names};
use super::symbol_cache::SymbolCache;
use crate::pipeline::budget::Budget;

/// The DWARF parser and the demanglers recurse.
const STACK_BYTES: usize = 16 << 20;
/// Between two searches for the debug files whose places did not answer.
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);

enum Request {
    /// All of the sites are in this binary.
    Name(BinaryId, Arc<Tables>, Vec<Site>),
    Close(BinaryId),
    Shed,
    /// Puts the debug files that have been fetched to use, and then drops the token.
    CatchUp(Sender<()>),
}

/// The way to the thread, which ends once this is dropped. Its queue is bounded by the aggregator's frames, since each
/// site is asked for once, and a recording ends if the thread stalls.
pub struct Namer {
    requests: Sender<Request>,
    names: Arc<Mutex<Names>>,
    _running: Sender<()>,
}

impl Namer {
    /// The receiver disconnects once the namer is dropped and the thread has done its work.
    pub fn start(
        finder: Arc<DebugFinder>,
        names: Arc<Mutex<Names>>,
        budget: Arc<Budget>,
    ) -> io::Result<(Self, Receiver<()>)> {
        let ((requests, queue), (running, ended)) = (channel(), channel());
        let namer = Self { requests, names: names.clone(), _running: running.clone() };
        let builder = thread::Builder::new().name("profiler-name".into()).stack_size(STACK_BYTES);
        worker::spawn(builder, move || {
            let (open, unanswered, awaited) = Default::default();
            let mut worker =
                Worker { finder, names, cache: SymbolCache::new(budget), open, unanswered, awaited };
            worker.run(&queue);
            // Nobody needs to wait for the symbols to be freed.
            drop(running);
        })?;
        Ok((namer, ended))
    }

    pub fn open(&self, binary: BinaryId, info: BinaryInfo) {
        lock(&self.names).open(binary, info);
    }

    pub fn close(&self, binary: BinaryId) {
        lock(&self.names).close(binary);
        self.requests.send(Request::Close(binary)).ok();
    }

    /// Asks for the names that have not been asked for yet. `tables` gives an open binary.
    pub fn request(
        &self,
        mut sites: Vec<Site>,
        tables: impl Fn(BinaryId) -> Option<Arc<Tables>>,
        keeps_symbols: bool,
    ) {
        let binary_of = |site: &Site| site.binary().map(|(binary, _)| binary);
        lock(&self.names).note_use(&mut sites, clock::monotonic_ns());
        sites.sort_unstable();
        for sites in sites.chunk_by(|one, next| binary_of(one) == binary_of(next)) {
            if let Some(binary) = binary_of(&sites[0])
                && let Some(tables) = tables(binary)
            {
                lock(&self.names).note_request();
                self.requests.send(Request::Name(binary, tables, sites.into())).ok();
                if !keeps_symbols {
                    self.requests.send(Request::Close(binary)).ok();
                }
            }
        }
    }

    /// The receiver disconnects once all that was asked for has its name.
    pub fn caught_up(&self) -> Receiver<()> {
        let (token, done) = channel();
        self.requests.send(Request::CatchUp(token)).ok();
        done
    }

    /// For when memory is short.
    pub fn shed(&self) {
        self.requests.send(Request::Shed).ok();
    }
}

struct Worker {
    finder: Arc<DebugFinder>,
    names: Arc<Mutex<Names>>,
    cache: SymbolCache,
    open: HashMap<BinaryId, Arc<Tables>>,
    /// The open binaries that may have a debug file in a place that did not answer.
    unanswered: HashSet<BinaryId>,
    /// The id of the file that debuginfod was asked for, for each open binary that lacks one.
    awaited: HashMap<BinaryId, String>,
}

impl Worker {
    fn run(&mut self, requests: &Receiver<Request>) {
        let mut searched = Instant::now();
        loop {
            let patience = if self.unanswered.is_empty() { Duration::MAX } else { SEARCH_INTERVAL };
            match requests.recv_timeout(patience) {
                Ok(Request::Close(binary)) => self.close(binary),
                Ok(Request::Name(binary, tables, sites)) => {
                    self.name(binary, tables, &sites);
                    lock(&self.names).note_answer();
                }
                Ok(Request::Shed) => self.cache.shed(),
                Ok(Request::CatchUp(_token)) => self.use_fetched(|_, _| true),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.finish(),
            }
            if searched.elapsed() >= SEARCH_INTERVAL {
                self.search_again();
                searched = Instant::now();
            }
        }
    }

    fn name(&mut self, binary: BinaryId, tables: Arc<Tables>, sites: &[Site]) {
        let address = |site: &Site| {
            let (_, offset) = site.binary()?;
            Some((*site, tables.binary.layout.code_at_offset(offset)?.address_of(offset)))
        };
        let (sites, addresses): (Vec<_>, Vec<_>) = sites.iter().filter_map(address).unzip();
        let namings = self.cache.name(binary, &tables, &addresses, &self.finder);
        lock(&self.names).add_names(sites.into_iter().zip(namings));
        self.open.insert(binary, tables);
        if self.cache.is_search_unanswered(binary) {
            self.unanswered.insert(binary);
        }
        if let Some(client) = &self.finder.debuginfod
            && let Some(id) = self.cache.missing_file(binary)
            && self.awaited.get(&binary) != Some(&id)
        {
            client.request(&id);
            self.awaited.insert(binary, id);
        }
    }

    fn close(&mut self, binary: BinaryId) {
        self.open.remove(&binary);
        self.unanswered.remove(&binary);
        self.awaited.remove(&binary);
        self.cache.remove(binary);
    }

    /// For a binary that may have a new debug file.
    fn name_again(&mut self, binary: BinaryId) {
        self.cache.remove(binary);
        self.awaited.remove(&binary);
        let sites = lock(&self.names).sites_in(binary);
        self.name(binary, self.open[&binary].clone(), &sites);
    }

    fn search_again(&mut self) {
        let answered =
            self.unanswered.extract_if(|binary| self.finder.find(&self.open[binary].binary).is_ok());
        answered.collect::<Vec<_>>().into_iter().for_each(|binary| self.name_again(binary));
    }

    /// Also asks again for what has not come, since a server may have failed or been given the file meanwhile.
    fn use_fetched(&mut self, is_wanted: fn(&Tables, &str) -> bool) {
        let Some(client) = &self.finder.debuginfod else { return };
        let mut outdated = Vec::new();
        for (&binary, id) in self.awaited.iter().filter(|(binary, id)| is_wanted(&self.open[binary], id)) {
            match client.cached(id) {
                Some(_) => outdated.push(binary),
                None => client.request(id),
            }
        }
        outdated.into_iter().for_each(|binary| self.name_again(binary));
    }

    fn finish(&mut self) {
        self.search_again();
        // A binary's own debug file is put to use on the finished profile, but a supplement cannot be.
        self.use_fetched(|tables, id| hex(&tables.binary.layout.build_id) != id);
    }
}
