//! No harm to the application: its resources, its other agents, and a slice of the soak.

use std::time::Duration;

use super::truth;
use crate::harness::trial::{self, Neighbour, SCENARIOS, Trial, assert_verdict, other_agent, stress};
use crate::harness::{Collapsed, Footprint, Jdk, Recording, Run, jprof, record, wait_until};

#[test]
fn five_thousand_threads_leave_the_application_its_descriptors() {
    for limit in [1024, 5050] {
        let limited = ["prlimit".to_owned(), format!("--nofile={limit}:{limit}")];
        let mut jvm = stress(Jdk::any(), "idle").under(limited).start();
        let profile = record(&jvm, "-d 2 -i 2ms");
        assert!(profile.count("Stress$Idle.work") > 0, "{profile}");
        assert_verdict(&mut jvm);
    }
}

fn nothing_is_left_after_stop(jdk: &Jdk) {
    let mut jvm = truth(jdk, "split");
    // The first attach makes the JVM open a socket of its own, for good.
    jdk.tool("jcmd").args([&jvm.pid(), "VM.version"]).run().success();
    let before = Footprint::of(&jvm);
    for event in ["cpu", "cpu-clock", "ctimer", "wall"] {
        let recording = Recording::start(&jvm, &format!("-e {event}"));
        jvm.wait_for_cpu(Duration::from_millis(100));
        assert_ne!(Footprint::of(&jvm), before);
        recording.stop();
        wait_until(&format!("{event} has left only {before:?}"), || Footprint::of(&jvm) == before);
    }
}
on_jdks!(nothing_is_left_after_stop: jdk8, jdk25; others);

fn attaching_again_and_again_leaves_nothing_to_grow(jdk: &Jdk) {
    trial::attach_cycles(jdk, 12);
}
on_jdks!(attaching_again_and_again_leaves_nothing_to_grow: jdk11, jdk21);

#[test]
fn a_recording_by_another_copy_of_the_agent_is_not_disturbed() {
    let mut jvm = stress(Jdk::any(), "gc").flag(other_agent("start,interval=1ms,file=out.collapsed")).start();
    let refused = jprof("-d 1").arg(jvm.pid()).run().exits_with(1);
    assert!(refused.stderr.contains("already"), "{refused}");
    assert_verdict(&mut jvm);
    assert!(Collapsed::read(jvm.path("out.collapsed")).count("Stress$Gc") > 0);
}

fn survives(jdk: &Jdk, scenario: &str, walker: &str, neighbour: Option<Neighbour>) {
    let holder = if scenario == "locks" { "event=holder," } else { "" };
    let options = format!("event=cpu,{holder}interval=100us,wall=1ms,lock=100us,walker={walker}");
    // So both walkers meet the perf events on each thread, and those on each processor.
    let is_unprivileged = SCENARIOS.iter().step_by(2).any(|&other| other == scenario);
    let duration = Duration::from_secs(1);
    let trial = Trial { jdk, scenario, collector: None, options, neighbour, is_unprivileged, duration };
    println!("{trial}");
    assert!(trial.run()["cpu"] > 0);
}

/// The scenarios are dealt out over the JDKs, so that each meets both walkers.
fn a_slice_of_the_soak_passes(jdk: &Jdk) {
    let scenarios: &[&str] = match jdk.version {
        8 => &SCENARIOS[..2],
        11 => &SCENARIOS[2..4],
        17 => &SCENARIOS[4..6],
        21 => &SCENARIOS[6..8],
        _ => &SCENARIOS[7..],
    };
    for scenario in scenarios {
        survives(jdk, scenario, "vm", None);
        survives(jdk, scenario, "agct", None);
    }
}
on_jdks!(
    a_slice_of_the_soak_passes: jdk8, jdk25;
    ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

fn jni_checks_find_nothing(jdk: &Jdk) {
    survives(jdk, "gc", "auto", Some(Neighbour::CheckJni));
}
on_jdks!(jni_checks_find_nothing: jdk8, jdk25; others);

fn stack_overflows_work_under_libjsig(jdk: &Jdk) {
    survives(jdk, "deep", "auto", Some(Neighbour::Libjsig));
}
on_jdks!(stack_overflows_work_under_libjsig: jdk8, jdk21);

fn a_java_agent_may_retransform_sampled_classes(jdk: &Jdk) {
    survives(jdk, "gc", "vm", Some(Neighbour::Retransformer));
    survives(jdk, "gc", "agct", Some(Neighbour::Retransformer));
}
on_jdks!(a_java_agent_may_retransform_sampled_classes: jdk11, jdk25; others);

fn the_flight_recorder_may_run_at_once(jdk: &Jdk) {
    survives(jdk, "deopt", "auto", Some(Neighbour::FlightRecorder));
}
on_jdks!(the_flight_recorder_may_run_at_once: jdk17, jdk25; others);

#[test]
fn a_foreign_sigprof_handler_gets_its_own_signals_and_no_others() {
    survives(Jdk::any(), "gc", "auto", Some(Neighbour::ForeignSigprof));
}

#[test]
fn a_second_copy_of_the_agent_records_after_the_first() {
    survives(Jdk::any(), "deep", "auto", Some(Neighbour::OtherAgent));
}
