use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use profiler_testing::{damage, expect_calm, seeded};
use proptest::prelude::*;

use super::*;
use crate::formats::Format;
use crate::profile::examples::{PERIOD, any_profile, counts, hostile_profile, recording};
use crate::profile::{FrameTable, MAX_DEPTH};

const FOLDED: &str = "web;main;operator new 2\nweb;main;größe 1\n";
const DTRACE: &str = "
    libc.so`operator new+0x4
    app`main+0x1f
    web
      2

    app`größe
    app`main+0x2f
    web
      1
";
const PERF_SCRIPT: &str = "\
web 7 [000] 1.000000: 10000000 cpu-clock:
    1004 operator new+0x4 (/lib/libc.so)
    201f main+0x1f (/opt/my app)

web 7 [001] 1.010000: 10000000 cpu-clock:
    1004 operator new+0x4 (/lib/libc.so)
    201f main+0x1f (/opt/my app)

web 7 [001] 1.020000: 10000000 cpu-clock:
    3000 größe+0x0 (/opt/my app)
    202f main+0x2f (/opt/my app)

";
const TEXTS: [&str; 3] = [FOLDED, DTRACE, PERF_SCRIPT];

fn read_with(source: impl Read, options: &ReadOptions) -> Result<(Profile, Vec<String>)> {
    let mut warnings = Vec::new();
    Ok((Input::open(source)?.read(options, &mut warnings)?, warnings))
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Profile> {
    read_with(bytes.as_ref(), &ReadOptions::default()).map(|(profile, _)| profile)
}

#[track_caller]
fn lines(bytes: impl AsRef<[u8]>) -> Vec<String> {
    counts(&read(bytes).unwrap()).iter().map(|(stack, count)| format!("{stack} {count}")).collect()
}

#[track_caller]
fn expect_refusal(bytes: impl AsRef<[u8]>, start: &str) {
    let message = read(bytes).unwrap_err().to_string();
    assert!(message.starts_with(start), "{message}");
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn marked_utf16(text: &str) -> Vec<u8> {
    utf16(&format!("\u{feff}{text}"), u16::to_le_bytes)
}

fn written(format: Format, profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    format.write(profile, &mut bytes).unwrap();
    bytes
}

/// As perf would print it, one sample at a time.
fn as_perf_script(profile: &Profile) -> String {
    let (table, mut text) = (FrameTable::new(profile), String::new());
    for sample in profile.samples.iter().flat_map(|it| std::iter::repeat_n(it, it.values[0] as usize)) {
        writeln!(text, "{} 7 1.5: {PERIOD} cpu-clock:", profile.text_label(sample, "comm").unwrap()).unwrap();
        for frame in table.stack(sample).rev().map(|frame| &table.frames[frame as usize]) {
            writeln!(text, "\t1f00 {}+0x0 (/{})", frame.name, frame.binary).unwrap();
        }
        text.push('\n');
    }
    text
}

/// A pipe that hands over one byte at a time.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(1).read(buffer)
    }
}

#[test]
fn every_way_of_saving_a_text_reads_like_the_clean_one() {
    for clean in TEXTS {
        assert_eq!(lines(clean), ["web;main;größe 1", "web;main;operator new 2"]);
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let (first, second) = clean.as_bytes().split_at(30);
        let saved: [(&str, Vec<u8>); _] = [
            ("Notepad", windows.clone().into()),
            ("old Mac", clean.replace('\n', "\r").into()),
            ("PowerShell", utf16(&windows, u16::to_le_bytes)),
            ("big-endian", utf16(&windows, u16::to_be_bytes)),
            ("blank lines", format!("\n \n{}", clean.replace('\n', "\n\n")).into()),
            ("trailing spaces", clean.replace('\n', " \t\n").into()),
            ("tabs", clean.replace("    ", "\t").replace(" 2\n", "\t2\n").into()),
            ("no last newline", clean.trim_end().into()),
            ("Ctrl-Z", format!("{clean}\x1a").into()),
            ("comments", format!("# a;b 3\n#\n{clean}# end\n").into()),
            ("title", format!("Profile of the web server\nTaken on 2026-03-01\n\n{clean}").into()),
            ("title with a number", format!("Nightly build 42\n\n{clean}").into()),
            ("column names", format!("stack count\n{clean}").into()),
            ("gzip", gzipped(clean.as_bytes())),
            ("gzip in two members", [gzipped(first), gzipped(second)].concat()),
            ("gzip twice", gzipped(&gzipped(&utf16(&windows, u16::to_le_bytes)))),
        ];
        for (way, bytes) in saved {
            let trickled = read_with(Trickle(&bytes), &ReadOptions::default()).map(|(profile, _)| profile);
            for profile in [read(&bytes), trickled] {
                assert_eq!(profile.map_err(|cause| cause.to_string()), Ok(read(clean).unwrap()), "{way}");
            }
        }
    }
}

#[test]
fn text_that_cannot_be_decoded_is_never_misread_silently() {
    let warnings = |bytes: &[u8]| read_with(bytes, &ReadOptions::default()).unwrap().1;
    for clean in TEXTS {
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            expect_refusal(utf16(clean, unit), "offset 0: it looks like UTF-16 without a byte order mark");
        }
        let latin1: Vec<_> = clean.chars().map(|character| character as u8).collect();
        assert_eq!(lines(&latin1), ["web;main;gr��e 1", "web;main;operator new 2"]);
        assert!(warnings(&latin1)[0].starts_with("'gr��e' has � for bytes that are not UTF-8"));
        assert!(warnings(clean.as_bytes()).is_empty());
    }
    let half_a_character = [marked_utf16("a;b"), vec![0, 0xd8], utf16("c 1\n", u16::to_le_bytes)].concat();
    assert!(warnings(&half_a_character)[0].starts_with("'b�c' has �"));
    let cut_by_linux = [&"worker-関数名".as_bytes()[..15], b" 7 1.5: 9 cycles:\n\t20 f (/a)\n"].concat();
    assert!(warnings(&cut_by_linux).is_empty());
}

#[test]
fn fractions_are_summed_before_they_are_rounded() {
    assert_eq!(lines("a;b 2.0\na;c 0.5\na;c 1.5\na;d 1e1\n"), ["a;b 2", "a;c 2", "a;d 10"]);
    let thirds = "a;b 0.333\na;c 0.333\na;d 0.333\n".as_bytes();
    let (profile, warnings) = read_with(thirds, &ReadOptions::default()).unwrap();
    assert!(profile.totals() == [1] && warnings[0].contains("--scale 1000"));
    let (profile, warnings) = read_with(thirds, &ReadOptions { scale: 1e3, ..Default::default() }).unwrap();
    assert_eq!((profile.totals(), warnings), (vec![999], Vec::new()));
}

#[test]
fn folded_lines_that_may_be_something_else_are_kept_or_named() {
    assert_eq!(lines(" 5\na;b 1\n 2\n"), [" 7", "a;b 1"]);
    assert_eq!(lines("<html5::A as B>::f;g 1\n"), ["<html5::A as B>::f;g 1"]);
    assert_eq!(lines("operator new 5\na;b 1\n"), ["a;b 1", "operator new 5"]);
    assert_eq!(lines("a;b 1 3\na;b;c_[k] 2 0\na;b;c_[k] 0 4\n"), ["a;b 3", "a;b;c 4"]);
    for (text, warning) in [("Samples: 3\na;b 3\n", "'Samples: 3' was taken"), ("a;b 1 3\n", "two numbers")] {
        let (profile, warnings) = read_with(text.as_bytes(), &ReadOptions::default()).unwrap();
        assert!(profile.totals() == [3] && warnings[0].contains(warning), "{warnings:?}");
    }
}

#[test]
fn perf_script_that_is_cut_within_a_line_is_refused() {
    let without_chains = "dd 7 1.5: 9 cycles: 20 main (/a)\n".repeat(3);
    for text in [PERF_SCRIPT, &without_chains] {
        let inside = |&end: &usize| text.get(..end).is_some_and(|it| !it.trim_end().ends_with(')'));
        for end in (text.len() / 2..text.len())
            .filter(inside)
            .filter(|&end| !text[..end].trim_end_matches(' ').ends_with('\n'))
        {
            assert!(read(&text[..end]).is_err(), "{}", &text[..end]);
        }
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    expect_refusal("a;b 1\na;c\na;d 1\n", "line 2: expected a stack and a count");
    expect_refusal("a;b 1\r\n\r\na;c", "line 3: the file ends before the count");
    expect_refusal("a;b 1\na;c -2\n", "line 2: the count '-2' is negative");
    expect_refusal("a;b 1\na;c 1,234\n", "line 2: the count '1,234' has a comma");
    expect_refusal("a;b 1\na;c 1e30\n", "line 2: the count '1e30' is beyond 64 bits");
    expect_refusal(format!("a;b {0}\na;c {0}\n", i64::MAX), "line 2: the counts add up to over 64 bits");
    expect_refusal(format!("{FOLDED}\0\0\0"), "line 3: not text");
    expect_refusal(&marked_utf16(FOLDED)[..63], "line 2: the file ends before the count");
    expect_refusal(DTRACE.trim_end_matches([' ', '1', '\n']).to_owned() + "\n", "line 7: the stack that");
    expect_refusal(&PERF_SCRIPT[..PERF_SCRIPT.len() - 6], "line 11: the file ends within");
    expect_refusal(PERF_SCRIPT.replace("3000 ", "??? "), "line 10: neither a sample nor a frame");
    expect_refusal(&gzipped(FOLDED.as_bytes())[..30], "the gzip data is cut short at offset 30");
}

#[test]
fn what_is_no_profile_is_named_for_what_it_is() {
    expect_refusal("", "it is empty");
    expect_refusal("Dear reader,\nthis is a letter.\n", "line 1: not a profile");
    expect_refusal(b"\x7fELF\x02\x01\x01\0\0\0", "offset 0: not a profile");
    expect_refusal(b"\x28\xb5\x2f\xfd\0", "it is packed with zstd");
    for format in [Format::Svg, Format::Html] {
        expect_refusal(written(format, &recording(&[("a", "f", 1)])), "it is SVG or HTML");
    }
}

#[test]
fn input_past_a_limit_is_refused_even_if_it_never_ends() {
    let refusal = |source: &mut dyn Read| read_with(source, &ReadOptions::default()).unwrap_err().to_string();
    assert!(refusal(&mut io::repeat(b'a')).starts_with("line 1: longer than the limit of 16 MiB"));
    for deep in [
        "f;".repeat(MAX_DEPTH) + "f 1\n",
        "\n a`f".repeat(MAX_DEPTH + 1) + "\n 1\n",
        "a 1 1.0: cycles:".to_owned() + &"\n 1f f (/a)".repeat(MAX_DEPTH + 1),
    ] {
        assert!(refusal(&mut deep.as_bytes()).ends_with("deeper than the limit of 65536 frames"));
    }
    let bomb = gzipped(&[b'\n'; 1 << 20]).repeat(10_000);
    let message = io::copy(&mut Gunzip::new(&*bomb, MAX_GZIP_RATIO), &mut io::sink()).unwrap_err();
    assert!(message.to_string().contains("grows past the limit"));
}

#[test]
fn perf_script_gives_time_labels_and_one_event() {
    let text = format!("# hostname : web-1\n{PERF_SCRIPT}web 7 [001] 1.03: 5 page-faults:\n\t1f f (/a)\n");
    let (profile, warnings) = read_with(text.as_bytes(), &ReadOptions::default()).unwrap();
    assert_eq!((profile.totals(), profile.metadata.duration_ns), (vec![3, 3 * PERIOD], 3 * PERIOD));
    assert_eq!(crate::formats::comments::write(&profile.metadata.notes), ["host: web-1", "event: cpu-clock"]);
    assert_eq!(profile.totals_by_label("tid"), [("7".into(), 3 * PERIOD)]);
    assert!(warnings[0].contains("page-faults (1)"));
    let of = |event: &str| {
        read_with(text.as_bytes(), &ReadOptions { event: Some(event.into()), ..Default::default() })
    };
    assert_eq!(of("page-faults").unwrap().0.totals(), [1, 5]);
    assert!(of("cycles").unwrap_err().to_string().ends_with("only cpu-clock (3), page-faults (1)"));
}

#[test]
fn perf_script_reads_with_any_fields() {
    for text in [
        "my app 7/8 [000] 1.5: 9 cycles:u:\n\t20 f+0x1 (/a)\n\t10 main+0x1 (/a)\n",
        "my app 7 1.5: cycles:\n\t20 f (inlined)\n\t20 main (/a)\n",
        "my app 7 1.5: cycles:\n\t20 f (/a)\n  a.c:3\n\t10 main (/a)\n  ??:0\n",
        "my app 7\n\t4020 f\n\t4010 main\n",
        "my app\n\t4020 f (/a)\n\t4010 main (/a)\n",
    ] {
        assert_eq!(lines(text), ["my app;main;f 1"], "{text}");
    }
    assert_eq!(lines("  dd 7 1.5: 9 cycles:  20 [unknown] (/lib/libc.so)\n"), ["dd;[libc.so] 1"]);
}

#[test]
fn dtrace_may_talk_between_its_aggregations() {
    let banner =
        "dtrace: description 'profile-99' matched 1 probe\nCPU     ID  FUNCTION:NAME\n  0  64  :tick-1s\n";
    assert_eq!(
        lines([banner, DTRACE, banner, DTRACE].concat()),
        ["web;main;größe 2", "web;main;operator new 4"]
    );
}

fn some_samples(profile: &Profile) -> bool {
    profile.samples.iter().any(|sample| !sample.stack.is_empty())
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn every_text_format_reads_back(profile in any_profile().prop_filter("empty", some_samples)) {
        for format in [Format::Folded, Format::Dtrace] {
            prop_assert_eq!(counts(&read(written(format, &profile)).unwrap()), counts(&profile));
        }
        let read = read(as_perf_script(&profile)).unwrap();
        prop_assert_eq!((counts(&read), read.totals()), (counts(&profile), profile.totals()));
    }

    #[test]
    fn hostile_names_lose_no_samples(profile in hostile_profile().prop_filter("empty", some_samples)) {
        for format in [Format::Folded, Format::Dtrace, Format::Pprof] {
            let bytes = written(format, &profile);
            let total = read(&bytes).map(|it| it.totals()[0]).map_err(|cause| cause.to_string());
            prop_assert_eq!(total, Ok(profile.totals()[0]), "{}", String::from_utf8_lossy(&bytes));
        }
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_damaged_text_is_usable_or_refused_with_a_place(damage in damage()) {
        for bytes in TEXTS.into_iter().flat_map(|text| [text.into(), marked_utf16(text)]) {
            expect_calm(|| match read(damage.apply(&bytes, 1..bytes.len())) {
                Ok(profile) => drop(written(Format::Folded, &profile)),
                Err(cause) => {
                    let message = cause.to_string();
                    assert!(["line ", "offset ", "it has only blank"].iter().any(|it| message.starts_with(it)), "{message}");
                }
            });
        }
    }

    #[test]
    fn damaged_gzip_never_gives_other_counts(damage in damage()) {
        let pprof = written(Format::Pprof, &read(FOLDED).unwrap());
        for bytes in TEXTS.into_iter().map(|text| gzipped(text.as_bytes())).chain([pprof]) {
            let found: Option<BTreeMap<_, _>> = read(damage.apply(&bytes, 2..bytes.len())).ok().as_ref().map(counts);
            prop_assert!(found.is_none_or(|found| found == counts(&read(FOLDED).unwrap())));
        }
    }
}
