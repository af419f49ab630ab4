use profiler_testing::seeded;
use proptest::prelude::*;

use super::plain_name;
use crate::formats::{Format, read_pprof};
use crate::profile::examples::{counts, namesakes};
use crate::profile::{Blocklist, CodeKind, Glob, Merger, Profile, TreeView, align};

/// The name that each row is shown with.
fn shown(profile: &Profile) -> Vec<String> {
    let names = profile.distinct_names();
    let leaves = profile.samples.iter().map(|it| profile.locations[it.stack[0] as usize].lines[0].function);
    leaves.map(|row| names.get(&row).unwrap_or(&profile.functions[row as usize].name).clone()).collect()
}

fn shown_of(rows: &[(&str, &str, i64)]) -> Vec<String> {
    shown(&namesakes(rows))
}

fn of_build(mut profile: Profile, build: &str) -> Profile {
    profile.mappings.iter_mut().for_each(|mapping| mapping.build_id = build.into());
    profile
}

fn sum(profiles: [Profile; 2]) -> Profile {
    let mut merger = Merger::default();
    profiles.into_iter().for_each(|profile| merger.add(profile).unwrap());
    merger.finish()
}

fn pprof(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    Format::Pprof.write(profile, &mut bytes).unwrap();
    bytes
}

#[test]
fn a_clash_adds_what_differs() {
    let overloads = [("_Z5parsei", "a.cc", 1), ("_Z5parsed", "a.cc", 2), ("_Z5parsed.cold", "a.cc", 2)];
    assert_eq!(shown_of(&overloads), ["parse(int)", "parse(double)", "parse(double)"]);
    assert_eq!(
        shown_of(&[("_ZN1AclEv", "", 0), ("_ZNK1AclEv", "", 0)]),
        ["A::operator()()", "A::operator()() const"]
    );
    assert_eq!(shown_of(&[("_ZL1fv", "/s/a.cc", 3), ("_ZL1fv", "/s/b.cc", 3)]), ["f (a.cc)", "f (b.cc)"]);
    let files =
        [("f", "/s/a/x.c", 3), ("f", "/s/b/x.c", 4), ("f", "/s/y.c", 5), ("f", "/s/z.h", 5), ("f", "", 0)];
    assert_eq!(shown_of(&files), ["f (a/x.c)", "f (b/x.c)", "f (y.c)", "f (y.c)", "f"]);
    assert_eq!(shown_of(&[("f", "a.h", 3), ("f", "b.h", 9)]), ["f (a.h:3)", "f (b.h:9)"]);
    let closure = "_ZN1m28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE";
    assert_eq!(shown_of(&[(closure, "m.rs", 3), (closure, "m.rs", 9)])[1], "m::{{closure}} (m.rs:9)");
}

#[test]
fn a_runtimes_overloads_differ_in_their_system_names() {
    let mut profile = namesakes(&[("Shop.pay", "Shop.java", 0); 2]);
    profile.mappings.iter_mut().for_each(|mapping| mapping.kind = CodeKind::Runtime);
    profile.functions[0].system_name = "Shop.pay(int)".into();
    profile.functions[2].system_name = "Shop.pay(String, long)".into();
    assert_eq!(shown(&profile), ["Shop.pay(int)", "Shop.pay(String, long)"]);
}

#[test]
fn the_rows_of_one_function_keep_its_plain_name() {
    for rows in [
        [("f", "a.c", 3), ("f", "table.inc", 3)],
        [("f", "a.c", 3), ("f.cold", "", 0)],
        [("_ZN1AC1Ev", "a.cc", 3), ("_ZN1AC2Ev", "a.cc", 3)],
        [("_Z1fv", "a.cc", 3), ("_Z1fv", "b.cc", 3)],
        [("_ZL1fv", "a.cc", 3), ("f", "a.cc", 3)],
        [("_ZN1m1f17h0123456789abcdefE", "a.rs", 3), ("_ZN1m1f17hfedcba9876543210E", "b.rs", 3)],
        [("main.f", "a.go", 3), ("main.f", "b.go", 3)],
    ] {
        assert!(namesakes(&rows).distinct_names().is_empty(), "{rows:?}");
    }
}

#[test]
fn lines_in_another_file_go_with_the_file_in_which_their_function_starts() {
    let with_cases = |rows: &[_], start_file: &str| {
        let mut profile = namesakes(rows);
        profile.functions[0].start_file = start_file.into();
        shown(&read_pprof(&pprof(&profile)).unwrap())
    };
    let rows = [("f", "/s/cases.c", 3), ("f", "/s/a.c", 3), ("f", "/s/b.c", 3)];
    assert_eq!(with_cases(&rows[..2], "/s/a.c"), ["f", "f"]);
    assert_eq!(with_cases(&rows, "/s/b.c"), ["f (b.c)", "f (a.c)", "f (b.c)"]);
}

#[test]
fn a_function_that_moves_between_builds_stays_one() {
    let old = namesakes(&[("f", "/1/a.c", 3), ("g", "/1/a.c", 9), ("g", "/1/b.c", 1)]);
    let new = of_build(namesakes(&[("f", "/2/c.c", 5), ("g", "/2/a.c", 11)]), "cd34");
    assert_eq!(shown(&sum([old, new])), ["f", "g (a.c)", "g (b.c)", "f", "g (a.c)"]);
}

#[test]
fn a_saved_file_has_the_suffixes_and_merges_with_one_that_needed_none() {
    let both = namesakes(&[("_Z5parsei", "", 0), ("_Z5parsed", "", 0)]);
    let mut text = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&pprof(&both)[..]), &mut text).unwrap();
    assert!(String::from_utf8_lossy(&text).contains("parse(double)"));
    let merged = sum([both, namesakes(&[("_Z5parsed", "", 0)])].map(|it| read_pprof(&pprof(&it)).unwrap()));
    assert_eq!(
        counts(&merged),
        [("app;main;parse(double)".into(), 3), ("app;main;parse(int)".into(), 1)].into()
    );
}

#[test]
fn patterns_match_with_and_without_the_suffix() {
    let recorded = namesakes(&[("_Z5parsei", "", 0), ("_Z5parsed", "", 0)]);
    let mut as_text = recorded.clone();
    as_text.add_suffixes();
    as_text.functions.iter_mut().for_each(|function| function.system_name.clear());
    for profile in [recorded, as_text] {
        for (pattern, found) in [("parse", 2), ("*se", 2), ("parse(double)", 1), ("parse(char)", 0)] {
            let (mut blocklist, mut blocked) = (Blocklist::default(), profile.clone());
            blocklist.add(pattern).unwrap();
            blocklist.apply(&mut blocked);
            assert_eq!(blocked.functions.len(), 3 - found, "{pattern}");
            assert_eq!(profile.tree(TreeView::Callees(&Glob::new(pattern).unwrap()), 9, 0).0.len(), found);
        }
    }
    let alone = namesakes(&[("f", "/s/a.c", 1)]);
    assert_eq!(alone.tree(TreeView::Callees(&Glob::new("f (a.c)").unwrap()), 9, 0).0.len(), 1);
}

#[test]
fn both_sides_of_a_difference_get_the_suffixes_that_either_needs() {
    let mut base = namesakes(&[("_Z5parsed", "", 0), ("f", "/1/a.c", 1), ("_Z1gi", "", 0)]);
    let new = [
        ("_Z5parsed", "", 0),
        ("f", "/2/a.c", 4),
        ("_Z1gl", "", 0),
        ("f", "/2/b.c", 1),
        ("_Z5parsei", "", 0),
    ];
    let mut new = of_build(namesakes(&new), "cd34");
    align(&mut base, &mut new);
    let saved = read_pprof(&pprof(&Profile::difference(base, new).unwrap())).unwrap();
    let [base, new] = saved.sides().map(|side| shown(&side));
    assert_eq!(base, ["parse(double)", "f (a.c)", "g"]);
    assert_eq!(new, ["parse(double)", "f (a.c)", "g", "f (b.c)", "parse(int)"]);
}

#[test]
fn a_side_that_cannot_tell_functions_apart_meets_their_sum() {
    let mut base = namesakes(&[("parse", "", 0)]);
    let mut new = namesakes(&[("_Z5parsei", "", 0), ("_Z5parsed", "", 0)]);
    align(&mut base, &mut new);
    assert_eq!(counts(&new), [("app;main;parse".into(), 3)].into());
}

#[test]
fn only_a_suffix_is_taken_off_a_name() {
    for name in ["A::operator()", "(anonymous)", "main.(*T).Run", "(anonymous namespace)::f", "f)", ""] {
        assert_eq!(plain_name(name), name);
    }
    for name in ["f(int)", "f (a (1).c:3)", "f(void (*)(int)) const & (a.cc)"] {
        assert_eq!(plain_name(name), "f");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn suffixes_come_off_again_and_do_not_depend_on_the_order(
        rows in prop::collection::vec(("f|_ZL1fi|_ZL1fd|_Z1fc", r"(/[ab]/)?[xy]\.[ch]|", 0..3i64), 1..6),
    ) {
        let mut rows: Vec<_> = rows.iter().map(|(symbol, file, line)| (&**symbol, &**file, *line)).collect();
        let profile = namesakes(&rows);
        prop_assert_eq!(&read_pprof(&pprof(&profile)).unwrap().functions, &profile.functions);
        rows.reverse();
        prop_assert!(shown_of(&rows).into_iter().rev().eq(shown(&profile)));
    }
}
