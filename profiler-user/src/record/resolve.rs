//! The thread that turns ticks into tallied stacks, following processes in the order of time.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use profiler_common::record::{Count, CountKey, kind};
use profiler_common::unwind::{Site, Stop};

use super::budget::{Budget, Sacrifice};
use super::catalog::Catalog;
use super::cgroups::Cgroups;
use super::drain::Message;
use super::interpreted::Codes;
use super::jit::{Draft, Frame, JitProcesses};
use super::journal::moment;
use super::locate::{Locator, Memo};
use super::slice::{Boundary, Cut};
use super::tally::{self, Owner, Place, Tally};
use super::throttling::Throttling;
use super::{OWN_THREADS, Options};
use crate::clock::SECOND_NS;
use crate::kernel::{Batch, Event, Tick};
use crate::process::{Change, Processes, Viewpoint};
use crate::runtimes::Woven;
use crate::symbols::KernelSymbols;
use crate::sync::lock;

/// A key's record and its count travel apart. Each is kept for this many drains, for the other to come.
const DRAINS_KEPT: u64 = 3;

/// A tick that began this long before a drain has surely counted in the map that was drained.
const LONGEST_TICK_NS: u64 = SECOND_NS / 2;

/// A key's latest record.
struct Sent {
    /// The index in the tally.
    stack: usize,
    drain: u64,
    time_ns: u64,
}

pub struct Resolver {
    catalog: Catalog,
    processes: Processes<Memo>,
    jit: JitProcesses,
    codes: Codes,
    cgroups: Cgroups,
    throttling: Throttling,
    kernel_symbols: KernelSymbols,
    tally: Arc<Mutex<Tally>>,
    budget: Arc<Budget>,
    /// For how many sweeps in a row memory has been short.
    short_sweeps: u32,
    options: Options,
    /// Waits for the ticks from before it.
    cut: Option<(Boundary, Sender<Cut>)>,
    stacks: HashMap<CountKey, Sent>,
    /// Counts that came before their record, with their drain.
    early: Vec<(CountKey, Count, u64)>,
    drains: u64,
    unnamed: Vec<Site>,
    swept_ns: u64,
}

impl Resolver {
    pub fn new(
        catalog: Catalog,
        cgroups: Cgroups,
        throttling: Throttling,
        kernel_symbols: KernelSymbols,
        tally: Arc<Mutex<Tally>>,
        budget: Arc<Budget>,
        options: Options,
    ) -> Self {
        Self {
            catalog,
            cgroups,
            throttling,
            options,
            jit: JitProcesses::new(tally.clone(), &budget),
            budget,
            short_sweeps: 0,
            cut: None,
            processes: Processes::default(),
            codes: Codes::default(),
            kernel_symbols,
            tally,
            stacks: HashMap::default(),
            early: Vec::new(),
            drains: 0,
            unnamed: Vec::new(),
            swept_ns: 0,
        }
    }

    pub fn run(mut self, messages: impl Iterator<Item = Message>) {
        for message in messages {
            match message {
                Message::Batch(batch) => self.take_batch(batch),
                Message::Counts(counts) => self.take_counts(counts),
                Message::Cut(end, reply) => self.cut = Some((end, reply)),
            }
        }
        self.take_counts(Vec::new());
        self.jit.finish();
        let loads = self.throttling.cut();
        lock(&self.tally).loads = loads;
    }

    /// If a cut waits from before `time_ns`, hands over the tally and begins the next.
    fn cut_before(&mut self, time_ns: u64) {
        let Some((end, reply)) = self.cut.take_if(|(end, _)| end.time_ns < time_ns) else { return };
        self.settle_counts();
        self.jit.cut();
        self.catalog.ask_for_names(std::mem::take(&mut self.unnamed));
        let (named, loads) = (self.catalog.names_done(), self.throttling.cut());
        let mut next = lock(&self.tally);
        let mut tally = std::mem::take(&mut *next);
        (tally.loads, next.is_closed) = (loads, tally.is_closed);
        // The kernel goes on counting under keys whose frames it has sent since its last drain.
        self.stacks.retain(|_, sent| {
            let carry_over = || next.carry_over(&tally, sent.stack, &mut self.unnamed);
            let index = (sent.time_ns + LONGEST_TICK_NS > end.time_ns).then(carry_over).flatten();
            index.map(|index| sent.stack = index).is_some()
        });
        drop(next);
        self.catalog.ask_for_names(std::mem::take(&mut self.unnamed));
        reply.send(Cut { end, tally, named }).ok();
    }

    fn take_counts(&mut self, counts: Vec<(CountKey, Count)>) {
        self.drains += 1;
        self.early.extend(counts.into_iter().map(|(key, count)| (key, count, self.drains)));
        self.settle_counts();
        self.stacks.retain(|_, sent| self.drains - sent.drain < DRAINS_KEPT);
    }

    fn settle_counts(&mut self) {
        let mut tally = lock(&self.tally);
        self.early.retain(|(key, count, drain)| match self.stacks.get(key) {
            Some(sent) => {
                tally.count(sent.stack, *count);
                false
            }
            None if self.drains - drain < DRAINS_KEPT => true,
            None => {
                tally.unresolved += count.ticks;
                false
            }
        });
    }

    fn take_batch(&mut self, batch: Batch) {
        self.kernel_symbols.time_has_passed();
        batch.codes.into_iter().for_each(|notice| self.codes.learn(notice, &self.catalog));
        let mut events = batch.events.into_iter().peekable();
        for tick in batch.ticks {
            while let Some((time_ns, event)) = events.next_if(|&(time_ns, _)| time_ns <= tick.header.time_ns)
            {
                self.take_event(time_ns, event);
            }
            self.cut_before(tick.header.time_ns);
            self.take_tick(tick);
        }
        events.for_each(|(time_ns, event)| self.take_event(time_ns, event));
        self.catalog.ask_for_names(std::mem::take(&mut self.unnamed));
        self.cgroups.follow(batch.until_ns);
        self.codes.sweep(batch.until_ns, &self.catalog);
        self.cut_before(batch.until_ns);
        if batch.until_ns > self.swept_ns + SECOND_NS {
            self.swept_ns = batch.until_ns;
            self.processes.sweep(batch.until_ns);
            self.jit.sweep(batch.until_ns);
            self.catalog.sweep(batch.until_ns);
            self.throttling.follow();
            self.keep_to_budget();
        }
    }

    fn keep_to_budget(&mut self) {
        /// Evicting gets this many tries before samples lose anything.
        const PATIENT_SWEEPS: u32 = 3;
        self.short_sweeps = if self.budget.has_room_for(0) { 0 } else { self.short_sweeps.saturating_add(1) };
        if self.short_sweeps > 0 {
            self.budget.report(Sacrifice::Caches);
            self.catalog.shed();
        }
        let is_closed = self.short_sweeps > PATIENT_SWEEPS;
        if is_closed {
            self.budget.report(Sacrifice::NewStacks);
        }
        lock(&self.tally).is_closed = is_closed;
    }

    fn take_event(&mut self, time_ns: u64, event: Event) {
        match event {
            Event::Process { pid, change } => {
                if !matches!(change, Change::Map(_)) {
                    self.jit.replace(pid);
                }
                self.processes.apply(pid, time_ns, change);
            }
            Event::Cgroup { id, path } => self.cgroups.announce(id, path, time_ns),
            Event::CodeLoaded(code) => self.kernel_symbols.add(code),
            Event::CodeUnloaded(addresses) => self.kernel_symbols.remove(&addresses),
            Event::Gap { lost_records } => {
                self.processes.forget_all();
                lock(&self.tally).lost_mapping_records += lost_records;
            }
        }
    }

    fn take_tick(&mut self, tick: Tick) {
        let Tick { header, kernel, mut user, mut stop, mut interpreted, mut copy } = tick;
        // Unwinding and naming our own work would make more of it.
        if self.options.is_of_own_process && OWN_THREADS.contains(&&*tally::text(&header.thread)) {
            (user, stop, interpreted, copy) = (Vec::new(), Stop::Entry, None, None);
        }
        let known = self.cgroups.get(header.cgroup);
        if header.kind == kind::UNVETTED_TICK && !known.is_some_and(|known| known.is_chosen) {
            // Its cgroup's notice is missing only if the ring was full.
            let mut tally = lock(&self.tally);
            *(if known.is_some() { &mut tally.out_of_scope } else { &mut tally.unresolved }) += 1;
            return;
        }
        let cgroup = known.map(|known| known.cgroup.clone());
        cgroup.iter().for_each(|cgroup| self.throttling.saw(&cgroup.path));
        let process = self.processes.get(header.pid);
        // A process that is exiting has already let go of its executable.
        let exe = tally::text(&header.exe);
        if !exe.is_empty() && process.exe.as_deref() != Some(&exe) {
            process.exe = Some(exe.into());
        }
        let owner = Owner {
            pid: header.pid,
            tid: if self.options.keeps_thread_ids { header.tid } else { 0 },
            cgroup,
            comm: header.comm,
            thread: header.thread,
            exe: process.exe.clone(),
            is_kernel: stop == Stop::KernelThread,
        };
        if let Some(copy) = &copy {
            let mut unused = Vec::new();
            let pointers = interpreted.as_mut().map_or(&mut unused, |stack| &mut stack.stack_pointers);
            stop = Locator::unwind(&mut self.catalog, process, &header, copy, &mut user, pointers);
        }
        if stop == Stop::NoRule && user.last().is_some_and(|&site| self.catalog.is_missing(site)) {
            stop = Stop::NoFile;
        }
        self.catalog.note_use(&user, header.pid, header.time_ns);
        let has_generated_code = user.iter().any(|site| site.binary().is_none());
        if has_generated_code {
            let view = Viewpoint { tid: header.tid, pid: header.pid, parent: process.parent };
            self.jit.prepare(&header, view, process.jit_dump.as_ref());
        }

        let kernel = self.kernel_symbols.stack(&kernel);
        let woven = interpreted.and_then(|stack| stack.weave(&user, stop));
        let (woven, stop) = woven.inspect(|_| user.clear()).unwrap_or((Vec::new(), stop));

        let mut tally = lock(&self.tally);
        tally.copies += u64::from(copy.is_some());
        let mut frame = |place| tally.place(place, &mut self.unnamed).map(Frame::Placed);
        let kernel_frames = kernel.len();
        let mut frames = Vec::with_capacity(kernel_frames + user.len() + woven.len());
        frames.extend(kernel.into_iter().map(Place::Kernel).map_while(&mut frame));
        let mut has_room = frames.len() == kernel_frames;
        for woven in woven.into_iter().chain(user.into_iter().map(Woven::Native)) {
            let found = match woven {
                Woven::Native(site) if site.binary().is_some() => frame(Place::Native(site)),
                Woven::Native(site) => Some(Frame::Generated(site.0)),
                Woven::Interpreted(interpreted) => match self.codes.place(interpreted) {
                    Some(place) => frame(place),
                    None => continue,
                },
            };
            has_room &= found.is_some();
            frames.extend(found);
        }
        match has_room.then_some(frames) {
            Some(frames) if has_generated_code => {
                self.jit.add_tick(&header, Draft { owner, stop, frames: frames.into() }, &mut tally)
            }
            frames => {
                // None of them is generated.
                let places = frames
                    .map(|frames| frames.iter().map(|frame| frame.place().unwrap_or_default()).collect());
                let stack = tally.add_tick(owner, stop, places, moment(&header));
                // The kernel counts on only under the key of a stack that it has finished itself.
                let sent = Sent { stack, drain: self.drains, time_ns: header.time_ns };
                self.stacks.extend(copy.is_none().then_some((header.key, sent)));
            }
        }
    }
}
