//! Which upstream kernel is running, and whether it is too old or known to be unsafe.

pub struct Flaw {
    /// This continues a sentence that begins with the kernel's name.
    pub problem: &'static str,
    pub fix: &'static str,
}

pub fn flaw(release: &str, build: &str) -> Option<Flaw> {
    let upstream = Release::of(release, build)?;
    if upstream < Release(6, 1, 0) {
        Some(Flaw { problem: "is too old", fix: "upgrade to Linux 6.1.37 or later" })
    } else if upstream.deadlocks_on_user_reads() {
        Some(Flaw {
            problem: "can deadlock when BPF reads a user stack (CONFIG_HARDENED_USERCOPY)",
            fix: "upgrade to Linux 6.1.37, 6.3.11, 6.4 or later",
        })
    } else if deadlocks_on_throttling(release, build) {
        Some(Flaw {
            problem: "deadlocks when it throttles a CPU-clock event",
            fix: "upgrade to Linux 6.16-rc3 or later",
        })
    } else {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Release(u32, u32, u32);

impl Release {
    /// Debian and Ubuntu keep the third number of `release` at 0, and give the real one in `build`.
    fn of(release: &str, build: &str) -> Option<Self> {
        let named = Self::parse(release)?;
        let upstream =
            build.split(' ').filter_map(Self::parse).filter(|it| (it.0, it.1) == (named.0, named.1));
        upstream.chain([named]).max()
    }

    fn parse(text: &str) -> Option<Self> {
        let end = text.find(|next: char| !next.is_ascii_digit() && next != '.').unwrap_or(text.len());
        let mut numbers = text[..end].split('.').map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
    }

    /// Until "mm: Fix copy_from_user_nofault()", which is in 6.4 and went to the stable series of mid-2023,
    /// reading user memory from an interrupt could take a lock that the interrupted code held.
    fn deadlocks_on_user_reads(self) -> bool {
        self < Self(6, 1, 37) || (Self(6, 2, 0)..Self(6, 3, 11)).contains(&self)
    }
}

/// From the merge window of 6.16 until "perf: Fix the throttle error of some clock events" in its third release
/// candidate, throttling a CPU-clock event cancelled the timer from inside its own interrupt. No rate is safe
/// there, since the kernel may lower its cap at any time, and an idle CPU reaches any cap in the end.
fn deadlocks_on_throttling(release: &str, build: &str) -> bool {
    let is_early = |text: &str| ["rc0", "rc1", "rc2"].iter().any(|candidate| text.contains(candidate));
    Release::of(release, build) == Some(Release(6, 16, 0)) && (is_early(release) || is_early(build))
}
