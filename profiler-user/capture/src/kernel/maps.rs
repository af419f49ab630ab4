//! The maps through which user space tells the BPF programs what it has found out.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData, ProgramArray};
use profiler_code::runtimes::RuntimeKind;
use profiler_common::record::{BindingKey, ImageKey};
use profiler_common::runtime::{RuntimeBinary, RuntimeMapping, RuntimeProcess};
use profiler_common::unwind::guess::GUESS_SLOTS;
use profiler_common::unwind::{BinaryId, Binding, CacheEntry, Row, Rule, RuntimeId, Site};
use profiler_support::sync::lock;

use super::mapped::SharedWords;
use super::pod::AyaPod;
use super::programs::SharedPrograms;
use super::tables::KernelTables;
use crate::pipeline::KernelMaps;

pub(super) const MAX_RUNTIME_BINARIES: u32 = 256;

pub struct BpfMaps {
    pub(super) tables: KernelTables,
    pub(super) guesses: SharedWords,
    pub(super) verdicts: HashMap<MapData, u64, u64>,
    pub(super) programs: SharedPrograms,
    pub(super) runtime_programs: ProgramArray<MapData>,
    /// Only if waits or memory are recorded.
    pub(super) runtime_wait_programs: Option<ProgramArray<MapData>>,
    /// The set of the runtimes whose programs were offered to the kernel. A refusal is reported only once.
    pub(super) tried_runtimes: u16,
    pub(super) runtime_binaries: HashMap<MapData, AyaPod<BinaryId>, AyaPod<RuntimeBinary>>,
    pub(super) runtime_processes: HashMap<MapData, u64, AyaPod<RuntimeProcess>>,
    pub(super) runtime_mappings: SharedWords,
    pub(super) announced: SharedWords,
}

impl KernelMaps for BpfMaps {
    fn binding(&self, key: BindingKey) -> Option<Binding> {
        self.tables.binding(key)
    }

    fn bind(&mut self, key: BindingKey, binding: Binding, binary: Option<BinaryId>) {
        self.tables.bind(key, binding, binary);
    }

    fn has_page(&self, page: Site) -> bool {
        self.tables.has_page(page)
    }

    fn load_page(&mut self, page: Site, rows: &[Row]) {
        self.tables.load_page(page, rows);
    }

    fn has_ample_room(&self) -> bool {
        self.tables.has_ample_room()
    }

    fn remember_guess(&mut self, key: u64, rule: Rule) {
        self.guesses.store(CacheEntry::slot(key, GUESS_SLOTS), CacheEntry::new(key, rule));
    }

    fn evict(&mut self, binary: BinaryId) {
        self.tables.evict(binary);
        if binary.runtime() != RuntimeId::NONE {
            self.runtime_binaries.remove(&AyaPod(binary)).ok();
        }
    }

    fn add_runtime(
        &mut self,
        runtime: &RuntimeKind,
        binary: BinaryId,
        settings: &RuntimeBinary,
    ) -> Result<()> {
        let inserted = self.runtime_binaries.insert(AyaPod(binary), AyaPod(*settings), 0);
        inserted.context("too many different interpreters are running")?;
        let mut programs = lock(&self.programs);
        if self.tried_runtimes & runtime.id.bit() != 0 || programs.is_closed() {
            return Ok(());
        }
        self.tried_runtimes |= runtime.id.bit();
        self.runtime_programs.set(runtime.id.0.into(), &programs.load(runtime.program)?, 0)?;
        if let Some(wait_programs) = &mut self.runtime_wait_programs {
            wait_programs.set(
                runtime.id.0.into(),
                &programs.load(&format!("{}_wait", runtime.program))?,
                0,
            )?;
        }
        // Tests wait for this line.
        log::debug!("samples now reach {}", runtime.program);
        Ok(())
    }

    fn set_runtime_mapping(&mut self, image: ImageKey, mapping: RuntimeMapping) {
        self.runtime_mappings.store(RuntimeMapping::slot(image, mapping.site.runtime()), mapping);
    }

    fn set_runtime_process(&mut self, image: ImageKey, runtime: RuntimeId, process: Option<&RuntimeProcess>) {
        let key = RuntimeProcess::key(image, runtime);
        let Some(process) = process else {
            self.runtime_processes.remove(&key).ok();
            return self.tables.cpus.outdate_maps();
        };
        if let Err(error) = self.runtime_processes.insert(key, AyaPod(*process), 0) {
            log::debug!("cannot tell the kernel about a runtime's process: {error}");
        }
    }

    fn forget_announced(&mut self) {
        self.announced.words().iter().for_each(|word| word.store(0, Ordering::Relaxed));
    }

    fn set_verdict(&mut self, cgroup: u64, is_in_scope: Option<bool>) {
        let Some(is_in_scope) = is_in_scope else {
            self.verdicts.remove(&cgroup).ok();
            return self.tables.cpus.outdate_maps();
        };
        if let Err(error) = self.verdicts.insert(cgroup, u64::from(is_in_scope), 0) {
            log::debug!("cannot tell the kernel about cgroup {cgroup}: {error}");
        }
    }
}
