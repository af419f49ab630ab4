//! The phases of a run, with how long each took and whether it failed.

use std::time::Instant;

use anyhow::{Result, ensure};

#[derive(Default)]
pub struct Phases {
    summary: String,
    total_seconds: u64,
    failed: Vec<String>,
}

impl Phases {
    /// A failure is printed and remembered, so that one run can show them all. Returns whether the phase passed.
    pub fn run(&mut self, name: &str, work: impl FnOnce() -> Result<()>) -> bool {
        eprintln!("== {name}");
        let started = Instant::now();
        let result = work();
        let seconds = started.elapsed().as_secs_f64().round() as u64;
        let mut line = row(seconds, name);
        if let Err(error) = &result {
            eprintln!("{error:#}");
            line += ": FAILED";
            self.failed.push(name.into());
        }
        eprintln!("== {}", line.trim_start());
        self.summary += &format!("{line}\n");
        self.total_seconds += seconds;
        result.is_ok()
    }

    pub fn finish(self) -> Result<()> {
        eprintln!("\n{}{}", self.summary, row(self.total_seconds, "in all"));
        ensure!(self.failed.is_empty(), "failed: {}", self.failed.join(", "));
        Ok(())
    }
}

fn row(seconds: u64, name: &str) -> String {
    format!("{:3}:{:02}  {name}", seconds / 60, seconds % 60)
}
