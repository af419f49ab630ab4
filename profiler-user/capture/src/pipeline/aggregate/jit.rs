//! The processes that run generated code, and the samples that wait for its names.

use std::collections::BTreeSet;
use std::sync::{Arc, Once};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use profiler_code::symbols::{JitName, JitSymbols};
use profiler_common::address::Address;
use profiler_common::record::ImageKey;
use profiler_common::unwind::Site;
use profiler_profiles::CodeKind;
use profiler_profiles::timeline::Tick;
use profiler_support::clock::{self, SECOND_NS};

use crate::pipeline::budget::Budget;
use crate::pipeline::source::Host;
use crate::pipeline::stack::{Frame, Stack, UnwoundSample};
use crate::process::{Mapping, ProcessView};

/// Past this, a new process's generated code gets no names.
const MAX_PROCESSES: usize = 1024;
/// Past this, waiting samples are counted with the names that there are.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// All processes' names together take at most this, unless the memory limit allows less.
const MAX_NAME_BYTES: usize = 1 << 30;
/// Files that took longer than this to read are left alone for ten times as long, since all samples wait meanwhile.
const SLOW_NS: u64 = SECOND_NS / 10;

/// Takes a sample whose generated code has all the names that it will get.
type Emit<'a> = &'a mut dyn FnMut(&Stack, Tick);

pub struct JitProcesses {
    processes: HashMap<ImageKey, JitProcess>,
    /// The native frames of waiting stacks, whose names must be asked for while their files are open.
    pub new_sites: Vec<Site>,
    /// What to do about runtimes whose code had no names.
    pub hints: BTreeSet<&'static str>,
    waiting_bytes: usize,
    max_waiting_bytes: usize,
    /// The memory that is left for names.
    room: usize,
}

#[derive(Default)]
struct JitProcess {
    pid: u32,
    /// `None` if it ended unseen in a namespace of its own, or while its root does not answer.
    symbols: Option<JitSymbols>,
    hint: Option<&'static str>,
    /// A sample after this has the files read again.
    refreshed_ns: Option<u64>,
    ended_ns: Option<u64>,
    stacks: IndexSet<Stack, RandomState>,
    /// Each has the index of its stack.
    waiting: Vec<Tick>,
    waiting_bytes: usize,
}

impl JitProcesses {
    pub fn new(budget: &Budget) -> Self {
        Self {
            processes: HashMap::default(),
            new_sites: Vec::new(),
            hints: BTreeSet::new(),
            waiting_bytes: 0,
            max_waiting_bytes: budget.part(16, MAX_WAITING_BYTES),
            room: budget.part(4, MAX_NAME_BYTES),
        }
    }

    /// Emits the sample now if all of its names are settled, and else once they are. A runtime that
    /// `is_starting` will soon name its code itself, so it gets no hint.
    pub fn add(
        &mut self,
        host: &mut dyn Host,
        sample: UnwoundSample,
        dump: Option<&Mapping>,
        is_starting: bool,
        emit: Emit,
    ) {
        let UnwoundSample { stack, tick, view, .. } = sample;
        let is_new = !self.processes.contains_key(&view.image);
        // No sample of a file waits here, and its perf maps can be read again.
        if is_new
            && !host.is_live()
            && (self.processes.len() >= MAX_PROCESSES || self.room < MAX_NAME_BYTES * 3 / 4)
        {
            self.remove(|_| true, emit);
        }
        if is_new && self.processes.len() >= MAX_PROCESSES {
            return emit(&named(&stack, |_| None), tick);
        }
        let process = self
            .processes
            .entry(view.image)
            .or_insert_with(|| JitProcess { pid: view.pid, ..JitProcess::default() });
        if !is_starting {
            process.hint = process.hint.or_else(|| stack.task.exe.as_deref().and_then(hint));
        }
        if process.refreshed_ns.is_none_or(|refreshed_ns| refreshed_ns < tick.time_ns) {
            process.read_files(host, view, dump, &mut self.room);
        }
        if !host.is_live() {
            return emit(&named(&stack, |address| process.only_name(address)), tick);
        }
        if process.is_settled(&stack, tick.time_ns) {
            return process.emit(&stack, tick, emit);
        }
        let (index, is_new) = process.stacks.insert_full(stack);
        process.waiting.push(Tick { stack: index as u32, ..tick });
        let mut bytes = size_of::<Tick>();
        if is_new {
            bytes += process.stacks[index].bytes();
            self.new_sites.extend(process.stacks[index].sites());
        }
        process.waiting_bytes += bytes;
        self.waiting_bytes += bytes;
        if self.waiting_bytes > self.max_waiting_bytes
            && let Some(largest) = self.processes.values_mut().max_by_key(|process| process.waiting_bytes)
        {
            self.waiting_bytes -= largest.emit_waiting(emit);
        }
    }

    /// The PID has ended or has a new program, which may write files of the same names. So this is their last reading.
    pub fn end_process(&mut self, pid: u32, time_ns: u64, emit: Emit) {
        for process in self.processes.values_mut().filter(|it| it.pid == pid && !it.waiting.is_empty()) {
            // What was not read in time gets no names, and this reading may find only the next program's file.
            if let Some(symbols) = &mut process.symbols
                && symbols.was_read_after(process.waiting.iter().map(|tick| tick.time_ns).max().unwrap_or(0))
            {
                symbols.note_replaced(time_ns);
                refresh(symbols, true, &mut self.room);
            }
        }
        self.remove(|process| process.pid == pid, emit);
    }

    /// Settles the processes that had ended by `handled_to_ns`. Some write their names only then.
    pub fn sweep(&mut self, host: &dyn Host, handled_to_ns: u64, emit: Emit) {
        let is_over =
            |process: &JitProcess| process.ended_ns.is_some_and(|ended_ns| ended_ns < handled_to_ns);
        for process in self.processes.values_mut().filter(|process| host.has_ended(process.pid)) {
            process.ended_ns.get_or_insert_with(clock::monotonic_ns);
            if is_over(process) {
                process.read_again(host, &mut self.room);
            }
        }
        self.remove(is_over, emit);
    }

    /// Emits every waiting sample, with the names that there are by now.
    pub fn flush(&mut self, host: &dyn Host, emit: Emit) {
        for process in self.processes.values_mut().filter(|process| !process.waiting.is_empty()) {
            process.read_again(host, &mut self.room);
            self.hints.extend(process.needed_hint());
            self.waiting_bytes -= process.emit_waiting(emit);
        }
    }

    /// Like [`Self::flush`], but it reads no file, and the samples go on waiting.
    pub fn copy_waiting(&self, emit: Emit) {
        self.processes.values().for_each(|process| process.copy_waiting(emit));
    }

    fn remove(&mut self, is_over: impl Fn(&JitProcess) -> bool, emit: Emit) {
        for (_, mut process) in self.processes.extract_if(|_, process| is_over(process)) {
            self.hints.extend(process.needed_hint());
            self.waiting_bytes -= process.emit_waiting(emit);
            self.room += process.symbols.map_or(0, |symbols| symbols.bytes());
        }
    }
}

impl JitProcess {
    fn read_files(
        &mut self,
        host: &mut dyn Host,
        view: ProcessView,
        dump: Option<&Mapping>,
        room: &mut usize,
    ) {
        let began_ns = clock::monotonic_ns();
        if self.symbols.is_none() {
            self.symbols = host.jit_owner(view).map(JitSymbols::new);
        }
        if let Some(symbols) = &mut self.symbols {
            if !symbols.has_dump()
                && let Some(file) = dump.and_then(|dump| host.open_jit_dump(view, dump))
            {
                symbols.use_dump(file);
            }
            refresh(symbols, !host.is_live(), room);
        }
        let taken_ns = clock::monotonic_ns() - began_ns;
        let pause_ns = if taken_ns > SLOW_NS { 10 * taken_ns.min(SECOND_NS / 2) } else { 0 };
        self.refreshed_ns = Some(if host.is_live() { began_ns + pause_ns } else { u64::MAX });
    }

    fn read_again(&mut self, host: &dyn Host, room: &mut usize) {
        if let Some(symbols) = &mut self.symbols {
            refresh(symbols, host.has_ended(self.pid), room);
        }
    }

    fn needed_hint(&self) -> Option<&'static str> {
        self.hint.filter(|_| self.symbols.as_ref().is_some_and(|symbols| !symbols.has_source()))
    }

    /// Whether waiting would bring no other names.
    fn is_settled(&self, stack: &Stack, time_ns: u64) -> bool {
        let Some(symbols) = &self.symbols else { return true };
        let is_unlisted = |frame: &Frame| matches!(*frame, Frame::Generated(at) if symbols.name(at, time_ns) == JitName::Unlisted);
        symbols.was_read_after(time_ns)
            && symbols.is_current(time_ns)
            && !stack.frames.iter().any(is_unlisted)
    }

    fn name(&self, address: Address, time_ns: u64) -> Option<&str> {
        match self.symbols.as_ref()?.name(address, time_ns) {
            JitName::Known(name) => Some(name),
            JitName::InDoubt | JitName::Unlisted => None,
        }
    }

    /// For a sample whose time cannot be compared with a file's. An address that has had two names gets none.
    fn only_name(&self, address: Address) -> Option<&str> {
        self.name(address, 0).filter(|&first| self.name(address, u64::MAX) == Some(first))
    }

    fn emit(&self, stack: &Stack, tick: Tick, emit: Emit) {
        let is_current = self.symbols.as_ref().is_some_and(|symbols| symbols.was_read_after(tick.time_ns));
        emit(&named(stack, |address| self.name(address, tick.time_ns).filter(|_| is_current)), tick);
    }

    fn copy_waiting(&self, emit: Emit) {
        self.waiting.iter().for_each(|&tick| self.emit(&self.stacks[tick.stack as usize], tick, emit));
    }

    /// Returns the bytes that this frees.
    fn emit_waiting(&mut self, emit: Emit) -> usize {
        self.copy_waiting(emit);
        (self.stacks, self.waiting) = Default::default();
        std::mem::take(&mut self.waiting_bytes)
    }
}

fn named<'a>(stack: &Stack, name: impl Fn(Address) -> Option<&'a str>) -> Stack {
    let (mut stack, mapping) = (stack.clone(), Arc::<str>::from(Frame::JIT_MAPPING));
    for frame in &mut stack.frames {
        if let Frame::Generated(address) = *frame {
            *frame = Frame::named(name(address).map(Arc::from), mapping.clone(), Some(CodeKind::Jit), 0);
        }
    }
    stack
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
