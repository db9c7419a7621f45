//! `-e nativemem` and `--leak`, against programs that count their own bytes.

mod accuracy;
mod functions;
mod safety;

use crate::harness::{Collapsed, Java, Jdk, Jvm, Recorded};

/// `jvm-tests/NativeLeaks.java`.
fn program(jdk: &Jdk) -> Java {
    jdk.java("NativeLeaks").native("native_leaks").native("native_objects").flag("-Xmx256m")
}

/// Has the program run these steps, which are separated by commas.
fn run(jvm: &mut Jvm, steps: &str) {
    for step in steps.split(", ") {
        jvm.send_line(step);
        jvm.wait_for_line("DONE");
    }
}

/// What the program says of one of its cases.
struct Truth {
    frame: String,
    /// `None` if it does not know.
    allocated: Option<u64>,
    kept: u64,
}

fn truths(jvm: &Jvm) -> Vec<Truth> {
    let output = jvm.stdout();
    let parse = |line: &str| {
        let [frame, allocated, kept] = *Vec::from_iter(line.split(' ')) else { panic!("{line}") };
        Truth { frame: frame.into(), allocated: allocated.parse().ok(), kept: kept.parse().unwrap() }
    };
    let truths = Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix("TRUTH ")).map(parse));
    assert!(!truths.is_empty(), "{output}");
    truths
}

/// The bytes under a C function or Java method of exactly this name.
fn bytes_under(profile: &Collapsed, name: &str) -> u64 {
    profile.filter(|stack| stack.frames.iter().any(|frame| frame.rsplit('.').next() == Some(name))).total()
}

fn allocated(recorded: &Recorded) -> Collapsed {
    recorded.collapsed("-e nativemem --total")
}

fn leaked(recorded: &Recorded) -> Collapsed {
    recorded.collapsed("--leak --total")
}

#[track_caller]
fn assert_near(what: &str, found: u64, truth: u64, percent: f64) {
    let error = 100.0 * (found as f64 / truth as f64 - 1.0);
    println!("{what}: {error:+.2}% of {truth} bytes");
    assert!(error.abs() <= percent, "{what}: {found} bytes, where the truth is {truth}");
}
