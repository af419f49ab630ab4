//! The processes that run generated code, and the ticks that wait for its names.

use std::sync::{Arc, Mutex, Once};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use profiler_code::binary::broker;
use profiler_code::symbols::{JitName, JitOwner, JitSymbols};
use profiler_common::address::Address;
use profiler_common::record::Header;
use profiler_common::unwind::Stop;
use profiler_support::clock::{self, SECOND_NS};
use profiler_support::sync::lock;

use super::budget::Budget;
use super::journal::{Moment, moment};
use super::tally::{self, Owner, Place, Tally};
use crate::process::{Mapping, Viewpoint, procfs};

/// Past this, a new process's generated code gets no names.
const MAX_PROCESSES: usize = 1024;
/// Past this, waiting ticks are counted with the names that there are.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// Of all processes' names together, unless the memory limit allows less.
const MAX_NAME_BYTES: usize = 1 << 30;
/// Files that took longer than this to read are left alone for ten times as long, since all ticks wait meanwhile.
const SLOW_NS: u64 = SECOND_NS / 10;

/// A stack with generated code in it.
#[derive(PartialEq, Eq, Hash)]
pub struct Draft {
    pub owner: Owner,
    pub stop: Stop,
    pub frames: Box<[Frame]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Frame {
    /// An index among the tally's places.
    Placed(u32),
    /// An address.
    Generated(u64),
}

pub struct JitProcesses {
    /// By image.
    processes: HashMap<u64, JitProcess>,
    tally: Arc<Mutex<Tally>>,
    waiting_bytes: usize,
    max_waiting_bytes: usize,
    /// The memory that is left for names.
    room: usize,
}

struct JitProcess {
    pid: u32,
    /// `None` if it ended before it could be looked at, or while its root does not answer.
    symbols: Option<JitSymbols>,
    hint: Option<&'static str>,
    /// A tick after this has the files read again.
    refreshed_ns: u64,
    gone_ns: Option<u64>,
    drafts: IndexSet<Draft, RandomState>,
    /// Each with its draft.
    waiting: Vec<(usize, Moment)>,
    waiting_bytes: usize,
}

impl JitProcesses {
    pub fn new(tally: Arc<Mutex<Tally>>, budget: &Budget) -> Self {
        Self {
            processes: HashMap::default(),
            tally,
            waiting_bytes: 0,
            max_waiting_bytes: budget.part(16, MAX_WAITING_BYTES),
            room: budget.part(4, MAX_NAME_BYTES),
        }
    }

    /// Reads the process's files. Must come before [`Self::add_tick`] for each tick.
    pub fn prepare(&mut self, header: &Header, view: Viewpoint, dump: Option<&Mapping>) {
        if self.processes.len() >= MAX_PROCESSES && !self.processes.contains_key(&header.image) {
            return;
        }
        let process = self.processes.entry(header.image).or_insert_with(|| JitProcess {
            pid: header.pid,
            symbols: None,
            hint: hint(&tally::text(&header.exe)),
            refreshed_ns: 0,
            gone_ns: None,
            drafts: IndexSet::default(),
            waiting: Vec::new(),
            waiting_bytes: 0,
        });
        if process.refreshed_ns >= header.time_ns {
            return;
        }
        let began_ns = clock::monotonic_ns();
        if process.symbols.is_none() {
            process.symbols = owner(view).map(JitSymbols::new);
        }
        if let Some(symbols) = &mut process.symbols {
            if let Some(opened) = dump.filter(|_| !symbols.has_dump()).and_then(|dump| view.open(dump)) {
                symbols.use_dump(opened.file);
            }
            refresh(symbols, false, &mut self.room);
        }
        let taken_ns = clock::monotonic_ns() - began_ns;
        process.refreshed_ns =
            began_ns + if taken_ns > SLOW_NS { 10 * taken_ns.min(SECOND_NS / 2) } else { 0 };
    }

    /// Counts the tick now if all of its names are settled, and else once they are.
    pub fn add_tick(&mut self, header: &Header, draft: Draft, tally: &mut Tally) {
        let moment = moment(header);
        let Some(process) = self.processes.get_mut(&header.image) else {
            return draft.count(None, moment, tally);
        };
        if process.symbols.as_ref().is_none_or(|symbols| draft.is_settled(symbols, moment.time_ns)) {
            return draft.count(process.symbols.as_ref(), moment, tally);
        }
        let draft_bytes = size_of::<Draft>() + size_of_val(&*draft.frames);
        let (index, is_new) = process.drafts.insert_full(draft);
        process.waiting.push((index, moment));
        let bytes = size_of_val(&process.waiting[0]) + if is_new { draft_bytes } else { 0 };
        process.waiting_bytes += bytes;
        self.waiting_bytes += bytes;
        if self.waiting_bytes > self.max_waiting_bytes
            && let Some(largest) = self.processes.values_mut().max_by_key(|process| process.waiting_bytes)
        {
            self.waiting_bytes -= largest.count_waiting(tally);
        }
    }

    /// The PID has a new program, which may write files of the same names.
    pub fn replace(&mut self, pid: u32) {
        self.settle(|process| process.pid == pid, false);
    }

    /// Settles the processes that had ended by `handled_to_ns`. Some write their names only then.
    pub fn sweep(&mut self, handled_to_ns: u64) {
        for process in self.processes.values_mut().filter(|process| !procfs::exists(process.pid)) {
            process.gone_ns.get_or_insert_with(clock::monotonic_ns);
        }
        self.settle(|process| process.gone_ns.is_some_and(|gone_ns| gone_ns < handled_to_ns), true);
    }

    /// A slice cannot wait for names that may come only when a process ends.
    pub fn cut(&mut self) {
        for process in self.processes.values_mut().filter(|process| !process.waiting.is_empty()) {
            self.waiting_bytes -= process.settle(&self.tally, true, &mut self.room);
        }
    }

    /// The waiting ticks in a tally of their own, with the names that there are. They go on waiting.
    pub fn copy_waiting(&self) -> Tally {
        let (tally, mut copy) = (lock(&self.tally), Tally::default());
        for process in self.processes.values() {
            let mut moved = |frame: &Frame| match frame
                .place()
                .and_then(|place| tally.places.get_index(place as usize))
            {
                Some(place) => Frame::Placed(tally::index_in(&mut copy.places, place.clone())),
                None => *frame,
            };
            let drafts = process.drafts.iter().map(|draft| Draft {
                owner: draft.owner.clone(),
                stop: draft.stop,
                frames: draft.frames.iter().map(&mut moved).collect(),
            });
            let drafts: Vec<_> = drafts.collect();
            for &(draft, moment) in &process.waiting {
                drafts[draft].count(process.symbols.as_ref(), moment, &mut copy);
            }
        }
        copy
    }

    pub fn finish(&mut self) {
        self.settle(|_| true, true);
    }

    fn settle(&mut self, is_over: impl Fn(&JitProcess) -> bool, read_again: bool) {
        for (_, mut process) in self.processes.extract_if(|_, process| is_over(process)) {
            self.waiting_bytes -= process.settle(&self.tally, read_again, &mut self.room);
            self.room += process.symbols.map_or(0, |symbols| symbols.bytes());
        }
    }
}

impl JitProcess {
    /// Counts the waiting ticks, and returns the bytes that this frees.
    fn settle(&mut self, tally: &Mutex<Tally>, read_again: bool, room: &mut usize) -> usize {
        if let Some(symbols) = self.symbols.as_mut().filter(|_| read_again) {
            refresh(symbols, !procfs::exists(self.pid), room);
        }
        let mut tally = lock(tally);
        let lacks_source = self.symbols.as_ref().is_some_and(|symbols| !symbols.has_source());
        tally.hints.extend(self.hint.filter(|_| lacks_source));
        self.count_waiting(&mut tally)
    }

    /// Returns the bytes that this frees.
    fn count_waiting(&mut self, tally: &mut Tally) -> usize {
        let drafts = std::mem::take(&mut self.drafts);
        for (draft, moment) in std::mem::take(&mut self.waiting) {
            drafts[draft].count(self.symbols.as_ref(), moment, tally);
        }
        std::mem::take(&mut self.waiting_bytes)
    }
}

impl Frame {
    pub fn place(&self) -> Option<u32> {
        if let Self::Placed(index) = self { Some(*index) } else { None }
    }
}

impl Draft {
    fn is_settled(&self, symbols: &JitSymbols, time_ns: u64) -> bool {
        let is_listed = |frame: &Frame| match *frame {
            Frame::Placed(_) => true,
            Frame::Generated(address) => symbols.name(Address(address), time_ns) != JitName::Unlisted,
        };
        symbols.was_read_after(time_ns) && symbols.is_current(time_ns) && self.frames.iter().all(is_listed)
    }

    fn count(&self, symbols: Option<&JitSymbols>, moment: Moment, tally: &mut Tally) {
        let symbols = symbols.filter(|symbols| symbols.was_read_after(moment.time_ns));
        let name = |address| match symbols?.name(Address(address), moment.time_ns) {
            JitName::Known(name) => Some(name.into()),
            JitName::InDoubt | JitName::Unlisted => None,
        };
        let places = self.frames.iter().map(|frame| match *frame {
            Frame::Placed(index) => Some(index),
            Frame::Generated(address) => tally.place(Place::Jit(name(address)), &mut Vec::new()),
        });
        let places = places.collect();
        tally.add_tick(self.owner.clone(), self.stop, places, moment);
    }
}

fn refresh(symbols: &mut JitSymbols, is_last: bool, room: &mut usize) {
    let max_bytes = *room + symbols.bytes();
    symbols.limit_memory(max_bytes);
    symbols.refresh(is_last);
    *room = max_bytes.saturating_sub(symbols.bytes());
    if symbols.has_given_up() {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| log::warn!("a perf map or jitdump is too large, so its code gets no names"));
    }
}

fn owner(view: Viewpoint) -> Option<JitOwner> {
    Some(JitOwner {
        pid: *procfs::status_numbers(view.pid, "NStgid")?.last()?,
        user_ids: procfs::status_numbers(view.pid, "Uid")?,
        started_ns: procfs::started_ns(view.pid)?,
        tmp: match view.root()?.below("/tmp") {
            Err(error) if broker::is_timeout(&error) => return None,
            tmp => tmp.ok(),
        },
    })
}

/// How to make a runtime announce its code.
fn hint(exe: &str) -> Option<&'static str> {
    Some(match exe {
        "node" | "nodejs" => "start node with --perf-basic-prof --interpreted-frames-native-stack",
        "deno" => "start deno with --v8-flags=--perf-basic-prof",
        "chrome" | "chromium" | "electron" => {
            "start the browser with --js-flags=--perf-basic-prof --no-sandbox"
        }
        "java" => {
            "start java with -XX:+PreserveFramePointer, then run `jcmd PID Compiler.perfmap` before the recording \
             ends, or add -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
        }
        "dotnet" => "start dotnet with DOTNET_PerfMapEnabled=1",
        "beam.smp" => "start erl with +JPperf true",
        _ => return None,
    })
}
