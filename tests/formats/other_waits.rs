//! The states, holders and deadlocks that jprof finds in the JDK's and async-profiler's recordings.

use std::path::Path;

use jprof_profile::formats;
use jprof_profile::model::{Sample, Unit};
use serde_json::Value;

use super::foreign::samples;
use super::{collapse, count_in, jfr_summary};
use crate::harness::{Jdk, Jvm, Run, jprof, maven};

/// A JVM that has ended, and left `out.jfr`.
fn by_jdk(jdk: &Jdk, arguments: &str) -> Jvm {
    let java = jdk.java(&format!("recording/Waited {arguments}"));
    let mut jvm = java.flag("-XX:StartFlightRecording=filename=out.jfr").spawn();
    jvm.finish().success();
    jvm
}

fn by_async_profiler(arguments: &str) -> Option<Jvm> {
    let library = maven::async_profiler_library()?;
    let flag =
        format!("-agentpath:{}=start,event=ctimer,wall=20ms,alloc,lock,file=out.jfr", library.display());
    let mut jvm = Jdk::any().java(&format!("recording/Waited {arguments}")).flag(flag).spawn();
    jvm.finish().success();
    Some(jvm)
}

fn assert_holders_are_named(file: &Path) {
    for scenario in ["Monitor", "Lock"] {
        let holders =
            collapse(file, &format!("-e holder --total --where jprof.waiter=Waited.await{scenario}"));
        assert!(holders.share(&format!("Waited.hold{scenario}")) > 0.5, "{scenario}: {holders}");
        let waits = collapse(file, &format!("-e lock --total --where jprof.holder=Waited.hold{scenario}"));
        assert!(waits.share(&format!("Waited.await{scenario}")) > 0.9, "{scenario}: {waits}");
    }
}

fn assert_first_finding(file: &Path, cause: &str, method: &str) {
    let output = jprof("diagnose --json").arg(file).run().success();
    let first = &serde_json::from_str::<Value>(&output.stdout).unwrap()["findings"][0];
    assert_eq!((first["cause"].as_str(), first["method"].as_str()), (Some(cause), Some(method)), "{output}");
}

fn the_jdks_waits_have_their_counts_states_holders_and_deadlocks(jdk: &Jdk) {
    let jvm = by_jdk(jdk, "3000 gc monitor lock socket deadlock");
    let file = jvm.path("out.jfr");
    let (profile, summary) = (formats::read(&file).unwrap().profile, jfr_summary(jdk, &file));
    let types = "SocketRead SocketWrite FileRead FileWrite FileForce ThreadSleep JavaMonitorWait SystemGC";
    let listed: u64 = types.split(' ').map(|name| count_in(&summary, &format!("jdk.{name}"))).sum();
    assert_eq!(samples(&profile, &["blocked"]), listed);

    let in_state = |event: &str, state: &str| collapse(&file, &format!("-e {event} --total --state {state}"));
    assert!(in_state("blocked", "io").count("Waited.awaitSocket") > 0);
    assert!(in_state("blocked", "sleep").count("Waited.shipMetrics") > 0);
    assert_eq!(in_state("blocked", "gc").count("Waited.collect") > 0, count_in(&summary, "jdk.SystemGC") > 0);
    assert!(in_state("park", "idle").count("getTask") > 0);
    assert_eq!(in_state("park", "all").count("getTask"), in_state("park", "idle").count("getTask"));
    assert_holders_are_named(&file);

    let deadlocked = collapse(&file, "-e holder --total").under("[deadlock]");
    assert!(deadlocked.count("Waited.debit") > 0 && deadlocked.count("Waited.credit") > 0, "{deadlocked}");
    let report = jprof("report -e holder").arg(&file).run().success();
    assert_eq!(report.stdout.matches("waits for [teller tid=").count().min(2), 2, "{report}");
}
on_jdks!(the_jdks_waits_have_their_counts_states_holders_and_deadlocks: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

fn a_pinned_wait_is_counted_once(jdk: &Jdk) {
    let jvm = by_jdk(jdk, "0 pinned");
    let file = jvm.path("out.jfr");
    let printed = jdk.tool("jfr").args(["print", "--json", "--events", "jdk.ThreadSleep"]).arg(&file).run();
    let printed: Value = serde_json::from_str(&printed.success().stdout).unwrap();
    let mut sleeps = printed["recording"]["events"].as_array().unwrap().iter().map(|event| &event["values"]);
    let sleep = sleeps.find(|sleep| sleep["eventThread"]["virtual"] == true).unwrap();
    let slept: f64 = sleep["duration"].as_str().unwrap().trim_matches(['P', 'T', 'S']).parse().unwrap();

    let profile = formats::read(&file).unwrap().profile;
    let seconds_in = |names: &[&str]| {
        let has = |sample: &Sample, name: &str| {
            profile.stacks.leaf_first(sample.stack).any(|it| profile.function_of(it).name == name)
        };
        let is_time = |sample: &Sample| profile.events[sample.event.0 as usize].unit == Unit::Nanoseconds;
        let waits = profile.samples.iter().filter(|it| is_time(it) && names.iter().all(|name| has(it, name)));
        waits.map(|wait| wait.size as f64 / 1e9).sum::<f64>()
    };
    let all = seconds_in(&["awaitPinned", "remoteCall", "sleep"]);
    assert!((0.8 * slept..1.001 * slept).contains(&all), "{all} of {slept}");
    assert!(seconds_in(&["awaitPinned", "remoteCall", "[pinned]"]) > 0.0);
}
on_jdks!(a_pinned_wait_is_counted_once: jdk21; ignored jdk25);

#[test]
fn async_profilers_wall_samples_have_states_and_its_locks_holders() {
    let Some(jvm) = by_async_profiler("4000 monitor lock socket") else { return };
    let file = jvm.path("out.jfr");
    let all = collapse(&file, "-e wall");
    for (state, frames) in [
        ("lock", &["Waited.awaitMonitor", "Waited.awaitLock"][..]),
        ("io", &["Waited.awaitSocket"]),
        ("sleep", &["Waited.shipMetrics", "Waited.holdLock"]),
        ("idle", &["getTask", "ServerSocket.accept", "FinalizerThread.run"]),
    ] {
        let selected = collapse(&file, &format!("-e wall --state {state}"));
        for frame in frames {
            assert!(selected.count(frame) > all.count(frame) / 2, "{frame} is not in {state}: {selected}");
        }
    }
    assert_holders_are_named(&file);
}

#[test]
fn either_recorders_file_shows_who_holds_a_lock() {
    for jvm in [Some(by_jdk(Jdk::any(), "4000 lock")), by_async_profiler("4000 lock")].into_iter().flatten() {
        assert_first_finding(&jvm.path("out.jfr"), "lock", "Waited.holdLock");
    }
}
