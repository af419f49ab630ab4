use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use profiler_testing::{damage, expect_calm, seeded};
use proptest::prelude::*;
use tempfile::TempDir;

use super::history::History;
use super::*;

const MAP: &str = "1000 100 first thing\n2000 80 second\n";

fn process() -> (TempDir, JitSymbols) {
    let folder = tempfile::tempdir().unwrap();
    let owner = JitOwner {
        tmp: Handle::at(&folder).ok(),
        pid: 7,
        user_ids: vec![rustix::process::geteuid().as_raw()],
        started_ns: clock::unix_ns(),
    };
    (folder, JitSymbols::new(owner))
}

fn append(folder: &TempDir, bytes: &[u8]) -> File {
    let path = folder.path().join("perf-7.map");
    let mut file = File::options().create(true).append(true).read(true).open(path).unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn now(symbols: &JitSymbols, address: u64) -> JitName<'_> {
    symbols.name(Address(address), clock::monotonic_ns())
}

/// Each record is its kind, its time, its numbers and its name.
fn dump(records: &[(u64, u64, &[u64], &str)]) -> Vec<u8> {
    let mut bytes = bytemuck::bytes_of(&[0x4a69_5444u32, 1, 40, 62, 0, 7, 0, 0, 0, 0]).to_vec();
    for &(kind, time_ns, numbers, name) in records {
        let length = (32 + 8 * numbers.len() + name.len() + 1) as u64;
        bytes.extend(bytemuck::cast_slice(&[&[length << 32 | kind, time_ns, 7, 0], numbers].concat()));
        bytes.extend(name.bytes().chain([0]));
    }
    bytes
}

fn example_dump() -> Vec<u8> {
    dump(&[
        (0, 10, &[0x1000, 0x100, 1], "first"),
        (2, 15, &[], "line table"),
        (1, 20, &[0x1000, 0x5000, 0x100, 1], ""),
        (0, 30, &[0x1000, 0x80, 2], "second"),
    ])
}

#[test]
fn a_map_reads_the_same_however_it_is_written() {
    for text in [
        MAP,
        "0x1000 0x100 first thing\r\n0X2000 0X80 second\r\n",
        "\u{feff}0000000000001000\t100\tfirst thing  \n\n# note\n  2000  80  second",
    ] {
        let (folder, mut symbols) = process();
        append(&folder, text.as_bytes());
        symbols.refresh(true);
        let names = [0xfff, 0x1000, 0x10ff, 0x1100, 0x207f].map(|address| now(&symbols, address));
        let (first, none) = (|| JitName::Known("first thing"), || JitName::Unlisted);
        assert_eq!(names, [none(), first(), first(), none(), JitName::Known("second")], "{text:?}");
    }
}

#[test]
fn a_map_may_grow_by_half_a_line_or_be_written_anew() {
    let (folder, mut symbols) = process();
    append(&folder, b"1000 10 fir");
    symbols.refresh(false);
    assert_eq!(now(&symbols, 0x1000), JitName::Unlisted);
    append(&folder, b"st\n");
    symbols.refresh(false);
    assert_eq!(now(&symbols, 0x1000), JitName::Known("first"));
    fs::write(folder.path().join("perf-7.map"), "1000 10 a longer replacement\n").unwrap();
    symbols.refresh(false);
    assert_eq!(now(&symbols, 0x1000), JitName::Known("a longer replacement"));
}

#[test]
fn an_earlier_processs_map_is_ignored() {
    let (folder, mut symbols) = process();
    append(&folder, MAP.as_bytes()).set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    symbols.refresh(true);
    assert!(!symbols.has_source());
}

#[test]
fn a_later_programs_map_is_ignored() {
    for (seconds_later, expected) in [(0, JitName::Known("second")), (60, JitName::Unlisted)] {
        let (folder, mut symbols) = process();
        let written = SystemTime::now() + Duration::from_secs(seconds_later);
        append(&folder, MAP.as_bytes()).set_modified(written).unwrap();
        symbols.note_replaced(clock::monotonic_ns() + clock::SECOND_NS);
        symbols.refresh(true);
        assert_eq!(now(&symbols, 0x2000), expected);
    }
}

#[test]
fn a_tick_near_a_reuse_gets_no_name() {
    let mut history = History::default();
    history.add(0x1000, 0x100, b"old", 10..20);
    history.add(0x1000, 0x100, b"new", 50..60);
    let names = [5, 15, 49, 55, 60].map(|time_ns| history.name(0x1010, time_ns));
    let known = JitName::Known;
    assert_eq!(names, [known("old"), known("old"), known("old"), JitName::InDoubt, known("new")]);
}

#[test]
fn a_dump_gives_exact_times_and_follows_moves() {
    let (_folder, mut symbols) = process();
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&example_dump()).unwrap();
    symbols.use_dump(ForeignFile::of(file));
    symbols.refresh(false);
    let names = [(0x1000, 29), (0x1000, 30), (0x5010, 25)]
        .map(|(address, time_ns)| symbols.name(Address(address), time_ns));
    assert_eq!(names, ["first", "second", "first"].map(JitName::Known));
    assert!(symbols.is_current(29) && !symbols.is_current(31));
}

#[test]
fn a_map_past_its_memory_limit_names_nothing_and_holds_nothing() {
    let (folder, mut symbols) = process();
    symbols.limit_memory(1000);
    append(&folder, MAP.as_bytes());
    symbols.refresh(false);
    assert!(symbols.bytes() > 0 && !symbols.has_given_up());
    append(&folder, MAP.repeat(10).as_bytes());
    symbols.refresh(false);
    assert_eq!(
        (now(&symbols, 0x1000), symbols.bytes(), symbols.has_given_up()),
        (JitName::Unlisted, 0, true)
    );
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_damaged_map_or_dump_is_read_in_part(damage in damage()) {
        let (folder, mut symbols) = process();
        let map = format!("{MAP}ffffffffffffff00 ff last\n0 ffffffffffffffff all\n3000 3fffffff huge\n");
        append(&folder, &damage.apply(map.as_bytes(), 0..map.len()));
        let (whole, mut file) = (example_dump(), tempfile::tempfile().unwrap());
        file.write_all(&damage.apply(&whole, 0..whole.len())).unwrap();
        expect_calm(|| {
            symbols.use_dump(ForeignFile::of(file));
            symbols.refresh(true);
            [0, 0x1000, u64::MAX].into_iter().for_each(|address| _ = now(&symbols, address));
        });
    }
}
