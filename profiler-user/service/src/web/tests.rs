use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, RwLock, mpsc};
use std::time::Duration;

use profiler_profiles::examples::recording;
use profiler_profiles::formats::read_pprof;
use profiler_profiles::{CgroupLoad, Profile, Sample};

use super::api::MAX_ADMITTED;
use super::connections::MAX_CONNECTIONS;
use super::download::MAX_DOWNLOAD_STACKS;
use super::*;
use crate::store::tests::budget::spread;
use crate::store::tests::{SECOND, window};
use crate::store::{Archive, Files, QueryBudget, Source};

struct Fake(Result<(), String>);

impl Recorder for Fake {
    fn health(&self) -> Result<(), String> {
        self.0.clone()
    }

    fn metrics(&self, out: &mut Metrics) {
        out.counter("ticks_total", "Ticks.", &[], 7);
    }

    fn capture(&self, duration: Duration) -> mpsc::Receiver<Arc<Profile>> {
        let (sender, slices) = mpsc::channel();
        for second in 0..duration.as_secs() as i64 {
            // After the first half minute, each second brings new stacks.
            let slice = if second < 30 { recording(&[("app", "main", 1)]) } else { spread(second, 50) };
            sender.send(slice.into()).unwrap();
        }
        slices
    }
}

struct Running {
    address: SocketAddr,
    _server: Server,
}

impl Running {
    fn start(token: Option<&str>, health: Result<(), String>) -> Self {
        Self::showing(Vec::new(), token, health)
    }

    /// Downloads get these windows, each after a call of `wait`.
    fn with_windows(windows: Vec<Profile>, wait: impl Fn() + Send + Sync + 'static) -> Self {
        let mut files = Files::default();
        for at in 0..windows.len() {
            files.add(Some(at.to_string().as_ref()), &window(at as i64, &[])).unwrap();
        }
        let source = files.into_source(
            "files",
            Arc::new(move |path| {
                wait();
                Ok(windows[path.to_string_lossy().parse::<usize>()?].clone())
            }),
        );
        Self::showing(vec![source.unwrap()], None, Ok(()))
    }

    fn showing(sources: Vec<Source>, token: Option<&str>, health: Result<(), String>) -> Self {
        let ourselves = Audience::Users(vec![rustix::process::geteuid().as_raw()]);
        Self::open_to(
            token.map_or(ourselves, |token| Audience::Token(token.into())),
            Archive::new(sources, QueryBudget::default()),
            health,
        )
    }

    fn open_to(audience: Audience, archive: Archive, health: Result<(), String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let access = Access { audience, hosts: vec!["web-1".into()], sources: Default::default() };
        let config = ServerConfig { access, archive, recorder: Some(Arc::new(Fake(health))), host: None };
        Self { address: listener.local_addr().unwrap(), _server: Server::start(listener, config).unwrap() }
    }

    fn get(&self, path: &str, headers: &str) -> (u16, Vec<u8>) {
        let (mut stream, mut response) = (TcpStream::connect(self.address).unwrap(), Vec::new());
        write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_end(&mut response).unwrap();
        let body = memchr::memmem::find(&response, b"\r\n\r\n").unwrap() + 4;
        (str::from_utf8(&response[9..12]).unwrap().parse().unwrap(), response[body..].to_vec())
    }
}

const LOCAL: &str = "Host: localhost:1";

#[test]
fn health_metrics_and_profiles_come_from_the_recorder() {
    let server = Running::start(None, Err("stuck".into()));
    assert_eq!(server.get("/healthz", LOCAL), (503, b"stuck\n".into()));
    let metrics = String::from_utf8(server.get("/metrics", LOCAL).1).unwrap();
    assert!(metrics.contains("\nticks_total 7\n") && metrics.contains("\nprocess_resident_memory_bytes "));
    for (query, seconds) in [("", 30), ("?seconds=3", 3)] {
        let profile = read_pprof(&server.get(&format!("/debug/pprof/profile{query}"), LOCAL).1).unwrap();
        assert_eq!(profile.samples[0].values[0], seconds);
    }
    for seconds in ["0", "-1", "x", "nan", "601", ""] {
        assert_eq!(server.get(&format!("/debug/pprof/profile?seconds={seconds}"), LOCAL).0, 400);
    }
    assert_eq!(server.get("/other", LOCAL).0, 404);
}

#[test]
fn only_our_own_names_and_addresses_are_served() {
    let server = Running::start(None, Ok(()));
    let status = |path, host| server.get(path, &format!("Host: {host}")).0;
    for host in ["localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:5", "10.1.2.3:7", "web-1:8"] {
        assert_eq!(status("/metrics", host), 200, "{host}");
    }
    for host in
        ["other.test", "localhost.other.test", "web-1.other.test:8", "127.0.0.1.other.test", "a@localhost"]
    {
        assert_eq!((status("/metrics", host), status("/healthz", host)), (403, 200), "{host}");
    }
    assert_eq!(server.get("/metrics", "Host: localhost\r\nSec-Fetch-Site: cross-site").0, 403);
}

#[test]
fn a_token_guards_all_but_health() {
    let server = Running::start(Some("secret"), Ok(()));
    let status =
        |credentials| server.get("/metrics", &format!("Host: a.test\r\nAuthorization: {credentials}")).0;
    assert_eq!(["Bearer secret", "bearer  secret", "Basic bWU6c2VjcmV0"].map(status), [200; 3]);
    assert_eq!(
        ["Bearer secre", "Bearer secrets", "Bearer ", "secret", "Basic c2VjcmV0"].map(status),
        [401; 5]
    );
    assert_eq!(["/", "/metrics", "/healthz"].map(|path| server.get(path, LOCAL).0), [401, 401, 200]);
}

#[test]
fn other_users_get_only_health_and_metrics() {
    let another = Audience::Users(vec![rustix::process::geteuid().as_raw() + 1]);
    let server = Running::open_to(another, Archive::new(Vec::new(), QueryBudget::default()), Ok(()));
    assert_eq!(["/healthz", "/metrics"].map(|path| server.get(path, LOCAL).0), [200; 2]);
    for path in ["/", "/api/overview", "/download", "/debug/pprof/profile", "/metrics/../download"] {
        let (status, reason) = server.get(path, LOCAL);
        assert!(status == 403 && str::from_utf8(&reason).unwrap().contains("--listen-token-file"), "{path}");
    }
}

#[test]
fn idle_connections_give_way() {
    let server = Running::start(None, Ok(()));
    let mut idle: Vec<_> =
        (0..MAX_CONNECTIONS).map(|_| TcpStream::connect(server.address).unwrap()).collect();
    assert_eq!(server.get("/healthz", LOCAL).0, 200);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn waiting_queries_leave_room_for_health_and_metrics() {
    static GATE: RwLock<()> = RwLock::new(());
    let server = &Running::with_windows(vec![window(0, &[("app", "f", 1)])], || drop(GATE.read()));
    std::thread::scope(|scope| {
        let (closed, (sender, statuses)) = (GATE.write(), mpsc::channel());
        for sender in vec![sender; MAX_CONNECTIONS] {
            scope.spawn(move || sender.send(server.get("/download", LOCAL).0));
        }
        assert!(statuses.iter().take(MAX_CONNECTIONS - MAX_ADMITTED).all(|status| status == 429));
        assert_eq!(["/healthz", "/metrics"].map(|path| server.get(path, LOCAL).0), [200; 2]);
        drop(closed);
        assert_eq!(statuses.iter().collect::<Vec<_>>(), [200; MAX_ADMITTED]);
    });
}

#[test]
fn a_download_tells_nothing_of_what_was_filtered_out() {
    let on = |host: &str, comm: &str| {
        let (mut window, path) = (window(0, &[(comm, "f", 1)]), format!("/{host}/{comm}"));
        window.relabel(&[("cgroup".into(), path.clone())], &[]);
        (window.metadata.notes.hosts, window.metadata.notes.lost) = (vec![host.into()], Some(1));
        window.metadata.notes.cgroups.push(CgroupLoad { path, ..CgroupLoad::default() });
        window
    };
    let windows = vec![on("ours", "secret"), on("secret", "db"), on("ours", "app"), on("ours", "secret")];
    let server = Running::with_windows(windows, || ());
    let download = |query| read_pprof(&server.get(&format!("/download?{query}"), LOCAL).1).unwrap();
    let profile = download("where=comm=app");
    assert!(!format!("{profile:?}").contains("secret"), "{profile:?}");
    // The host's other windows are time in which the process did not run.
    let metadata = profile.metadata;
    assert_eq!((metadata.duration_ns, metadata.notes.lost), (30 * SECOND, Some(3)));
    assert_eq!(metadata.notes.cgroups.iter().map(|load| &load.path).collect::<Vec<_>>(), ["/ours/app"]);
    assert_eq!(download("where=host=secret").metadata.duration_ns, 10 * SECOND);
    assert_eq!(download("").metadata.notes.cgroups.len(), 3);
    assert_eq!(server.get("/download?where=comm=typo", LOCAL).0, 404);
}

#[test]
fn a_download_past_the_limit_is_a_bad_request() {
    let mut large = window(0, &[("app", "a;b;c;d;e;f;g;h;i;j", 1)]);
    let stack = |number: u32| (0..6).map(|digit| number / 10u32.pow(digit) % 10).collect();
    let sample = |number| Sample { stack: stack(number), label_set: 0, values: vec![1, 1] };
    large.samples = (0..=MAX_DOWNLOAD_STACKS as u32).map(sample).collect();
    assert_eq!(Running::with_windows(vec![large], || ()).get("/download", LOCAL).0, 400);
}

#[test]
fn a_capture_that_outgrows_the_budget_fails_alone() {
    let archive = Archive::new(Vec::new(), QueryBudget::new(Some(1 << 20)));
    let server = Running::open_to(Audience::Anybody, archive, Ok(()));
    let (status, reason) = server.get("/debug/pprof/profile?seconds=600", LOCAL);
    assert!(status == 503 && str::from_utf8(&reason).unwrap().contains("memory limit"), "{status}");
    assert_eq!(server.get("/debug/pprof/profile?seconds=40", LOCAL).0, 200);
}
