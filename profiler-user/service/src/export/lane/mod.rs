//! One collector's thread. It sends the oldest window first.

mod hold;
mod retry;

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use profiler_profiles::formats::read_pprof;
use profiler_support::clock::unix_ns;
use profiler_support::worker;
use tokio::sync::watch;
use tokio::time::sleep_until;

use self::hold::Hold;
use self::retry::End;
use super::Collector;
use super::batch::Batches;
use super::counts::Fate;
use super::pace::{Orders, Pace};
use super::queue::{Queue, Ticket};
use super::warnings::Warnings;

enum Outcome {
    Settled(Fate),
    /// It stays in the queue while later windows are tried.
    SetAside,
}

/// A window on its way.
struct Delivery {
    number: u64,
    start_ns: i64,
    batches: Batches,
    fate: Fate,
}

pub struct Lane {
    index: usize,
    collector: Collector,
    queue: Arc<Queue>,
    pace: Pace,
    hold: Hold,
    is_down: bool,
    warnings: Warnings,
}

impl Lane {
    pub fn new(
        index: usize,
        collector: Collector,
        queue: Arc<Queue>,
        orders: watch::Receiver<Orders>,
    ) -> Self {
        Self {
            index,
            collector,
            queue,
            pace: Pace::new(orders),
            hold: Hold::default(),
            is_down: false,
            warnings: Warnings::default(),
        }
    }

    pub fn spawn(mut self) -> Result<JoinHandle<()>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let mut orders = self.pace.orders.clone();
        let time_is_up = async move {
            let deadline = orders.wait_for(|orders| orders.deadline.is_some()).await.ok()?.deadline?;
            sleep_until(deadline.into()).await;
            Some(())
        };
        let thread = std::thread::Builder::new().name(self.collector.name.clone()).spawn(move || {
            let _watch = worker::watch();
            runtime.block_on(async {
                tokio::select! { _ = time_is_up => (), _ = self.run() => () }
            });
            // A name lookup may hang.
            runtime.shutdown_background();
        });
        Ok(thread?)
    }

    async fn run(&mut self) -> Option<()> {
        let (mut last, mut first_set_aside) = (None, None);
        loop {
            let is_ending = self.pace.orders.borrow_and_update().deadline.is_some();
            if first_set_aside.is_some_and(|number| self.hold.is_overtaken(number)) {
                (last, first_set_aside) = (None, None);
            }
            match self.queue.next(self.index, last) {
                Some(ticket) => {
                    match self.send_window(&ticket).await? {
                        Outcome::Settled(fate) => self.queue.settle(self.index, ticket.number, fate),
                        Outcome::SetAside => {
                            self.hold.set_aside(ticket.number);
                            first_set_aside.get_or_insert(ticket.number);
                        }
                    }
                    last = Some(ticket.number);
                    // Lets the deadline be noticed among windows that need no request.
                    tokio::task::yield_now().await;
                }
                None if is_ending && (first_set_aside.is_none() || self.queue.is_durable()) => return None,
                None if first_set_aside.is_some() => (last, first_set_aside) = (None, None),
                None => self.pace.orders.changed().await.ok()?,
            }
        }
    }

    /// `None` gives up for this run.
    async fn send_window(&mut self, ticket: &Ticket) -> Option<Outcome> {
        let bytes = self.read(ticket.number).await?.map_err(anyhow::Error::from);
        let (checksum, window) =
            match bytes.and_then(|bytes| Ok((crc32fast::hash(&bytes), read_pprof(&bytes)?))) {
                Ok(read) => read,
                Err(_) if !self.queue.holds(ticket.number) => return Some(Outcome::Settled(Fate::Full)),
                Err(error) => {
                    self.warn(format!("loses window {} of the spool: {error}", ticket.number));
                    return Some(Outcome::Settled(Fate::Damaged));
                }
            };
        let start_ns = window.metadata.start_ns;
        if self.has_expired(start_ns) {
            return Some(Outcome::Settled(Fate::Expired));
        }
        let length = Duration::from_nanos(window.metadata.duration_ns.max(0) as u64);
        self.pace.begin_window(ticket.arrived, length);

        let parts = self.collector.protocol.split(window, ticket.rows_done as usize);
        let batches = Batches::new(parts, u64::from(checksum).rotate_left(32) ^ start_ns as u64, length);
        let mut delivery = Delivery { number: ticket.number, start_ns, batches, fate: Fate::Sent };
        let mut is_first = true;
        while let Some(mut batch) = delivery.batches.next(&self.collector.protocol) {
            match self.send_batch(&mut batch, &mut delivery).await? {
                End::Answered => self.pace.rest(self.collector.protocol.rest_after(batch.bytes)),
                End::Dropped(fate) => return Some(Outcome::Settled(fate)),
                End::SetAside => return Some(Outcome::SetAside),
            }
            if std::mem::take(&mut is_first) {
                self.pace.space_windows(length);
            }
            if !delivery.batches.is_finished() {
                self.queue.advance(self.index, ticket.number, batch.end_row as u32);
            }
        }
        Some(Outcome::Settled(delivery.fate))
    }

    /// A passing lack of descriptors or memory is not the window's fault.
    async fn read(&mut self, number: u64) -> Option<io::Result<Bytes>> {
        loop {
            match self.queue.read(number) {
                Err(error)
                    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) =>
                {
                    self.pace.back_off(Duration::ZERO);
                    self.pace.wait().await?;
                }
                outcome => return Some(outcome),
            }
        }
    }

    fn has_expired(&mut self, start_ns: i64) -> bool {
        let age = Duration::from_nanos(unix_ns().saturating_sub(start_ns).max(0) as u64);
        let has_expired = self.collector.protocol.max_age().is_some_and(|max_age| age > max_age);
        if has_expired {
            self.warn("does not get the windows that are older than --pyroscope-max-age".into());
        }
        has_expired
    }

    fn warn(&mut self, words: String) -> bool {
        self.warnings.warn(format!("{} at {} {words}", self.collector.name, self.collector.url))
    }
}
