//! The throttling and CPU pressure of the cgroups that a slice saw.

use foldhash::HashMap;
use profiler_profiles::CgroupLoad;

use crate::process::{Hierarchy, load_between, read_load};

const MAX_CGROUPS: usize = 4096;

pub struct Throttling {
    hierarchy: Hierarchy,
    /// By path.
    watched: HashMap<String, Watched>,
}

struct Watched {
    /// From the slice's start, or from its first sample there if the slice before had none.
    first: Option<CgroupLoad>,
    last: Option<CgroupLoad>,
    seen: Seen,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Seen {
    No,
    /// A limit holds back all that is below it.
    Below,
    Itself,
}

impl Throttling {
    pub fn new(hierarchy: Hierarchy) -> Self {
        Self { hierarchy, watched: HashMap::default() }
    }

    pub fn saw(&mut self, path: &str) {
        if self.watched.get(path).is_some_and(|watched| watched.seen == Seen::Itself) {
            return;
        }
        let ancestors = path.match_indices('/').skip(1).map(|(end, _)| (&path[..end], Seen::Below));
        for (path, seen) in ancestors.chain([(path, Seen::Itself)]) {
            if let Some(watched) = self.watched.get_mut(path) {
                watched.seen = if seen > watched.seen { seen } else { watched.seen };
            } else if self.watched.len() < MAX_CGROUPS {
                let first = read_load(&self.hierarchy, path);
                self.watched.insert(path.into(), Watched { last: first.clone(), first, seen });
            }
        }
    }

    /// A cgroup's figures go with it, so those under a limit are read before the slice ends.
    pub fn follow(&mut self) {
        self.read(|watched| watched.last.as_ref().is_some_and(|last| last.periods > 0));
    }

    fn read(&mut self, is_wanted: impl Fn(&Watched) -> bool) {
        for (path, watched) in self.watched.iter_mut().filter(|(_, watched)| is_wanted(watched)) {
            watched.last = read_load(&self.hierarchy, path).or(watched.last.take());
        }
    }

    pub fn cut(&mut self) -> Vec<CgroupLoad> {
        self.watched.retain(|_, watched| watched.seen != Seen::No);
        self.read(|_| true);
        let loads = self.watched.values_mut().filter_map(|watched| {
            let seen = std::mem::replace(&mut watched.seen, Seen::No);
            let load = load_between(
                &std::mem::replace(&mut watched.first, watched.last.clone())?,
                watched.last.as_ref()?,
            );
            (seen == Seen::Itself || load.throttled_ns > 0).then_some(load)
        });
        let mut loads: Vec<_> = loads.collect();
        loads.sort_by(|one, other| one.path.cmp(&other.path));
        loads
    }
}
