//! The account of a recording: what became of every tick, and how good the stacks are.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use profiler_code::symbols::is_unnamed;
use profiler_common::unwind::{RuntimeId, Stop};
use profiler_profiles::{Blocklist, Metadata, Profile, Rate, ValueType};
use profiler_support::clock::SECOND_NS;
use serde_json::{Value, json};

use super::memory_stats::MemoryStats;
use super::wait_stats::WaitStats;
use crate::pipeline::{
    AggregatedStack, Aggregator, Frame, Names, Options, PerfEvent, SamplerKind, TickTotals,
};
use crate::process::procfs::host_name;

const MAX_SHOWN_BINARIES: usize = 20;
const MAX_COUNTED_BINARIES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Stats {
    pub sampler: SamplerKind,
    pub frequency: u32,
    pub cpus: usize,
    pub duration: Duration,
    pub kernel: TickTotals,
    pub recorded: u64,
    pub blocked: u64,
    /// Taken by the kernel, but not in the profile when it had to be written.
    pub lost_unresolved: u64,
    pub cpu_ns: u64,
    /// The event that has taken the clock's place, and how many of those the profile holds.
    pub event: Option<PerfEvent>,
    pub events: u64,
    /// `None` unless memory is recorded.
    pub memory: Option<MemoryStats>,
    /// `None` unless waits are recorded.
    pub waits: Option<WaitStats>,
    /// `None` when everything is profiled, and with the perf sampler.
    pub run_queue_wait_ns: Option<u64>,
    /// Of the recorded ticks.
    pub stops: BTreeMap<Stop, u64>,
    /// Recorded ticks whose leaf has no name.
    pub unnamed: u64,
    /// Recorded ticks with interpreted frames, and those in an interpreter that have none.
    pub interpreted: u64,
    pub uninterpreted: u64,
    /// Recorded ticks with a runtime's frame that has no name, since none could be vouched for.
    pub unvouched: u64,
    pub copies: u64,
    pub lost_mapping_records: u64,
    /// By path and build id.
    blame: BTreeMap<(String, String), Blame>,
    pub hints: BTreeSet<&'static str>,
}

/// What one binary has cost the profile.
#[derive(Clone, Debug, Default)]
pub struct Blame {
    /// Its path, or a name in brackets.
    pub binary: String,
    pub build_id: String,
    /// Ticks whose leaf is in it and has no name.
    pub unnamed: u64,
    /// Ticks whose stack could not be followed out of it.
    pub truncated: u64,
}

impl Stats {
    pub(super) fn new(frequency: u32, cpus: usize, duration: Duration, kernel: TickTotals) -> Self {
        Self { frequency, cpus, duration, kernel, ..Self::default() }
    }

    pub(super) fn add_stacks(
        &mut self,
        stacks: &Aggregator,
        names: &Names,
        blocklist: &Blocklist,
        options: &Options,
    ) {
        let tasks = stacks.tasks.iter();
        let is_blocked: Vec<_> = tasks
            .map(|task| {
                blocklist.blocks_process(task.comm.as_deref().unwrap_or_default(), task.exe.as_deref())
            })
            .collect();
        for (stack, count) in stacks.stacks.iter().filter(|(_, count)| !count.is_empty()) {
            if let (Some(waits), Some(kind)) = (&mut self.waits, stacks.tasks[stack.task as usize].wait) {
                match is_blocked[stack.task as usize] {
                    true => waits.blocked_ns += count.weight,
                    false => waits.add_stack(stack, kind, count.weight),
                }
                continue;
            }
            if let (Some(memory), Some(kind)) = (&mut self.memory, stacks.tasks[stack.task as usize].memory) {
                if stack.event == options.allocated_event() {
                    memory.add_allocated(stack, count.weight, is_blocked[stack.task as usize]);
                } else if !is_blocked[stack.task as usize] {
                    memory.add_in_use(kind, count.weight);
                }
                continue;
            }
            if is_blocked[stack.task as usize] {
                self.blocked += count.samples;
                continue;
            }
            self.recorded += count.samples;
            match self.event {
                Some(_) => self.events += count.weight,
                None => self.cpu_ns += count.weight,
            }
            *self.stops.entry(stack.stop).or_default() += count.samples;
            if stacks.frames_of(stack).any(|frame| matches!(frame, Frame::Runtime { .. })) {
                self.interpreted += count.samples;
                if stacks.frames_of(stack).any(Frame::is_unvouched) {
                    self.unvouched += count.samples;
                }
            } else if stacks
                .frames_of(stack)
                .filter_map(Frame::site)
                .any(|site| site.runtime() != RuntimeId::NONE)
            {
                self.uninterpreted += count.samples;
            }
            if let Some((binary, build_id)) = truncating_binary(stacks, names, stack) {
                self.blamed(binary, build_id).truncated += count.samples;
            }
        }
        if let Some(waits) = &mut self.waits {
            waits.lost_ns += stacks.lost_wait_ns;
            waits.read_while_waiting += stacks.sleepers;
        }
        if let Some(memory) = &mut self.memory {
            memory.lost_bytes += stacks.lost_memory_bytes;
        }
        self.lost_unresolved += stacks.unresolved;
        self.kernel.out_of_scope += stacks.out_of_scope;
        self.copies += stacks.copies;
        self.lost_mapping_records += stacks.lost_process_records;
        self.hints.extend(&stacks.hints);
    }

    /// Adds the next slice of the same recording.
    pub fn add(&mut self, next: &Self) {
        (self.frequency, self.cpus, self.run_queue_wait_ns) =
            (next.frequency, next.cpus, next.run_queue_wait_ns);
        self.sampler = next.sampler;
        self.duration += next.duration;
        self.kernel = self.kernel.plus(&next.kernel);
        self.recorded += next.recorded;
        self.blocked += next.blocked;
        self.lost_unresolved += next.lost_unresolved;
        self.cpu_ns += next.cpu_ns;
        if let Some(waits) = &next.waits {
            self.waits.get_or_insert_default().add(waits);
        }
        if let Some(memory) = &next.memory {
            self.memory.get_or_insert_default().add(memory);
        }
        (self.event, self.events) = (next.event, self.events + next.events);
        self.unnamed += next.unnamed;
        self.copies += next.copies;
        self.interpreted += next.interpreted;
        self.uninterpreted += next.uninterpreted;
        self.unvouched += next.unvouched;
        self.lost_mapping_records += next.lost_mapping_records;
        self.hints.extend(&next.hints);
        next.stops.iter().for_each(|(&stop, ticks)| *self.stops.entry(stop).or_default() += ticks);
        for more in next.blame.values() {
            let blame = self.blamed(&more.binary, &more.build_id);
            (blame.unnamed, blame.truncated) =
                (blame.unnamed + more.unnamed, blame.truncated + more.truncated);
        }
        if self.blame.len() > MAX_COUNTED_BINARIES {
            let key = |blame: &Blame| (blame.binary.clone(), blame.build_id.clone());
            self.blame = self.most_blamed().into_iter().map(|blame| (key(blame), blame.clone())).collect();
        }
    }

    /// Ticks in flight at a cut count in the slice that they reach, so this is the sum of its parts.
    fn settled_ticks(&self) -> u64 {
        self.recorded + self.kernel.idle + self.kernel.out_of_scope + self.blocked + self.lost()
    }

    pub(super) fn metadata(&self, start_unix_ns: i64) -> Metadata {
        let mut metadata = Metadata {
            period_type: Some(ValueType::cpu()),
            period: (SECOND_NS / u64::from(self.frequency)) as i64,
            start_ns: start_unix_ns,
            duration_ns: self.duration.as_nanos() as i64,
            ..Metadata::default()
        };
        if let Some(event) = self.event {
            // The samples' weights vary, so the only period that they share is one event.
            (metadata.period_type, metadata.period) = (Some(event.sample_type()), 1);
        }
        let notes = &mut metadata.notes;
        notes.hosts = vec![host_name()];
        notes.kernels = vec![rustix::system::uname().release().to_string_lossy().into()];
        notes.rates = vec![Rate::from_hertz(self.frequency.into())];
        notes.cpus = vec![self.cpus as u64];
        notes.ticks = Some(self.settled_ticks());
        // In a profile with waits, a sample is a period of wall time. A wait that was not even timed counts as one.
        let lost_periods = self.waits.map_or(0, |waits| waits.lost_ns / metadata.period as u64);
        notes.lost = Some(self.lost() + lost_periods + self.kernel.waits.lost_table_full);
        notes.truncated = Some(self.truncated());
        notes.late_ticks = Some(self.kernel.late_ticks);
        notes.stalled_ns = Some(self.kernel.stalled_ns);
        metadata
    }

    /// From the profile, since names may come after the stacks are summed.
    pub(super) fn add_unnamed(&mut self, profile: &Profile, blocklist: &Blocklist) {
        for sample in &profile.samples {
            let Some(leaf) = sample.stack.first().map(|&leaf| &profile.locations[leaf as usize]) else {
                continue;
            };
            let is_blocked = || {
                let [comm, exe] = ["comm", "exe"].map(|key| profile.text_label(sample, key));
                comm.is_some_and(|comm| blocklist.blocks_process(comm, exe))
            };
            if let Some(mapping) =
                profile.mapping_of(leaf).filter(|_| is_unnamed(profile, leaf) && !is_blocked())
            {
                let count = sample.value(profile.metadata.count_column()) as u64;
                self.unnamed += count;
                self.blamed(&mapping.path, &mapping.build_id).unnamed += count;
            }
        }
    }

    /// Forgets the binaries that the profile does not name, since the user has hidden them.
    pub fn blame_only_binaries_of(&mut self, profile: &Profile) {
        let shown: BTreeSet<_> = profile.mappings.iter().map(|mapping| &mapping.path).collect();
        self.blame.retain(|(path, _), _| shown.contains(path));
    }

    fn blamed(&mut self, binary: &str, build_id: &str) -> &mut Blame {
        let blame = || Blame { binary: binary.into(), build_id: build_id.into(), ..Blame::default() };
        self.blame.entry((binary.into(), build_id.into())).or_insert_with(blame)
    }

    /// The worst first.
    pub fn most_blamed(&self) -> Vec<&Blame> {
        let mut blame: Vec<_> = self.blame.values().collect();
        blame.sort_by_key(|blame| std::cmp::Reverse(blame.unnamed + blame.truncated));
        blame.truncate(MAX_SHOWN_BINARIES);
        blame
    }

    pub fn lost(&self) -> u64 {
        self.kernel.lost_ring_full + self.lost_unresolved
    }

    pub fn stopped_at(&self, stop: Stop) -> u64 {
        self.stops.get(&stop).copied().unwrap_or(0)
    }

    pub fn truncations(&self) -> impl Iterator<Item = (Stop, u64)> {
        self.stops.iter().map(|(&stop, &ticks)| (stop, ticks)).filter(|(stop, _)| stop.truncates())
    }

    pub fn truncated(&self) -> u64 {
        self.truncations().map(|(_, ticks)| ticks).sum()
    }

    /// The ticks that should have a user stack. A lost tick may have been one, so it counts.
    pub fn user_stacks(&self) -> u64 {
        self.stopped_at(Stop::Entry) + self.truncated() + self.lost()
    }

    pub fn cores(&self) -> f64 {
        share(self.cpu_ns, self.duration.as_nanos() as u64)
    }

    pub fn to_json(&self) -> Value {
        let reasons = Stop::ALL.into_iter().filter(|&stop| stop.truncates() && stop != Stop::NeedsCopy);
        let blame = self.most_blamed().into_iter().map(|blame| {
            json!({"binary": blame.binary, "build_id": blame.build_id, "unnamed": blame.unnamed, "truncated": blame.truncated})
        });
        let mut json = json!({
            "sampler": if self.sampler == SamplerKind::Bpf { "bpf" } else { "perf" },
            "ticks": self.kernel.ticks,
            "recorded": self.recorded,
            "idle": self.kernel.idle,
            "out_of_scope": self.kernel.out_of_scope,
            "blocked": self.blocked,
            "lost": self.lost(),
            "lost_by_reason": {"ring_full": self.kernel.lost_ring_full, "unresolved": self.lost_unresolved},
            "late_ticks": self.kernel.late_ticks,
            "stalled_ns": self.kernel.stalled_ns,
            "max_tick_gap_ns": self.kernel.max_gap_ns,
            "frequency": self.frequency,
            "cpus": self.cpus,
            "duration_ns": self.duration.as_nanos() as u64,
            "cpu_ns": self.cpu_ns,
            "unsampled_ns": self.kernel.unsampled_ns,
            "run_queue_wait_ns": self.run_queue_wait_ns,
            "whole": self.stopped_at(Stop::Entry),
            "kernel_thread": self.stopped_at(Stop::KernelThread),
            "no_user_memory": self.stopped_at(Stop::NoUserMemory),
            "truncated": self.truncated(),
            "truncated_by_reason": reasons.map(|stop| (reason(stop).0, self.stopped_at(stop))).collect::<Value>(),
            "whole_share": (self.user_stacks() > 0).then(|| share(self.stopped_at(Stop::Entry), self.user_stacks())),
            "unnamed": self.unnamed,
            "unnamed_share": share(self.unnamed, self.recorded),
            "interpreted": self.interpreted,
            "interpreter_native_only": self.uninterpreted,
            "unnamed_runtime_frame": self.unvouched,
            "stack_copies": self.copies,
            "lost_mapping_records": self.lost_mapping_records,
            "blame": blame.collect::<Value>(),
        });
        if let Some(waits) = self.waits {
            json["waits"] = waits.to_json(&self.kernel.waits);
        }
        if let Some(memory) = self.memory {
            json["memory"] = memory.to_json(&self.kernel.memory);
        }
        if let Some(event) = self.event {
            json["event"] = json!({"name": event.name, "count": self.events});
        }
        json
    }
}

pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// Why a stack was truncated: its JSON key, and the words for it.
pub fn reason(stop: Stop) -> (&'static str, &'static str) {
    match stop {
        Stop::TooDeep => ("too_deep", "deeper than the limit on frames"),
        Stop::NoRule => ("no_unwind_info", "no unwind information or frame pointer"),
        Stop::UnsupportedRule => ("unsupported_rule", "an unwind rule that is not supported"),
        Stop::UnreadableStack => ("unreadable_stack", "stack memory could not be read"),
        Stop::NotCode => ("bad_return_address", "a return address outside any code"),
        Stop::CopyEnded => ("copy_ended", "a caller beyond the copy of the stack"),
        Stop::NoFile => ("no_file", "the binary could not be opened"),
        Stop::Compat => ("32_bit", "32-bit code"),
        Stop::ProfileFull => ("profile_full", "too many different stacks"),
        Stop::Entry | Stop::KernelThread | Stop::NoUserMemory | Stop::NeedsCopy => ("none", "not truncated"),
    }
}

/// The path and build id of the outermost frame's binary, if that is the reason that its callers are missing.
fn truncating_binary<'a>(
    stacks: &'a Aggregator,
    names: &'a Names,
    stack: &AggregatedStack,
) -> Option<(&'a str, &'a str)> {
    let root = stacks.frames_of(stack).rfind(|frame| !matches!(frame, Frame::Runtime { .. }))?;
    let binary = root.site().and_then(|site| names.binary_of(site));
    let is_at_fault = match stack.stop {
        Stop::NoRule | Stop::UnsupportedRule | Stop::UnreadableStack | Stop::NotCode | Stop::Compat => true,
        Stop::NoFile => binary.is_some_and(|binary| binary.code.is_empty()),
        _ => false,
    };
    match (root, binary) {
        _ if !is_at_fault || root.is_in_kernel() => None,
        (Frame::Named(frame), _) => Some((&frame.mapping, "")),
        (_, Some(binary)) => Some((&binary.path, &binary.build_id)),
        _ => Some(("[unknown]", "")),
    }
}
