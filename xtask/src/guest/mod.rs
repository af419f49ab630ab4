//! Runs a command in a QEMU guest that sees this machine's files, read-only.

mod console;
mod debian;
mod debug;
mod emulator;
mod initramfs;
mod kernel;
mod share;
mod system;

use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow};

pub use self::initramfs::Job;
use self::kernel::Kernel;
pub use self::kernel::Series;
use self::share::Share;
use crate::command::Run;

/// Prints the job's output and returns its exit status. A fault of the guest itself is an error.
pub fn run(series: Series, job: &Job) -> Result<u8> {
    let kernel = Kernel::fetch(series)?;
    let (ended, console) = boot(&kernel, job)?;
    match ended {
        None => Err(anyhow!("timed out after {} s", job.timeout.as_secs())),
        Some(status) if !status.success() => Err(anyhow!("QEMU failed ({status})")),
        Some(_) => console::job_status(&console),
    }
    .inspect_err(|_| eprintln!("== The guest's console\n{console}"))
    .with_context(|| format!("Linux {}", kernel.release))
}

/// For a job that provokes the kernel: the lines for which [`run`] would fail.
pub fn faults(series: Series, job: &Job) -> Result<Vec<String>> {
    let (_, console) = boot(&Kernel::fetch(series)?, job)?;
    Ok(console::faults(&console).map(Into::into).collect())
}

/// Returns how QEMU ended, unless it timed out, and what the console showed.
fn boot(kernel: &Kernel, job: &Job) -> Result<(Option<ExitStatus>, String)> {
    eprintln!("== Linux {}", kernel.release);
    let scratch = tempfile::Builder::new().prefix("profiler-guest-").tempdir()?;
    initramfs::write(scratch.path(), kernel, job)?;
    let mut qemu = emulator::command(scratch.path(), kernel)?;
    let _share = Share::start(scratch.path())?;

    let mut qemu = qemu.start()?;
    let mut output = qemu.stdout.take().context("no pipe from QEMU")?;
    let relay = thread::spawn(move || io::copy(&mut output, &mut io::stdout()));
    let ended = wait_or_kill(&mut qemu, job.timeout)?;
    relay.join().map_err(|_| anyhow!("lost the guest's output"))??;

    let console = fs::read(scratch.path().join("console")).unwrap_or_default();
    Ok((ended, String::from_utf8_lossy(&console).into()))
}

/// `None` if the child had to be killed.
fn wait_or_kill(child: &mut Child, timeout: Duration) -> Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < timeout {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(Duration::from_millis(50));
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}
