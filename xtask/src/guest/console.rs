//! Reads the outcome of a run from the guest's console.

use anyhow::{Context, Result, bail};

const STATUS: &str = "job exited with status ";
/// Every report has one of these. The bracket ends a line's time, and so tells a report from a mere mention.
const FAULTS: [&str; 10] = [
    "Kernel panic",
    "Oops",
    "BUG:",
    "] WARNING:",
    "LOCKUP",
    "detected stall",
    "detected expedited stall",
    "blocked for more than",
    "Call Trace:",
    "Call trace:",
];

/// The lines in which the kernel reports a fault.
pub fn faults(console: &str) -> impl Iterator<Item = &str> {
    console.lines().map(str::trim).filter(|line| FAULTS.iter().any(|fault| line.contains(fault)))
}

pub fn job_status(console: &str) -> Result<u8> {
    if let Some(line) = faults(console).next() {
        bail!("the kernel reported a fault: {line}");
    }
    let (_, rest) = console.rsplit_once(STATUS).context("the guest stopped before its job ended")?;
    Ok(rest.split('.').next().unwrap_or_default().parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_status_of_a_job_that_ended() {
        assert_eq!(job_status("job exited with status 42.\r\n[ 3.1] reboot: Power down\r\n").unwrap(), 42);
    }

    #[test]
    fn a_job_that_never_ended_is_an_error() {
        assert!(job_status("[ 3.1] reboot: Power down\r\n").is_err());
    }

    #[test]
    fn a_kernel_fault_outranks_success() {
        let console =
            "[ 2.0] WARNING: CPU: 1 PID: 7 at kernel/events/core.c:1\r\njob exited with status 0.\r\n";
        assert!(job_status(console).unwrap_err().to_string().contains("kernel/events/core.c"));
    }

    #[test]
    fn each_debugging_check_is_heard() {
        for report in [
            "WARNING: possible circular locking dependency detected",
            "WARNING: suspicious RCU usage",
            "WARNING: kernel/events/core.c:1 at event_function+0x1/0x2, CPU#1: app/7",
            "[ BUG: Invalid wait context ]",
            "BUG: sleeping function called from invalid context at mm/vmalloc.c:1",
            "watchdog: CPU1: Watchdog detected hard LOCKUP on cpu 0",
            "INFO: task app:7 blocked for more than 120 seconds.",
            "Call Trace:",
        ] {
            assert!(
                job_status(&format!("[ 2.0] {report}\r\njob exited with status 0.")).is_err(),
                "{report}"
            );
        }
        assert_eq!(faults("[ 0.1] Spectre V2 : WARNING: Unprivileged eBPF is enabled").count(), 0);
    }
}
