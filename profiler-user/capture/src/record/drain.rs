//! The two threads that empty the kernel's buffers and maps. They never wait for other work.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_code::binary::broker;
use profiler_common::record::{Count, CountKey};
use profiler_support::worker;
use rustix::event::{EventfdFlags, eventfd};

use super::saved_mappings::SavedMappings;
use super::slice::{Boundary, CutRequest};
use super::spawn;
use crate::kernel::{Batch, Clocks, Counts, Sampler};

const THREAD: &str = "profiler-drain";

/// Waking the threads costs more than the ticks do. A stack copy or a filling buffer wakes the reader at once.
const CALM_INTERVAL: Duration = Duration::from_millis(500);
const LIVELY_INTERVAL: Duration = Duration::from_millis(100);
const LIVELY_FOR: Duration = Duration::from_secs(1);
/// The resolver counts as behind once the queue has not been empty for this long.
const BEHIND_AFTER: Duration = Duration::from_millis(20);
/// After each drain, every stack crosses the ring again. This is longer than a usual window, whose end drains too.
const COUNT_INTERVAL: Duration = Duration::from_secs(12);
/// Past this, data is left in the kernel, which counts what it then has to drop.
pub const MAX_QUEUED_BYTES: usize = 64 << 20;

pub enum Message {
    Batch(Batch),
    Counts(Vec<(CountKey, Count)>),
    /// Follows the counts up to that boundary.
    Cut(Boundary, CutRequest),
}

/// For the thread that drains the counts.
pub enum Order {
    Cut(CutRequest),
    Stop,
}

#[derive(Clone)]
pub struct Queue {
    sender: Sender<(Message, usize)>,
    pub bytes: Arc<AtomicUsize>,
    max_bytes: usize,
    saved_mappings: SavedMappings,
}

/// The messages end when every [`Queue`] is gone.
pub fn queue(
    max_bytes: usize,
    saved_mappings: SavedMappings,
) -> (Queue, impl Iterator<Item = Message> + Send) {
    let (sender, receiver) = channel::<(Message, usize)>();
    let queue = Queue { sender, bytes: Arc::default(), max_bytes, saved_mappings };
    let queued = queue.bytes.clone();
    let messages = receiver.into_iter().map(move |(message, bytes)| {
        queued.fetch_sub(bytes, Ordering::Relaxed);
        message
    });
    (queue, messages)
}

impl Queue {
    fn has_room(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) < self.max_bytes
    }

    fn send(&self, message: Message) {
        let bytes = size_of::<Message>()
            + match &message {
                Message::Batch(batch) => batch.bytes,
                Message::Counts(counts) => size_of_val(&counts[..]),
                Message::Cut(..) => 0,
            };
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        // If the resolver has died, these ticks show as lost when the totals are compared.
        self.sender.send((message, bytes)).ok();
    }
}

/// Makes the reader read now.
struct Bell {
    event: OwnedFd,
    is_last: AtomicBool,
}

impl Bell {
    fn ring(&self) {
        rustix::io::write(&self.event, &1u64.to_ne_bytes()).ok();
    }
}

pub struct Drain {
    bell: Arc<Bell>,
    /// Disconnects once the last tick has been taken.
    sampling: Receiver<()>,
    pub orders: Sender<Order>,
}

impl Drain {
    pub fn start(mut sampler: Sampler, counts: Counts, clocks: Arc<Clocks>, queue: Queue) -> Result<Self> {
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let bell = Arc::new(Bell { event, is_last: false.into() });
        let (is_sampling, sampling) = channel();
        let orders = start_counting(counts, clocks, queue.clone(), bell.clone())?;
        let (own_bell, to_counter) = (bell.clone(), orders.clone());
        spawn(THREAD, true, move || {
            read_until_stopped(&mut sampler, &queue, &own_bell);
            sampler.stop();
            drop(is_sampling);
            queue.send(Message::Batch(sampler.read_rest()));
            drop(queue);
            to_counter.send(Order::Stop).ok();
        })?;
        Ok(Self { bell, sampling, orders })
    }

    /// Returns when the last tick has been taken.
    pub fn stop(&self) {
        self.bell.is_last.store(true, Ordering::SeqCst);
        self.bell.ring();
        let is_sampling = || self.sampling.recv_timeout(LIVELY_INTERVAL) == Err(RecvTimeoutError::Timeout);
        while is_sampling() && !worker::is_dead(THREAD) {}
        // It would have passed that on.
        if worker::is_dead(THREAD) {
            self.orders.send(Order::Stop).ok();
        }
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.stop();
    }
}

fn read_until_stopped(sampler: &mut Sampler, queue: &Queue, bell: &Bell) {
    let mut lively_until = Instant::now();
    let mut seen_empty = Instant::now();
    while !bell.is_last.load(Ordering::SeqCst) {
        let patience = if Instant::now() < lively_until { LIVELY_INTERVAL } else { CALM_INTERVAL };
        if sampler.wait(bell.event.as_fd(), patience, queue.has_room()) {
            rustix::io::read(&bell.event, &mut [0; 8]).ok();
        }
        if queue.has_room() {
            let batch = sampler.read();
            if batch.is_lively() {
                lively_until = Instant::now() + LIVELY_FOR;
            }
            if queue.bytes.load(Ordering::Relaxed) == 0 {
                // The resolver has taken the batch that followed the last empty queue, so it is done with earlier ones.
                queue.saved_mappings.release_roots(seen_empty);
                seen_empty = Instant::now();
            }
            if seen_empty.elapsed() > BEHIND_AFTER || broker::keeps_a_caller_waiting() {
                queue.saved_mappings.read_ahead(&batch.ticks);
            }
            queue.send(Message::Batch(batch));
        }
        sampler.follow_cpus();
        sampler.vary_period();
    }
}

/// On a thread of its own, since each swap sleeps. It drains once more when it is told to stop.
fn start_counting(
    mut counts: Counts,
    clocks: Arc<Clocks>,
    queue: Queue,
    bell: Arc<Bell>,
) -> std::io::Result<Sender<Order>> {
    let (sender, orders) = channel();
    spawn("profiler-counts", false, move || {
        let mut drain = |is_ticking| match counts.drain(is_ticking) {
            Ok(drained) => queue.send(Message::Counts(drained)),
            Err(error) => log::warn!("{error:#}"),
        };
        loop {
            match orders.recv_timeout(COUNT_INTERVAL) {
                Err(RecvTimeoutError::Timeout) if queue.has_room() => drain(true),
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Order::Cut(request)) => {
                    let boundary = Boundary::now(clocks.totals());
                    drain(true);
                    queue.send(Message::Cut(boundary, request));
                    bell.ring();
                }
                Ok(Order::Stop) | Err(RecvTimeoutError::Disconnected) => return drain(false),
            }
        }
    })?;
    Ok(sender)
}
