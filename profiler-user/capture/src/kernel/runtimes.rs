//! The programs that read a language runtime's frames. Each is loaded when its first binary is seen.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{HashMap, MapData, ProgramArray};
use aya::programs::PerfEvent;
use profiler_code::runtimes::{Interpreter, Runtime, python};
use profiler_common::runtime::Host;
use profiler_support::sync::lock;

use super::mapped::SharedWords;
use super::sys::Plain;

pub(super) const MAX_INTERPRETERS: u32 = 256;

/// `None` once sampling is over. A program can be loaded only while all of its maps are open.
pub(super) type Programs = Arc<Mutex<Option<Ebpf>>>;

pub struct KernelRuntimes {
    pub(super) programs: Programs,
    pub(super) table: ProgramArray<MapData>,
    pub(super) tried: Vec<Runtime>,
    pub(super) pythons: HashMap<MapData, u32, Plain<python::Interpreter>>,
    pub(super) hosts: SharedWords,
    pub(super) announced: SharedWords,
}

impl KernelRuntimes {
    /// A program that the kernel refuses is reported only once.
    pub fn add(&mut self, binary: u32, interpreter: &Interpreter) -> Result<()> {
        match interpreter {
            Interpreter::Python(python) => self.pythons.insert(binary, Plain(*python), 0),
        }
        .context("too many different interpreters are running")?;
        let runtime = interpreter.runtime();
        if self.tried.contains(&runtime) {
            return Ok(());
        }
        self.tried.push(runtime);
        self.load(runtime).context("the kernel refused the BPF program that reads them")
    }

    fn load(&mut self, runtime: Runtime) -> Result<()> {
        let name = match runtime {
            Runtime::Python => "on_python",
        };
        let mut programs = lock(&self.programs);
        let Some(programs) = programs.as_mut() else { return Ok(()) };
        let program: &mut PerfEvent = programs.program_mut(name).context("no such program")?.try_into()?;
        program.load()?;
        super::load::log_cost(name, program.info());
        Ok(self.table.set(runtime as u32, program.fd()?, 0)?)
    }

    pub fn remove(&mut self, binary: u32) {
        self.pythons.remove(&binary).ok();
    }

    /// Lets the kernel read a process's interpreted frames before it can unwind its native ones.
    pub fn set_host(&self, image: u64, host: Host) {
        let words: [u64; 3] = bytemuck::cast(host);
        let slot = &self.hosts.words().as_chunks::<3>().0[Host::slot(image) as usize];
        slot.iter().zip(words).for_each(|(place, word)| place.store(word, Ordering::Relaxed));
    }

    /// The kernel describes each function again at its next tick.
    pub fn forget_announced(&self) {
        self.announced.words().iter().for_each(|word| word.store(0, Ordering::Relaxed));
    }
}
