//! Feeding a file's records to the pipeline.

use std::io::{Read, Seek};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use profiler_code::binary::DebugFinder;
use profiler_code::symbols::add_names;
use profiler_profiles::formats::perf_data::{self, Event, Facts, Record};
use profiler_profiles::timeline::{Events, Timeline};
use profiler_profiles::{MAX_FRAMES, Metadata, Rate, ValueType};
use profiler_support::clock::SECOND_NS;
use profiler_support::sync::lock;

use super::files::Files;
use super::host::RecordedHost;
use super::kernel::Kernel;
use super::sample::convert;
use super::tasks::{MAX_TASKS, Tasks};
use crate::pipeline::{self, Budget, Config, Description, Limits, Options, Output, Pipeline, assemble};

/// A file that goes past one of the first four is refused.
const LIMITS: Limits = Limits {
    stacks: 1 << 23,
    distinct_frames: 1 << 23,
    frames: MAX_FRAMES,
    tasks: 1 << 23,
    processes: MAX_TASKS + 1,
    // Each takes a descriptor.
    open_binaries: 256,
    cached_unwind_rows: 1 << 22,
};

/// Reads the samples of one event: CPU time or cycles if the file has them, and else its first.
pub fn read(source: impl Read + Seek, finder: Arc<DebugFinder>, keeps_times: bool) -> Result<Timeline> {
    let options = Options { keeps_each_tick: keeps_times, keeps_thread_ids: true, ..Options::default() };
    let config = Config { options, limits: LIMITS, ..Config::default() };
    let (output, namer, ended) = Output::new(config, Budget::new(None, 0), finder.clone())?;
    let mut pipeline = Pipeline::new(output.clone(), namer);
    let mut reader = Reader::new(Files::new(finder.clone()));
    let facts = perf_data::read(source, |facts, record| {
        reader.take(facts, record, &mut pipeline)?;
        match lock(&output.stacks).exceeded_limit() {
            Some((limit, what)) => bail!("it is over the limit of {limit} {what}"),
            None => reader.tasks.check_size(),
        }
    })?;
    pipeline.finish(&mut reader.host(&facts));
    ended.recv().ok();
    let (mut stacks, names) = (lock(&output.stacks).take(), lock(&output.names));
    ensure!(names.stalled_for().is_none(), "its frames could not be named");
    reader.warn();

    // A file without times has 0 for each.
    if reader.times_ns.as_ref().is_none_or(|times| times.end == 0) {
        stacks.ticks = None;
    }
    let mut timeline = assemble(stacks, &names, &output.config, reader.describe(&facts));
    if let Events::Ticks(ticks) = &timeline.events
        && let Some(loss) = ticks.loss()
    {
        bail!(loss);
    }
    // A debug file may name the frames of a binary that is gone.
    let missing = names.missing_binaries().map(|it| it.build_id.clone()).collect();
    add_names(&mut timeline.profile, &finder, &missing, None);
    Ok(timeline)
}

struct Reader {
    tasks: Tasks,
    files: Files,
    kernel: Kernel,
    /// An index into the file's events.
    event: Option<usize>,
    times_ns: Option<Range<u64>>,
    of_other_events: u64,
    /// As the kernel reported them, and as perf summed them up.
    lost: [u64; 2],
}

impl Reader {
    fn new(files: Files) -> Self {
        let (tasks, kernel, event, times_ns, lost) = Default::default();
        Self { tasks, files, kernel, event, times_ns, of_other_events: 0, lost }
    }

    fn host<'a>(&'a mut self, facts: &'a Facts) -> RecordedHost<'a> {
        RecordedHost { facts, files: &mut self.files, kernel: &mut self.kernel }
    }

    fn take(&mut self, facts: &Facts, record: Record, pipeline: &mut Pipeline) -> Result<()> {
        match record {
            Record::Sample(sample) => self.take_sample(facts, &sample, pipeline),
            Record::Name { pid, tid, name, is_exec } => self.tasks.name(pid, tid, name, is_exec),
            Record::Fork { pid, parent, tid, parent_tid, inherits } => {
                self.tasks.fork((pid, tid), (parent, parent_tid), inherits);
            }
            Record::Exit { pid, tid } => self.tasks.exit(pid, tid),
            Record::Map(map) if map.in_kernel => self.kernel.map(&map),
            Record::Map(map) => self.tasks.map(map.pid, self.files.add(&map)?, !facts.is_ours),
            Record::Symbol { addresses, name } => self.kernel.generated(addresses, name),
            Record::Embedded(symbol) => self.kernel.add_embedded(&symbol)?,
            Record::Lost(count) => self.lost[0] = self.lost[0].saturating_add(count),
            Record::LostSamples(count) => self.lost[1] = self.lost[1].saturating_add(count),
        }
        for (pid, change) in std::mem::take(&mut self.tasks.changes) {
            // The records are in order, and some have no times.
            pipeline.take_record(&mut self.host(facts), 0, pipeline::Record::Process { pid, change });
        }
        Ok(())
    }

    fn take_sample(&mut self, facts: &Facts, sample: &perf_data::Sample, pipeline: &mut Pipeline) {
        let (chosen, event) =
            (*self.event.get_or_insert_with(|| best_event(facts)), &facts.events[sample.event]);
        if event.identity() != facts.events[chosen].identity() {
            self.of_other_events += 1;
            return;
        }
        let time_ns = sample.time_ns;
        let times_ns = self.times_ns.get_or_insert(time_ns..time_ns);
        *times_ns = times_ns.start.min(time_ns)..times_ns.end.max(time_ns);
        let weight = sample.period.or_else(|| period(event)).unwrap_or(1);
        let sample = convert(facts, sample, weight, self.tasks.names(sample.pid, sample.tid));
        pipeline.take_record(&mut self.host(facts), time_ns, pipeline::Record::Sample(Box::new(sample)));
    }

    fn warn(&self) {
        if self.kernel.has_names == Some(false) {
            log::warn!(
                "kernel frames get no names: this is another kernel, or /proc/kallsyms hides its addresses"
            );
        }
        if self.of_other_events > 0 {
            log::warn!("{} samples of the file's other events are left out", self.of_other_events);
        }
    }

    fn describe(&self, facts: &Facts) -> Description {
        let event = &facts.events[self.event.unwrap_or_else(|| best_event(facts))];
        let weight = match event.name().split_once('/').filter(|_| facts.is_ours) {
            _ if event.is_clock() => ValueType::cpu(),
            Some((name, unit)) => ValueType::new(name, unit),
            None => ValueType::new(event.name(), "count"),
        };
        let times_ns = self.times_ns.clone().unwrap_or_default();
        let mut metadata = Metadata {
            period_type: period(event).map(|_| weight.clone()),
            period: period(event).unwrap_or(0) as i64,
            start_ns: facts.wall_offset_ns.map_or(0, |offset| offset.saturating_add_unsigned(times_ns.start)),
            duration_ns: (times_ns.end - times_ns.start).try_into().unwrap_or(0),
            ..Metadata::default()
        };
        metadata.notes.hosts.extend(facts.host.clone());
        metadata.notes.kernels.extend(facts.kernel_release.clone());
        if event.is_frequency {
            metadata.notes.rates.push(Rate::from_hertz(event.period as f64));
        }
        metadata.notes.lost = Some(self.lost[0].max(self.lost[1]));
        Description { events: vec![weight], metadata, names_services: false, empty_stack: "[unknown]" }
    }
}

fn best_event(facts: &Facts) -> usize {
    (0..facts.events.len()).min_by_key(|&index| facts.events[index].rank()).unwrap_or(0)
}

/// In the event's own unit.
fn period(event: &Event) -> Option<u64> {
    let period = match event.is_frequency {
        true => SECOND_NS.checked_div(event.period).filter(|_| event.is_clock()),
        false => Some(event.period),
    };
    period.filter(|&period| period as i64 > 0)
}
