//! Passing each record through the stages, in the order of time.

mod memory;
mod waits;

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};

use profiler_code::binary::DebugFinder;
use profiler_common::record::{Count, StackKey};
use profiler_profiles::timeline::Tick;
use profiler_support::clock::SECOND_NS;
use profiler_support::sync::lock;

use crate::pipeline::aggregate::{Aggregator, Cgroups, HeldSamples, JitProcesses, KernelCounts, Throttling};
use crate::pipeline::budget::{Budget, Degradation};
use crate::pipeline::config::Config;
use crate::pipeline::input::{Batch, ProcessList, Record, Sample, ThreadList};
use crate::pipeline::memory::{MemoryTracker, Targets};
use crate::pipeline::name::{Namer, Names};
use crate::pipeline::source::Host;
use crate::pipeline::stack::{Frame, Stack, UnwoundSample};
use crate::pipeline::unwind::Unwinder;
use crate::pipeline::waits::Waits;
use crate::process::Change;

pub enum Message {
    Batch(Batch),
    /// What the kernel has summed by itself since the last such message.
    Counts(Vec<(StackKey, Count)>),
    /// It comes with each of those, and is taken once the batches have reached its time.
    Threads(ThreadList),
    /// The same holds for this.
    Processes(ProcessList),
    /// It follows the counts up to its time, and is answered once the batches have reached that time too.
    Cut(CutRequest),
}

pub struct CutRequest {
    pub time_ns: u64,
    /// The pipeline then keeps its stacks, and goes on counting in them.
    pub is_for_snapshot: bool,
    pub reply: Box<dyn FnOnce(Cut) + Send>,
}

pub struct Cut {
    /// For a snapshot, it has only the samples that still wait for the names of generated code.
    pub stacks: Aggregator,
    /// For a snapshot, the count of each stack that the pipeline keeps.
    pub kept_counts: Vec<Count>,
    /// It disconnects once the frames have their names.
    pub named: Receiver<()>,
}

/// What a pipeline has made so far. Other threads can read it, so that it is saved even if a stage hangs or dies.
/// No stage reads a file while it holds one of these locks.
#[derive(Clone)]
pub struct Output {
    pub config: Arc<Config>,
    pub budget: Arc<Budget>,
    pub stacks: Arc<Mutex<Aggregator>>,
    pub names: Arc<Mutex<Names>>,
}

impl Output {
    /// Also starts the thread that names frames. The receiver disconnects once that thread and the pipeline have ended.
    pub fn new(
        config: Config,
        budget: Budget,
        finder: Arc<DebugFinder>,
    ) -> io::Result<(Self, Namer, Receiver<()>)> {
        let mut stacks = Aggregator::new(config.limits, config.options.keeps_each_tick);
        stacks.may_drop_thread_ids = config.options.may_drop_thread_ids;
        let stacks = Arc::new(Mutex::new(stacks));
        let output =
            Self { config: Arc::new(config), budget: Arc::new(budget), stacks, names: Arc::default() };
        let (namer, ended) = Namer::start(finder, output.names.clone(), output.budget.clone())?;
        Ok((output, namer, ended))
    }

    fn add(&self, stack: &Stack, tick: Tick) -> usize {
        lock(&self.stacks).add(stack, tick)
    }
}

pub struct Pipeline {
    unwinder: Unwinder,
    waits: Waits,
    memory: MemoryTracker,
    cgroups: Cgroups,
    held: HeldSamples,
    throttling: Throttling,
    jit: JitProcesses,
    counts: KernelCounts,
    output: Output,
    /// These wait for the records from before them.
    thread_lists: VecDeque<ThreadList>,
    process_lists: VecDeque<ProcessList>,
    cut: Option<CutRequest>,
    has_been_cut: bool,
    swept_ns: u64,
}

impl Pipeline {
    pub fn new(output: Output, namer: Namer) -> Self {
        let Output { config, budget, .. } = &output;
        let pipeline = Self {
            unwinder: Unwinder::new(config.clone(), namer),
            cgroups: Cgroups::new(config.hierarchy.clone(), config.cgroups.clone()),
            held: HeldSamples::new(budget),
            throttling: Throttling::new(config.hierarchy.clone()),
            jit: JitProcesses::new(budget),
            counts: KernelCounts::default(),
            waits: Waits::default(),
            thread_lists: VecDeque::new(),
            memory: MemoryTracker::new(
                budget,
                Targets { pids: config.target_pids.clone(), launcher: config.launcher },
            ),
            process_lists: VecDeque::new(),
            cut: None,
            has_been_cut: false,
            swept_ns: 0,
            output,
        };
        pipeline.limit_profile_size(pipeline.output.budget.room());
        pipeline
    }

    pub fn take(&mut self, host: &mut dyn Host, message: Message) {
        match message {
            Message::Batch(batch) => {
                host.kernel_symbols().time_has_passed();
                for (time_ns, record) in batch.records {
                    self.take_record(host, time_ns, record);
                }
                self.end_batch(host, batch.until_ns);
            }
            Message::Counts(counts) => self.counts.add_drain(counts, &mut lock(&self.output.stacks)),
            Message::Threads(list) => self.thread_lists.push_back(list),
            Message::Processes(list) => self.process_lists.push_back(list),
            Message::Cut(request) => self.cut = Some(request),
        }
    }

    pub fn take_record(&mut self, host: &mut dyn Host, time_ns: u64, record: Record) {
        match record {
            Record::Sample(sample) => {
                self.cut_before(host, time_ns);
                match sample.wait.clone() {
                    Some(wait) => self.take_wait_stack(host, *sample, wait),
                    None => self.take_sample(host, *sample),
                }
                // A file has no batches, and its times say nothing about when a binary may be closed.
                if !host.is_live() && self.unwinder.binaries.has_surplus() {
                    self.request_names(host);
                    self.unwinder.binaries.close_surplus(host);
                }
            }
            Record::Process { pid, change } => {
                if !matches!(change, Change::Map(_)) {
                    self.jit.end_process(pid, time_ns, &mut |stack, tick| _ = self.output.add(stack, tick));
                }
                if self.output.config.options.records_memory {
                    self.take_process_lists(host, time_ns);
                    self.memory.follow_process(pid, time_ns, &change);
                }
                self.unwinder.processes.apply(pid, time_ns, change);
            }
            Record::Cgroup { id, path } => self.cgroups.announce(host, id, path, time_ns),
            Record::RuntimeCode(record) => self.unwinder.binaries.learn(&record),
            Record::WaitsBegin => self.waits.start_ns = time_ns,
            Record::Thread(record) => {
                self.cut_before(host, time_ns);
                self.waits.add_record(&record);
                self.count_waits(host);
            }
            Record::Wakeup(wakeup) => self.take_wakeup(host, &wakeup),
            Record::Memory(record) => {
                self.cut_before(host, time_ns);
                self.memory.add_record(&record);
            }
            Record::MemorySample(sample) => self.take_memory_sample(host, *sample),
            Record::KernelCodeLoaded(code) => host.kernel_symbols().add(code),
            Record::KernelCodeUnloaded(addresses) => host.kernel_symbols().remove(&addresses),
            Record::Lost { records } => {
                self.unwinder.processes.forget_all();
                lock(&self.output.stacks).lost_process_records += records;
            }
        }
    }

    /// Has the namer look up the frames that are new, while their files are still open.
    fn request_names(&mut self, host: &mut dyn Host) {
        let mut sites = std::mem::take(&mut lock(&self.output.stacks).new_sites);
        sites.append(&mut self.jit.new_sites);
        self.unwinder.binaries.request_names(host, sites);
    }

    /// Counts all that still waits. The results are in the [`Output`].
    pub fn finish(mut self, host: &mut dyn Host) {
        self.counts.add_drain(Vec::new(), &mut lock(&self.output.stacks));
        self.take_thread_lists(host, u64::MAX);
        self.take_process_lists(host, u64::MAX);
        self.cgroups.decide_all(host);
        self.release_held(host);
        self.count_memory_in_use(host, true);
        self.flush(host);
    }

    fn take_sample(&mut self, host: &mut dyn Host, sample: Sample) {
        let known = self.cgroups.get(sample.cgroup);
        let is_in_scope = match known {
            _ if !sample.awaits_verdict => Some(true),
            Some(known) => known.cgroup.is_chosen(),
            None => {
                // Its cgroup's record is missing only if the ring was full.
                lock(&self.output.stacks).unresolved += 1;
                return;
            }
        };
        if is_in_scope == Some(false) || self.is_before_command(sample.tick.pid) {
            lock(&self.output.stacks).out_of_scope += 1;
            if let Some(key) = sample.key {
                self.counts.note_key(key, None, sample.tick.time_ns);
            }
            return;
        }
        let (cgroup_id, cgroup) = (sample.cgroup, known.map(|known| known.cgroup.clone()));
        let unwound = self.unwinder.unwind(host, sample, cgroup);
        if is_in_scope.is_some() {
            self.count(host, unwound);
        } else {
            self.held.hold(cgroup_id, unwound);
        }
    }

    /// Whether the process is to become the COMMAND, but still runs our own code.
    fn is_before_command(&self, pid: u32) -> bool {
        let Some(launcher) = self.output.config.launcher else { return false };
        let process = self.unwinder.processes.peek(pid);
        process.is_some_and(|process| process.parent == launcher && process.runs_parents_program)
    }

    fn count(&mut self, host: &mut dyn Host, sample: UnwoundSample) {
        if let Some(cgroup) = &sample.stack.task.cgroup {
            self.throttling.saw(&cgroup.path);
        }
        if sample.was_copied {
            lock(&self.output.stacks).copies += 1;
        }
        // A stack that the kernel goes on counting cannot wait. A runtime has unwound its generated code.
        if sample.key.is_none()
            && sample.stack.frames.iter().any(|frame| matches!(frame, Frame::Generated(_)))
        {
            let dump = self.unwinder.processes.get(sample.view.pid).jit_dump.as_ref();
            let is_starting = self.unwinder.binaries.runtimes.attachments.is_starting(sample.view.image);
            return self
                .jit
                .add(host, sample, dump, is_starting, &mut |stack, tick| _ = self.output.add(stack, tick));
        }
        let index = self.output.add(&sample.stack, sample.tick);
        if let Some(key) = sample.key {
            self.counts.note_key(key, Some(index), sample.tick.time_ns);
        }
    }

    fn release_held(&mut self, host: &mut dyn Host) {
        let verdict = |id| self.cgroups.get(id).map_or(Some(false), |known| known.cgroup.is_chosen());
        for (is_chosen, mut held) in self.held.release(verdict) {
            if is_chosen {
                lock(&self.output.stacks).unresolved += held.dropped;
                lock(&self.output.stacks).lost_wait_ns += held.dropped_wait_ns;
                lock(&self.output.stacks).lost_memory_bytes += held.dropped_bytes;
                held.samples.into_iter().for_each(|sample| self.count(host, sample));
            } else {
                held.drop_samples();
                lock(&self.output.stacks).out_of_scope += held.dropped;
            }
        }
    }

    fn end_batch(&mut self, host: &mut dyn Host, until_ns: u64) {
        self.read_long_waits(host, until_ns);
        self.cgroups.follow(host, until_ns);
        self.release_held(host);
        self.request_names(host);
        self.unwinder.binaries.runtimes.forget_unused(host, until_ns);
        self.cut_before(host, until_ns);
        if until_ns > self.swept_ns + SECOND_NS {
            self.swept_ns = until_ns;
            self.sweep(host, until_ns);
        }
    }

    /// Lets go of what no sample after `handled_to_ns` can need.
    fn sweep(&mut self, host: &mut dyn Host, handled_to_ns: u64) {
        host.sweep(handled_to_ns);
        self.unwinder.processes.sweep(handled_to_ns, |pid| host.has_ended(pid));
        self.jit.sweep(host, handled_to_ns, &mut |stack, tick| _ = self.output.add(stack, tick));
        let binaries = &mut self.unwinder.binaries;
        // The binaries of held samples stay open for their names.
        for sample in self.held.samples() {
            binaries.note_use(sample.stack.sites(), sample.view.pid, handled_to_ns);
        }
        binaries.sweep(host, handled_to_ns);
        self.throttling.follow();
        if lock(&self.output.stacks).exceeded_limit().is_some() {
            self.output.budget.report(Degradation::NewStacks);
        }
        let mut room = self.output.budget.room();
        if room == 0 {
            self.output.budget.report(Degradation::Caches);
            binaries.shed();
            room = self.output.budget.room();
        }
        self.limit_profile_size(room);
    }

    fn limit_profile_size(&self, room: u64) {
        let Output { config, budget, stacks, .. } = &self.output;
        let most = budget.max_profile_bytes(
            room.saturating_add(lock(stacks).stack_bytes()),
            config.options.profile_copies,
        );
        lock(stacks).max_profile_bytes = most;
    }

    /// Completes the aggregator's stacks. A slice cannot wait for names that may come only when a process ends.
    fn flush(&mut self, host: &mut dyn Host) {
        self.jit.flush(host, &mut |stack, tick| _ = self.output.add(stack, tick));
        self.request_names(host);
        let loads = self.throttling.cut();
        let mut stacks = lock(&self.output.stacks);
        (stacks.loads, stacks.hints) = (loads, std::mem::take(&mut self.jit.hints));
    }

    /// Answers a cut that waits from before `time_ns`.
    fn cut_before(&mut self, host: &mut dyn Host, time_ns: u64) {
        self.take_thread_lists(host, time_ns);
        self.take_process_lists(host, time_ns);
        let Some(request) = self.cut.take_if(|request| request.time_ns < time_ns) else { return };
        self.counts.settle(&mut lock(&self.output.stacks));
        let cut =
            if request.is_for_snapshot { self.snapshot(host) } else { self.end_slice(host, request.time_ns) };
        (request.reply)(cut);
    }

    fn snapshot(&mut self, host: &mut dyn Host) -> Cut {
        self.request_names(host);
        let mut waiting = Aggregator::new(self.output.config.limits, false);
        self.jit.copy_waiting(&mut |stack, tick| _ = waiting.add(stack, tick));
        // After a cut, the slices that the snapshot is added to have a level already.
        if !self.has_been_cut {
            let in_use = self.memory.in_use(self.output.config.options.in_use_event());
            in_use.for_each(|sample| _ = waiting.add(&sample.stack, sample.tick));
        }
        let kept = lock(&self.output.stacks);
        (waiting.unresolved, waiting.out_of_scope) = (kept.unresolved, kept.out_of_scope);
        let kept_counts = kept.stacks.values().copied().collect();
        Cut { stacks: waiting, kept_counts, named: self.unwinder.binaries.namer.caught_up() }
    }

    fn end_slice(&mut self, host: &mut dyn Host, end_ns: u64) -> Cut {
        self.has_been_cut = true;
        self.count_memory_in_use(host, false);
        self.flush(host);
        let named = self.unwinder.binaries.namer.caught_up();
        let mut next = lock(&self.output.stacks);
        let stacks = next.take();
        self.counts.carry_over(&stacks, &mut next, end_ns);
        drop(next);
        self.request_names(host);
        Cut { stacks, kept_counts: Vec::new(), named }
    }
}
