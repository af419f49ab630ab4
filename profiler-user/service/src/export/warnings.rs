//! Keeps a fault that lasts for months from filling the log.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(300);
const MAX_IN_PERIOD: usize = 10;

#[derive(Default)]
pub struct Warnings {
    recent: Vec<(Instant, String)>,
}

impl Warnings {
    /// What was said lately, and all beyond a few lines, shows only with `-v`. Returns whether it was shown.
    pub fn warn(&mut self, line: String) -> bool {
        self.recent.retain(|(time, _)| time.elapsed() < PERIOD);
        let is_new = self.recent.len() < MAX_IN_PERIOD && self.recent.iter().all(|(_, said)| *said != line);
        log::log!(if is_new { log::Level::Warn } else { log::Level::Debug }, "{line}");
        if is_new {
            self.recent.push((Instant::now(), line));
        }
        is_new
    }
}
