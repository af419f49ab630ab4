//! A recording as a series of windows, for the store, the server and collectors.

mod cutter;
mod status;
mod sum;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::channel;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use self::cutter::{Cutter, Order};
use self::status::Status;
use super::page::PreparedService;
use super::shape::{Shaped, Shaper};
use crate::export::Exporter;
use crate::record::Recording;

/// How long the end waits for collectors. Docker gives a container ten seconds to stop.
const SENDING_LIMIT: Duration = Duration::from_secs(8);

pub struct Plan {
    pub interval: Duration,
    pub service: PreparedService,
    pub exporter: Option<Arc<Exporter>>,
    /// Whether an output needs the sum of all windows.
    pub keeps_whole: bool,
}

pub struct Windows {
    status: Arc<Status>,
    thread: JoinHandle<Cutter>,
    /// Closes when the thread ends.
    running: oneshot::Receiver<()>,
}

/// No more cuts are made. The last window is still to come.
pub struct Halted(Cutter);

impl Windows {
    pub fn start(plan: Plan, recording: &Recording, shaper: Arc<Shaper>) -> Result<Self> {
        let (sender, orders) = channel();
        let status = Arc::new(Status::new(recording.slicer(), sender, plan.interval, plan.exporter));
        let service = plan.service.start(status.clone(), status.slicer.memory_limit())?;
        let mut cutter = Cutter::new(status.clone(), service, shaper, plan.keeps_whole);
        let (is_running, running) = oneshot::channel();
        let thread = thread::Builder::new().name("windows".into()).spawn(move || {
            let _is_running = is_running;
            cutter.run(&orders);
            cutter
        })?;
        Ok(Self { status, thread, running })
    }

    /// Returns if no more windows can be made.
    pub async fn failure(&mut self) {
        (&mut self.running).await.ok();
    }

    pub fn halt(self) -> Result<Halted> {
        self.status.is_stopping.store(true, Ordering::Relaxed);
        self.status.orders.send(Order::Stop).ok();
        self.thread.join().ok().map(Halted).context("the thread that makes windows has failed")
    }
}

impl Halted {
    /// Hands on the last window, and returns the whole recording. It has samples only if they were kept.
    pub fn finish(self, last: Shaped) -> Shaped {
        self.0.finish(last, SENDING_LIMIT)
    }
}
