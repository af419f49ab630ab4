//! Loading the BPF programs, with maps sized for this machine and this rate.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use aya::maps::{Array, Map, RingBuf};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use profiler_code::runtimes::{RUNTIMES, RuntimeKind};
use profiler_common::counts::{CountBucket, MAX_COUNT_KEYS};
use profiler_common::cpu::CpuState;
use profiler_common::memory::ALLOCATION_SLOTS;
use profiler_common::record::{MAX_VERDICTS, SYMBOL_BYTES};
use profiler_common::runtime::{ANNOUNCED_SLOTS, CPU_ANNOUNCED_SLOTS, RUNTIME_MAPPING_SLOTS, RuntimeMapping};
use profiler_common::scope::{CommPattern, marks};
use profiler_common::settings::Settings;
use profiler_common::unwind::guess::GUESS_SLOTS;
use profiler_common::unwind::{CacheEntry, MAX_USER_FRAMES, Row};
use profiler_common::wait::ThreadSlot;
use profiler_support::clock::SECOND_NS;
use profiler_support::sync::lock;
use profiler_support::{arch, memory};

use super::btf::KernelTypes;
use super::counts::{BpfCounters, Counts};
use super::cpus::CpuStates;
use super::mapped::SharedWords;
use super::maps::{BpfMaps, MAX_RUNTIME_BINARIES};
use super::memory::BpfMemory;
use super::pod::AyaPod;
use super::programs::{NAME_ADDRESS, Programs, SharedPrograms};
use super::ring;
use super::sampler::{BpfSampler, Hooks};
use super::scope::PidFilter;
use super::symbol::SymbolPrinter;
use super::tables::{KernelTables, MAX_BINDINGS, MAX_PAGES, MAX_ROWS};
use super::waits::{self, BpfWaits};
use crate::pipeline::{Options, Record, Sleepers};
use crate::process::Hierarchy;

static OBJECT: &[u8] = cfg_select! {
    target_arch = "aarch64" => aya::include_bytes_aligned!("../../bpf/profiler-aarch64.o"),
    _ => aya::include_bytes_aligned!("../../bpf/profiler-x86_64.o"),
};

/// A frame takes about 50 ns with interrupts off, so even the deepest stack uses an eighth of a period.
const PERIOD_NS_FOR_A_FRAME: u64 = 400;
const MIN_FRAMES: u64 = 1024;
/// The inode number of the PID namespace that the machine boots in.
const ROOT_PID_NAMESPACE: u64 = 0xefff_fffc;

pub struct LoadOptions {
    pub options: Options,
    /// Whether processes are chosen through the [`PidFilter`].
    pub filters_pids: bool,
    pub comm_patterns: Vec<CommPattern>,
    pub chooses_cgroups: bool,
}

/// Nothing is sampled until the sampler is started. Dropping these parts, or our end, unloads everything.
pub struct Loaded {
    pub sampler: BpfSampler,
    pub counters: BpfCounters,
    pub maps: BpfMaps,
    /// `None` if the kernel refuses its program.
    pub symbol_printer: Option<SymbolPrinter>,
    pub marks: PidFilter,
    pub sleepers: Option<Arc<dyn Sleepers>>,
    /// The whole path of our own cgroup.
    pub own_cgroup: String,
    /// What the maps take of the kernel's memory.
    pub map_bytes: u64,
    pub(super) programs: SharedPrograms,
}

pub fn load(wanted: &LoadOptions) -> Result<Loaded> {
    wanted.options.check()?;
    // Looking for the helpers takes time, so it is done only to explain a failure.
    try_loading(wanted).map_err(|error| match KernelTypes::load().ok().and_then(|it| it.missing_helpers()) {
        Some(missing) => error.context(missing),
        None => error,
    })
}

fn try_loading(wanted: &LoadOptions) -> Result<Loaded> {
    // aya parses the kernel's BTF here, for CO-RE relocations, which our object does not have. Doing it first and
    // freeing it at once keeps its 20 MB out of the peak. aya 0.15 parses it only on demand, but needs Rust 1.98.
    let mut loader = EbpfLoader::new();
    loader.btf(None);
    memory::release_freed_memory();

    let cpus =
        aya::util::nr_cpus().map_err(|(path, error)| anyhow::anyhow!("cannot read {path}: {error}"))?;
    let ticks = u64::from(wanted.options.frequency).max(event_samples_a_second(&wanted.options));
    let ticks_a_second = online_cpu_count() * (ticks + wait_samples_a_second(&wanted.options));
    // Room for a tenth of a second in which every tick carries 25 KiB of stack.
    let ring_bytes = (ticks_a_second * 2560).next_power_of_two().clamp(4 << 20, 64 << 20);
    let ring_bytes = wanted
        .options
        .memory_limit
        .map_or(ring_bytes, |limit| ring_bytes.min(1 << (limit / 24).max(1 << 20).ilog2()));
    // A full table only sends more ticks through the ring.
    let count_buckets =
        (10 * ticks_a_second).next_power_of_two().clamp(1024, MAX_COUNT_KEYS.into()) as u32 / 2;
    let mark_words = if wanted.filters_pids { marks::WORDS } else { 1 };
    let thread_slots = if wanted.options.records_waits { ThreadSlot::COUNT } else { 1 };
    let settings = settings(wanted, ring_bytes, count_buckets, cpus as u32)?;
    let records_memory = wanted.options.records_memory;
    let scratch_count = if records_memory { 2 * cpus } else { cpus } as u32;
    let announced_slots = ANNOUNCED_SLOTS + cpus * CPU_ANNOUNCED_SLOTS;
    let is_verbose = log::log_enabled!(log::Level::Debug);
    let log_level = if is_verbose { aya_log::Level::Debug as u8 } else { 0 };
    let global = AyaPod(settings);
    let mut ebpf = loader
        .override_global("SETTINGS", &global, true)
        .override_global(aya_log::LEVEL, &log_level, true)
        .map_max_entries("CPUS", cpus as u32)
        .map_max_entries("SCRATCH", scratch_count)
        .map_max_entries("ALLOCATIONS", if records_memory { ALLOCATION_SLOTS } else { 1 })
        .map_max_entries("RUNTIME_SCRATCH", scratch_count)
        .map_max_entries("RUNTIME_BINARIES", MAX_RUNTIME_BINARIES)
        .map_max_entries("ANNOUNCED", announced_slots as u32)
        .map_max_entries("THREADS", if wanted.options.records_waits { waits::max_threads() } else { 1 })
        .map_max_entries("THREAD_SLOTS", thread_slots)
        .map_max_entries("MARKS", mark_words)
        .map_max_entries("COMM_PATTERNS", settings.comm_patterns.max(1))
        .map_max_entries("CGROUP_VERDICTS", MAX_VERDICTS)
        .map_max_entries("BINDINGS", MAX_BINDINGS)
        .map_max_entries("PAGES", MAX_PAGES)
        .map_max_entries("ROWS", MAX_ROWS)
        .map_max_entries("COUNTS", 2 * count_buckets)
        .map_max_entries("RING", ring_bytes as u32)
        .load(OBJECT)
        .context("cannot create the BPF maps")?;

    let map_bytes = ebpf.maps().map(|(_, map)| locked_bytes(map)).sum();
    let mut patterns = Array::try_from(ebpf.map_mut("COMM_PATTERNS").context("no pattern map")?)?;
    for (index, &pattern) in (0..).zip(&wanted.comm_patterns) {
        patterns.set(index, AyaPod(pattern), 0)?;
    }

    let states = Arc::new(CpuStates(share(&ebpf, "CPUS", cpus * size_of::<CpuState>())?));
    let rows = share(&ebpf, "ROWS", MAX_ROWS as usize * size_of::<Row>())?;
    let tables =
        KernelTables::new(take(&mut ebpf, "BINDINGS")?, take(&mut ebpf, "PAGES")?, rows, states.clone())?;
    let marks = PidFilter(share(&ebpf, "MARKS", mark_words as usize * 8)?);
    let counts = Counts::new(share(&ebpf, "COUNTS", 2 * count_buckets as usize * size_of::<CountBucket>())?);
    let mut ring: RingBuf<_> = take(&mut ebpf, "RING")?.try_into()?;
    let logger = is_verbose.then(|| EbpfLogger::init(&mut ebpf)).transpose()?;
    let answer = share(&ebpf, "SYMBOL", SYMBOL_BYTES)?;
    let slots = share(&ebpf, "THREAD_SLOTS", thread_slots as usize * size_of::<ThreadSlot>())?;
    let threads = wanted.options.records_waits.then(|| take(&mut ebpf, "THREADS")).transpose()?;
    let samples_in_tracepoints = wanted.options.records_waits || records_memory;
    let wait_programs =
        samples_in_tracepoints.then(|| take(&mut ebpf, "RUNTIME_WAIT_PROGRAMS")).transpose()?;
    let maps = BpfMaps {
        tables,
        guesses: share(&ebpf, "GUESSES", GUESS_SLOTS * size_of::<CacheEntry>())?,
        verdicts: take(&mut ebpf, "CGROUP_VERDICTS")?.try_into()?,
        runtime_programs: take(&mut ebpf, "RUNTIME_PROGRAMS")?.try_into()?,
        runtime_wait_programs: wait_programs.map(TryInto::try_into).transpose()?,
        tried_runtimes: 0,
        runtime_binaries: take(&mut ebpf, "RUNTIME_BINARIES")?.try_into()?,
        runtime_processes: take(&mut ebpf, "RUNTIME_PROCESSES")?.try_into()?,
        runtime_mappings: share(
            &ebpf,
            "RUNTIME_MAPPINGS",
            RUNTIME_MAPPING_SLOTS * size_of::<RuntimeMapping>(),
        )?,
        announced: share(&ebpf, "ANNOUNCED", announced_slots * 8)?,
        programs: Arc::new(Mutex::new(Programs::new(ebpf))),
    };

    let programs = maps.programs.clone();
    attach_scope(&mut lock(&programs), wanted.filters_pids, settings.scoped != 0)?;
    let tick = lock(&programs).load(if wanted.options.event.is_some() { "on_event" } else { "on_tick" })?;
    // `find_self` has left this record.
    let own_cgroup = match ring.next().and_then(|record| ring::parse(&record)) {
        Some((_, Record::Cgroup { path, .. })) => path,
        _ => "/".into(),
    };
    let symbol_printer = match lock(&programs).load(NAME_ADDRESS) {
        Ok(_) => Some(SymbolPrinter { programs: programs.clone(), answer }),
        Err(error) => {
            log::debug!("the kernel's symbols are read from /proc/kallsyms: {error:#}");
            None
        }
    };
    let waits = match threads {
        Some(threads) => {
            Some(Arc::new(BpfWaits::load(&mut lock(&programs), (slots, threads), &wanted.options)?))
        }
        None => None,
    };
    let memory = records_memory.then(|| BpfMemory::load(&mut lock(&programs))).transpose()?.map(Arc::new);
    let sampler = BpfSampler::new(
        programs.clone(),
        tick,
        Hooks { waits: waits.clone(), memory: memory.clone() },
        ring,
        logger,
        states.clone(),
        wanted.options,
    )?;
    let sleepers = waits.clone().map(|waits| waits as _);
    let counters = BpfCounters { cpus: states, counts: Mutex::new(counts), waits, memory };
    Ok(Loaded { sampler, counters, maps, symbol_printer, marks, sleepers, own_cgroup, map_bytes, programs })
}

/// On each CPU. A thread that waits less often than its share of these has every wait sampled.
fn wait_samples_a_second(options: &Options) -> u64 {
    if options.records_waits { (2 * u64::from(options.frequency)).clamp(400, 4000) } else { 0 }
}

/// On each CPU, for a software event in the clock's place. Up to this rate, every occurrence is sampled.
fn event_samples_a_second(options: &Options) -> u64 {
    if options.event.is_some_and(|event| !event.is_hardware) { options.frequency.max(1000).into() } else { 0 }
}

fn online_cpu_count() -> u64 {
    aya::util::online_cpus().map_or(1, |cpus| cpus.len() as u64)
}

fn settings(
    wanted: &LoadOptions,
    ring_bytes: u64,
    count_buckets: u32,
    possible_cpus: u32,
) -> Result<Settings> {
    let types = KernelTypes::load()?;
    let mut seed = [0; 8];
    rustix::rand::getrandom(&mut seed, rustix::rand::GetRandomFlags::INSECURE)?;
    let mut offsets = types.offsets()?;
    let v1_controller = Hierarchy::find().v1_controller();
    if let Some(controller) = v1_controller {
        types.follow_v1_controller(&mut offsets, controller)?;
    }
    let has_maple_tree = offsets.mm_tree_root != 0 && types.has_maple_tree();
    if !has_maple_tree {
        log::warn!(
            "this kernel keeps memory regions in an unknown form, so every stack is copied, which costs more"
        );
    }
    let namespace = std::fs::metadata("/proc/self/ns/pid").context("cannot read /proc/self/ns/pid")?;
    let period_ns = SECOND_NS / u64::from(wanted.options.frequency);
    Ok(Settings {
        period_ns,
        max_frames: (period_ns / PERIOD_NS_FOR_A_FRAME).clamp(MIN_FRAMES, MAX_USER_FRAMES as u64),
        seed: u64::from_ne_bytes(seed),
        address_mask: arch::address_mask(),
        page_bytes: rustix::param::page_size() as u64,
        wake_bytes: ring_bytes / 4,
        wait_samples_a_second: wait_samples_a_second(&wanted.options),
        event_samples_a_second: event_samples_a_second(&wanted.options),
        possible_cpus,
        count_buckets,
        is_in_root_namespace: (namespace.ino() == ROOT_PID_NAMESPACE).into(),
        scoped: (wanted.filters_pids || !wanted.comm_patterns.is_empty() || wanted.chooses_cgroups).into(),
        chooses_cgroups: wanted.chooses_cgroups.into(),
        uses_cgroup_v1: v1_controller.is_some().into(),
        keeps_each_tick: wanted.options.keeps_each_tick.into(),
        keeps_thread_ids: wanted.options.keeps_thread_ids.into(),
        comm_patterns: wanted.comm_patterns.len() as u32,
        has_maple_tree: has_maple_tree.into(),
        unwinding_runtimes: runtimes_that(|runtime| runtime.unwinds),
        listing_runtimes: runtimes_that(|runtime| runtime.lists_frames),
        offsets,
    })
}

fn runtimes_that(test: fn(&RuntimeKind) -> bool) -> u16 {
    RUNTIMES.iter().filter(|runtime| test(runtime)).map(|runtime| runtime.id.bit()).sum()
}

fn attach_scope(programs: &mut Programs, follows_forks: bool, is_scoped: bool) -> Result<()> {
    programs.load("find_self")?;
    programs.run("find_self", 0).context("cannot find this PID namespace's depth")?;
    if follows_forks {
        programs.load("on_fork")?;
        programs.attach("on_fork", "sched_process_fork")?;
    }
    if is_scoped {
        programs.load("on_exit")?;
        programs.attach("on_exit", "sched_process_exit")?;
    }
    Ok(())
}

fn locked_bytes(map: &Map) -> u64 {
    const NO_PREALLOC: u32 = 1;
    let (Map::Array(data) | Map::HashMap(data) | Map::RingBuf(data)) = map else { return 0 };
    let Ok(info) = data.info() else { return 0 };
    let entry_bytes = match map {
        Map::HashMap(_) if info.map_flags() & NO_PREALLOC != 0 => 0,
        Map::RingBuf(_) => 1,
        Map::HashMap(_) => 64 + info.key_size() + info.value_size(),
        _ => info.value_size(),
    };
    u64::from(info.max_entries()) * u64::from(entry_bytes)
}

fn take(ebpf: &mut Ebpf, name: &str) -> Result<Map> {
    ebpf.take_map(name).with_context(|| format!("the BPF object has no map {name}"))
}

fn share(ebpf: &Ebpf, name: &str, bytes: usize) -> Result<SharedWords> {
    let Some(Map::Array(array)) = ebpf.map(name) else { anyhow::bail!("map {name} is no array") };
    SharedWords::map(array.fd(), bytes).with_context(|| format!("cannot map {name}"))
}
