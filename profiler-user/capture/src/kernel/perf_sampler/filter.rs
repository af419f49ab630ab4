//! Which samples count. The BPF programs decide the same in the kernel.

use std::io;

use foldhash::HashMap;
use profiler_common::scope::{CommPattern, marks};

use crate::kernel::LoadOptions;
use crate::kernel::scope::{PidFilter, matches_name};
use crate::process::procfs;

pub struct ScopeFilter {
    pub marks: PidFilter,
    /// Whether the events see nothing that is out of scope.
    pub takes_all: bool,
    comm_patterns: Vec<CommPattern>,
    chooses_cgroups: bool,
}

impl ScopeFilter {
    pub fn new(wanted: &LoadOptions) -> io::Result<Self> {
        let LoadOptions { filters_pids, comm_patterns, chooses_cgroups, .. } = wanted;
        Ok(Self {
            marks: PidFilter::in_user_space()?,
            takes_all: !filters_pids && comm_patterns.is_empty() && !chooses_cgroups,
            comm_patterns: comm_patterns.clone(),
            chooses_cgroups: *chooses_cgroups,
        })
    }

    /// `None` if that depends on the process's cgroup.
    pub fn contains(&self, pid: u32, comm: Option<&str>) -> Option<bool> {
        let has_wanted_name = || comm.is_some_and(|comm| matches_name(&self.comm_patterns, comm.as_bytes()));
        if self.takes_all || self.marks.of(pid) & marks::PROFILED != 0 || has_wanted_name() {
            Some(true)
        } else if self.chooses_cgroups {
            None
        } else {
            Some(false)
        }
    }

    /// For when records of forks were lost.
    pub fn find_missed_children(&self) {
        if !self.takes_all {
            let mut parents = procfs::all_pids();
            parents.retain(|&pid| self.marks.of(pid) == marks::BOTH);
            self.marks.mark_descendants(&parents);
        }
    }
}

/// A thread that began while we attached to its process may have inherited events and got its own as well. So of each
/// thread on each CPU, only one event's samples count.
#[derive(Default)]
pub struct Duplicates(HashMap<u32, Vec<(u32, u64)>>);

impl Duplicates {
    pub fn is_duplicate(&mut self, tid: u32, cpu: u32, event_id: u64) -> bool {
        let events = self.0.entry(tid).or_default();
        match events.iter().find(|&&(known_cpu, _)| known_cpu == cpu) {
            Some(&(_, first_id)) => first_id != event_id,
            None => {
                events.push((cpu, event_id));
                false
            }
        }
    }

    /// For a thread that has begun or ended, since thread ids are reused. That also bounds the table.
    pub fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }
}

#[cfg(test)]
mod tests {
    use profiler_profiles::Glob;

    use super::*;
    use crate::kernel::comm_pattern;
    use crate::pipeline::Options;

    #[test]
    fn a_child_is_in_scope_until_its_pid_is_reused_and_the_parts_add_up() {
        let comm_patterns = vec![comm_pattern(&Glob::new("web*").unwrap())];
        let wanted = LoadOptions {
            options: Options::at(99),
            filters_pids: true,
            comm_patterns,
            chooses_cgroups: true,
        };
        let filter = ScopeFilter::new(&wanted).unwrap();
        filter.marks.add(10, marks::HEREDITARY);
        filter.marks.inherit(10, 11);
        assert_eq!([10, 11].map(|pid| filter.contains(pid, Some("sh"))), [None, Some(true)]);
        filter.marks.inherit(1, 11);
        assert_eq!(["sh", "webapp"].map(|comm| filter.contains(11, Some(comm))), [None, Some(true)]);
    }

    #[test]
    fn a_thread_counts_by_one_event_on_each_cpu() {
        let mut seen = Duplicates::default();
        let answers = [(0, 100), (0, 200), (1, 201), (0, 100)].map(|(cpu, id)| seen.is_duplicate(7, cpu, id));
        assert_eq!(answers, [false, true, false, false]);
        seen.forget(7);
        assert!(!seen.is_duplicate(7, 0, 200));
    }
}
