//! Gives the service the slices of a running recording, and keeps their account.

mod metrics;
mod truncated;

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use profiler_capture::record::{Slice, Slicer, Stats};
use profiler_common::unwind::Stop;
use profiler_profiles::Profile;
use profiler_service::web::Metrics;
use profiler_service::windows::{Append, Scheduler, SliceSource, SumKind};
use profiler_support::sync::lock;

use self::truncated::count_as_truncated;
use super::processor::{Processed, Processor};

pub struct Slices {
    slicer: Arc<Slicer>,
    processor: Arc<Processor>,
    account: Mutex<Account>,
}

/// It covers the slices up to the last cut.
#[derive(Default)]
struct Account {
    /// These two differ in the stacks that did not fit in memory.
    of_windows: Stats,
    of_total: Stats,
    /// The blocklist's patterns that have matched nothing in any slice.
    unmatched: Option<Vec<String>>,
}

impl Slices {
    pub fn new(slicer: Arc<Slicer>, processor: Arc<Processor>) -> Self {
        Self { slicer, processor, account: Mutex::default() }
    }

    /// Returns the whole recording. Unless the scheduler has handed back windows, that is only `last`.
    pub fn finish(self: Arc<Self>, scheduler: Scheduler, last: Processed) -> Processed {
        if !scheduler.has_windows() {
            return last;
        }
        let profile = scheduler.finish(self.count(last));
        let Account { of_total, unmatched, .. } = std::mem::take(&mut *lock(&self.account));
        Processed { profile, stats: of_total, unmatched: unmatched.unwrap_or_default() }
    }

    /// Warns of what is new, since a service may never print its summary.
    fn count(&self, Processed { profile, stats, unmatched }: Processed) -> Profile {
        let mut account = lock(&self.account);
        let hints: Vec<_> = stats.hints.difference(&account.of_total.hints).copied().collect();
        let is_first_loss = account.of_total.lost() == 0 && stats.lost() > 0;
        account.of_windows.add(&stats);
        account.of_total.add(&stats);
        account.unmatched.get_or_insert_with(|| unmatched.clone()).retain(|it| unmatched.contains(it));
        drop(account);
        hints.into_iter().for_each(|hint| log::warn!("generated code has no names: {hint}"));
        if is_first_loss {
            log::warn!("{} samples were lost; /metrics and each window count further losses", stats.lost());
        }
        profile
    }
}

impl SliceSource for Slices {
    fn cut(&self, is_stopping: &dyn Fn() -> bool) -> Option<Profile> {
        let Slice { profile, stats, .. } = self.slicer.cut(&self.processor.blocklist, is_stopping)?;
        Some(self.count(self.processor.process(profile, stats)))
    }

    fn snapshot(&self, is_stopping: &dyn Fn() -> bool, append: Append) -> io::Result<()> {
        let mut snapshot =
            self.slicer.snapshot(&self.processor.blocklist, is_stopping).ok_or(ErrorKind::Interrupted)?;
        while !snapshot.is_done() {
            let part = snapshot.next_part().filter(|_| !is_stopping()).ok_or(ErrorKind::Interrupted)?;
            let mut profile = self.processor.process(part.profile, part.stats).profile;
            if !snapshot.is_done() {
                profile.metadata.notes = Default::default();
            }
            append(&profile)?;
        }
        Ok(())
    }

    fn count_truncated(&self, sum: SumKind, samples: &Profile) -> u64 {
        let mut account = lock(&self.account);
        match sum {
            SumKind::Total => count_as_truncated(samples, &mut account.of_total),
            SumKind::Window => {
                // These are Prometheus counters, so none may go down.
                let ticks = count_as_truncated(samples, &mut account.of_windows.clone());
                *account.of_windows.stops.entry(Stop::ProfileFull).or_default() += ticks;
                ticks
            }
        }
    }

    fn first_window_ended(&self) {
        for pattern in lock(&self.account).unmatched.iter().flatten() {
            log::warn!("blocklist pattern '{pattern}' matched nothing so far");
        }
    }

    fn memory_limit(&self) -> Option<u64> {
        self.slicer.memory_limit()
    }

    fn free_memory(&self) -> u64 {
        self.slicer.room()
    }

    fn metrics(&self, out: &mut Metrics) {
        metrics::write(&lock(&self.account).of_windows, out);
        let queued = self.slicer.queued_bytes();
        out.gauge("profiler_sample_queue_bytes", "Samples that wait to be unwound and counted.", &[], queued);
    }
}
