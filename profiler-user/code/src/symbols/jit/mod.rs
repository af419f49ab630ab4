//! Names for generated code, from the perf map or jitdump that its runtime writes.

mod dump;
mod history;
mod perf_map;
mod write_time;

use std::io;

use profiler_common::address::Address;
use profiler_support::clock;

use self::dump::Dump;
pub use self::history::JitName;
use self::perf_map::PerfMap;
use crate::binary::{ForeignFile, Handle, broker};

/// The process whose code is named.
#[derive(Clone)]
pub struct JitOwner {
    /// Its own `/tmp`.
    pub tmp: Option<Handle>,
    /// Its PID as it sees it.
    pub pid: u32,
    pub user_ids: Vec<u32>,
    /// Since the Unix epoch.
    pub started_ns: i64,
}

pub struct JitSymbols {
    owner: JitOwner,
    map: Option<PerfMap>,
    dump: Option<Dump>,
    /// When the files were last looked at and answered, on `CLOCK_MONOTONIC`.
    checked_ns: u64,
    /// The memory that the histories may take.
    max_bytes: usize,
    /// When its PID went to another program, since the Unix epoch.
    replaced_ns: i64,
}

impl JitSymbols {
    pub fn new(owner: JitOwner) -> Self {
        Self {
            owner,
            map: None,
            dump: None,
            checked_ns: 0,
            max_bytes: history::MAX_BYTES,
            replaced_ns: i64::MAX,
        }
    }

    pub fn has_dump(&self) -> bool {
        self.dump.is_some()
    }

    pub fn has_source(&self) -> bool {
        self.map.is_some() || self.has_dump()
    }

    pub fn use_dump(&mut self, file: ForeignFile) {
        self.dump = self.is_genuine(&file).then(|| Dump::new(file));
    }

    pub fn bytes(&self) -> usize {
        self.histories().map(history::History::bytes).sum()
    }

    /// Past this, the process's generated code loses its names for good.
    pub fn limit_memory(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes.min(history::MAX_BYTES);
    }

    /// A map that is written after this time, on `CLOCK_MONOTONIC`, is that of the next program with its PID.
    pub fn note_replaced(&mut self, time_ns: u64) {
        self.replaced_ns = clock::to_unix(time_ns);
    }

    pub fn has_given_up(&self) -> bool {
        self.histories().any(history::History::is_full)
    }

    /// Reads what the runtime has written since the last call.
    pub fn refresh(&mut self, is_last: bool) {
        let now_ns = clock::monotonic_ns();
        let outcomes = [self.read_map(is_last), self.read_dump()];
        if !outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(broker::is_timeout)) {
            self.checked_ns = now_ns;
        }
    }

    fn read_map(&mut self, is_last: bool) -> io::Result<()> {
        let Some(tmp) = &self.owner.tmp else { return Ok(()) };
        let file = ForeignFile::open(tmp.entry(&format!("perf-{}.map", self.owner.pid))?)?;
        if !self.is_genuine(&file) || file.facts.stamp.modified_ns > self.replaced_ns {
            return Ok(());
        }
        let taken = self.dump.as_ref().map_or(0, |dump| dump.history.bytes());
        let map = self.map.get_or_insert_default();
        map.history.max_bytes = self.max_bytes.saturating_sub(taken);
        map.read(&file, self.checked_ns, is_last)
    }

    fn read_dump(&mut self) -> io::Result<()> {
        let Some(dump) = &mut self.dump else { return Ok(()) };
        let taken = self.map.as_ref().map_or(0, |map| map.history.bytes());
        dump.history.max_bytes = self.max_bytes.saturating_sub(taken);
        dump.read(self.checked_ns)
    }

    /// If not, an address may have been given to other code since, and its name here would be wrong.
    pub fn was_read_after(&self, time_ns: u64) -> bool {
        self.checked_ns >= time_ns
    }

    /// Whether what has been read settles the name of code that ran at this time. A dump is written
    /// through a buffer, so it does only once it has a later record.
    pub fn is_current(&self, time_ns: u64) -> bool {
        self.dump.as_ref().map_or(self.map.is_some(), |dump| dump.reaches(time_ns))
    }

    pub fn name(&self, address: Address, time_ns: u64) -> JitName<'_> {
        let mut names = self.histories().map(|history| history.name(address.0, time_ns));
        names.find(|name| *name != JitName::Unlisted).unwrap_or(JitName::Unlisted)
    }

    fn histories(&self) -> impl Iterator<Item = &history::History> {
        self.dump.iter().map(|dump| &dump.history).chain(self.map.iter().map(|map| &map.history))
    }

    /// Anyone can write to `/tmp`, and an earlier process with the same PID may have left its file there.
    fn is_genuine(&self, file: &ForeignFile) -> bool {
        /// Both times come from coarse clocks.
        const SLACK_NS: i64 = 50_000_000;
        (file.facts.owner == 0 || self.owner.user_ids.contains(&file.facts.owner))
            && file.facts.stamp.modified_ns >= self.owner.started_ns - SLACK_NS
    }
}

#[cfg(test)]
mod tests;
