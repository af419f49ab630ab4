//! Processes' mappings, read ahead while the resolver waits for a file. A process may have ended before the resolver
//! gets to its first tick, and one mount that hangs must not cost it its stacks.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread;

use profiler_code::binary::broker;
use profiler_support::sync::lock;

use crate::kernel::Tick;
use crate::process::{Mapping, Viewpoint};

const MAX_PROCESSES: usize = 256;
const MAX_MAPPINGS: usize = 1024;

/// As [`Viewpoint::mappings`] gives it.
type Listing = Vec<(Mapping, bool)>;

/// By image, oldest first. A listing is empty until it has been read.
#[derive(Clone, Default)]
pub struct SavedMappings(Arc<Mutex<VecDeque<(u64, Listing)>>>);

impl SavedMappings {
    /// Returns at once, and does nothing unless some file is slow.
    pub fn read_ahead(&self, ticks: &[Tick]) {
        if !broker::keeps_a_caller_waiting() {
            return;
        }
        for header in ticks.iter().filter(|tick| tick.copy.is_some()).map(|tick| &tick.header) {
            let mut saved = lock(&self.0);
            if saved.iter().any(|(image, _)| *image == header.image) {
                continue;
            }
            if saved.len() == MAX_PROCESSES {
                saved.pop_front();
            }
            saved.push_back((header.image, Vec::new()));
            let (shared, image) = (self.clone(), header.image);
            let view = Viewpoint { tid: header.tid, pid: header.pid, parent: 0 };
            // Each has a thread, since its process may be the one that hangs.
            thread::Builder::new().name("profiler-open".into()).spawn(move || shared.read(image, view)).ok();
        }
    }

    fn read(&self, image: u64, view: Viewpoint) {
        let code = view.mappings().into_iter().filter(|(_, is_executable)| *is_executable);
        let code = code.take(MAX_MAPPINGS).collect();
        if let Some((_, listing)) = lock(&self.0).iter_mut().find(|(saved, _)| *saved == image) {
            *listing = code;
        }
    }

    /// Only its code, and nothing if it was not read ahead.
    pub fn of(&self, image: u64) -> Listing {
        let saved = lock(&self.0);
        saved
            .iter()
            .find(|(saved, _)| *saved == image)
            .map(|(_, listing)| listing.clone())
            .unwrap_or_default()
    }
}
