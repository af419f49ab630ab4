//! The flags that name collectors.

mod flags;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use profiler_capture::process::Hierarchy;
use profiler_service::export::{
    Collector, Credentials, Exporter, OtlpEnvironment, Protocol, SpoolFolder, SpoolSettings,
};

use self::flags::{COLLECTORS, OtlpFlags, ParcaFlags, Planned, PyroscopeFlags};
use super::{privileges, values};

#[derive(Args)]
pub struct CollectorArguments {
    #[command(flatten)]
    otlp: OtlpFlags,
    /// How to speak OTLP [default: $OTEL_EXPORTER_OTLP_PROTOCOL, or http/protobuf]
    #[arg(long, value_name = "PROTOCOL", value_parser = ["http/protobuf", "grpc"], help_heading = COLLECTORS)]
    otlp_protocol: Option<String>,
    #[command(flatten)]
    pyroscope: PyroscopeFlags,
    /// Drop windows older than this, which Pyroscope would refuse
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = values::duration)]
    #[arg(help_heading = COLLECTORS)]
    pyroscope_max_age: Duration,
    #[command(flatten)]
    parca: ParcaFlags,
    /// Send this label to Pyroscope and Parca too, where each value is a series; repeatable
    #[arg(long, value_name = "KEY", value_parser = ["pid", "thread"], value_delimiter = ',')]
    #[arg(help_heading = COLLECTORS)]
    series_label: Vec<String>,
    /// Keep windows here until every collector has accepted them, also across restarts [default: spool, below --store]
    #[arg(long, value_name = "DIR", help_heading = COLLECTORS)]
    spool: Option<PathBuf>,
    /// Keep unsent windows only in memory, even with --store
    #[arg(long, overrides_with = "spool", help_heading = COLLECTORS)]
    no_spool: bool,
    /// Above this, the spool's oldest windows go
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = values::size)]
    #[arg(help_heading = COLLECTORS)]
    spool_size: u64,
}

const ENVIRONMENT: OtlpEnvironment = OtlpEnvironment(&|name| std::env::var(name).ok());

impl CollectorArguments {
    /// Finds the mistakes in flags and variables, which another try would not mend.
    pub fn check_usage(&self) -> Result<()> {
        self.plan(&ENVIRONMENT).map(drop)
    }

    /// Checks all that can be checked without the network.
    pub fn prepare(&self) -> Result<Vec<Collector>> {
        let collectors = privileges::as_user(|| self.collectors(&ENVIRONMENT))?;
        if collectors.is_empty() && self.spool.is_some() {
            log::warn!("--spool is not used without --otlp, --pyroscope or --parca");
        }
        Ok(collectors)
    }

    /// Starts to send what the spool holds. The `store` must be open already, since the spool may go in it.
    pub fn start(&self, collectors: Vec<Collector>, store: Option<&Path>) -> Result<Option<Exporter>> {
        if collectors.is_empty() {
            return Ok(None);
        }
        let spool =
            self.spool_folder(store).map(|folder| SpoolSettings { folder, max_bytes: self.spool_size });
        // The exporter's threads start in here, so they never hold capabilities that their user lacks.
        privileges::as_user(|| Exporter::start(collectors, spool.as_ref()).map(Some))
    }

    fn spool_folder(&self, store: Option<&Path>) -> Option<SpoolFolder> {
        match (&self.spool, store) {
            (Some(path), _) => Some(SpoolFolder::Given(path.clone())),
            (None, Some(store)) if !self.no_spool => {
                Some(SpoolFolder::InStore { store: store.into(), owner: privileges::sudo_caller() })
            }
            (None, _) => None,
        }
    }

    fn collectors(&self, environment: &OtlpEnvironment) -> Result<Vec<Collector>> {
        self.plan(environment)?.into_iter().map(Planned::open).collect()
    }

    fn plan(&self, environment: &OtlpEnvironment) -> Result<Vec<Planned>> {
        let mut collectors = Vec::new();
        let mut urls: Vec<_> = self.otlp.urls.iter().map(|url| Some(url.as_str())).collect();
        if urls.is_empty() && environment.names_collector() {
            urls.push(None);
        } else {
            self.otlp.require_url()?;
        }
        for (url, number) in urls.into_iter().zip(1..) {
            let mut options = environment.options(self.otlp_protocol.as_ref().map(|name| name == "grpc"))?;
            options.cgroup_line_start = Hierarchy::find().line_start();
            let address = environment.address(url, &options)?;
            let inherited = if number == 1 { environment.credentials()? } else { Credentials::default() };
            collectors.push(self.otlp.plan(Protocol::Otlp(options), number, address, inherited)?);
        }

        let (labels, max_age) = (&self.series_label, self.pyroscope_max_age);
        let pyroscope = || Protocol::Pyroscope { series_labels: labels.clone(), max_age };
        collectors.extend(self.pyroscope.plan_each(pyroscope)?);
        collectors.extend(self.parca.plan_each(|| Protocol::Parca { series_labels: labels.clone() })?);
        Ok(collectors)
    }
}
