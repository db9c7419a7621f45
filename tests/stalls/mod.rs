//! The JVM's pauses, its cgroup's limit and its waits for a processor, against the JVM's log and the kernel's files.

mod jvm_log;
mod memory;
mod pauses;
mod processors;

use std::path::Path;

use jprof_profile::formats;
use jprof_profile::model::{JvmCounter, Marker, Profile, Stall, StallTotal};

use crate::harness::{Java, Jdk, Jvm, Recording};

/// Recompiling has safepoints of its own, at any time.
const OPTIONS: &str = "--no-recompile";

/// `jvm-tests/Stalls.java`.
fn fixture(jdk: &Jdk) -> Java {
    jdk.java("Stalls")
}

/// Has the fixture obey a line, and gives its result.
fn obey(jvm: &mut Jvm, line: &str) -> String {
    jvm.send_line(line);
    jvm.wait_for_line(&format!("DONE {line} "))
}

fn read(path: &Path) -> Profile {
    formats::read(path).unwrap().profile
}

fn stop(recording: Recording) -> Profile {
    read(&recording.stop().path())
}

fn markers(profile: &Profile, kind: Stall) -> impl Iterator<Item = &Marker> {
    let timeline = &profile.timeline;
    timeline.markers.iter().filter(move |marker| Stall::of(&timeline.schemas[marker.schema]) == Some(kind))
}

/// The stalls of a kind; `None` if they were not recorded.
fn total(profile: &Profile, kind: Stall) -> Option<StallTotal> {
    let totals = markers(profile, kind).map(|marker| StallTotal::of(marker).unwrap());
    totals.reduce(|mut sum, next| {
        sum.add(next);
        sum
    })
}

/// A counter's values, in order of time.
fn values(profile: &Profile, counter: JvmCounter) -> Vec<u64> {
    let timeline = &profile.timeline;
    let mut readings = timeline.readings.clone();
    readings.retain(|reading| JvmCounter::of(&timeline.counters[reading.counter]) == Some(counter));
    readings.sort_by_key(|reading| reading.time);
    readings.into_iter().map(|reading| reading.value).collect()
}

#[track_caller]
fn assert_close(what: &str, found: u64, expected: u64, percent: f64) {
    let error = 100.0 * (found as f64 - expected as f64) / expected.max(1) as f64;
    eprintln!("{what}: {found} against {expected}, {error:+.2}%");
    assert!(error.abs() <= percent, "{what}: {found} is not within {percent}% of {expected}");
}
