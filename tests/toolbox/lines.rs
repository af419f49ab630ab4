//! `top --lines` and `annotate`.

use profiler_tests::Workspace;
use serde_json::Value;

use crate::{expect_failure, json, printed, with_files};

/// With `app`, its source in `src`, and its `profile.pb.gz`.
fn recorded() -> Workspace {
    let workspace = Workspace::empty();
    workspace.succeed(
        "mkdir src; cp $SRC/lines.c $SRC/burn.h src; $CC -g src/lines.c -o app
         $PROFILER -F 499 -o profile.pb.gz -- ./app",
    );
    workspace
}

fn rows(answer: &Value) -> impl Iterator<Item = &Value> {
    answer["rows"].as_array().unwrap().iter()
}

#[track_caller]
fn line_with<'a>(answer: &'a Value, text: &str) -> &'a Value {
    let has_text = |row: &&Value| row["source"].as_str().is_some_and(|source| source.contains(text));
    rows(answer).find(has_text).unwrap_or_else(|| panic!("no line has {text}: {answer}"))
}

fn sum<'a>(rows: impl Iterator<Item = &'a Value>, key: &str) -> u64 {
    rows.map(|row| row[key].as_u64().unwrap()).sum()
}

#[test]
fn lines_and_instructions_add_up_to_their_function() {
    let workspace = recorded();
    let answer = json(&workspace, "annotate --function work --assembly");
    let [spins, calls, rests] = ["// spins", "// calls", "// rests"].map(|text| line_with(&answer, text));
    assert!(
        spins["self_percent"].as_f64() > Some(40.0) && calls["total_percent"].as_f64() > Some(25.0),
        "{answer}"
    );
    assert_eq!([&calls["self"], &rests["total"]], [0, 0]);
    assert_eq!(line_with(&answer, "void work")["line"], 6);
    assert_eq!(answer["functions"][0]["notes"], Value::Array(Vec::new()));

    let top = json(&workspace, "top");
    let own = &rows(&top).find(|row| row["function"] == "work").unwrap()["self"];
    for is_instruction in [false, true] {
        assert_eq!(
            *own,
            sum(rows(&answer).filter(|row| row["address"].is_string() == is_instruction), "self")
        );
    }
    let call = rows(&answer)
        .find(|row| row["instruction"].as_str().is_some_and(|it| it.ends_with("<callee>")))
        .unwrap();
    assert_eq!([&call["line"], &call["total"]], [&calls["line"], &calls["total"]]);

    let ranked = json(&workspace, "top --lines");
    let location = format!("{}:9", workspace.path("src/lines.c").display());
    assert_eq!(
        [&ranked["rows"][0]["location"], &ranked["rows"][0]["self"]],
        [&location.into(), &spins["self"]]
    );
    assert_eq!(ranked["total"], sum(rows(&ranked), "self"));
    assert!(printed(&workspace, "annotate").starts_with("work in app: "));
    expect_failure(&workspace, "annotate --function wrok", 1, "as in 'work'");
}

#[test]
fn source_and_binaries_that_are_missing_or_changed_are_reported() {
    let workspace = recorded();
    let after = |script: &str, flags: &str| {
        workspace.succeed(&format!("{script}; $PROFILER annotate {flags}")).stdout
    };
    assert!(after("touch src/lines.c", "").contains("The source is newer than the binary"));
    let rebuilt = after("mkdir old; mv app old; $CC -g -O1 src/lines.c -o app", "--assembly");
    assert!(rebuilt.contains("newer than the profile") && rebuilt.contains("another build"), "{rebuilt}");
    assert!(after("true", "--assembly --debug-dir old").contains("<callee>"));
    let missing = after("mv src moved", "");
    assert!(missing.contains("The source is missing") && !missing.contains("// spins"), "{missing}");
    assert!(after("true", "--source-dir moved").contains("// spins"));
    expect_failure(&workspace, "annotate --source-dir nowhere", 1, "cannot use --source-dir nowhere");
}

#[test]
fn under_sudo_files_are_read_with_the_callers_rights() {
    let workspace = recorded();
    let under_sudo =
        || workspace.succeed("SUDO_UID=65534 SUDO_GID=65534 $PROFILER annotate --assembly").stdout;
    workspace.succeed("chmod -R a+rX src app");
    assert!(under_sudo().contains("// spins") && under_sudo().contains("<callee>"));
    workspace.succeed("chmod 660 src/lines.c app");
    let refused = under_sudo();
    assert!(!refused.contains("// spins") && !refused.contains("<callee>"), "{refused}");
    assert!(refused.contains("Permission denied"), "{refused}");
}

#[test]
fn a_script_is_annotated_like_native_code() {
    let script = "import time\n\ndef work():\n    end = time.thread_time() + 0.3\n    \
        while time.thread_time() < end: sum(range(9999))  # spins\n\nwork()\n";
    let workspace = with_files(&[("app.py", script)]);
    workspace.succeed("$PROFILER -F 499 -o profile.pb.gz -- /usr/bin/python3 app.py");
    let answer = json(&workspace, "annotate --function work --assembly");
    assert!(line_with(&answer, "# spins")["total_percent"].as_f64() > Some(60.0), "{answer}");
    assert!(answer["functions"][0]["notes"][0].as_str().unwrap().contains("its code is in no file"));
}

#[test]
fn a_tree_is_cut_at_a_depth_and_text_has_no_lines() {
    let workspace = with_files(&[("a.folded", "main;a;b 3\nmain;c 1\n")]);
    let names = |flags| {
        let answer = json(&workspace, &format!("top a.folded {flags}"));
        rows(&answer).map(|row| row["function"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([names("--depth 1"), names("--callers b --depth 1")], ["main a c", "b a"]);
    assert!(printed(&workspace, "annotate a.folded").contains("The profile has no lines"));
    expect_failure(&workspace, "top", 2, "there is no profile.pb.gz");
}
