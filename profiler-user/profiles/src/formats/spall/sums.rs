//! Adds up each span's own time, by the path of names that leads to it.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::layout::Named;
use crate::formats::spans::{COUNT_MARK, CPU_MARK, WALL_MARK};
use crate::profile::timeline::{Edge, Events, Lane, Spans, Timeline};
use crate::profile::{
    Label, Location, MAX_DEPTH, MAX_FRAMES, MAX_ROWS, Mapping, Metadata, Profile, Sample, ValueType,
};

const MAX_THREADS: usize = 1 << 20;
/// As many as the frames of all of a recording's stacks.
pub const MAX_PATHS: usize = 1 << 25;
/// Only if times are kept.
const MAX_EDGES: usize = 1 << 26;
const NO_PARENT: u32 = u32::MAX;

#[derive(Default)]
pub struct Sums {
    keeps_times: bool,
    threads: IndexMap<(u32, u32), Thread, RandomState>,
    processes: HashMap<u32, String>,
    /// Names, each with its binary.
    frames: Pairs,
    titles: Pairs,
    /// Each thread has one, and another whenever its samples get other names, as after an `exec`.
    owners: Vec<Owner>,
    /// By parent, frame and owner.
    paths: IndexMap<(u32, u32, u32), Path, RandomState>,
    edges: usize,
    /// Of the first and the last event.
    times_ns: Option<(u64, u64)>,
    /// Whether any span is of wall time, as a program's own are, came from counts, and came from samples of CPU time.
    has_wall: bool,
    has_counts: bool,
    period_ns: Option<u64>,
}

#[derive(Default)]
struct Thread {
    owner: u32,
    open: Vec<u32>,
    time_ns: u64,
    /// Of a sample, if the open spans come from samples.
    sample_ns: Option<u64>,
    edges: Vec<Edge>,
}

#[derive(Clone, Default)]
struct Owner {
    lane: u32,
    process: Option<String>,
    thread: Option<String>,
    has_samples: bool,
}

#[derive(Default)]
struct Path {
    own_ns: u64,
    samples: u64,
    depth: u32,
    has_children: bool,
}

impl Sums {
    pub fn new(keeps_times: bool) -> Self {
        Self { keeps_times, ..Self::default() }
    }

    pub fn lane(&mut self, pid: u32, tid: u32) -> Result<usize> {
        ensure!(self.owners.len() <= MAX_THREADS, "it is over the limit of {MAX_THREADS} threads");
        let entry = self.threads.entry((pid, tid));
        let lane = entry.index();
        entry.or_insert_with(|| {
            self.owners.push(Owner { lane: lane as u32, ..Owner::default() });
            Thread { owner: self.owners.len() as u32 - 1, ..Thread::default() }
        });
        Ok(lane)
    }

    pub fn name(&mut self, lane: usize, named: Named, name: &[u8]) {
        let name = String::from_utf8_lossy(name).trim_end_matches([' ', '\0']).to_owned();
        let Some((&(pid, _), thread)) = self.threads.get_index_mut(lane) else { return };
        let owner = &self.owners[thread.owner as usize];
        if owner.has_samples && thread.open.is_empty() && self.owners.len() <= MAX_THREADS {
            self.owners.push(Owner { has_samples: false, ..owner.clone() });
            thread.owner = self.owners.len() as u32 - 1;
        }
        let owner = &mut self.owners[thread.owner as usize];
        match named {
            Named::Thread => owner.thread = Some(name),
            Named::Process => {
                self.processes.insert(pid, name.clone());
                owner.process = Some(name);
            }
        }
    }

    pub fn begin(&mut self, lane: usize, time_ns: u64, name: &[u8], arguments: &[u8]) -> Result<()> {
        ensure!(time_ns >= self.threads[lane].time_ns, "a span begins before its thread's previous event");
        ensure!(self.threads[lane].open.len() < MAX_DEPTH, "spans nest deeper than the limit of {MAX_DEPTH}");
        ensure!(self.paths.len() < MAX_PATHS, "it is over the limit of {MAX_PATHS} different paths of spans");
        let name = if name.is_empty() { b"[unnamed]" } else { name };
        let title = self.keeps_times.then(|| self.titles.index(name, arguments)).transpose()?;
        self.advance(lane, Edge { time_ns, title })?;
        let parent = self.threads[lane].open.last().copied();
        let mut binary = arguments;
        match parent {
            Some(parent) => self.paths[parent as usize].has_children = true,
            None => self.threads[lane].sample_ns = self.take_mark(&mut binary),
        }
        let thread = &mut self.threads[lane];
        let frame = self.frames.index(name, if thread.sample_ns.is_some() { binary } else { b"" })?;
        self.owners[thread.owner as usize].has_samples |= thread.sample_ns.is_some();
        let path = self.paths.entry((parent.unwrap_or(NO_PARENT), frame, thread.owner));
        thread.open.push(path.index() as u32);
        path.or_default().depth = thread.open.len() as u32;
        Ok(())
    }

    /// One with no span to end is passed over, as in the viewer.
    pub fn end(&mut self, lane: usize, time_ns: u64) -> Result<()> {
        if !self.threads[lane].open.is_empty() {
            self.advance(lane, Edge { time_ns: time_ns.max(self.threads[lane].time_ns), title: None })?;
            self.threads[lane].open.pop();
        }
        Ok(())
    }

    fn take_mark(&mut self, arguments: &mut &[u8]) -> Option<u64> {
        let after = |mark| {
            let (length, binary) = str::from_utf8(arguments).ok()?.strip_prefix(mark)?.split_once(' ')?;
            Some((length.parse::<u64>().ok().filter(|&it| it as i64 > 0)?, binary.as_bytes()))
        };
        let (cpu, wall, count) = (after(CPU_MARK), after(WALL_MARK), after(COUNT_MARK));
        self.period_ns = self.period_ns.into_iter().chain(cpu.map(|(period_ns, _)| period_ns)).min();
        self.has_counts |= count.is_some();
        self.has_wall |= cpu.or(count).is_none();
        let (sample_ns, binary) = cpu.or(wall).or(count)?;
        *arguments = binary;
        Some(sample_ns)
    }

    fn advance(&mut self, lane: usize, edge: Edge) -> Result<()> {
        let thread = &mut self.threads[lane];
        let passed_ns = edge.time_ns - std::mem::replace(&mut thread.time_ns, edge.time_ns);
        if let Some(&innermost) = thread.open.last().filter(|_| passed_ns > 0) {
            let path = &mut self.paths[innermost as usize];
            path.own_ns += passed_ns;
            path.samples += thread.sample_ns.map_or(0, |each| ((passed_ns + each / 2) / each).max(1));
        }
        let (first_ns, last_ns) = self.times_ns.unwrap_or((u64::MAX, 0));
        self.times_ns = Some((first_ns.min(edge.time_ns), last_ns.max(edge.time_ns)));
        if self.keeps_times {
            self.edges += 1;
            ensure!(self.edges <= MAX_EDGES, "it is over the limit of {MAX_EDGES} events for a timeline");
            thread.edges.push(edge);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Timeline> {
        for lane in 0..self.threads.len() {
            (0..self.threads[lane].open.len()).try_for_each(|_| self.end(lane, 0))?;
        }
        let mut profile = Profile { metadata: self.metadata(), ..Profile::default() };
        self.frames.texts().for_each(|(name, binary)| add_location(&mut profile, name, binary));
        profile.metadata.duration_ns = self.times_ns.map_or(0, |(first, last)| (last - first) as i64);
        profile.label_sets = self.owners.iter().map(|owner| self.labels(owner)).collect();
        let kept = self.paths.iter().filter(|(_, path)| path.own_ns > 0 || !path.has_children);
        let frames: usize = kept.clone().map(|(_, path)| path.depth as usize).sum();
        ensure!(frames <= MAX_FRAMES, "its paths of spans are over the limit of {MAX_FRAMES} frames");
        for (key, path) in kept {
            let keys = std::iter::successors(Some(key), |key| Some(self.paths.get_index(key.0 as usize)?.0));
            let stack: Vec<_> = keys.map(|key| key.1).collect();
            let value = |kind: &ValueType| if kind.is_samples() { path.samples } else { path.own_ns } as i64;
            let values = profile.metadata.sample_types.iter().map(value).collect();
            profile.samples.push(Sample { stack, label_set: key.2, values });
        }
        profile.compact();
        let lanes =
            self.threads.into_iter().map(|((pid, tid), thread)| Lane { pid, tid, edges: thread.edges });
        let spans = Spans { lanes: lanes.collect(), titles: self.titles.texts().collect() };
        Ok(Timeline {
            profile,
            events: if self.keeps_times { Events::Spans(spans) } else { Events::Untimed },
        })
    }

    fn metadata(&self) -> Metadata {
        let (samples, cpu) = (ValueType::samples(), ValueType::cpu());
        match (self.has_wall, self.has_counts, self.period_ns) {
            (false, true, None) => Metadata { sample_types: vec![samples], ..Metadata::default() },
            // An empty file is most likely the recording of a target that slept.
            (false, false, period_ns) => Metadata {
                sample_types: vec![samples, cpu.clone()],
                period_type: Some(cpu),
                period: period_ns.unwrap_or(0) as i64,
                ..Metadata::default()
            },
            _ => Metadata { sample_types: vec![ValueType::wall()], ..Metadata::default() },
        }
    }

    /// A sample has the process's name of its time, and any other span the last one.
    fn labels(&self, owner: &Owner) -> Vec<Label> {
        let (pid, tid) = self.threads.get_index(owner.lane as usize).map_or((0, 0), |(ids, _)| *ids);
        let comm = owner.process.as_ref().filter(|_| owner.has_samples).or(self.processes.get(&pid));
        let [pid, tid] = [pid, tid].map(|id| id.to_string());
        let texts =
            [("comm", comm), ("pid", Some(&pid)), ("thread", owner.thread.as_ref()), ("tid", Some(&tid))];
        let texts = texts.into_iter().filter_map(|(key, value)| Some(Label::text(key, value?)));
        self.keeps_times.then(|| Timeline::link(owner.lane)).into_iter().chain(texts).collect()
    }
}

fn add_location(profile: &mut Profile, name: String, path: String) {
    let mapping = (!path.is_empty()).then(|| {
        profile.mappings.push(Mapping { limit: 1, ..Mapping::named(&path) });
        profile.mappings.len() as u32 - 1
    });
    let lines = vec![profile.add_function(name)];
    profile.locations.push(Location { mapping, address: 0, lines });
}

/// Numbers pairs of short texts, and allocates only for a new one.
#[derive(Default)]
struct Pairs {
    /// Each is the first text's length, and both texts.
    known: IndexSet<Box<[u8]>, RandomState>,
    key: Vec<u8>,
}

impl Pairs {
    fn index(&mut self, first: &[u8], second: &[u8]) -> Result<u32> {
        self.key.clear();
        [&[first.len() as u8], first, second].iter().for_each(|part| self.key.extend_from_slice(part));
        let known = self.known.get_index_of(&self.key[..]);
        let index = known.unwrap_or_else(|| self.known.insert_full(self.key[..].into()).0);
        ensure!(index <= MAX_ROWS, "it is over the limit of {MAX_ROWS} different names and arguments");
        Ok(index as u32)
    }

    fn texts(&self) -> impl Iterator<Item = (String, String)> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let pairs = self.known.iter().map(|key| key[1..].split_at(key[0].into()));
        pairs.map(move |(first, second)| (text(first), text(second)))
    }
}
