//! Checks that imports point one way. A re-exported name counts as an import of the file that defines it.

mod graph;
mod scan;

use std::fs;

use serde_json::Value;

use self::graph::Crate;
use crate::command::{Run, cargo};

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).read().unwrap();
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let targets =
        metadata["packages"].as_array().unwrap().iter().flat_map(|it| it["targets"].as_array().unwrap());
    let sources = targets.filter(|target| target["kind"][0] != "test");
    let crates: Vec<_> =
        sources.map(|target| Crate::read(target["src_path"].as_str().unwrap().into())).collect();
    assert!(crates.iter().map(Crate::files).sum::<usize>() > 300);
    let circles: Vec<_> = crates.iter().flat_map(Crate::circles).collect();
    assert!(circles.is_empty(), "each of these files imports the next, and the last the first: {circles:#?}");
}

/// The circles of a crate in which `a.rs` imports from `b.rs`, and `b.rs` has this source.
fn circles_with(source: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let root = "mod a; mod b; use std::fmt::Debug; pub use a::{A, Other as Renamed}; fn run() { a::go() }";
    for (name, source) in [("lib.rs", root), ("a.rs", "use crate::b::B;"), ("b.rs", source)] {
        fs::write(folder.path().join(name), source).unwrap();
    }
    let modules = Crate::read(folder.path().join("lib.rs"));
    let circles = modules.circles().into_iter().map(|circle| {
        circle.iter().map(|file| file.file_stem().unwrap().to_str().unwrap()).collect::<Vec<_>>().join(" ")
    });
    circles.collect()
}

#[test]
fn a_circle_is_found_however_its_import_is_written() {
    for source in [
        "use crate::a::A;",
        "use super::{b, a::{self as other, Trait}};",
        "use crate::Renamed;",
        "use crate::a::*;",
        "use crate::a; fn f() -> impl Sized + use<> { println!(\"{}\", a::go()) }",
        "#[cfg(test)] mod tests {} fn f(_: super::A) {}",
    ] {
        assert_eq!(circles_with(source), ["a b"], "{source}");
    }
    assert_eq!(circles_with("use crate::run;"), ["a b lib"]);
}

#[test]
fn tests_comments_and_re_exports_make_no_circle() {
    for source in [
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "/// See [`crate::a::A`].\nconst TEXT: &str = \"crate::a::A\";",
        "pub use crate::a::A;",
        "use super::Debug;",
        "pub(in crate::a) fn f(a: u32) {}",
    ] {
        assert_eq!(circles_with(source), [""; 0], "{source}");
    }
}
