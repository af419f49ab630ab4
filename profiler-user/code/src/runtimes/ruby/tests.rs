use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use bytemuck::Zeroable;
use object::{Object, ObjectSymbol};
use profiler_common::record::ImageKey;
use profiler_common::runtime::{MAX_RUNTIME_FRAMES, Memory};
use profiler_common::unwind::{Machine, arm64, x86_64};
use profiler_testing::{built, damage, expect_calm, seeded};
use proptest::prelude::*;

use super::*;
use crate::binary::MappedFile;
use crate::runtimes::ProcessMemory;

/// A label and a line.
type Place = (String, u32);

/// What listing the threads of a real Ruby has read, and what that Ruby says about them.
struct Snapshot {
    binary: Binary,
    settings: RuntimeBinary,
    load_bias: u64,
    threads: Vec<(u64, Vec<Place>)>,
    /// Where in `bytes` the result of each read is, by its address and its length.
    reads: BTreeMap<(u64, usize), usize>,
    bytes: Vec<u8>,
}

struct Recorder(ProcessMemory, RefCell<BTreeMap<(u64, usize), Vec<u8>>>);

impl Memory for Recorder {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let is_read = self.0.read(at, into);
        if is_read {
            self.1.borrow_mut().insert((at, into.len()), into.to_vec());
        }
        is_read
    }
}

struct Replay<'a>(&'a [u8]);

impl Memory for Replay<'_> {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let bytes =
            SNAPSHOT.reads.get(&(at, into.len())).and_then(|&start| self.0.get(start..start + into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

static SNAPSHOT: LazyLock<Snapshot> = LazyLock::new(|| {
    let mut command = Command::new("/usr/bin/ruby");
    command.args(["--disable-gems", "-e", include_str!("tests/sleepers.rb")]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (path, version, threads): (String, u64, _) = serde_json::from_str(&line).unwrap();
    let binary = open(&path);
    let settings = Ruby::default().recognize(&binary).unwrap().unwrap();
    let load_bias = version - symbol(&binary, "ruby_version").start;
    let mut snapshot =
        Snapshot { binary, settings, load_bias, threads, reads: BTreeMap::new(), bytes: Vec::new() };
    let recorder = Recorder(ProcessMemory::new(child.id(), child.id()), RefCell::default());
    for (pointer, _) in &snapshot.threads {
        snapshot.list(&recorder, *pointer);
    }
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
    for (read, bytes) in recorder.1.take() {
        snapshot.reads.insert(read, snapshot.bytes.len());
        snapshot.bytes.extend(bytes);
    }
    snapshot
});

fn open(path: &str) -> Binary {
    Binary::new(path.into(), MappedFile::new(File::open(path).unwrap()).unwrap(), None).unwrap()
}

fn symbol(binary: &Binary, name: &str) -> Range<u64> {
    let find = |bytes: &[u8]| {
        let file = object::File::parse(bytes).unwrap();
        let symbol =
            file.dynamic_symbols().chain(file.symbols()).find(|symbol| symbol.name() == Ok(name)).unwrap();
        symbol.address()..symbol.address() + symbol.size()
    };
    binary.file.read(find).unwrap()
}

impl Snapshot {
    /// Each frame's function and line.
    fn list(&self, memory: &dyn Memory, pointer: u64) -> Vec<(SharedFunction, u32)> {
        let (binary, load_bias, settings) = (&self.settings, self.load_bias, &Zeroable::zeroed());
        let instance =
            Instance { pid: 1, image: ImageKey(1), time_ns: 0, memory, binary, load_bias, settings };
        let (mut ruby, mut frames, mut places) = (Ruby::default(), Vec::new(), Vec::new());
        ruby.list_frames(&instance, &self.binary, &Thread { pointer, id: 0 }, &mut frames);
        for frame in frames {
            ruby.describe(None, frame, &mut |function, line| places.push((function, line)));
        }
        places
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn each_sleeping_thread_has_the_labels_and_lines_that_ruby_gives() {
    for (pointer, expected) in &SNAPSHOT.threads {
        let listed = SNAPSHOT.list(&Replay(&SNAPSHOT.bytes), *pointer);
        assert_eq!(listed.len(), expected.len());
        for ((function, line), (label, expected_line)) in listed.iter().zip(expected) {
            let name = ["Shelf#", "Shelf.", "Kernel#", "Array#", "RubyVM::InstructionSequence#"]
                .iter()
                .fold(function.name.to_string(), |name, class| name.replace(class, ""));
            // A backtrace gives a C method its caller's line.
            assert_eq!((&name, *line), (label, if function.file.is_empty() { 0 } else { *expected_line }));
        }
    }
    let listed = SNAPSHOT.list(&Replay(&SNAPSHOT.bytes), SNAPSHOT.threads[0].0);
    let (sleep, nest) = (&listed[0].0, &listed[1].0);
    assert_eq!(
        (&*sleep.name, &*nest.name, &*nest.file, nest.start_line),
        ("Kernel#sleep", "Shelf#nest", "a/shelf.rb", 7)
    );
    assert!(SNAPSHOT.list(&Replay(&SNAPSHOT.bytes), 0x1000).is_empty());
}

/// A read fails if it begins at one of these addresses.
struct Missing(Range<u64>);

impl Memory for Missing {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        !self.0.contains(&at) && Replay(&SNAPSHOT.bytes).read(at, into)
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_label_in_a_page_that_is_not_in_memory_is_read_from_the_binary() {
    // A forked child has no page of the interpreter's constants until it reads one.
    let constants = SNAPSHOT.binary.layout.section(".rodata").unwrap().extent;
    let start = SNAPSHOT.load_bias + constants.address.0;
    let memory = Missing(start..start + constants.size);
    assert!(SNAPSHOT.reads.keys().any(|(at, _)| memory.0.contains(at)));
    for (pointer, _) in &SNAPSHOT.threads {
        assert_eq!(SNAPSHOT.list(&memory, *pointer), SNAPSHOT.list(&Replay(&SNAPSHOT.bytes), *pointer));
    }
}

/// The read with this number fails, as one does while the kernel copies or moves its page.
struct FailsOnce(Cell<isize>);

impl Memory for FailsOnce {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        self.0.replace(self.0.get() - 1) != 0 && Replay(&SNAPSHOT.bytes).read(at, into)
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_read_that_fails_leaves_a_name_right_or_takes_all_of_it() {
    for (pointer, _) in &SNAPSHOT.threads {
        let whole = SNAPSHOT.list(&Replay(&SNAPSHOT.bytes), *pointer);
        for failing in 0.. {
            let memory = FailsOnce(Cell::new(failing));
            for ((function, _), (right, _)) in SNAPSHOT.list(&memory, *pointer).iter().zip(&whole) {
                assert!(function.name.is_empty() || function.name == right.name, "{}", function.name);
            }
            if memory.0.get() >= 0 {
                break;
            }
        }
    }
}

#[test]
fn the_evaluator_is_the_largest_function_that_both_of_its_callers_share() {
    const SOURCE: &str = "void work(int);
        #define HIDDEN __attribute__((noipa, visibility(\"hidden\")))
        HIDDEN void context(void) { work(0); }
        HIDDEN void evaluate(void) { work(1); work(2); work(3); }
        HIDDEN void prepare(void) { work(1); work(2); work(3); work(4); work(5); }
        void first(void) { work(0); context(); prepare(); evaluate(); }
        void second(void) { context(); evaluate(); work(0); }";
    for compiler in ["gcc", "aarch64-linux-gnu-gcc"] {
        let folder = built(&format!("echo '{SOURCE}' | {compiler} -O2 -shared -fPIC -xc - -o lib.so"));
        let binary = open(folder.path().join("lib.so").to_str().unwrap());
        let callers = ["first", "second"].map(|name| symbol(&binary, name));
        let found = binary.file.read(|bytes| evaluator::called_by_both(&binary.layout, bytes, callers));
        assert_eq!(found.flatten(), Some(symbol(&binary, "evaluate")), "{compiler}");
    }
}

#[test]
fn only_a_known_series_has_a_layout() {
    let version = |text| recognize::layout_of(text).map(|layout| layout.version);
    assert_eq!(["3.1.0", "3.4.12", "4.0.6"].map(version), [Some(301), Some(304), Some(400)]);
    assert_eq!(["3.0.7", "3.10.0", "4.1.0", "3", ""].map(version), [None; 5]);
}

/// Words from address 0 on.
struct Stack(Vec<u64>);

impl Memory for Stack {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let bytes = bytemuck::cast_slice::<_, u8>(&self.0).get(at as usize..);
        bytes.and_then(|bytes| bytes.get(..into.len())).map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

impl SampledThread for Stack {
    fn register(&self, _: u8) -> u64 {
        0
    }

    fn plain_address(&self, return_address: u64) -> u64 {
        return_address
    }
}

/// The interpreter's code is two words. The first ends with `call *%rax`, and the second with `nop`.
fn caller_of_yjit<M: Machine>(stack: &[u64], fp: u64) -> Option<[u64; 3]> {
    let code = Stack(vec![0xd0ff_9090_9090_9090, 0x9090_9090_9090_9090]);
    let cursor = Cursor::caller(0x7000, 0, fp);
    let caller = Caller { start: 1, bytes: 16 }.find::<M>(&code, &Stack(stack.to_vec()), &cursor)?;
    Some([caller.ip, caller.sp, caller.fp])
}

#[test]
fn yjits_frame_ends_at_the_first_return_address_into_the_interpreter() {
    let on_x86_64 = caller_of_yjit::<x86_64::Registers>;
    assert_eq!(on_x86_64(&[0x500, 16, 0x600, 8, 8], 0x900), Some([8, 32, 0x900]));
    assert_eq!(on_x86_64(&[0x500, 0x600, 0x700, 0x800, 0x900, 8], 32), Some([8, 48, 0x900]));
    assert_eq!(on_x86_64(&[0x500; 20], 0x900), None);
    let on_arm64 = caller_of_yjit::<arm64::Registers>;
    assert_eq!(
        [on_arm64(&[0, 0, 0x900, 8], 16), on_arm64(&[0, 0, 0x900, 0x700], 16)],
        [Some([8, 32, 0x900]), None]
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn damaged_memory_does_no_harm(damage in damage()) {
        let bytes = damage.apply(&SNAPSHOT.bytes, 0..SNAPSHOT.bytes.len());
        for (pointer, _) in &SNAPSHOT.threads {
            expect_calm(|| assert!(SNAPSHOT.list(&Replay(&bytes), *pointer).len() <= MAX_RUNTIME_FRAMES));
        }
    }

    #[test]
    fn a_search_in_any_stack_leads_upwards(words in prop::collection::vec(prop_oneof![0..64u64, any::<u64>()], 0..24), fp: u64) {
        for fp in [fp, fp % 128] {
            for found in [caller_of_yjit::<x86_64::Registers>(&words, fp), caller_of_yjit::<arm64::Registers>(&words, fp)] {
                prop_assert!(found.is_none_or(|[ip, sp, _]| (1..17).contains(&ip) && sp > 0));
            }
        }
    }
}
