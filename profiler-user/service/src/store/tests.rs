pub mod budget;
mod clock;

use std::fs;
use std::path::Path;
use std::time::Duration;

use profiler_profiles::Profile;
use profiler_profiles::examples::recording;
use profiler_profiles::formats::read_pprof;

use super::*;

pub const SECOND: i64 = 1_000_000_000;
/// 2024-02-29T12:00:00Z
pub const NOON: i64 = 1_709_208_000 * SECOND;
pub const ROOMY: Retention = Retention { age: None, bytes: u64::MAX };

/// Ten seconds, from `second` after noon.
pub fn window(second: i64, samples: &[(&str, &str, i64)]) -> Profile {
    let mut profile = recording(samples);
    (profile.metadata.start_ns, profile.metadata.duration_ns) = (NOON + second * SECOND, 10 * SECOND);
    profile
}

/// Opens a store whether or not the last writer's lock has gone. Another test's child may hold that between its
/// fork and its exec.
fn reopen(path: &Path, retention: Retention) -> Store {
    _ = fs::remove_file(path.join("profiler-store"));
    Store::open(path, retention, None).unwrap()
}

fn add(store: &mut Store, seconds: &[i64]) {
    seconds.iter().for_each(|&second| store.add(&window(second, &[("app", "main;f", 3)])).unwrap());
}

fn starts(folder: &Path, range: std::ops::Range<i64>) -> Vec<i64> {
    list(folder, range).unwrap().iter().map(|window| (window.start_ns - NOON) / SECOND).collect()
}

#[test]
fn windows_are_found_by_their_names_and_read_as_pprof() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a/b");
    add(&mut Store::open(&path, ROOMY, None).unwrap(), &[-7200, -15, -5, 5, 5, 4000]);
    assert_eq!(starts(&path, ALL_TIME), [-7200, -15, -5, 5, 5, 4000]);
    assert_eq!(starts(&path, NOON..NOON + 5 * SECOND), [-5]);
    assert_eq!(starts(&path, NOON + 20 * SECOND..i64::MAX), [4000]);
    let file = fs::read(path.join("2024-02-29T11/20240229T115955.000Z_10000ms.pb.gz")).unwrap();
    assert_eq!(read_pprof(&file).unwrap().samples[0].values, [3, 30_000_000]);
    assert!(is_store(&path) && !is_store(folder.path()));
}

#[test]
fn a_second_writer_a_newer_version_and_a_file_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |path: &Path| format!("{:#}", Store::open(path, ROOMY, None).err().unwrap());
    let _first = Store::open(folder.path(), ROOMY, None).unwrap();
    assert!(refusal(folder.path()).ends_with("another profiler is writing to it"));
    assert!(refusal(&folder.path().join("profiler-store")).contains("Not a directory"));
    fs::write(folder.path().join("profiler-store"), "2\n").unwrap();
    assert!(refusal(folder.path()).contains("it has version 2"));
    assert!(list(folder.path(), ALL_TIME).is_err());
}

#[test]
fn the_oldest_windows_go_at_the_cap_and_other_files_stay() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path(), ROOMY, None).unwrap();
    add(&mut store, &[-7200, -20, -10]);
    let bytes = store.counts().bytes + 30;
    drop(store);
    let [foreign, stale] =
        ["mine.pb.gz", ".profiler-store-1.tmp"].map(|it| folder.path().join("2024-02-29T11").join(it));
    [&foreign, &stale].iter().for_each(|path| fs::write(path, [0; 9999]).unwrap());

    let mut store = reopen(folder.path(), Retention { age: None, bytes });
    add(&mut store, &[0, 10, 20]);
    assert_eq!(starts(folder.path(), ALL_TIME), [0, 10, 20]);
    let Counts { windows, written, failed, expired, .. } = store.counts();
    assert_eq!([windows, written, failed, expired], [3, 3, 0, 3]);
    assert!(foreign.exists() && !stale.exists() && !folder.path().join("2024-02-29T10").exists());
}

#[test]
fn old_windows_go_and_the_newest_always_stays() {
    let now = (profiler_support::clock::unix_ns() - NOON) / SECOND;
    let by_age = Retention { age: Some(Duration::from_secs(1000)), ..ROOMY };
    for (retention, kept) in [(by_age, &[now - 500, now][..]), (Retention { age: None, bytes: 1 }, &[now])] {
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::open(folder.path(), retention, None).unwrap();
        for second in [0, now - 1100, now - 500, now] {
            let uptime = order::Uptime { boot_id: "1".into(), ms: second * 1000 };
            store.add_at(&window(second, &[("app", "main;f", 3)]), uptime).unwrap();
        }
        assert_eq!(starts(folder.path(), ALL_TIME), kept);
    }
}

#[test]
fn a_failed_write_is_made_up_for_and_a_removed_store_comes_back() {
    let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut store = Store::open(folder.path(), ROOMY, None).unwrap();
    std::os::unix::fs::symlink(&elsewhere, folder.path().join("2024-02-29T12")).unwrap();
    assert!(store.add(&window(0, &[])).is_err());
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
    fs::remove_dir_all(&folder).unwrap();
    add(&mut store, &[10]);
    assert_eq!((store.counts().failed, store.counts().written), (0, 2));
    assert_eq!(starts(folder.path(), ALL_TIME), [0, 10]);
}

#[test]
fn the_newest_window_stays_until_another_is_written() {
    for retention in
        [Retention { age: Some(Duration::from_secs(1)), ..ROOMY }, Retention { age: None, bytes: 1 }]
    {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("2024-02-29T12"), "in the way").unwrap();
        add(&mut Store::open(folder.path(), ROOMY, None).unwrap(), &[-30, -20]);
        let mut store = reopen(folder.path(), retention);
        for (kept, next) in [(-20, -10), (-10, -50), (-50, 3600)] {
            assert!(store.add(&window(0, &[])).is_err());
            assert_eq!(starts(folder.path(), ALL_TIME), [kept]);
            add(&mut store, &[next]);
            assert_eq!(starts(folder.path(), ALL_TIME), [next]);
        }
    }
}
