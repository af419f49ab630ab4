//! The thread that cuts a recording and saves its checkpoint, whenever one of those is due.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_profiles::Profile;
use profiler_support::worker;
use tokio::sync::oneshot;

use super::builder::{WindowBuilder, WindowPlan};
use super::checkpoint::Checkpoint;
use super::source::SliceSource;
use super::status::Request;

/// The wait for a checkpoint doubles each time, up to the longest. That leaves 20 s of a minute for writing.
const FIRST_CHECKPOINT_WAIT: Duration = Duration::from_secs(5);
const LONGEST_CHECKPOINT_WAIT: Duration = Duration::from_secs(40);

pub struct Scheduler {
    thread_name: &'static str,
    requests: Sender<Request>,
    is_stopping: Arc<AtomicBool>,
    /// The thread hands its windows back as it ends.
    returned: Receiver<Option<WindowBuilder>>,
    windows: Option<WindowBuilder>,
    /// Closes when the thread ends.
    running: oneshot::Receiver<()>,
}

impl Scheduler {
    /// Without a `plan` the recording is never cut, and only its checkpoint is saved.
    pub fn start(
        source: Arc<dyn SliceSource>,
        plan: Option<WindowPlan>,
        checkpoint: Option<Arc<Checkpoint>>,
    ) -> Result<Self> {
        let (requests, inbox) = channel();
        let mut windows =
            plan.map(|plan| WindowBuilder::start(plan, source.clone(), requests.clone())).transpose()?;
        let thread_name = if windows.is_some() { "windows" } else { "checkpoints" };
        let is_stopping = Arc::new(AtomicBool::new(false));
        let flag = is_stopping.clone();
        let ((is_running, running), (hand_back, returned)) = (oneshot::channel(), channel());
        worker::spawn(thread::Builder::new().name(thread_name.into()), move || {
            let _is_running = is_running;
            let is_stopping = || flag.load(Ordering::Relaxed);
            let work = || run(&*source, windows.as_mut(), checkpoint.as_deref(), &inbox, &is_stopping);
            // What has been summed is still worth saving after a panic.
            let outcome = catch_unwind(AssertUnwindSafe(work));
            drop((inbox, source, checkpoint));
            hand_back.send(windows).ok();
            outcome.unwrap_or_else(|panic| resume_unwind(panic));
        })?;
        Ok(Self { thread_name, requests, is_stopping, returned, windows: None, running })
    }

    /// Returns if the thread can do no more.
    pub async fn failure(&mut self) {
        (&mut self.running).await.ok();
    }

    /// Asks the thread to end, and waits for up to `timeout`. Returns whether it has ended or died.
    pub fn stop(&mut self, timeout: Duration) -> bool {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.requests.send(Request::Stop).ok();
        let Ok(windows) = self.returned.recv_timeout(timeout) else {
            return worker::is_dead(self.thread_name);
        };
        self.windows = windows;
        true
    }

    /// Whether the thread made windows, and has handed them back.
    pub fn has_windows(&self) -> bool {
        self.windows.is_some()
    }

    /// Ends the last window with `last`, and returns the total, which has samples only if the plan asked for it.
    /// Without windows there is only `last` to return.
    pub fn finish(self, last: Profile) -> Profile {
        match self.windows {
            Some(windows) => windows.finish(last),
            None => last,
        }
    }
}

fn run(
    source: &dyn SliceSource,
    mut windows: Option<&mut WindowBuilder>,
    checkpoint: Option<&Checkpoint>,
    requests: &Receiver<Request>,
    is_stopping: &dyn Fn() -> bool,
) {
    let mut checkpoint_wait = FIRST_CHECKPOINT_WAIT;
    let mut checkpoint_due = Instant::now() + checkpoint_wait;
    loop {
        let due = [windows.as_ref().map(|windows| windows.next_cut()), checkpoint.map(|_| checkpoint_due)];
        let timeout =
            due.into_iter().flatten().min().map(|due| due.saturating_duration_since(Instant::now()));
        let capture = match requests.recv_timeout(timeout.unwrap_or(Duration::MAX)) {
            Ok(Request::Capture(capture)) => Some(capture),
            Err(RecvTimeoutError::Timeout) => None,
            Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return,
        };
        let now = Instant::now();
        if let Some(windows) = &mut windows {
            let Some(slice) = source.cut(is_stopping) else { return };
            windows.add_cut(slice, now, capture);
        }
        if let Some(checkpoint) = checkpoint.filter(|_| checkpoint_due <= now) {
            let began = Instant::now();
            checkpoint.save(&|append| match &windows {
                Some(windows) => windows.copy_total(is_stopping, append),
                None => source.snapshot(is_stopping, append),
            });
            checkpoint_wait = (2 * checkpoint_wait).min(LONGEST_CHECKPOINT_WAIT);
            // However large it gets, at least half of the time is left for other work.
            checkpoint_due = began + checkpoint_wait.max(2 * began.elapsed());
        }
    }
}
