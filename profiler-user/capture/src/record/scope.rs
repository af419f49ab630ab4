//! Which processes a recording covers.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result};
use profiler_code::runtimes::RUNTIMES;
use profiler_common::scope::{CommPattern, marks};
use profiler_profiles::Glob;

use super::threads::OWN_THREADS;
use crate::kernel::{self, LoadOptions, PidFilter};
use crate::pipeline::{Config, Options, TickTotals};
use crate::process::{CgroupChoice, Hierarchy, Identity, procfs};

/// Its parts add up. With none, it is everything in our PID namespace.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub pids: Vec<u32>,
    /// Leaves out the descendants of `pids`.
    pub without_children: bool,
    pub comms: Vec<Glob>,
    pub cgroups: CgroupChoice,
    /// The name of a program that we are about to start.
    pub command: Option<String>,
    /// The user whom it runs as.
    pub command_user: Option<u32>,
}

pub struct ActiveScope {
    /// `None` for everything.
    choice: Option<(PidFilter, Vec<CommPattern>, CgroupChoice)>,
    hierarchy: Hierarchy,
    wait_before_ns: u64,
}

impl Scope {
    /// The process that a PID or a thread's id belongs to.
    pub fn process_of(id: u32) -> Result<u32> {
        let pid = procfs::status_numbers(id, "Tgid").and_then(|numbers| numbers.first().copied());
        pid.with_context(|| format!("no process has PID {id}"))
    }

    pub fn is_everything(&self) -> bool {
        !self.filters_pids() && !self.is_open_ended()
    }

    /// Whether processes may come that descend from none of those in it now.
    pub fn is_open_ended(&self) -> bool {
        !self.comms.is_empty() || !self.cgroups.is_empty()
    }

    /// The scope in words, if only a sampler that sees all processes can serve it.
    pub fn if_open(&self) -> Option<String> {
        (self.is_everything() || self.is_open_ended()).then(|| self.to_string())
    }

    fn filters_pids(&self) -> bool {
        !self.pids.is_empty() || self.command.is_some()
    }

    fn comm_patterns(&self) -> Vec<CommPattern> {
        self.comms.iter().map(kernel::comm_pattern).collect()
    }

    pub(super) fn load_options(&self, options: Options) -> LoadOptions {
        let (filters_pids, chooses_cgroups) = (self.filters_pids(), !self.cgroups.is_empty());
        LoadOptions { options, filters_pids, comm_patterns: self.comm_patterns(), chooses_cgroups }
    }

    pub(super) fn config(&self, options: Options, hierarchy: Hierarchy) -> Config {
        Config {
            options,
            skipped_threads: if options.is_of_own_process { &OWN_THREADS } else { &[] },
            launcher: self.command.is_some().then(std::process::id),
            target_pids: self.pids.clone(),
            runtimes: RUNTIMES,
            hierarchy,
            cgroups: self.cgroups.clone(),
            ..Config::default()
        }
    }

    /// Marks the processes that are in scope now. The sampler must already be passing marks on to new children.
    pub(super) fn mark(&self, marks: &PidFilter) {
        let own = if self.without_children { marks::PROFILED } else { marks::BOTH };
        if self.command.is_some() {
            marks.add(std::process::id(), marks::HEREDITARY);
        }
        self.pids.iter().for_each(|&pid| marks.add(pid, own));
        if !self.without_children && !self.pids.is_empty() {
            marks.mark_descendants(&self.pids);
        }
    }

    /// Marks them, and notes how long they have waited for a CPU so far.
    pub(super) fn activate(&self, marks: PidFilter, hierarchy: Hierarchy) -> ActiveScope {
        self.mark(&marks);
        let mut scope = ActiveScope {
            choice: (!self.is_everything()).then(|| (marks, self.comm_patterns(), self.cgroups.clone())),
            hierarchy,
            wait_before_ns: 0,
        };
        scope.wait_before_ns = scope.live_wait_ns().unwrap_or(0);
        scope
    }
}

impl ActiveScope {
    /// How long its threads were ready to run without a CPU. `None` for everything.
    pub fn wait_ns(&self, totals: &TickTotals) -> Option<u64> {
        Some((self.live_wait_ns()? + totals.ended_wait_ns).saturating_sub(self.wait_before_ns))
    }

    fn live_wait_ns(&self) -> Option<u64> {
        let (marks, patterns, cgroups) = self.choice.as_ref()?;
        let has_wanted_name = |pid| kernel::matches_name(patterns, &procfs::comm(pid).unwrap_or_default());
        let mut verdicts = HashMap::new();
        let mut is_in_chosen_cgroup = |pid| {
            let is_chosen = |path: &String| cgroups.contains(&self.hierarchy, path, &Identity::of(path));
            self.hierarchy
                .cgroup_of(pid)
                .is_some_and(|path| *verdicts.entry(path).or_insert_with_key(is_chosen))
        };
        let is_member = |&pid: &u32| {
            marks.of(pid) & marks::PROFILED != 0
                || !patterns.is_empty() && has_wanted_name(pid)
                || !cgroups.is_empty() && is_in_chosen_cgroup(pid)
        };
        Some(procfs::all_pids().into_iter().filter(is_member).map(procfs::run_queue_wait_ns).sum())
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let pids: Vec<_> = self.pids.iter().map(u32::to_string).collect();
        let family = if self.without_children { "" } else { " with children" };
        let pids = (!pids.is_empty()).then(|| format!("PID {}{family}", pids.join(", ")));
        let parts: Vec<_> = (self.command.clone().into_iter().chain(pids))
            .chain(self.comms.iter().map(|glob| format!("processes named {glob}")))
            .chain(self.cgroups.descriptions())
            .collect();
        out.write_str(&if parts.is_empty() { "all processes".into() } else { parts.join(" and ") })
    }
}
