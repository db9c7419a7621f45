//! Recordings of the JDK's recorder and of async-profiler, as jprof reads them.

use std::path::Path;

use jprof_profile::formats;
use jprof_profile::model::Profile;

use super::{collapse, collapse_with_converter, count_in, jfr_summary};
use crate::harness::{Jdk, Run, jprof, maven};

/// How many samples these events have.
pub fn samples(profile: &Profile, events: &[&str]) -> u64 {
    let wanted = profile.each_event().filter(|(_, event)| events.contains(&event.name.as_str()));
    wanted.flat_map(|(id, _)| profile.samples_of(id)).map(|sample| sample.count).sum()
}

fn assert_counts_are_the_summarys(jdk: &Jdk, file: &Path) -> Profile {
    let (loaded, summary) = (formats::read(file).unwrap(), jfr_summary(jdk, file));
    assert_eq!(loaded.warnings, [""; 0]);
    let allocations =
        ["jdk.ObjectAllocationSample", "jdk.ObjectAllocationInNewTLAB", "jdk.ObjectAllocationOutsideTLAB"];
    let pairs: [(&[&str], &[&str]); 6] = [
        (&["cpu"], &["jdk.ExecutionSample"]),
        (&["cpu-time"], &["jdk.CPUTimeSample"]),
        (&["native"], &["jdk.NativeMethodSample"]),
        (&["alloc", "alloc-tlab"], &allocations),
        (&["live"], &["jdk.OldObjectSample", "profiler.LiveObject"]),
        (&["lock", "park"], &["jdk.JavaMonitorEnter", "jdk.ThreadPark"]),
    ];
    for (events, types) in pairs {
        let expected: u64 = types.iter().map(|name| count_in(&summary, name)).sum();
        assert_eq!(samples(&loaded.profile, events), expected, "{events:?} in {summary}");
    }
    loaded.profile
}

fn the_jdks_recording_has_the_counts_of_jfr_summary(jdk: &Jdk) {
    let cpu_time = if jdk.version >= 25 { ",jdk.CPUTimeSample#enabled=true" } else { "" };
    let flag = format!("-XX:StartFlightRecording=settings=profile,filename=jdk.jfr{cpu_time}");
    let mut jvm = jdk.java("Truth alloc 1.5").flag(flag).spawn();
    jvm.finish().success();
    let file = jvm.path("jdk.jfr");
    let profile = assert_counts_are_the_summarys(jdk, &file);
    assert_eq!((profile.events[0].name.as_str(), profile.events[0].interval), ("cpu", 10_000_000));
    assert_eq!(
        (profile.origin.command.as_str(), samples(&profile, &["cpu-time"]) > 0),
        ("Truth alloc 1.5", jdk.version >= 25)
    );
    assert!(collapse(&file, "-e cpu --thread main").count("Truth.alloc") > 0);
    assert!(
        collapse(&file, "-e alloc --total")
            .under("Truth.main")
            .stacks
            .iter()
            .any(|stack| stack.leaf().ends_with("[]"))
    );
}
on_two_jdks!(the_jdks_recording_has_the_counts_of_jfr_summary);

#[test]
fn async_profilers_recording_has_its_converters_stacks_and_is_no_larger_from_jprof() {
    let (Some(jdk), Some(library)) = (Jdk::find(17), maven::async_profiler_library()) else { return };
    let options = "start,event=ctimer,interval=1ms,wall=20ms,lock=0,file=theirs.jfr";
    let mut jvm =
        jdk.java("Truth lock 0.5").flag(format!("-agentpath:{}={options}", library.display())).spawn();
    jvm.finish().success();
    let (file, again) = (jvm.path("theirs.jfr"), jvm.path("ours.jfr"));
    assert_counts_are_the_summarys(jdk, &file);
    for event in ["cpu", "wall"] {
        let Some(theirs) = collapse_with_converter(&file, &format!("--{event}")) else { return };
        let ours = collapse(&file, &format!("-e {event}"));
        for frame in ["", "Truth.main", "Truth.spin", "Truth.enterMonitor", "start_thread"] {
            assert_eq!(ours.count(frame), theirs.count(frame), "{event}: {frame}");
        }
    }
    jprof("convert").arg(&file).arg("-f").arg(&again).run().success();
    assert!(again.metadata().unwrap().len() <= file.metadata().unwrap().len());
}
