//! The build's check passes a copy of the sampler, and names the cause when a breach is added to it.

#[path = "../check/mod.rs"]
mod check;

use std::fs;
use std::path::Path;
use std::process::Command;

const PANIC: &str = "a possible panic";
const ALLOCATION: &str = "an allocation";
const LOCK: &str = "a lock";
const SPIN: &str = "a spin lock";

/// The cause that the check must give, and a function that nothing calls.
const BREACHES: [(&str, &str); 18] = [
    (ALLOCATION, "pub fn mallocs() -> usize { unsafe { libc::malloc(8) as usize } }"),
    (ALLOCATION, "pub fn maps() -> usize { unsafe { libc::mmap(0 as _, 8, 3, 34, -1, 0) as usize } }"),
    (
        LOCK,
        "pub unsafe fn locks(it: *mut libc::pthread_mutex_t) { unsafe { libc::pthread_mutex_lock(it) }; }",
    ),
    (LOCK, "pub fn waits(it: &u32) { unsafe { libc::syscall(libc::SYS_futex, it, 0, 0, 0) }; }"),
    (SPIN, "pub fn swaps(it: &AtomicBool) { while it.swap(true, Acquire) {} }"),
    (
        SPIN,
        "pub fn compares() { while HELD.compare_exchange(false, true, Acquire, Acquire).is_err() { spin_loop() } }",
    ),
    (SPIN, "pub fn waits_for_each(all: &[AtomicBool]) { for it in all { while it.load(Acquire) {} } }"),
    (PANIC, "pub fn panics() { panic!() }"),
    (PANIC, "pub fn indexes(all: &[u8], at: usize) -> u8 { all[at] }"),
    (PANIC, "pub fn copies(to: &mut [u8], from: &[u8]) { to.copy_from_slice(from) }"),
    (PANIC, "pub fn divides(a: u64, b: u64) -> u64 { a / b }"),
    (PANIC, "pub fn adds(a: u64, b: u64) -> u64 { a + b }"),
    (PANIC, "pub fn unwraps(it: Option<u8>) -> u8 { it.unwrap() }"),
    (PANIC, "pub fn borrows(it: &core::cell::RefCell<u8>) -> u8 { *it.borrow() }"),
    (PANIC, "#[inline] pub fn inlined(all: &[u16]) -> u16 { all[3] }"),
    (PANIC, "#[allow(dead_code)] fn private(all: &[u32]) -> u32 { all[5] }"),
    (PANIC, "pub fn walks(all: &[u64]) -> u64 { jprof_walk::seventh(all) }"),
    ("a call that is not on the list", "pub fn sleeps() { unsafe { libc::sleep(1) }; }"),
];
const PRELUDE: &str = "use core::{hint::spin_loop, sync::atomic::{AtomicBool, Ordering::Acquire}};
    pub static HELD: AtomicBool = AtomicBool::new(false);";
const IN_WALK: &str = "#[inline(never)] pub fn seventh(all: &[u64]) -> u64 { all[7] }";

fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else {
        fs::copy(from, to).unwrap();
    }
}

#[test]
fn an_allocation_a_lock_or_a_possible_panic_fails_the_build_for_that_cause() {
    let (original, scratch) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), tempfile::tempdir().unwrap());
    let read = |file: &str| fs::read_to_string(original.join(file)).unwrap();
    let root = scratch.path();
    for name in ["sampler", "walk", "Cargo.lock"] {
        copy(&original.join(name), &root.join(name));
    }
    let manifest = read("Cargo.toml");
    let members = manifest.lines().find(|line| line.starts_with("members")).unwrap();
    fs::write(root.join("Cargo.toml"), manifest.replace(members, r#"members = ["sampler", "walk"]"#))
        .unwrap();

    let version = String::from_utf8(Command::new(env!("CARGO")).arg("-vV").output().unwrap().stdout).unwrap();
    let host = version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    let check_with = |in_sampler: &str, in_walk: &str| {
        for (file, addition) in [("sampler/src/lib.rs", in_sampler), ("walk/src/lib.rs", in_walk)] {
            fs::write(root.join(file), read(file) + addition).unwrap();
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(root).arg("--offline");
        check::run(cargo, host, &root.join("target"))
    };

    assert_eq!(check_with("", ""), Ok(()));
    for (in_sampler, in_walk, cause) in [
        ("extern crate std;", "", "may not use std"),
        ("extern crate alloc;", "", "may not allocate"),
        ("", "extern crate alloc;", "may not allocate"),
    ] {
        let error = check_with(in_sampler, in_walk).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    let error =
        check_with(&(PRELUDE.to_owned() + &BREACHES.map(|(_, code)| code).join("\n")), IN_WALK).unwrap_err();
    for (cause, code) in BREACHES {
        let function =
            format!("jprof_sampler::{}", code.split_once("fn ").unwrap().1.split_once('(').unwrap().0);
        let names_it = |line: &str| {
            line.trim().starts_with(cause)
                && line.split(' ').any(|word| word == function || word.starts_with(&format!("{function}::")))
        };
        assert!(error.lines().any(names_it), "{cause} in {function} is missing from: {error}");
    }
}
