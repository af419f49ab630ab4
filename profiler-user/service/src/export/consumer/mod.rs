//! One collector's thread, which consumes the queue. It sends the oldest window first.

mod breaker;
mod retry;

use std::io;
use std::ops::ControlFlow::Break;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use profiler_profiles::formats::read_pprof;
use profiler_support::worker;
use tokio::time::timeout_at;

pub use self::retry::Consumer;
use self::retry::{Attempt, Delivery};
use super::batch::Batches;
use super::counts::Outcome;
use super::queue::Pending;

impl Consumer {
    pub fn spawn(mut self) -> io::Result<JoinHandle<()>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let mut deadline = self.pacer.deadline.clone();
        let time_is_up = async move {
            let mut end = (*deadline.wait_for(Option::is_some).await.ok()?)?;
            while let Ok(Ok(())) = timeout_at(end.into(), deadline.changed()).await {
                end = (*deadline.borrow())?;
            }
            Some(())
        };
        worker::spawn(thread::Builder::new().name(self.collector.name.clone()), move || {
            runtime.block_on(async {
                tokio::select! { _ = time_is_up => (), _ = self.run() => () }
            });
            // A name lookup may hang.
            runtime.shutdown_background();
        })
    }

    async fn run(&mut self) -> Option<()> {
        let (mut last, mut first_set_aside) = (None, None);
        loop {
            let is_ending = self.pacer.deadline.borrow_and_update().is_some();
            if first_set_aside.is_some_and(|number| self.breaker.is_overtaken(number)) {
                (last, first_set_aside) = (None, None);
            }
            match self.queue.next(self.index, last) {
                Some(pending) => {
                    match self.send_window(&pending).await? {
                        Attempt::Settled(outcome) => self.queue.settle(self.index, pending.number, outcome),
                        Attempt::SetAside => {
                            self.breaker.set_aside(pending.number);
                            first_set_aside.get_or_insert(pending.number);
                        }
                    }
                    last = Some(pending.number);
                    // Lets the deadline be noticed among windows that need no request.
                    tokio::task::yield_now().await;
                }
                None if is_ending && (first_set_aside.is_none() || self.queue.is_durable()) => return None,
                None if first_set_aside.is_some() => (last, first_set_aside) = (None, None),
                None => self.pacer.deadline.changed().await.ok()?,
            }
        }
    }

    /// `None` gives up for this run.
    async fn send_window(&mut self, pending: &Pending) -> Option<Attempt> {
        let bytes = self.read(pending.number).await?.map_err(anyhow::Error::from);
        let (checksum, window) =
            match bytes.and_then(|bytes| Ok((crc32fast::hash(&bytes), read_pprof(&bytes)?))) {
                Ok(read) => read,
                Err(_) if !self.queue.holds(pending.number) => return Some(Attempt::Settled(Outcome::Full)),
                Err(error) => {
                    self.warn(format!("loses window {} of the spool: {error}", pending.number));
                    return Some(Attempt::Settled(Outcome::Damaged));
                }
            };
        let start_ns = window.metadata.start_ns;
        if self.has_expired(start_ns) {
            return Some(Attempt::Settled(Outcome::Expired));
        }
        let length = Duration::from_nanos(window.metadata.duration_ns.max(0) as u64);
        self.pacer.begin_window(pending.arrived, length);

        let parts = self.collector.protocol.split(window, pending.rows_done as usize);
        let batches = Batches::new(parts, u64::from(checksum).rotate_left(32) ^ start_ns as u64, length);
        let mut delivery = Delivery { number: pending.number, start_ns, batches, outcome: Outcome::Sent };
        let mut is_first = true;
        while let Some(mut batch) = delivery.batches.next(&self.collector.protocol) {
            if let Break(attempt) = self.send_batch(&mut batch, &mut delivery).await? {
                return Some(attempt);
            }
            self.pacer.rest(self.collector.protocol.rest_after(batch.bytes));
            if std::mem::take(&mut is_first) {
                self.pacer.space_windows(length);
            }
            if !delivery.batches.parts.is_finished() {
                self.queue.advance(self.index, pending.number, batch.end_row as u32);
            }
        }
        Some(Attempt::Settled(delivery.outcome))
    }

    /// A passing lack of descriptors or memory is not the window's fault.
    async fn read(&mut self, number: u64) -> Option<io::Result<Bytes>> {
        loop {
            match self.queue.read(number) {
                Err(error)
                    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) =>
                {
                    self.pacer.back_off(Duration::ZERO);
                    self.pacer.wait().await?;
                }
                outcome => return Some(outcome),
            }
        }
    }
}
