//! `--store` and `--listen`, the flags that keep a recording's windows on this host.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use profiler_service::store::{Retention, Store};
use profiler_service::windows::SinkPlan;
use profiler_support::files::Owner;

use super::listen::{ListenArguments, announce};
use super::values;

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

impl ServiceArguments {
    pub fn wants_windows(&self) -> bool {
        self.store.is_some() || self.server.listen.is_some()
    }

    /// Refuses what would not work. `owner` is the user and group of whoever called sudo.
    pub fn prepare(&self, owner: Owner, host: Option<String>) -> Result<SinkPlan> {
        if self.retain.is_some() && self.store.is_none() {
            log::warn!("--retain does nothing without --store");
        }
        let listener = self.server.listen.as_ref().map(|address| self.server.bind(address)).transpose()?;
        let retention = Retention { age: self.retain, bytes: self.retain_size };
        let store = self.store.as_ref().map(|path| Store::open(path, retention, owner)).transpose()?;
        listener.iter().try_for_each(|(listener, _)| announce(listener, host.as_deref()))?;
        Ok(SinkPlan { exporter: None, store, listener, host })
    }
}
