//! What this kernel and these privileges allow, and the fix for each thing that is missing.

mod facts;
mod naming;
mod release;

use rustix::thread::CapabilitySet as Caps;

pub use self::facts::Facts;
pub use self::naming::try_naming;
use self::release::{Release, deadlocks_on_throttling};
use super::btf::BTF_PATH;

/// The least set that gives whole, named stacks.
const SETCAP: &str =
    "cap_bpf,cap_perfmon,cap_syslog,cap_sys_ptrace,cap_dac_read_search,cap_checkpoint_restore";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Fine,
    /// Recording works, with fewer names.
    Limited,
    Broken,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub topic: Topic,
    pub verdict: Verdict,
    pub text: String,
    /// Empty when all is fine.
    pub fix: String,
    /// Whether `CAP_SYS_ADMIN` would lift the kernel's refusal.
    pub needs_sys_admin: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Kernel,
    Privileges,
    Processes,
    Lockdown,
    Btf,
    Proc,
    KernelNames,
    Rate,
    Loading,
    ProgramNames,
}

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Privileges => "privileges",
            Self::Processes => "other processes",
            Self::Lockdown => "lockdown",
            Self::Btf => "BTF",
            Self::Proc => "/proc",
            Self::KernelNames => "kernel names",
            Self::Rate => "rate",
            Self::Loading => "BPF programs",
            Self::ProgramNames => "program names",
        }
    }

    pub fn fine(self, text: impl Into<String>) -> Finding {
        Finding {
            topic: self,
            verdict: Verdict::Fine,
            text: text.into(),
            fix: String::new(),
            needs_sys_admin: false,
        }
    }

    fn limited(self, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Limited, fix: fix.into(), ..self.fine(text) }
    }

    fn broken(self, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Broken, ..self.limited(text, fix) }
    }
}

/// Loads nothing.
pub fn examine(facts: &Facts, frequency: u32) -> Vec<Finding> {
    let checks = [kernel, privileges, processes, lockdown, btf, proc_mount, kernel_names];
    checks.iter().map(|check| check(facts)).chain([rate(facts, frequency)]).collect()
}

/// Why loading failed although `examine` found nothing broken.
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
        _ if Release::of(&facts.release, &facts.build).is_some_and(|it| it < Release::OLDEST) => {
            "upgrade to Linux 6.1.37 or later"
        }
        _ => "run again with -v for the kernel's whole answer, and report it as a bug",
    };
    Topic::Loading.broken(text, fix)
}

fn kernel(facts: &Facts) -> Finding {
    const OVERRIDE: &str = "if it has the changes backported, pass --skip-kernel-check";
    let name = &facts.release;
    match Release::of(name, &facts.build) {
        Some(release) if release < Release::OLDEST => Topic::Kernel.broken(
            format!("Linux {name} is too old"),
            format!("upgrade to Linux 6.1.37 or later; {OVERRIDE}"),
        ),
        Some(release) if release.can_deadlock() => Topic::Kernel.broken(
            format!("Linux {name} can deadlock when BPF reads a user stack (CONFIG_HARDENED_USERCOPY)"),
            format!("upgrade to Linux 6.1.37, 6.3.11, 6.4 or later; {OVERRIDE}"),
        ),
        _ if deadlocks_on_throttling(name, &facts.build) => Topic::Kernel.broken(
            format!("Linux {name} deadlocks when it throttles a CPU-clock event"),
            format!("upgrade to Linux 6.16-rc3 or later; {OVERRIDE}"),
        ),
        _ => Topic::Kernel.fine(format!("Linux {name}")),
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

fn locked_down() -> Finding {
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

#[cfg(test)]
mod tests;
