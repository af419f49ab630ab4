use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use profiler_common::record::ImageKey;
use profiler_common::runtime::perl::Layout;
use profiler_common::runtime::{Memory, RuntimeBinary, member};
use proptest::prelude::*;

use super::*;
use crate::binary::{Binary, MappedFile};
use crate::runtimes::perl::Perl;
use crate::runtimes::{ProcessMemory, Runtime};

const PERL: &str = "/usr/bin/perl";

/// The bytes of a sleeping Perl that a listing reads.
#[derive(Clone)]
struct Snapshot {
    bytes: BTreeMap<u64, u8>,
    settings: RuntimeBinary,
    load_bias: u64,
    thread: Thread,
    /// As Perl's `caller` gives them.
    expected: Vec<String>,
}

impl Memory for Snapshot {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let byte = |offset| self.bytes.get(&at.wrapping_add(offset));
        (0..).zip(into).all(|(offset, into)| byte(offset).map(|&byte| *into = byte).is_some())
    }
}

struct Recorder(ProcessMemory, RefCell<BTreeMap<u64, u8>>);

impl Memory for Recorder {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let is_read = self.0.read(at, into);
        if is_read {
            self.1.borrow_mut().extend((at..).zip(into.iter().copied()));
        }
        is_read
    }
}

const SCRIPT: &str = include_str!("sleeper.pl");
static SLEEPER: LazyLock<Snapshot> = LazyLock::new(|| snapshot_of(SCRIPT));

fn snapshot_of(script: &str) -> Snapshot {
    let mut command = Command::new(PERL);
    command.args(["-e", script]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut words = line.split('\t');
    let thread = Thread { pointer: words.next().unwrap().parse().unwrap(), id: 0 };
    let binary = Binary::new(PERL.into(), MappedFile::new(File::open(PERL).unwrap()).unwrap(), None).unwrap();
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap();
    let mut snapshot = Snapshot {
        bytes: BTreeMap::new(),
        settings: Perl::default().recognize(&binary).unwrap().unwrap(),
        load_bias: u64::from_str_radix(maps.split('-').next().unwrap(), 16).unwrap(),
        thread,
        expected: words.map(Into::into).collect(),
    };
    let recorder = Recorder(ProcessMemory::new(child.id(), child.id()), RefCell::default());
    snapshot.frames_in(&recorder);
    snapshot.bytes = recorder.1.take();
    child.kill().unwrap();
    child.wait().unwrap();
    snapshot
}

impl Snapshot {
    fn frames(&self) -> Vec<String> {
        self.frames_in(self)
    }

    fn frames_in(&self, memory: &dyn Memory) -> Vec<String> {
        let (binary, load_bias, settings) = (&self.settings, self.load_bias, &Zeroable::zeroed());
        let instance =
            Instance { pid: 1, image: ImageKey(1), time_ns: 0, memory, binary, load_bias, settings };
        let (mut perl, mut places) = (Perl::default(), Vec::new());
        let (frames, _) = list(&instance, &self.thread, &mut perl.functions).unwrap_or_default();
        assert!(frames.len() <= MAX_RUNTIME_FRAMES);
        for frame in frames.into_iter().filter(|frame| frame.code.token() != 0) {
            perl.describe(None, frame, &mut |function, line| {
                places.push(format!("{} {}:{line}", function.name, function.file));
            });
        }
        places
    }

    fn write(&mut self, base: u64, offset: u32, bytes: &[u8]) {
        self.bytes.extend((base + u64::from(offset)..).zip(bytes.iter().copied()));
    }

    /// With the addresses of the interpreter, of its innermost stack, and of the context of `FETCH`.
    fn places(&self) -> (Layout, u64, u64, u64) {
        let interpreter: &Interpreter = settings_of(&self.settings);
        let layout = interpreter.layout;
        let variables = interpreter.variables(self, self.load_bias, self.thread.pointer).unwrap();
        let stack = self.word(variables, layout.current_stack);
        assert_eq!(member::<i32>(self, stack, layout.stack_top_call), 0);
        (layout, variables, stack, self.word(stack, layout.stack_contexts))
    }
}

#[test]
fn a_sleeping_thread_has_the_frames_that_perl_gives() {
    assert_eq!(SLEEPER.expected.len(), 9);
    assert_eq!(SLEEPER.frames(), SLEEPER.expected);
}

#[test]
fn subs_of_one_line_differ_although_one_has_the_others_package_for_a_name() {
    let calls = "sub Red::Tan { Tan::Red() } sub Tan::Red { descend(0) } Red::Tan();";
    let sleeper = snapshot_of(&SCRIPT.replace("descend(3);", calls));
    assert!(sleeper.expected.iter().any(|frame| frame.starts_with("Red::Tan ")));
    assert_eq!(sleeper.frames(), sleeper.expected);
}

#[test]
fn a_call_that_is_beginning_or_ending_shows_no_line_of_another_sub() {
    let (layout, variables, stack, context) = SLEEPER.places();
    let (callers, mut beginning, mut ending) = (&SLEEPER.expected[1..], SLEEPER.clone(), SLEEPER.clone());
    beginning.write(variables, layout.current_cop, &SLEEPER.word(context, layout.context_cop).to_ne_bytes());
    assert_eq!((&*beginning.frames()[0], &beginning.frames()[1..]), ("Shop::FETCH -e:8", callers));
    ending.write(context, layout.context_cv, &[0; 8]);
    assert_eq!(ending.frames(), callers);
    ending.write(stack, layout.stack_top_call, &[0xff; 4]);
    assert_eq!((&*ending.frames()[0], &ending.frames()[1..]), ("main::by_price -e:0", &callers[1..]));
}

#[test]
fn stacks_that_form_a_circle_end_at_the_limit() {
    let ((layout, _, stack, _), mut circle) = (SLEEPER.places(), SLEEPER.clone());
    circle.write(stack, layout.stack_previous, &stack.to_ne_bytes());
    assert_eq!(circle.frames().len(), MAX_RUNTIME_FRAMES);
}

#[test]
fn a_sub_whose_package_cannot_be_copied_has_no_name() {
    let mut partial = SLEEPER.clone();
    let begins_name =
        |at: u64| (0..).zip(b"Shop\0").all(|(index, byte)| SLEEPER.bytes.get(&(at + index)) == Some(byte));
    partial.bytes.retain(|&at, _| !begins_name(at));
    let frames = partial.frames();
    assert!(frames[0].starts_with(' '), "{frames:?}");
    assert_eq!(frames[1..], SLEEPER.expected[1..]);
}

proptest! {
    #![proptest_config(profiler_testing::seeded(200))]

    #[test]
    fn damaged_memory_is_read_calmly(changes: Vec<(prop::sample::Index, u8)>) {
        let (mut damaged, addresses) = (SLEEPER.clone(), Vec::from_iter(SLEEPER.bytes.keys()));
        for (place, byte) in changes {
            damaged.bytes.insert(**place.get(&addresses), byte);
        }
        profiler_testing::expect_calm(|| drop(damaged.frames()));
    }

    #[test]
    fn missing_memory_gives_no_wrong_name_or_line(holes in prop::collection::vec(any::<prop::sample::Index>(), 1..4)) {
        let (mut partial, addresses) = (SLEEPER.clone(), Vec::from_iter(SLEEPER.bytes.keys()));
        for place in holes {
            partial.bytes.remove(*place.get(&addresses));
        }
        for frame in partial.frames() {
            let known = frame.strip_suffix(":0").unwrap_or(&frame);
            prop_assert!(known == " " || SLEEPER.expected.iter().any(|it| it.starts_with(known)), "{frame}");
        }
    }
}
