//! The resident size by area, against a fixture that grows one area at a time, the kernel, and Native Memory Tracking.

mod areas;
mod recordings;
mod tracking;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{Java, Jdk, Jvm, Recording};

const OPTIONS: &str = "-e nativemem --no-recompile";
const MB: f64 = (1 << 20) as f64;

/// The megabytes of each area.
type Sizes = BTreeMap<String, f64>;

/// `jvm-tests/Areas.java`.
fn fixture(jdk: &Jdk) -> Java {
    jdk.java("Areas").native("areas")
}

/// With a heap that is all resident and no compiler, so that only its commands change an area.
fn steady_fixture(jdk: &Jdk) -> Java {
    fixture(jdk).flags(["-XX:+UseSerialGC", "-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch", "-Xint"])
}

fn obey(jvm: &mut Jvm, line: &str) {
    jvm.send_line(line);
    jvm.wait_for_line(&format!("DONE {line}"));
}

/// `end` is `start_bytes` or `end_bytes`.
fn sizes(report: &Value, end: &str) -> Sizes {
    let size = |row: &Value| (row["area"].as_str().unwrap().to_owned(), row[end].as_f64().unwrap() / MB);
    report["memory"].as_array().unwrap().iter().map(size).collect()
}

fn growth(report: &Value, area: &str) -> f64 {
    sizes(report, "end_bytes")[area] - sizes(report, "start_bytes")[area]
}

/// The areas now, which must add up to what the kernel says.
#[track_caller]
fn sizes_now(recording: &Recording, jvm: &Jvm) -> Sizes {
    let before = jvm.resident_bytes() as f64 / MB;
    let dumped = recording.dump();
    let after = jvm.resident_bytes() as f64 / MB;
    let sizes = sizes(&dumped.report(""), "end_bytes");
    let sum = sizes.values().sum();
    assert!(
        (0.95 * before.min(after)..=1.05 * before.max(after)).contains(&sum),
        "{sizes:?}: {before}, {after}"
    );
    sizes
}

#[track_caller]
fn assert_near(what: &str, found: f64, expected: f64, slack: f64) {
    eprintln!("{what}: {found:.1} MB against {expected:.1}");
    assert!(
        (found - expected).abs() <= slack,
        "{what}: {found:.1} MB is not within {slack:.1} of {expected:.1}"
    );
}
