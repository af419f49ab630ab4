//! PHP's frames.

use profiler_common::runtime::php::{Engine, ID, Jit, NAMES, Reader, Step, Walk};
use profiler_common::runtime::{CodeId, RecentCodes, RuntimeFrame, Unwound};
use profiler_common::unwind::{Cursor, Machine, RuntimeId, Site};

use crate::bpf::announce::Announcement;
use crate::bpf::announced::is_announced;
use crate::bpf::helpers::{Repeat, UserMemory, repeat, verified_once};
use crate::bpf::maps::Scratch;
use crate::bpf::runtime::{self, Runtime, running_thread};
use crate::bpf::walk::{Unwinder, max_runtime_frames, push_runtime_frame};

/// Where the hybrid VM and the tail-call VM keep the current opline, by DWARF number.
const OPLINE_REGISTERS: [u8; 2] = if cfg!(feature = "arm64") { [28, 21] } else { [15, 13] };

runtime::programs!(Php, on_php, on_php_wait);

#[repr(C)]
struct Php {
    engine: Engine,
    has_failed: u64,
    step: Step,
    recent: RecentCodes,
    reader: Reader,
    walk: Walk,
    announcement: Announcement,
}

impl Unwinder for Php {
    const ID: RuntimeId = ID;
    const UNWINDS: bool = true;

    #[inline(always)]
    fn unwind_frame(scratch: &mut Scratch, site: Site, cursor: &Cursor) -> Option<Unwound> {
        site.address()?;
        runtime::process_settings::<Jit>(scratch).unwind(&UserMemory, cursor)
    }
}

impl Runtime for Php {
    #[inline(always)]
    fn list_frames(scratch: &mut Scratch) -> Option<()> {
        // SAFETY: it holds only integers, and this is the program's one call.
        let php = unsafe { runtime::working_memory::<Self>(scratch) }?;
        let (instance, header) = (runtime::instance::<Engine>(scratch, ID)?, &scratch.record.header);
        (php.engine, php.has_failed) = (*instance.settings, 0);
        php.announcement.begin(instance.binary, header.pid);
        php.recent.clear();
        php.reader.reset(header.image.0);
        let globals = find_php_globals(php, instance.load_bias);
        let (layout, registers) = (&php.engine.layout, &scratch.unwind.registers);
        let is_php_thread = scratch.runtimes.found & ID.bit() != 0
            || Walk::is_on_stack(&UserMemory, layout, globals, registers.sampled_frame().sp);
        let oplines = [registers.register(OPLINE_REGISTERS[0]), registers.register(OPLINE_REGISTERS[1])];
        if !is_php_thread || !php.walk.begin(&UserMemory, layout, globals, oplines) {
            return None;
        }
        repeat(max_runtime_frames() as u32, &mut Frames { php, scratch });
        if !php.walk.is_over() {
            scratch.record.header.cut_runtimes |= ID.bit();
        }
        (php.has_failed == 0).then_some(())
    }
}

verified_once! {
    /// 0 if the current thread has none.
    fn find_php_globals(php: &mut Php, load_bias: u64) -> u64 {
        php.engine.globals_of(&UserMemory, load_bias, running_thread().pointer).unwrap_or(0)
    }
}

struct Frames<'a> {
    php: &'a mut Php,
    scratch: &'a mut Scratch,
}

impl Repeat for Frames<'_> {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        let Self { php, scratch } = self;
        if step_php_frame(php) == 0 {
            php.has_failed = 1;
            return false;
        }
        if php.step.function == 0 {
            find_php_delegators(php);
            return !php.walk.is_over();
        }
        let code = CodeId(identify_php_function(php));
        let frame = RuntimeFrame { code, position: php.step.line, anchor: php.step.anchor };
        php.has_failed = u64::from(code.0 == 0 || push_runtime_frame(scratch, frame).is_none());
        php.has_failed == 0 && !php.walk.is_over()
    }
}

verified_once! {
    /// 0 if the frame cannot be read.
    fn step_php_frame(php: &mut Php) -> u32 {
        let Some(step) = php.walk.step(&UserMemory, &php.engine.layout) else { return 0 };
        php.step = step;
        1
    }
}

verified_once! {
    fn find_php_delegators(php: &mut Php) -> u32 {
        php.walk.find_delegators(&UserMemory, &php.engine.layout);
        0
    }
}

verified_once! {
    /// The id of the last step's function, which user space then knows. 0 if the ring is full.
    fn identify_php_function(php: &mut Php) -> u64 {
        if let Some(code) = php.recent.get(php.step.function) {
            return code.0;
        }
        for index in 0..NAMES {
            read_php_name(php, index as u64, php.walk.function.strings[index]);
        }
        let code = php.reader.id(&php.walk.function);
        if !is_announced(code) {
            let is_complete = php.reader.describe(&php.walk.function, &mut php.announcement.description.facts);
            if !php.announcement.send(code, !is_complete) {
                return 0;
            }
        }
        php.recent.insert(php.step.function, code);
        code.0
    }
}

verified_once! {
    fn read_php_name(php: &mut Php, index: u64, string: u64) -> u32 {
        php.reader.read_name(&UserMemory, &php.engine.layout, index as usize, string);
        0
    }
}
