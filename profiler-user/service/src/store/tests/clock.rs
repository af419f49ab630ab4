//! Retention while the wall clock is set, and the machine restarts.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use super::{NOON, ROOMY, SECOND, reopen, starts, window};
use crate::store::order::{PROBATION_MS, Uptime};
use crate::store::{ALL_TIME, Archive, QueryBudget, Retention, Source, Store, list};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const A_WEEK: Retention = Retention { age: Some(Duration::from_secs(7 * DAY as u64)), ..ROOMY };

/// Its clocks are in seconds, and the wall clock starts at noon.
struct Machine {
    folder: tempfile::TempDir,
    store: Store,
    retention: Retention,
    boots: u32,
    uptime: i64,
    wall: i64,
}

impl Machine {
    fn new(retention: Retention) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { store: reopen(folder.path(), retention), folder, retention, boots: 0, uptime: 60, wall: 0 }
    }

    /// With room for this many windows.
    fn holding(windows: u64) -> Self {
        let mut probe = Self::new(ROOMY);
        probe.record();
        let bytes = probe.store.counts().bytes;
        Self::new(Retention { bytes: windows * bytes + bytes / 2, ..ROOMY })
    }

    /// Records one window, and returns its start.
    fn record(&mut self) -> i64 {
        let start = self.wall;
        self.wait(10);
        let uptime = Uptime { boot_id: self.boots.to_string(), ms: self.uptime * 1000 };
        self.store.add_at(&window(start, &[("app", "main;f", 3)]), uptime).unwrap();
        start
    }

    fn record_days(&mut self, days: usize) -> Vec<i64> {
        let mut day = || (self.record(), self.wait(DAY - 10)).0;
        (0..days).map(|_| day()).collect()
    }

    fn wait(&mut self, seconds: i64) {
        (self.uptime, self.wall) = (self.uptime + seconds, self.wall + seconds);
    }

    fn restart(&mut self) {
        self.store = reopen(self.folder.path(), self.retention);
    }

    fn reboot(&mut self) {
        (self.boots, self.uptime) = (self.boots + 1, 0);
        self.wait(60);
        self.restart();
    }

    /// As if a version that kept no order had written the store.
    fn forget_order(&mut self) {
        fs::remove_file(self.folder.path().join("profiler-store.order")).unwrap();
        for window in list(self.folder.path(), ALL_TIME).unwrap() {
            let end = UNIX_EPOCH + Duration::from_nanos(window.end_ns as u64);
            File::open(window.path).unwrap().set_modified(end).unwrap();
        }
        self.restart();
    }

    fn kept(&self) -> Vec<i64> {
        starts(self.folder.path(), ALL_TIME)
    }
}

/// What may happen between two windows, besides a step of the clock.
const BREAKS: [fn(&mut Machine); 4] = [|_| (), Machine::restart, Machine::reboot, Machine::forget_order];

#[test]
fn with_the_clock_set_back_the_windows_written_first_go_first() {
    for (pause, back) in BREAKS.into_iter().flat_map(|pause| [(pause, 400), (pause, 30 * DAY)]) {
        let mut machine = Machine::holding(10);
        let mut written: Vec<_> = (0..10).map(|_| machine.record()).collect();
        machine.wall -= back;
        pause(&mut machine);
        for _ in 0..12 {
            written.push(machine.record());
            // Indexes take some of the room.
            let kept = machine.kept();
            let mut newest = written[written.len() - kept.len()..].to_vec();
            newest.sort_unstable();
            assert!(kept == newest && (4..=10).contains(&kept.len()), "set back {back} s: {kept:?}");
            machine.restart();
        }
    }
}

#[test]
fn a_clock_that_is_wrong_for_a_moment_costs_no_window() {
    for (pause, step) in BREAKS.into_iter().flat_map(|pause| [(pause, 8 * DAY), (pause, -8 * DAY)]) {
        let mut machine = Machine::new(A_WEEK);
        let mut written = machine.record_days(6);
        machine.wall += step;
        pause(&mut machine);
        written.push(machine.record());
        machine.restart();
        written.push(machine.record());
        machine.wall -= step;
        written.push(machine.record());
        machine.wait(2 * HOUR);
        written.push(machine.record());
        written.sort_unstable();
        assert_eq!(machine.kept(), written, "a step of {step} s");

        // Each goes a week after it was written, whatever its name says.
        machine.wait(7 * DAY - HOUR);
        let last = machine.record();
        assert_eq!(machine.kept(), [last - 7 * DAY + HOUR - 10, last], "a step of {step} s");
    }
}

#[test]
fn time_without_the_profiler_counts_at_once_and_time_switched_off_once_the_clock_has_held() {
    let mut machine = Machine::new(A_WEEK);
    let days = machine.record_days(6);
    machine.wait(2 * DAY + HOUR);
    machine.restart();
    let after_stop = machine.record();
    assert_eq!(machine.kept(), [&days[2..], &[after_stop]].concat());

    machine.wall += 6 * DAY;
    machine.reboot();
    let after_boot = machine.record();
    assert_eq!(machine.kept(), [&days[2..], &[after_stop, after_boot]].concat());
    machine.wait(PROBATION_MS / 1000);
    let later = machine.record();
    assert_eq!(machine.kept(), [after_stop, after_boot, later]);
}

#[test]
fn a_damaged_order_costs_no_window() {
    let mut machine = Machine::new(A_WEEK);
    let mut written = machine.record_days(3);
    let huge = format!(
        r#"[{{"boot_id":"0","boot_ms":{0},"start_ms":{0},"end_ms":0,"found_until_ms":0}}]"#,
        i64::MIN
    );
    for text in ["", "[{\"boot", &huge] {
        fs::write(machine.folder.path().join("profiler-store.order"), text).unwrap();
        machine.restart();
        written.push(machine.record());
        assert_eq!(machine.kept(), written);
    }
}

#[test]
fn windows_from_the_future_do_not_draw_the_page_away() {
    let mut machine = Machine::new(ROOMY);
    let now = (profiler_support::clock::unix_ns() - NOON) / SECOND;
    for wall in [now - 100, now + 8 * DAY, now - 50] {
        machine.wall = wall;
        machine.record();
    }
    let extent = Archive::new(vec![Source::store(machine.folder.path(), None)], QueryBudget::default())
        .extent()
        .unwrap();
    assert_eq!(extent, Some(NOON + (now - 100) * SECOND..NOON + (now - 40) * SECOND));
}
