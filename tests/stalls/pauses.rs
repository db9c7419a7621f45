//! GC pauses, safepoints and allocation stalls, against the JVM's own log.

use std::fs;

use jprof_profile::model::{JvmCounter, MarkerValue, Profile, Stall, StallTotal};

use super::jvm_log::{self, Log, Position};
use super::memory::assert_sizes;
use super::{OPTIONS, assert_close, fixture, markers, obey, read, stop, total, values};
use crate::harness::{Java, Jdk, Jvm, Recording, Run, jprof, wait_until};

const G1: &str = "-XX:+UseG1GC";
const PARALLEL: &str = "-XX:+UseParallelGC";
const ZGC: &str = "-XX:+UseZGC";

/// Its heap is small enough for G1 to run concurrent cycles.
fn logging(jdk: &Jdk, collector: &str) -> Java {
    let heap = ["-Xms128m", "-Xmx128m", "-XX:InitiatingHeapOccupancyPercent=20"];
    fixture(jdk).collector(collector).flags(heap).flags(jvm_log::options(jdk, collector))
}

fn work(jvm: &mut Jvm) {
    ["churn 200", "collect 2", "dump 20"].into_iter().for_each(|line| _ = obey(jvm, line));
}

#[track_caller]
fn assert_total(what: &str, found: Option<StallTotal>, logged: &[u64]) {
    let found = found.unwrap_or_else(|| panic!("{what}: not recorded"));
    assert!(!logged.is_empty(), "{what}: none in the log");
    assert_close(
        &format!("{what}, {} of {}", found.count, logged.len()),
        found.total.0,
        logged.iter().sum(),
        5.0,
    );
}

fn assert_agrees(name: &str, profile: &Profile, log: &Log) {
    assert_total(&format!("{name} pauses"), total(profile, Stall::Gc), &log.pauses);
    assert_total(&format!("{name} safepoints"), total(profile, Stall::Safepoint), &log.safepoints);
    assert!(profile.timeline.markers.iter().all(|marker| marker.end() <= profile.origin.duration));
}

/// Records [`work`] after a late attach, and checks all that does not depend on how the log times a pause.
fn record(name: &str, java: Java) -> (Profile, Log) {
    let mut jvm = java.start();
    let recording = Recording::start(&jvm, OPTIONS);
    let position = Position::now(&jvm);
    work(&mut jvm);
    let sizes = obey(&mut jvm, "sizes 0");
    let profile = stop(recording);
    assert_sizes(name, &profile, &sizes);
    let explicit = MarkerValue::Text("System.gc()".into());
    assert!(markers(&profile, Stall::Gc).any(|marker| marker.values[3] == explicit), "{name}");
    // JDK 8 buffers its last entries.
    jvm.close_stdin();
    jvm.finish().success();
    let log = position.read_on(&jvm, &profile.origin);
    (profile, log)
}

fn pauses_and_sizes_agree_with_the_jvm(jdk: &Jdk) {
    for collector in jdk.collectors().into_iter().filter(|it| [G1, PARALLEL, ZGC].contains(it)) {
        let name = format!("JDK {} {collector}", jdk.version);
        let (profile, log) = record(&name, logging(jdk, collector));
        assert_agrees(&name, &profile, &log);
    }
}
on_jdks!(
    pauses_and_sizes_agree_with_the_jvm: jdk8, jdk17, jdk25;
    ignored jdk11, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

/// Their logs count a full collection twice, or leave out much of a brief pause.
fn the_other_collectors_pause_within_the_safepoints_of_the_log(jdk: &Jdk) {
    let others = jdk.collectors().into_iter().filter(|it| ![G1, PARALLEL, ZGC].contains(it));
    for collector in others.chain((jdk.version <= 11).then_some("-XX:+UseConcMarkSweepGC")) {
        let name = format!("JDK {} {collector}", jdk.version);
        let (profile, log) = record(&name, logging(jdk, collector));
        let (paused, safepoints) = (total(&profile, Stall::Gc).unwrap(), total(&profile, Stall::Safepoint));
        assert_total(&name, safepoints, &log.safepoints);
        eprintln!(
            "{name}: {paused:?}, and {} of {} in the log",
            log.pauses.len(),
            log.pauses.iter().sum::<u64>()
        );
        assert!(paused.count >= 2 && paused.total <= safepoints.unwrap().total, "{name}: {paused:?}");
    }
}
on_jdks!(the_other_collectors_pause_within_the_safepoints_of_the_log: jdk8, jdk25; others);

fn the_windows_of_a_loop_from_start_up_add_up_to_the_log(jdk: &Jdk) {
    let java = logging(jdk, PARALLEL).flag("-XX:+PerfDisableSharedMem");
    let mut jvm = java.agent("start,loop=300ms,file=window-%n.jfr").start();
    work(&mut jvm);
    wait_until("there are three windows", || jvm.path("window-2.jfr").exists());
    jvm.close_stdin();
    jvm.finish().success();
    let files =
        (0..).map(|number| jvm.path(&format!("window-{number}.jfr"))).take_while(|file| file.exists());
    let windows: Vec<Profile> = files.map(|file| read(&file)).collect();
    let log = Position::START.read_on(&jvm, &windows.last().unwrap().origin);
    for (kind, logged) in [(Stall::Gc, &log.pauses), (Stall::Safepoint, &log.safepoints)] {
        let mut sum = StallTotal::default();
        for window in &windows {
            let of_window = total(window, kind).unwrap();
            assert!(of_window.total <= window.origin.duration, "{of_window:?} in {:?}", window.origin);
            sum.add(of_window);
        }
        assert_total(kind.name(), Some(sum), logged);
    }
    let cpu: Vec<_> = windows.iter().map(|window| values(window, JvmCounter::ProcessCpu)).collect();
    assert!(cpu.windows(2).all(|pair| pair[0].last() == pair[1].first()), "{cpu:?}");
}
on_jdks!(the_windows_of_a_loop_from_start_up_add_up_to_the_log: jdk11, jdk25);

#[test]
fn thousands_of_safepoints_are_merged_and_all_counted_in_the_least_memory() {
    let mut jvm = logging(Jdk::any(), PARALLEL).start();
    let recording = Recording::start(&jvm, &format!("{OPTIONS} --memlimit 1m"));
    let position = Position::now(&jvm);
    obey(&mut jvm, "dump 3000");
    for profile in [read(&recording.dump().path()), stop(recording)] {
        let log = position.read_on(&jvm, &profile.origin);
        let [safepoints, reaching] =
            [Stall::Safepoint, Stall::TimeToSafepoint].map(|kind| total(&profile, kind));
        assert_total("safepoints", safepoints, &log.safepoints);
        assert_total("time to safepoint", reaching, &log.times_to_safepoint);
        assert_close("count", safepoints.unwrap().count, log.safepoints.len() as u64, 1.0);
        let named = markers(&profile, Stall::Safepoint).filter(|marker| marker.name == "ThreadDump");
        assert!(named.map(|marker| StallTotal::of(marker).unwrap().count).sum::<u64>() > 1500);
        assert_eq!(total(&profile, Stall::Gc).unwrap().count, log.pauses.len() as u64);
    }
}

#[test]
fn a_collection_that_jvmti_does_not_announce_is_recorded_in_the_foreground() {
    let Some(jdk) = Jdk::find(17) else { return };
    let mut jvm = logging(jdk, PARALLEL).start();
    obey(&mut jvm, "churn 25");
    let (file, position) = (jvm.path("out.jfr"), Position::now(&jvm));
    let mut launcher = jprof(OPTIONS).args(["-d", "900", "-f"]).arg(&file).arg(jvm.pid()).start();
    wait_until("it records", || jprof("status").arg(jvm.pid()).run().stdout.contains("foreground"));
    jdk.tool("jcmd").args([&jvm.pid(), "GC.class_histogram"]).run().success();
    launcher.signal(rustix::process::Signal::INT);
    launcher.finish();
    let profile = read(&file);
    assert_total("pauses", total(&profile, Stall::Gc), &position.read_on(&jvm, &profile.origin).pauses);
}

#[test]
fn without_performance_counters_the_pauses_are_recorded_and_a_note_names_the_rest() {
    let mut jvm = logging(Jdk::any(), G1).flag("-XX:-UsePerfData").start();
    let (recording, position) = (Recording::start(&jvm, OPTIONS), Position::now(&jvm));
    work(&mut jvm);
    let profile = stop(recording);
    assert_total("pauses", total(&profile, Stall::Gc), &position.read_on(&jvm, &profile.origin).pauses);
    assert!(
        total(&profile, Stall::Safepoint).is_none() && !values(&profile, JvmCounter::HeapUsed).is_empty()
    );
    assert!(profile.events[0].coverage.notes.iter().any(|note| note.contains("-XX:-UsePerfData")));
}

fn allocation_stalls_agree_with_the_log(jdk: &Jdk) {
    if !jdk.collectors().contains(&ZGC) {
        return;
    }
    let mut jvm = logging(jdk, ZGC).flags(["-Xms48m", "-Xmx48m"]).start();
    let (recording, position) = (Recording::start(&jvm, OPTIONS), Position::now(&jvm));
    wait_until("threads have stalled", || {
        obey(&mut jvm, "churn 100");
        fs::read_to_string(jvm.path(jvm_log::FILE)).unwrap().matches("] Allocation Stall (").count() >= 30
    });
    let profile = stop(recording);
    let log = position.read_on(&jvm, &profile.origin);
    assert_total("stalls", total(&profile, Stall::Allocation), &log.allocation_stalls);
}
on_jdks!(allocation_stalls_agree_with_the_log: jdk17, jdk21, jdk25; others);
