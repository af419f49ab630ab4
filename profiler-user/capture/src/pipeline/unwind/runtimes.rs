//! Each language runtime's state in one pipeline.

use foldhash::HashSet;
use profiler_code::binary::Binary;
use profiler_code::runtimes::{Runtime, RuntimeKind, Unsupported};
use profiler_common::runtime::RuntimeBinary;
use profiler_common::unwind::{BinaryId, RuntimeId};

use crate::pipeline::source::Host;

const MAX_WARNINGS: usize = 64;

pub struct Runtimes {
    all: Vec<(&'static RuntimeKind, Box<dyn Runtime>)>,
    warnings: HashSet<String>,
}

impl Runtimes {
    pub fn new(kinds: &'static [RuntimeKind]) -> Self {
        Self { all: kinds.iter().map(|kind| (kind, (kind.new)())).collect(), warnings: HashSet::default() }
    }

    pub fn get(&mut self, id: RuntimeId) -> Option<&mut dyn Runtime> {
        Some(&mut *self.all.iter_mut().find(|(kind, _)| kind.id == id)?.1)
    }

    pub fn any_unwinds(&self) -> bool {
        self.all.iter().any(|(kind, _)| kind.unwinds)
    }

    pub fn recognize(&mut self, binary: &Binary) -> Option<(RuntimeId, Box<RuntimeBinary>)> {
        let mut answers = self.all.iter().map(|(kind, runtime)| (kind.id, runtime.recognize(binary)));
        match answers.find_map(|(id, answer)| Some((id, answer.transpose()?)))? {
            (id, Ok(settings)) => Some((id, Box::new(settings))),
            (_, Err(Unsupported(build))) => {
                self.warn_once(format!(
                    "{} is {build}, which is not supported: its stacks are native",
                    binary.path
                ));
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

    fn warn_once(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(warning.clone()) {
            log::warn!("{warning}");
        }
    }
}
