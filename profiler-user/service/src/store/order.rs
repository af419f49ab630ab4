//! When each window was written. Its name cannot tell, since the wall clock may have been set at any time.
//!
//! Windows are grouped into spans in which the clock ran evenly. Within one boot, the uptime tells how far apart
//! two spans are. Only the wall clock can tell how long a machine was off, and it is believed once it has held.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::LazyLock;

use profiler_support::clock::{self, MILLISECOND_NS};
use profiler_support::files::Folder;
use serde::{Deserialize, Serialize};

use super::layout::ORDER;

/// The clock has to hold for this long after a boot before the time that the machine was off counts.
pub(super) const PROBATION_MS: i64 = 3_600_000;
/// A window arrives some seconds after its end, so the uptime cannot show a smaller step.
const STEP_MS: i64 = 10_000;
/// A window that starts this much before the last one's end shows that the clock was set back.
const OVERLAP_MS: i64 = 100;
const MAX_SPANS: usize = 256;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// No clock gives more, and sums of such times cannot overflow.
const MAX_TIME_MS: u64 = 1 << 45;

/// A reading of the clock that nobody can set.
pub(super) struct Uptime {
    pub boot_id: String,
    pub ms: i64,
}

/// Its times are those of the wall clock as it was then, in Unix milliseconds.
#[derive(Default, Serialize, Deserialize)]
struct Span {
    /// Empty for the moment at which a store without spans was last written.
    boot_id: String,
    boot_ms: i64,
    start_ms: i64,
    end_ms: i64,
    /// Windows of no span, dated up to this, were in the store when it began.
    found_until_ms: i64,
}

#[derive(Default)]
pub(super) struct WriteOrder {
    /// Oldest first.
    spans: Vec<Span>,
    /// For each span, what turns its times into those of the newest.
    shifts: Vec<i64>,
}

impl Uptime {
    pub fn now() -> Self {
        static BOOT_ID: LazyLock<String> = LazyLock::new(|| {
            let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
            // Without it, each run counts as a boot.
            id.map_or_else(|_| fastrand::u64(..).to_string(), |id| id.trim().into())
        });
        Self { boot_id: BOOT_ID.clone(), ms: clock::uptime_ns() / MILLISECOND_NS }
    }
}

impl Span {
    fn holds(&self, time_ms: i64) -> bool {
        !self.boot_id.is_empty() && (self.start_ms..self.end_ms.max(self.start_ms + 1)).contains(&time_ms)
    }

    fn is_sound(&self) -> bool {
        let times = [self.boot_ms, self.start_ms, self.end_ms, self.found_until_ms];
        times.iter().all(|time| time.unsigned_abs() < MAX_TIME_MS)
    }
}

impl WriteOrder {
    /// If the file is missing or damaged, the windows that are there go by their names.
    pub fn load(root: &Folder) -> Self {
        let read =
            |file: std::fs::File| serde_json::from_reader(io::BufReader::new(file.take(MAX_FILE_BYTES))).ok();
        let spans: Option<Vec<Span>> = root.open_file(ORDER).ok().and_then(read);
        let spans = spans.filter(|spans| spans.len() <= MAX_SPANS && spans.iter().all(Span::is_sound));
        let spans = spans.unwrap_or_default();
        Self { shifts: shifts(&spans), spans }
    }

    /// It overwrites the file in place, which needs no room on a full disk.
    pub fn save(&self, root: &Folder) -> io::Result<()> {
        let file = match root.open_file(ORDER) {
            Err(error) if error.kind() == ErrorKind::NotFound => root.create_file(ORDER)?,
            // A hard link would lead the write to a file that is not the store's, or to a backup.
            Ok(file) if file.metadata()?.nlink() > 1 => {
                root.remove(ORDER).and_then(|()| root.create_file(ORDER))?
            }
            opened => opened?,
        };
        let text = serde_json::to_vec(&self.spans)?;
        file.write_all_at(&text, 0).and_then(|()| file.set_len(text.len() as u64))
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// For a store that has windows but no spans: the wall clock's time when it was last written.
    pub fn start_from(&mut self, time_ns: i64) {
        let time_ms = time_ns / MILLISECOND_NS;
        self.spans.push(Span { start_ms: time_ms, end_ms: time_ms, ..Span::default() });
        self.shifts = shifts(&self.spans);
    }

    /// Whether the window that starts then has its place already.
    pub fn knows(&self, start_ns: i64) -> bool {
        let start_ms = start_ns / MILLISECOND_NS;
        self.spans.iter().any(|span| span.holds(start_ms)) || self.found_by(start_ms).is_some()
    }

    fn found_by(&self, start_ms: i64) -> Option<usize> {
        self.spans.iter().position(|span| span.start_ms < start_ms && start_ms <= span.found_until_ms)
    }

    /// Adds a window that has just ended. `found_until_ns` is the start of the latest window that is dated after
    /// it and has no place. Returns whether the times of earlier windows have changed.
    pub fn add(&mut self, time: &Range<i64>, uptime: Uptime, found_until_ns: Option<i64>) -> bool {
        let (start_ms, end_ms) = (time.start / MILLISECOND_NS, time.end / MILLISECOND_NS);
        let found_until_ms = found_until_ns.unwrap_or(0) / MILLISECOND_NS;
        let next =
            Span { boot_id: uptime.boot_id, boot_ms: end_ms - uptime.ms, start_ms, end_ms, found_until_ms };
        let goes_on = |last: &Span| {
            last.boot_id == next.boot_id
                && (last.boot_ms - next.boot_ms).abs() < STEP_MS
                && start_ms > last.end_ms - OVERLAP_MS
                && found_until_ns.is_none()
        };
        let is_new = !self.spans.last().is_some_and(goes_on);
        match self.spans.last_mut() {
            Some(last) if !is_new => last.end_ms = end_ms,
            _ => self.spans.push(next),
        }
        if self.spans.len() > MAX_SPANS {
            self.spans.remove(0);
        }
        let before = std::mem::replace(&mut self.shifts, shifts(&self.spans));
        is_new || before != self.shifts
    }

    /// The end of the newest window.
    pub fn now_ms(&self) -> i64 {
        self.spans.last().map_or(0, |span| span.end_ms)
    }

    /// When the window with these times in its name was written, on the clock of [`Self::now_ms`].
    pub fn written_ms(&self, time: &Range<i64>) -> i64 {
        let (start_ms, end_ms) = (time.start / MILLISECOND_NS, time.end / MILLISECOND_NS);
        // Where the clock has passed a time twice, the later pass counts, so no window goes early.
        if let Some(at) = self.spans.iter().rposition(|span| span.holds(start_ms)) {
            return end_ms.min(self.spans[at].end_ms) + self.shifts[at];
        }
        if let Some(at) = self.found_by(start_ms) {
            return self.spans[at].start_ms + self.shifts[at];
        }
        // Somebody else wrote it, or the power failed before its span was saved.
        match self.spans.iter().position(|span| span.start_ms >= start_ms) {
            Some(0) => end_ms.min(self.spans[0].start_ms) + self.shifts[0],
            Some(at) => (end_ms + self.shifts[at]).max(self.spans[at - 1].end_ms + self.shifts[at - 1]),
            None => self.now_ms(),
        }
    }
}

/// Lays the spans end to end from the newest back, with the time that has really passed between each two.
fn shifts(spans: &[Span]) -> Vec<i64> {
    let mut shifts = vec![0; spans.len()];
    // The sum of the clock's steps since the gap in hand.
    let mut steps_ms = 0;
    for at in (1..spans.len()).rev() {
        let (earlier, later) = (&spans[at - 1], &spans[at]);
        let (gap_ms, resumed_ms) = (later.start_ms - earlier.end_ms, later.start_ms + shifts[at]);
        let passed_ms = if earlier.boot_id == later.boot_id {
            let step_ms = later.boot_ms - earlier.boot_ms;
            steps_ms += step_ms;
            gap_ms - step_ms
        } else {
            // A clock that was set back afterwards was too far ahead at the boot.
            let off_ms = gap_ms + steps_ms.min(0);
            steps_ms = (gap_ms + steps_ms).min(0);
            let has_held = spans[spans.len() - 1].end_ms - resumed_ms >= PROBATION_MS;
            if has_held { off_ms } else { 0 }
        };
        shifts[at - 1] = resumed_ms - passed_ms.max(0) - earlier.end_ms;
    }
    shifts
}
