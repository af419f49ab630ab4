//! A process that a test has started, and that ends with it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};

use crate::Outcome;

pub struct Background {
    child: Child,
    stderr: Option<BufReader<ChildStderr>>,
    said: Vec<u8>,
    has_ended: bool,
}

impl Background {
    fn start(command: &mut Command) -> Self {
        let mut child = command.process_group(0).stdin(Stdio::piped()).spawn().unwrap();
        Self { stderr: child.stderr.take().map(BufReader::new), child, said: Vec::new(), has_ended: false }
    }

    pub(crate) fn workload(mut command: Command) -> Self {
        let mut workload = Self::start(command.stdout(Stdio::piped()));
        let mut first_line = BufReader::with_capacity(1, workload.child.stdout.as_mut().unwrap()).lines();
        assert!(first_line.next().is_some(), "the workload ended before it was ready");
        workload
    }

    pub(crate) fn profiler(mut command: Command) -> Self {
        let mut profiler = Self::start(command.stderr(Stdio::piped()));
        profiler.wait_for_line("Profiling");
        profiler
    }

    /// Reads its stderr up to a line that starts so.
    pub fn wait_for_line(&mut self, start: &str) {
        loop {
            let from = self.said.len();
            let read = self.stderr.as_mut().unwrap().read_until(b'\n', &mut self.said).unwrap();
            assert!(read > 0, "it never said {start:?}:\n{}", String::from_utf8_lossy(&self.said));
            if self.said[from..].starts_with(start.as_bytes()) {
                return;
            }
        }
    }

    /// Reads its stderr until this text has come so many times.
    pub fn wait_for_times(&mut self, text: &str, times: usize) {
        while String::from_utf8_lossy(&self.said).matches(text).count() < times {
            self.wait_for_line("");
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Lets a workload past its gate.
    pub fn release(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: has no preconditions. The child has not been reaped, so the id is still its own.
        unsafe { libc::kill(self.pid() as i32, signal) };
    }

    pub fn wait(mut self, workspace: impl AsRef<Path>) -> Outcome {
        if let Some(stderr) = &mut self.stderr {
            stderr.read_to_end(&mut self.said).unwrap();
        }
        let status = self.child.wait().unwrap();
        self.has_ended = true;
        Outcome::new(workspace.as_ref(), status, b"", &self.said)
    }

    /// Presses Ctrl-C, and expects a clean end.
    pub fn interrupt(self, workspace: impl AsRef<Path>) -> Outcome {
        self.signal(libc::SIGINT);
        self.wait(workspace).expect_status(0)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if !self.has_ended {
            // SAFETY: has no preconditions. The group is the one that the unreaped child leads.
            unsafe { libc::kill(-(self.pid() as i32), libc::SIGKILL) };
            self.child.wait().ok();
        }
    }
}
