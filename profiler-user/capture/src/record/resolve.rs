//! The thread that turns ticks into tallied stacks, following processes in the order of time.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use profiler_code::runtimes::Woven;
use profiler_code::symbols::KernelSymbols;
use profiler_common::record::{Count, CountKey, kind};
use profiler_common::unwind::{Site, Stop};
use profiler_support::clock::SECOND_NS;
use profiler_support::sync::lock;

use super::budget::{Budget, Sacrifice};
use super::catalog::Catalog;
use super::cgroups::Cgroups;
use super::drain::Message;
use super::held::{HeldTicks, Unwound};
use super::interpreted::Codes;
use super::jit::{Draft, Frame, JitProcesses};
use super::journal::moment;
use super::locate::{Locator, Memo};
use super::slice::{Boundary, Cut, CutRequest};
use super::tally::{self, Owner, Place, Tally};
use super::throttling::Throttling;
use super::{OWN_THREADS, Options};
use crate::kernel::{Batch, Event, Tick};
use crate::process::{Change, Processes, Viewpoint};

/// A key's record and its count travel apart. Each is kept for this many drains, for the other to come.
const DRAINS_KEPT: u64 = 3;

/// A tick that began this long before a drain has surely counted in the map that was drained.
const LONGEST_TICK_NS: u64 = SECOND_NS / 2;

const MAX_HELD_BYTES: usize = 32 << 20;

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
    held: HeldTicks,
    options: Options,
    /// Waits for the ticks from before it.
    cut: Option<(Boundary, CutRequest)>,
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
            held: HeldTicks::new(budget.part(16, MAX_HELD_BYTES)),
            jit: JitProcesses::new(tally.clone(), &budget),
            budget,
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
        self.keep_to_budget();
        for message in messages {
            match message {
                Message::Batch(batch) => self.take_batch(batch),
                Message::Counts(counts) => self.take_counts(counts),
                Message::Cut(end, request) => self.cut = Some((end, request)),
            }
        }
        self.take_counts(Vec::new());
        self.cgroups.decide_all();
        self.release_held();
        self.catalog.ask_for_names(std::mem::take(&mut self.unnamed));
        self.jit.finish();
        let loads = self.throttling.cut();
        lock(&self.tally).loads = loads;
    }

    /// Answers a cut that waits from before `time_ns`.
    fn cut_before(&mut self, time_ns: u64) {
        let Some((end, request)) = self.cut.take_if(|(end, _)| end.time_ns < time_ns) else { return };
        self.settle_counts();
        let cut = if request.is_for_snapshot { self.snapshot(end) } else { self.hand_over(end) };
        request.reply.send(cut).ok();
    }

    fn snapshot(&mut self, end: Boundary) -> Cut {
        self.catalog.ask_for_names(std::mem::take(&mut self.unnamed));
        let mut tally = self.jit.copy_waiting();
        let kept = lock(&self.tally);
        (tally.unresolved, tally.out_of_scope) = (kept.unresolved, kept.out_of_scope);
        let kept_counts = kept.stacks.values().copied().collect();
        Cut { end, tally, kept_counts, named: self.catalog.names_done() }
    }

    /// Gives the tally away, and begins the next.
    fn hand_over(&mut self, end: Boundary) -> Cut {
        self.jit.cut();
        self.catalog.ask_for_names(std::mem::take(&mut self.unnamed));
        let (named, loads) = (self.catalog.names_done(), self.throttling.cut());
        let mut next = lock(&self.tally);
        let mut tally = std::mem::take(&mut *next);
        (tally.loads, next.max_profile_bytes) = (loads, tally.max_profile_bytes);
        // The kernel goes on counting under keys whose frames it has sent since its last drain.
        self.stacks.retain(|_, sent| {
            let carry_over = || next.carry_over(&tally, sent.stack, &mut self.unnamed);
            let index = (sent.time_ns + LONGEST_TICK_NS > end.time_ns).then(carry_over).flatten();
            index.map(|index| sent.stack = index).is_some()
        });
        drop(next);
        self.catalog.ask_for_names(std::mem::take(&mut self.unnamed));
        Cut { end, tally, kept_counts: Vec::new(), named }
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
        self.cgroups.follow(batch.until_ns);
        self.release_held();
        self.catalog.ask_for_names(std::mem::take(&mut self.unnamed));
        self.codes.sweep(batch.until_ns, &self.catalog);
        self.cut_before(batch.until_ns);
        if batch.until_ns > self.swept_ns + SECOND_NS {
            self.swept_ns = batch.until_ns;
            self.processes.sweep(batch.until_ns);
            self.jit.sweep(batch.until_ns);
            // The binaries of held ticks stay open for their names.
            for tick in self.held.ticks() {
                self.catalog.note_use(&tick.sites().collect::<Vec<_>>(), tick.header.pid, batch.until_ns);
            }
            self.catalog.sweep(batch.until_ns);
            self.throttling.follow();
            self.keep_to_budget();
        }
    }

    fn keep_to_budget(&mut self) {
        let (is_full, held_bytes) = {
            let tally = lock(&self.tally);
            (tally.is_full(), tally.stack_bytes())
        };
        if is_full {
            self.budget.report(Sacrifice::NewStacks);
        }
        if !self.budget.has_room_for(0) {
            self.budget.report(Sacrifice::Caches);
            self.catalog.shed();
        }
        let most = self.budget.max_profile_bytes(held_bytes, self.options.profile_copies);
        lock(&self.tally).max_profile_bytes = most;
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
        let is_vetted = tick.header.kind != kind::UNVETTED_TICK;
        match self.cgroups.get(tick.header.cgroup).map(|known| known.is_chosen) {
            // Its cgroup's notice is missing only if the ring was full.
            None if !is_vetted => lock(&self.tally).unresolved += 1,
            Some(Some(false)) if !is_vetted => lock(&self.tally).out_of_scope += 1,
            Some(None) if !is_vetted => {
                let unwound = self.unwind(tick);
                self.held.hold(unwound);
            }
            _ => {
                let unwound = self.unwind(tick);
                self.count(unwound);
            }
        }
    }

    fn release_held(&mut self) {
        let verdict = |id| self.cgroups.get(id).map_or(Some(false), |known| known.is_chosen);
        for (is_chosen, held) in self.held.release(verdict) {
            if is_chosen {
                lock(&self.tally).unresolved += held.dropped;
                held.ticks.into_iter().for_each(|tick| self.count(tick));
            } else {
                lock(&self.tally).out_of_scope += held.dropped + held.ticks.len() as u64;
            }
        }
    }

    fn unwind(&mut self, tick: Tick) -> Unwound {
        let Tick { header, kernel, mut user, mut stop, mut interpreted, mut copy } = tick;
        // Unwinding and naming our own work would make more of it.
        if self.options.is_of_own_process && OWN_THREADS.contains(&&*tally::text(&header.thread)) {
            (user, stop, interpreted, copy) = (Vec::new(), Stop::Entry, None, None);
        }
        let cgroup = self.cgroups.get(header.cgroup).map(|known| known.cgroup.clone());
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

        let kernel = self.kernel_symbols.stack(&kernel);
        let woven = interpreted.and_then(|stack| stack.weave(&user, stop));
        let (woven, stop) = woven.inspect(|_| user.clear()).unwrap_or((Vec::new(), stop));
        let mut places = Vec::with_capacity(kernel.len() + user.len() + woven.len());
        places.extend(kernel.into_iter().map(Place::Kernel));
        places.extend(woven.into_iter().filter_map(|woven| match woven {
            Woven::Native(site) => Some(Place::Native(site)),
            Woven::Interpreted(interpreted) => self.codes.place(interpreted),
        }));
        places.extend(user.into_iter().map(Place::Native));
        Unwound { header, owner, stop, places, was_copied: copy.is_some() }
    }

    fn count(&mut self, tick: Unwound) {
        let has_generated_code = tick.sites().any(|site| site.binary().is_none());
        let Unwound { header, owner, stop, places, was_copied } = tick;
        owner.cgroup.iter().for_each(|cgroup| self.throttling.saw(&cgroup.path));
        if has_generated_code {
            let process = self.processes.get(header.pid);
            let view = Viewpoint { tid: header.tid, pid: header.pid, parent: process.parent };
            self.jit.prepare(&header, view, process.jit_dump.as_ref());
        }
        let mut tally = lock(&self.tally);
        tally.copies += u64::from(was_copied);
        let frames = places.into_iter().map(|place| match place {
            Place::Native(site) if site.binary().is_none() => Some(Frame::Generated(site.0)),
            place => tally.place(place, &mut self.unnamed).map(Frame::Placed),
        });
        match frames.collect::<Option<Vec<_>>>() {
            Some(frames) if has_generated_code => {
                self.jit.add_tick(&header, Draft { owner, stop, frames: frames.into() }, &mut tally)
            }
            frames => {
                // None of them is generated.
                let places = frames
                    .map(|frames| frames.iter().map(|frame| frame.place().unwrap_or_default()).collect());
                let stack = tally.add_tick(owner, stop, places, moment(&header));
                // The kernel counts on only under the key of a stack that it has vetted and finished itself.
                if !was_copied && header.kind != kind::UNVETTED_TICK {
                    self.stacks
                        .insert(header.key, Sent { stack, drain: self.drains, time_ns: header.time_ns });
                }
            }
        }
    }
}
