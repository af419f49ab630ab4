//! Reads the profiles that a command line names, and shapes them as its flags say.

mod file;
mod flags;
mod search;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
pub use file::Loaded;
pub use flags::ReadArguments;
use profiler_profiles::formats::{InputKind, ReadOptions};
use profiler_profiles::{Blocklist, FilteredSum, Profile};
use profiler_service::store::{ALL_TIME, store_of};
use profiler_support::sync::lock;
pub use search::Source;

use crate::any_format::AnyFormat;
use crate::cli::output::Target;
use crate::cli::summary::warn_of_unmatched;
use crate::cli::values;

/// With fewer files, threads are not worth their memory.
const MANY_FILES: usize = 8;
const MAX_THREADS: usize = 4;
const MAX_HINTS: usize = 12;

pub struct Reader {
    pub arguments: ReadArguments,
    pub format: AnyFormat,
    /// Whether the first frame of text without labels is taken for its process.
    pub needs_processes: bool,
    pub blocklist: Blocklist,
    range: Range<i64>,
    seen: Mutex<Seen>,
}

/// What the inputs so far had, for the warnings at the end.
#[derive(Default)]
struct Seen {
    /// The blocklist's patterns that no profile has matched.
    unmatched: Option<Vec<String>>,
    has_passed: bool,
    /// What `--where` could have matched.
    keys: BTreeSet<String>,
    values: BTreeSet<String>,
    kinds: Vec<InputKind>,
}

impl Reader {
    pub fn new(arguments: &ReadArguments) -> Result<Self> {
        let blocklist = values::blocklist(&arguments.blocklist, &arguments.blocklist_file)?;
        let (scale, event) = (arguments.scale.unwrap_or(1.0), arguments.event.clone());
        let options = ReadOptions { scale, event, keeps_offsets: false };
        let debug_dirs = values::debug_dirs(&arguments.debug_dir)?;
        Ok(Self {
            format: AnyFormat { options, debug_dirs, keeps_times: false },
            needs_processes: blocklist.names_processes() || arguments.filters_by("comm"),
            range: arguments.range()?,
            arguments: arguments.clone(),
            seen: Mutex::default(),
            blocklist,
        })
    }

    /// The files, with folders and stores searched. No folder offers the files in `outputs`.
    pub fn sources(&self, paths: &[PathBuf], outputs: &[Target]) -> Result<Vec<Source>> {
        search::sources(paths, self.range.clone(), outputs)
    }

    /// Visits the profiles in order, and returns how many there were, which is at least one. All or none are
    /// differences.
    pub fn each(
        &self,
        sources: &[Source],
        mut visit: impl FnMut(&Source, Loaded) -> Result<()>,
    ) -> Result<usize> {
        let (mut count, mut names) = (0, [None, None]);
        let mut latest_hosts = (None, Vec::new());
        let mut take = |source: &Source, loaded: Option<Loaded>| {
            let Some(mut loaded) = loaded else { return Ok(()) };
            if source.is_window && !self.arguments.conditions.is_empty() {
                // An idle window has no label to name its host, so it goes with the one before it in its store.
                let (store, hosts) = (store_of(&source.path), &mut loaded.profile.metadata.notes.hosts);
                if !loaded.is_idle {
                    latest_hosts = (store.map(Path::to_owned), hosts.clone());
                } else if store.is_some() && store == latest_hosts.0.as_deref() {
                    hosts.clone_from(&latest_hosts.1);
                }
            }
            names[usize::from(loaded.is_difference)].get_or_insert_with(|| source.name());
            if let [Some(ordinary), Some(difference)] = &names {
                bail!("{difference} is a difference and {ordinary} is not, so they cannot be read together");
            }
            count += 1;
            visit(source, loaded)
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        if sources.len() < MANY_FILES || threads == 1 || sources.iter().any(Source::is_stdin) {
            sources.iter().try_for_each(|source| take(source, self.load(source)?))?;
        } else {
            thread::scope(|scope| {
                let start = |first| {
                    let (sender, receiver) = mpsc::sync_channel(1);
                    let mut own = sources.iter().skip(first).step_by(threads);
                    let work = move || own.all(|source| sender.send(self.load(source)).is_ok());
                    thread::Builder::new().spawn_scoped(scope, work).map(|_| receiver)
                };
                let receivers = (0..threads).map(start).collect::<Result<Vec<_>, _>>()?;
                let mut in_order = sources.iter().zip(receivers.iter().cycle());
                in_order.try_for_each(|(source, next)| take(source, next.recv()??))
            })?;
        }
        let is_timed = self.range != ALL_TIME;
        ensure!(count > 0 || !is_timed, "no profile is from the time between --since and --until");
        ensure!(count > 0, "no profile could be read");
        Ok(count)
    }

    pub fn start_sum(&self) -> FilteredSum {
        FilteredSum::new(!self.arguments.conditions.is_empty())
    }

    /// The sum of the profiles. Only a few of them are in memory at a time.
    pub fn sum(&self, sources: &[Source]) -> Result<Profile> {
        let (mut merger, mut only) = (self.start_sum(), None);
        self.each(sources, |source, Loaded { mut profile, .. }| {
            if sources.len() > 1 {
                return merger.add(profile).with_context(|| format!("cannot add {}", source.name()));
            }
            profile.weigh_by_time();
            only = Some(profile);
            Ok(())
        })?;
        let mut sum = only.unwrap_or_else(|| merger.finish());
        self.select(&mut sum).with_context(|| format!("cannot use {}", sources[0].name())).map(|()| sum)
    }

    /// With every flag applied, but for what `select` does. `None` if the profile is from another time, or is
    /// a window that is gone or damaged.
    pub fn load(&self, source: &Source) -> Result<Option<Loaded>> {
        match Loaded::read(&self.format, source, !source.is_window) {
            Err(cause) if source.is_window => {
                if cause.downcast_ref::<io::Error>().is_none_or(|cause| cause.kind() != ErrorKind::NotFound) {
                    log::warn!("passed over the window {}: {cause:#}", source.name());
                }
                Ok(None)
            }
            read => self.shape(source, read.with_context(|| format!("cannot read {}", source.name()))?),
        }
    }

    /// The same for a file that was found earlier, whose damage is the caller's to report.
    pub fn load_found(&self, path: &Path) -> Result<Option<Loaded>> {
        let source = Source { path: path.into(), is_window: false, argument: 0 };
        self.shape(&source, Loaded::read(&self.format, &source, false)?)
    }

    fn shape(&self, source: &Source, mut loaded: Loaded) -> Result<Option<Loaded>> {
        let profile = &mut loaded.profile;
        // Periods of wall time would make a loss of ticks look small.
        let cpu = profile.metadata.column_named("cpu").filter(|_| profile.shows_waits());
        let ticks = cpu.and_then(|_| profile.total_of(cpu).checked_div(profile.metadata.period_ns()?));
        let is_of_cpu = self.arguments.sample_type.as_deref().is_some_and(|name| name.starts_with("cpu"));
        let samples = ticks.filter(|_| is_of_cpu).or(profile.sample_count());
        loaded.samples = samples.unwrap_or(0) as f64 / self.format.options.scale;
        let (start, length) = (profile.metadata.start_ns, profile.metadata.duration_ns.max(1));
        let is_outside = start >= self.range.end || start.saturating_add(length) <= self.range.start;
        if self.range != ALL_TIME && start == 0 {
            let name = source.name();
            log::warn!("{name} does not say when it was taken, so --since and --until do not apply");
        } else if self.range != ALL_TIME && is_outside {
            return Ok(None);
        }
        if self.needs_processes && matches!(loaded.kind, InputKind::Folded | InputKind::Dtrace) {
            profile.take_roots_as_processes();
        }
        self.filter(profile);
        // Other types are chosen early, so that profiles which share only that one can be summed.
        let name = self.arguments.sample_type.as_deref().and_then(|name| name.split('/').next());
        let has_other_times = profile.metadata.column_named("wall").is_some();
        if name.is_some_and(|name| !["samples", "cpu"].contains(&name) || name == "cpu" && has_other_times) {
            self.select(profile).with_context(|| format!("cannot use {}", source.name()))?;
        }
        let mut seen = lock(&self.seen);
        if !seen.kinds.contains(&loaded.kind) {
            seen.kinds.push(loaded.kind);
        }
        Ok(Some(loaded))
    }

    /// Applies `--sample-type`. Do it after summing, which needs both the samples and their time.
    pub fn select(&self, profile: &mut Profile) -> Result<()> {
        self.arguments.sample_type.as_ref().map_or(Ok(()), |name| profile.select_sample_type(name))
    }

    /// Applies `--freq`, `--where` and `--blocklist`.
    fn filter(&self, profile: &mut Profile) {
        self.arguments.freq.into_iter().for_each(|hertz| profile.assume_frequency(hertz));
        if !self.arguments.conditions.is_empty() {
            self.note_labels(profile);
            // In files of 0.1.0, the note has the machine's name even if `--label host=NAME` gave another.
            if let Some(host) = profile.labelled_host() {
                profile.metadata.notes.hosts = vec![host.into()];
            }
            profile.retain_labelled(|labels| self.arguments.passes(labels));
            profile.drop_unused_notes();
            lock(&self.seen).has_passed |= !profile.samples.is_empty();
        }
        if !self.blocklist.is_empty() {
            let unmatched = self.blocklist.apply(profile);
            let mut seen = lock(&self.seen);
            seen.unmatched.get_or_insert_with(|| unmatched.clone()).retain(|it| unmatched.contains(it));
        }
    }

    fn note_labels(&self, profile: &Profile) {
        let mut seen = lock(&self.seen);
        let has_passed = seen.has_passed;
        for label in profile.label_sets.iter().flatten().take_while(|_| !has_passed) {
            if seen.keys.len() < 2 * MAX_HINTS && !label.key.starts_with('\0') {
                seen.keys.insert(label.key.clone());
            }
            if seen.values.len() < MAX_HINTS && self.arguments.filters_by(&label.key) {
                seen.values.insert(format!("{}={}", label.key, label.value.text()));
            }
        }
    }

    /// Whether every input so far was of this kind.
    pub fn has_read_only(&self, kind: InputKind) -> bool {
        lock(&self.seen).kinds == [kind]
    }

    /// Warns of the flags that matched nothing in any input.
    pub fn finish(&self) {
        let seen = lock(&self.seen);
        if !self.arguments.conditions.is_empty() && !seen.has_passed {
            let list = |set: &BTreeSet<String>| set.iter().cloned().collect::<Vec<_>>().join(", ");
            match (seen.keys.is_empty(), seen.values.is_empty()) {
                (true, _) => log::warn!("--where matched no sample: the samples have no labels"),
                (_, true) => log::warn!("--where matched no sample; the labels are {}", list(&seen.keys)),
                _ => log::warn!("--where matched no sample; some have {}", list(&seen.values)),
            }
        }
        warn_of_unmatched(seen.unmatched.as_deref().unwrap_or_default());
    }
}
