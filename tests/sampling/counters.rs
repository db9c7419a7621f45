//! perf's counters and tracepoints, against known numbers of faults, sleeps and system calls.

use std::path::Path;

use super::{order, system_calls};
use crate::harness::{Jdk, Recording, Run, jprof, perf_sees_kernel};

fn count(jdk: &Jdk, flags: &str, work: &str, method: &str) -> u64 {
    let mut jvm = system_calls(jdk);
    let recording = Recording::start(&jvm, flags);
    order(&mut jvm, work);
    recording.stop().collapsed("--total").count(method)
}

fn page_faults_are_counted_where_they_happen(jdk: &Jdk) {
    if perf_sees_kernel() {
        let faults = count(jdk, "-e page-faults -i 10", "touch 50000", "SystemCalls.touchPages");
        assert!((47_500..=52_500).contains(&faults), "{faults} faults");
    }
}
on_jdks!(page_faults_are_counted_where_they_happen: jdk8, jdk25; others);

#[test]
fn each_sleep_is_a_context_switch() {
    if perf_sees_kernel() {
        // Being preempted is a switch too, so there is no upper bound on a loaded machine.
        let switches = count(Jdk::any(), "-e context-switches -i 10", "nap 1000", "SystemCalls.nap");
        assert!(switches >= 800, "{switches} switches");
    }
}

#[test]
fn a_tracepoint_is_counted_or_else_refused_by_name() {
    const EVENT: &str = "syscalls:sys_enter_getppid";
    if Path::new("/sys/kernel/tracing/events/syscalls/sys_enter_getppid/id").exists() && perf_sees_kernel() {
        let calls = count(Jdk::any(), &format!("-e {EVENT} -i 10"), "ask 50000", "SystemCalls.askForParent");
        assert!((47_500..=52_500).contains(&calls), "{calls} calls");
    } else {
        let jvm = system_calls(Jdk::any());
        let output = jprof("-d 1 -e").args([EVENT, &jvm.pid()]).run().exits_with(1);
        assert!(output.stderr.contains(EVENT) && output.stderr.contains("trac"), "{output}");
    }
}

#[test]
fn a_hardware_counter_records_if_it_is_listed_and_is_refused_by_name_if_not() {
    let jvm = system_calls(Jdk::any());
    let list = jprof("list").arg(jvm.pid()).run().success();
    let available = list.stdout.split("Not available").next().unwrap();
    let listed = available.lines().any(|line| line.split_whitespace().next() == Some("cycles"));
    let output = jprof("-d 200ms -e cycles").arg(jvm.pid()).run().exits_with(if listed { 0 } else { 1 });
    assert!(listed || output.stderr.contains("cycles"), "{output}");
}
