//! Time to safepoint: who is blamed, and whether the total is the JVM's own.

use super::{first_core, millis, order, start_tasks};
use crate::harness::{Java, Jdk, Recorded, Recording};

/// The milliseconds that the JVM's log gives for reaching all of its safepoints.
fn logged_millis(log: &str) -> f64 {
    let sum = |words: &str| -> f64 {
        log.split(words).skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    sum("Stopping threads took: ") * 1e3 + sum("Reaching safepoint: ") / 1e6
}

/// Records safepoints beside these tasks of `Pauses.java`, and gives the JVM's own total too.
fn record_safepoints(jdk: &Jdk, java: Java, events: &str, tasks: &str) -> (Recorded, f64) {
    let logging: &[&str] = match jdk.version {
        8 => &["-XX:+PrintGCApplicationStoppedTime", "-Xloggc:safepoints.log"],
        _ => &["-Xlog:safepoint:file=safepoints.log"],
    };
    let mut jvm = java.flags(logging).start();
    let recording = Recording::start(&jvm, events);
    start_tasks(&mut jvm, tasks);
    order(&mut jvm, "dump 1500");
    // The log also has the safepoints that come after the stop.
    order(&mut jvm, "end -");
    let recorded = recording.stop();
    jvm.close_stdin();
    jvm.finish().success();
    (recorded, logged_millis(&std::fs::read_to_string(jvm.path("safepoints.log")).unwrap()))
}

fn without_polls_in_loops(jdk: &Jdk) -> Java {
    // Without `-Xbatch`, a loaded machine leaves the loop in code that polls for much of the test.
    jdk.java("Pauses").flags(["-XX:-UseCountedLoopSafepoints", "-XX:-TieredCompilation", "-Xbatch"])
}

fn the_inlined_loop_is_blamed_for_what_the_jvm_logs(jdk: &Jdk) {
    let java = without_polls_in_loops(jdk);
    let (recorded, logged) = record_safepoints(jdk, java, "-e cpu,wall --ttsp=1ms", "compute nap park loop");
    let (late, total) = (recorded.collapsed("-e ttsp --total"), millis(&recorded, "-e ttsp"));
    println!("{total:.0} ms of {logged:.0} ms, {:.1}% in the loop", late.self_share("Pauses.checksum"));
    assert!((0.85..1.15).contains(&(total / logged)), "{total} ms, and {logged} ms in the log");
    assert!(late.self_share("Pauses.checksum") > 85.0, "{late}");
    assert_eq!(millis(&recorded, "-e ttsp --thread park"), 0.0);
    let stopped = millis(&recorded, "-e wall --thread compute --state safepoint");
    assert!(stopped > 0.5 * logged, "an innocent thread was stopped for {stopped} of {logged} ms");
}
on_jdks!(the_inlined_loop_is_blamed_for_what_the_jvm_logs: jdk8, jdk11, jdk25; others);

#[test]
fn late_threads_that_share_a_core_are_runnable_in_turn() {
    let java = without_polls_in_loops(Jdk::any()).under(["taskset", "-c", &first_core()]);
    let (recorded, _) = record_safepoints(Jdk::any(), java, "--ttsp", "loop loop loop");
    let [all, runnable] =
        ["all", "runnable"].map(|state| millis(&recorded, &format!("--thread loop --state {state}")));
    // Two of three wait, then one of two, and then none. Other processes only add to that.
    assert!(all > 500.0 && runnable > 0.25 * all && runnable < all, "{runnable} of {all} ms");
}
