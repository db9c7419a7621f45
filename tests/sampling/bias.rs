//! Three biases: brief threads, work in step with the interval, and safepoints.

use std::time::Duration;

use super::cpu::record_all_cpu;
use super::{assert_shares, truth};
use crate::harness::{Jdk, Jvm, Recording, perf_sees_kernel, sampling_error};

/// Deals the JDKs out over the launcher's own choice of engine, and a perf event on each thread.
fn engine_for(jdk: &Jdk) -> &'static str {
    if [11, 21].contains(&jdk.version) { "cpu-clock" } else { "cpu" }
}

fn threads_that_live_for_less_than_an_interval_get_their_share(jdk: &Jdk) {
    let work = |jvm: &mut Jvm, recording: &Recording| recording.wait_for_samples(jvm, "Truth.in", 1600);
    let profile = record_all_cpu(&mut truth(jdk, "brief"), engine_for(jdk), 10, work).collapsed("");
    assert_shares(&profile, &[("Truth.inBriefThread", 50.0), ("Truth.inLastingThread", 50.0)], 5.0);
}
on_jdks!(
    threads_that_live_for_less_than_an_interval_get_their_share: jdk25;
    ignored jdk8, jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

#[test]
fn the_time_before_a_threads_first_signal_and_after_its_last_is_counted() {
    if !perf_sees_kernel() {
        return;
    }
    let recorded = Recording::of_cpu_seconds(&mut truth(Jdk::any(), "brief"), "-i 200us", 4.0);
    let profile = recorded.collapsed("");
    // Of 20,000 samples, each has 50 or more on average.
    assert!(profile.count("[thread start]") > 0 && profile.count("[thread exit]") > 0, "{profile}");
}

/// The time that `Truth periodic` has spent in each phase so far, by its own clock.
fn elapsed_in_phases(jvm: &Jvm) -> [f64; 2] {
    let stdout = jvm.stdout();
    let mut whole_lines = stdout.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let last = whole_lines.next_back().and_then(|line| line.strip_prefix("ELAPSED ")?.split_once(' '));
    last.map_or([0.0; 2], |(short, long)| [short, long].map(|nanos| nanos.parse().unwrap()))
}

fn work_in_step_with_the_interval_gets_its_share_of_cpu_and_wall_time(jdk: &Jdk) {
    let mut jvm = jdk.java("Truth periodic 900").flag("-Dtruth.elapsed=true").start();
    let recording = Recording::start(&jvm, &format!("-e {} --wall 10ms", engine_for(jdk)));
    let before = elapsed_in_phases(&jvm);
    recording.wait_for_samples(&mut jvm, "Truth.spinUntil", 1600);
    let after = elapsed_in_phases(&jvm);
    let recorded = recording.stop();

    let [short, long] = [0, 1].map(|phase| after[phase] - before[phase]);
    for (event, percent) in [("-e cpu", 30.0), ("-e wall", 100.0 * short / (short + long))] {
        println!("{event}: the truth is {percent:.1}%");
        let shares = [("Truth.shortPhase", percent), ("Truth.longPhase", 100.0 - percent)];
        assert_shares(&recorded.collapsed(event), &shares, 5.0);
    }
}
on_jdks!(
    work_in_step_with_the_interval_gets_its_share_of_cpu_and_wall_time: jdk25;
    ignored jdk8, jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

fn existing_threads_that_run_for_less_than_an_interval_are_sampled(jdk: &Jdk) {
    const THREADS: u64 = 1000;
    const INTERVAL_MS: f64 = 10.0;
    let mut jvm = jdk.java("RarelyRun").start();
    let recording = Recording::start(&jvm, &format!("-e {}", engine_for(jdk)));
    jvm.send_line("go");
    let used_ms: f64 = jvm.wait_for_line("DONE").parse().unwrap();
    let profile = recording.stop().collapsed("");

    // Each thread is one trial, which is sampled with the chance of its time over the interval.
    let of_threads = |samples: f64| 100.0 * samples / THREADS as f64;
    let (expected, sampled) =
        (of_threads(used_ms / INTERVAL_MS), of_threads(profile.count("inPooledThread") as f64));
    println!("{sampled:.1}% of the threads were sampled, of {expected:.1}%");
    assert!((sampled - expected).abs() <= sampling_error(50.0, THREADS), "{profile}");
}
on_jdks!(
    existing_threads_that_run_for_less_than_an_interval_are_sampled: jdk25;
    ignored jdk8, jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

fn compiled_inlined(jdk: &Jdk) -> Jvm {
    let mut jvm = truth(jdk, "inlined");
    jvm.wait_for_cpu(Duration::from_secs(1));
    jvm
}

fn the_safepoint_sampler_blames_the_bystander(jdk: &Jdk) {
    let recorded = Recording::of_cpu_seconds(&mut compiled_inlined(jdk), "-e safepoint -i 5ms", 2.0);
    let driver = recorded.collapsed("").under("Truth.driver");
    // On JDK 27 the next safepoint is in the caller of both.
    let blamed = if jdk.version >= 27 { "Truth.driver" } else { "Truth.bystander" };
    println!("{blamed}: {:.1}%", driver.self_share(blamed));
    assert!(driver.self_share(blamed) > 50.0 && driver.share("Truth.culprit") < 10.0, "{driver}");
}
on_two_jdks!(the_safepoint_sampler_blames_the_bystander);
