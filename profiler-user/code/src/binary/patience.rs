//! File work that may never return, as on a network file system whose server is gone.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

type Job = Box<dyn FnOnce() + Send>;

const MAX_ABANDONED: usize = 16;

/// Runs work on a thread that can be left behind, and that nobody joins.
pub struct Patience {
    limit: Duration,
    worker: Option<Sender<Job>>,
    /// The devices on which a thread was left. Each is tried again once its token has been dropped.
    stuck: Vec<(u64, Weak<()>)>,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { limit, worker: None, stuck: Vec::new() }
    }

    /// `None` if the work took too long, or if earlier work on the same device still hangs.
    pub fn run<T: Send + 'static>(
        &mut self,
        device: u64,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        self.stuck.retain(|(_, token)| token.strong_count() > 0);
        if self.stuck.iter().any(|&(stuck, _)| stuck == device) || self.stuck.len() == MAX_ABANDONED {
            return None;
        }
        let token = Arc::new(());
        let running = Arc::downgrade(&token);
        let worker = self.worker.take().or_else(start_worker)?;
        let (reply, answer) = channel();
        worker.send(Box::new(move || drop((reply.send(work()), token)))).ok()?;
        let result = answer.recv_timeout(self.limit).ok();
        match result {
            Some(_) => self.worker = Some(worker),
            None => {
                log::warn!("a file system does not answer; its binaries get no names until it does");
                self.stuck.push((device, running));
            }
        }
        result
    }
}

fn start_worker() -> Option<Sender<Job>> {
    let (worker, jobs) = channel::<Job>();
    thread::Builder::new()
        .name("profiler-open".into())
        .spawn(move || jobs.into_iter().for_each(|job| job()))
        .ok()?;
    Some(worker)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_that_hangs_is_given_up_and_others_go_on() {
        let (release, hang) = channel::<()>();
        let mut patience = Patience::new(Duration::from_millis(1));
        assert_eq!(patience.run(1, move || hang.recv()), None);
        patience.limit = Duration::from_secs(600);
        assert_eq!(patience.run(1, || 7), None);
        assert_eq!(patience.run(2, || 7), Some(7));
        drop(release);
        assert_eq!(std::iter::repeat_with(|| patience.run(1, || 7)).flatten().next(), Some(7));
    }
}
