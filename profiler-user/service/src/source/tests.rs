use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use profiler_profiles::FrameTable;
use profiler_profiles::examples::{PERIOD, recording};
use profiler_testing::seeded;
use proptest::prelude::*;
use tempfile::TempDir;

use super::SourceAccess::{AnyFile, PublicInFolders};
use super::excerpt::{as_shown, excerpt};
use super::*;

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
    }
    folder
}

fn text_or_error(sources: &SourceFiles, file: &str) -> String {
    sources.read(file).map_or_else(|error| format!("{error:#}"), |source| source.text)
}

#[test]
fn the_longest_end_of_a_path_that_a_folder_has_is_read() {
    let folder = folder_with(&[("a.c", b"short"), ("src/a.c", b"long"), ("my b.js", b"script")]);
    let sources = SourceFiles::new(&[folder.path().into()], AnyFile).unwrap();
    assert_eq!(text_or_error(&sources, "/ci/src/./a.c"), "long");
    assert_eq!(text_or_error(&sources, "/ci/src/../a.c"), "short");
    assert_eq!(text_or_error(&sources, "file:///srv/my%20b.js"), "script");
    assert!(text_or_error(&sources, "/ci/c.c").contains("was not found"));
}

#[test]
fn a_private_folder_keeps_its_files_private_unless_it_is_named_itself() {
    let folder = folder_with(&[("ann/src/a.c", b"content")]);
    let (outer, private) = (folder.path().to_owned(), folder.path().join("ann"));
    let read =
        |folders: &[_]| text_or_error(&SourceFiles::new(folders, PublicInFolders).unwrap(), "ann/src/a.c");
    let set_mode = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    set_mode(private.join("src"), 0o755);
    set_mode(private.clone(), 0o711);
    assert_eq!(read(std::slice::from_ref(&outer)), "content");
    set_mode(private.clone(), 0o750);
    assert!(read(std::slice::from_ref(&outer)).contains("every user may read"));
    assert_eq!(read(&[outer, private]), "content");
}

#[test]
fn a_server_that_may_have_more_rights_than_its_client_stays_inside_its_folders() {
    let folder =
        folder_with(&["secret", "src/.env", "src/own.c", "src/a.c"].map(|name| (name, &b"content"[..])));
    let inside = folder.path().join("src");
    symlink("../secret", inside.join("link.c")).unwrap();
    fs::set_permissions(inside.join("own.c"), Permissions::from_mode(0o640)).unwrap();
    let [confined, free] =
        [PublicInFolders, AnyFile].map(|it| SourceFiles::new(std::slice::from_ref(&inside), it).unwrap());
    let secret = folder.path().join("secret").display().to_string();
    for file in [&secret, "../secret", "link.c", ".env", "own.c"] {
        assert_ne!(text_or_error(&confined, file), "content", "{file}");
    }
    assert!(text_or_error(&SourceFiles::default(), &secret).contains("only from a --source-dir"));
    assert_eq!([text_or_error(&confined, "a.c"), text_or_error(&free, &secret)], ["content"; 2]);
}

#[test]
fn only_text_in_a_regular_file_is_read() {
    let folder =
        folder_with(&[("dos.c", b"\xef\xbb\xbfa\r\n\xe9\rb"), ("object.c", b"\x7fELF\0"), ("huge.c", b"")]);
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.path().join("pipe.c"), rustix::fs::Mode::RWXU).unwrap();
    fs::File::create(folder.path().join("huge.c")).unwrap().set_len(1 << 30).unwrap();
    let sources = SourceFiles::new(&[folder.path().into()], AnyFile).unwrap();
    assert_eq!(text_or_error(&sources, "dos.c"), "a\n\u{fffd}\nb");
    for (file, cause) in [("pipe.c", "not a regular file"), ("object.c", "not text"), ("huge.c", "16 MiB")] {
        assert!(text_or_error(&sources, file).contains(cause), "{file}");
    }
}

#[test]
fn a_function_is_shown_from_its_start_to_its_end() {
    let shown = |text: &str, start, sampled: &[usize]| {
        Vec::from_iter(excerpt(&text.lines().collect::<Vec<_>>(), start, sampled))
    };
    assert_eq!(shown("x\nint f()\n{\n  a;\nout:\n  b;\n}\n\nint g;", Some(2), &[3]), [2, 3, 4, 5, 6, 7]);
    assert_eq!(
        shown("class A:\n  def f():\n    a\n\n    b\n\n  def g():\n    c", Some(2), &[3]),
        [2, 3, 4, 5]
    );
    assert_eq!(shown("int f() { a; }\nint g() {\n  b;\n}", Some(1), &[1]), [1]);
    let far_apart = shown(&"a\n".repeat(200), None, &[3, 100, 300]);
    assert_eq!(far_apart, Vec::from_iter((1..=8).chain(95..=105)));
    assert_eq!(as_shown("a\tb "), "a   b");
}

#[test]
fn a_line_counts_once_in_a_recursion_and_a_changed_source_is_reported() {
    let folder = folder_with(&[("a.c", b"1\n2\n3\n4\n5\n6\nf(); \x1b[2J\n")]);
    let mut profile = recording(&[("app", "f;f;f", 2), ("app", "f;g", 3)]);
    profile.functions.iter_mut().for_each(|function| function.file = "/ci/a.c".into());
    let table = FrameTable::new(&profile);
    let wanted: Vec<_> = table.frames.iter().map(|frame| frame.name == "f").collect();
    let (_, function) = FunctionLines::of_frames(&profile, &table, &wanted).pop_first().unwrap();
    let listing = function.listings(&SourceFiles::new(&[folder.path().into()], AnyFile).unwrap()).remove(0);
    let SourceLine { number, time, text } = listing.lines.last().unwrap();
    assert_eq!((*number, time.own, time.total), (7, 2 * PERIOD, 5 * PERIOD));
    assert_eq!(text.as_deref(), Some("f(); ␛[2J"));
    assert_eq!(listing.notes, ["The source is newer than the profile, so its lines may have moved."]);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn an_excerpt_has_every_sampled_line_of_the_text_and_none_beyond_it(
        text in prop::collection::vec("[ }a#:]{0,3}", 0..120),
        start in prop::option::of(0..130usize),
        sampled in prop::collection::btree_set(1..130usize, 0..4),
    ) {
        let text: Vec<_> = text.iter().map(String::as_str).collect();
        let shown = excerpt(&text, start, &Vec::from_iter(sampled.clone()));
        prop_assert!(shown.iter().all(|line| (1..=text.len()).contains(line)));
        prop_assert!(sampled.iter().all(|line| *line > text.len() || shown.contains(line)));
    }
}
