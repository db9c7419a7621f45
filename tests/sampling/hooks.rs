//! The hooks on the JDK's native methods, beside another agent that binds its own functions to them.

use std::time::Duration;

use super::{notes, order};
use crate::harness::{Jdk, Jvm, Recording, wait_until};

fn rebinder(jdk: &Jdk) -> Jvm {
    jdk.java("Rebinder").native("rebinder").start()
}

fn waits_are_seen_by_both_agents_when_the_other_rebinds_park(jdk: &Jdk) {
    let mut jvm = rebinder(jdk);
    let recording = Recording::start(&jvm, "-e lock");
    order(&mut jvm, "rebind");
    wait_until("jprof has noticed", || notes(&recording.dump()).contains("rebound Unsafe.park"));
    let calls = order(&mut jvm, "calls");
    let waited_ms = order(&mut jvm, "wait");
    assert!(order(&mut jvm, "calls") > calls);
    let profile = recording.stop().collapsed("--total");
    // The waiter is seen to wait just before it parks.
    assert!(profile.count("Rebinder.acquire") >= waited_ms * 900_000, "{waited_ms} ms: {profile}");
}
on_jdks!(waits_are_seen_by_both_agents_when_the_other_rebinds_park: jdk8, jdk25);

#[test]
fn renames_are_seen_by_both_agents_when_the_other_rebinds_their_method() {
    let mut jvm = rebinder(Jdk::any());
    let recording = Recording::start(&jvm, "-i 1ms");
    order(&mut jvm, "rename");
    jvm.wait_for_cpu(Duration::from_millis(300));
    order(&mut jvm, "rebind");
    jvm.wait_for_cpu(Duration::from_secs(1));
    let calls = order(&mut jvm, "calls");
    jvm.wait_for_cpu(Duration::from_millis(1500));
    assert!(order(&mut jvm, "calls") > calls + 100);
    // Without the hook, half would be under the other task's name.
    let tasks = recording.stop().collapsed("-t").among(&["importJob", "exportJob"]);
    let misnamed =
        tasks.share_where(|stack| stack.has("importJob") != stack.frames[0].starts_with("[job-import "));
    assert!(misnamed <= 15.0, "{misnamed}%");
}
