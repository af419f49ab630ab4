//! CRuby's frames.

use profiler_common::runtime::ruby::jit::Caller;
use profiler_common::runtime::ruby::{GENERATED, ID, Interpreter, Reader, UNREADABLE, Walk};
use profiler_common::runtime::tls::ThreadLocal;
use profiler_common::runtime::{CodeId, RecentCodes, Unwound};
use profiler_common::unwind::{Cursor, Registers, RuntimeId, Site};

use crate::bpf::announce::Announcement;
use crate::bpf::announced::is_announced;
use crate::bpf::helpers::{Repeat, UserMemory, opaque, repeat, verified_once};
use crate::bpf::maps::Scratch;
use crate::bpf::runtime::{self, CurrentThread, Runtime, running_thread};
use crate::bpf::walk::{Unwinder, max_runtime_frames, push_runtime_frame};

runtime::programs!(Ruby, on_ruby, on_ruby_wait);

#[repr(C)]
struct Ruby {
    context: ThreadLocal,
    load_bias: u64,
    has_failed: u64,
    is_full: u64,
    walk: Walk,
    recent: RecentCodes,
    reader: Reader,
    announcement: Announcement,
}

impl Unwinder for Ruby {
    const ID: RuntimeId = ID;
    const UNWINDS: bool = true;

    /// The scratch memory has the same cursor.
    #[inline(always)]
    fn unwind_frame(scratch: &mut Scratch, site: Site, _: &Cursor) -> Option<Unwound> {
        if site.binary().is_some() || find_caller_of_yjit(scratch) == 0 {
            return None;
        }
        Some(Unwound { code: GENERATED, position: 0, caller: Ok(scratch.caller) })
    }
}

verified_once! {
    /// Puts the caller of the cursor's frame in the scratch memory. 0 if it is not YJIT's.
    fn find_caller_of_yjit(scratch: &mut Scratch) -> u32 {
        let (code, thread) = (runtime::process_settings::<Caller>(scratch), CurrentThread(&scratch.unwind.registers));
        let Some(caller) = code.find::<Registers>(&UserMemory, &thread, &scratch.unwind.cursor) else { return 0 };
        scratch.caller = caller;
        1
    }
}

impl Runtime for Ruby {
    #[inline(always)]
    fn list_frames(scratch: &mut Scratch) -> Option<()> {
        // SAFETY: it holds only integers, and this is the program's one call.
        let ruby = unsafe { runtime::working_memory::<Self>(scratch) }?;
        let instance = runtime::instance::<Interpreter>(scratch, ID)?;
        (ruby.has_failed, ruby.is_full) = (0, 0);
        (ruby.context, ruby.load_bias) = (instance.settings.context, instance.load_bias);
        ruby.recent.clear();
        ruby.reader.begin(instance.settings, instance.load_bias);
        ruby.announcement.begin(instance.binary, scratch.record.header.pid);
        if begin_ruby_walk(ruby) == 0 {
            return None;
        }
        repeat(max_runtime_frames() as u32, &mut Frames { ruby, scratch });
        if ruby.is_full != 0 || !ruby.walk.is_over() {
            scratch.record.header.cut_runtimes |= ID.bit();
        }
        (ruby.has_failed == 0).then_some(())
    }
}

verified_once! {
    /// 0 if the current thread runs no Ruby.
    fn begin_ruby_walk(ruby: &mut Ruby) -> u32 {
        let context = ruby.context.read(&UserMemory, ruby.load_bias, running_thread().pointer);
        ruby.walk.begin(&UserMemory, &mut ruby.reader, context).into()
    }
}

struct Frames<'a> {
    ruby: &'a mut Ruby,
    scratch: &'a mut Scratch,
}

impl Repeat for Frames<'_> {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        let Self { ruby, scratch } = self;
        if read_ruby_frame(ruby) == 0 {
            ruby.has_failed = 1;
            return false;
        }
        if ruby.walk.step.is_call() {
            let code = CodeId(identify_ruby_function(ruby));
            ruby.is_full = push_runtime_frame(scratch, ruby.walk.step.frame(code)).is_none().into();
        }
        ruby.is_full == 0 && !ruby.walk.is_over()
    }
}

verified_once! {
    fn read_ruby_frame(ruby: &mut Ruby) -> u32 {
        ruby.walk.advance(&UserMemory, &mut ruby.reader).is_some().into()
    }
}

verified_once! {
    /// The code of the frame that was read last, which user space then knows.
    fn identify_ruby_function(ruby: &mut Ruby) -> u64 {
        let key = ruby.walk.step.key();
        if let Some(code) = ruby.recent.get(key) {
            return code.0;
        }
        ruby.reader.begin_function();
        repeat(Reader::MAX_STEPS, ruby);
        let Some(code) = ruby.reader.code() else { return UNREADABLE.0 };
        if !is_announced(code) && announce_ruby_function(ruby, code.0) == 0 {
            return UNREADABLE.0;
        }
        ruby.recent.insert(key, code);
        code.0
    }
}

impl Repeat for Ruby {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        // Only the compiler knows that it is 0 or 1, and the verifier must know it too.
        opaque(read_ruby_function(self).into()) != 0
    }
}

verified_once! {
    /// 0 if there is no more to read.
    fn read_ruby_function(ruby: &mut Ruby) -> u32 {
        ruby.reader.advance(&UserMemory, &ruby.walk.step).into()
    }
}

verified_once! {
    /// 0 if the ring is full.
    fn announce_ruby_function(ruby: &mut Ruby, code: u64) -> u32 {
        ruby.reader.describe(&mut ruby.announcement.description.facts);
        ruby.announcement.send(CodeId(code), false).into()
    }
}
