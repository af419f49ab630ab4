//! Tracing an error from the kernel to what caused it, and naming the fix.

use std::io::{self, ErrorKind};

use rustix::thread::CapabilitySet as Caps;

use super::checks::locked_down;
use super::facts::Facts;
use super::finding::{Finding, REPORT, Topic};
use crate::kernel::btf::MissingHelpers;
use crate::kernel::perf_sampler::ForbiddenProcess;

pub(super) const ANY_PROCESS_FIX: &str = "run it with sudo or with CAP_PERFMON";
const LOCKED_MEMORY_FIX: &str = "raise `ulimit -l` (LimitMEMLOCK in a unit) or kernel.perf_event_mlock_kb, grant \
                                 CAP_IPC_LOCK, or end this user's other profilers";

/// Says why the BPF sampler failed to start although `examine` found nothing broken.
pub fn explain(facts: &Facts, error: &anyhow::Error) -> Finding {
    let whole = format!("{error:#}");
    whole.lines().for_each(|line| log::debug!("{line}"));
    let cause = io_cause(error);
    let text = cause.map_or_else(
        || whole.lines().next().unwrap_or_default().to_owned(),
        |cause| format!("{error}: {cause}"),
    );
    let lacks_kernel_reads = ["unknown func bpf_probe_read", "cannot use helper bpf_probe_read"]
        .iter()
        .any(|it| whole.contains(it));
    if let Some(missing) = error.downcast_ref::<MissingHelpers>() {
        return Topic::Loading.broken(missing.to_string(), "upgrade to Linux 6.1.36 or later");
    }
    // The lockdown file is there only where securityfs is mounted.
    if lacks_kernel_reads {
        return locked_down();
    }
    let is_from_verifier = whole.contains("Verifier output: 0:");
    let refusal = cause.filter(|_| !is_from_verifier).and_then(|cause| with_fix(facts, cause, &text));
    match refusal {
        Some(Finding { text, fix, needs_sys_admin, .. }) => {
            Finding { needs_sys_admin, ..Topic::Loading.broken(text, fix) }
        }
        None => Topic::Loading.broken(text, REPORT),
    }
}

/// The same for the perf sampler.
pub fn explain_perf(facts: &Facts, error: &anyhow::Error) -> Finding {
    if let Some(process) = error.downcast_ref::<ForbiddenProcess>() {
        return Topic::Sampler.broken(process.to_string(), ANY_PROCESS_FIX);
    }
    let text = format!("{error:#}");
    // A kernel refuses the attributes that it does not know.
    if io_cause(error).is_some_and(|cause| matches!(cause.raw_os_error(), Some(libc::EINVAL | libc::E2BIG))) {
        return Topic::Sampler.broken(text, "use Linux 5.3 or later");
    }
    let refusal = io_cause(error).and_then(|cause| with_fix(facts, cause, &text));
    refusal.unwrap_or_else(|| Topic::Sampler.broken(text, REPORT))
}

/// For when not even our own user code may be sampled.
pub(super) fn perf_is_denied(facts: &Facts, error: &io::Error) -> Finding {
    let text = if is_too_paranoid(facts) && error.kind() == ErrorKind::PermissionDenied {
        format!("perf events are forbidden while kernel.perf_event_paranoid is {}", facts.perf_paranoia)
    } else {
        format!("cannot open a perf event: {error}")
    };
    with_fix(facts, error, &text).unwrap_or_else(|| Topic::Sampler.broken(text, REPORT))
}

fn io_cause(error: &anyhow::Error) -> Option<&io::Error> {
    error.chain().find_map(|cause| cause.downcast_ref())
}

/// Debian's kernels default to 3 and Ubuntu's to 4, and ignore `CAP_PERFMON` then.
fn is_too_paranoid(facts: &Facts) -> bool {
    facts.perf_paranoia > 2 && (facts.is_in_user_namespace || !facts.capabilities.contains(Caps::SYS_ADMIN))
}

/// `None` if the user can do nothing about the cause.
fn with_fix(facts: &Facts, cause: &io::Error, text: &str) -> Option<Finding> {
    let fix = match cause.raw_os_error() {
        _ if cause.kind() == ErrorKind::QuotaExceeded => LOCKED_MEMORY_FIX,
        Some(libc::ENOSYS) if !facts.has_seccomp => {
            "use a kernel built with CONFIG_BPF_SYSCALL and CONFIG_PERF_EVENTS"
        }
        Some(libc::EMFILE) => {
            "raise the limit on open files (ulimit -n): each CPU needs some, and without privileges two for each thread"
        }
        Some(libc::ENOMEM) => "free some memory, or raise the memory limit of this cgroup",
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) if is_too_paranoid(facts) => {
            let fix = "run it with sudo or with CAP_SYS_ADMIN, or lower that setting: \
                       sudo sysctl kernel.perf_event_paranoid=2";
            return Some(Finding { needs_sys_admin: true, ..Topic::Sampler.broken(text, fix) });
        }
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) if facts.has_seccomp => {
            "allow the bpf and perf_event_open system calls in this container's or service's seccomp filter"
        }
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => {
            "see whether SELinux or AppArmor denies bpf or perf_event_open (dmesg)"
        }
        _ => return None,
    };
    Some(Topic::Sampler.broken(text, fix))
}
