//! What a recording does with its windows on this host: `--store` and `--listen`.

use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use profiler_profiles::Profile;
use profiler_service::store::{Archive, Counts, Recent, Retention, Source, Store};
use profiler_service::web::{Access, Listener, Metrics, Recorder, Server, ServerConfig};
use profiler_support::sync::lock;

use super::listen::{ListenArguments, announce};
use super::memory;
use crate::cli::terminal::say;
use crate::cli::values;

const STORE: &str = "Store";

#[derive(Args)]
pub struct ServiceArguments {
    /// Keep each window as a pprof file below this folder, which only its owner may read
    #[arg(long, value_name = "DIR", help_heading = STORE)]
    pub store: Option<PathBuf>,
    /// Remove windows that are older than this: 12h, 7d
    #[arg(long, value_name = "TIME", value_parser = values::duration, help_heading = STORE)]
    retain: Option<Duration>,
    /// Remove the oldest windows when the store would grow past this
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = values::size, help_heading = STORE)]
    retain_size: u64,
    #[command(flatten)]
    server: ListenArguments,
}

/// The store is open and the address is bound.
pub struct PreparedService {
    store: Option<Store>,
    listener: Option<(Listener, Access)>,
    host: Option<String>,
}

/// The server stops when this is dropped.
pub struct Service {
    store: Option<Store>,
    /// What the page shows if there is no store.
    recent: Option<Recent>,
    counts: Arc<Mutex<Option<Counts>>>,
    is_failing: bool,
    _server: Option<Server>,
}

/// Adds the store's metrics to the recording's.
struct WithStore {
    recorder: Arc<dyn Recorder>,
    counts: Arc<Mutex<Option<Counts>>>,
}

impl ServiceArguments {
    pub fn wants_windows(&self) -> bool {
        self.store.is_some() || self.server.listen.is_some()
    }

    /// Refuses what would not work. `owner` is the user and group of whoever called sudo.
    pub fn prepare(&self, owner: Option<(u32, u32)>, host: Option<String>) -> Result<PreparedService> {
        if self.retain.is_some() && self.store.is_none() {
            log::warn!("--retain does nothing without --store");
        }
        let listener = self.server.listen.as_ref().map(|address| self.server.bind(address)).transpose()?;
        let retention = Retention { age: self.retain, bytes: self.retain_size };
        let store = self.store.as_ref().map(|path| Store::open(path, retention, owner)).transpose()?;
        listener.iter().try_for_each(|(listener, _)| announce(listener, host.as_deref()))?;
        Ok(PreparedService { store, listener, host })
    }
}

impl PreparedService {
    pub fn start(mut self, recorder: Arc<dyn Recorder>, memory_limit: Option<u64>) -> Result<Service> {
        let budget = memory::budget_in_recording(memory_limit);
        self.store = self.store.map(|store| store.within(budget.clone()));
        let counts = Arc::new(Mutex::new(self.store.as_ref().map(Store::counts)));
        let recorder: Arc<dyn Recorder> = Arc::new(WithStore { recorder, counts: counts.clone() });
        let recent =
            (self.store.is_none() && self.listener.is_some()).then(|| Recent::within(budget.clone()));
        let stored = self.store.iter().map(|store| Source::store(store.path(), None));
        let sources = stored.chain(recent.clone().map(Source::recent)).collect();
        let archive = Arc::new(Archive::new(sources).within(budget));
        let site = |access| ServerConfig { access, archive, recorder: Some(recorder), host: self.host };
        let server = self.listener.map(|(listener, access)| listener.serve(site(access))).transpose()?;
        Ok(Service { store: self.store, recent, counts, is_failing: false, _server: server })
    }
}

impl Service {
    /// Waits for the disk. A failure is reported once, until a window is written again.
    pub fn add(&mut self, window: &Profile) {
        self.recent.iter().for_each(|recent| recent.add(window));
        let Some(store) = &mut self.store else { return };
        let (before, outcome, after) = (store.counts(), store.add(window), store.counts());
        if before.evicted == 0 && after.evicted > 0 {
            log::warn!(
                "the disk of {} is full; its oldest windows make room for new ones",
                store.path().display()
            );
        }
        match (std::mem::replace(&mut self.is_failing, outcome.is_err()), outcome) {
            (false, Err(error)) => log::warn!("{error:#}; windows wait in memory until that changes"),
            (true, Ok(())) => say(format!("The store works again; {} lost so far.", windows(after.failed))),
            _ => {}
        }
        if before.failed == 0 && after.failed > 0 {
            log::warn!("no more windows can wait in memory for the store; the oldest of them are lost");
        }
        *lock(&self.counts) = Some(after);
    }

    /// Stops the server, and says what the store got.
    pub fn finish(self) {
        let Some(store) = &self.store else { return };
        let Counts { written, failed, held, .. } = store.counts();
        say(format!("Stored {} in {}", windows(written), store.path().display()));
        if failed + held > 0 {
            log::warn!("{} could not be stored", windows(failed + held));
        }
    }
}

fn windows(count: u64) -> String {
    format!("{count} window{}", if count == 1 { "" } else { "s" })
}

impl Recorder for WithStore {
    fn health(&self) -> Result<(), String> {
        self.recorder.health()
    }

    fn metrics(&self, out: &mut Metrics) {
        self.recorder.metrics(out);
        let Some(counts) = *lock(&self.counts) else { return };
        out.gauge("profiler_store_windows", "Windows in the store.", &[], counts.windows);
        out.gauge("profiler_store_bytes", "Size of the store's windows and indexes.", &[], counts.bytes);
        for (result, count) in [("written", counts.written), ("failed", counts.failed)] {
            out.counter(
                "profiler_store_writes_total",
                "Windows given to the store.",
                &[("result", result)],
                count,
            );
        }
        out.counter("profiler_store_expired_total", "Windows that retention removed.", &[], counts.expired);
        out.counter("profiler_store_evicted_total", "Windows removed for a full disk.", &[], counts.evicted);
        out.gauge("profiler_store_held_windows", "Windows that wait for the disk.", &[], counts.held);
    }

    fn capture(&self, duration: Duration) -> Receiver<Arc<Profile>> {
        self.recorder.capture(duration)
    }
}
