//! The environment variables that elfutils documents for its client.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use profiler_profiles::{printable, read_text};

const DEFAULT_TIMEOUT_SECONDS: u64 = 30;
const DEFAULT_RETRIES: u64 = 2;
const MAX_RETRIES: u64 = 100;
/// Each has a thread.
const MAX_SERVERS: usize = 16;

#[derive(Debug)]
pub struct Settings {
    pub(super) urls: Vec<String>,
    pub(super) cache: PathBuf,
    /// Where elfutils keeps what gdb and others have fetched.
    pub(super) elfutils_caches: Vec<PathBuf>,
    /// How long a server may stay silent.
    pub(super) timeout: Option<Duration>,
    pub(super) max_time: Option<Duration>,
    pub(super) max_bytes: Option<u64>,
    pub(super) retries: u64,
    pub(super) headers: Vec<(String, String)>,
}

impl Settings {
    /// `None` if no server is set.
    pub fn from_environment() -> Option<Self> {
        Self::parse(|name| std::env::var(name).ok(), std::env::home_dir())
    }

    pub(super) fn parse(variable: impl Fn(&str) -> Option<String>, home: Option<PathBuf>) -> Option<Self> {
        let variable = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        // A negative number counts as 0, which turns a limit off.
        let number = |name| {
            let text = variable(name)?;
            let number = text.trim().parse::<i64>().map(|number| number.max(0) as u64);
            number
                .inspect_err(|_| {
                    log::warn!("{name} is ignored: `{}` is not a whole number", printable(&text))
                })
                .ok()
        };
        let limit = |seconds: u64| (seconds > 0).then(|| Duration::from_secs(seconds.min(u32::MAX.into())));
        let urls = Some(urls(&variable("DEBUGINFOD_URLS")?)).filter(|urls| !urls.is_empty())?;
        let user_cache =
            variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(".cache")));
        let (cache, elfutils_caches) = match variable("DEBUGINFOD_CACHE_PATH") {
            Some(path) => (path.into(), Vec::new()),
            None => {
                let (user_cache, older) =
                    (user_cache?, home.map(|home| home.join(".debuginfod_client_cache")));
                let theirs = [user_cache.join("debuginfod_client")].into_iter().chain(older).collect();
                (user_cache.join("profiler/debuginfod"), theirs)
            }
        };
        let headers = variable("DEBUGINFOD_HEADERS_FILE").and_then(|path| {
            let warn =
                |error: &_| log::warn!("DEBUGINFOD_HEADERS_FILE {} is ignored: {error:#}", printable(&path));
            read_headers(path.as_ref()).inspect_err(warn).ok()
        });
        Some(Self {
            urls,
            cache,
            elfutils_caches,
            timeout: limit(number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS)),
            max_time: number("DEBUGINFOD_MAXTIME").and_then(limit),
            max_bytes: number("DEBUGINFOD_MAXSIZE").filter(|&bytes| bytes > 0),
            retries: number("DEBUGINFOD_RETRY_LIMIT").unwrap_or(DEFAULT_RETRIES).min(MAX_RETRIES),
            headers: headers.unwrap_or_default(),
        })
    }
}

fn urls(list: &str) -> Vec<String> {
    let mut urls = Vec::new();
    for word in list.split_whitespace() {
        let url = word.trim_end_matches('/');
        let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
        // Fedora's list has words such as `ima:enforcing`, which are about signatures.
        if !word.starts_with("ima:") && !urls.contains(&url) {
            urls.push(url);
        }
    }
    if urls.len() > MAX_SERVERS {
        log::warn!("only the first {MAX_SERVERS} servers in DEBUGINFOD_URLS are asked");
        urls.truncate(MAX_SERVERS);
    }
    urls
}

/// An error does not quote its line, which may hold a secret.
fn read_headers(path: &Path) -> Result<Vec<(String, String)>> {
    let header = |(line, number): (&str, usize)| {
        let (name, value) =
            line.split_once(':').with_context(|| format!("line {number} is not `Name: value`"))?;
        Ok((name.trim().into(), value.trim().into()))
    };
    read_text(path, 1)?.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(header).collect()
}
