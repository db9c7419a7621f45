//! JVMs that systemd has started under a seccomp filter.

use std::process::Command;
use std::time::Duration;

use super::first_core;
use super::wall::woken_threads_are_runnable_or_the_sweep_is_late;
use crate::harness::{Java, Jdk, Recording, Run, c_program, jprof};

/// Bursts of work on one processor, in a unit whose filter has this action.
fn service(action: &str) -> Java {
    let filter = c_program("seccomp_filter", &[]).display().to_string();
    let wrapper = [&filter, action, "taskset", "-c", &first_core()];
    Jdk::any().java("Woken").under(wrapper).env("INVOCATION_ID", "0f")
}

#[test]
fn a_filter_that_kills_is_never_tried() {
    let mut jvm = service("kill").start();
    let recording = Recording::start(&jvm, "-e cpu-clock,wall,lock,alloc,ttsp -i 5ms");
    jvm.wait_for_cpu(Duration::from_secs(1));
    let recorded = recording.stop();
    assert!(recorded.collapsed("-e cpu").count("Woken.") > 50);
    let cpu = recorded.trust().into_iter().find(|trust| trust["event"] == "cpu").unwrap();
    assert!(cpu["notes"].to_string().contains("JPROF_TRUST_SECCOMP"), "{cpu}");

    let refusal = jprof("-d 1 -e page-faults").arg(jvm.pid()).run().exits_with(1).stderr;
    assert!(refusal.contains("JPROF_TRUST_SECCOMP"), "{refusal}");
    for command in ["list", "doctor"] {
        let said = jprof(command).arg(jvm.pid()).run().stdout;
        assert!(said.contains("JPROF_TRUST_SECCOMP"), "{said}");
    }
    jprof("-d 1").arg(jvm.pid()).run().success();
    assert!(jvm.is_alive());
}

#[test]
fn the_launcher_lives_under_a_filter_that_kills() {
    let jvm = Jdk::any().java("Woken").start();
    for arguments in [&["-d", "1", &jvm.pid()][..], &["list"]] {
        let mut filter = Command::new(c_program("seccomp_filter", &[]));
        filter.arg("kill").arg(jprof("").get_program()).args(arguments);
        filter.env("INVOCATION_ID", "0f").run().success();
    }
}

#[test]
fn a_sweep_that_may_not_go_first_is_right_or_says_so() {
    woken_threads_are_runnable_or_the_sweep_is_late(&mut service("refuse").start());
}

#[test]
fn a_filter_that_is_trusted_is_tried() {
    let jvm = service("refuse").env("JPROF_TRUST_SECCOMP", "1").start();
    let refusal = jprof("-d 1 -e page-faults").arg(jvm.pid()).run().exits_with(1).stderr;
    assert!(refusal.contains("forbids perf_event_open"), "{refusal}");
}
