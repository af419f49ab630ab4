//! Which upstream kernel is running.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(u32, u32, u32);

impl Release {
    pub const OLDEST: Self = Self(6, 1, 0);

    /// Debian and Ubuntu keep the third number of `release` at 0, and give the real one in `build`.
    pub fn of(release: &str, build: &str) -> Option<Self> {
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
    pub fn can_deadlock(self) -> bool {
        self < Self(6, 1, 37) || (Self(6, 2, 0)..Self(6, 3, 11)).contains(&self)
    }
}

/// From the merge window of 6.16 until "perf: Fix the throttle error of some clock events" in its third release
/// candidate, throttling a CPU-clock event cancelled the timer from inside its own interrupt. No rate is safe
/// there, since the kernel may lower its cap at any time, and an idle CPU reaches any cap in the end.
pub fn deadlocks_on_throttling(release: &str, build: &str) -> bool {
    let is_early = |text: &str| ["rc0", "rc1", "rc2"].iter().any(|candidate| text.contains(candidate));
    Release::of(release, build) == Some(Release(6, 16, 0)) && (is_early(release) || is_early(build))
}
