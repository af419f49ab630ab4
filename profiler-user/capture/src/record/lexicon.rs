//! The binaries and names that stacks refer to. They outlast a slice, so each is looked up once.

use foldhash::{HashMap, HashSet};
use profiler_code::binary::Segment;
use profiler_code::runtimes;
use profiler_code::symbols::Naming;
use profiler_common::unwind::Site;
use profiler_support::clock::SECOND_NS;

use super::tally::Place;

/// A name that no stack has used for this long is forgotten, and sooner if there are more than this many.
const UNUSED_NS: u64 = 120 * SECOND_NS;
const MAX_KEPT_NAMES: usize = 1 << 16;
const MAX_ORIGINS: usize = 1 << 20;

/// What a profile says about a binary.
pub struct Origin {
    pub path: String,
    pub build_id: String,
    /// Empty if the file could not be opened.
    pub code: Vec<Segment>,
    pub is_open: bool,
}

#[derive(Default)]
pub struct Lexicon {
    origins: HashMap<u32, Origin>,
    /// Each with the time of its last use. The name comes later.
    names: HashMap<Site, (Option<Naming>, u64)>,
    pub sites_named: u64,
}

impl Lexicon {
    pub fn open(&mut self, binary: u32, origin: Origin) {
        if self.origins.len() < MAX_ORIGINS {
            self.origins.entry(binary).or_insert(origin).is_open = true;
        }
    }

    pub fn close(&mut self, binary: u32) {
        self.origins.entry(binary).and_modify(|origin| origin.is_open = false);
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
            self.sites_named += 1;
        }
    }

    pub fn sites_in(&self, binary: u32) -> Vec<Site> {
        self.names.keys().copied().filter(|site| site.binary().is_some_and(|it| it.0 == binary)).collect()
    }

    /// Once every slice up to `done_ns` has its names.
    pub fn forget_unused(&mut self, done_ns: u64) {
        let kept_ns = if self.names.len() > MAX_KEPT_NAMES { 0 } else { UNUSED_NS };
        self.names.retain(|_, (_, used_ns)| *used_ns + kept_ns >= done_ns);
        let used: HashSet<_> = self.names.keys().filter_map(|site| Some(site.binary()?.0)).collect();
        self.origins.retain(|binary, origin| origin.is_open || used.contains(binary));
    }

    pub fn name_of(&self, site: Site) -> Option<&Naming> {
        self.names.get(&site)?.0.as_ref()
    }

    /// The file's path, or a name in brackets.
    pub fn binary_of<'a>(&'a self, place: &'a Place) -> &'a str {
        match place {
            Place::Native(site) => self.origin_of(*site).map_or("[unknown]", |origin| &origin.path),
            Place::Kernel(frame) => &frame.module,
            Place::Jit(_) => "[jit]",
            Place::Interpreted { runtime, .. } => runtimes::mapping(*runtime).0,
        }
    }

    pub fn origin_of(&self, site: Site) -> Option<&Origin> {
        self.origins.get(&site.binary()?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_asked_for_once_and_goes_with_its_binary_when_unused() {
        let mut lexicon = Lexicon::default();
        let (old, busy) = (Site::in_binary(1, 8), Site::in_binary(2, 8));
        for binary in [1, 2] {
            let (path, build_id, code) = Default::default();
            lexicon.open(binary, Origin { path, build_id, code, is_open: true });
            lexicon.close(binary);
        }
        let mut ask = |mut sites: Vec<Site>, now_ns| {
            lexicon.note_use(&mut sites, now_ns);
            sites
        };
        assert_eq!((ask(vec![old, busy], 1), ask(vec![busy], UNUSED_NS)), (vec![old, busy], vec![]));
        lexicon.add_names([old, busy].into_iter().map(|site| (site, Naming::Unnamed(Default::default()))));
        lexicon.forget_unused(UNUSED_NS + 2);
        let is_known = |site| (lexicon.name_of(site).is_some(), lexicon.origin_of(site).is_some());
        assert_eq!((is_known(old), is_known(busy)), ((false, false), (true, true)));
    }
}
