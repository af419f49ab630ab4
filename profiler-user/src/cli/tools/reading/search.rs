//! Finds the profiles in folders and stores.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use profiler_profiles::formats::{Format, Input, InputKind, UnmarkedUtf16};
use profiler_service::store::{self, ALL_TIME};

use crate::cli::exit::WrongUsage;
use crate::cli::output::Target;

const MAX_FILES: usize = 1_000_000;
const MAX_FOLDER_DEPTH: usize = 32;
/// Of files that differ only in these, the one that keeps the most comes first.
const ENDINGS: [&str; 8] = [".pb", ".pprof", ".prof", ".data", ".folded", ".collapsed", ".stacks", ".spall"];
const NEVER_PROFILES: [&str; 9] =
    [".old", ".checkpoint", ".index", ".svg", ".html", ".json", ".md", ".log", "profiler-store"];

#[derive(Clone, Debug)]
pub struct Source {
    /// `-` is stdin.
    pub path: PathBuf,
    /// A store's window is passed over if it is gone or damaged.
    pub is_window: bool,
    /// Which of the given paths led to it.
    pub argument: usize,
}

impl Source {
    pub fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    /// Whether it is the text that a recording without samples leaves, which has no bytes to be told by.
    pub fn is_empty_text(&self) -> bool {
        let mut endings = [Format::Folded, Format::Dtrace].into_iter().flat_map(Format::endings);
        endings.any(|ending| self.path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()))
            && fs::metadata(&self.path).is_ok_and(|status| status.is_file() && status.len() == 0)
    }

    pub fn name(&self) -> String {
        if self.is_stdin() { "stdin".into() } else { self.path.display().to_string() }
    }
}

/// A device and an inode.
type FileId = (u64, u64);

struct Search {
    range: Range<i64>,
    sources: Vec<Source>,
    argument: usize,
    outputs: HashSet<FileId>,
    /// What a folder does not offer, since it is named or was offered before.
    taken: HashSet<FileId>,
    /// Whether this argument has led to any of those.
    has_overlap: bool,
}

/// Files come in the order given, and a folder's by name. Only a file that is named twice comes twice.
/// No folder offers the files in `outputs`.
pub fn sources(paths: &[PathBuf], range: Range<i64>, outputs: &[Target]) -> Result<Vec<Source>> {
    let stdins = paths.iter().filter(|path| *path == Path::new("-")).count();
    ensure!(stdins < 2, WrongUsage("stdin can be read only once".into()));
    let is_timed = range != ALL_TIME;
    let is_folder = |path: &Path| path != Path::new("-") && path.is_dir();
    let outputs = outputs.iter().filter_map(|output| file_id(&output.path)).collect();
    let taken = paths.iter().filter(|path| !is_folder(path)).filter_map(|path| file_id(path)).collect();
    let mut search = Search { range, sources: Vec::new(), argument: 0, outputs, taken, has_overlap: false };
    for (argument, path) in paths.iter().enumerate() {
        (search.argument, search.has_overlap) = (argument, false);
        if !is_folder(path) {
            search.add(path.clone(), false);
            continue;
        }
        let before = search.sources.len();
        search.add_folder(path, 0)?;
        let has_profiles = search.sources.len() > before || search.has_overlap;
        ensure!(has_profiles || is_timed, "{} holds no profiles", path.display());
    }
    // An idle run must not stop a sum of many.
    if !search.sources.iter().all(Source::is_empty_text) {
        for source in search.sources.extract_if(.., |source| source.is_empty_text()) {
            log::warn!("passed over {}, which has no samples", source.name());
        }
    }
    Ok(search.sources)
}

fn file_id(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().map(|status| (status.dev(), status.ino()))
}

impl Search {
    fn take(&mut self, id: Option<FileId>) -> bool {
        let is_new = id.is_none_or(|id| self.taken.insert(id));
        self.has_overlap |= !is_new;
        is_new
    }

    fn add(&mut self, path: PathBuf, is_window: bool) {
        self.sources.push(Source { path, is_window, argument: self.argument });
    }

    fn add_folder(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let shown = folder.display();
        ensure!(depth <= MAX_FOLDER_DEPTH, "{shown} is deeper than the limit of {MAX_FOLDER_DEPTH} folders");
        if !self.take(file_id(folder)) {
            return Ok(());
        }
        if store::is_store(folder) {
            for window in store::list(folder, self.range.clone())? {
                if self.take(file_id(&window.path)) {
                    self.add(window.path, true);
                }
            }
            return Ok(());
        }
        let names =
            fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = names.with_context(|| format!("cannot read {shown}"))?;
        names.sort();
        // One recording is often saved in several formats, and must count once.
        let mut by_stem = BTreeMap::<_, Vec<_>>::new();
        for name in names {
            let (path, name) = (folder.join(&name), name.to_string_lossy());
            if name.starts_with('.') || NEVER_PROFILES.iter().any(|ending| name.ends_with(ending)) {
                continue;
            }
            let Ok(status) = fs::metadata(&path) else { continue };
            let plain = name.trim_end_matches(".gz");
            let rank = ENDINGS.iter().position(|ending| plain.to_ascii_lowercase().ends_with(ending));
            if status.is_dir() {
                self.add_folder(&path, depth + 1)?;
            } else if status.is_file() && (rank.is_some() || looks_like_profile(&path)) {
                let stem = rank.map_or(&*name, |rank| &plain[..plain.len() - ENDINGS[rank].len()]);
                let id = (status.dev(), status.ino());
                by_stem.entry((stem.to_owned(), rank.is_some())).or_default().push((rank, path, id));
            }
        }
        for mut files in by_stem.into_values() {
            files.sort();
            let taken = files.iter().map(|(_, _, id)| *id).find(|id| self.taken.contains(id));
            let (_, path, id) = files.remove(0);
            if !self.outputs.contains(&id) && self.take(taken.or(Some(id))) {
                for (_, other, _) in files {
                    log::warn!("passed over {}, taking it for a copy of {}", other.display(), path.display());
                }
                self.add(path, false);
            }
        }
        ensure!(self.sources.len() <= MAX_FILES, "{shown} is over the limit of {MAX_FILES} files");
        Ok(())
    }
}

/// Any note may end a line in a number, so text counts as folded only if it reads well and has a real stack.
fn looks_like_profile(path: &Path) -> bool {
    let pass_over = |cause: anyhow::Error| {
        log::warn!("passed over {}: {cause}", path.display());
        false
    };
    let Ok(file) = File::open(path) else { return false };
    match Input::open(file) {
        Ok(input) if matches!(input.kind, InputKind::Folded | InputKind::Dtrace) => {
            match input.read(&Default::default(), &mut Vec::new()) {
                Ok(profile) => profile.samples.iter().any(|sample| sample.stack.len() > 1),
                Err(cause) => pass_over(cause),
            }
        }
        Ok(_) => true,
        Err(cause) if cause.is::<UnmarkedUtf16>() => pass_over(cause),
        Err(_) => false,
    }
}
