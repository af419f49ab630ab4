//! The loads. Each has a share for every CPU, and most add a byte to a file for each unit of work that they do.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::command::Run;
use crate::folders;

const BUILD: &str = r#"for name in deep branching; do gcc -O2 "$SRC/$name.c" -o $name; done
    echo '#include <regex>
    int main(int, char **words) { return std::regex_match(words[1], std::regex(words[2])); }' > large.cc"#;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Load {
    /// Long-running programs without frame pointers.
    Steady,
    /// Nearly every sample has a stack of its own.
    NewStacks,
    /// A compiler, an assembler and a linker, over and over.
    Churn,
    /// Library code under 40 frames of recursion, like the next two.
    Python,
    Java,
    Node,
    /// The C++ compiler.
    LargeBinary,
    /// 2,000 processes that take turns.
    Crowd,
    Idle,
}

impl Load {
    fn script(self) -> String {
        let for_each_cpu = |work: &str| format!("for cpu in $(seq $(nproc)); do {work} & done >> done; wait");
        for_each_cpu(match self {
            Self::Steady => {
                "./deep 40 9999 & xz -T1 < /dev/urandom > /dev/null &
                perl -e '$| = 1; while (1) { @a = sort map { rand } 1..999; print 1 }'"
            }
            Self::NewStacks => "./branching 9999",
            Self::Churn => "while :; do gcc -O2 $SRC/branching.c -o out$cpu; echo; done",
            Self::Python => "/usr/bin/python3 $SRC/busy.py",
            Self::Java => "java $SRC/Busy.java",
            Self::Node => "node $SRC/busy.js",
            Self::LargeBinary => "while :; do g++ -O2 -S large.cc -o /dev/null; echo; done",
            Self::Crowd => {
                "perl -e '$| = 1; for (2..2000 / `nproc`) { fork or last } srand;
                while (1) { select undef, undef, undef, rand 2; @a = sort map { rand } 1..999; print 1 }'"
            }
            Self::Idle => "sleep 9999",
        })
    }

    pub fn prepare(folder: &Path) -> Result<()> {
        shell(folder, BUILD).run()
    }

    /// It waits for [`Running::release`].
    pub fn start(self, folder: &Path) -> Result<Running> {
        Running::start(folder, &self.script())
    }
}

pub fn shell(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(folder).env("SRC", folders::root().join("tests/workloads"));
    command
}

pub struct Running {
    child: Child,
    done: PathBuf,
}

impl Running {
    /// The script waits for [`Self::release`].
    pub fn start(folder: &Path, script: &str) -> Result<Self> {
        let done = folder.join("done");
        fs::write(&done, "")?;
        let mut command = shell(folder, &format!("read -r; {script}"));
        Ok(Self { child: command.process_group(0).stdin(Stdio::piped()).start()?, done })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn release(&mut self) -> Result<()> {
        Ok(self.child.stdin.take().context("released twice")?.write_all(b"\n")?)
    }

    pub fn work_done(&self) -> u64 {
        fs::metadata(&self.done).map_or(0, |file| file.len())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let group = -(self.pid() as i32);
        super::usage::signal(group, libc::SIGKILL);
        // SAFETY: a null status is allowed. As the namespace's first process, we inherit the whole group.
        while unsafe { libc::waitpid(group, std::ptr::null_mut(), 0) } > 0 {}
    }
}
