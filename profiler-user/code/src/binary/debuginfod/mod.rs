//! Fetching debug files from the servers in `DEBUGINFOD_URLS`, in the background, into a cache.

mod cache;
mod requests;
#[cfg(feature = "debuginfod")]
mod server;
mod settings;

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use profiler_support::sync::lock;

use self::cache::FileCache;
use self::requests::{MAX_REQUESTS, Progress, Request, Requests};
pub use self::settings::Settings;
use super::debug_file::{DebugFile, build_id_path};

#[derive(Clone)]
pub struct Debuginfod {
    cache: Arc<FileCache>,
    /// Each server has a queue and a thread, so that a silent one holds up no other.
    servers: Vec<SyncSender<Arc<Request>>>,
    requests: Arc<Mutex<Requests>>,
}

impl Debuginfod {
    #[cfg(feature = "debuginfod")]
    pub fn start(settings: Settings) -> std::io::Result<Self> {
        let cache = Arc::new(FileCache::new(settings.cache.clone(), settings.elfutils_caches.clone()));
        let (settings, mut servers) = (Arc::new(settings), Vec::new());
        for url in &settings.urls {
            let (sender, queue) = sync_channel::<Arc<Request>>(MAX_REQUESTS);
            let mut server = server::Server::new(url.clone(), settings.clone(), cache.clone());
            // It ends with the last client, and nobody waits for a download that is under way.
            let serve = move || queue.into_iter().for_each(|request| server.serve(&request));
            std::thread::Builder::new().name("debuginfod".into()).spawn(serve)?;
            servers.push(sender);
        }
        Ok(Self { cache, servers, requests: Arc::default() })
    }

    /// Returns at once. The servers are asked for one id at most once in the time for which a miss is remembered.
    pub fn request(&self, build_id: &str) {
        if build_id_path(build_id).is_none() || self.cache.is_marked_missing(build_id) {
            return;
        }
        let Some(request) = Request::begin(build_id, &self.requests, &self.cache).map(Arc::new) else {
            return;
        };
        let takers = self.servers.iter().filter(|server| server.try_send(request.clone()).is_ok());
        if takers.count() < self.servers.len() {
            request.note_failure();
        }
    }

    pub fn progress(&self) -> Progress {
        lock(&self.requests).progress.clone()
    }

    pub fn cached(&self, build_id: &str) -> Option<DebugFile> {
        build_id_path(build_id).and_then(|_| self.cache.get(build_id))
    }
}

#[cfg(all(test, feature = "debuginfod"))]
mod tests;
