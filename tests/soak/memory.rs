//! Watches a JVM's memory while it is profiled and its classes come and go.

use std::thread;
use std::time::Duration;

use crate::harness::trial::{assert_verdict, stress};
use crate::harness::{Jdk, Recorded, Run, Signal, jprof};

const READINGS: u32 = 60;
/// A JVM's own memory wanders by a few mebibytes.
const FLAT_WITHIN_MIB: f64 = 8.0;

/// Fails if the last quarter of the time needs more resident memory than the second did.
pub fn stays_flat(jdk: &Jdk, time: Duration) {
    // With the whole heap resident from the start, any growth is outside it.
    let mut jvm = stress(jdk, "unload").flags(["-Xms512m", "-XX:+AlwaysPreTouch"]).start();
    let recorded = Recorded::empty();
    let mut launcher = jprof("-d 24h -i 1ms -f").arg(recorded.path()).arg(jvm.pid()).start();
    let readings: Vec<f64> = (0..READINGS)
        .map(|_| {
            thread::sleep(time / READINGS);
            jvm.resident_bytes() as f64 / f64::from(1 << 20)
        })
        .collect();
    assert!(launcher.is_alive(), "the recording ended early: {launcher}");
    launcher.signal(Signal::INT);
    launcher.finish().success();
    let classes = assert_verdict(&mut jvm).figure("STAT defined=");

    let medians: Vec<f64> = readings.chunks(readings.len() / 4).map(median).collect();
    println!("resident MiB by quarter of {time:?}, with {classes} classes defined: {medians:.1?}");
    assert!(medians[3] - medians[1] <= FLAT_WITHIN_MIB, "the JVM's memory grows");
}

fn median(readings: &[f64]) -> f64 {
    let mut sorted = readings.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
