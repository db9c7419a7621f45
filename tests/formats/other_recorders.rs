//! What the JDK's and async-profiler's samples weigh, and when they were taken, in programs with known answers.

use std::collections::BTreeSet;
use std::path::Path;

use jprof_profile::formats;
use jprof_profile::model::{FrameKind, Profile, Unit};

use super::{collapse, collapse_with_converter, count_in, jfr_summary};
use crate::harness::{Jdk, Jvm, Run, jprof, maven};

const MIB: u64 = 1 << 20;
const MILLISECOND: u64 = 1_000_000;

/// A JVM that has ended, and left `out.jfr`.
fn recorded(jdk: &Jdk, scenario: &str) -> Jvm {
    // Small TLABs make a usual allocation sample light.
    let tlabs = ["-XX:TLABSize=256k", "-XX:-ResizeTLAB"];
    let java = jdk.java(&format!("recording/Recorded {scenario}"));
    let mut jvm = java.flags(["-Xmx256m", "-XX:+UseSerialGC"]).flags(tlabs).spawn();
    jvm.finish().success();
    jvm
}

fn by_async_profiler(options: &str) -> Option<Jvm> {
    let flag =
        format!("-agentpath:{}=start,{options},file=out.jfr", maven::async_profiler_library()?.display());
    let mut jvm = Jdk::any().java("recording/Recorded phases").flag(flag).spawn();
    jvm.finish().success();
    Some(jvm)
}

fn read(file: &Path) -> Profile {
    formats::read(file).unwrap().profile
}

fn allocation_before_the_recording_is_not_in_it(jdk: &Jdk) {
    let jvm = recorded(jdk, "allocation");
    let bytes = |thread| collapse(&jvm.path("out.jfr"), &format!("--total --thread {thread}")).total() / MIB;
    assert!((90..=110).contains(&bytes("main")), "{}", bytes("main"));
    assert_eq!(bytes("young"), 64);
}
on_jdks!(allocation_before_the_recording_is_not_in_it: jdk17, jdk25);

#[test]
fn nor_is_that_of_the_carriers_of_virtual_threads() {
    let Some(jdk) = Jdk::find(21) else { return };
    let jvm = recorded(jdk, "virtual");
    let bytes = collapse(&jvm.path("out.jfr"), "--total").count("Recorded.allocate") / MIB;
    assert!((85..=110).contains(&bytes), "{bytes}");
}

fn live_objects_are_those_of_the_last_dump_and_have_sizes_only_if_the_jdk_gives_them(jdk: &Jdk) {
    let jvm = recorded(jdk, "dumps");
    let listed = |name| count_in(&jfr_summary(jdk, &jvm.path(name)), "jdk.OldObjectSample");
    let (profile, in_first) = (read(&jvm.path("out.jfr")), listed("first.jfr"));
    assert!(in_first > 0);
    assert_eq!(profile.samples.len() as u64, listed("out.jfr") - in_first);

    let (unit, weight) = if jdk.version >= 21 { (Unit::Bytes, 4 * MIB + 16) } else { (Unit::Count, 1) };
    for name in ["again.jfr", "again.pb.gz"] {
        jprof("convert").arg(jvm.path("out.jfr")).arg("-f").arg(jvm.path(name)).run().success();
        assert_eq!(read(&jvm.path(name)).events[0].unit, unit);
    }
    assert_eq!(profile.samples.iter().map(|sample| sample.weight).max(), Some(weight));
    assert_eq!(listed("again.jfr") > 0, unit == Unit::Bytes);
}
on_jdks!(live_objects_are_those_of_the_last_dump_and_have_sizes_only_if_the_jdk_gives_them: jdk11, jdk25);

#[test]
fn a_sample_weighs_the_period_of_its_time_and_no_period_is_made_up() {
    let profile = read(&recorded(Jdk::any(), "periods").path("out.jfr"));
    let weights: BTreeSet<u64> = profile.samples.iter().map(|sample| sample.weight).collect();
    assert_eq!(Vec::from_iter(weights), [MILLISECOND, 5 * MILLISECOND]);

    let profile = read(&recorded(Jdk::any(), "unsaid").path("out.jfr"));
    assert_eq!((profile.events[0].name.as_str(), profile.events[0].unit), ("cpu", Unit::Count));
    assert!(profile.samples.iter().all(|sample| sample.weight == 1));
    assert!(profile.frames.iter().all(|(_, frame)| frame.kind != FrameKind::C2), "the JDK names no compiler");
}

#[test]
fn the_types_of_oracles_jdk_9_are_read() {
    let jvm = recorded(Jdk::any(), "oracle");
    assert_eq!(collapse(&jvm.path("out.jfr"), "-e cpu --thread main").count("Recorded.oracle"), 40);
}

#[test]
fn a_traced_method_is_the_leaf_once_and_a_span() {
    let jdks = Jdk::find(25).map(|jdk| (recorded(jdk, "trace"), "Recorded.trace"));
    let theirs = by_async_profiler("trace=Recorded.early").map(|jvm| (jvm, "Recorded.phases"));
    for (jvm, caller) in jdks.into_iter().chain(theirs) {
        let traced = collapse(&jvm.path("out.jfr"), "-e trace --total");
        let [stack] = &traced.stacks[..] else { panic!("{traced}") };
        assert_eq!(stack.frames[stack.frames.len() - 2..], [caller, "Recorded.early"]);
        assert!(stack.count >= 599 * MILLISECOND, "{traced}");
        let inside = collapse(&jvm.path("out.jfr"), "-e trace --total --span Recorded.early --latency 599ms");
        assert_eq!(inside.total(), traced.total());
    }
}

#[test]
fn async_profilers_wall_samples_have_their_own_interval_and_each_its_time() {
    let Some(jvm) = by_async_profiler("event=ctimer,interval=1ms,wall") else { return };
    let file = jvm.path("out.jfr");
    let Some(theirs) = collapse_with_converter(&file, "--wall") else { return };
    assert_eq!(collapse(&file, "-e wall --total").total(), theirs.total() * 50 * MILLISECOND);

    // The Finalizer sleeps throughout, so its samples are one batch, which must reach into the time of `late`.
    let profile = read(&file);
    let times = |is_wanted: &dyn Fn(&str) -> bool| -> BTreeSet<u64> {
        let has = |stack| profile.stacks.leaf_first(stack).any(|it| is_wanted(&profile.function_of(it).name));
        profile.samples.iter().filter(|sample| has(sample.stack)).map(|sample| sample.time.0).collect()
    };
    let (early, late) = (times(&|name| name == "early"), times(&|name| name == "late"));
    assert!(early.last() < late.first() && late.len() as u64 >= theirs.count("Recorded.late"));
    let from = format!("-e wall --from {}ns", late.first().unwrap());
    let (whole, selected) = (collapse(&file, "-e wall"), collapse(&file, &from));
    assert_eq!(
        (selected.count("Recorded.early"), selected.count("Recorded.late")),
        (0, whole.count("Recorded.late"))
    );
    let sleeper = selected.count("FinalizerThread.run");
    assert!(sleeper > 0 && sleeper < whole.count("FinalizerThread.run"), "{selected}");
}
