//! Finding the application's function in a wait's stack. Its last frames are always the scheduler's, and those before
//! them a library's. The same goes for memory, which an allocator or `memset` touches first.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::words;
use crate::profile::{CodeKind, FrameTable, Location, Profile, Sample, memory};

/// How the file names of the system's libraries and of the runtimes' own begin.
const SYSTEM_BINARIES: [&str; 23] = [
    "libc.so",
    "libc-",
    "libc.musl",
    "ld-",
    "libpthread",
    "librt",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libgomp",
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
    "[vdso]",
    "libssl",
    "libcrypto",
    "libevent",
    "libuv",
    "libpython",
    "libjvm",
    "libjava",
    "libnio",
    "libnet.",
];

/// How the names of the standard libraries' functions begin: C's where it is linked in, C++'s, Rust's, Go's and Java's.
const SYSTEM_FUNCTIONS: [&str; 25] = [
    "__",
    "_IO_",
    "pthread_",
    "std::",
    "<std::",
    "core::",
    "<core::",
    "alloc::",
    "<alloc::",
    "runtime.",
    "runtime/",
    "syscall.",
    "internal/",
    "sync.",
    "time.",
    "os.",
    "net.",
    "io.",
    "bufio.",
    "crypto/",
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "com.sun.",
];

/// The C library's calls that wait, for a program that has it linked in.
const SYSTEM_CALLS: [&str; 20] = [
    "syscall",
    "read",
    "write",
    "recv",
    "send",
    "accept",
    "accept4",
    "connect",
    "poll",
    "ppoll",
    "select",
    "epoll_wait",
    "epoll_pwait",
    "sleep",
    "usleep",
    "nanosleep",
    "clock_nanosleep",
    "futex_wait",
    "wait4",
    "fsync",
];

/// Parts of the names of the native functions that allocate or fill memory on their callers' behalf.
const ALLOCATOR_PARTS: [&str; 9] =
    ["malloc", "calloc", "realloc", "memalign", "operator new", "memset", "memcpy", "memmove", "mmap"];

/// Parts of the paths of source files: of other people's packages, and then of standard libraries.
const PACKAGE_FOLDERS: [&str; 7] = [
    "/site-packages/",
    "/dist-packages/",
    "/node_modules/",
    "/.cargo/registry/",
    "/pkg/mod/",
    "/gems/",
    "/vendor/",
];
const SYSTEM_FOLDERS: [&str; 6] =
    ["/lib/python", "/lib64/python", "<frozen ", "node:", "/lib/ruby/", "/include/c++/"];

/// How the names in widely used frameworks begin, for the languages whose source files have no such paths.
const PACKAGE_FUNCTIONS: [&str; 12] = [
    "tokio::",
    "<tokio::",
    "mio::",
    "<mio::",
    "rayon_core::",
    "parking_lot",
    "org.apache.",
    "org.eclipse.",
    "org.springframework.",
    "io.netty.",
    "kotlinx.",
    "scala.",
];

/// The words in the name of a function that waits on its callers' behalf.
const WRAPPER_WORDS: [&str; 5] = ["wait", "sleep", "poll", "park", "futex"];

/// Whose code a frame is in. A wait is blamed on the innermost of its highest frames.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Nobody,
    Scheduler,
    Kernel,
    System,
    Package,
    Application,
}

/// The waits of one kind in one function, from the same callers.
#[derive(Debug, PartialEq, Eq)]
pub struct WaitTime {
    /// The function, and then its nearest callers.
    pub functions: Vec<String>,
    /// The waits' last frame.
    pub kind: &'static str,
    /// Who ended them, if that was recorded.
    pub waker: Option<String>,
    pub value: i64,
}

pub(in crate::profile) struct Blame<'a> {
    pub table: FrameTable<'a>,
    owners: Vec<Owner>,
    /// For each frame: whether it is called after a wait, and waits for several callers.
    is_wrapper: Vec<bool>,
}

impl<'a> Blame<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let table = FrameTable::new(profile);
        let owners = (0..table.frames.len() as u32).map(|frame| owner(&table, frame)).collect();
        let mut callers = vec![None; table.frames.len()];
        let mut is_wrapper = vec![false; table.frames.len()];
        for sample in profile.samples.iter().filter(|sample| profile.wait_kind(sample).is_some()) {
            for (caller, callee) in table.stack(sample).zip(table.stack(sample).skip(1)) {
                is_wrapper[callee as usize] |= *callers[callee as usize].get_or_insert(caller) != caller;
            }
        }
        for (is_wrapper, frame) in is_wrapper.iter_mut().zip(&table.frames) {
            *is_wrapper = *is_wrapper && words::has_any(&frame.name, &WRAPPER_WORDS);
        }
        Self { table, owners, is_wrapper }
    }

    /// Whether any of a stack's frames is the application's own.
    pub fn has_application(&self, stack: &[u32]) -> bool {
        self.owners_in(stack).contains(&Owner::Application)
    }

    fn owners_in(&self, stack: &[u32]) -> Vec<Owner> {
        let kind = |frame: u32| self.table.frames[frame as usize].kind;
        // The native frames between a script's are its runtime's.
        let has_script = stack.iter().any(|&frame| kind(frame) == Some(CodeKind::Runtime));
        let owner = |&frame: &u32| match kind(frame) {
            Some(CodeKind::Native) if has_script => Owner::Kernel,
            _ => self.owners[frame as usize],
        };
        stack.iter().map(owner).collect()
    }

    /// The index of the frame that waited or took memory, in a stack that is given root first and is not empty.
    pub fn index_in(&self, stack: &[u32]) -> usize {
        let frame = |index: usize| &self.table.frames[stack[index] as usize];
        let mut owners = self.owners_in(stack);
        if memory::is_kind(&frame(stack.len() - 1).name) {
            // An allocator that is linked in looks like the application, and so do its own callees.
            let is_allocator = |&index: &usize| {
                frame(index).kind == Some(CodeKind::Native)
                    && ALLOCATOR_PARTS.iter().any(|part| frame(index).name.contains(part))
            };
            let called = (1..stack.len()).find(is_allocator).unwrap_or(stack.len());
            owners[called..].fill(Owner::Nobody);
        }
        let owner = |index: usize| owners[index];
        let innermost =
            (0..stack.len()).filter(|&index| owner(index) != Owner::Nobody).max_by_key(|&index| owner(index));
        let innermost = innermost.unwrap_or(0);
        let is_like_wrapper = |&index: &usize| {
            owner(index - 1) == owner(innermost) && words::has_any(&frame(index).name, &WRAPPER_WORDS)
        };
        let wrappers = (1..=innermost).rev().take_while(is_like_wrapper);
        wrappers
            .filter(|&index| self.is_wrapper[stack[index] as usize])
            .last()
            .map_or(innermost, |index| index - 1)
    }
}

fn owner(table: &FrameTable, index: u32) -> Owner {
    let (frame, file) = (&table.frames[index as usize], table.definition(index).file);
    let begins = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let is_in = |folders: &[&str]| folders.iter().any(|folder| file.contains(folder));
    let is_native = frame.kind != Some(CodeKind::Runtime);
    if frame.name.starts_with('[') {
        Owner::Nobody
    } else if frame.kind == Some(CodeKind::Kernel) {
        let is_scheduler = frame.name.contains("sched") || frame.name.starts_with("__switch_to");
        if is_scheduler { Owner::Scheduler } else { Owner::Kernel }
    } else if is_in(&PACKAGE_FOLDERS)
        || begins(&frame.name, &PACKAGE_FUNCTIONS)
        || frame.name.starts_with("<module>")
    {
        Owner::Package
    } else if is_in(&SYSTEM_FOLDERS)
        || begins(frame.binary, &SYSTEM_BINARIES)
        || begins(&frame.name, &SYSTEM_FUNCTIONS) && !frame.name.ends_with("__")
        || is_native && (SYSTEM_CALLS.contains(&&*frame.name) || frame.name == "_start")
    {
        Owner::System
    } else {
        Owner::Application
    }
}

impl Profile {
    /// Whether the sample is a wait or memory, and so counts as the self value of the application's function.
    pub(in crate::profile) fn is_blamed(&self, sample: &Sample) -> bool {
        self.wait_kind(sample).is_some() || self.is_sampled_memory(sample)
    }

    /// Whether it shows any such sample.
    pub fn shows_blamed(&self) -> bool {
        let column = self.metadata.default_column();
        self.samples.iter().any(|sample| sample.value(column) != 0 && self.is_blamed(sample))
    }

    /// Ends the stack of each such sample at that function.
    pub fn cut_at_application(&mut self) {
        let blame = Blame::new(self);
        let frames_kept = self.samples.iter().map(|sample| {
            if !self.is_blamed(sample) {
                return None;
            }
            Some(blame.index_in(&blame.table.stack(sample).collect::<Vec<_>>()) + 1)
        });
        let frames_kept: Vec<_> = frames_kept.collect();
        for (sample, kept) in self.samples.iter_mut().zip(frames_kept) {
            if let Some(kept) = kept {
                keep_outer_frames(sample, kept, &mut self.locations);
            }
        }
        self.compact();
    }

    /// The longest first. Each has up to `depth` functions.
    pub fn longest_waits(&self, depth: usize, limit: usize) -> Vec<WaitTime> {
        let (blame, mut sums) = (Blame::new(self), HashMap::<_, i64>::default());
        let name = |frame: u32| &*blame.table.frames[frame as usize].name;
        for sample in &self.samples {
            let Some(kind) = self.wait_kind(sample) else { continue };
            let stack: Vec<_> = blame.table.stack(sample).collect();
            let index = blame.index_in(&stack);
            let is_peer =
                |frame: &&u32| blame.owners[**frame as usize] >= blame.owners[stack[index] as usize];
            let functions: Vec<_> =
                stack[..=index].iter().rev().filter(is_peer).take(depth).map(|&it| name(it)).collect();
            let waker = stack.iter().rev().nth(1).and_then(|&frame| super::waker_in(name(frame)));
            let sum = sums.entry((functions, kind, waker)).or_default();
            *sum = sum.saturating_add(sample.value(self.metadata.default_column()));
        }
        let mut sums: Vec<_> = sums.into_iter().filter(|&(_, value)| value != 0).collect();
        sums.sort_by_cached_key(|(key, value)| (Reverse(*value), key.clone()));
        let time = |((functions, kind, waker), value): ((Vec<&str>, _, Option<&str>), _)| WaitTime {
            functions: functions.into_iter().map(String::from).collect(),
            kind,
            waker: waker.map(String::from),
            value,
        };
        sums.into_iter().take(limit).map(time).collect()
    }
}

/// Inlined functions count as frames, so the last location may have to lose some of its lines.
fn keep_outer_frames(sample: &mut Sample, mut kept: usize, locations: &mut Vec<Location>) {
    for index in (0..sample.stack.len()).rev() {
        let location = &locations[sample.stack[index] as usize];
        let frames = location.lines.len().max(1);
        if kept < frames {
            locations.push(Location { lines: location.lines[frames - kept..].to_vec(), ..location.clone() });
            sample.stack[index] = locations.len() as u32 - 1;
        }
        if kept <= frames {
            sample.stack.drain(..index);
            return;
        }
        kept -= frames;
    }
}
