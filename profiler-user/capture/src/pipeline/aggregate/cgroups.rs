//! The cgroups that samples have landed in: who they are, and whether they are in scope.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use profiler_common::record::MAX_VERDICTS;
use profiler_support::clock::SECOND_NS;
use profiler_support::sync::lock;

use crate::pipeline::source::Host;
use crate::pipeline::stack::Cgroup;
use crate::process::{CgroupChoice, Hierarchy, Identity};

/// The kernel is made to forget this often, which shows the cgroups that are still in use.
const GENERATION_NS: u64 = 120 * SECOND_NS;
/// A runtime may write its files after a container's first sample, so they are looked for during this long.
const SEARCH_NS: u64 = 10 * SECOND_NS;
/// So many cgroups can be searched for at once. Any more get one look.
const MAX_SEARCHES: usize = MAX_VERDICTS as usize / 2;

pub struct KnownCgroup {
    pub cgroup: Arc<Cgroup>,
    announced_ns: u64,
}

pub struct Cgroups {
    hierarchy: Hierarchy,
    choice: CgroupChoice,
    /// Those that the kernel has a verdict on, or will get one on.
    current: HashMap<u64, KnownCgroup>,
    /// Kept for the samples that are still on their way.
    previous: HashMap<u64, KnownCgroup>,
    generation_began_ns: u64,
    /// The cgroups whose names are searched for, each with the time of the next look.
    unnamed: Vec<(u64, u64)>,
}

impl Cgroups {
    pub fn new(hierarchy: Hierarchy, choice: CgroupChoice) -> Self {
        let (current, previous, unnamed) = Default::default();
        Self { hierarchy, choice, current, previous, generation_began_ns: 0, unnamed }
    }

    pub fn get(&self, id: u64) -> Option<&KnownCgroup> {
        self.current.get(&id).or_else(|| self.previous.get(&id))
    }

    /// For a thread that has had no sample in the kernel, which would have announced its cgroup.
    pub fn look_up(&mut self, host: &mut dyn Host, id: u64, tid: u32, time_ns: u64) {
        if self.get(id).is_none()
            && let Some(path) = self.hierarchy.cgroup_of(tid)
        {
            self.announce(host, id, path, time_ns);
        }
    }

    pub fn announce(&mut self, host: &mut dyn Host, id: u64, path: String, time_ns: u64) {
        if self.current.contains_key(&id) {
            return;
        }
        if self.current.len() >= MAX_VERDICTS as usize {
            self.begin_generation(host, time_ns);
        }
        if let Some(known) = self.previous.remove(&id) {
            let lacks_name = {
                let identity = lock(&known.cgroup.identity);
                identity.container_id.is_some() && identity.container_name.is_none()
            };
            set_verdict(host, id, Some(known.cgroup.is_chosen() == Some(true)));
            self.current.insert(id, known);
            if lacks_name {
                self.identify(host, id, u64::MAX);
            }
            return;
        }
        let cgroup = Arc::new(Cgroup { id, path, identity: Mutex::default(), verdict: Mutex::default() });
        self.current.insert(id, KnownCgroup { cgroup, announced_ns: time_ns });
        self.identify(host, id, time_ns);
    }

    /// Reads its runtime's files, and gives the verdict unless a later look may change it.
    fn identify(&mut self, host: &mut dyn Host, id: u64, now_ns: u64) {
        let Some(known) = self.current.get_mut(&id) else { return };
        let (path, age_ns) = (known.cgroup.path.clone(), now_ns.saturating_sub(known.announced_ns));
        // Those that are long gone must not crowd out the others.
        let is_long_gone = age_ns > SECOND_NS && self.hierarchy.has_removed(&path);
        let is_last_look = age_ns >= SEARCH_NS || is_long_gone || self.unnamed.len() >= MAX_SEARCHES;
        let found = Identity::of(&path);
        let mut identity = lock(&known.cgroup.identity);
        identity.learn(found);
        let is_chosen = self.choice.contains(&self.hierarchy, &known.cgroup.path, &identity);
        let looks_again = identity.container_name.is_none() && !is_last_look;
        let is_undecided = looks_again && !is_chosen && self.choice.may_choose_by_name(id, &identity);
        *lock(&known.cgroup.verdict) = (!is_undecided).then_some(is_chosen);
        if !is_undecided {
            set_verdict(host, id, Some(is_chosen));
        }
        if looks_again {
            // A container that runs for a moment may have its files for no longer, so held samples get more looks.
            let wait_ns =
                if is_undecided { age_ns / 2 + SECOND_NS / 200 } else { 3 * age_ns + SECOND_NS / 20 };
            self.unnamed.push((id, known.announced_ns + SEARCH_NS.min(age_ns + wait_ns)));
        }
    }

    pub fn follow(&mut self, host: &mut dyn Host, now_ns: u64) {
        self.look_again(host, now_ns);
        if now_ns > self.generation_began_ns + GENERATION_NS {
            self.begin_generation(host, now_ns);
        }
    }

    /// At the end of a recording, each gets its last look.
    pub fn decide_all(&mut self, host: &mut dyn Host) {
        self.look_again(host, u64::MAX);
    }

    fn look_again(&mut self, host: &mut dyn Host, now_ns: u64) {
        let due: Vec<_> = self.unnamed.extract_if(.., |&mut (_, due_ns)| due_ns <= now_ns).collect();
        for (id, _) in due {
            // Where cgroups come and go, looking for those that are gone would take all of this thread's time.
            let is_over = |known: &KnownCgroup| {
                known.cgroup.is_chosen().is_some() && self.hierarchy.has_removed(&known.cgroup.path)
            };
            if !self.current.get(&id).is_some_and(is_over) {
                self.identify(host, id, now_ns);
            }
        }
    }

    fn begin_generation(&mut self, host: &mut dyn Host, now_ns: u64) {
        self.previous = std::mem::take(&mut self.current);
        self.current.extend(self.unnamed.iter().filter_map(|(id, _)| self.previous.remove_entry(id)));
        self.previous.keys().for_each(|&id| set_verdict(host, id, None));
        self.generation_began_ns = now_ns;
    }
}

fn set_verdict(host: &mut dyn Host, cgroup: u64, is_in_scope: Option<bool>) {
    if let Some(maps) = host.kernel_maps() {
        maps.set_verdict(cgroup, is_in_scope);
    }
}
