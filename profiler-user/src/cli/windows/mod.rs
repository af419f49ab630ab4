//! A recording as a series of windows, for the store, the server and collectors.

mod cutter;
mod spill;
mod status;
mod sum;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use profiler_capture::record::Recording;
use profiler_service::export::Exporter;
use profiler_support::worker;
use tokio::sync::oneshot;

pub use self::cutter::WholePlan;
use self::cutter::{Cutter, Order};
use self::status::Status;
use super::page::PreparedService;
use super::shape::{Shaped, Shaper};

const THREAD: &str = "windows";

/// How long the end waits for collectors. Docker gives a container ten seconds to stop.
const SENDING_LIMIT: Duration = Duration::from_secs(8);

pub struct Plan {
    pub interval: Duration,
    pub service: PreparedService,
    pub exporter: Option<Arc<Exporter>>,
    /// `None` unless an output needs the sum of all windows.
    pub whole: Option<WholePlan>,
}

pub struct Windows {
    status: Arc<Status>,
    /// The thread hands the cutter back as it ends.
    returned: Receiver<Cutter>,
    cutter: Option<Cutter>,
    /// Closes when the thread ends.
    running: oneshot::Receiver<()>,
}

impl Windows {
    pub fn start(plan: Plan, recording: &Recording, shaper: Arc<Shaper>) -> Result<Self> {
        let (sender, orders) = channel();
        let status = Arc::new(Status::new(recording.slicer(), sender, plan.interval, plan.exporter));
        let service = plan.service.start(status.clone(), status.slicer.memory_limit())?;
        let mut cutter = Cutter::new(status.clone(), service, shaper, plan.whole);
        let ((is_running, running), (hand_back, returned)) = (oneshot::channel(), channel());
        thread::Builder::new().name(THREAD.into()).spawn(move || {
            let (_watch, _is_running) = (worker::watch(), is_running);
            // What it has summed is still worth saving after a panic.
            let outcome = catch_unwind(AssertUnwindSafe(|| cutter.run(&orders)));
            drop(orders);
            hand_back.send(cutter).ok();
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        })?;
        Ok(Self { status, returned, cutter: None, running })
    }

    /// Returns if no more windows can be made.
    pub async fn failure(&mut self) {
        (&mut self.running).await.ok();
    }

    /// Ends the cuts. Returns whether more waiting for that is of no use, after a wait of up to `patience`.
    pub fn halt(&mut self, patience: Duration) -> bool {
        self.status.is_stopping.store(true, Ordering::Relaxed);
        self.status.orders.send(Order::Stop).ok();
        self.cutter = self.returned.recv_timeout(patience).ok();
        self.cutter.is_some() || worker::is_dead(THREAD)
    }

    /// Whether the cuts have ended in good order.
    pub fn has_halted(&self) -> bool {
        self.cutter.is_some()
    }

    /// Hands on the last window, and returns the whole recording. It has samples only if they were kept. Unless the
    /// cuts have ended in good order, there is only `last` to return.
    pub fn finish(self, last: Shaped) -> Shaped {
        match self.cutter {
            Some(cutter) => cutter.finish(last, SENDING_LIMIT),
            None => last,
        }
    }
}
