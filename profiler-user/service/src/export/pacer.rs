//! When a collector's next request may go. Every wait is random, so that a fleet never moves in step.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep_until, timeout_at};

/// Hosts spread their uploads over a window's length, up to this.
const MAX_SPREAD: Duration = Duration::from_secs(60);
/// A backlog goes out this many times faster than it built up.
const CATCH_UP: f64 = 4.0;
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const MAX_BACK_OFF: Duration = Duration::from_secs(30);
/// At the end of a run.
const HURRIED_BACK_OFF: Duration = Duration::from_millis(250);

pub struct Pacer {
    /// Set when the run ends. It is also sent unchanged, to wake the consumers for a new window.
    pub deadline: watch::Receiver<Option<Instant>>,
    random: fastrand::Rng,
    /// The share of a window's length by which this host is late.
    phase: f64,
    /// For the fleet's sake; the end of a run does not wait for it.
    preferred: Instant,
    /// For the server's sake.
    allowed: Instant,
    next_window: Instant,
    /// In a row, and over all windows: an outage goes on when its oldest window is dropped.
    failures: u32,
}

impl Pacer {
    pub fn new(deadline: watch::Receiver<Option<Instant>>) -> Self {
        let now = Instant::now();
        // Seeded by the kernel, since hosts that boot from one image at one time must still differ.
        let mut random = fastrand::Rng::with_seed(RandomState::new().hash_one(()));
        let phase = random.f64();
        Self { deadline, random, phase, preferred: now, allowed: now, next_window: now, failures: 0 }
    }

    pub fn begin_window(&mut self, arrived: Instant, length: Duration) {
        self.preferred = self.next_window.max(arrived + length.min(MAX_SPREAD).mul_f64(self.phase));
    }

    /// Call it when the collector has answered a window's first part.
    pub fn space_windows(&mut self, length: Duration) {
        let gap = length.min(MAX_SPREAD).mul_f64((0.5 + self.random.f64()) / CATCH_UP);
        self.next_window = Instant::now() + gap;
    }

    /// Call it when the collector has answered for good.
    pub fn rest(&mut self, time: Duration) {
        (self.allowed, self.failures) = (Instant::now() + time, 0);
    }

    /// Never for less than the server has `asked`.
    pub fn back_off(&mut self, asked: Duration) {
        let half = FIRST_BACK_OFF.saturating_mul(1 << self.failures.min(16)).min(MAX_BACK_OFF) / 2;
        let jitter = half.max(asked / 4).min(MAX_BACK_OFF).mul_f64(self.random.f64());
        self.preferred = Instant::now() + half.max(asked) + jitter;
        self.allowed = Instant::now() + asked.max(HURRIED_BACK_OFF);
        self.failures = self.failures.saturating_add(1);
    }

    /// `None` if the run will have ended by then.
    pub async fn wait(&mut self) -> Option<()> {
        let ending = self.deadline.wait_for(Option::is_some);
        timeout_at(self.preferred.max(self.allowed).into(), ending).await.ok();
        if self.deadline.borrow().is_some_and(|deadline| self.allowed > deadline) {
            return None;
        }
        sleep_until(self.allowed.into()).await;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 500 hosts go in each second after `step`.
    fn fleet(step: impl Fn(&mut Pacer)) -> [u32; 200] {
        let mut seconds = [0; 200];
        for _ in 0..500 {
            let (mut pacer, start) = (Pacer::new(watch::channel(None).1), Instant::now());
            step(&mut pacer);
            seconds[(pacer.preferred - start).as_secs() as usize] += 1;
        }
        seconds
    }

    #[track_caller]
    fn expect_spread(seconds: [u32; 200], over: std::ops::Range<usize>) {
        let even = 500 / over.len() as u32;
        // A host that is held up between two readings of the clock may fall outside.
        assert!(seconds[over.clone()].iter().sum::<u32>() >= 495, "{seconds:?}");
        assert_eq!(seconds[..over.start].iter().sum::<u32>(), 0, "{seconds:?}");
        assert!(seconds.iter().all(|&hosts| hosts < 2 * even + 25), "{seconds:?}");
    }

    #[test]
    fn a_fleet_is_spread_over_the_window_and_so_is_its_backlog() {
        expect_spread(fleet(|pacer| pacer.begin_window(Instant::now(), Duration::from_secs(10))), 0..10);
        let backlog = |pacer: &mut Pacer| {
            pacer.phase = 0.0;
            pacer.space_windows(Duration::from_secs(40));
            pacer.begin_window(Instant::now(), Duration::from_secs(40));
        };
        expect_spread(fleet(backlog), 5..15);
    }

    #[test]
    fn retries_grow_apart_and_obey_the_server() {
        let fail = |pacer: &mut Pacer, windows| {
            for _ in 0..windows {
                pacer.begin_window(Instant::now(), Duration::ZERO);
                pacer.back_off(Duration::ZERO);
            }
        };
        expect_spread(fleet(|pacer| fail(pacer, 4)), 4..8);
        expect_spread(fleet(|pacer| fail(pacer, 40)), 15..30);
        let after_recovery = |pacer: &mut Pacer| {
            fail(pacer, 40);
            pacer.rest(Duration::ZERO);
            fail(pacer, 3);
        };
        expect_spread(fleet(after_recovery), 2..4);
        expect_spread(fleet(|pacer| pacer.back_off(Duration::from_secs(100))), 100..125);
    }
}
