//! The result of one check.

use std::fmt;

/// The fix for what should not have failed.
pub(super) const REPORT: &str = "run again with -v for the kernel's whole answer, and report it as a bug";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Fine,
    /// Recording works, but its profile lacks something.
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
    /// The perf sampler can do without it.
    pub concerns_only_bpf: bool,
}

impl Finding {
    pub(super) fn is_our_fault(&self) -> bool {
        self.fix == REPORT
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}. Fix: {}", self.text, self.fix)
    }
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
    Sampler,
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
            Self::Sampler => "sampler",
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
            concerns_only_bpf: matches!(self, Self::Privileges | Self::Lockdown | Self::Btf | Self::Loading),
        }
    }

    pub(super) fn limited(self, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Limited, fix: fix.into(), ..self.fine(text) }
    }

    pub(super) fn broken(self, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Broken, ..self.limited(text, fix) }
    }
}
