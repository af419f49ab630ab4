//! From a tally to a profile.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use profiler_code::binary::file_name;
use profiler_code::runtimes;
use profiler_code::symbols::{Naming, SourceFrame, placeholder};
use profiler_common::address::FileOffset;
use profiler_common::unwind::{Site, Stop};
use profiler_profiles::timeline::Timeline;
use profiler_profiles::{
    CodeKind, Function, Label, Line, Location, Mapping, Metadata, Profile, Sample, ValueType,
};
use profiler_support::clock::SECOND_NS;
use profiler_support::sync::lock;

use super::lexicon::Lexicon;
use super::tally::{Owner, Place, Tally, index_in, text};
use super::{Options, Stats, dispatch};
use crate::process::procfs::host_name;

const PAGE_BYTES: u64 = 4096;

/// If each tick is kept, each sample is linked to its ticks in a journal.
pub fn profile(
    tally: Tally,
    lexicon: &Lexicon,
    stats: &Stats,
    started_unix_ns: i64,
    options: Options,
) -> Profile {
    let mut tables = Tables::default();
    // pprof takes the first mapping for the main program.
    let busiest = tally
        .stacks
        .iter()
        .filter(|(stack, _)| stack.stop == Stop::Entry)
        .max_by_key(|(_, count)| count.ticks);
    if let Some(&root) = busiest.and_then(|(stack, _)| stack.places.last()) {
        tables.location(lexicon, &tally.places[root as usize]);
    }
    let mut locations: Vec<_> = tally.places.iter().map(|place| tables.location(lexicon, place)).collect();
    let truncated = locations.len() as u32;
    locations.push(Location {
        mapping: None,
        address: 0,
        lines: vec![tables.line(Function::named("[truncated]"), 0)],
    });

    let host = host_name();
    let mut label_sets: Vec<_> = tally.owners.iter().map(|owner| labels(owner, &host)).collect();
    let counted = tally.stacks.into_iter().zip(0..).filter(|((_, count), _)| count.ticks > 0);
    let samples = counted.map(|((stack, count), number)| {
        let mut places = stack.places.into_vec();
        places.extend((stack.stop.truncates() || places.is_empty()).then_some(truncated));
        let mut label_set = stack.owner;
        if options.keeps_each_tick {
            let labels = [&[Timeline::link(number)], &label_sets[label_set as usize][..]].concat();
            label_set = label_sets.len() as u32;
            label_sets.push(labels);
        }
        Sample { stack: places, label_set, values: vec![count.ticks as i64, count.nanoseconds as i64] }
    });
    let samples = samples.collect();
    let value_type = |name: &str, unit: &str| ValueType { name: name.into(), unit: unit.into() };
    let mut profile = Profile {
        metadata: Metadata {
            sample_types: vec![value_type("samples", "count"), value_type("cpu", "nanoseconds")],
            period_type: Some(value_type("cpu", "nanoseconds")),
            period: (SECOND_NS / u64::from(stats.frequency)) as i64,
            start_ns: started_unix_ns,
            duration_ns: stats.duration.as_nanos() as i64,
            ..Metadata::default()
        },
        mappings: tables.mappings.into_iter().collect(),
        functions: tables.functions.into_iter().collect(),
        samples,
        locations,
        label_sets,
    };
    if !options.keeps_dispatch {
        dispatch::hide(&mut profile, |index| tally.places.get_index(index as usize));
    }
    stats.describe(&mut profile.metadata);
    profile.metadata.notes.cgroups.extend(tally.loads.iter().cloned());
    profile.compact();
    profile
}

fn labels(owner: &Owner, host: &str) -> Vec<Label> {
    let (comm, thread) = (text(&owner.comm), text(&owner.thread));
    let [pid, tid] = [owner.pid, owner.tid].map(|id| (id != 0).then(|| id.to_string()));
    let identity = owner.cgroup.as_ref().map(|cgroup| lock(&cgroup.identity).clone()).unwrap_or_default();
    let program = owner.exe.as_deref().unwrap_or(if owner.is_kernel { "kernel" } else { &comm });
    let own = [
        ("cgroup", owner.cgroup.as_ref().map(|cgroup| &*cgroup.path).filter(|&path| path != "/")),
        ("comm", Some(&*comm)),
        ("exe", owner.exe.as_deref()),
        ("host", Some(host)),
        ("pid", pid.as_deref()),
        ("service_name", Some(identity.service_name().unwrap_or(program))),
        ("thread", Some(&*thread)),
        ("tid", tid.as_deref()),
    ];
    let labels = own.into_iter().chain(identity.labels());
    let mut labels: Vec<_> = labels.filter_map(|(key, value)| Some(Label::text(key, value?))).collect();
    labels.sort();
    labels
}

#[derive(Default)]
struct Tables {
    mappings: IndexSet<Mapping, RandomState>,
    functions: IndexSet<Function, RandomState>,
}

impl Tables {
    fn line(&mut self, function: Function, line: i64) -> Line {
        Line { function: index_in(&mut self.functions, function), line }
    }

    fn source_line(&mut self, frame: &SourceFrame) -> Line {
        match self.functions.get_index_of(&frame.function) {
            Some(index) => Line { function: index as u32, line: frame.line },
            None => self.line(frame.function.clone(), frame.line),
        }
    }

    fn location(&mut self, lexicon: &Lexicon, place: &Place) -> Location {
        let path = lexicon.binary_of(place);
        let whole = |kind, limit| Mapping {
            path: path.into(),
            build_id: String::new(),
            start: 0,
            limit,
            file_offset: 0,
            kind,
        };
        let (mapping, address, name) = match place {
            Place::Native(site) => {
                return self.native(lexicon, *site, whole(CodeKind::Native, Site::MAX_OFFSET));
            }
            Place::Kernel(frame) => (whole(CodeKind::Kernel, 1 << 32), frame.offset, frame.name.as_deref()),
            Place::Jit(name) => (whole(CodeKind::Jit, PAGE_BYTES), 0, name.as_deref()),
            Place::Interpreted { runtime, function, line } => {
                let mut function = Function::clone(function);
                if function.name.is_empty() {
                    function.name = path.into();
                }
                let mapping = index_in(&mut self.mappings, whole(runtimes::mapping(*runtime).1, PAGE_BYTES));
                return Location {
                    mapping: Some(mapping),
                    address: 0,
                    lines: vec![self.line(function, (*line).into())],
                };
            }
        };
        let lines = vec![self.line(Function::named(name.unwrap_or(path)), 0)];
        Location { mapping: Some(index_in(&mut self.mappings, mapping)), address, lines }
    }

    /// Without the file, the address is its offset in `mapping`, which covers the whole file.
    fn native(&mut self, lexicon: &Lexicon, site: Site, mut mapping: Mapping) -> Location {
        let mut address = site.binary().map_or(0, |(_, offset)| offset);
        if let Some(origin) = lexicon.origin_of(site)
            && let Some(segment) =
                origin.code.iter().find(|segment| segment.offsets().contains(&FileOffset(address)))
        {
            address = segment.address_of(FileOffset(address)).0;
            let into_page = segment.address.0 % PAGE_BYTES;
            mapping.build_id.clone_from(&origin.build_id);
            (mapping.start, mapping.limit) = (segment.address.0 - into_page, segment.addresses().end.0);
            mapping.file_offset = segment.offset.0.saturating_sub(into_page);
        }
        let lines = match lexicon.name_of(site) {
            Some(Naming::Named(frames)) => frames.iter().map(|frame| self.source_line(frame)).collect(),
            other => {
                let start = if let Some(Naming::Unnamed(start)) = other { start.0 } else { address };
                vec![self.line(Function::named(placeholder(file_name(&mapping.path), start)), 0)]
            }
        };
        Location { mapping: Some(index_in(&mut self.mappings, mapping)), address, lines }
    }
}
