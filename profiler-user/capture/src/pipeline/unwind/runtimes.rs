//! Each language runtime's state in one pipeline.

use bytemuck::Zeroable;
use foldhash::HashSet;
use profiler_code::binary::Binary;
use profiler_code::runtimes::{Instance, ProcessMemory, Runtime, RuntimeKind, Unsupported};
use profiler_common::runtime::RuntimeBinary;
use profiler_common::unwind::{BinaryId, RuntimeId};

use super::attachments::{Attachment, Attachments, State};
use crate::pipeline::source::Host;
use crate::process::ProcessView;

const MAX_WARNINGS: usize = 64;

/// The process of the sample that is being handled.
pub struct SampledProcess {
    pub view: ProcessView,
    pub time_ns: u64,
    pub memory: ProcessMemory,
}

impl SampledProcess {
    pub fn new(view: ProcessView, time_ns: u64) -> Self {
        Self { view, time_ns, memory: ProcessMemory::new(view.pid, view.tid) }
    }

    fn instance<'a>(&'a self, attachment: &'a Attachment) -> Instance<'a> {
        let (ProcessView { pid, image, .. }, time_ns) = (self.view, self.time_ns);
        let Attachment { binary, load_bias, settings } = attachment;
        Instance { pid, image, time_ns, memory: &self.memory, binary, load_bias: *load_bias, settings }
    }
}

pub struct Runtimes {
    pub attachments: Attachments,
    all: Vec<(&'static RuntimeKind, Box<dyn Runtime>)>,
    warnings: HashSet<String>,
}

impl Runtimes {
    pub fn new(kinds: &'static [RuntimeKind]) -> Self {
        let all = kinds.iter().map(|kind| (kind, (kind.new)())).collect();
        Self { attachments: Attachments::default(), all, warnings: HashSet::default() }
    }

    pub fn get(&mut self, id: RuntimeId) -> Option<&mut dyn Runtime> {
        Some(&mut *self.all.iter_mut().find(|(kind, _)| kind.id == id)?.1)
    }

    /// With its instance, if it is attached to the process.
    pub fn in_process<'a>(
        &'a mut self,
        id: RuntimeId,
        process: &'a SampledProcess,
    ) -> Option<(&'a mut dyn Runtime, Option<Instance<'a>>)> {
        let (_, runtime) = self.all.iter_mut().find(|(kind, _)| kind.id == id)?;
        let instance = match self.attachments.state(process.view.image, id) {
            State::Attached(attachment) => Some(process.instance(attachment)),
            State::Waiting { .. } | State::Unsupported => None,
        };
        Some((&mut **runtime, instance))
    }

    /// The set of those that unwind their own code.
    pub fn unwinding(&self) -> u16 {
        self.all.iter().filter(|(kind, _)| kind.unwinds).map(|(kind, _)| kind.id.bit()).sum()
    }

    /// The set of those whose kernel program lists an interpreter's frames.
    pub fn interpreters(&self) -> u16 {
        self.all.iter().filter(|(kind, _)| kind.lists_frames).map(|(kind, _)| kind.id.bit()).sum()
    }

    /// `path` is that of the runtime's binary, which the process has loaded with this bias.
    pub fn attach(
        &mut self,
        host: &mut dyn Host,
        process: &SampledProcess,
        id: RuntimeId,
        (path, binary, load_bias): (&str, RuntimeBinary, u64),
    ) {
        let mut attachment = Attachment { binary, load_bias, settings: Zeroable::zeroed() };
        let Some(runtime) = self.get(id) else { return };
        let state = match runtime.attach(&process.instance(&attachment)) {
            _ if process.memory.is_forbidden() => {
                self.warn_once(format!(
                    "may not read the memory of a process that runs {path}, so its stacks are native: that needs \
                     CAP_SYS_PTRACE and the system call process_vm_readv"
                ));
                State::Unsupported
            }
            Ok(None) => return self.attachments.postpone(host, process.view, id),
            Ok(Some(settings)) => {
                attachment.settings = settings;
                State::Attached(Box::new(attachment))
            }
            Err(unsupported) => {
                self.warn_unsupported(path, unsupported);
                State::Unsupported
            }
        };
        self.attachments.set(host, process.view, id, state);
    }

    pub fn recognize(&mut self, binary: &Binary) -> Option<(RuntimeId, Box<RuntimeBinary>)> {
        let mut answers = self.all.iter().map(|(kind, runtime)| (kind.id, runtime.recognize(binary)));
        match answers.find_map(|(id, answer)| Some((id, answer.transpose()?)))? {
            (id, Ok(settings)) => {
                // A runtime has read all of its symbols' names, of which naming needs few.
                binary.file.release_pages();
                Some((id, Box::new(settings)))
            }
            (_, Err(unsupported)) => {
                self.warn_unsupported(&binary.path, unsupported);
                None
            }
        }
    }

    pub fn tell_kernel(
        &mut self,
        host: &mut dyn Host,
        id: BinaryId,
        binary: &Binary,
        settings: &RuntimeBinary,
    ) {
        if let Some((kind, _)) = self.all.iter().find(|(kind, _)| kind.id == id.runtime())
            && let Some(Err(error)) = host.kernel_maps().map(|maps| maps.add_runtime(kind, id, settings))
        {
            self.warn_once(format!("{} gets no interpreted frames: {error:#}", binary.path));
        }
    }

    /// Forgets the processes that had ended by `handled_to_ns`. Their names would otherwise stay until each cache is full.
    pub fn sweep(&mut self, host: &mut dyn Host, handled_to_ns: u64) {
        let ended = self.attachments.sweep(host, handled_to_ns);
        for (kind, runtime) in &mut self.all {
            let own: HashSet<_> =
                ended.iter().filter(|&&(_, id)| id == kind.id).map(|&(image, _)| image).collect();
            if !own.is_empty() {
                runtime.forget_processes(&own);
            }
        }
    }

    /// Is called between batches, when no function's record is waiting for its sample.
    pub fn forget_unused(&mut self, host: &mut dyn Host, now_ns: u64) {
        for (_, runtime) in &mut self.all {
            if runtime.forget_unused(now_ns)
                && let Some(maps) = host.kernel_maps()
            {
                maps.forget_announced();
            }
        }
    }

    fn warn_unsupported(&mut self, path: &str, Unsupported(build): Unsupported) {
        self.warn_once(format!("{path} is {build}, which is not supported: its stacks are native"));
    }

    fn warn_once(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(warning.clone()) {
            log::warn!("{warning}");
        }
    }
}
