//! The thread that cuts a recording wherever a window or a capture begins or ends, and hands on the sums.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::status::Status;
use super::sum::Sum;
use crate::cli::page::Service;
use crate::cli::shape::{Shaped, Shaper};
use crate::profile::Profile;

pub enum Order {
    Capture(Duration, Sender<Arc<Profile>>),
    Stop,
}

/// A client that gets each slice for a while. The server sums them, and limits how many clients there are.
struct Capture {
    until: Instant,
    reply: Sender<Arc<Profile>>,
}

pub struct Cutter {
    status: Arc<Status>,
    service: Service,
    shaper: Arc<Shaper>,
    window: Sum,
    captures: Vec<Capture>,
    whole: Sum,
    keeps_whole: bool,
}

impl Cutter {
    pub fn new(status: Arc<Status>, service: Service, shaper: Arc<Shaper>, keeps_whole: bool) -> Self {
        let (window, captures) = Default::default();
        let whole = Sum::within(status.slicer.memory_limit());
        Self { status, service, shaper, window, captures, whole, keeps_whole }
    }

    pub fn run(&mut self, orders: &Receiver<Order>) {
        let interval = self.status.interval;
        let mut window_end = Instant::now() + interval;
        loop {
            let next_cut = self.captures.iter().map(|capture| capture.until).fold(window_end, Instant::min);
            let asked = match orders.recv_timeout(next_cut.saturating_duration_since(Instant::now())) {
                Ok(Order::Capture(duration, reply)) => Some((duration, reply)),
                Err(RecvTimeoutError::Timeout) => None,
                Ok(Order::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            };
            let now = Instant::now();
            let is_stopping = || self.status.is_stopping.load(Ordering::Relaxed);
            let Some(slice) = self.status.slicer.cut(&self.shaper.blocklist, is_stopping) else { return };
            self.add(self.shaper.shape(slice.profile, slice.stats));
            self.captures.retain(|capture| capture.until > now);
            self.captures.extend(asked.map(|(time, reply)| Capture { until: now + time, reply }));
            if window_end <= now {
                self.end_window();
                // After a stall, the windows that were missed are not made up for.
                window_end = Some(window_end + interval)
                    .filter(|&end| end > now + interval / 2)
                    .unwrap_or(now + interval);
            }
        }
    }

    fn add(&mut self, slice: Shaped) {
        self.status.add(&slice.stats);
        if !self.captures.is_empty() {
            let profile = Arc::new(slice.profile.clone());
            self.captures.retain(|capture| capture.reply.send(profile.clone()).is_ok());
        }
        self.whole.add(if self.keeps_whole { slice.clone() } else { slice.without_samples() });
        self.window.add(slice);
    }

    fn end_window(&mut self) {
        let window = Arc::new(std::mem::take(&mut self.window).finish().profile);
        // In this order, a window in the store is never missing from the spool after a kill.
        self.status.exporter.iter().for_each(|exporter| exporter.submit(&window));
        self.service.add(&window);
        self.status.end_window();
    }

    pub fn finish(mut self, last: Shaped, sending_limit: Duration) -> Shaped {
        self.add(last);
        self.captures.clear();
        self.end_window();
        self.status.exporter.iter().for_each(|exporter| exporter.finish(sending_limit));
        self.service.finish();
        self.whole.finish()
    }
}
