//! The recording so far, in a private file that outlasts `kill -9`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use profiler_profiles::Profile;
use profiler_profiles::formats::PprofWriter;
use profiler_support::files::{Entry, Owner};
use profiler_support::sync::lock;

/// Takes the parts of one profile, one after another.
pub type Append<'a> = &'a mut dyn FnMut(&Profile) -> io::Result<()>;

pub struct Checkpoint {
    /// In the order in which they are tried.
    paths: Vec<PathBuf>,
    owner: Owner,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    saved: Option<PathBuf>,
    is_failing: bool,
}

impl Checkpoint {
    pub fn new(folders: &[PathBuf], owner: Owner) -> Self {
        // A name of its own, so that the next run leaves alone what a killed one left.
        let name = format!("profile-{:08x}.checkpoint", fastrand::u32(..));
        let paths =
            folders.iter().filter_map(|folder| std::path::absolute(folder.join(&name)).ok()).collect();
        Self { paths, owner, state: Mutex::default() }
    }

    /// Replaces the checkpoint by what `fill` appends. If that fails as `Interrupted`, the earlier one stays.
    pub(super) fn save(&self, fill: &dyn Fn(Append) -> io::Result<()>) {
        let mut first_failure = None;
        for path in &self.paths {
            let write = |entry: Entry| entry.replace(false, &|file| write_parts(file, fill));
            match Entry::find(path, self.owner).and_then(write) {
                Ok(()) => return self.note_saved(path),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => return,
                Err(cause) => _ = first_failure.get_or_insert(format!("{}: {cause}", path.display())),
            }
        }
        if !std::mem::replace(&mut lock(&self.state).is_failing, true) {
            let failure = first_failure.unwrap_or_default();
            log::warn!("cannot write a checkpoint anywhere, so a kill would lose the recording; {failure}");
        }
    }

    fn note_saved(&self, path: &PathBuf) {
        if lock(&self.state).saved.as_ref() != Some(path) {
            self.remove();
            log::info!("In case of a kill, a pprof checkpoint is kept at {}", path.display());
        }
        let mut state = lock(&self.state);
        (state.saved, state.is_failing) = (Some(path.clone()), false);
    }

    pub fn remove(&self) {
        let saved = lock(&self.state).saved.take();
        if let Some(entry) = saved.and_then(|path| Entry::find(&path, self.owner).ok()) {
            entry.folder.remove(&entry.name).ok();
        }
    }
}

/// A checkpoint that was not removed is all that the user has.
impl Drop for Checkpoint {
    fn drop(&mut self) {
        if let Some(path) = &lock(&self.state).saved {
            log::info!("The last checkpoint stays at {}", path.display());
        }
    }
}

fn write_parts(file: &mut File, fill: &dyn Fn(Append) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    let mut writer = PprofWriter::fast(&mut out);
    fill(&mut |part| writer.append(part))?;
    writer.finish()?;
    out.flush()
}
