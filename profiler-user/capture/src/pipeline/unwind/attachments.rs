//! What the runtimes have read from the processes that run them, here and in the kernel.

use bytemuck::Zeroable;
use foldhash::HashMap;
use profiler_common::record::ImageKey;
use profiler_common::runtime::{MAX_RUNTIME_PROCESSES, ProcessSettings, RuntimeBinary, RuntimeProcess};
use profiler_common::unwind::RuntimeId;
use profiler_support::clock;

use crate::pipeline::source::Host;
use crate::process::ProcessView;

/// Each try costs a stack copy, so a runtime that is still not ready after this many is given up.
const MAX_TRIES: u32 = 1000;

/// One runtime in one process.
pub struct Attachment {
    pub binary: RuntimeBinary,
    pub load_bias: u64,
    pub settings: ProcessSettings,
}

pub enum State {
    /// The runtime has yet to set itself up, or its process could not be looked at.
    Waiting {
        tries: u32,
    },
    Attached(Box<Attachment>),
    Unsupported,
}

struct Entry {
    state: State,
    pid: u32,
    ended_ns: Option<u64>,
}

#[derive(Default)]
pub struct Attachments(HashMap<(ImageKey, RuntimeId), Entry>);

impl Attachments {
    pub fn state(&self, image: ImageKey, runtime: RuntimeId) -> &State {
        self.0.get(&(image, runtime)).map_or(&State::Waiting { tries: 0 }, |entry| &entry.state)
    }

    /// Whether a runtime has been found in the process, and is not ready yet.
    pub fn is_starting(&self, image: ImageKey) -> bool {
        let mut runtimes = (1..RuntimeId::COUNT as u8).map(RuntimeId);
        !self.0.is_empty()
            && runtimes.any(|id| matches!(self.state(image, id), State::Waiting { tries: 1.. }))
    }

    /// Notes a try that may succeed later.
    pub fn postpone(&mut self, host: &mut dyn Host, view: ProcessView, runtime: RuntimeId) {
        let state = match *self.state(view.image, runtime) {
            State::Waiting { tries } if tries < MAX_TRIES => State::Waiting { tries: tries + 1 },
            _ => State::Unsupported,
        };
        self.set(host, view, runtime, state);
    }

    pub fn set(&mut self, host: &mut dyn Host, view: ProcessView, runtime: RuntimeId, state: State) {
        let key = (view.image, runtime);
        if self.0.len() >= MAX_RUNTIME_PROCESSES && !self.0.contains_key(&key) {
            // Those that still run are attached again at their next sample.
            self.remove(host, |_| true);
        }
        let process = match &state {
            State::Waiting { .. } => None,
            State::Attached(it) => Some(RuntimeProcess { is_supported: 1, settings: it.settings }),
            State::Unsupported => Some(RuntimeProcess::zeroed()),
        };
        if let (Some(process), Some(maps)) = (process, host.kernel_maps()) {
            maps.set_runtime_process(view.image, runtime, Some(&process));
        }
        self.0.insert(key, Entry { state, pid: view.pid, ended_ns: None });
    }

    /// Forgets the processes that had ended by `handled_to_ns`, and returns them.
    pub fn sweep(&mut self, host: &mut dyn Host, handled_to_ns: u64) -> Vec<(ImageKey, RuntimeId)> {
        for entry in self.0.values_mut().filter(|entry| host.has_ended(entry.pid)) {
            entry.ended_ns.get_or_insert_with(clock::monotonic_ns);
        }
        self.remove(host, |entry| entry.ended_ns.is_some_and(|ended_ns| ended_ns < handled_to_ns))
    }

    fn remove(
        &mut self,
        host: &mut dyn Host,
        is_over: impl Fn(&Entry) -> bool,
    ) -> Vec<(ImageKey, RuntimeId)> {
        let removed: Vec<_> = self.0.extract_if(|_, entry| is_over(entry)).map(|(key, _)| key).collect();
        if let Some(maps) = host.kernel_maps() {
            removed.iter().for_each(|&(image, runtime)| maps.set_runtime_process(image, runtime, None));
        }
        removed
    }
}
