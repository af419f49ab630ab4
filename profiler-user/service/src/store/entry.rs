//! One window of a source, and reading it within the budget.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use profiler_profiles::Profile;
use profiler_profiles::formats::{Input, InputKind, MAX_PPROF_BYTES, read_pprof};
use profiler_support::files::open_regular;

use super::budget::{QueryBudget, Reservation};
use super::index::Key;

/// Decoding takes at most about this many bytes for each of a pprof message, the message included.
const DECODING_FACTOR: usize = 7;

/// Reads a file in some way of its own.
pub type Reader = Arc<dyn Fn(&Path) -> Result<Profile> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Entry {
    pub key: Key,
    pub slot: i64,
    pub content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    File(PathBuf),
    Pprof(Bytes),
}

impl Entry {
    pub fn name(&self) -> String {
        match &self.content {
            Content::File(path) => path.display().to_string(),
            Content::Pprof(_) => "a window".into(),
        }
    }

    /// The reservation covers the profile.
    pub fn read(&self, reader: Option<&Reader>, budget: &QueryBudget) -> Result<(Profile, Reservation)> {
        let message_bytes = if budget.is_limited() { self.message_bytes(budget) } else { 0 };
        let mut memory = budget.reserve(DECODING_FACTOR * message_bytes)?;
        let profile = match (&self.content, reader) {
            (Content::Pprof(bytes), _) => read_pprof(bytes)?,
            (Content::File(path), Some(reader)) => reader(path)?,
            (Content::File(path), None) => read_pprof(&read_regular(path, budget.part(1, MAX_PPROF_BYTES))?)?,
        };
        // The estimate takes names to be of a usual length, and the message shows if they are longer.
        memory.resize((profile.bytes() as usize).max(2 * message_bytes))?;
        Ok((profile, memory))
    }

    /// The size of its pprof message, up to any damage or to the budget. The size at the end of a gzip file
    /// would not do, since a file that is cut short ends in any number.
    fn message_bytes(&self, budget: &QueryBudget) -> usize {
        let input = match &self.content {
            Content::Pprof(bytes) => Input::open(&bytes[..]),
            Content::File(path) => open_regular(path).map_err(Into::into).and_then(Input::open),
        };
        let message = input.ok().filter(|input| input.kind == InputKind::Pprof);
        let Some(Ok(message)) = message.map(Input::into_bytes) else { return 0 };
        let most = budget.part(1, usize::MAX) as u64;
        let mut message = message.take(most);
        _ = io::copy(&mut message, &mut io::sink());
        (most - message.limit()) as usize
    }
}

pub(super) fn key_of(profile: &Profile, mark: u64) -> Key {
    let start_ns = profile.metadata.start_ns.max(0);
    Key { start_ns, end_ns: start_ns.saturating_add(profile.metadata.duration_ns.max(0)), mark }
}

fn read_regular(path: &Path, limit: usize) -> Result<Vec<u8>> {
    // Only an error of the system may pass. A pipe in a window's place is damage, which the index keeps.
    let file = open_regular(path).map_err(|cause| match cause.raw_os_error() {
        Some(_) => cause.into(),
        None => anyhow!("it is {cause}"),
    })?;
    let status = file.metadata()?;
    ensure!(status.len() <= limit as u64, "it is over the limit of {} MiB", limit >> 20);
    let mut bytes = Vec::with_capacity(status.len() as usize);
    file.take(status.len()).read_to_end(&mut bytes)?;
    Ok(bytes)
}
