//! CPython's frames.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use profiler_common::hash::mix;
use profiler_common::runtime::python::{ID, Interpreter, Layout, PARTS, Part, Reader, ThreadSearch, Walk};
use profiler_common::runtime::{CodeId, RecentCodes, RuntimeFrame, Thread};
use profiler_common::unwind::RuntimeId;

use crate::bpf::announce::Announcement;
use crate::bpf::announced::is_announced;
use crate::bpf::helpers::{Repeat, Shared, UserMemory, repeat, verified_once};
use crate::bpf::maps::{Scratch, setting};
use crate::bpf::runtime::{self, Runtime, running_thread};
use crate::bpf::walk::{Unwinder, max_runtime_frames, push_runtime_frame};

const THREAD_SLOTS: usize = 1 << 12;

runtime::programs!(Python, on_python, on_python_wait);

/// The state that a thread had at its last sample. It is checked before each use.
#[btf_map]
static PYTHON_THREADS: Array<u64, THREAD_SLOTS> = Array::new();

#[repr(C)]
struct Python {
    layout: Layout,
    bias: u64,
    /// The address of `_PyRuntime`.
    runtime: u64,
    image: u64,
    running: Thread,
    search: ThreadSearch,
    has_failed: u64,
    recent: RecentCodes,
    reader: Reader,
    walk: Walk,
    announcement: Announcement,
}

impl Unwinder for Python {
    const ID: RuntimeId = ID;
}

impl Runtime for Python {
    #[inline(always)]
    fn list_frames(scratch: &mut Scratch) -> Option<()> {
        // SAFETY: it holds only integers, and this is the program's one call.
        let python = unsafe { runtime::working_memory::<Self>(scratch) }?;
        let (instance, header) = (runtime::instance::<Interpreter>(scratch, ID)?, &scratch.record.header);
        (python.layout, python.bias) = (instance.settings.layout, instance.load_bias);
        (python.image, python.running) = (header.image.0, running_thread());
        python.announcement.begin(instance.binary, header.pid);
        python.has_failed = 0;
        python.runtime = python.bias.wrapping_add(instance.settings.runtime);
        python.recent.clear();
        python.reader.reset();
        if find_python_thread(python) == 0 {
            return None;
        }
        repeat(max_runtime_frames() as u32, &mut Frames { python, scratch });
        if !python.walk.is_over() {
            scratch.record.header.cut_runtimes |= ID.bit();
        }
        if python.has_failed != 0 || !python.walk.is_consistent(&python.layout) {
            // It may be the remains of a thread that had this one's stack.
            python.cached_thread()?.set(0);
            return None;
        }
        Some(())
    }
}

verified_once! {
    /// Begins the walk. 0 if the current thread runs no Python.
    fn find_python_thread(python: &mut Python) -> u32 {
        let Some(cached) = python.cached_thread() else { return 0 };
        if python.begin_at(cached.get()) {
            return 1;
        }
        python.search = ThreadSearch::new(&UserMemory, &python.layout, python.runtime);
        // Threads further down the list, which has the newest first, keep native stacks.
        repeat(setting!(max_frames) as u32, python);
        cached.set(python.search.state);
        python.begin_at(python.search.state).into()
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
    fn begin_at(&mut self, state: u64) -> bool {
        self.walk.begin(&UserMemory, &self.layout, state, &self.running)
    }
}

impl Repeat for Python {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        self.search.advance(&UserMemory, &self.layout) && !self.begin_at(self.search.state)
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
        let code = match python.recent.get(step.code) {
            _ if step.code == 0 => 0,
            Some(code) => code.0,
            None => identify_python_code(python, step.code),
        };
        let frame =
            RuntimeFrame { code: CodeId::new(ID, code), position: step.position, anchor: step.anchor };
        python.has_failed |= u64::from(code == 0 && step.code != 0);
        python.has_failed == 0 && push_runtime_frame(scratch, frame).is_some() && !python.walk.is_over()
    }
}

verified_once! {
    /// The code object's hash, which user space then knows. 0 if it is no code, or if the ring is full.
    fn identify_python_code(python: &mut Python, address: u64) -> u64 {
        let Some(code) = python.reader.identify(&UserMemory, &python.layout, python.runtime, address) else {
            return 0;
        };
        if !is_announced(code) && announce_python_code(python, code.0) == 0 {
            return 0;
        }
        python.recent.insert(address, code);
        code.0
    }
}

verified_once! {
    /// Sends the code object that was read last. 0 if it is none, or if the ring is full.
    fn announce_python_code(python: &mut Python, code: u64) -> u32 {
        if !python.reader.is_code(&UserMemory, &python.layout) {
            return 0;
        }
        for part in PARTS {
            describe_python_part(python, part as u32);
        }
        // Before 3.11, qualified names are read through the process.
        python.announcement.send(CodeId(code), python.layout.minor < 11).into()
    }
}

verified_once! {
    fn describe_python_part(python: &mut Python, part: u32) -> u32 {
        let part = match part {
            0 => Part::Name,
            1 => Part::File,
            _ => Part::Lines,
        };
        let Python { reader, layout, announcement, bias, .. } = python;
        reader.describe_part(&UserMemory, layout, *bias, part, &mut announcement.description.facts);
        0
    }
}
