//! What can go wrong in the library.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use profiler_profiles::printable;

/// Why a call failed. It prints as one line, with the fix where there is one.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// This process may not sample. The list is never empty.
    MissingPrivileges(Vec<Privilege>),
    /// The kernel or its settings do not allow sampling, whatever the privileges.
    Unsupported(String),
    /// A frequency, pattern, index or other argument is not valid, or two profiles are not alike.
    InvalidArgument(String),
    /// The input is no profile, is damaged, or is past a limit.
    InvalidProfile(String),
    /// Reading, writing or starting a command failed.
    #[non_exhaustive]
    Io {
        /// The file or program, if the call named one.
        path: Option<PathBuf>,
        /// The system's answer.
        cause: io::Error,
    },
}

/// What sampling needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Privilege {
    /// `CAP_BPF`.
    Bpf,
    /// `CAP_PERFMON`.
    Perfmon,
    /// `CAP_SYS_ADMIN`, which Debian's and Ubuntu's kernels want while `kernel.perf_event_paranoid` is above 2.
    SysAdmin,
    /// Running outside any user namespace, since capabilities inside one do not count.
    HostUserNamespace,
}

impl Error {
    pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: Some(path.into()), cause }
    }

    pub(super) fn io(cause: io::Error) -> Self {
        Self::Io { path: None, cause }
    }

    pub(super) fn invalid(cause: impl fmt::Display) -> Self {
        Self::InvalidArgument(format!("{cause:#}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MissingPrivileges(missing) => {
                let names: Vec<_> = missing.iter().map(Privilege::to_string).collect();
                write!(out, "sampling needs {}; root on the host has that", names.join(" and "))
            }
            Self::Unsupported(text) | Self::InvalidArgument(text) | Self::InvalidProfile(text) => {
                out.write_str(&printable(text))
            }
            Self::Io { path: Some(path), cause } => {
                out.write_str(&printable(&format!("{}: {cause}", path.display())))
            }
            Self::Io { path: None, cause } => cause.fmt(out),
        }
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Privilege {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Bpf => "CAP_BPF",
            Self::Perfmon => "CAP_PERFMON",
            Self::SysAdmin => "CAP_SYS_ADMIN while kernel.perf_event_paranoid is above 2",
            Self::HostUserNamespace => "the host's user namespace",
        })
    }
}
