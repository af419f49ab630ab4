//! The result of one check.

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

    pub(super) fn limited(self, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Limited, fix: fix.into(), ..self.fine(text) }
    }

    pub(super) fn broken(self, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { verdict: Verdict::Broken, ..self.limited(text, fix) }
    }
}
