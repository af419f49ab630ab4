//! Bounds the connections without letting idle ones lock a health check out.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

pub(super) const MAX_CONNECTIONS: usize = 64;
/// For reading a response.
const READ_TIME: Duration = Duration::from_secs(120);

/// Since when a connection has had no request being worked on.
type Idle = Option<Instant>;

#[derive(Default)]
pub(super) struct Connections(Vec<(JoinHandle<()>, watch::Receiver<Idle>)>);

pub(super) struct IdleTimer(watch::Sender<Idle>);

pub(super) struct Busy<'a>(&'a IdleTimer);

impl Connections {
    /// At the limit, the connection that has been idle longest is closed to make room.
    pub fn admit<F: Future<Output = ()> + Send + 'static>(&mut self, talk: impl FnOnce(IdleTimer) -> F) {
        self.0.retain(|(task, _)| !task.is_finished());
        if self.0.len() >= MAX_CONNECTIONS {
            let idle = self.0.iter().enumerate().filter_map(|(at, (_, idle))| Some(((*idle.borrow())?, at)));
            let Some((_, longest)) = idle.min() else { return };
            self.0.swap_remove(longest).0.abort();
        }
        let (timer, idle) = watch::channel(Some(Instant::now()));
        self.0.push((tokio::spawn(talk(IdleTimer(timer))), idle));
    }

    pub async fn closed(self) {
        for (task, _) in self.0 {
            _ = task.await;
        }
    }
}

impl IdleTimer {
    pub fn busy(&self) -> Busy<'_> {
        self.0.send_replace(None);
        Busy(self)
    }

    pub async fn overdue(&self) {
        let mut idle = self.0.subscribe();
        while timeout(READ_TIME, idle.changed()).await.is_ok() || idle.borrow().is_none() {}
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.0.send_replace(Some(Instant::now()));
    }
}
