//! One side of a comparison: its runs, and their mean.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use profiler_common::memory::DENSITY as MEMORY;
use profiler_profiles::{FrameTable, Glob, Merger, Profile, Run, ValueType, comparable_name};
use profiler_service::store::store_of;

use crate::cli::output::Target;
use crate::cli::tools::reading::{Loaded, Reader};
use crate::cli::tools::words;

#[derive(Clone)]
pub struct Side {
    pub name: String,
    pub mean: Profile,
    pub totals: Vec<Run>,
    /// For each `--function`, what each run spent in and below it.
    pub functions: Vec<Vec<Run>>,
    /// Each run's wall time.
    durations: Vec<i64>,
    pub has_store: bool,
    /// The samples that all runs kept, before any filter.
    samples: f64,
}

impl Side {
    /// A run is a file, or all the windows of a store.
    pub fn read(reader: &Reader, path: &PathBuf, outputs: &[Target], globs: &[Glob]) -> Result<Self> {
        let sources = reader.sources(std::slice::from_ref(path), outputs)?;
        let (mut merger, mut totals, mut durations) = (Merger::default(), Vec::new(), Vec::<i64>::new());
        let mut functions = vec![Vec::new(); globs.len()];
        let (mut runs_of_stores, mut samples) = (HashMap::new(), 0.0);
        // The windows of a store that has a level are summed by themselves, so that its latest stands for its run.
        let mut with_levels = HashMap::<usize, Merger>::new();
        reader.each(&sources, |source, Loaded { mut profile, is_difference, samples: kept, .. }| {
            ensure!(!is_difference, "{} is a difference already", source.name());
            samples += kept;
            profile.weigh_by_time();
            let metadata = &profile.metadata;
            let chosen = reader.arguments.sample_type.as_ref().and_then(|name| metadata.column_named(name));
            let column = chosen.or(metadata.default_column());
            let store = store_of(&source.path).filter(|_| source.path != *path);
            let run = match store {
                Some(store) => *runs_of_stores.entry(store.to_owned()).or_insert(totals.len()),
                None => totals.len(),
            };
            let mut total = whole_run(&profile, column);
            // Noise is judged by the samples that were really taken.
            total.sample_weight *= reader.format.options.scale.abs();
            let is_level = column.is_some_and(|column| metadata.sample_types[column].is_level());
            let add_part = if is_level { replace_part } else { add_part };
            add_part(&mut totals, run, total);
            for (value, runs) in time_below(&profile, globs, column).into_iter().zip(&mut functions) {
                add_part(runs, run, Run { value, ..total });
            }
            durations.resize(totals.len(), 0);
            durations[run] = durations[run].saturating_add(profile.metadata.duration_ns);
            let added = if store.is_some() && metadata.sample_types.iter().any(ValueType::is_level) {
                with_levels.entry(run).or_default().add(profile)
            } else {
                merger.add_run(profile)
            };
            added.with_context(|| format!("cannot add {}", source.name()))
        })?;
        with_levels.into_values().try_for_each(|store| merger.add_run(store.finish()))?;
        let name = if path == Path::new("-") { "stdin".into() } else { path.display().to_string() };
        let mut mean = merger.finish();
        reader.select(&mut mean).with_context(|| format!("cannot use {name}"))?;
        mean.scale(1.0 / totals.len() as f64)?;
        mean.metadata.duration_ns /= totals.len() as i64;
        Ok(Self { name, mean, totals, functions, durations, samples, has_store: !runs_of_stores.is_empty() })
    }

    /// Of the samples that its runs should have had. 0 if the files do not say, as text does not.
    pub fn lost_share(&self) -> f64 {
        let lost = self.mean.metadata.notes.lost.unwrap_or(0) as f64;
        if self.samples > 0.0 { lost / (lost + self.samples) } else { 0.0 }
    }

    /// For a table, in which a wait is the self time of the application's function that waited.
    pub fn with_waits_cut(&self) -> Cow<'_, Self> {
        let mut side = Cow::Borrowed(self);
        if self.mean.shows_blamed() {
            side.to_mut().mean.cut_at_application();
        }
        side
    }

    pub fn runs(&self) -> usize {
        self.totals.len()
    }

    /// Whether any run has time in the `--function` with this index.
    pub fn has_matched(&self, index: usize) -> bool {
        self.functions[index].iter().any(|run| run.value != 0.0)
    }

    /// What one sample adds to the mean.
    pub fn sample_weight(&self) -> f64 {
        self.totals.iter().map(|run| run.sample_weight).sum::<f64>() / (self.runs() as f64).powi(2)
    }

    pub fn scale(&mut self, ratio: f64) -> Result<()> {
        (0..self.runs()).for_each(|run| self.scale_run(run, ratio));
        self.mean.scale(ratio)
    }

    fn scale_run(&mut self, index: usize, ratio: f64) {
        for runs in self.functions.iter_mut().chain([&mut self.totals]) {
            let Run { value, sample_weight } = runs[index];
            runs[index] = Run { value: value * ratio, sample_weight: sample_weight * ratio.abs() };
        }
    }

    /// Afterwards every run of both sides has the base's mean wall time. Returns whether any had another, and
    /// changes nothing unless all are known. A level does not depend on the wall time.
    pub fn stretch_to(&mut self, base: &mut Self) -> Result<bool> {
        let (wanted, all) = (base.mean.metadata.duration_ns, [&self.durations[..], &base.durations].concat());
        if words::shown_type(&self.mean).is_level()
            || all.iter().any(|&wall| wall <= 0)
            || all.iter().all(|&wall| wall == wanted)
        {
            return Ok(false);
        }
        let own = std::mem::replace(&mut self.mean.metadata.duration_ns, wanted);
        self.mean.scale(wanted as f64 / own as f64)?;
        for side in [self, base] {
            (0..side.runs()).for_each(|run| side.scale_run(run, wanted as f64 / side.durations[run] as f64));
        }
        Ok(true)
    }

    /// Afterwards every run of both sides has the base's mean total.
    pub fn normalize_to(&mut self, base: &mut Self) -> Result<()> {
        let (wanted, totals) = (base.mean.totals(), self.mean.totals());
        let whole = base.mean.total() as f64;
        ensure!(whole != 0.0 && self.mean.total() != 0, "cannot normalize: one side has no samples");
        let ratio = |(wanted, total): (i64, i64)| wanted as f64 / if total == 0 { 1.0 } else { total as f64 };
        let ratios: Vec<_> = wanted.into_iter().zip(totals).map(ratio).collect();
        self.mean.scale_each(&ratios)?;
        for side in [self, base] {
            for run in 0..side.runs() {
                let total = side.totals[run].value;
                side.scale_run(run, if total == 0.0 { 1.0 } else { whole / total });
            }
        }
        Ok(())
    }

    pub fn description(&self, role: &str) -> String {
        let runs =
            if self.runs() > 1 { format!("the mean of {} runs, ", self.runs()) } else { String::new() };
        let wall =
            words::wall_time(&self.mean).map_or(", wall time not recorded".into(), |wall| format!(" {wall}"));
        format!("{role}: {runs}{}{wall}", words::totals(&self.mean))
    }
}

/// Adds a window to the run at `index`, or starts that run. The variances of the parts add up.
fn add_part(runs: &mut Vec<Run>, index: usize, part: Run) {
    let Some(run) = runs.get_mut(index) else { return runs.push(part) };
    let size = run.value.abs() + part.value.abs();
    if size > 0.0 {
        run.sample_weight += (part.sample_weight - run.sample_weight) * part.value.abs() / size;
    }
    run.value += part.value;
}

/// The same for a level. A store's windows come in the order of time.
fn replace_part(runs: &mut Vec<Run>, index: usize, part: Run) {
    match runs.get_mut(index) {
        Some(run) => *run = part,
        None => runs.push(part),
    }
}

fn whole_run(profile: &Profile, column: Option<usize>) -> Run {
    let (metadata, value) = (&profile.metadata, profile.total_of(column) as f64);
    let counts = metadata.count_column();
    let samples = profile.total_of(counts);
    let is_memory = column.is_some_and(|column| metadata.sample_types[column].is_bytes());
    let sample_weight = if is_memory && !metadata.notes.kernels.is_empty() {
        // A recording does not count its samples of memory. They get sparser as it grows faster.
        (value / MEMORY.samples_a_second as f64)
            .clamp(MEMORY.least_interval as f64, MEMORY.most_interval as f64)
    } else if samples > 0 {
        value / samples as f64
    } else if counts.is_some() {
        metadata.period_ns().filter(|_| column != counts).unwrap_or(1) as f64
    } else {
        metadata.period_ns().filter(|_| words::shown_type(profile).unit_ns() == Some(1)).unwrap_or(0) as f64
    };
    Run { value, sample_weight }
}

fn time_below(profile: &Profile, globs: &[Glob], column: Option<usize>) -> Vec<f64> {
    if globs.is_empty() {
        return Vec::new();
    }
    let table = FrameTable::new(profile);
    let names: Vec<_> = table.frames.iter().map(|frame| comparable_name(&frame.name)).collect();
    let time = |glob: &Glob| {
        let matches = table.named_by(glob).into_iter().zip(&names);
        let matches: Vec<_> =
            matches.map(|(is_named, comparable)| is_named || glob.names(comparable)).collect();
        let samples =
            profile.samples.iter().filter(|sample| table.stack(sample).any(|frame| matches[frame as usize]));
        samples.fold(0.0, |sum, sample| sum + sample.value(column) as f64)
    };
    globs.iter().map(time).collect()
}
