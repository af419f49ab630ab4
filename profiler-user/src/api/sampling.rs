//! A recording, without the command line's signals and messages.

use std::sync::Arc;
use std::time::Duration;

use profiler_capture::kernel::doctor::{Facts, Finding, Request, SamplerChoice, Topic};
use profiler_capture::record::{Options, Recording, Scope};
use profiler_code::binary::DebugFinder;
use profiler_profiles::timeline::{Events, Timeline};
use profiler_profiles::{Blocklist, printable};
use rustix::thread::{CapabilitySet, capabilities};

use super::error::{Error, Privilege};

pub struct Sampling {
    recording: Option<Recording>,
    finder: Arc<DebugFinder>,
}

impl Sampling {
    pub fn start(options: Options, scope: &Scope) -> Result<Self, Error> {
        let (request, finder) = (request(options.frequency)?, Arc::new(DebugFinder::new(Vec::new(), None)));
        let recording = Recording::start(&Facts::gather(), request, options, scope, finder.clone());
        Ok(Self { recording: Some(recording.map_err(refusal)?), finder })
    }

    pub fn finish(mut self, blocklist: &Blocklist) -> Timeline {
        let Some(mut stopped) = self.recording.take().map(Recording::stop) else {
            return Timeline::default();
        };
        while !stopped.wait(Duration::from_secs(1)) {}
        let mut slice = stopped.finish(blocklist, &self.finder, &Default::default());
        for pattern in blocklist.apply(&mut slice.profile) {
            log::warn!("the blocklist pattern '{}' matched nothing", printable(&pattern));
        }
        if slice.stats.lost() > 0 {
            log::warn!("{} samples were lost, and {} recorded", slice.stats.lost(), slice.stats.recorded);
        }
        let waits = &slice.stats.kernel.waits;
        if waits.lost_table_full + waits.lost_ends > 0 {
            log::warn!("the time of {} waits was lost", waits.lost_table_full + waits.lost_ends);
        }
        let memory = &slice.stats.kernel.memory;
        if memory.lost_ring_full + memory.lost_moves > 0 {
            log::warn!("{} records of memory were lost", memory.lost_ring_full + memory.lost_moves);
        }
        if let Events::Ticks(ticks) = &slice.events {
            ticks.loss().into_iter().for_each(|loss| log::warn!("{loss}"));
        }
        Timeline { profile: slice.profile, events: slice.events }
    }
}

impl Drop for Sampling {
    fn drop(&mut self) {
        drop(self.recording.take().map(Recording::stop));
    }
}

/// Loads nothing.
pub fn check(frequency: u32) -> Result<(), Error> {
    request(frequency)?.plan(&Facts::gather()).map(drop).map_err(refusal)
}

fn request(frequency: u32) -> Result<Request, Error> {
    if frequency == 0 {
        return Err(Error::invalid("the frequency must be at least 1 Hz"));
    }
    let sampler = SamplerChoice::from_environment().map_err(Error::invalid)?;
    Ok(Request { sampler, frequency, ..Request::default() })
}

fn refusal(finding: Finding) -> Error {
    let text = finding.to_string();
    match finding.topic {
        _ if finding.needs_sys_admin => Error::MissingPrivileges(vec![Privilege::SysAdmin]),
        Topic::Privileges => {
            let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
            let lacks = |set| !held.intersects(set | CapabilitySet::SYS_ADMIN);
            Error::MissingPrivileges(match (lacks(CapabilitySet::BPF), lacks(CapabilitySet::PERFMON)) {
                (true, true) => vec![Privilege::Bpf, Privilege::Perfmon],
                (true, false) => vec![Privilege::Bpf],
                (false, true) => vec![Privilege::Perfmon],
                (false, false) => vec![Privilege::HostUserNamespace],
            })
        }
        Topic::Rate => Error::InvalidArgument(text),
        _ => Error::Unsupported(text),
    }
}
