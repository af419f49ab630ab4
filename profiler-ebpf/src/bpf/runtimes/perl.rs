//! Perl's frames.

use profiler_common::runtime::perl::{ID, Interpreter, Kind, Reader, Step, UNREADABLE, Walk};
use profiler_common::runtime::{CodeId, RecentCodes};
use profiler_common::unwind::RuntimeId;

use crate::bpf::announce::Announcement;
use crate::bpf::announced::is_announced;
use crate::bpf::helpers::{Repeat, UserMemory, repeat, verified_once};
use crate::bpf::maps::{Scratch, setting};
use crate::bpf::runtime::{self, Runtime, running_thread};
use crate::bpf::walk::{Unwinder, max_runtime_frames, push_runtime_frame};

runtime::programs!(Perl, on_perl, on_perl_wait);

#[repr(C)]
struct Perl {
    interpreter: Interpreter,
    has_failed: u64,
    recent: RecentCodes,
    walk: Walk,
    reader: Reader,
    announcement: Announcement,
}

impl Unwinder for Perl {
    const ID: RuntimeId = ID;
}

impl Runtime for Perl {
    #[inline(always)]
    fn list_frames(scratch: &mut Scratch) -> Option<()> {
        // SAFETY: it holds only integers, and this is the program's one call.
        let perl = unsafe { runtime::working_memory::<Self>(scratch) }?;
        let instance = runtime::instance::<Interpreter>(scratch, ID)?;
        (perl.interpreter, perl.has_failed) = (*instance.settings, 0);
        let header = &scratch.record.header;
        // An unthreaded Perl's variables do not say which thread runs it, and that is mostly the first.
        if !perl.interpreter.is_threaded()
            && scratch.runtimes.found & ID.bit() == 0
            && header.tid != header.pid
        {
            return None;
        }
        perl.announcement.begin(instance.binary, header.pid);
        perl.recent.clear();
        perl.reader.reset();
        if begin_perl_walk(perl, instance.load_bias) == 0 {
            return None;
        }
        // Loops and blocks have contexts too, so there are more steps than frames.
        repeat(2 * setting!(max_frames) as u32, &mut Frames { perl, scratch });
        if !perl.walk.is_over() {
            scratch.record.header.cut_runtimes |= ID.bit();
        }
        (perl.has_failed == 0).then_some(())
    }
}

verified_once! {
    /// 0 if the current thread runs no Perl.
    fn begin_perl_walk(perl: &mut Perl, load_bias: u64) -> u32 {
        let Some(variables) = perl.interpreter.variables(&UserMemory, load_bias, running_thread().pointer) else {
            return 0;
        };
        perl.walk.begin(&UserMemory, &perl.interpreter.layout, variables).into()
    }
}

struct Frames<'a> {
    perl: &'a mut Perl,
    scratch: &'a mut Scratch,
}

impl Repeat for Frames<'_> {
    #[inline(always)]
    fn once(&mut self, _: u32) -> bool {
        let Self { perl, scratch } = self;
        if u64::from(scratch.record.header.runtime_frames) >= max_runtime_frames() {
            return false;
        }
        let Some(step) = perl.walk.step(&UserMemory, &perl.interpreter.layout) else {
            perl.has_failed = 1;
            return false;
        };
        if let Some(frame) = step.frame(identify(perl, &step)) {
            push_runtime_frame(scratch, frame);
        }
        !perl.walk.is_over()
    }
}

#[inline(always)]
fn identify(perl: &mut Perl, step: &Step) -> Option<CodeId> {
    let code = match step.kind {
        Kind::None => 0,
        Kind::Sub => identify_perl_sub(perl, step.subject),
        kind => identify_perl_top_level(perl, kind as u64, step.subject, step.cop),
    };
    (code != 0).then_some(CodeId(code))
}

verified_once! {
    /// The sub's id, or 0 if it is not running.
    fn identify_perl_sub(perl: &mut Perl, cv: u64) -> u64 {
        if cv == 0 {
            return 0;
        }
        if let Some(code) = perl.recent.get(cv) {
            return code.0;
        }
        let facts = &mut perl.announcement.description.facts;
        let Some(code) = perl.reader.identify_sub(&UserMemory, &perl.interpreter.layout, cv, facts) else { return 0 };
        let code = announce(perl, code);
        perl.recent.insert(cv, code);
        code.0
    }
}

verified_once! {
    /// The id of a frame that is in no sub, or 0 if its file is not known.
    fn identify_perl_top_level(perl: &mut Perl, kind: u64, subject: u64, cop: u64) -> u64 {
        let (frame, facts) = ((Kind::from_number(kind), subject, cop), &mut perl.announcement.description.facts);
        let Some(code) = perl.reader.identify_top_level(&UserMemory, &perl.interpreter, frame, facts) else { return 0 };
        announce(perl, code).0
    }
}

/// Makes sure that user space knows the function that was read last. If the ring is full, the frame has no name.
#[inline(always)]
fn announce(perl: &mut Perl, code: CodeId) -> CodeId {
    if code != UNREADABLE && (is_announced(code) || perl.announcement.send(code, false)) {
        code
    } else {
        UNREADABLE
    }
}
