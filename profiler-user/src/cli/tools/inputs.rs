//! Opens the stores and files that `serve` and `history` are given.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use profiler_capture::process::Hierarchy;
use profiler_profiles::formats::quantity::utc_time;
use profiler_profiles::{Label, Profile, SOURCE_LABEL, printable};
use profiler_service::store::{self, Archive, Files, QueryBudget, Source};

use super::reading::{self, Loaded, ReadArguments, Reader};

/// More files than this came from a wildcard, and are one source.
const MAX_NAMED_FILES: usize = 16;

pub struct Inputs {
    pub archive: Archive,
    reader: Arc<Reader>,
    pub has_stores: bool,
}

impl Inputs {
    pub fn open(paths: &[PathBuf], arguments: &ReadArguments) -> Result<Self> {
        let (range, budget) = (arguments.range()?, QueryBudget::in_reader(Hierarchy::own_memory_limit()));
        // The archive chooses by time and by sample type, since an index holds a whole slot with every type, and by
        // source, which is its own label.
        let mut reading = ReadArguments { since: None, until: None, sample_type: None, ..arguments.clone() };
        reading.conditions.retain(|(key, _)| key != SOURCE_LABEL);
        let reader = Arc::new(Reader::new(&reading)?);
        let mut paths: Vec<_> =
            paths.iter().flat_map(|path| store::stores_in(path).unwrap_or(vec![path.clone()])).collect();
        let mut seen = std::collections::HashSet::new();
        paths.retain(|path| seen.insert(path.canonicalize().unwrap_or(path.clone())));
        let (stores, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| store::is_store(path));

        let mut sources = Vec::new();
        for path in &stores {
            sources.push(Source::store(path, arguments.reshapes().then(|| shaping(&reader))));
        }
        let found = files_beside(&stores, &others, &reader)?;
        let are_one = others.len() > MAX_NAMED_FILES && !arguments.filters_by(SOURCE_LABEL);
        let is_alone = stores.is_empty() && found.len() == 1;
        for files in found.chunk_by(|a, b| are_one || a.argument == b.argument) {
            let name = if are_one {
                format!("{} files", files.len())
            } else {
                others[files[0].argument].display().to_string()
            };
            sources.extend(read_files(files, &name, &reader, is_alone, &budget)?);
        }
        let (sample_type, flags) = (arguments.sample_type.clone(), shown_flags(arguments));
        let (is_filtered, arguments) = (!arguments.conditions.is_empty(), arguments.clone());
        let passes = move |labels: &[(&str, &str)]| {
            let labels = labels.iter().map(|&(key, value)| Label::text(key, value));
            arguments.passes(&labels.collect::<Vec<_>>())
        };
        let mut archive =
            Archive::new(sources, budget).limited(range, is_filtered.then(|| Box::new(passes) as _));
        (archive.sample_type, archive.flags) = (sample_type, flags);
        // A store that cannot be read is refused now.
        archive.extent()?;
        Ok(Self { archive, reader, has_stores: !stores.is_empty() })
    }

    /// Only for once every window has been read, which an index makes needless.
    pub fn warn_of_unmatched(&self) {
        if !self.has_stores || self.reader.arguments.reshapes() {
            self.reader.finish();
        }
    }
}

/// A blocklist's patterns stay hidden, like the names that they remove.
fn shown_flags(arguments: &ReadArguments) -> Vec<String> {
    let conditions = arguments.conditions.iter().map(|(key, value)| format!("--where {key}={value}"));
    let mut flags: Vec<_> = conditions.map(|flag| printable(&flag).into()).collect();
    flags.extend(arguments.since.map(|time| format!("--since {}", utc_time(time))));
    flags.extend(arguments.until.map(|time| format!("--until {}", utc_time(time))));
    flags.extend(arguments.scale.map(|ratio| format!("--scale {ratio}")));
    if arguments.blocks() {
        flags.push("--blocklist".into());
    }
    flags
}

fn shaping(reader: &Arc<Reader>) -> store::Reader {
    let reader = reader.clone();
    Arc::new(move |path| Ok(shaped(reader.load_found(path)?.context("it is gone")?)))
}

fn shaped(Loaded { mut profile, .. }: Loaded) -> Profile {
    profile.weigh_by_time();
    profile
}

/// The files that `paths` lead to, less the windows of `stores`.
fn files_beside(stores: &[PathBuf], paths: &[PathBuf], reader: &Reader) -> Result<Vec<reading::Source>> {
    let stores: Vec<_> = stores.iter().filter_map(|store| store.canonicalize().ok()).collect();
    let is_stored = |path: PathBuf| {
        let store = store::store_of(&path).filter(|&store| Some(store) != path.parent());
        store.is_some_and(|store| stores.iter().any(|given| given == store))
    };
    let mut found = reader.sources(paths, &[])?;
    found.retain(|file| stores.is_empty() || !file.path.canonicalize().is_ok_and(is_stored));
    // What a folder offers is passed over if it is damaged, like a store's window.
    found.iter_mut().for_each(|file| file.is_window = file.path != paths[file.argument]);
    Ok(found)
}

/// A lone profile of differences becomes its two sides.
fn read_files(
    found: &[reading::Source],
    name: &str,
    reader: &Arc<Reader>,
    is_alone: bool,
    budget: &QueryBudget,
) -> Result<Vec<Source>> {
    let (mut files, mut sides) = (Files::within(budget.clone()), None);
    reader.each(found, |file, loaded| {
        let profile = shaped(loaded);
        if profile.is_difference() {
            ensure!(is_alone, "{} holds differences, and must be given alone", file.name());
            sides = Some(profile.sides());
        }
        let can_be_read_again = !file.is_stdin() && file.path.is_file() && !file.path.starts_with("/dev");
        files.add(can_be_read_again.then_some(&file.path), &profile)
    })?;
    let Some(sides) = sides else {
        return Ok(vec![files.into_source(name, shaping(reader))?]);
    };
    let sources = sides.iter().zip(["base", "new"]).map(|(side, name)| {
        let mut files = Files::within(budget.clone());
        files.add(None, side).and_then(|()| files.into_source(name, shaping(reader)))
    });
    sources.collect()
}
