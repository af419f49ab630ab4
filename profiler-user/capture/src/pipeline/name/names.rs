//! The binaries and names that stacks refer to. They outlast a slice, so each is looked up once.

use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use profiler_code::binary::Segment;
use profiler_code::symbols::Naming;
use profiler_common::address::FileOffset;
use profiler_common::unwind::{BinaryId, Site};
use profiler_support::clock::SECOND_NS;

/// A name that no stack has used for this long is forgotten, and sooner if there are more than this many.
const UNUSED_NS: u64 = 120 * SECOND_NS;
const MAX_KEPT_NAMES: usize = 1 << 16;
const MAX_BINARIES: usize = 1 << 20;

/// What a profile says about a binary.
#[derive(Default)]
pub struct BinaryInfo {
    pub path: String,
    pub build_id: String,
    pub htlhash: String,
    /// It is empty if the file could not be opened.
    pub code: Vec<Segment>,
    /// What its mapping covers if the file could not be opened.
    pub offsets: Range<FileOffset>,
}

#[derive(Default)]
pub struct Names {
    /// Each with whether it is open.
    binaries: HashMap<BinaryId, (BinaryInfo, bool)>,
    /// Each with the time of its last use. The name comes later.
    names: HashMap<Site, (Option<Naming>, u64)>,
    pub requests_answered: u64,
    requests_made: u64,
    /// When the namer last answered a request, or got one while it had none.
    progressed: Option<Instant>,
}

impl Names {
    pub fn open(&mut self, binary: BinaryId, info: BinaryInfo) {
        if self.binaries.len() < MAX_BINARIES {
            self.binaries.entry(binary).or_insert((info, true)).1 = true;
        }
    }

    pub fn close(&mut self, binary: BinaryId) {
        self.binaries.entry(binary).and_modify(|(_, is_open)| *is_open = false);
    }

    /// Keeps only the sites whose names have yet to be asked for.
    pub fn note_use(&mut self, sites: &mut Vec<Site>, now_ns: u64) {
        sites.retain(|&site| {
            let (_, used_ns) = self.names.entry(site).or_default();
            std::mem::replace(used_ns, now_ns) == 0
        });
    }

    pub fn add_names(&mut self, names: impl Iterator<Item = (Site, Naming)>) {
        for (site, naming) in names {
            self.names.entry(site).and_modify(|(known, _)| *known = Some(naming));
        }
    }

    pub fn note_request(&mut self) {
        if self.requests_made == self.requests_answered {
            self.progressed = Some(Instant::now());
        }
        self.requests_made += 1;
    }

    pub fn note_answer(&mut self) {
        (self.requests_answered, self.progressed) = (self.requests_answered + 1, Some(Instant::now()));
    }

    pub fn requests_left(&self) -> u64 {
        self.requests_made.saturating_sub(self.requests_answered)
    }

    /// How long the namer has had requests without answering one. `None` if it has answered all.
    pub fn stalled_for(&self) -> Option<Duration> {
        self.progressed.filter(|_| self.requests_answered < self.requests_made).map(|then| then.elapsed())
    }

    pub fn sites_in(&self, binary: BinaryId) -> Vec<Site> {
        self.names.keys().copied().filter(|site| site.binary().is_some_and(|it| it.0 == binary)).collect()
    }

    /// Is called once every slice up to `done_ns` has its names.
    pub fn forget_unused(&mut self, done_ns: u64) {
        let mut oldest_kept_ns = done_ns.saturating_sub(UNUSED_NS);
        if let Some(surplus) = self.names.len().checked_sub(MAX_KEPT_NAMES) {
            let mut times: Vec<_> = self.names.values().map(|&(_, used_ns)| used_ns).collect();
            oldest_kept_ns = (*times.select_nth_unstable(surplus).1 + 1).clamp(oldest_kept_ns, done_ns);
        }
        self.names.retain(|_, (_, used_ns)| *used_ns >= oldest_kept_ns);
        let used: HashSet<_> = self.names.keys().filter_map(|site| Some(site.binary()?.0)).collect();
        self.binaries.retain(|binary, (_, is_open)| *is_open || used.contains(binary));
    }

    pub fn name_of(&self, site: Site) -> Option<&Naming> {
        self.names.get(&site)?.0.as_ref()
    }

    pub fn binary_of(&self, site: Site) -> Option<&BinaryInfo> {
        self.binaries.get(&site.binary()?.0).map(|(info, _)| info)
    }

    /// The binaries whose files could not be opened.
    pub fn missing_binaries(&self) -> impl Iterator<Item = &BinaryInfo> {
        self.binaries.values().map(|(info, _)| info).filter(|info| info.code.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::unwind::RuntimeId;

    use super::*;

    #[test]
    fn a_name_is_asked_for_once_and_goes_with_its_binary_when_unused() {
        let mut names = Names::default();
        let [old, busy] = [1, 2].map(|serial| {
            let binary = BinaryId::new(serial, RuntimeId::NONE);
            names.open(binary, BinaryInfo::default());
            names.close(binary);
            Site::in_binary(binary, FileOffset(8))
        });
        let mut ask = |mut sites: Vec<Site>, now_ns| {
            names.note_use(&mut sites, now_ns);
            sites
        };
        assert_eq!((ask(vec![old, busy], 1), ask(vec![busy], UNUSED_NS)), (vec![old, busy], vec![]));
        names.add_names([old, busy].into_iter().map(|site| (site, Naming::Unnamed(Default::default()))));
        names.forget_unused(UNUSED_NS + 2);
        let is_known = |site| (names.name_of(site).is_some(), names.binary_of(site).is_some());
        assert_eq!((is_known(old), is_known(busy)), ((false, false), (true, true)));
    }
}
