//! The windows that stand for a level, such as the memory in use: each host's latest in the selection.

use std::collections::{BTreeMap, BTreeSet};

use super::index::Key;

/// Each is the index of a source with the key of one of its windows.
pub(super) type Windows = BTreeSet<(usize, Key)>;

#[derive(Default)]
pub(super) struct LatestWindows {
    by_host: BTreeMap<(usize, String), Key>,
    /// Loose files that name no host may be of any, and are summed as pprof sums them.
    of_any_host: Windows,
}

impl LatestWindows {
    pub fn add(&mut self, source: usize, host: &str, key: Key, is_loose_file: bool) {
        if is_loose_file && host.is_empty() {
            self.of_any_host.insert((source, key));
        } else {
            let latest = self.by_host.entry((source, host.into())).or_insert(key);
            *latest = key.max(*latest);
        }
    }

    pub fn finish(mut self) -> Windows {
        self.of_any_host.extend(self.by_host.into_iter().map(|((source, _), key)| (source, key)));
        self.of_any_host
    }
}
