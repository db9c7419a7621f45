//! CPU profiles: their shares, their totals, their engines and the threads that they reach.

use std::time::Duration;

use std::collections::BTreeSet;

use super::{assert_shares, order, system_calls, truth};
use crate::harness::trial::stress;
use crate::harness::{Jdk, Jvm, Recorded, Recording, c_program, gradle, perf_sees_kernel, record};

const SPLIT: [(&str, f64); 3] = [("Truth.large", 60.0), ("Truth.medium", 30.0), ("Truth.small", 10.0)];

/// Records while `work` runs, and checks the count against the kernel's to within 5%.
///
/// A clock on each thread keeps to that thread's time. One on each processor finds the process by chance, so with under
/// 6,400 samples it has four standard deviations.
pub(super) fn record_all_cpu(
    jvm: &mut Jvm,
    event: &str,
    interval_ms: u64,
    work: impl FnOnce(&mut Jvm, &Recording),
) -> Recorded {
    let before_start = jvm.cpu_time();
    let recording = Recording::start(jvm, &format!("-e {event} -i {interval_ms}ms"));
    let after_start = jvm.cpu_time();
    work(jvm, &recording);
    let least = jvm.cpu_time() - after_start;
    let recorded = recording.stop();
    let most = jvm.cpu_time() - before_start;

    // jprof's own threads are not sampled.
    let own = Duration::from_nanos(recorded.trust()[0]["agent_cpu_ns"].as_u64().unwrap());
    let [least, most] = [least, most].map(|used| used.saturating_sub(own));
    let sampled = Duration::from_millis(recorded.collapsed("").total() * interval_ms);
    println!("sampled {sampled:?} of {least:?} to {most:?}");
    let by_chance = 4.0 / (least.as_millis() as f64 / interval_ms as f64).sqrt();
    let tolerance = if recorded.trust()[0]["engine"] == "perf+bpf" { by_chance.max(0.05) } else { 0.05 };
    assert!(least.mul_f64(1.0 - tolerance) <= sampled && sampled <= most.mul_f64(1.0 + tolerance));
    recorded
}

fn shares_and_total_match_the_truth(jdk: &Jdk) {
    let recorded = record_all_cpu(&mut truth(jdk, "split"), "cpu", 2, |jvm, _| {
        jvm.wait_for_cpu(Duration::from_secs(10))
    });
    assert_shares(&recorded.collapsed(""), &SPLIT, 3.0);
}
on_two_jdks!(shares_and_total_match_the_truth);

/// Timers fire only at the kernel's tick, so each sample here may stand for several intervals.
fn assert_timer_profile(jvm: &mut Jvm, event: &str, engine: &str) -> Recorded {
    let recorded = record_all_cpu(jvm, event, 2, |jvm, _| jvm.wait_for_cpu(Duration::from_secs(4)));
    assert_shares(&recorded.collapsed(""), &SPLIT, 10.0);
    assert_eq!(recorded.trust()[0]["engine"], engine);
    recorded
}

#[test]
fn ctimer_and_itimer_run_on_request() {
    let mut jvm = truth(Jdk::any(), "split");
    assert_timer_profile(&mut jvm, "ctimer", "ctimer");
    assert_timer_profile(&mut jvm, "itimer", "itimer");
}

fn timers_take_over_when_seccomp_refuses_perf_events(jdk: &Jdk) {
    let mut jvm =
        jdk.java("Truth split 900").under([c_program("seccomp_filter", &[]), "refuse".into()]).start();
    // A privileged launcher would open the events of `cpu` itself.
    let trust = assert_timer_profile(&mut jvm, "cpu-clock", "ctimer").trust().remove(0);
    assert_eq!(trust["kernel_frames"], false);
    assert!(trust["notes"].to_string().contains("perf"), "{trust}");
}
on_jdks!(timers_take_over_when_seccomp_refuses_perf_events: jdk8, jdk25; others);

fn collector_and_compiler_threads_and_threads_born_later_are_sampled(jdk: &Jdk) {
    let mut jvm = stress(jdk, "exit").flag("-Dstress.terms=1000000").collector("-XX:+UseParallelGC").start();
    let profile = Recording::of_cpu_seconds(&mut jvm, "-i 1ms", 3.0).collapsed("-t");
    let in_thread =
        |names: &[&str]| profile.filter(|stack| names.iter().any(|name| stack.frames[0].contains(name)));
    let collector = in_thread(&["GC "]).total();
    let compiler = in_thread(&["[C1 CompilerThread", "[C2 CompilerThread"]).total();
    assert!(collector > 0 && compiler > 0, "{collector} and {compiler} samples: {profile}");
    assert!(in_thread(&["[Thread-"]).count("Stress.sumTo") > 0, "{profile}");
}
on_two_jdks!(collector_and_compiler_threads_and_threads_born_later_are_sampled);

fn the_jvms_own_threads_have_their_whole_names(jdk: &Jdk) {
    let plain = ["-XX:-UseCompressedOops", if jdk.version > 8 { "-XX:-CompactStrings" } else { "-Xmixed" }];
    let mut javas: Vec<_> =
        jdk.collectors().iter().map(|flag| jdk.java("Obedient").collector(flag)).collect();
    javas.push(jdk.java("Obedient").flag("-XX:+UseG1GC").flags(plain));
    for java in javas {
        let jvm = java.start();
        let profile = record(&jvm, "-e wall --state all -i 10ms -d 300ms -t");
        let has = |name: &str| profile.stacks.iter().any(|stack| stack.frames[0].starts_with(name));
        let mut wanted = vec!["[VM Thread ", "[Service Thread ", "[C2 CompilerThread0 "];
        // Builds of JDK 8 differ in these.
        if jdk.version > 8 {
            wanted.push("[VM Periodic Task Thread ");
            wanted.extend(java.argv().contains(&"-XX:+UseG1GC".into()).then_some("[GC Thread#0 "));
        }
        let roots: BTreeSet<&String> = profile.stacks.iter().map(|stack| &stack.frames[0]).collect();
        assert!(wanted.into_iter().all(has), "{:?}: {roots:?}", java.argv());
        assert!(!roots.iter().any(|root| root.contains("..")), "{roots:?}");
    }
}
on_jdks!(
    the_jvms_own_threads_have_their_whole_names: jdk8, jdk25, jdk27;
    ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26
);

fn kernel_frames_follow_native_and_java_frames(jdk: &Jdk) {
    if !perf_sees_kernel() {
        return;
    }
    let mut jvm = system_calls(jdk);
    let mut read_zeros = |flags: &str| {
        let recording = Recording::start(&jvm, flags);
        order(&mut jvm, "read 10000");
        recording.stop().collapsed("").under("SystemCalls.readZeros")
    };
    let profile = read_zeros("-i 1ms");
    assert!(profile.self_share("_[k]") > 80.0 && profile.share("vfs_read_[k]") > 80.0, "{profile}");
    assert!(profile.share("SystemCalls.main") > 95.0, "{profile}");
    let profile = read_zeros("-i 1ms --all-user");
    assert_eq!(profile.count("_[k]"), 0, "{profile}");
}
on_jdks!(kernel_frames_follow_native_and_java_frames: jdk8, jdk25; others);

#[test]
fn java_frames_have_signatures_and_lines() {
    let source = include_str!("../../jvm-tests/Truth.java");
    let line = 1 + source.lines().position(|line| line.contains("void large(")).unwrap();
    let recorded = Recording::of_cpu_seconds(&mut truth(Jdk::any(), "split"), "-i 2ms", 0.5);
    assert!(recorded.collapsed("-g").count("Truth.spin(I)J") > 0);
    assert!(recorded.collapsed("--lines").count(&format!("Truth.large:{line}")) > 0);
}

fn the_service_shows_its_handlers_json_and_sql(jdk: &Jdk) {
    let Some(service) = gradle::service(jdk, "orders 900") else { return };
    let mut jvm = service.start();
    let profile = Recording::of_cpu_seconds(&mut jvm, "-i 2ms", 4.0).collapsed("");
    let handlers = profile.under("shop/ShopHandler.placeOrder");
    assert!(handlers.share("org/eclipse/jetty/server/Server.handle") > 95.0, "{handlers}");
    assert!(handlers.share("com/fasterxml/jackson/") > 1.0 && handlers.share("org/h2/") > 10.0, "{handlers}");
    assert!(jvm.is_alive(), "the service gave a wrong answer: {}", *jvm);
}
on_jdks!(
    the_service_shows_its_handlers_json_and_sql: jdk25;
    ignored jdk8, jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);
