//! Fetching debug files from the servers in `DEBUGINFOD_URLS`, in the background, into a cache.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
#[cfg(feature = "debuginfod")]
use ureq::tls::{RootCerts, TlsConfig};

use super::debug_file::{DebugFile, build_id_path};

const MAX_REQUESTS: usize = 4096;
/// For the whole cache, and so for one file. The oldest files go first.
const MAX_CACHE_BYTES: u64 = 4 << 30;
/// For a server's first answer, unless `DEBUGINFOD_TIMEOUT` gives the seconds.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Debuginfod {
    cache: PathBuf,
    requests: SyncSender<String>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Clone, Default)]
pub struct Progress {
    asked: HashSet<String>,
    pub pending: usize,
    /// Build ids.
    pub fetched: Vec<String>,
    /// Why the first server that could not be used was given up.
    pub failure: Option<String>,
}

impl Debuginfod {
    /// `None` if no server is set.
    #[cfg(feature = "debuginfod")]
    pub fn from_environment() -> Option<Self> {
        let servers: Vec<_> =
            env::var("DEBUGINFOD_URLS").ok()?.split_whitespace().map(str::to_owned).collect();
        let folder = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let user_cache = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache =
            folder("DEBUGINFOD_CACHE_PATH").or_else(|| Some(user_cache?.join("profiler/debuginfod")))?;
        let seconds = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|text| text.parse::<u32>().ok());
        let timeout =
            seconds.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into()));
        servers.first()?;
        Self::start(servers, cache, timeout.unwrap_or(DEFAULT_TIMEOUT)).ok()
    }

    #[cfg(feature = "debuginfod")]
    fn start(mut servers: Vec<String>, cache: PathBuf, timeout: Duration) -> io::Result<Self> {
        let (requests, queue) = sync_channel::<String>(MAX_REQUESTS);
        let client = Self { cache: cache.clone(), requests, progress: Arc::default() };
        let progress = client.progress.clone();
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let agent = ureq::Agent::config_builder()
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_global(Some(DOWNLOAD_TIMEOUT))
            .tls_config(tls.unversioned_rustls_crypto_provider(provider.into()).build())
            .build()
            .new_agent();
        // It ends with the last client, and nobody waits for a download that is under way.
        std::thread::Builder::new().name("debuginfod".into()).spawn(move || {
            for build_id in queue {
                let (mut fetched, mut failure) = (false, None);
                // A server that fails is dropped, so that it costs one time-out and not one for each file.
                servers.retain(|server| {
                    if fetched {
                        return true;
                    }
                    let result = fetch(&agent, server, &build_id, &cache);
                    fetched = matches!(result, Ok(true));
                    result.map_err(|error| failure = Some(format!("{}: {error:#}", host_of(server)))).is_ok()
                });
                let mut progress = progress.lock().unwrap();
                progress.pending -= 1;
                progress.fetched.extend(fetched.then_some(build_id));
                progress.failure = progress.failure.take().or(failure);
            }
        })?;
        Ok(client)
    }

    /// Returns at once. Each id is asked for one time.
    pub fn request(&self, build_id: &str) {
        let mut progress = self.progress.lock().unwrap();
        if build_id_path(build_id).is_some()
            && progress.asked.len() < MAX_REQUESTS
            && progress.asked.insert(build_id.into())
            && self.requests.try_send(build_id.into()).is_ok()
        {
            progress.pending += 1;
        }
    }

    pub fn progress(&self) -> Progress {
        self.progress.lock().unwrap().clone()
    }

    pub(super) fn cached_path(&self, build_id: &str) -> PathBuf {
        cached_path(&self.cache, build_id)
    }
}

/// The layout that elfutils uses, so one folder can serve both.
fn cached_path(cache: &Path, build_id: &str) -> PathBuf {
    cache.join(build_id).join("debuginfo")
}

/// Without the credentials that a URL may hold.
fn host_of(server: &str) -> &str {
    server.rsplit('@').next().unwrap_or_default()
}

/// Whether the server had the file.
#[cfg(feature = "debuginfod")]
fn fetch(agent: &ureq::Agent, server: &str, build_id: &str, cache: &Path) -> Result<bool> {
    let url = format!("{}/buildid/{build_id}/debuginfo", server.trim_end_matches('/'));
    let response = match agent.get(url).call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        other => other?,
    };
    let unwritable = || format!("cannot write to {}", cache.display());
    fs::create_dir_all(cache).with_context(unwritable)?;
    // It has no name until it is whole, so a download that is cut short leaves nothing behind.
    let flags = rustix::fs::OFlags::TMPFILE | rustix::fs::OFlags::RDWR | rustix::fs::OFlags::CLOEXEC;
    let mut file = fs::File::from(rustix::fs::open(cache, flags, 0o644.into()).with_context(unwritable)?);
    let size = io::copy(&mut response.into_body().into_reader().take(MAX_CACHE_BYTES), &mut file)?;
    if size == MAX_CACHE_BYTES {
        return Ok(false);
    }
    let found = DebugFile::load(file).filter(|found| found.has_id(build_id));
    let found = found.with_context(|| format!("its answer for {build_id} is not that build's debug file"))?;
    make_room(cache, size);
    let path = cached_path(cache, build_id);
    fs::create_dir_all(cache.join(build_id)).with_context(unwritable)?;
    // elfutils leaves an empty file where a server had none.
    fs::remove_file(&path).ok();
    let (here, follow) = (rustix::fs::CWD, rustix::fs::AtFlags::SYMLINK_FOLLOW);
    rustix::fs::linkat(here, found.file.own_path(), here, &path, follow).with_context(unwritable)?;
    Ok(true)
}

fn make_room(cache: &Path, needed: u64) {
    let mut files: Vec<_> = (fs::read_dir(cache).into_iter().flatten().flatten())
        .filter_map(|entry| {
            let path = cached_path(cache, entry.file_name().to_str()?);
            let metadata = fs::symlink_metadata(&path).ok()?;
            Some((metadata.modified().ok()?, metadata.len(), path, entry.path()))
        })
        .collect();
    files.sort();
    let mut total = needed;
    for (_, size, path, folder) in files.into_iter().rev() {
        total += size;
        if total > MAX_CACHE_BYTES {
            fs::remove_file(path).and_then(|()| fs::remove_dir(folder)).ok();
        }
    }
}
