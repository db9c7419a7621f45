//! jprof's JFR in the JDK's tools, JMC and async-profiler's converter.

use super::{collapse, collapse_with_converter, count_in, jfr_summary, write_varied};
use crate::harness::{Jdk, Output, Run, maven, scratch, wait_until};

fn assert_counts_of_varied(output: &Output) {
    for (event_type, count) in [
        ("jdk.ExecutionSample", 25),
        ("jdk.ObjectAllocationInNewTLAB", 20),
        ("jdk.OldObjectSample", 20),
        ("jdk.JavaMonitorEnter", 18),
        ("jdk.ThreadPark", 2),
        ("jdk.JVMInformation", 1),
        ("jprof.Trust", 7),
    ] {
        assert_eq!(count_in(output, event_type), count, "{event_type} in {output}");
    }
}

fn the_jdk_reads_every_event(jdk: &Jdk) {
    let directory = scratch();
    let file = directory.path().join("all.jfr");
    write_varied("", &file);
    assert_counts_of_varied(&jfr_summary(jdk, &file));
    let printed = jdk.tool("jfr").arg("print").arg(&file).run().success().stdout;
    assert_eq!(printed.matches("jdk.ExecutionSample {").count(), 25);
    for text in ["app.Work.spin(", "line: 20", "objectClass = byte[]", "duration = 10.0", "pid = 4121"] {
        assert!(printed.contains(text), "no '{text}' in {printed}");
    }
    let read = jdk.java("recording/ReadRecording").arg(&file).run().success();
    assert_counts_of_varied(&read);
    assert_eq!(count_in(&read, "main/app.Work.spin:20"), 1);
}
on_jdks!(the_jdk_reads_every_event: jdk11, jdk17, jdk21, jdk25; others);

#[test]
fn jmc_reads_every_event_and_totals_the_allocations() {
    let (Some(jdk), Some(jars)) = (Jdk::find(17), maven::jars(maven::JMC)) else { return };
    let directory = scratch();
    let file = directory.path().join("all.jfr");
    write_varied("", &file);
    let read = jdk.java("jmc/ReadWithJmc").jars(jars).arg(&file).run().success();
    assert_counts_of_varied(&read);
    assert_eq!(count_in(&read, "allocated"), collapse(&file, "-e alloc --total").total());
}

#[test]
fn async_profilers_converter_agrees_on_each_event() {
    let directory = scratch();
    let file = directory.path().join("all.jfr");
    write_varied("", &file);
    for (event, total) in
        [("cpu", ""), ("wall", ""), ("alloc", "--total"), ("live", "--total"), ("lock", "--total")]
    {
        let Some(theirs) = collapse_with_converter(&file, &format!("--{event} {total}")) else { return };
        let ours = collapse(&file, &format!("-e {event} {total}"));
        // Each rounds the fractions of an interval in an order of its own.
        assert!(
            theirs.count("app/Main.main").abs_diff(ours.count("app/Main.main")) <= 1,
            "{event}: {theirs}{ours}"
        );
        assert_eq!(theirs.total(), ours.total(), "{event}: {theirs}");
    }
}

#[test]
fn a_killed_jvm_leaves_a_recording_that_every_reader_takes() {
    let (Some(jdk), Some(jars)) = (Jdk::find(17), maven::jars(maven::JMC)) else { return };
    let mut jvm = jdk.java("Truth split 120").agent("start,event=cpu,interval=2ms,file=out.jfr").start();
    let (file, mut sizes) = (jvm.path("out.jfr"), vec![0]);
    wait_until("two appends", || {
        sizes.push(file.metadata().map_or(0, |metadata| metadata.len()));
        sizes.dedup();
        sizes.len() > 2
            && std::fs::read(&file).is_ok_and(|bytes| bytes.get(8..16) == Some(&bytes.len().to_be_bytes()))
    });
    jvm.kill();
    let ours = collapse(&file, "");
    assert!(ours.count("Truth.large") > 0, "{ours}");
    assert_eq!(count_in(&jfr_summary(jdk, &file), "jdk.ExecutionSample"), ours.total());
    for reader in [jdk.java("recording/ReadRecording"), jdk.java("jmc/ReadWithJmc").jars(jars)] {
        assert_eq!(count_in(&reader.arg(&file).run().success(), "jdk.ExecutionSample"), ours.total());
    }
    let Some(theirs) = collapse_with_converter(&file, "--cpu") else { return };
    assert_eq!(theirs.total(), ours.total());
}
