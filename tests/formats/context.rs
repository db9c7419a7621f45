//! Labels, markers and counters: in other people's readers, under `--where`, and from a real JVM.

use std::fs::File;
use std::path::{Path, PathBuf};

use jprof_profile::formats::{self, jfr};
use jprof_profile::model::{
    Counter, CounterReading, LabelSet, Marker, MarkerField, MarkerSchema, MarkerValue, Nanos, Profile, Stall,
    ThreadId, Unit,
};
use jprof_profile::transform::Selected;

use super::{collapse, collapse_with_converter, count_in, go_pprof, jfr_summary, read_otlp, varied};
use crate::harness::{Jdk, Run, jprof, maven, scratch};

const SECOND: u64 = 1_000_000_000;

/// [`varied`], whose samples in the first three seconds are of `/cart`: 4 of each event's 25 intervals. The others are
/// of `/orders`. It has a marker on a thread, one on the process, and three readings.
fn write_with_context(directory: &Path) -> PathBuf {
    let mut profile = formats::read(&varied()).unwrap().profile;
    let [cart, orders] =
        ["/cart", "/orders"].map(|path| profile.label_sets.intern(LabelSet::new([("endpoint", path)])));
    for sample in &mut profile.samples {
        sample.labels = if sample.time.0 < 3 * SECOND { cart } else { orders };
    }
    let timeline = &mut profile.timeline;
    let fields = vec![MarkerField { name: "rows".into(), unit: Some(Unit::Count) }];
    let schema =
        timeline.schemas.intern(MarkerSchema { name: "query".into(), fields, ..MarkerSchema::default() });
    for (name, thread) in [("select", Some(ThreadId(0))), ("vacuum", None)] {
        let (start, duration, values) = (Nanos(SECOND), Nanos(SECOND / 4), vec![MarkerValue::Number(101)]);
        timeline.markers.push(Marker {
            schema,
            name: name.into(),
            thread,
            start,
            duration,
            labels: cart,
            values,
        });
    }
    let counter =
        timeline.counters.intern(Counter { name: "heap".into(), unit: Unit::Bytes, ..Counter::default() });
    timeline.readings.extend((1..=3).map(|at| CounterReading {
        counter,
        time: Nanos(at * SECOND),
        value: at * 111,
    }));
    let file = directory.join("context.jfr");
    jfr::write(&Selected::whole(&profile), &mut File::create(&file).unwrap()).unwrap();
    file
}

fn convert(from: &Path, arguments: &str, name: &str) -> PathBuf {
    let to = from.with_file_name(name);
    jprof("convert").arg(from).args(arguments.split_whitespace()).arg("-f").arg(&to).run().success();
    to
}

fn the_jdk_prints_labels_markers_and_counters(jdk: &Jdk) {
    let directory = scratch();
    let printed =
        jdk.tool("jfr").arg("print").arg(write_with_context(directory.path())).run().success().stdout;
    for (text, count) in [("jprof.Marker {", 2), ("jprof.CounterReading {", 3), ("jdk.ExecutionSample {", 25)]
    {
        assert_eq!(printed.matches(text).count(), count, "{text}");
    }
    for text in
        [r#"{"endpoint":"/orders"}"#, "\"vacuum\"", "duration = 250", "\"query\"", "[101]", "value = 333"]
    {
        assert!(printed.contains(text), "no '{text}' in {printed}");
    }
}
on_jdks!(the_jdk_prints_labels_markers_and_counters: jdk11, jdk25);

#[test]
fn jmc_and_async_profilers_converter_read_a_recording_that_has_them() {
    let (Some(jdk), Some(jars)) = (Jdk::find(17), maven::jars(maven::JMC)) else { return };
    let directory = scratch();
    let file = write_with_context(directory.path());
    let read = jdk.java("jmc/ReadWithJmc").jars(jars).arg(&file).run().success();
    let counts =
        ["jdk.ExecutionSample", "jprof.Marker", "jprof.CounterReading"].map(|name| count_in(&read, name));
    assert_eq!(counts, [25, 2, 3], "{read}");
    let Some(theirs) = collapse_with_converter(&file, "--cpu") else { return };
    assert_eq!(theirs.total(), 25);
}

#[test]
fn where_selects_by_label_in_every_format_that_has_labels() {
    let directory = scratch();
    let file = write_with_context(directory.path());
    for name in ["again.jfr", "page.html", "cpu.pb.gz"] {
        let converted = convert(&file, "-e cpu", name);
        let totals = ["endpoint=/cart", "endpoint=/o*", "endpoint=/cart --where endpoint=/orders", "user=*"]
            .map(|condition| collapse(&converted, &format!("--where {condition}")).total());
        assert_eq!(totals, [4, 21, 25, 0], "{name}");
    }
    let refused = jprof("report --where endpoint").arg(&file).run();
    assert!(refused.stderr.contains("write KEY=VALUE") && refused.stdout.is_empty(), "{refused}");
}

#[test]
fn pprofs_and_opentelemetrys_tools_see_the_labels() {
    let directory = scratch();
    let file = write_with_context(directory.path());
    if let Some(mut pprof) = go_pprof("-top -tagfocus endpoint=/cart") {
        let top = pprof.arg(convert(&file, "-e cpu", "cpu.pb.gz")).run().success();
        assert!(top.stdout.contains("accounting for 40ms, 16.00% of 250ms"), "{top}");
    }
    let Some(read) = read_otlp(&[convert(&file, "-e cpu", "cpu.otlp")]) else { return };
    assert!(read.stderr.contains("endpoint=/cart\n") && read.stderr.contains("endpoint=/orders\n"), "{read}");
}

/// The markers of `-e safepoint` are its pauses, and the counter agrees with the kernel's figure for the window.
fn assert_timeline(Profile { timeline, events, origin, .. }: &Profile) {
    let (cpu, pauses) = (&events[0].coverage, events[1].coverage.pauses.unwrap());
    let used = cpu.used_cpu.unwrap().0 + cpu.agent_cpu.unwrap().0;
    let (mut markers, mut readings) = (timeline.markers.clone(), timeline.readings.clone());
    markers.retain(|marker| Stall::of(&timeline.schemas[marker.schema]).is_none());
    readings.retain(|reading| timeline.counters[reading.counter].name == "process cpu");
    let paused: u64 = markers.iter().map(|marker| marker.duration.0).sum();
    assert_eq!((markers.len() as u64, paused), (pauses.count, pauses.total.0));
    assert!(pauses.count > 0 && markers.is_sorted_by(|first, second| first.end() <= second.start));
    let [first, .., last] = readings[..] else { panic!("{timeline:?}") };
    assert!(first.time < last.time && last.time <= origin.duration, "{timeline:?}");
    assert!((1..=used).contains(&(last.value - first.value)), "{used} ns and {timeline:?}");
}

#[test]
fn a_jvms_markers_and_counters_reach_the_launchers_files_and_the_agents() {
    let jdk = Jdk::any();
    let jvm = jdk.java("Truth split 900").start();
    let files = ["out.jfr", "out.html"].map(|name| jvm.path(name));
    jprof("-d 4 -e cpu,safepoint -f").arg(&files[0]).arg("-f").arg(&files[1]).arg(jvm.pid()).run().success();
    files.iter().for_each(|file| assert_timeline(&formats::read(file).unwrap().profile));
    assert!(count_in(&jfr_summary(jdk, &files[0]), "jprof.Marker") > 0);

    let mut jvm = jdk.java("Truth split 3").agent("start,event=cpu,safepoint,file=own.jfr").spawn();
    jvm.finish().success();
    assert_timeline(&formats::read(&jvm.path("own.jfr")).unwrap().profile);
}
