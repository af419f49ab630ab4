use std::fs;
use std::net::TcpListener;
use std::time::{Duration, SystemTime};

use profiler_testing::receiver::Receiver;
use tempfile::TempDir;

use super::*;

const IDS: [&str; 3] = ["aaaa01", "bbbb02", "cccc03"];

fn settings(variables: &[(&str, &str)]) -> Option<Settings> {
    let variable =
        |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    Settings::parse(variable, Some("/home/me".into()))
}

/// A folder with a debug file for each id, which is named after it.
fn debug_files() -> TempDir {
    profiler_testing::built(&format!(
        "for id in {}; do gcc -shared -nostdlib -Wl,--build-id=0x$id -x c /dev/null -o $id; done",
        IDS.join(" ")
    ))
}

fn client(folder: &TempDir, urls: &str, more: &[(&str, &str)]) -> Debuginfod {
    let cache = folder.path().join("cache");
    let usual = [("DEBUGINFOD_URLS", urls), ("DEBUGINFOD_CACHE_PATH", cache.to_str().unwrap())];
    Debuginfod::start(settings(&[more, &usual].concat()).unwrap()).unwrap()
}

fn wait(client: &Debuginfod) {
    while client.progress().pending > 0 {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn send(server: &Receiver, folder: &TempDir, id: &str) {
    let request = server.next();
    assert!(request.head.starts_with(&format!("GET /buildid/{id}/debuginfo ")), "{}", request.head);
    request.send(&fs::read(folder.path().join(id)).unwrap());
}

#[test]
fn the_variables_mean_what_they_do_to_elfutils() {
    assert!(settings(&[("DEBUGINFOD_URLS", " ima:ignore ")]).is_none());
    let urls = ("DEBUGINFOD_URLS", "ima:enforcing https://one/ two:8002\nhttps://one file:///srv");
    let plain = settings(&[urls, ("DEBUGINFOD_MAXSIZE", "0"), ("DEBUGINFOD_RETRY_LIMIT", "many")]).unwrap();
    assert_eq!(plain.urls, ["https://one", "http://two:8002", "file:///srv"]);
    assert_eq!((plain.max_bytes, plain.max_time, plain.retries), (None, None, 2));
    assert_eq!(plain.elfutils_caches[0].to_str(), Some("/home/me/.cache/debuginfod_client"));
    let set = settings(&[urls, ("DEBUGINFOD_TIMEOUT", "-1"), ("DEBUGINFOD_MAXTIME", " 5 ")]).unwrap();
    assert_eq!((set.timeout, set.max_time), (None, Some(Duration::from_secs(5))));
}

#[test]
fn a_failure_for_one_file_costs_no_other_and_is_not_remembered_on_disk() {
    let (folder, server) = (debug_files(), Receiver::start());
    let client = client(&folder, &server.url, &[("DEBUGINFOD_RETRY_LIMIT", "1")]);
    IDS.into_iter().for_each(|id| client.request(id));
    (0..2).for_each(|_| _ = server.next().answer("503 Busy"));
    server.next().send(b"a login page");
    server.next().answer("500 Once");
    send(&server, &folder, IDS[2]);
    wait(&client);
    assert_eq!(IDS.map(|id| client.cached(id).is_some()), [false, false, true]);
    assert_eq!(client.progress().fetched, [IDS[2]]);
    assert!(!client.cache.is_marked_missing(IDS[0]));
}

#[test]
fn a_miss_is_remembered_for_as_long_as_the_control_file_says() {
    let (folder, server) = (debug_files(), Receiver::start());
    let first = client(&folder, &server.url, &[]);
    first.request(IDS[0]);
    server.next().answer("404 Not Found");
    wait(&first);
    let second = client(&folder, &server.url, &[]);
    second.request(IDS[0]);
    assert_eq!(second.progress().pending, 0);

    fs::write(folder.path().join("cache/cache_miss_s"), "0\n").unwrap();
    let third = client(&folder, &server.url, &[]);
    third.request(IDS[0]);
    server.next().answer("403 Forbidden");
    wait(&third);
    third.request(IDS[0]);
    send(&server, &folder, IDS[0]);
    wait(&third);
    assert!(third.cached(IDS[0]).is_some());
}

#[test]
fn a_silent_server_holds_up_no_other() {
    let (folder, server, silent) =
        (debug_files(), Receiver::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let urls = format!("{} {}", silent.local_addr().unwrap(), server.url);
    let client = client(&folder, &urls, &[("DEBUGINFOD_TIMEOUT", "0")]);
    for id in IDS {
        client.request(id);
        send(&server, &folder, id);
    }
    wait(&client);
    assert_eq!(client.progress().fetched.len(), 3);
}

#[test]
fn headers_are_sent_and_a_file_past_the_size_limit_is_refused() {
    let (folder, server) = (debug_files(), Receiver::start());
    let headers = folder.path().join("headers");
    fs::write(&headers, "\u{feff}Authorization: Bearer a:b\r\n  \r\n").unwrap();
    let more = [("DEBUGINFOD_HEADERS_FILE", headers.to_str().unwrap()), ("DEBUGINFOD_MAXSIZE", "100")];
    let client = client(&folder, &server.url, &more);
    client.request(IDS[0]);
    let request = server.next();
    assert!(request.head.contains("authorization: Bearer a:b\n"), "{}", request.head);
    request.send(&fs::read(folder.path().join(IDS[0])).unwrap());
    client.request(IDS[1]);
    server.next().flood("200 OK");
    wait(&client);
    assert!(client.progress().fetched.is_empty());
}

#[test]
fn files_come_from_a_folder_or_from_the_cache_of_elfutils_and_go_when_unused() {
    let folder = debug_files();
    let place = |id: &str, below: &str| {
        let path = folder.path().join(below).join(id).join("debuginfo");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(folder.path().join(id), &path).unwrap();
        fs::File::open(path).unwrap()
    };
    place(IDS[0], "served/buildid");
    place(IDS[1], "debuginfod_client");
    let long_ago = SystemTime::now() - Duration::from_secs(8 * 86_400);
    place(IDS[2], "profiler/debuginfod").set_times(fs::FileTimes::new().set_accessed(long_ago)).unwrap();
    let top = folder.path().to_str().unwrap();
    let variables = [("DEBUGINFOD_URLS", &*format!("file://{top}/served")), ("XDG_CACHE_HOME", top)];
    let client = Debuginfod::start(settings(&variables).unwrap()).unwrap();
    client.request(IDS[0]);
    wait(&client);
    assert_eq!(IDS.map(|id| client.cached(id).is_some()), [true, true, false]);
}
