//! What has been asked for, and what came of it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use profiler_support::cache::Cache;
use profiler_support::sync::lock;

use super::cache::FileCache;

/// Of those that are pending, and of those that are remembered.
pub const MAX_REQUESTS: usize = 4096;

#[derive(Clone, Default)]
pub struct Progress {
    pub pending: usize,
    /// The latest build ids.
    pub fetched: Vec<String>,
}

pub struct Requests {
    pub progress: Progress,
    /// When each request ended; `None` while it is pending.
    ended: Cache<String, Option<Instant>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Missing,
    /// A server that may have the file has failed.
    Failed,
    Fetched,
}

/// All servers share it. It ends when one has sent the file, or when the last one drops it.
pub struct Request {
    pub id: String,
    pub outcome: Mutex<Outcome>,
    all: Arc<Mutex<Requests>>,
    cache: Arc<FileCache>,
}

impl Default for Requests {
    fn default() -> Self {
        Self { progress: Progress::default(), ended: Cache::new(MAX_REQUESTS) }
    }
}

impl Request {
    /// `None` if the same is pending, or was asked for too recently.
    pub fn begin(id: &str, all: &Arc<Mutex<Requests>>, cache: &Arc<FileCache>) -> Option<Self> {
        let mut requests = lock(all);
        let is_recent = |ended: &Option<Instant>| ended.is_none_or(|ended| ended.elapsed() < cache.miss_time);
        if requests.progress.pending == MAX_REQUESTS || requests.ended.get(id).is_some_and(is_recent) {
            return None;
        }
        requests.ended.insert(id.into(), None);
        requests.progress.pending += 1;
        Some(Self { id: id.into(), outcome: Outcome::Missing.into(), all: all.clone(), cache: cache.clone() })
    }

    pub fn note_failure(&self) {
        let mut outcome = lock(&self.outcome);
        if *outcome == Outcome::Missing {
            *outcome = Outcome::Failed;
        }
    }

    /// `outcome` is its own, which the caller has locked.
    pub fn note_fetched(&self, outcome: &mut Outcome) {
        *outcome = Outcome::Fetched;
        self.end(true);
    }

    fn end(&self, is_fetched: bool) {
        let mut requests = lock(&self.all);
        requests.ended.insert(self.id.clone(), Some(Instant::now()));
        let Progress { pending, fetched } = &mut requests.progress;
        *pending -= 1;
        if is_fetched {
            fetched.truncate(MAX_REQUESTS - 1);
            fetched.insert(0, self.id.clone());
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        let outcome = *lock(&self.outcome);
        if outcome == Outcome::Missing {
            self.cache.mark_missing(&self.id).ok();
        }
        if outcome != Outcome::Fetched {
            self.end(false);
        }
    }
}
