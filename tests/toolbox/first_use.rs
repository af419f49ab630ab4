//! What a new user types first.

use profiler_tests::Workspace;

use crate::{printed, with_files};

#[test]
fn the_short_help_is_one_screen_that_starts_with_examples() {
    let workspace = Workspace::empty();
    let (short, long) = (printed(&workspace, "-h"), printed(&workspace, "--help"));
    assert!(short.starts_with("Examples:\n") && short.lines().count() <= 50, "{short}");
    assert!(short.lines().all(|line| line.len() <= 80), "{short}");
    assert!(long.contains("--spool-size") && !short.contains("--spool-size"));
    assert!(printed(&workspace, "top -h").contains("--callers"));
}

#[test]
fn the_short_help_has_every_subcommand_and_only_flags_that_exist() {
    let workspace = Workspace::empty();
    let (short, long) = (printed(&workspace, "-h"), printed(&workspace, "--help"));
    let words = |text: &str| text.split([' ', ',', ')', '\n']).map(String::from).collect::<Vec<_>>();
    for flag in words(&short).iter().filter(|word| word.starts_with('-')) {
        assert!(words(&long).contains(flag), "{flag}");
    }
    let listed = long.lines().skip_while(|&line| line != "Commands:").skip(1);
    let subcommands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(subcommands.contains(&"top"), "{long}");
    for subcommand in subcommands.into_iter().filter(|&name| name != "help") {
        assert!(words(&short).contains(&subcommand.into()), "{subcommand}");
    }
}

#[test]
fn the_habits_of_perf_get_a_hint() {
    let workspace = Workspace::empty();
    for (arguments, hint) in [
        ("record -g true", "recording needs no subcommand"),
        ("report --stdio", "profiler top --tree"),
        ("script", "profiler convert"),
        ("-g -- true", "always recorded"),
        ("--call-graph dwarf -- true", "always recorded"),
        ("--call-graph=fp -- true", "always recorded"),
        ("-F 99 -ag -- true", "the whole machine"),
        ("top -i perf.data", "without a flag"),
        ("top -g", "--callers"),
        ("-Z -- true", "unexpected argument '-Z'"),
    ] {
        let outcome = workspace.run(&format!("$PROFILER {arguments}")).expect_status(2);
        outcome.expect_said(hint);
        assert!(
            outcome.stderr.lines().count() == 1 && !outcome.stderr.contains("'-- -"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn top_with_no_file_reads_what_a_recording_writes() {
    let workspace = with_files(&[("in.folded", "main;parse 3\nmain;draw 1\n")]);
    printed(&workspace, "convert in.folded -o profile.pb.gz");
    assert_eq!(printed(&workspace, "top"), printed(&workspace, "top profile.pb.gz"));
    let roots = printed(&workspace, "top --tree --depth 0");
    assert!(roots.contains("main") && !roots.contains("parse"), "{roots}");
}
