//! A recording, without the command line's signals and messages.

use std::sync::Arc;
use std::time::Duration;

use profiler_capture::kernel::doctor::{Facts, Finding, Topic, Verdict, examine, explain};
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
        let facts = check(options.frequency)?;
        for finding in examine(&facts, options.frequency).iter().filter(|it| it.verdict == Verdict::Limited) {
            log::warn!("{}. Fix: {}", finding.text, finding.fix);
        }
        let finder = Arc::new(DebugFinder::new(Vec::new(), None));
        let recording = Recording::start(options, scope, finder.clone());
        Ok(Self { recording: Some(recording.map_err(|cause| refusal(explain(&facts, &cause)))?), finder })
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
pub fn check(frequency: u32) -> Result<Facts, Error> {
    if frequency == 0 {
        return Err(Error::invalid("the frequency must be at least 1 Hz"));
    }
    let facts = Facts::gather();
    let broken = examine(&facts, frequency).into_iter().find(|finding| finding.verdict == Verdict::Broken);
    broken.map_or(Ok(facts), |finding| Err(refusal(finding)))
}

fn refusal(finding: Finding) -> Error {
    let text = format!("{}. Fix: {}", finding.text, finding.fix);
    match finding.topic {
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
        _ if finding.needs_sys_admin => Error::MissingPrivileges(vec![Privilege::SysAdmin]),
        Topic::Rate => Error::InvalidArgument(text),
        _ => Error::Unsupported(text),
    }
}
