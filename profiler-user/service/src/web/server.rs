//! Accepts connections, on a thread and a runtime that share nothing with sampling.

use std::convert::Infallible;
use std::net;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use profiler_support::worker;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::config::ServerConfig;
use super::connections::{Connections, IdleTimer};
use super::peer::SocketTable;
use super::reply::Refusal;
use super::routes::Routes;

/// Of a request's line and headers.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For sending them, which includes the wait between two requests.
const HEAD_TIME: Duration = Duration::from_secs(10);
/// What requests under way get at the end.
const GRACE: Duration = Duration::from_secs(1);

/// Stops when dropped.
pub struct Server {
    stop: watch::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Those who have connected to the `listener` already are served too.
    pub fn start(listener: net::TcpListener, config: ServerConfig) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().thread_name("query").enable_all().build()?;
        let routes = Arc::new(Routes::new(config, SocketTable::that_shows(listener.local_addr()?)));
        listener.set_nonblocking(true)?;
        let socket = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let (stop, stopping) = watch::channel(());
        let thread = worker::spawn(thread::Builder::new().name("web".into()), move || {
            runtime.block_on(accept(socket, routes, stopping));
            runtime.shutdown_background();
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.send_replace(());
        self.thread.take().into_iter().for_each(worker::join);
    }
}

async fn accept(socket: TcpListener, routes: Arc<Routes>, mut stopping: watch::Receiver<()>) {
    let mut connections = Connections::default();
    loop {
        tokio::select! {
            _ = stopping.changed() => break,
            accepted = socket.accept() => match accepted {
                Ok((stream, _)) => connections.admit(|timer| talk(stream, routes.clone(), timer, stopping.clone())),
                // Out of descriptors, most likely.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
        }
    }
    drop(socket);
    _ = timeout(GRACE, connections.closed()).await;
}

async fn talk(stream: TcpStream, routes: Arc<Routes>, timer: IdleTimer, mut stopping: watch::Receiver<()>) {
    _ = stream.set_nodelay(true);
    let (Ok(peer), Ok(ours)) = (stream.peer_addr(), stream.local_addr()) else { return };
    let owner = OnceLock::new();
    let peer_user = || *owner.get_or_init(|| routes.sockets.owner(peer, ours));
    let answer = service_fn(|request| async {
        let _busy = timer.busy();
        Ok::<_, Infallible>(routes.answer(request, peer_user).await.unwrap_or_else(Refusal::into_reply))
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(MAX_HEAD_BYTES);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), answer));
    tokio::select! {
        _ = &mut connection => return,
        () = timer.overdue() => return,
        _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
    }
    _ = connection.await;
}
