//! Different functions with one name, and one function in two builds.

use profiler_tests::{Stacks, Workspace};

use crate::{json, printed, with_files};

const NAMES: [&str; 4] = ["parse(int)", "parse(double)", "helper (namesakes.cc)", "helper (second.cc)"];

#[test]
fn overloads_and_static_functions_stay_apart_in_every_output() {
    let workspace = Workspace::built(
        "$CXX -g -w -c -DSECOND $SRC/namesakes.cc -o second.o; $CXX -g -w $SRC/namesakes.cc second.o -o app",
    );
    let stacks = workspace.succeed("$RECORD -o a.pb.gz -o a.svg -o a.html --store store -- ./app").stacks;
    let top = json(&workspace, "top a.pb.gz --sample-type samples");
    for name in NAMES {
        let samples = stacks.count(&name.replace(' ', "·"));
        stacks.expect_some(&name.replace(' ', "·"));
        let row = top["rows"].as_array().unwrap().iter().find(|row| row["function"] == name).unwrap();
        assert_eq!(row["total"], samples);
        let history = json(&workspace, &format!("history store --sample-type samples --function '{name}'"));
        let windows = history.as_array().unwrap().iter();
        assert_eq!(windows.map(|window| window["total"].as_u64().unwrap()).sum::<u64>(), samples);
        assert!(workspace.read("a.svg").contains(name) && workspace.read("a.html").contains(name), "{name}");
        assert!(printed(&workspace, "diff a.pb.gz out.folded -F 499 -n 0").contains(name), "{name}");
    }
    for file in ["a.pb.gz", "out.folded"] {
        let blocked =
            printed(&workspace, &format!("convert {file} --blocklist helper --blocklist 'parse(int)' -o -"));
        let blocked = Stacks::parse(&blocked);
        // The overload that is left needs no suffix, but text keeps the one that it has.
        assert_eq!([blocked.count("helper"), blocked.count("parse*")], [0, stacks.count("parse(double)")]);
    }
}

#[test]
fn the_page_of_a_difference_has_each_function_once_whatever_the_programs_are_called() {
    let workspace = Workspace::built("$CC -g $SRC/chain.c -o v1; $CC -g -O1 $SRC/chain.c -o v2");
    workspace.succeed("for side in v1 v2; do $PROFILER -o $side.pb.gz -- ./$side 0.3; done");
    printed(&workspace, "diff v1.pb.gz v2.pb.gz -o diff.html -o diff.pb.gz");
    printed(&workspace, "convert diff.pb.gz -o again.html");
    for page in ["diff.html", "again.html"].map(|name| workspace.read(name)) {
        assert!(page.contains(r#"["n","v2","leaf","#) && !page.contains(r#"["n","v1","leaf","#));
    }
    let top = json(&workspace, "top diff.pb.gz");
    assert_eq!(top["rows"].as_array().unwrap().iter().filter(|row| row["function"] == "leaf").count(), 1);
}

#[test]
fn a_function_with_lines_in_two_c_files_is_one() {
    // Its first loop is on a line of its own file, and its second on one of `cases.c`.
    let spin = "for (volatile long count = 0; count < 100000; count++) {}";
    let source = format!(
        "#include <time.h>\n__attribute__((noinline)) static void run(void) {{\n{spin}\n#line 40 \"cases.c\"\n{spin}\n}}
         int main(void) {{ while (clock() < CLOCKS_PER_SEC / 4) run(); }}\n"
    );
    let workspace = with_files(&[("main.c", &source)]);
    for flags in ["", "-flto", "-gsplit-dwarf"] {
        workspace.succeed(&format!("$CC -g {flags} main.c -o app; $PROFILER -F 499 -o a.pb.gz -- ./app"));
        let (functions, lines) =
            (printed(&workspace, "top a.pb.gz"), printed(&workspace, "top a.pb.gz --lines"));
        assert!(functions.contains(" run") && !functions.contains("run ("), "{flags} {functions}");
        assert!(lines.contains("main.c:3") && lines.contains("cases.c:40"), "{flags} {lines}");
    }
}
