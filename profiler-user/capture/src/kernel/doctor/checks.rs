//! The checks that load nothing.

use rustix::thread::CapabilitySet as Caps;

use super::facts::Facts;
use super::finding::{Finding, Topic};
use super::release;
use crate::kernel::btf::BTF_PATH;

/// This is the smallest set that gives whole, named stacks.
const SETCAP: &str =
    "cap_bpf,cap_perfmon,cap_syslog,cap_sys_ptrace,cap_dac_read_search,cap_checkpoint_restore";

pub fn examine(facts: &Facts, frequency: u32) -> Vec<Finding> {
    let checks = [kernel, privileges, processes, lockdown, btf, proc_mount, kernel_names];
    checks.iter().map(|check| check(facts)).chain([rate(facts, frequency)]).collect()
}

fn kernel(facts: &Facts) -> Finding {
    let name = &facts.release;
    match release::flaw(name, &facts.build) {
        Some(flaw) => Finding {
            concerns_only_bpf: flaw.concerns_only_bpf,
            ..Topic::Kernel.broken(
                format!("Linux {name} {}", flaw.problem),
                format!("{}; if it has the fix backported, pass --skip-kernel-check", flaw.fix),
            )
        },
        None => Topic::Kernel.fine(format!("Linux {name}")),
    }
}

fn missing(facts: &Facts, needed: &[(Caps, &str)]) -> Option<String> {
    // CAP_SYS_ADMIN includes those that were split from it.
    let split_off = Caps::BPF | Caps::PERFMON | Caps::CHECKPOINT_RESTORE;
    let held = facts.capabilities
        | if facts.capabilities.contains(Caps::SYS_ADMIN) { split_off } else { Caps::empty() };
    let names: Vec<_> =
        needed.iter().filter(|(any_of, _)| !held.intersects(*any_of)).map(|&(_, name)| name).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn grant(facts: &Facts, names: &str) -> String {
    if facts.is_root {
        format!("give this container or service {names}")
    } else {
        // Debian's kernels then ignore CAP_PERFMON.
        let more = if facts.perf_paranoia > 2 { ",cap_sys_admin" } else { "" };
        let path = &facts.own_path;
        format!(
            "run it with sudo, or let only trusted users run the binary and: sudo setcap {SETCAP}{more}+ep {path}"
        )
    }
}

fn privileges(facts: &Facts) -> Finding {
    if facts.is_in_user_namespace {
        return Topic::Privileges.broken(
            "this is a user namespace, whose capabilities do not count for BPF",
            "run it as the host's root, outside any rootless container",
        );
    }
    match missing(facts, &[(Caps::BPF, "CAP_BPF"), (Caps::PERFMON, "CAP_PERFMON")]) {
        Some(names) if facts.is_root => {
            Topic::Privileges.broken(format!("root, but without {names}"), grant(facts, &names))
        }
        Some(names) => {
            Topic::Privileges.broken(format!("not root, and without {names}"), grant(facts, &names))
        }
        None => Topic::Privileges.fine(if facts.is_root { "root" } else { "CAP_BPF and CAP_PERFMON" }),
    }
}

fn processes(facts: &Facts) -> Finding {
    let needed = [
        (Caps::SYS_PTRACE, "CAP_SYS_PTRACE"),
        (Caps::DAC_READ_SEARCH | Caps::DAC_OVERRIDE, "CAP_DAC_READ_SEARCH"),
        (Caps::CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE"),
    ];
    match missing(facts, &needed) {
        Some(names) => Topic::Processes.limited(
            format!("without {names}, other users' programs or deleted libraries get no names"),
            grant(facts, &names),
        ),
        None => Topic::Processes.fine("their mappings and files can be read"),
    }
}

pub(super) fn locked_down() -> Finding {
    Topic::Lockdown.broken(
        "the kernel is in confidentiality lockdown, which forbids BPF to read kernel memory",
        "boot with lockdown=integrity, or without Secure Boot",
    )
}

fn lockdown(facts: &Facts) -> Finding {
    match facts.lockdown.as_deref() {
        Some("confidentiality") => locked_down(),
        Some(mode) => Topic::Lockdown.fine(mode),
        None => Topic::Lockdown.fine("not reported"),
    }
}

fn btf(facts: &Facts) -> Finding {
    if facts.has_btf {
        return Topic::Btf.fine(BTF_PATH);
    }
    Topic::Btf.broken(
        format!("the kernel has no BTF type information at {BTF_PATH}"),
        "use a kernel built with CONFIG_DEBUG_INFO_BTF=y; in a container, mount /sys",
    )
}

fn proc_mount(facts: &Facts) -> Finding {
    if facts.proc_is_ours {
        return Topic::Proc.fine("shows this PID namespace");
    }
    Topic::Proc.broken(
        "/proc is missing or shows another PID namespace",
        "mount this namespace's own: unshare --mount-proc, or mount -t proc proc /proc",
    )
}

fn kernel_names(facts: &Facts) -> Finding {
    let hidden = |cause: &str, fix: String| {
        Topic::KernelNames.limited(format!("kernel frames get no names {cause}"), fix)
    };
    match (facts.sees_kernel_addresses, missing(facts, &[(Caps::SYSLOG, "CAP_SYSLOG")])) {
        (true, _) => Topic::KernelNames.fine("/proc/kallsyms shows addresses"),
        _ if facts.kptr_restrict >= 2 => {
            hidden("while kernel.kptr_restrict is 2", "sudo sysctl kernel.kptr_restrict=1".into())
        }
        (_, Some(names)) => hidden("without CAP_SYSLOG", grant(facts, &names)),
        (_, None) => hidden(
            "since /proc/kallsyms lists none",
            "use a kernel with CONFIG_KALLSYMS, and do not mask the file".into(),
        ),
    }
}

fn rate(facts: &Facts, frequency: u32) -> Finding {
    match facts.max_sample_rate {
        Some(cap) if frequency > cap => Topic::Rate.broken(
            format!("{frequency} Hz is above the kernel's cap of {cap} Hz"),
            format!(
                "use --freq {cap} or less, or: sudo sysctl kernel.perf_event_max_sample_rate={frequency}"
            ),
        ),
        Some(cap) => Topic::Rate.fine(format!("{frequency} Hz, and the kernel allows {cap} Hz")),
        None => Topic::Rate.fine(format!("{frequency} Hz")),
    }
}
