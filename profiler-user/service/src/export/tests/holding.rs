//! Failures that say nothing about the data.

use super::*;

/// Ends the run at once, which shortens the waits between tries.
fn send(collector: Collector, services: &[&str]) -> JoinHandle<CollectorCounts> {
    let exporter = Exporter::start(vec![collector], None).unwrap();
    services.iter().for_each(|name| exporter.submit(&window(&[name])));
    std::thread::spawn(|| finish(exporter))
}

fn sent_and_refused(ending: JoinHandle<CollectorCounts>) -> (u64, u64) {
    let counts = ending.join().unwrap();
    (counts.sent, counts.refused)
}

/// The request fails, and the empty one that follows it passes.
fn block_only(receiver: &Receiver, service: &str, status: &str, times: usize) {
    for _ in 0..times {
        receiver.next().expect_service(service).answer(status);
        receiver.next().expect_empty().accept();
    }
}

#[test]
fn the_queue_is_held_until_an_empty_request_passes() {
    for status in
        ["401 No", "403 No", "404 No", "405 No", "407 No", "408 No", "302 Go\r\nlocation: /login", "500 Oops"]
    {
        let receiver = Receiver::start();
        let ending = send(pyroscope(&receiver.url, Credentials::default()), &["a", "b"]);
        receiver.next().expect_service("a").answer(status);
        (0..2).for_each(|_| _ = receiver.next().expect_empty().answer(status));
        // This is Pyroscope's answer to an empty request that reaches it.
        receiver.next().expect_empty().answer("400 No profiles");
        ["a", "b"].into_iter().for_each(|name| _ = receiver.next().expect_service(name).accept());
        assert_eq!(sent_and_refused(ending), (2, 0), "{status}");
    }
}

#[test]
fn a_request_that_alone_is_blocked_is_given_up_once_a_later_window_passes() {
    for status in ["403 Firewall", "500 Oops"] {
        let receiver = Receiver::start();
        let ending = send(pyroscope(&receiver.url, Credentials::default()), &["a", "b", "c"]);
        block_only(&receiver, "a", status, 3);
        receiver.next().expect_service("b").accept();
        block_only(&receiver, "a", status, 1);
        receiver.next().expect_service("c").accept();
        assert_eq!(sent_and_refused(ending), (2, 1), "{status}");
    }
}

#[test]
fn a_relay_that_accepts_only_empty_requests_costs_nothing() {
    let receiver = Receiver::start();
    let ending = send(pyroscope(&receiver.url, Credentials::default()), &["a", "b"]);
    for (service, times) in [("a", 3), ("b", 3), ("a", 1), ("b", 1), ("a", 1)] {
        block_only(&receiver, service, "401 No", times);
    }
    ["b", "a"].into_iter().for_each(|name| _ = receiver.next().expect_service(name).accept());
    assert_eq!(sent_and_refused(ending), (2, 0));
}

#[test]
fn otlps_500_is_final_only_if_an_empty_request_passes() {
    let receiver = Receiver::start();
    let ending = send(otlp(&receiver.url, TIMEOUT), &["a", "b"]);
    let first = receiver.next().answer("500 Oops");
    receiver.next().expect_empty().accept();
    let second = receiver.next().answer("500 Oops");
    receiver.next().expect_empty().answer("500 Oops");
    receiver.next().expect_empty().accept();
    assert!(first.body != second.body && receiver.next().accept().body == second.body);
    assert_eq!(sent_and_refused(ending), (1, 1));
}

#[test]
fn a_token_is_read_again_before_each_request() {
    let (folder, receiver) = (tempfile::tempdir().unwrap(), Receiver::start());
    let path = folder.path().join("token");
    fs::write(&path, "\u{feff}first\r\n").unwrap();
    let credentials = Credentials { token_file: Some(path.clone()), ..Credentials::default() };
    let ending = send(pyroscope(&receiver.url, credentials), &["a"]);
    let request = receiver.next();
    fs::write(&path, "second").unwrap();
    assert!(request.answer("401 No").head.contains("authorization: Bearer first\n"));
    let request = receiver.next().expect_empty();
    fs::write(&path, "").unwrap();
    assert!(request.accept().head.contains("authorization: Bearer second\n"));
    assert!(receiver.next().expect_service("a").accept().head.contains("authorization: Bearer second\n"));
    assert_eq!(sent_and_refused(ending), (1, 0));
}
