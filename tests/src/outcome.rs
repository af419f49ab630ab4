//! What a run left behind, and questions about its stacks.

use std::fmt;
use std::path::Path;
use std::process::ExitStatus;

use serde_json::Value;

/// Fewer samples than this prove nothing.
pub const ENOUGH: u64 = 15;

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// From `out.folded`.
    pub stacks: Stacks,
    /// From `stats.json`.
    pub stats: Value,
}

impl Outcome {
    pub(crate) fn new(folder: &Path, status: ExitStatus, stdout: &[u8], stderr: &[u8]) -> Self {
        let read = |name| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
        let stderr = String::from_utf8_lossy(stderr);
        // A container or a service does not get our environment, and so may fall back from BPF.
        assert!(!stderr.contains("report it as a bug"), "{stderr}");
        Self {
            status,
            stdout: String::from_utf8_lossy(stdout).into(),
            stderr: stderr.into(),
            stacks: Stacks::parse(&read("out.folded")),
            stats: serde_json::from_str(&read("stats.json")).unwrap_or_default(),
        }
    }

    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status.code(), Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn expect_said(&self, text: &str) {
        assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
    }

    #[track_caller]
    pub fn stat(&self, key: &str) -> u64 {
        self.stats[key].as_u64().unwrap_or_else(|| panic!("no {key} in {}", self.stats))
    }

    #[track_caller]
    pub fn expect_accounted(self) -> Self {
        let parts = ["recorded", "idle", "out_of_scope", "blocked", "lost"].map(|key| self.stat(key));
        assert_eq!(self.stat("ticks"), parts.iter().sum::<u64>(), "{}", self.stats);
        if let Some(off_cpu_ns) = self.stats["waits"]["off_cpu_ns"].as_u64() {
            // Folded text then counts wall time in periods, and each line is rounded.
            let periods = (self.stat("cpu_ns") + off_cpu_ns) * self.stat("frequency") / 1_000_000_000;
            assert!(periods.abs_diff(self.stacks.total()) <= self.stacks.0.len() as u64, "{}", self.stats);
        } else {
            assert_eq!(self.stat("recorded"), self.stacks.total());
        }
        self
    }

    #[track_caller]
    pub fn expect_no_loss(self) -> Self {
        assert_eq!(self.stat("lost"), 0, "{}", self.stats);
        self.expect_accounted()
    }
}

/// Folded stacks. A pattern is frames from root to leaf, with spaces between them. They must touch, except
/// at `..`. In a frame, `*` is any text and `·` is a space. It may leave out the file in `f (a.py)`, since whether two
/// functions with one name were both sampled is often chance.
pub struct Stacks(pub Vec<(Vec<String>, u64)>);

impl Stacks {
    pub fn parse(folded: &str) -> Self {
        let line = |line: &str| {
            let (frames, count) = line.rsplit_once(' ').unwrap();
            (frames.split(';').map(str::to_owned).collect(), count.parse().unwrap())
        };
        Self(folded.lines().map(line).collect())
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    pub fn matching(&self, pattern: &str) -> Self {
        Self(self.0.iter().filter(|(frames, _)| holds(frames, pattern)).cloned().collect())
    }

    pub fn without(&self, pattern: &str) -> Self {
        Self(self.0.iter().filter(|(frames, _)| !holds(frames, pattern)).cloned().collect())
    }

    pub fn count(&self, pattern: &str) -> u64 {
        self.matching(pattern).total()
    }

    pub fn has_some(&self, pattern: &str) -> bool {
        self.count(pattern) >= ENOUGH
    }

    #[track_caller]
    pub fn expect_some(&self, pattern: &str) {
        assert!(self.has_some(pattern), "too few samples in `{pattern}`:\n{self}");
    }

    #[track_caller]
    pub fn expect_none(&self, pattern: &str) {
        assert_eq!(self.count(pattern), 0, "samples in `{pattern}`:\n{}", self.matching(pattern));
    }

    /// Every sample in the pattern's last frame has the whole pattern.
    #[track_caller]
    pub fn expect_whole(&self, pattern: &str) {
        self.expect_some(pattern);
        let others = self.matching(pattern.rsplit(' ').next().unwrap()).without(pattern);
        assert_eq!(others.total(), 0, "not all are `{pattern}`:\n{others}");
    }

    #[track_caller]
    pub fn expect_share(&self, pattern: &str, at_least: f64) {
        self.expect_some(pattern);
        let share = self.count(pattern) as f64 / self.total() as f64;
        assert!(share >= at_least, "only {share:.3} of the samples are `{pattern}`:\n{self}");
    }
}

impl fmt::Display for Stacks {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut stacks: Vec<_> = self.0.iter().collect();
        stacks
            .sort_by_key(|(frames, count)| (!frames.iter().any(|it| it == "[truncated]"), u64::MAX - count));
        for (frames, count) in stacks.into_iter().take(25) {
            // The two ends of a deep stack say the most.
            let (root, rest) = frames.split_at(frames.len().min(4));
            let (middle, leaf) = rest.split_at(rest.len().saturating_sub(20));
            let gap = if middle.is_empty() { "" } else { "..;" };
            writeln!(out, "{count:5} {};{gap}{}", root.join(";"), leaf.join(";"))?;
        }
        Ok(())
    }
}

fn holds(mut frames: &[String], pattern: &str) -> bool {
    pattern.split(" .. ").all(|run| {
        let run: Vec<_> = run.split(' ').map(|frame| frame.replace('·', " ")).collect();
        let fits = |window: &[String]| run.iter().zip(window).all(|(wanted, frame)| names(wanted, frame));
        frames.windows(run.len()).position(fits).map(|at| frames = &frames[at + run.len()..]).is_some()
    })
}

fn names(pattern: &str, frame: &str) -> bool {
    let without_file = frame.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
    glob(pattern, frame) || without_file.is_some_and(|(name, _)| glob(pattern, name))
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start)
        .is_some_and(|text| (0..=text.len()).any(|at| text.get(at..).is_some_and(|end| glob(rest, end))))
}
