//! The two threads that empty a source's buffers and counts. They never wait for other work.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use profiler_code::binary::broker;
use profiler_support::{clock, worker};
use rustix::event::{EventfdFlags, eventfd};

use super::queue::Queue;
use super::read_ahead::SavedMappings;
use super::threads::spawn;
use crate::pipeline::{Batch, Counters, Cut, CutRequest, Message, Record, Sampler, TickTotals};

const THREAD: &str = "profiler-drain";

/// Waking the threads costs more than the samples do. A stack copy or a filling buffer wakes the reader at once.
const SLOW_INTERVAL: Duration = Duration::from_secs(2);
const FAST_INTERVAL: Duration = Duration::from_millis(100);
const FAST_FOR: Duration = Duration::from_secs(1);
/// The pipeline counts as behind once the queue has not been empty for this long.
const BEHIND_AFTER: Duration = Duration::from_millis(20);
/// After each drain, every stack goes through the ring again. This is longer than a usual window, whose end drains too.
const COUNT_INTERVAL: Duration = Duration::from_secs(12);

/// For the thread that drains the counts.
pub enum Command {
    Cut { is_for_snapshot: bool, reply: Sender<(CutPoint, Cut)> },
    Stop,
}

/// A moment at which the source's counts were all taken.
#[derive(Clone, Copy)]
pub struct CutPoint {
    pub time_ns: u64,
    pub unix_ns: i64,
    pub totals: TickTotals,
}

impl CutPoint {
    pub fn now(totals: TickTotals) -> Self {
        Self { time_ns: clock::monotonic_ns(), unix_ns: clock::unix_ns(), totals }
    }
}

/// Makes the reader read now.
struct EventFd {
    descriptor: OwnedFd,
    is_stopping: AtomicBool,
}

impl EventFd {
    fn signal(&self) {
        rustix::io::write(&self.descriptor, &1u64.to_ne_bytes()).ok();
    }
}

pub struct Drain {
    wakeup: Arc<EventFd>,
    /// It disconnects once the last sample has been taken.
    sampling: Receiver<()>,
    pub commands: Sender<Command>,
}

impl Drain {
    pub fn start(
        mut sampler: Box<dyn Sampler>,
        counters: Arc<dyn Counters>,
        saved: SavedMappings,
        queue: Queue,
    ) -> io::Result<Self> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let wakeup = Arc::new(EventFd { descriptor, is_stopping: false.into() });
        let (is_sampling, sampling) = channel();
        let commands = start_counting(counters, queue.clone(), wakeup.clone())?;
        let (own_wakeup, to_counter) = (wakeup.clone(), commands.clone());
        spawn(THREAD, true, move || {
            read_until_stopped(&mut *sampler, &saved, &queue, &own_wakeup);
            sampler.stop();
            drop(is_sampling);
            queue.send(Message::Batch(sampler.read_rest()));
            drop(queue);
            to_counter.send(Command::Stop).ok();
        })?;
        Ok(Self { wakeup, sampling, commands })
    }

    /// Returns when the last sample has been taken.
    pub fn stop(&self) {
        self.wakeup.is_stopping.store(true, Ordering::SeqCst);
        self.wakeup.signal();
        let is_sampling = || self.sampling.recv_timeout(FAST_INTERVAL) == Err(RecvTimeoutError::Timeout);
        while is_sampling() && !worker::is_dead(THREAD) {}
        // It would have passed that on.
        if worker::is_dead(THREAD) {
            self.commands.send(Command::Stop).ok();
        }
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.stop();
    }
}

fn read_until_stopped(sampler: &mut dyn Sampler, saved: &SavedMappings, queue: &Queue, wakeup: &EventFd) {
    let (mut fast_until, mut seen_empty) = (Instant::now(), Instant::now());
    while !wakeup.is_stopping.load(Ordering::SeqCst) {
        let timeout = if Instant::now() < fast_until { FAST_INTERVAL } else { SLOW_INTERVAL };
        if sampler.wait(wakeup.descriptor.as_fd(), timeout, queue.has_room()) {
            rustix::io::read(&wakeup.descriptor, &mut [0; 8]).ok();
        }
        if queue.has_room() {
            let batch = sampler.read();
            if needs_files_soon(&batch) {
                fast_until = Instant::now() + FAST_FOR;
            }
            if queue.bytes.load(Ordering::Relaxed) == 0 {
                // The pipeline has taken the batch that followed the last empty queue, so it is done with earlier ones.
                saved.release_roots(seen_empty);
                seen_empty = Instant::now();
            }
            if seen_empty.elapsed() > BEHIND_AFTER || broker::keeps_a_caller_waiting() {
                saved.read_ahead(&batch);
            }
            queue.send(Message::Batch(batch));
        }
    }
}

/// The files that name generated code or a new cgroup must be read soon after a sample.
fn needs_files_soon(batch: &Batch) -> bool {
    batch.records.iter().any(|(_, record)| match record {
        // A runtime has unwound the generated code of a stack that the kernel goes on counting.
        Record::Sample(sample) => {
            sample.key.is_none() && sample.user.sites.iter().any(|site| site.binary().is_none())
        }
        other => matches!(other, Record::Cgroup { .. }),
    })
}

/// It has a thread of its own, since listing threads and processes can take long. It drains once more when it is told to stop.
fn start_counting(
    counters: Arc<dyn Counters>,
    queue: Queue,
    wakeup: Arc<EventFd>,
) -> io::Result<Sender<Command>> {
    let (sender, commands) = channel();
    spawn("profiler-counts", false, move || {
        let drain = || queue.send(Message::Counts(counters.drain()));
        let send_list = |list: Option<anyhow::Result<Message>>| match list {
            Some(Ok(list)) => queue.send(list),
            Some(Err(error)) => log::warn!("{error:#}"),
            None => {}
        };
        let list_processes = || send_list(counters.processes().map(|list| list.map(Message::Processes)));
        let list_tasks = || {
            send_list(counters.threads().map(|list| list.map(Message::Threads)));
            list_processes();
        };
        // This first list tells how much memory is from before the recording.
        list_processes();
        loop {
            match commands.recv_timeout(COUNT_INTERVAL) {
                Err(RecvTimeoutError::Timeout) if queue.has_room() => {
                    list_tasks();
                    drain();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Command::Cut { is_for_snapshot, reply }) => {
                    list_tasks();
                    let point = CutPoint::now(counters.totals());
                    drain();
                    let reply = Box::new(move |cut| drop(reply.send((point, cut))));
                    queue.send(Message::Cut(CutRequest { time_ns: point.time_ns, is_for_snapshot, reply }));
                    wakeup.signal();
                }
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => {
                    list_tasks();
                    return drain();
                }
            }
        }
    })?;
    Ok(sender)
}
