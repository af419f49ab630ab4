//! `perf.data` with names: this host's binaries, unwinder and symbols, applied to a file's addresses.

mod assemble;
mod files;
mod kernel;
mod locations;
mod resolvable;
mod stack;
mod tasks;
#[cfg(test)]
mod tests;
mod walk;

use std::io::{self, Read, Seek, Write};
use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use profiler_code::binary::DebugFinder;
use profiler_profiles::MAX_FRAMES;
use profiler_profiles::formats::perf_data::{self, Facts, Record, Sample};
use profiler_profiles::timeline::{Tick, TickLog, Timeline};

use self::files::Files;
use self::kernel::Kernel;
use self::stack::Place;
use self::tasks::{Owner, Tasks};
use crate::process::procfs::host_name;

const MAX_STACKS: usize = 1 << 23;
const MAX_PLACES: usize = 1 << 23;

/// Reads the samples of one event: CPU time or cycles if the file has them, and else its first.
pub fn read(source: impl Read + Seek, finder: &DebugFinder, keeps_times: bool) -> Result<Timeline> {
    let mut replay = Replay::new(finder, keeps_times);
    let facts = perf_data::read(source, |facts, record| replay.take(facts, record))?;
    assemble::timeline(replay, &facts)
}

/// perf reads binaries and the kernel's symbols from this host. The file carries all other names itself.
pub fn write(parts: &[Timeline], out: &mut impl Write) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(256 << 10, out);
    perf_data::write(parts, &resolvable::examine(parts), &mut out)?;
    out.flush()
}

struct Replay<'a> {
    tasks: Tasks,
    files: Files<'a>,
    kernel: Kernel,
    /// By address.
    carried: HashMap<u64, u32>,
    places: IndexSet<Place, RandomState>,
    owners: IndexSet<Owner, RandomState>,
    /// Samples and weight, by owner and places.
    stacks: IndexMap<(u32, Vec<u32>), [u64; 2], RandomState>,
    frames: usize,
    ticks: Option<TickLog>,
    /// An index into the file's events.
    event: Option<usize>,
    times_ns: Option<Range<u64>>,
    of_other_events: u64,
    /// As the kernel reported them, and as perf summed them up.
    lost: [u64; 2],
}

impl<'a> Replay<'a> {
    fn new(finder: &'a DebugFinder, keeps_times: bool) -> Self {
        Self {
            tasks: Tasks::default(),
            files: Files::new(finder),
            kernel: Kernel::default(),
            carried: HashMap::default(),
            places: IndexSet::default(),
            owners: IndexSet::default(),
            stacks: IndexMap::default(),
            frames: 0,
            ticks: keeps_times.then(TickLog::default),
            event: None,
            times_ns: None,
            of_other_events: 0,
            lost: [0; 2],
        }
    }

    fn take(&mut self, facts: &Facts, record: Record) -> Result<()> {
        match record {
            Record::Sample(sample) => self.take_sample(facts, &sample)?,
            Record::Name { pid, tid, name, is_exec } => self.tasks.name(pid, tid, name, is_exec),
            Record::Fork { pid, parent, tid, parent_tid, inherits } => {
                self.tasks.fork((pid, tid), (parent, parent_tid), inherits);
            }
            Record::Exit { pid, tid } => self.tasks.exit(pid, tid),
            Record::Map(map) if map.in_kernel => self.kernel.map(&map),
            Record::Map(map) => self.tasks.map(&map, self.files.add(&map)?, !facts.is_ours),
            Record::Symbol { addresses, name } => self.kernel.generated(addresses, name),
            Record::Embedded(carried) => {
                let place = self.place(Place::carried(&carried));
                self.carried.insert(carried.address, place);
            }
            Record::Lost(count) => self.lost[0] = self.lost[0].saturating_add(count),
            Record::LostSamples(count) => self.lost[1] = self.lost[1].saturating_add(count),
        }
        let places = self.places.len().max(self.carried.len());
        ensure!(places <= MAX_PLACES, "it is over the limit of {MAX_PLACES} different addresses");
        self.tasks.check_size()
    }

    fn take_sample(&mut self, facts: &Facts, sample: &Sample) -> Result<()> {
        let (chosen, event) =
            (*self.event.get_or_insert_with(|| best_event(facts)), &facts.events[sample.event]);
        if event.identity() != facts.events[chosen].identity() {
            self.of_other_events += 1;
            return Ok(());
        }
        let weight = sample.period.unwrap_or_else(|| assemble::period(event).unwrap_or(1));
        let places = self.stack(facts, sample);
        let owner = self.owners.insert_full(self.tasks.owner(sample.pid, sample.tid)).0 as u32;
        let (frames, known) = (places.len(), self.stacks.len());
        let entry = self.stacks.entry((owner, places));
        let stack = entry.index();
        let sums = entry.or_default();
        *sums = [sums[0] + 1, sums[1].saturating_add(weight)];
        self.frames += if stack == known { frames } else { 0 };
        ensure!(stack < MAX_STACKS, "it is over the limit of {MAX_STACKS} different stacks");
        ensure!(self.frames <= MAX_FRAMES, "its stacks are over the limit of {MAX_FRAMES} frames");

        let Sample { time_ns, pid, tid, cpu, .. } = *sample;
        let times_ns = self.times_ns.get_or_insert(time_ns..time_ns);
        *times_ns = times_ns.start.min(time_ns)..times_ns.end.max(time_ns);
        if let Some(ticks) = &mut self.ticks {
            ticks.push(Tick { time_ns, weight, pid, tid, cpu, stack: stack as u32 });
        }
        Ok(())
    }

    fn place(&mut self, place: Place) -> u32 {
        self.places.insert_full(place).0 as u32
    }
}

fn best_event(facts: &Facts) -> usize {
    (0..facts.events.len()).min_by_key(|&index| facts.events[index].rank()).unwrap_or(0)
}

/// Whether nothing says that the file comes from another host.
fn is_from_here(facts: &Facts) -> bool {
    facts.host.as_deref().is_none_or(is_this_host)
}

fn is_this_host(name: &str) -> bool {
    *name == host_name()
}

/// The file keeps 20 bytes of a build id, and older ones pad it to that.
fn is_same_build(recorded: &[u8], found: &[u8]) -> bool {
    let rest = recorded.strip_prefix(&found[..found.len().min(20)]).filter(|_| !found.is_empty());
    rest.is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

/// Where `perf record` has kept a copy of something: `elf`, `vdso` or `kallsyms`.
fn perfs_copy(build_id: &[u8], name: &str) -> Option<std::path::PathBuf> {
    let (first, rest) = build_id.split_at_checked(1)?;
    let [first, rest] = [first, rest].map(profiler_code::binary::hex);
    Some(std::env::home_dir()?.join(format!(".debug/.build-id/{first}/{rest}/{name}")))
}
