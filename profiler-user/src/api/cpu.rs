//! Profiling the calling process.

use std::time::Duration;

use profiler_capture::record::{OWN_THREADS, Options, Scope};
use profiler_profiles::formats::Format;
use profiler_profiles::{Blocklist, Sample};

use super::error::Error;
use super::sampling::Sampling;

/// Takes CPU profiles of the calling process, with whole stacks, kernel frames and names.
///
/// It uses no timer signal and no async runtime, and several captures may run at once. With `CAP_BPF` and
/// `CAP_PERFMON` it samples with BPF. Otherwise it uses perf events alone, which need no privileges while
/// `kernel.perf_event_paranoid` is at most 2. At 2, time in the kernel is left out.
///
/// ```no_run
/// let cpu = profiler::Cpu::new(99, &["lib:libc.so*"]);
/// let pprof = cpu.capture(std::time::Duration::from_secs(10))?;
/// std::fs::write("cpu.pb.gz", pprof)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cpu {
    frequency: u32,
    blocklist: Vec<String>,
    records_waits: bool,
    records_memory: bool,
}

impl Cpu {
    /// `frequency` is in samples a second on each CPU. `blocklist` has patterns as `--blocklist` takes them:
    /// `NAME` removes a function's frames and `lib:NAME` a binary's, with `*` and `?` as wildcards. Their time
    /// stays with their callers. Both are checked by [`capture`](Self::capture).
    ///
    /// An empty list needs a type, as in `Cpu::new::<&str>(99, &[])`.
    pub fn new<S: AsRef<str>>(frequency: u32, blocklist: &[S]) -> Self {
        let blocklist = blocklist.iter().map(|pattern| pattern.as_ref().into()).collect();
        Self { frequency, blocklist, ..Self::default() }
    }

    /// Records time off the CPU too, as `--wall` does, so that each thread's stacks add up to the time on the clock.
    /// That needs BPF.
    #[must_use]
    pub fn with_wall_time(self) -> Self {
        Self { records_waits: true, ..self }
    }

    /// Records the memory that each stack makes resident too, as `--memory` does. That needs BPF.
    #[must_use]
    pub fn with_memory(self) -> Self {
        Self { records_memory: true, ..self }
    }

    /// Blocks for `duration`, and returns a gzipped pprof profile of all threads but the profiler's own. In
    /// async code, call it through `spawn_blocking`.
    ///
    /// # Errors
    ///
    /// [`Error::MissingPrivileges`] lists what this process lacks, [`Error::Unsupported`] says what its kernel
    /// does, and [`Error::InvalidArgument`] is about the frequency or a pattern. All come before the wait.
    pub fn capture(&self, duration: Duration) -> Result<Vec<u8>, Error> {
        let mut blocklist = Blocklist::default();
        self.blocklist.iter().try_for_each(|pattern| blocklist.add(pattern)).map_err(Error::invalid)?;
        let scope = Scope { pids: vec![std::process::id()], without_children: true, ..Scope::default() };
        let options = Options {
            is_of_own_process: true,
            records_waits: self.records_waits,
            records_memory: self.records_memory,
            ..Options::at(self.frequency)
        };
        let sampling = Sampling::start(options, &scope)?;
        std::thread::sleep(duration);
        let mut profile = sampling.finish(&blocklist).profile;

        let is_own = |sample: &Sample| {
            profile.text_label(sample, "thread").is_some_and(|it| OWN_THREADS.contains(&it))
        };
        profile.samples = profile.samples.iter().filter(|sample| !is_own(sample)).cloned().collect();
        profile.compact();
        let mut bytes = Vec::new();
        Format::Pprof.write(&profile, &mut bytes).map_err(Error::io)?;
        Ok(bytes)
    }
}

const _: () = {
    const fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(Cpu, Error)>();
};

impl Default for Cpu {
    /// 99 Hz, with nothing blocked.
    fn default() -> Self {
        Self { frequency: 99, blocklist: Vec::new(), records_waits: false, records_memory: false }
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::sync::atomic::{AtomicBool, Ordering};

    use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

    use super::*;
    use crate::{Privilege, Profile};

    #[inline(never)]
    fn spin_until(is_over: &AtomicBool) {
        while !is_over.load(Ordering::Relaxed) {
            black_box(());
        }
    }

    #[test]
    fn a_test_profiles_itself_without_privileges() {
        // Capabilities belong to a thread, so this holds for root too, and leaves the other tests alone.
        let sets = CapabilitySets { effective: CapabilitySet::empty(), ..capabilities(None).unwrap() };
        set_capabilities(None, sets).unwrap();
        let is_over = AtomicBool::new(false);
        let captured = std::thread::scope(|scope| {
            scope.spawn(|| spin_until(&is_over));
            let captured = Cpu::new::<&str>(499, &[]).capture(Duration::from_secs(1));
            is_over.store(true, Ordering::Relaxed);
            captured
        });
        if let Err(Error::MissingPrivileges(missing)) = &captured {
            let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
            assert!(paranoia.trim().parse::<i32>().unwrap() > 2 && *missing == [Privilege::SysAdmin]);
            return;
        }
        let profile = Profile::from_pprof(&captured.unwrap(), 0).unwrap();
        let has = |sample: &crate::Sample, name| sample.frames().any(|frame| frame.function.contains(name));
        let spinning: Vec<_> = profile.samples().filter(|sample| has(sample, "spin_until")).collect();
        assert!(!spinning.is_empty() && spinning.iter().all(|sample| has(sample, "thread_start")));
    }
}
