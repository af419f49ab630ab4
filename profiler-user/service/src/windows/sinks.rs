//! Where finished windows go: to collectors, to the store, and to the server's page.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use profiler_profiles::Profile;

use super::status::Status;
use crate::encoded::EncodedWindow;
use crate::export::Exporter;
use crate::store::{Archive, Counts, QueryBudget, Recent, Source, Store};
use crate::web::{Access, Server, ServerConfig};

/// How long the end waits for collectors. Docker gives a container ten seconds to stop.
const SENDING_LIMIT: Duration = Duration::from_secs(8);

/// The store is open and the address is bound, so that mistakes have shown before sampling starts.
pub struct SinkPlan {
    pub exporter: Option<Arc<Exporter>>,
    pub store: Option<Store>,
    pub listener: Option<(TcpListener, Access)>,
    /// The page's title.
    pub host: Option<String>,
}

pub struct Sinks {
    exporter: Option<Arc<Exporter>>,
    store: Option<Store>,
    is_store_failing: bool,
    /// What the page shows if there is no store.
    recent: Option<Recent>,
    status: Arc<Status>,
    _server: Option<Server>,
}

impl Sinks {
    pub fn start(plan: SinkPlan, status: Arc<Status>, memory_limit: Option<u64>) -> Result<Self> {
        let SinkPlan { exporter, store, listener, host } = plan;
        let budget = QueryBudget::in_recording(memory_limit);
        let store = store.map(|store| store.within(budget.clone()));
        let (mut recent, mut server) = (None, None);
        if let Some(store) = &store {
            status.set_store_counts(store.counts());
        }
        if let Some((listener, access)) = listener {
            let source = match &store {
                Some(store) => Source::store(store.path(), None),
                None => Source::recent(recent.insert(Recent::within(budget.clone())).clone()),
            };
            let archive = Archive::new(vec![source], budget);
            let config = ServerConfig { access, archive, recorder: Some(status.clone()), host };
            server = Some(Server::start(listener, config)?);
        }
        Ok(Self { exporter, store, is_store_failing: false, recent, status, _server: server })
    }

    /// Waits for the disk.
    pub fn add(&mut self, window: &Profile) {
        let window = EncodedWindow::from(window);
        // In this order, a window in the store is never missing from the spool after a kill.
        if let Some(exporter) = &self.exporter {
            exporter.submit(window.clone());
        }
        if let Some(recent) = &self.recent {
            recent.add(window.clone());
        }
        self.add_to_store(window);
    }

    /// A failure is reported once, until a window is written again.
    fn add_to_store(&mut self, window: EncodedWindow) {
        let Some(store) = &mut self.store else { return };
        let (before, outcome, after) = (store.counts(), store.add(window), store.counts());
        if before.evicted == 0 && after.evicted > 0 {
            let path = store.path().display();
            log::warn!("the disk of {path} is full; its oldest windows make room for new ones");
        }
        match (std::mem::replace(&mut self.is_store_failing, outcome.is_err()), outcome) {
            (false, Err(error)) => log::warn!("{error:#}; windows wait in memory until that changes"),
            (true, Ok(())) => log::info!("The store works again; {} lost so far.", windows(after.failed)),
            _ => {}
        }
        if before.failed == 0 && after.failed > 0 {
            log::warn!("no more windows can wait in memory for the store; the oldest of them are lost");
        }
        self.status.set_store_counts(after);
    }

    /// Sends what collectors still lack, says what the store got, and stops the server.
    pub fn finish(self) {
        if let Some(exporter) = &self.exporter {
            exporter.finish(SENDING_LIMIT);
        }
        let Some(store) = &self.store else { return };
        let Counts { written, failed, held, .. } = store.counts();
        log::info!("Stored {} in {}", windows(written), store.path().display());
        if failed + held > 0 {
            log::warn!("{} could not be stored", windows(failed + held));
        }
    }
}

fn windows(count: u64) -> String {
    format!("{count} window{}", if count == 1 { "" } else { "s" })
}
