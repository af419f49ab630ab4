use std::io::Write;
use std::os::fd::AsRawFd;

use profiler_testing::seeded;
use proptest::prelude::*;

use super::*;
use crate::profile::CgroupLoad;
use crate::profile::examples::{any_profile, counts, recording};

fn blocklist(patterns: &[&str]) -> Blocklist {
    let mut blocklist = Blocklist::default();
    patterns.iter().for_each(|pattern| blocklist.add(pattern).unwrap());
    blocklist
}

fn stacks_after(patterns: &[&str], samples: &[(&str, &str, i64)]) -> Vec<String> {
    let mut profile = recording(samples);
    blocklist(patterns).apply(&mut profile);
    counts(&profile).iter().map(|(stack, count)| format!("{stack} {count}")).collect()
}

#[test]
fn a_function_goes_whether_inlined_or_not() {
    let samples = [("a", "main;secret;f", 1), ("a", "main>secret;f", 2), ("a", "main;secret>f", 4)];
    assert_eq!(stacks_after(&["secret"], &samples), ["a;main;f 7"]);
    assert_eq!(stacks_after(&["fn:s*t"], &samples), ["a;main;f 7"]);
}

#[test]
fn a_binary_goes_by_its_file_name() {
    let samples = [("a", "main;read@libc.so.6;@libc.so.6;vfs_read@[kernel.kallsyms]", 1)];
    assert_eq!(stacks_after(&["lib:libc.*"], &samples), ["a;main;vfs_read 1"]);
    assert_eq!(stacks_after(&["lib:[kernel.kallsyms]", "*+0x*"], &samples), ["a;main;read 1"]);
}

#[test]
fn a_prefix_with_a_second_colon_is_part_of_a_name() {
    let samples = [("a", "main;lib::parse;comm::send;x::y", 1)];
    assert_eq!(stacks_after(&["lib::parse", "comm::*", "fn:x::y"], &samples), ["a;main 1"]);
}

#[test]
fn a_stack_with_nothing_left_is_marked() {
    assert_eq!(stacks_after(&["*"], &[("a", "main;f", 1), ("a", "g", 2)]), ["a;[blocked] 3"]);
}

#[test]
fn a_process_leaves_nothing() {
    let mut profile =
        recording(&[("vault", "unseal@vault", 3), ("vault", "seal@vault", 2), ("web", "main", 1)]);
    let unmatched = blocklist(&["comm:v*", "unseal", "typo", "comm:main", "typo"]).apply(&mut profile);
    assert_eq!(unmatched, ["typo", "comm:main"]);
    assert_eq!(profile, recording(&[("web", "main", 1)]));
}

#[test]
fn patterns_that_could_never_match_are_refused() {
    for pattern in ["", "lib:", "comm:", "fn:", "lib:/usr/lib/libc.so.6", "f\\"] {
        assert!(Blocklist::default().add(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn a_long_name_blocks_what_linux_keeps_of_it() {
    let blocks = |pattern, comm, exe| blocklist(&[pattern]).blocks_process(comm, exe);
    for pattern in ["comm:vault-secrets-manager", "comm:vault-secrets-manager*", "comm:?ault-secrets-ma"] {
        assert!(blocks(pattern, "vault-secrets-m", None), "{pattern}");
        assert!(!blocks(pattern, "vault-secrets-x", None) && !blocks(pattern, "vault-secrets-", None));
    }
    assert!(blocks("comm:vault-secrets-über", "vault-secrets-\u{fffd}", None));
    assert!(blocks("comm:*-manager", "vault-secrets-m", Some("vault-secrets-manager")));
    assert!(!blocks("comm:*-manager", "script", Some("vault-secrets-manager")));
}

#[test]
fn a_function_takes_its_stub_and_its_parts_along() {
    let mut profile = recording(&[("a", "main;stub;secret.part.0;secret.cold;secretive", 1)]);
    profile.functions[3].name = "secret@plt".into();
    profile.functions[4].system_name = "_Z4main".into();
    blocklist(&["secret()", "_Z4main"]).apply(&mut profile);
    assert_eq!(counts(&profile), [("a;secretive".into(), 1)].into());
}

#[test]
fn folded_functions_go_by_either_name() {
    let samples = [("a", "main;secret [or f];f [or secret, …];f [or g]", 1)];
    assert_eq!(stacks_after(&["secret"], &samples), ["a;main;f [or g] 1"]);
}

#[test]
fn a_binary_goes_from_text_that_has_it_only_in_the_names_of_frames() {
    let mut profile = recording(&[("a", "main;libs.so+0x1f;libs.so`f;[libs.so];libs", 1)]);
    profile.locations.iter_mut().for_each(|location| location.mapping = None);
    blocklist(&["lib:libs*"]).apply(&mut profile);
    assert_eq!(counts(&profile), [("a;main;libs".into(), 1)].into());
}

#[test]
fn a_blocked_name_leaves_the_labels_and_notes_of_what_stays() {
    let unit = [("cgroup", "/a/vault.service"), ("service_name", "vault"), ("systemd_unit", "vault.service")];
    for (pattern, comm, exe, stack) in [
        ("lib:vault", "vault", "vault", "[blocked];read 1"),
        ("comm:vault", "worker", "vault", "worker;[blocked]+0x1234;read 1"),
        ("comm:vault", "helper", "helper", "helper;helper+0x1234;read 1"),
    ] {
        let mut profile = recording(&[(comm, &format!("@{exe};read@libc.so"), 1)]);
        let labels = unit.into_iter().chain([("exe", exe), ("thread", comm)]);
        profile.label_sets[0].extend(labels.map(|(key, value)| Label::text(key, value)));
        profile.metadata.notes.scopes.push("./vault".into());
        profile.metadata.notes.cgroups.push(CgroupLoad { path: unit[0].1.into(), ..CgroupLoad::default() });
        blocklist(&[pattern]).apply(&mut profile);
        assert!(!format!("{profile:?}").contains("vault"), "{profile:?}");
        let (found, count) = counts(&profile).pop_first().unwrap();
        assert_eq!(format!("{found} {count}"), stack);
        assert_eq!(crate::formats::comments::write(&profile.metadata.notes), ["host: web-1", "rate: 100 Hz"]);
    }
}

#[test]
fn a_line_blocks_what_was_meant() {
    let left_by = |line: &str| {
        let mut profile = recording(&[("vault", "main", 1), ("web", "main;secret_fn;f@libs.so", 1)]);
        let mut blocklist = Blocklist::default();
        blocklist.add_lines(line).unwrap();
        assert_eq!(blocklist.apply(&mut profile), [""; 0], "{line}");
        counts(&profile).into_keys().collect::<Vec<_>>().join(" ")
    };
    for line in ["comm: vault", "COMM:vault", "Comm : 'vault';", "\"comm:vault\",", "- comm:\tvault # why"] {
        assert_eq!(left_by(line), "web;main;secret_fn;f", "{line}");
    }
    for line in [
        "\"secret_fn\"",
        "secret_fn,",
        "secret_fn # why",
        "“secret_fn”",
        "secret_fn,,\n,,\n\"\"",
        "secret_fn // why",
    ] {
        assert_eq!(left_by(line), "vault;main web;main;f", "{line}");
    }
    assert_eq!(left_by("LIB: libs.so\u{a0}"), "vault;main web;main;secret_fn");
}

#[test]
fn a_line_that_is_unclear_is_refused_with_the_cause() {
    for (line, cause) in [
        ("f, g", "several patterns"),
        ("f;g", "several patterns"),
        ("comm:a comm:b", "several patterns"),
        ("\"f\", \"g\"", "stray quote"),
        ("[\"f\"]", "stray quote"),
        ("'f", "stray quote"),
        ("\x1b[1mf\x1b[0m", "colour code"),
        ("comm=vault", "lacks its colon"),
        ("process:vault", "no known prefix"),
        ("comm:/usr/bin/vault", "not its path"),
    ] {
        let message = Blocklist::default().add_lines(line).unwrap_err().to_string();
        assert!(message.starts_with("line 1: ") && message.contains(cause), "{line}: {message}");
    }
}

#[test]
fn names_that_look_like_a_list_or_a_comment_stay_names() {
    for name in [
        "A::operator,",
        "operator\"\" _km",
        "std::map<int, int>::find",
        "Ljava/lang/String;::hashCode",
        "f::{lambda()#1}",
        "<&'a T as U>::f",
        "lists:map/2",
        "lib_init",
        "-[A b:]",
    ] {
        let mut blocklist = Blocklist::default();
        blocklist.add_lines(name).unwrap();
        assert!(blocklist.matches(Subject::Function, name), "{name}");
    }
    assert!(blocklist(&[r#"\"a\,b\;"#]).matches(Subject::Function, "\"a,b;"));
}

fn patterns_in(content: &[u8]) -> Result<Vec<String>> {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(content).unwrap();
    drop(writer);
    let mut blocklist = Blocklist::default();
    blocklist.add_file(Path::new(&format!("/proc/self/fd/{}", reader.as_raw_fd())))?;
    Ok(blocklist.rules.into_iter().map(|rule| rule.pattern).collect())
}

#[test]
fn a_file_may_be_a_pipe_and_untidy() {
    let content =
        "\u{feff}# noise\r\n\r\n  operator new \t\r\n  # more\r\nf{closure#0}\r\ncomm:a\\  \r\n\\#x";
    assert_eq!(
        patterns_in(content.as_bytes()).unwrap(),
        ["operator new", "f{closure#0}", "comm:a\\ ", "\\#x"]
    );
}

#[test]
fn an_error_names_the_file_line_and_cause() {
    let message = patterns_in(b"f\n\nlib:\n").unwrap_err().to_string();
    assert!(message.starts_with("blocklist file /proc/self/fd/"), "{message}");
    assert!(message.ends_with(": line 3: 'lib:' needs a name after the colon"), "{message}");
    let message = Blocklist::default().add_file(Path::new("/no/such\nfile")).unwrap_err().to_string();
    assert!(message.starts_with("blocklist file /no/such␊file: No such file"), "{message}");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn nothing_removed_remains_and_other_processes_lose_no_sample(mut profile in any_profile(), name in "[a-d]") {
        let kept: i64 = counts(&profile).iter().filter(|(stack, _)| stack.starts_with('p')).map(|row| row.1).sum();
        blocklist(&[&name, "lib:libx.so", "comm:q"]).apply(&mut profile);
        prop_assert_eq!(counts(&profile).values().sum::<i64>(), kept);
        let tables = format!("{profile:?}");
        for removed in [&format!("{name:?}"), "libx", "\"q\""] {
            prop_assert!(!tables.contains(removed), "{removed}");
        }
        let merged = profile.clone();
        profile.compact();
        prop_assert_eq!(profile, merged);
    }
}
