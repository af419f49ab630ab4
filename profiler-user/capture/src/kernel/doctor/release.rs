//! Which upstream kernel is running, and whether it is known to deadlock. No probe could tell that safely.

pub struct Flaw {
    /// This continues a sentence that begins with the kernel's name.
    pub problem: &'static str,
    pub fix: &'static str,
    pub concerns_only_bpf: bool,
}

pub fn flaw(release: &str, build: &str) -> Option<Flaw> {
    let upstream = Release::of(release, build)?;
    if upstream.deadlocks_on_user_reads() {
        Some(Flaw {
            problem: "can deadlock when BPF reads a user stack (CONFIG_HARDENED_USERCOPY)",
            fix: "upgrade to Linux 6.1.36, 6.3.10, 6.4 or later",
            concerns_only_bpf: true,
        })
    } else if deadlocks_on_throttling(release, build) {
        Some(Flaw {
            problem: "deadlocks when it throttles a CPU-clock event",
            fix: "upgrade to Linux 6.16-rc3 or later",
            concerns_only_bpf: false,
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

    /// Since "mm/usercopy: Detect vmalloc overruns" in 5.19, reading user memory from an interrupt could take a lock
    /// that the interrupted code held. "mm: Fix copy_from_user_nofault()" mended that in 6.1.36, 6.3.10 and 6.4.
    fn deadlocks_on_user_reads(self) -> bool {
        (Self(5, 19, 0)..Self(6, 1, 36)).contains(&self) || (Self(6, 2, 0)..Self(6, 3, 10)).contains(&self)
    }
}

/// From the merge window of 6.16 until "perf: Fix the throttle error of some clock events" in its third release
/// candidate, throttling a CPU-clock event cancelled the timer from inside its own interrupt. No rate is safe
/// there, since the kernel may lower its cap at any time, and an idle CPU reaches any cap in the end.
fn deadlocks_on_throttling(release: &str, build: &str) -> bool {
    let is_early = |text: &str| ["rc0", "rc1", "rc2"].iter().any(|candidate| text.contains(candidate));
    Release::of(release, build) == Some(Release(6, 16, 0)) && (is_early(release) || is_early(build))
}
