//! The JVM's story in JFR: the JDK's as jprof reads it, and jprof's as the JDK's tools and JMC do.

use std::path::Path;

use serde_json::Value;

use super::{collapse_with_converter, count_in, jfr_summary};
use crate::harness::{Jdk, Jvm, Output, Run, jprof, maven};

/// A JVM that has ended, and left `out.jfr`. See `Recorded.collections`.
fn recorded(jdk: &Jdk, collector: &str, scenario: &str) -> Jvm {
    let java = jdk.java(&format!("recording/Recorded {scenario}")).collector(collector);
    let mut jvm = java.flags(["-Xmx128m", "-XX:TieredStopAtLevel=1"]).spawn();
    jvm.finish().success();
    jvm
}

fn read_with(jdk: &Jdk, file: &Path) -> Output {
    jdk.java("recording/ReadStory").flag("-XX:TieredStopAtLevel=1").arg(file).run().success()
}

fn report(file: &Path) -> Value {
    serde_json::from_str(&jprof("report --json").arg(file).run().success().stdout).unwrap()
}

/// The count and the nanoseconds of a kind of stall.
fn stalls(report: &Value, kind: &str) -> (u64, u64) {
    let number =
        |field| report["jvm"][kind][field].as_u64().unwrap_or_else(|| panic!("no {kind} in {report}"));
    (number("count"), number("total_ns"))
}

/// Each reader rounds each event's ticks in its own way.
fn assert_rounded(ours: u64, theirs: u64, events: u64) {
    assert!(events > 0 && ours.abs_diff(theirs) <= 2 * events, "{ours} and {theirs} in {events} events");
}

fn assert_story_of_several_chunks(jdk: &Jdk, collector: &str) {
    let jvm = recorded(jdk, collector, "collections");
    let (ours, theirs) = (report(&jvm.path("out.jfr")), read_with(jdk, &jvm.path("out.jfr")));
    let ((pauses, paused), (safepoints, stopped)) = (stalls(&ours, "gc"), stalls(&ours, "safepoints"));
    assert_eq!(pauses, count_in(&theirs, "jdk.GCPhasePause"), "{collector}: {theirs}");
    assert_rounded(paused, count_in(&theirs, "jdk.GCPhasePause/nanos"), pauses);
    assert_eq!(safepoints, count_in(&theirs, "jdk.SafepointBegin"), "{collector}: {theirs}");
    assert_rounded(
        stalls(&ours, "time_to_safepoint").1,
        count_in(&theirs, "jdk.SafepointBegin/nanos"),
        safepoints,
    );
    assert!(stopped >= paused, "{collector}: {ours}");
    let jvm = &ours["jvm"];
    assert!(jvm["gc_causes"].to_string().contains("System.gc()"), "{collector}: {jvm}");
    let [used, committed] =
        ["peak_used_bytes", "committed_bytes"].map(|it| jvm["heap"][it].as_u64().unwrap());
    assert!(used > 1 << 20 && (used..=128 << 20).contains(&committed), "{collector}: {jvm}");
    let [used, limit] = ["code_cache_used_bytes", "code_cache_limit_bytes"].map(|it| jvm["jit"][it].as_u64());
    assert!(used > Some(0) && used < limit, "{collector}: {jvm}");
}

fn the_jdks_pauses_and_safepoints_are_those_that_it_reads_itself(jdk: &Jdk) {
    assert_story_of_several_chunks(jdk, if jdk.version >= 21 { "-XX:+UseZGC" } else { "-XX:+UseG1GC" });
}
on_jdks!(the_jdks_pauses_and_safepoints_are_those_that_it_reads_itself: jdk8, jdk25; others);

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn so_they_are_with_every_collector() {
    for jdk in [8, 11, 17, 21, 25, 27].into_iter().filter_map(Jdk::find) {
        jdk.collectors().into_iter().for_each(|collector| assert_story_of_several_chunks(jdk, collector));
    }
}

#[test]
fn thresholds_hide_no_pause_time_and_leave_no_total_that_looks_whole() {
    let jvm = recorded(Jdk::any(), "-XX:+UseG1GC", "thresholds");
    let (ours, theirs) = (report(&jvm.path("out.jfr")), read_with(Jdk::any(), &jvm.path("out.jfr")));
    assert_eq!((count_in(&theirs, "jdk.GCPhasePause"), count_in(&theirs, "jdk.ExecutionSample")), (0, 0));
    assert_rounded(
        stalls(&ours, "gc").1,
        count_in(&theirs, "paused"),
        count_in(&theirs, "jdk.GarbageCollection"),
    );
    assert!(ours["jvm"]["time_to_safepoint"].is_null(), "{ours}");
    assert!(ours.to_string().contains("were not recorded, so their count and total are low"), "{ours}");
}

#[test]
fn async_profilers_jfrsync_has_the_jdks_story_once() {
    let Some(library) = maven::async_profiler_library() else { return };
    let flag = format!("-agentpath:{}=start,event=ctimer,jfrsync=profile,file=out.jfr", library.display());
    let mut jvm = Jdk::any().java("Truth alloc 1").flags([&flag[..], "-Xmx32m", "-XX:+UseSerialGC"]).spawn();
    jvm.finish().success();
    let (ours, theirs) = (report(&jvm.path("out.jfr")), read_with(Jdk::any(), &jvm.path("out.jfr")));
    assert_rounded(stalls(&ours, "gc").1, count_in(&theirs, "paused"), stalls(&ours, "gc").0);
}

#[test]
fn the_agents_pauses_have_the_same_totals_in_the_jdks_types() {
    let java = Jdk::any().java("Truth alloc 1.5").flags(["-Xmx32m", "-XX:+UseG1GC"]);
    let mut jvm = java.agent("start,event=cpu,file=out.jfr").spawn();
    jvm.finish().success();
    let (ours, theirs) = (report(&jvm.path("out.jfr")), read_with(Jdk::any(), &jvm.path("out.jfr")));
    let nanos = |name| count_in(&theirs, &format!("{name}/nanos"));
    assert!(stalls(&ours, "gc").0 > 0, "{ours}");
    assert_eq!([nanos("jdk.GCPhasePause"), count_in(&theirs, "paused")], [stalls(&ours, "gc").1; 2]);
    assert_eq!(nanos("jdk.SafepointStateSynchronization"), stalls(&ours, "time_to_safepoint").1);
    for name in ["jdk.GCHeapSummary", "jdk.CompilerStatistics", "jdk.CodeCacheStatistics", "jdk.SafepointEnd"]
    {
        assert!(count_in(&theirs, name) > 0, "no {name} in {theirs}");
    }
}

#[test]
fn jprofs_story_is_the_same_to_the_jdks_tools_to_jmc_and_to_jprof() {
    let (Some(jdk), Some(jars)) = (Jdk::find(25), maven::jars(maven::JMC)) else { return };
    let jvm = recorded(jdk, "-XX:+UseG1GC", "collections");
    let (original, file) = (report(&jvm.path("out.jfr")), jvm.path("ours.jfr"));
    jprof("convert").arg(jvm.path("out.jfr")).arg("-f").arg(&file).run().success();
    assert_eq!(report(&file)["jvm"], original["jvm"]);

    let (gc, waits) = (stalls(&original, "gc"), stalls(&original, "time_to_safepoint"));
    let jmc = jdk.java("jmc/ReadWithJmc").jars(jars).arg(&file).run().success();
    assert_eq!((count_in(&jmc, "jdk.GCPhasePause"), count_in(&jmc, "paused")), gc, "{jmc}");
    for reader in [Jdk::find(11), Some(jdk)].into_iter().flatten() {
        let read = read_with(reader, &file);
        let of = |name: &str| (count_in(&read, name), count_in(&read, &format!("{name}/nanos")));
        assert_eq!([of("jdk.GCPhasePause"), of("jdk.SafepointStateSynchronization")], [gc, waits]);
        assert_eq!(count_in(&read, "paused"), gc.1);
    }
    assert_eq!(count_in(&jfr_summary(jdk, &file), "jdk.SafepointEnd"), waits.0);
    let jfr = |arguments: &[&str]| jdk.tool("jfr").args(arguments).arg(&file).run().success().stdout;
    let pauses = format!("Number of Pauses: {}\n", gc.0);
    for (arguments, text) in [
        (&["view", "gc-pauses"][..], &pauses[..]),
        (&["view", "--width", "200", "gc"], "Old Garbage Collection"),
        (&["view", "safepoints"], " ms "),
        (&["print"], "cause = \"System.gc()\""),
    ] {
        assert!(jfr(arguments).contains(text), "no '{text}' in {}", jfr(arguments));
    }
    collapse_with_converter(&file, "--alloc");
}
