//! CPython's frames.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::generated as raw;
use aya_ebpf::macros::{btf_map, perf_event};
use aya_ebpf::programs::PerfEventContext;
use profiler_common::hash::mix;
use profiler_common::record::kind;
use profiler_common::runtime::python::{
    CodeObject, ID, Interpreter, Layout, PARTS, Part, Reader, Thread, ThreadSearch, Walk,
};
use profiler_common::runtime::{CodeHeader, CodeId, MAX_RUNTIME_FRAMES, Memory, RuntimeFrame, anchor};
use profiler_common::unwind::RuntimeId;

use crate::bpf::helpers::{Repeat, Shared, UserMemory, bounded, current_task, repeat, verified_once};
use crate::bpf::maps::{Scratch, announced, ring, setting};
use crate::bpf::runtime::{self, Runtime};
use crate::bpf::send;
use crate::bpf::task::Task;
use crate::bpf::walk::{Unwinder, push_runtime_frame};

const THREAD_SLOTS: usize = 1 << 12;
const MAX_TEXT_BYTES: usize = Part::Name.max_bytes() + Part::File.max_bytes() + Part::Lines.max_bytes();

#[perf_event]
pub fn on_python(context: PerfEventContext) -> u32 {
    runtime::run::<Python>(&context);
    0
}

/// The state that a thread had at its last sample. It is checked before each use.
#[btf_map]
static PYTHON_THREADS: Array<u64, THREAD_SLOTS> = Array::new();

#[repr(C)]
struct Python {
    layout: Layout,
    bias: u64,
    image: u64,
    running: Thread,
    search: ThreadSearch,
    walk: Walk,
    has_failed: u64,
    /// The last code object and its hash, which saves work in a recursion.
    last: [u64; 2],
    reader: Reader,
    record: CodeRecord,
}

#[repr(C)]
struct CodeRecord {
    header: CodeHeader,
    object: CodeObject,
    texts: [u8; MAX_TEXT_BYTES],
}

impl Unwinder for Python {
    const ID: RuntimeId = ID;
}

impl Runtime for Python {
    #[inline(always)]
    fn list_frames(scratch: &mut Scratch) -> Option<()> {
        // SAFETY: it holds only integers, and this is the program's one call.
        let python = unsafe { runtime::working_memory::<Self>() }?;
        let (instance, header) = (runtime::instance::<Interpreter>(scratch, ID)?, &scratch.record.header);
        (python.layout, python.bias) = (instance.settings.layout, instance.load_bias);
        (python.image, python.running) = (header.image.0, running_thread());
        (python.record.header.binary, python.record.header.pid) = (instance.binary, header.pid);
        (python.has_failed, python.last) = (0, [0; 2]);
        if find_python_thread(python, python.bias.wrapping_add(instance.settings.runtime)) == 0 {
            return None;
        }
        // Each takes several times as long as a native one.
        let max_frames = (setting!(max_frames) / 2).min(MAX_RUNTIME_FRAMES as u64);
        repeat(max_frames as u32, &mut Frames { python, scratch });
        if !python.walk.is_over() {
            scratch.record.header.cut_runtimes |= ID.bit();
        }
        let is_sound = !python.walk.is_over() || python.walk.is_consistent(&python.layout);
        if python.has_failed != 0 || !is_sound {
            // It may be the remains of a thread that had this one's stack.
            python.cached_thread()?.set(0);
            return None;
        }
        Some(())
    }
}

#[inline(always)]
fn running_thread() -> Thread {
    let task = Task(current_task());
    // On arm64 a program sets the pointer itself after `exec`, and the kernel sees it only at the next switch.
    let may_be_stale = cfg!(feature = "arm64") && task == task.leader();
    Thread {
        pointer: task.thread_pointer(),
        fallback_id: if may_be_stale { task.own_pid().into() } else { 0 },
    }
}

verified_once! {
    /// Begins the walk. 0 if the current thread runs no Python.
    fn find_python_thread(python: &mut Python, runtime: u64) -> u32 {
        let Some(cached) = python.cached_thread() else { return 0 };
        if python.begin_at(cached.get()) {
            return 1;
        }
        python.search = ThreadSearch::new(&UserMemory, &python.layout, runtime);
        // Threads further down the list, which has the newest first, keep native stacks.
        repeat(setting!(max_frames) as u32, python);
        cached.set(python.search.thread);
        python.begin_at(python.search.thread).into()
    }
}

impl Python {
    #[inline(always)]
    fn cached_thread(&self) -> Option<Shared> {
        let slot = mix(self.image, self.running.pointer) % THREAD_SLOTS as u64;
        // SAFETY: a map value.
        PYTHON_THREADS.get_ptr_mut(slot as u32).map(|word| unsafe { Shared::new(word) })
    }

    #[inline(always)]
    fn begin_at(&mut self, thread: u64) -> bool {
        self.walk.begin(&UserMemory, &self.layout, thread, &self.running)
    }
}

impl Repeat for Python {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        self.search.advance(&UserMemory, &self.layout) && !self.begin_at(self.search.thread)
    }
}

struct Frames<'a> {
    python: &'a mut Python,
    scratch: &'a mut Scratch,
}

impl Repeat for Frames<'_> {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        let Self { python, scratch } = self;
        let Some(step) = python.walk.step(&UserMemory, &python.layout) else {
            python.has_failed = 1;
            return false;
        };
        let code = if step.code == 0 { 0 } else { identify_python_code(python, step.code) };
        let frame = RuntimeFrame {
            code: CodeId::new(ID, code),
            position: step.position,
            anchor: anchor(step.anchor),
        };
        python.has_failed |= u64::from(code == 0 && step.code != 0);
        python.has_failed == 0 && push_runtime_frame(scratch, frame).is_some() && !python.walk.is_over()
    }
}

verified_once! {
    /// The code object's hash, which user space then knows. 0 if it is no code, or if the ring is full.
    fn identify_python_code(python: &mut Python, address: u64) -> u64 {
        if python.last[0] == address {
            return python.last[1];
        }
        if !python.reader.read_code(&UserMemory, &python.layout, address) {
            return 0;
        }
        let mut code = mix(python.image, python.reader.first_line(&python.layout).into());
        for part in PARTS {
            code = hash_python_part(python, part as u32, code);
        }
        let code = CodeId::new(ID, code | 1).0;
        let Some(announced) = announced(CodeId(code)) else { return 0 };
        if announced.get() != code {
            if announce_python_code(python, code) == 0 {
                return 0;
            }
            announced.set(code);
        }
        python.last = [address, code];
        code
    }
}

#[inline(always)]
fn part_number(number: u32) -> Part {
    match number {
        0 => Part::Name,
        1 => Part::File,
        _ => Part::Lines,
    }
}

verified_once! {
    fn hash_python_part(python: &mut Python, part: u32, hash: u64) -> u64 {
        python.reader.hash_part(&UserMemory, &python.layout, part_number(part), hash)
    }
}

verified_once! {
    /// Sends the code object that was read last. 0 if it is none, or if the ring is full.
    fn announce_python_code(python: &mut Python, code: u64) -> u32 {
        if !python.reader.is_code(&UserMemory, &python.layout) {
            return 0;
        }
        (python.record.header.kind, python.record.header.code) = (kind::RUNTIME_CODE, CodeId(code));
        python.record.object.first_line = python.reader.first_line(&python.layout);
        let mut used = 0;
        for part in PARTS {
            used = add_python_part(python, part as u32, used);
        }
        // 3.10's qualified names are read through the process, which may not last.
        let wake = if python.layout.minor == 10 { BPF_RB_FORCE_WAKEUP.into() } else { send::wake_flag() };
        let bytes = (size_of::<CodeHeader>() + size_of::<CodeObject>() + bounded(used, MAX_TEXT_BYTES)) as u64;
        // SAFETY: `bytes` is at most the record's size.
        unsafe { raw::bpf_ringbuf_output(ring(), (&raw mut python.record).cast(), bytes, wake) == 0 }.into()
    }
}

verified_once! {
    /// Returns how much of the record's text is then used.
    fn add_python_part(python: &mut Python, part: u32, used: u64) -> u64 {
        let (part, Python { reader, layout, record, bias, .. }) = (part_number(part), python);
        let object = reader.object(layout, part);
        let mut contents = reader.contents(&UserMemory, layout, part, object);
        let start = bounded(used, MAX_TEXT_BYTES - Part::Lines.max_bytes());
        let bytes = bounded((contents.bytes as usize).min(part.max_bytes()) as u64, Part::Lines.max_bytes());
        contents.bytes = bytes as u32;
        if !UserMemory.read(contents.address, &mut record.texts[start..][..bytes]) {
            contents = Default::default();
        }
        record.object.objects[part as usize] = object.wrapping_sub(*bias);
        record.object.contents[part as usize] = contents;
        used + u64::from(contents.bytes)
    }
}
