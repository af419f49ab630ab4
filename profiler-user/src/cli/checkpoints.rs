//! The thread that keeps a plain recording's checkpoint fresh.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError, channel};
use std::thread;
use std::time::{Duration, Instant};

use profiler_capture::record::Slicer;
use profiler_support::worker;

use super::output::{Append, Checkpoint};
use super::shape::Shaper;

const THREAD: &str = "checkpoints";

pub struct Checkpoints {
    /// Dropping it stops the thread.
    running: Option<Sender<()>>,
    /// Disconnects when the thread has ended.
    ended: Receiver<()>,
}

impl Checkpoints {
    pub fn start(checkpoint: Arc<Checkpoint>, slicer: Arc<Slicer>, shaper: Arc<Shaper>) -> io::Result<Self> {
        let ((running, stop), (is_working, ended)) = (channel::<()>(), channel());
        thread::Builder::new().name(THREAD.into()).spawn(move || {
            let _watch = worker::watch();
            let wait = || checkpoint.due().saturating_duration_since(Instant::now());
            while stop.recv_timeout(wait()) == Err(RecvTimeoutError::Timeout) {
                let is_stopping = || stop.try_recv() == Err(TryRecvError::Disconnected);
                checkpoint.save(&|append| copy(&slicer, &shaper, is_stopping, append));
            }
            drop((checkpoint, slicer, is_working));
        })?;
        Ok(Self { running: Some(running), ended })
    }

    /// Whether the thread has ended, after a wait of up to `patience`.
    pub fn stop(&mut self, patience: Duration) -> bool {
        self.running = None;
        self.ended.recv_timeout(patience) == Err(RecvTimeoutError::Disconnected) || worker::is_dead(THREAD)
    }
}

fn copy(slicer: &Slicer, shaper: &Shaper, is_stopping: impl Fn() -> bool, append: Append) -> io::Result<()> {
    let mut snapshot = slicer.snapshot(&shaper.blocklist, &is_stopping).ok_or(ErrorKind::Interrupted)?;
    while !snapshot.is_done() {
        let part = snapshot.next_part().filter(|_| !is_stopping()).ok_or(ErrorKind::Interrupted)?;
        let mut profile = shaper.shape(part.profile, part.stats).profile;
        if !snapshot.is_done() {
            profile.metadata.notes = Default::default();
        }
        append(&profile)?;
    }
    Ok(())
}
