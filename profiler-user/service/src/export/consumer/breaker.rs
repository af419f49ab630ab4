//! What a collector's failures have shown: whether the way to it is blocked, or one request is.
//!
//! An empty request that fails shows that the way is blocked. One that passes proves less, since the
//! OpenTelemetry Collector answers it without asking the server behind it. So a request that keeps failing
//! is given up only after a later window has been accepted.

/// While the queue is held, one try in this many has data, in case the server fails on every empty request.
const DATA_EVERY: u32 = 16;
/// How often a request may fail while empty ones pass, before the next window gets its turn.
const TRIES: u32 = 3;

/// What becomes of a request that has failed although an empty one passes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Retry,
    /// Its window stays in the queue while later ones are tried.
    SetAside,
    GiveUp,
}

#[derive(Default)]
pub struct CircuitBreaker {
    /// The empty requests that have failed in a row.
    failed_probes: u32,
    /// The windows up to this number have been set aside, or are done.
    last_set_aside: Option<u64>,
    /// The window of the last accepted request, unless an empty one has failed since.
    last_accepted: Option<u64>,
}

impl CircuitBreaker {
    /// Whether an empty request must pass before data is sent.
    pub fn wants_probe(&self) -> bool {
        !self.failed_probes.is_multiple_of(DATA_EVERY)
    }

    pub fn probe_passed(&mut self) {
        self.failed_probes = 0;
    }

    pub fn probe_failed(&mut self) {
        *self = Self { failed_probes: self.failed_probes.wrapping_add(1), ..Self::default() };
    }

    pub fn accepted(&mut self, window: u64) {
        (self.failed_probes, self.last_accepted) = (0, Some(window));
    }

    pub fn set_aside(&mut self, window: u64) {
        self.last_set_aside = self.last_set_aside.max(Some(window));
    }

    pub fn was_set_aside(&self, window: u64) -> bool {
        self.last_set_aside >= Some(window)
    }

    /// Whether the last accepted request was of a later window.
    pub fn is_overtaken(&self, window: u64) -> bool {
        self.last_accepted > Some(window)
    }

    /// `failures` counts those in a row after which an empty request passed.
    pub fn decide(&self, window: u64, failures: u32) -> Decision {
        if failures < TRIES && !self.was_set_aside(window) {
            Decision::Retry
        } else if self.is_overtaken(window) {
            Decision::GiveUp
        } else {
            Decision::SetAside
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_queue_still_tries_its_data_now_and_then() {
        let mut breaker = CircuitBreaker::default();
        let has_data = |_: &u32| {
            let has_data = !breaker.wants_probe();
            breaker.probe_failed();
            has_data
        };
        assert_eq!((0..40).filter(has_data).collect::<Vec<_>>(), [0, 16, 32]);
    }

    #[test]
    fn only_a_later_window_that_passed_since_the_last_block_condemns_a_request() {
        let mut breaker = CircuitBreaker::default();
        breaker.accepted(5);
        assert_eq!([breaker.decide(5, 2), breaker.decide(5, 3)], [Decision::Retry, Decision::SetAside]);
        breaker.set_aside(5);
        assert_eq!([breaker.decide(5, 1), breaker.decide(6, 1)], [Decision::SetAside, Decision::Retry]);
        breaker.accepted(6);
        assert_eq!(breaker.decide(5, 1), Decision::GiveUp);
        breaker.accepted(4);
        assert_eq!(breaker.decide(5, 1), Decision::SetAside);
        breaker.accepted(6);
        breaker.probe_failed();
        assert_eq!([breaker.decide(5, 1), breaker.decide(5, 3)], [Decision::Retry, Decision::SetAside]);
    }
}
