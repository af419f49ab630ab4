//! The programs of the BPF object, by name.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use aya::programs::{Program, ProgramFd, RawTracePoint, RawTracePointRunOptions, TestRun};
use aya::{Btf, Ebpf};

/// Kernel addresses still need names after the last sample, so this program stays loaded.
pub const NAME_ADDRESS: &str = "name_address";

pub type SharedPrograms = Arc<Mutex<Programs>>;

pub struct Programs {
    ebpf: Ebpf,
    is_closed: bool,
}

impl Programs {
    /// A program can be loaded only while every map that was taken out of `ebpf` is still open.
    pub fn new(ebpf: Ebpf) -> Self {
        Self { ebpf, is_closed: false }
    }

    pub fn load(&mut self, name: &str) -> Result<ProgramFd> {
        let program = self.find(name)?;
        match program {
            Program::PerfEvent(program) => program.load(),
            Program::RawTracePoint(program) => program.load(),
            // aya finds the iterator's number in all of the kernel's types, which take 20 MB for a moment.
            Program::Iter(program) => program.load("task", &Btf::from_sys_fs()?),
            _ => bail!("the BPF program {name} is of an unknown type"),
        }
        .context("the kernel refused a BPF program")?;
        // The verifier gives up at a million steps, and start-up pays for each. A test reads this line.
        if let Some(steps) = program.info().ok().and_then(|info| info.verified_instruction_count()) {
            log::debug!("loaded {name}, after {steps} steps of the verifier");
        }
        Ok(program.fd()?.try_clone()?)
    }

    pub fn not_loaded(&self) -> Vec<String> {
        let programs = self.ebpf.programs().filter(|(_, program)| program.fd().is_err());
        programs.map(|(name, _)| name.to_owned()).collect()
    }

    pub fn attach(&mut self, name: &str, tracepoint: &str) -> Result<()> {
        let program: &mut RawTracePoint = self.find(name)?.try_into()?;
        program.attach(tracepoint).with_context(|| format!("cannot attach to {tracepoint}"))?;
        Ok(())
    }

    /// Runs a raw tracepoint program once, in the calling task.
    pub fn run(&mut self, name: &str, argument: u64) -> Result<()> {
        let program: &mut RawTracePoint = self.find(name)?.try_into()?;
        let mut options = RawTracePointRunOptions::new();
        options.args[0] = argument;
        program.test_run(options)?;
        Ok(())
    }

    /// Detaches it too.
    pub fn unload(&mut self, name: &str) {
        // A program that was never loaded gives an error, which does not matter.
        match self.ebpf.program_mut(name) {
            Some(Program::PerfEvent(program)) => drop(program.unload()),
            Some(Program::RawTracePoint(program)) => drop(program.unload()),
            Some(Program::Iter(program)) => drop(program.unload()),
            _ => {}
        }
    }

    /// Gives the kernel's memory back once sampling is over, since writing the profile may need it.
    pub fn close(&mut self) {
        self.is_closed = true;
        let programs: Vec<_> = self.ebpf.programs().map(|(name, _)| name.to_owned()).collect();
        programs.iter().filter(|&name| name != NAME_ADDRESS).for_each(|name| self.unload(name));
        let maps: Vec<_> = self.ebpf.maps().map(|(name, _)| name.to_owned()).collect();
        for name in maps {
            self.ebpf.take_map(&name);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn find(&mut self, name: &str) -> Result<&mut Program> {
        self.ebpf.program_mut(name).with_context(|| format!("the BPF object has no program {name}"))
    }
}
