//! Loading the BPF programs as a recording does, and explaining why the kernel refused.

use anyhow::Result;
use profiler_profiles::Glob;
use profiler_support::sync::lock;
use rustix::thread::CapabilitySet as Caps;

use super::checks::locked_down;
use super::facts::Facts;
use super::finding::{Finding, Topic};
use super::release;
use crate::kernel::{LoadOptions, comm_pattern, load};
use crate::pipeline::Options;

const REPORT: &str = "run again with -v for the kernel's whole answer, and report it as a bug";

/// Loads every program, those for runtimes too, and samples nothing.
pub fn try_loading(facts: &Facts, frequency: u32) -> Finding {
    load_all(frequency).unwrap_or_else(|error| explain(facts, &error))
}

fn load_all(frequency: u32) -> Result<Finding> {
    // With every kind of scope, the verifier can skip no part of the programs.
    let options = Options { records_waits: true, ..Options::at(frequency) };
    let comm_patterns = vec![comm_pattern(&Glob::new("*")?)];
    let loaded = load(&LoadOptions { options, filters_pids: true, comm_patterns, chooses_cgroups: true })?;
    let mut programs = lock(&loaded.programs);
    for name in programs.not_loaded() {
        if let Err(error) = programs.load(&name) {
            log::debug!("{error:#}");
            let text = format!("the kernel refused {name}, which a recording can do without");
            return Ok(Topic::Loading.limited(text, REPORT));
        }
    }
    let cpus = loaded.sampler.cpu_count();
    Ok(Topic::Loading.fine(format!("accepted, with a clock event on each of {cpus} CPUs")))
}

/// Says why loading failed although `examine` found nothing broken.
pub fn explain(facts: &Facts, error: &anyhow::Error) -> Finding {
    let whole = format!("{error:#}");
    whole.lines().for_each(|line| log::debug!("{line}"));
    let cause = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>());
    let text = cause.map_or_else(
        || whole.lines().next().unwrap_or_default().to_owned(),
        |cause| format!("{error}: {cause}"),
    );
    let lacks_kernel_reads = ["unknown func bpf_probe_read", "cannot use helper bpf_probe_read"]
        .iter()
        .any(|it| whole.contains(it));
    let fix = match cause.and_then(std::io::Error::raw_os_error) {
        // The lockdown file is there only where securityfs is mounted.
        _ if lacks_kernel_reads => return locked_down(),
        Some(libc::ENOSYS) if !facts.has_seccomp => {
            "use a kernel built with CONFIG_BPF_SYSCALL and CONFIG_PERF_EVENTS"
        }
        Some(libc::EMFILE) => "raise the limit on open files (ulimit -n): each CPU needs one",
        Some(libc::ENOMEM) => "free some memory, or raise the memory limit of this cgroup",
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) if !whole.contains("Verifier output: 0:") => {
            if facts.perf_paranoia > 2 && !facts.capabilities.contains(Caps::SYS_ADMIN) {
                let fix = "this kernel wants CAP_SYS_ADMIN while kernel.perf_event_paranoid is above 2: \
                           sudo sysctl kernel.perf_event_paranoid=2";
                return Finding { needs_sys_admin: true, ..Topic::Loading.broken(text, fix) };
            } else if facts.has_seccomp {
                "allow the bpf and perf_event_open system calls in this container's or service's seccomp filter"
            } else {
                "see whether SELinux or AppArmor denies bpf or perf_event_open (dmesg), or raise ulimit -l"
            }
        }
        // Only `--skip-kernel-check` gets this far on a kernel with a flaw.
        _ => match release::flaw(&facts.release, &facts.build) {
            Some(flaw) => flaw.fix,
            None => REPORT,
        },
    };
    Topic::Loading.broken(text, fix)
}
