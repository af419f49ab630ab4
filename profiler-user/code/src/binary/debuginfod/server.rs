//! Downloading from one server.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use profiler_support::sync::lock;
use ureq::tls::{RootCerts, TlsConfig};

use super::cache::{self, FileCache};
use super::requests::{Outcome, Request};
use super::settings::Settings;
use crate::binary::debug_file::{DebugFile, SupplementLink, build_id_path};

/// A server that cannot be reached is left alone this long, so that it costs one time-out and not one for each file.
const REST: Duration = Duration::from_secs(60);

pub struct Server {
    url: String,
    agent: ureq::Agent,
    settings: Arc<Settings>,
    cache: Arc<FileCache>,
    resting_until: Instant,
    /// It has failed since its last good answer, and the user was told.
    has_warned: bool,
}

/// A file that is about to arrive, and its size if the server has told that.
type Answer = (Box<dyn Read>, Option<u64>);

impl Server {
    pub fn new(url: String, settings: Arc<Settings>, cache: Arc<FileCache>) -> Self {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let agent = ureq::Agent::config_builder()
            .timeout_resolve(settings.timeout)
            .timeout_connect(settings.timeout)
            .timeout_recv_response(settings.timeout)
            .timeout_per_read(settings.timeout)
            .timeout_global(settings.max_time)
            .tls_config(tls.unversioned_rustls_crypto_provider(provider.into()).build())
            .build()
            .new_agent();
        Self { url, agent, settings, cache, resting_until: Instant::now(), has_warned: false }
    }

    pub fn serve(&mut self, request: &Request) {
        if Instant::now() < self.resting_until {
            return request.note_failure();
        }
        let mut result = self.fetch(request);
        for _ in 0..self.settings.retries {
            if result.as_ref().is_err_and(may_pass) {
                result = self.fetch(request);
            }
        }
        let Err(error) = result else { return self.has_warned = false };
        // A URL may hold credentials.
        let host = self.url.rsplit('@').next().unwrap_or_default();
        let level = if self.has_warned { log::Level::Debug } else { log::Level::Warn };
        if is_unreachable(&error) {
            self.resting_until = Instant::now() + REST;
            log::log!(level, "gave up on debuginfod server {host} for a minute: {error:#}");
        } else {
            log::log!(level, "debuginfod server {host} gave no file for {}: {error:#}", request.id);
        }
        self.has_warned = true;
        request.note_failure();
    }

    fn fetch(&self, request: &Request) -> Result<()> {
        if *lock(&request.outcome) == Outcome::Fetched {
            return Ok(());
        }
        let Some(answer) = self.ask(&request.id)? else { return Ok(()) };
        // The first server to answer sends the file, and the others wait in case it fails.
        let mut outcome = lock(&request.outcome);
        if *outcome != Outcome::Fetched {
            let fetched = self.download(&request.id, answer)?;
            // The supplement comes first, so that nobody finds the file without it.
            if let Err(error) = self.fetch_supplement(&fetched) {
                log::debug!("the supplement of {}: {error:#}", request.id);
            }
            self.cache.store(&request.id, &fetched).with_context(|| self.unwritable())?;
            request.note_fetched(&mut outcome);
        }
        Ok(())
    }

    fn fetch_supplement(&self, of: &DebugFile) -> Result<()> {
        if let Some(SupplementLink { id, .. }) = SupplementLink::of(&of.file, &of.layout)
            && build_id_path(&id).is_some()
            && self.cache.get(&id).is_none()
            && let Some(answer) = self.ask(&id)?
        {
            self.cache.store(&id, &self.download(&id, answer)?)?;
        }
        Ok(())
    }

    /// `None` if the server does not have the file.
    fn ask(&self, id: &str) -> Result<Option<Answer>> {
        let url = format!("{}/buildid/{id}/debuginfo", self.url);
        if let Some(path) = url.strip_prefix("file://") {
            return Ok(File::open(path).ok().map(|file| (Box::new(file) as _, None)));
        }
        let mut request = self.agent.get(url);
        for (name, value) in &self.settings.headers {
            request = request.header(name, value);
        }
        if let Some(max_bytes) = self.settings.max_bytes {
            request = request.header("X-DEBUGINFOD-MAXSIZE", max_bytes);
        }
        let body = match request.call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            other => other?.into_body(),
        };
        let size = body.content_length();
        Ok(Some((Box::new(body.into_reader()), size)))
    }

    fn download(&self, id: &str, (content, size): Answer) -> Result<DebugFile> {
        let limit = self.settings.max_bytes.unwrap_or(u64::MAX).min(cache::MAX_BYTES);
        let too_large = || format!("it is larger than the limit of {limit} bytes");
        ensure!(size.unwrap_or(0) <= limit, too_large());
        let mut file = self.cache.new_file().with_context(|| self.unwritable())?;
        let copied = io::copy(&mut content.take(limit + 1), &mut file).context("the download broke off")?;
        ensure!(copied <= limit, too_large());
        DebugFile::load(file)
            .filter(|found| found.has_id(id))
            .context("its answer is not that build's debug file")
    }

    fn unwritable(&self) -> String {
        format!("cannot write to {}", self.cache.folder.display())
    }
}

/// Whether another try at once may work. After a time-out, it would only double the wait.
fn may_pass(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(ureq::Error::StatusCode(status)) => *status >= 500,
        Some(other) => matches!(other, ureq::Error::Io(_)),
        None => error.downcast_ref().is_some_and(is_lost_connection),
    }
}

fn is_lost_connection(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset)
}

/// Any other failure is about one file.
fn is_unreachable(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error| !matches!(error, ureq::Error::StatusCode(_)))
}
