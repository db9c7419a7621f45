//! No two sibling modules depend on each other, directly or through others, in any crate of the workspace.
//!
//! A module's dependencies include those of the modules inside it. Test code does not count.

mod circles;
mod modules;

use std::fs;
use std::path::Path;

use modules::Crate;

#[test]
fn no_crate_has_an_import_circle() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let (mut crates, mut found) = (0, Vec::new());
    for folder in fs::read_dir(workspace).unwrap().map(Result::unwrap) {
        let roots = ["src/lib.rs", "src/main.rs"].map(|root| folder.path().join(root));
        for root in roots.iter().filter(|root| root.exists()) {
            found.extend(circles::find(&Crate::read(folder.file_name().to_str().unwrap(), root)));
            crates += 1;
        }
    }
    assert!(crates >= 5, "only {crates} crates were found in {workspace:?}");
    let report: String =
        found.iter().map(|circle| format!("\n{}\n{}", circle.title, circle.imports)).collect();
    assert!(report.is_empty(), "these modules import each other:\n{report}");
}

fn circles_in(source: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("lib.rs");
    fs::write(&root, source).unwrap();
    circles::find(&Crate::read("x", &root)).into_iter().map(|circle| circle.title).collect()
}

#[test]
fn every_way_to_name_a_sibling_counts() {
    for (parent, uses_b) in [
        ("", "use crate::b::B;"),
        ("", "use super::{b::{self, B as C}};"),
        ("", "use crate::b::*;"),
        ("", "fn f() -> Vec<crate::b::B> { todo!() }"),
        ("", "fn f() { use super::b; }"),
        ("", "fn f() { println!(\"{}\", (super::b::B)); }"),
        ("", "macro_rules! m { () => { $crate::b::B } }"),
        ("", "mod inner { use super::super::b::B; }"),
        ("", "#[cfg(not(test))] use crate::b::B;"),
        ("pub use b::B;", "use super::B;"),
        ("use self::b::B as C;", "fn f(_: crate::C) {}"),
        ("pub use b::*;", "use crate::B;"),
        ("pub use b::B;", "use super::*; fn f(_: B) {}"),
    ] {
        let source = format!("{parent} mod a {{ {uses_b} }} mod b {{ use crate::a::A; pub struct B; }}");
        assert_eq!(circles_in(&source), ["x::{a, b}"], "{source}");
    }
}

#[test]
fn parents_items_and_test_code_make_no_circle() {
    for (parent, in_a) in [
        ("struct P(b::B);", "use super::P;"),
        ("fn b() {}", "fn f() { super::b() }"),
        ("", "use super::*; fn f(b: u8) -> u8 { b }"),
        ("", "#[cfg(test)] use crate::b::B;"),
        ("", "#[cfg(all(unix, test))] mod tests { use crate::b::B; }"),
        ("", "#[cfg(test)] mod in_a_file;"),
        ("", "impl A { #[cfg(test)] fn f(_: crate::b::B) {} }"),
    ] {
        let source = format!("{parent} mod a {{ {in_a} }} mod b {{ use crate::a::A; pub struct B; }}");
        assert_eq!(circles_in(&source), [""; 0], "{source}");
    }
}

#[test]
fn a_long_circle_is_found_at_any_depth() {
    let inner = "mod a { use super::b::B; } mod b { use crate::p::c::C; } mod c { use super::a::A; }";
    assert_eq!(circles_in(&format!("mod p {{ {inner} mod d {{ use super::a::A; }} }}")), ["x::p::{a, b, c}"]);
}
