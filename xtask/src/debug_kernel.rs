//! Runs the tests and a long churn on a kernel that checks its own locking, and fails on any report from it.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use crate::command::{Run, at_root};
use crate::folders;
use crate::guest::{self, Job, Series};
use crate::suite::{self, Build};

/// The checks make this kernel several times slower than the others.
const TESTS_TIMEOUT: Duration = Duration::from_secs(2 * 3600);
/// For booting, compiling the workloads and writing the last profile.
const SPARE_TIME: Duration = Duration::from_secs(900);

/// The kernel's own crash test takes a spinlock and returns to user space with it.
const PROVOKE: &str = "modprobe lkdtm && mount -t debugfs none /sys/kernel/debug &&
                       echo SPINLOCKUP > /sys/kernel/debug/provoke-crash/DIRECT";
/// What lockdep, the sleep-in-atomic check and the guest's last step must then say, each in one of these ways. The
/// second depends on whether the shell is preempted before its next system call.
const PROVOKED: [&[&str]; 3] = [
    &["lock held when returning to user space"],
    &["sleeping function", "scheduling while atomic"],
    &["lockdep was off"],
];

#[derive(Args)]
pub struct DebugKernelArgs {
    /// How long the churn lasts; 0 leaves it out.
    #[arg(long, default_value_t = 30)]
    minutes: u16,
    /// Leave the tests out.
    #[arg(long, conflicts_with = "filters")]
    no_tests: bool,
    /// Run only the tests whose names contain one of these.
    filters: Vec<String>,
}

pub fn check(args: &DebugKernelArgs) -> Result<()> {
    at_root("scripts/setup").arg("--guests").run()?;
    expect_provoked_reports()?;
    // The churn is worth running even if a test has failed.
    let mut tested = Ok(());
    if !args.no_tests {
        tested = suite::in_guests(&[Series::Debug], &args.filters, TESTS_TIMEOUT);
    }
    if args.minutes > 0 {
        churn(args.minutes)?;
    }
    tested?;
    println!("The kernel reported nothing, and lockdep was on to the end.");
    Ok(())
}

/// Silence proves nothing unless a fault would have been heard.
fn expect_provoked_reports() -> Result<()> {
    println!("Provoking a fault in the kernel, which also kills the guest's shell.");
    let faults = guest::faults(Series::Debug, &job(PROVOKE.into(), Duration::ZERO))?;
    for expected in PROVOKED {
        let is_reported = faults.iter().any(|fault| expected.iter().any(|words| fault.contains(words)));
        ensure!(is_reported, "a deliberate fault did not bring the report {expected:?}, but {faults:#?}");
    }
    println!("A deliberate fault was reported.");
    Ok(())
}

fn churn(minutes: u16) -> Result<()> {
    Build::NATIVE.profiler()?;
    let job = job(format!("xtask/sh/churn {minutes}"), Duration::from_secs(60 * u64::from(minutes)));
    ensure!(guest::run(Series::Debug, &job)? == 0, "the profiler failed under churn");
    Ok(())
}

fn job(script: String, length: Duration) -> Job {
    let variables = Build::NATIVE.variables();
    Job { script, folder: folders::root().into(), variables, timeout: length + SPARE_TIME }
}
