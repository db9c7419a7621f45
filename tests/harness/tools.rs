//! Finds outside programs, and decides what a missing one means.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use super::cache::user_cache;

/// Reports that a test cannot run here, and returns `None`. With `CI=true` it fails the test instead.
#[track_caller]
pub fn skip<T>(reason: &str) -> Option<T> {
    assert!(env::var("CI").as_deref() != Ok("true"), "{reason}");
    // Unlike `eprintln!`, a direct write is not swallowed when the test passes.
    let _ = writeln!(io::stderr(), "SKIPPED {}: {reason}", thread::current().name().unwrap_or("a test"));
    None
}

/// A program in the per-user cache or on the `PATH`; if it is missing, [`skip`] says so.
#[track_caller]
pub fn tool(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let directories = [user_cache().join(name).join("bin")].into_iter().chain(env::split_paths(&path));
    let found = directories.map(|directory| directory.join(name)).find(|program| program.is_file());
    found.or_else(|| skip(&format!("{name} is missing; run scripts/test")))
}

/// Whether this user may sample the kernel, by the word of Linux's own `perf`. If not, [`skip`] says so.
#[track_caller]
pub fn perf_sees_kernel() -> bool {
    let probe =
        Command::new(tool("perf").unwrap_or_default()).args(["stat", "-e", "cpu-clock:k", "true"]).output();
    let permitted = probe.is_ok_and(|output| output.status.success());
    permitted || skip("perf events may not see the kernel; run as root").unwrap_or(false)
}

/// Whether the kernel has this major and minor version, or a later one.
pub fn linux_is_at_least(least: [u32; 2]) -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).take(2).map(|part| part.parse().unwrap()).collect();
    version[..] >= least[..]
}

/// Whether a launcher of this user can load a BPF program that signals threads. If not, [`skip`] says so.
#[track_caller]
pub fn may_use_bpf() -> bool {
    let permitted = rustix::process::geteuid().is_root() && linux_is_at_least([5, 8]);
    permitted || skip("BPF needs root, and Linux 5.8").unwrap_or(false)
}
