//! Processes' mappings and root folders, read ahead while the pipeline is behind. A process may have ended before the
//! pipeline gets to its first sample, and a container's files can then be reached only through a root that was kept.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use profiler_code::binary::Handle;
use profiler_code::symbols::JitOwner;
use profiler_common::record::ImageKey;
use profiler_support::sync::lock;

use crate::pipeline::Batch;
use crate::process::{Listing, ProcessView, jit_owner, procfs};

const MAX_PROCESSES: usize = 256;
const MAX_THREADS: usize = 32;
const MAX_MAPPINGS: usize = 1024;

struct Saved {
    image: ImageKey,
    asked: Instant,
    /// It is empty until it has been read.
    code: Listing,
    root: Option<Handle>,
    /// It is read only if it could not be told once the process has ended.
    jit_owner: Option<JitOwner>,
}

/// The oldest process comes first.
#[derive(Clone, Default)]
pub struct SavedMappings(Arc<Mutex<VecDeque<Saved>>>);

impl SavedMappings {
    /// Returns at once.
    pub fn read_ahead(&self, batch: &Batch) {
        for sample in batch.samples().filter(|sample| sample.needs_process()) {
            let mut all = lock(&self.0);
            // Each reading thread holds a reference.
            if Arc::strong_count(&self.0) > MAX_THREADS || all.iter().any(|saved| saved.image == sample.image)
            {
                continue;
            }
            if all.len() == MAX_PROCESSES {
                all.pop_front();
            }
            all.push_back(Saved {
                image: sample.image,
                asked: Instant::now(),
                code: Vec::new(),
                root: None,
                jit_owner: None,
            });
            let shared = self.clone();
            let view =
                ProcessView { tid: sample.tick.tid, image: sample.image, ..ProcessView::of(sample.tick.pid) };
            // Each has a thread, since its process may be the one that hangs.
            thread::Builder::new().name("profiler-open".into()).spawn(move || shared.read(view)).ok();
        }
    }

    fn read(&self, view: ProcessView) {
        let root = view.root().filter(|root| !root.is_our_root());
        let is_apart = root.is_some() || procfs::has_own_mounts_or_pids(view.pid);
        let jit_owner = if is_apart { jit_owner::of_live(view) } else { None };
        let code = view.mappings().into_iter().filter(|(_, is_executable)| *is_executable);
        let code = code.take(MAX_MAPPINGS).collect();
        if let Some(saved) = lock(&self.0).iter_mut().find(|saved| saved.image == view.image) {
            (saved.code, saved.root, saved.jit_owner) = (code, root, jit_owner);
        }
    }

    /// Only its code, and nothing if it was not read ahead.
    pub fn of(&self, image: ImageKey) -> Listing {
        let all = lock(&self.0);
        all.iter().find(|saved| saved.image == image).map(|saved| saved.code.clone()).unwrap_or_default()
    }

    pub fn root_of(&self, image: ImageKey) -> Option<Handle> {
        lock(&self.0).iter().find(|saved| saved.image == image)?.root.clone()
    }

    pub fn jit_owner_of(&self, image: ImageKey) -> Option<JitOwner> {
        lock(&self.0).iter().find(|saved| saved.image == image)?.jit_owner.clone()
    }

    /// A root or a `/tmp` keeps its file system mounted. Call this once the samples from before `handled` have been unwound.
    pub fn release_roots(&self, handled: Instant) {
        lock(&self.0)
            .retain(|saved| saved.root.is_none() && saved.jit_owner.is_none() || saved.asked >= handled);
    }
}
