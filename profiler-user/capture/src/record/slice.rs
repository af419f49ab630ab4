//! Cutting a recording into slices of time while it runs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use profiler_common::record::Count;
use profiler_profiles::timeline::Events;
use profiler_profiles::{Blocklist, Profile};
use profiler_support::clock;
use profiler_support::memory::release_freed_memory;
use profiler_support::sync::lock;

use super::budget::Budget;
use super::drain::Order;
use super::lexicon::Lexicon;
use super::tally::Tally;
use super::{Options, Stats, assemble, stall_limit};
use crate::kernel::TickTotals;

/// A slice waits this long for its last names, and then goes without them.
const NAMING_LIMIT: Duration = Duration::from_secs(5);

/// Between two looks at whether the recording is stopping.
const PATIENCE: Duration = Duration::from_millis(200);

/// After this long without progress, as on a file system that hangs, only a new start can help.
const HOPELESS: Duration = Duration::from_secs(300);

/// The ticks between two cuts. The blocklist has yet to be applied to the profile.
pub struct Slice {
    pub profile: Profile,
    pub stats: Stats,
    /// With ticks, the profile's samples are linked to them, and the two make a `Timeline`.
    pub events: Events,
}

/// A moment at which the kernel's counts were all taken.
#[derive(Clone, Copy)]
pub struct Boundary {
    pub time_ns: u64,
    pub unix_ns: i64,
    pub totals: TickTotals,
}

impl Boundary {
    pub fn now(totals: TickTotals) -> Self {
        Self { time_ns: clock::monotonic_ns(), unix_ns: clock::unix_ns(), totals }
    }
}

pub struct CutRequest {
    /// The resolver then keeps its tally, and goes on counting in it.
    pub is_for_snapshot: bool,
    pub reply: Sender<Cut>,
}

/// The resolver's answer to a cut.
pub struct Cut {
    pub end: Boundary,
    /// For a snapshot, only the ticks that wait outside the tally that is kept.
    pub tally: Tally,
    /// For a snapshot, the count of each stack in the tally that is kept.
    pub kept_counts: Vec<Count>,
    /// Disconnects once its places have their names.
    pub named: Receiver<()>,
}

pub struct Slicer {
    pub(super) orders: Sender<Order>,
    pub(super) tally: Arc<Mutex<Tally>>,
    pub(super) budget: Arc<Budget>,
    pub(super) lexicon: Arc<Mutex<Lexicon>>,
    pub(super) queued_bytes: Arc<AtomicUsize>,
    pub(super) options: Options,
    pub(super) cpus: usize,
    pub(super) ledger: Mutex<Ledger>,
}

pub(super) struct Ledger {
    pub last: Boundary,
    /// Of the ticks that the kernel has passed on, those in the slices so far.
    pub settled: u64,
    /// How many sites had their names when naming last made progress, and when that was.
    pub naming: (u64, u64),
}

impl Slicer {
    /// Of samples that the resolver has yet to take.
    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes.load(Ordering::Relaxed)
    }

    /// The ticks since the last cut. `None` if the recording has stopped or is stuck.
    pub fn cut(&self, blocklist: &Blocklist, is_stopping: impl Fn() -> bool) -> Option<Slice> {
        if self.has_given_up_naming() {
            return None;
        }
        let Cut { end, tally, .. } = self.ask_resolver(false, is_stopping)?;
        let mut slice = self.close(tally, end, blocklist);
        slice.stats.add_unnamed(&slice.profile, blocklist);
        lock(&self.lexicon).forget_unused(end.time_ns);
        Some(slice)
    }

    /// Also waits a while for the names.
    pub(super) fn ask_resolver(&self, is_for_snapshot: bool, is_stopping: impl Fn() -> bool) -> Option<Cut> {
        let (reply, answer) = channel();
        self.orders.send(Order::Cut(CutRequest { is_for_snapshot, reply })).ok()?;
        let asked = Instant::now();
        // A tally that the resolver hands over must be taken, or its ticks would be lost.
        let is_unwanted = || is_stopping() && (is_for_snapshot || asked.elapsed() > stall_limit());
        let cut = loop {
            match answer.recv_timeout(PATIENCE) {
                Err(RecvTimeoutError::Timeout) if !is_unwanted() && asked.elapsed() < HOPELESS => {}
                other => break other.ok()?,
            }
        };
        let has_all_names = cut.named.recv_timeout(NAMING_LIMIT) != Err(RecvTimeoutError::Timeout);
        let sites_named = lock(&self.lexicon).sites_named;
        let mut ledger = lock(&self.ledger);
        if has_all_names || sites_named != ledger.naming.0 {
            ledger.naming = (sites_named, cut.end.time_ns);
        }
        Some(cut)
    }

    /// Requests for names would pile up, each holding a file open.
    fn has_given_up_naming(&self) -> bool {
        let ledger = lock(&self.ledger);
        let waited_ns = ledger.last.time_ns.saturating_sub(ledger.naming.1);
        Duration::from_nanos(waited_ns) > HOPELESS && lock(&self.lexicon).sites_named == ledger.naming.0
    }

    pub fn memory_limit(&self) -> Option<u64> {
        self.options.memory_limit
    }

    /// How much more memory the limit allows now.
    pub fn room(&self) -> u64 {
        release_freed_memory();
        self.budget.room()
    }

    pub(super) fn close(&self, mut tally: Tally, end: Boundary, blocklist: &Blocklist) -> Slice {
        let mut ledger = lock(&self.ledger);
        let start = std::mem::replace(&mut ledger.last, end);
        let duration = Duration::from_nanos(end.time_ns.saturating_sub(start.time_ns));
        let mut stats =
            Stats::new(self.options.frequency, self.cpus, duration, end.totals.since(&start.totals));
        let lexicon = lock(&self.lexicon);
        ledger.settled += stats.add_tally(&tally, &lexicon, blocklist);
        if tally.is_last {
            stats.lost_unresolved += end.totals.taken.saturating_sub(ledger.settled);
        }
        let journal = tally.journal.take();
        let profile = assemble::profile(tally, &lexicon, &stats, start.unix_ns, self.options);
        Slice { profile, stats, events: journal.map_or(Events::Untimed, |log| Events::Ticks(log.finish())) }
    }
}
