//! From an aggregator's sums to a profile.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use profiler_code::binary::{Segment, file_name};
use profiler_code::symbols::{Naming, placeholder};
use profiler_common::address::FileOffset;
use profiler_common::unwind::{BinaryId, Site, Stop};
use profiler_common::wait::WaitKind;
use profiler_profiles::timeline::{Events, Timeline};
use profiler_profiles::{
    CodeKind, Function, Label, Line, Location, Mapping, Metadata, Profile, Sample, TRUNCATED, ValueType,
    memory, waits,
};
use profiler_support::sync::lock;

use super::dispatch;
use super::names::{BinaryInfo, Names};
use crate::pipeline::aggregate::Aggregator;
use crate::pipeline::config::Config;
use crate::pipeline::stack::{Frame, MemoryKind, Task, Waker};

const PAGE_BYTES: u64 = 4096;

/// What a source says about its samples.
pub struct Description {
    /// What each event's weights measure.
    pub events: Vec<ValueType>,
    /// Its sample types are set from the events, and its first host becomes a label.
    pub metadata: Metadata,
    /// Whether samples get the label `service_name`.
    pub names_services: bool,
    /// The marker that stands for a stack without frames.
    pub empty_stack: &'static str,
}

/// If times were kept, each of the profile's samples is linked to its ticks.
pub fn assemble(sums: Aggregator, names: &Names, config: &Config, description: Description) -> Timeline {
    let Description { events, mut metadata, names_services, empty_stack } = description;
    let (mappings, known_mappings, functions) = Default::default();
    let mut tables = ProfileTables { names, config, mappings, known_mappings, functions };
    // pprof takes the first mapping for the main program.
    let whole = sums.stacks.iter().filter(|(stack, _)| stack.stop == Stop::Entry);
    let busiest = whole.max_by_key(|(_, count)| count.samples);
    if let Some(root) = busiest.and_then(|(stack, _)| stack.frames.last()) {
        tables.location(&sums.frames[*root as usize]);
    }
    let mut locations: Vec<_> = sums.frames.iter().map(|frame| tables.location(frame)).collect();
    let [truncated, empty] = [TRUNCATED, empty_stack].map(|marker| {
        locations.push(tables.named(None, 0, &Function::named(marker), 0));
        locations.len() as u32 - 1
    });

    let mut markers = HashMap::default();
    let mut marker = |name: String| {
        *markers.entry(name).or_insert_with_key(|name| {
            locations.push(tables.named(None, 0, &Function::named(name), 0));
            locations.len() as u32 - 1
        })
    };
    let last_frames: Vec<Vec<_>> = sums
        .tasks
        .iter()
        .map(|task| wait_markers(task).chain(memory_marker(task)).map(&mut marker).collect())
        .collect();
    let no_stack = marker(waits::NO_STACK.into());

    // An event whose weights are numbers of samples shares the first column.
    metadata.sample_types = [&[ValueType::samples()], &events[..]].concat();
    metadata.sample_types.dedup();
    let column = |event| metadata.sample_types.iter().position(|it| it == event).unwrap_or_default();
    let columns: Vec<_> = events.iter().map(column).collect();

    let host = metadata.notes.hosts.first().map(String::as_str);
    let mut label_sets: Vec<_> = sums.tasks.iter().map(|task| labels(task, host, names_services)).collect();
    let counted = sums.stacks.into_iter().zip(0..).filter(|((_, count), _)| !count.is_empty());
    let samples = counted.map(|((stack, count), number)| {
        let mut frames = stack.frames.into_vec();
        let (task, last_frames) = (&sums.tasks[stack.task as usize], &last_frames[stack.task as usize]);
        if stack.stop.truncates() {
            frames.push(if frames.is_empty() { empty } else { truncated });
        } else if frames.is_empty() && task.memory.is_none_or(MemoryKind::is_sampled) {
            frames.push(if task.is_tick() { empty } else { no_stack });
        }
        if !last_frames.is_empty() {
            frames.splice(..0, last_frames.iter().copied());
        }
        let mut label_set = stack.task;
        if sums.ticks.is_some() {
            label_sets.push([&[Timeline::link(number)], &label_sets[label_set as usize][..]].concat());
            label_set = label_sets.len() as u32 - 1;
        }
        let mut values = vec![0; metadata.sample_types.len()];
        values[0] = count.samples as i64;
        values[columns[usize::from(stack.event)]] = count.weight.try_into().unwrap_or(i64::MAX);
        Sample { stack: frames, label_set, values }
    });
    let samples = samples.collect();
    metadata.notes.cgroups = sums.loads;
    if sums.has_dropped_thread_ids {
        let remark = "The profile grew too large to give every sample its tid. --include-tid keeps them all.";
        metadata.notes.remarks.push(remark.into());
    }
    let (mappings, functions) =
        (tables.mappings.into_iter().collect(), tables.functions.into_iter().collect());
    let mut profile = Profile { metadata, mappings, functions, samples, locations, label_sets };
    if config.options.records_waits {
        profile.add_wall_time();
    }
    if !config.options.keeps_dispatch {
        dispatch::hide(&mut profile, config, |index| sums.frames.get_index(index as usize));
    }
    profile.compact();
    Timeline { profile, events: sums.ticks.map_or(Events::Untimed, |log| Events::Ticks(log.finish())) }
}

/// The frames that say how a task was waiting and who woke it, leaf first.
fn wait_markers(task: &Task) -> impl Iterator<Item = String> {
    let kind = task.wait.map(|kind| match kind {
        WaitKind::Sleeping => waits::SLEEPING,
        WaitKind::Uninterruptible => waits::UNINTERRUPTIBLE,
        WaitKind::Runnable => waits::RUNNABLE,
    });
    let waker = task.waker.as_ref().map(|waker| match waker {
        Waker::Thread { name, .. } => &**name,
        Waker::Outsider => waits::OUTSIDER,
        Waker::Timer => waits::TIMER,
        Waker::Interrupt => waits::INTERRUPT,
    });
    kind.map(String::from).into_iter().chain(waker.map(waits::woken_by))
}

fn memory_marker(task: &Task) -> Option<String> {
    let marker = match task.memory? {
        MemoryKind::Touched => memory::FIRST_TOUCH,
        MemoryKind::Copied => memory::COPY_ON_WRITE,
        MemoryKind::Populated => memory::POPULATED,
        MemoryKind::BeforeRecording => memory::BEFORE_RECORDING,
        MemoryKind::Inherited => memory::INHERITED,
        MemoryKind::Unsampled => waits::NO_STACK,
    };
    Some(marker.into())
}

fn labels(task: &Task, host: Option<&str>, names_services: bool) -> Vec<Label> {
    // perf writes -1 for a task that is gone.
    let [pid, tid] = [task.pid, task.tid].map(|id| (id as i32 > 0).then(|| id.to_string()));
    let waker_tid = match task.waker {
        Some(Waker::Thread { tid: tid @ 1.., .. }) => Some(tid.to_string()),
        _ => None,
    };
    let identity = task.cgroup.as_ref().map(|cgroup| lock(&cgroup.identity).clone()).unwrap_or_default();
    let program =
        task.exe.as_deref().or(if task.is_kernel_thread { Some("kernel") } else { task.comm.as_deref() });
    let own = [
        ("cgroup", task.cgroup.as_ref().map(|cgroup| &*cgroup.path).filter(|&path| path != "/")),
        ("comm", task.comm.as_deref()),
        ("exe", task.exe.as_deref()),
        ("host", host),
        ("pid", pid.as_deref()),
        ("service_name", identity.service_name().or(program).filter(|_| names_services)),
        ("thread", task.thread.as_deref()),
        ("tid", tid.as_deref()),
        (waits::WAKER_LABEL, waker_tid.as_deref()),
    ];
    let labels = own.into_iter().chain(identity.labels());
    let mut labels: Vec<_> = labels.filter_map(|(key, value)| Some(Label::text(key, value?))).collect();
    labels.sort();
    labels
}

struct ProfileTables<'a> {
    names: &'a Names,
    config: &'a Config,
    mappings: IndexSet<Mapping, RandomState>,
    /// Thousands of frames share a few mappings, and making one takes several allocations.
    known_mappings: HashMap<MappingKey<'a>, u32>,
    functions: IndexSet<Function, RandomState>,
}

#[derive(PartialEq, Eq, Hash)]
enum MappingKey<'a> {
    Whole(&'a str, CodeKind),
    /// With the start of the segment, if the frame is in one.
    Binary(Option<BinaryId>, Option<FileOffset>),
}

impl<'a> ProfileTables<'a> {
    fn location(&mut self, frame: &'a Frame) -> Location {
        match frame {
            Frame::Native(site) => self.native(*site),
            Frame::Generated(_) => {
                let mapping = self.whole_mapping(Frame::JIT_MAPPING, CodeKind::Jit);
                self.named(Some(mapping), 0, &Function::named(Frame::JIT_MAPPING), 0)
            }
            Frame::Named(frame) => {
                let mapping = frame.kind.map(|kind| self.whole_mapping(&frame.mapping, kind));
                let function = Function::named(frame.name.as_deref().unwrap_or(&frame.mapping));
                self.named(mapping, frame.offset, &function, 0)
            }
            Frame::Runtime { runtime, function, line } => {
                let path = self.config.runtime(*runtime).map_or("[unknown]", |runtime| runtime.mapping);
                let mapping = Some(self.whole_mapping(path, CodeKind::Runtime));
                if function.name.is_empty() {
                    let function = Function { name: path.into(), ..Function::clone(function) };
                    return self.named(mapping, 0, &function, (*line).into());
                }
                self.named(mapping, 0, function, (*line).into())
            }
        }
    }

    fn named(&mut self, mapping: Option<u32>, address: u64, function: &Function, line: i64) -> Location {
        Location { mapping, address, lines: vec![Line::new(self.function(function), line)] }
    }

    fn native(&mut self, site: Site) -> Location {
        let (id, offset) = site.binary().unzip();
        let (binary, offset) = (self.names.binary_of(site), offset.unwrap_or_default());
        let segment = binary.and_then(|binary| binary.code.iter().find(|it| it.offsets().contains(&offset)));
        let key = MappingKey::Binary(id, segment.map(|segment| segment.offset));
        let mapping = self.mapping(key, || native_mapping(binary, segment));
        // Without the file, the address is its offset.
        let address = segment.map_or(offset.0, |segment| segment.address_of(offset).0);
        let start = match self.names.name_of(site) {
            Some(Naming::Named(frames)) => {
                let lines = frames.iter().map(|frame| frame.line_in(self.function(&frame.function)));
                return Location { mapping: Some(mapping), address, lines: lines.collect() };
            }
            Some(Naming::Unnamed(start)) => start.0,
            None => address,
        };
        let function = Function::named(placeholder(file_name(&self.mappings[mapping as usize].path), start));
        self.named(Some(mapping), address, &function, 0)
    }

    fn whole_mapping(&mut self, path: &'a str, kind: CodeKind) -> u32 {
        self.mapping(MappingKey::Whole(path, kind), || whole_mapping(path, kind))
    }

    fn mapping(&mut self, key: MappingKey<'a>, make: impl FnOnce() -> Mapping) -> u32 {
        *self.known_mappings.entry(key).or_insert_with(|| self.mappings.insert_full(make()).0 as u32)
    }

    fn function(&mut self, function: &Function) -> u32 {
        self.functions
            .get_index_of(function)
            .unwrap_or_else(|| self.functions.insert_full(function.clone()).0) as u32
    }
}

fn native_mapping(binary: Option<&BinaryInfo>, segment: Option<&Segment>) -> Mapping {
    let Some(binary) = binary else { return whole_mapping("[unknown]", CodeKind::Native) };
    let (path, build_id, htlhash) = (binary.path.clone(), binary.build_id.clone(), binary.htlhash.clone());
    let (start, limit) = (binary.offsets.start.0, binary.offsets.end.0);
    let mut mapping =
        Mapping { path, build_id, htlhash, start, limit, file_offset: start, kind: CodeKind::Native };
    if let Some(segment) = segment {
        let into_page = segment.address.0 % PAGE_BYTES;
        (mapping.start, mapping.limit) = (segment.address.0 - into_page, segment.addresses().end.0);
        mapping.file_offset = segment.offset.0.saturating_sub(into_page);
    } else if !binary.code.is_empty() {
        // The address is not one of that build's own, so nobody may look it up there.
        mapping.build_id.clear();
        mapping.htlhash.clear();
    }
    mapping
}

fn whole_mapping(path: &str, kind: CodeKind) -> Mapping {
    let limit = match kind {
        CodeKind::Native => Site::MAX_OFFSET.0,
        CodeKind::Kernel => 1 << 32,
        CodeKind::Jit | CodeKind::Runtime => PAGE_BYTES,
    };
    Mapping { limit, kind, ..Mapping::named(path) }
}
