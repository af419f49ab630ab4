//! What became of the windows.

use serde::Serialize;

/// Each window ends as sent, refused or dropped, and until then it is queued.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CollectorCounts {
    /// `otlp`, `pyroscope` or `parca`; the second of a kind is `otlp2`.
    pub name: String,
    /// Without credentials or a query.
    pub url: String,
    pub sent: u64,
    /// In whole or in part.
    pub refused: u64,
    /// The oldest, at the cap of the spool or of the queue in memory.
    pub dropped_full: u64,
    /// Older than the collector accepts.
    pub dropped_expired: u64,
    /// Unreadable in the spool.
    pub dropped_damaged: u64,
    /// Still only in memory when the profiler ended.
    pub dropped_at_exit: u64,
    /// Kept in memory because the spool could not be written. That alone is no loss.
    pub unspooled: u64,
    /// Requests that were sent again.
    pub retries: u64,
    pub queued_windows: u64,
    pub queued_bytes: u64,
    /// When it last accepted a request, since the Unix epoch.
    pub last_success_ns: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Sent,
    Refused,
    Full,
    Expired,
    Damaged,
    AtExit,
}

impl CollectorCounts {
    /// By reason.
    pub fn dropped(&self) -> [(&'static str, u64); 4] {
        [
            ("full", self.dropped_full),
            ("expired", self.dropped_expired),
            ("damaged", self.dropped_damaged),
            ("at_exit", self.dropped_at_exit),
        ]
    }

    pub(super) fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Sent => &mut self.sent,
            Outcome::Refused => &mut self.refused,
            Outcome::Full => &mut self.dropped_full,
            Outcome::Expired => &mut self.dropped_expired,
            Outcome::Damaged => &mut self.dropped_damaged,
            Outcome::AtExit => &mut self.dropped_at_exit,
        } += 1;
    }

    /// For the end of a run; `None` if every window arrived.
    pub(super) fn shortfall(&self) -> Option<String> {
        let reasons =
            ["dropped from a full queue", "dropped as too old", "damaged", "lost at exit (see --spool)"];
        let dropped = self.dropped().map(|(_, count)| count).into_iter().zip(reasons);
        let others = [(self.refused, "refused"), (self.queued_windows, "left in the spool")];
        let missing: Vec<_> = dropped.chain(others).filter(|&(count, _)| count > 0).collect();
        let total = self.sent + missing.iter().map(|(count, _)| count).sum::<u64>();
        let words: Vec<_> = missing.iter().map(|(count, reason)| format!("{count} {reason}")).collect();
        let Self { name, url, sent, .. } = self;
        (!words.is_empty())
            .then(|| format!("{name} at {url} has {sent} of {total} windows: {}", words.join(", ")))
    }
}
