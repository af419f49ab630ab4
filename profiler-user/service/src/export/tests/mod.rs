//! The exporter as a whole, against a receiver on loopback.

mod holding;

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use profiler_profiles::examples::recording;
use profiler_profiles::{Label, Profile};
use profiler_support::clock::unix_ns;
use profiler_testing::receiver::Receiver;

use super::otlp::OtlpOptions;
use super::*;

const TIMEOUT: Duration = Duration::from_secs(30);
const NEVER: &str = "503 Busy\r\nretry-after: 3000";

/// Each service is one request to Pyroscope.
fn window(services: &[&str]) -> Profile {
    let mut window = recording(&services.iter().map(|_| ("app", "main", 1)).collect::<Vec<_>>());
    window
        .label_sets
        .iter_mut()
        .zip(services)
        .for_each(|(set, name)| set.push(Label::text("service_name", *name)));
    (window.metadata.start_ns, window.metadata.duration_ns) = (unix_ns(), 1000);
    window
}

fn pyroscope(url: &str, credentials: Credentials) -> Collector {
    let protocol = Protocol::Pyroscope { series_labels: Vec::new(), max_age: Duration::from_secs(3600) };
    Collector::new(protocol, 1, Address::parse(url).unwrap(), credentials).unwrap()
}

fn otlp(url: &str, timeout: Duration) -> Collector {
    let protocol = Protocol::Otlp(OtlpOptions { timeout: Some(timeout), ..OtlpOptions::default() });
    Collector::new(protocol, 1, Address::parse(url).unwrap(), Credentials::default()).unwrap()
}

fn settings(folder: &Path, max_bytes: u64) -> SpoolSettings {
    SpoolSettings { folder: SpoolFolder::Given(folder.into()), max_bytes }
}

fn start(receiver: &Receiver, spool: Option<(&Path, u64)>) -> Exporter {
    let spool = spool.map(|(folder, max_bytes)| settings(folder, max_bytes));
    Exporter::start(vec![pyroscope(&receiver.url, Credentials::default())], spool.as_ref()).unwrap()
}

fn finish(exporter: Exporter) -> CollectorCounts {
    exporter.finish(TIMEOUT);
    exporter.counts().remove(0)
}

fn spooled(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder.join("v1")).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn a_retry_repeats_only_its_part_and_a_refusal_blocks_nothing() {
    let receiver = Receiver::start();
    let exporter = start(&receiver, None);
    [window(&["a", "b"]), window(&["c", "d"]), window(&[]), window(&["e"])]
        .iter()
        .for_each(|it| exporter.submit(it));
    receiver.next().expect_service("a").accept();
    let (failed, time) = (receiver.next().expect_service("b"), Instant::now());
    let failed = failed.answer("429 Slow\r\nretry-after: 1");
    assert_eq!(receiver.next().accept().body, failed.body);
    assert!(time.elapsed() >= Duration::from_secs(1));
    receiver.next().expect_service("c").flood("400 Bad");
    receiver.next().expect_service("d").accept();
    receiver.next().expect_service("e").accept();
    let counts = finish(exporter);
    assert_eq!((counts.sent, counts.refused, counts.retries, counts.queued_windows), (2, 1, 1, 0));
    assert!(counts.last_success_ns.is_some() && receiver.is_idle());
}

#[test]
fn a_slow_server_gets_requests_side_by_side_and_only_the_failed_one_again() {
    let receiver = Receiver::start();
    let exporter = start(&receiver, None);
    exporter.submit(&window(&["a", "b", "c", "d"]));
    let first = receiver.next().expect_service("a");
    // The server's slowness.
    std::thread::sleep(Duration::from_millis(400));
    first.accept();
    let [one, other, failing] = [(); 3].map(|()| receiver.next());
    let bodies = [one.accept(), other.accept(), failing.answer("503 Busy")].map(|request| request.body);
    assert!(bodies[0] != bodies[1] && !bodies[..2].contains(&bodies[2]));
    assert_eq!(receiver.next().accept().body, bodies[2]);
    let counts = finish(exporter);
    assert!((counts.sent, counts.retries) == (1, 1) && receiver.is_idle(), "{counts:?}");
}

#[test]
fn a_silent_collector_delays_no_other_and_its_loss_is_counted() {
    let (silent, hasty, quick) = (Receiver::start(), Receiver::start(), Receiver::start());
    let collectors = vec![
        otlp(&silent.url, 10 * TIMEOUT),
        otlp(&hasty.url, Duration::from_millis(300)),
        pyroscope(&quick.url, Credentials::default()),
    ];
    let exporter = Exporter::start(collectors, None).unwrap();
    [window(&["a"]), window(&["b"])].iter().for_each(|it| exporter.submit(it));
    let _unanswered = silent.next();
    quick.next().expect_service("a").accept();
    quick.next().expect_service("b").accept();
    let (timed_out, again) = (hasty.next(), hasty.next());
    assert_eq!(timed_out.body, again.body);
    exporter.finish(Duration::from_millis(50));
    let counts = &exporter.counts()[0];
    assert_eq!((counts.sent, counts.dropped_at_exit, counts.queued_windows), (0, 2, 0));
    assert!(counts.shortfall().unwrap().ends_with("has 0 of 2 windows: 2 lost at exit (see --spool)"));
}

#[test]
fn the_end_of_sending_can_be_brought_forward_but_not_put_off() {
    const DAY: Duration = Duration::from_secs(86_400);
    let silent = Receiver::start();
    let exporter = Exporter::start(vec![otlp(&silent.url, DAY)], None).unwrap();
    exporter.submit(&window(&["a"]));
    exporter.stop_after(DAY);
    let _unanswered = silent.next();
    exporter.stop_after(Duration::ZERO);
    exporter.finish(DAY);
    assert_eq!(exporter.counts()[0].dropped_at_exit, 1);
}

#[test]
fn a_restart_goes_on_after_the_last_accepted_part_even_at_a_new_url() {
    let (folder, first, second) = (tempfile::tempdir().unwrap(), Receiver::start(), Receiver::start());
    let spool = Some((folder.path(), 1 << 20));
    let exporter = start(&first, spool);
    [window(&["a", "b"]), window(&["damaged"]), window(&["c"])].iter().for_each(|it| exporter.submit(it));
    first.next().expect_service("a").accept();
    first.next().expect_service("b").answer(NEVER);
    assert_eq!(finish(exporter).queued_windows, 3);

    let files = spooled(folder.path());
    assert!(files[0].to_str().unwrap().ends_with("-1.unsent"), "{files:?}");
    fs::write(&files[1], &fs::read(&files[1]).unwrap()[..99]).unwrap();
    fs::write(folder.path().join("v1/new"), "cut short by kill -9").unwrap();
    // Another protocol leaves them alone.
    let settings = settings(folder.path(), 1 << 20);
    assert_eq!(finish(Exporter::start(vec![otlp(&second.url, TIMEOUT)], Some(&settings)).unwrap()).sent, 0);
    assert_eq!(spooled(folder.path()), files);

    let exporter = start(&second, spool);
    exporter.submit(&window(&["d"]));
    ["b", "c", "d"].into_iter().for_each(|name| _ = second.next().expect_service(name).accept());
    let counts = finish(exporter);
    assert_eq!((counts.sent, counts.dropped_damaged, spooled(folder.path()).len()), (3, 1, 0));
}

#[test]
fn at_the_cap_the_oldest_goes_and_so_does_what_pyroscope_would_find_too_old() {
    let (folder, receiver) = (tempfile::tempdir().unwrap(), Receiver::start());
    let spool = Some((folder.path(), 3 * 4096));
    let exporter = start(&receiver, spool);
    exporter.submit(&window(&["a"]));
    receiver.next().answer(NEVER);
    let mut old = window(&["old"]);
    old.metadata.start_ns -= 3_601_000_000_000;
    [window(&["b"]), old, window(&["c"]), window(&["d"])].iter().for_each(|it| exporter.submit(it));
    let counts = finish(exporter);
    assert_eq!((counts.dropped_full, counts.queued_windows, spooled(folder.path()).len()), (2, 3, 3));

    let exporter = start(&receiver, spool);
    ["c", "d"].into_iter().for_each(|name| _ = receiver.next().expect_service(name).accept());
    let counts = finish(exporter);
    assert_eq!((counts.sent, counts.dropped_expired), (2, 1));
}

#[test]
fn the_queue_in_memory_is_bounded() {
    let queue = Queue::open(&[otlp("http://127.0.0.1:1", TIMEOUT)], None).unwrap();
    let window: Bytes = vec![0; 1 << 20].into();
    (0..40).for_each(|_| queue.add(window.clone()));
    let counts = &queue.counts()[0];
    assert_eq!((counts.queued_bytes, counts.dropped_full), (32 << 20, 8));
    assert_eq!(queue.next(0, None).unwrap().number, 9);
}

#[test]
fn a_spool_that_was_removed_is_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let spool = folder.path().join("spool");
    let queue =
        Queue::open(&[otlp("http://127.0.0.1:1", TIMEOUT)], Some(&settings(&spool, 1 << 20))).unwrap();
    fs::remove_dir_all(&spool).unwrap();
    queue.add(vec![1].into());
    assert_eq!((spooled(&spool).len(), queue.counts()[0].unspooled), (1, 0));
}

#[test]
fn a_spool_in_a_store_follows_no_link_and_leaves_the_store_to_its_writer() {
    let folder = tempfile::tempdir().unwrap();
    let (store, elsewhere) = (folder.path().join("store"), folder.path().join("elsewhere"));
    let folder = SpoolFolder::InStore { store: store.clone(), owner: None };
    let settings = SpoolSettings { folder, max_bytes: 1 << 20 };
    let open = || Queue::open(&[otlp("http://127.0.0.1:1", TIMEOUT)], Some(&settings));
    [&store, &elsewhere].into_iter().for_each(|path| fs::create_dir(path).unwrap());
    std::os::unix::fs::symlink(&elsewhere, store.join("spool")).unwrap();
    assert!(format!("{:#}", open().err().unwrap()).contains("store/spool (see --spool and --no-spool)"));
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);

    fs::remove_file(store.join("spool")).unwrap();
    let queue = open().unwrap();
    fs::remove_dir_all(&store).unwrap();
    queue.add(vec![1].into());
    fs::create_dir(&store).unwrap();
    queue.add(vec![2].into());
    assert_eq!(spooled(&store.join("spool")).len(), 2);
}

#[test]
fn a_spool_serves_one_profiler_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let settings = settings(folder.path(), 1 << 20);
    let _first = Queue::open(&[], Some(&settings)).unwrap();
    let error = Queue::open(&[], Some(&settings)).err().unwrap();
    assert!(format!("{error:#}").ends_with("another profiler is using it"), "{error:#}");
}
