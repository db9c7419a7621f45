//! Links the library without the C runtime's start files, so that loading it runs no code.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-nostartfiles");
}
