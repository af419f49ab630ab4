use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use profiler_common::record::ImageKey;
use profiler_common::runtime::RuntimeBinary;

use super::*;
use crate::binary::{Binary, MappedFile};
use crate::runtimes::python::Python;
use crate::runtimes::{ProcessMemory, Runtime};

const PYTHON: &str = "/usr/bin/python3";

struct Sleepers {
    child: Child,
    python: Python,
    binary: Binary,
    settings: RuntimeBinary,
    load_bias: u64,
    /// Each thread's pointer, its id, and its frames as Python gives them.
    threads: Vec<(u64, u64, Vec<String>)>,
}

impl Sleepers {
    fn start(depths: &[&str]) -> Self {
        let mut command = Command::new(PYTHON);
        command.args(["-c", include_str!("sleepers.py")]).args(depths);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (runtime, threads): (u64, _) = serde_json::from_str(&line).unwrap();
        let file = MappedFile::new(File::open(PYTHON).unwrap()).unwrap();
        let (python, binary) = (Python::default(), Binary::new(PYTHON.into(), file, None).unwrap());
        let settings = python.recognize(&binary).unwrap().unwrap();
        let load_bias = runtime - settings_of::<Interpreter>(&settings).runtime;
        Self { child, python, binary, settings, load_bias, threads }
    }

    fn list(&mut self, pointer: u64, id: u64) -> (Vec<RuntimeFrame>, bool) {
        let (pid, mut frames) = (self.child.id(), Vec::new());
        let instance = Instance {
            pid,
            image: ImageKey(1),
            time_ns: 0,
            memory: &ProcessMemory::new(pid, pid),
            binary: &self.settings,
            load_bias: self.load_bias,
            settings: &Zeroable::zeroed(),
        };
        let thread = Thread { pointer, id };
        let is_whole = self.python.list_frames(&instance, &self.binary, &thread, &mut frames);
        (frames, is_whole)
    }

    fn describe(&mut self, frames: &[RuntimeFrame]) -> Vec<String> {
        let mut places = Vec::new();
        for &frame in frames.iter().filter(|frame| frame.code.token() != 0) {
            self.python.describe(None, frame, &mut |function, line| {
                places.push(format!("{} {}:{line}", function.name, function.file));
            });
        }
        places
    }
}

impl Drop for Sleepers {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn each_sleeping_thread_has_the_frames_that_python_gives() {
    let mut sleepers = Sleepers::start(&["0", "300", "7"]);
    for (pointer, id, expected) in sleepers.threads.clone() {
        for (pointer, id) in [(pointer, 0), (0, id)] {
            let (frames, is_whole) = sleepers.list(pointer, id);
            assert_eq!((sleepers.describe(&frames), is_whole), (expected.clone(), true));
            // Native code calls the key function and the thread's first function.
            assert!(frames.iter().filter(|frame| frame.anchor != 0).count() >= 2);
            assert_ne!(frames.last().unwrap().anchor, 0);
        }
    }
    assert_eq!(sleepers.list(0x1000, u64::MAX), (Vec::new(), true));
}

#[test]
fn a_list_past_the_limit_keeps_its_leaf_end_and_says_so() {
    let mut sleepers = Sleepers::start(&["3000"]);
    let (pointer, id, expected) = sleepers.threads[0].clone();
    let (frames, is_whole) = sleepers.list(pointer, id);
    assert_eq!((frames.len(), is_whole), (MAX_RUNTIME_FRAMES, false));
    assert!(expected.starts_with(&sleepers.describe(&frames)));
}
