//! The programs that read a language runtime's frames. Each is loaded when its first binary is seen.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData, ProgramArray};
use profiler_code::runtimes::{Interpreter, Runtime, python};
use profiler_common::runtime::Host;
use profiler_support::sync::lock;

use super::mapped::SharedWords;
use super::pod::AyaPod;
use super::programs::SharedPrograms;

pub(super) const MAX_INTERPRETERS: u32 = 256;

pub struct KernelRuntimes {
    pub(super) programs: SharedPrograms,
    pub(super) table: ProgramArray<MapData>,
    pub(super) tried: Vec<Runtime>,
    pub(super) pythons: HashMap<MapData, u32, AyaPod<python::Interpreter>>,
    pub(super) hosts: SharedWords,
    pub(super) announced: SharedWords,
}

impl KernelRuntimes {
    /// A program that the kernel refuses is reported only once.
    pub fn add(&mut self, binary: u32, interpreter: &Interpreter) -> Result<()> {
        match interpreter {
            Interpreter::Python(python) => self.pythons.insert(binary, AyaPod(*python), 0),
        }
        .context("too many different interpreters are running")?;
        let runtime = interpreter.runtime();
        if self.tried.contains(&runtime) {
            return Ok(());
        }
        self.tried.push(runtime);
        self.load(runtime)
    }

    fn load(&mut self, runtime: Runtime) -> Result<()> {
        let name = match runtime {
            Runtime::Python => "on_python",
        };
        let mut programs = lock(&self.programs);
        if programs.is_closed() {
            return Ok(());
        }
        Ok(self.table.set(runtime as u32, &programs.load(name)?, 0)?)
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
