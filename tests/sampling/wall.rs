//! Wall-clock profiles: their shares, their first screen, and what their signals do to blocked calls.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{assert_shares, first_core, millis, order, start_tasks, system_calls, truth, without_layout};
use crate::harness::trial::{assert_verdict, stress};
use crate::harness::{
    Collapsed, CpuLimit, Jdk, Jvm, Recording, Run, gradle, jni_library, jprof, linux_is_at_least, record,
    wait_until,
};

const SCREEN_LINES: usize = 24;

fn waiting_and_computing_get_their_shares(jdk: &Jdk) {
    let mut jvm = jdk.java("Truth wall 18").start();
    let profile = record(&jvm, "-e wall -i 10ms -d 17");
    // A loaded machine stretches the two phases unequally, so the program measures its own truth.
    let output = jvm.finish().success();
    let shares = [("Truth.waiting", "TRUTH waiting"), ("Truth.computing", "TRUTH computing")];
    assert_shares(&profile, &shares.map(|(method, line)| (method, output.figure(line))), 5.0);
}
on_jdks!(
    waiting_and_computing_get_their_shares: jdk25;
    ignored jdk8, jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

#[test]
fn a_slow_read_of_libjvm_s_symbols_takes_nothing_from_the_first_recording() {
    let jvm = Jdk::any().java("Truth wall 900").env("LD_PRELOAD", jni_library("slow_disk", &[])).start();
    let profile = record(&jvm, "-e wall -i 10ms -d 2");
    assert!(jvm.stdout().contains("SLOW READ"));
    assert!(profile.count("Truth.main") > 100, "{profile}");
}

/// Checks the states of `Woken`, unless the summary says that the sweep came late. Gives whether it does.
pub(super) fn woken_threads_are_runnable_or_the_sweep_is_late(jvm: &mut Jvm) -> bool {
    let recording = Recording::start(jvm, "-e wall -i 5ms");
    order(jvm, "");
    jvm.wait_for_cpu(Duration::from_secs(2));
    let (truth, recorded) = (order(jvm, "") as f64, recording.stop());
    if recorded.trust()[0]["notes"].to_string().contains("often waited for a processor") {
        return true;
    }
    let [runnable, running, all] = ["runnable", "running", "all"]
        .map(|state| recorded.collapsed(&format!("--state {state}")).count("Woken.awaitTurn") as f64);
    // The threads are woken together, so the 400 or more ticks are what is independent.
    for percent in [runnable, running].map(|count| 100.0 * count / all) {
        assert!((percent - truth).abs() < 12.0, "{percent:.1}% of {all} samples, and {truth}% of the time");
    }
    false
}

fn a_woken_thread_that_waits_for_a_processor_is_runnable(jdk: &Jdk) {
    let mut jvm = jdk.java("Woken").under(["taskset", "-c", &first_core()]).start();
    let is_late = woken_threads_are_runnable_or_the_sweep_is_late(&mut jvm);
    assert!(!is_late || !linux_is_at_least([6, 12]), "the sweep came late on a kernel with short slices");
}
on_jdks!(a_woken_thread_that_waits_for_a_processor_is_runnable: jdk8, jdk25; others);

/// Checks that the threads `compute` are `running` for their CPU time, and `runnable` for the rest.
fn assert_running_is_cpu_time(jvm: &mut Jvm, cpu_time: Duration) {
    let recording = Recording::start(jvm, "-e wall -i 10ms");
    start_tasks(jvm, "compute compute compute");
    jvm.wait_for_cpu(cpu_time);
    let (before, recorded, after) =
        (order(jvm, "cpu -") as f64, recording.dump(), order(jvm, "cpu -") as f64);
    let [awake, runnable] =
        ["running", "runnable"].map(|state| millis(&recorded, &format!("--thread compute --state {state}")));
    let (running, slack) = (awake - runnable, 0.05 * awake);
    println!("running {running:.0} ms and runnable {runnable:.0} ms, for {before} to {after} ms of CPU time");
    assert!(before - slack < running && running < after + slack && runnable > 1.5 * running);
}

#[test]
fn threads_that_share_a_core_with_the_sweep_are_running_for_their_cpu_time() {
    let mut jvm = Jdk::any().java("Pauses").under(["taskset", "-c", &first_core()]).start();
    assert_running_is_cpu_time(&mut jvm, Duration::from_secs(1));
}

#[test]
fn threads_that_are_throttled_with_the_sweep_are_running_for_their_cpu_time() {
    let Some(limit) = CpuLimit::of_percent(30) else { return };
    let mut jvm = Jdk::any().java("Pauses").start();
    limit.apply_to(&jvm);
    assert_running_is_cpu_time(&mut jvm, Duration::from_secs(1));
}

fn a_pause_stops_those_that_would_run_and_leaves_the_parked_their_state(jdk: &Jdk) {
    let collector = if jdk.version == 8 { "-XX:+UseParallelGC" } else { "-XX:+UseG1GC" };
    let mut jvm = jdk.java("Pauses").collector(collector).start();
    start_tasks(&mut jvm, "compute nap park");
    order(&mut jvm, "collect 1");
    let recording = Recording::start(&jvm, "-e wall -i 2ms");
    let (truth, recorded) = (order(&mut jvm, "collect 1000") as f64, recording.stop());
    for thread in ["main", "compute", "nap"] {
        let stopped = millis(&recorded, &format!("--thread {thread} --state gc"));
        // The truth includes the wait for a processor on either side of each pause.
        assert!((0.7..1.3).contains(&(stopped / truth)), "{thread} was stopped for {stopped} of {truth} ms");
        assert!(millis(&recorded, &format!("--thread {thread} --state wait")) >= stopped);
    }
    assert_eq!(millis(&recorded, "--thread park --state gc,safepoint"), 0.0);
}
on_jdks!(a_pause_stops_those_that_would_run_and_leaves_the_parked_their_state: jdk8, jdk25; others);

fn unmounted_virtual_threads_get_their_shares(jdk: &Jdk) {
    let profile = record(&truth(jdk, "virtual"), "-e wall -i 10ms -d 5");
    assert_shares(&profile, &[("Truth.awaitDatabase", 75.0), ("Truth.awaitCache", 25.0)], 5.0);
}
on_jdks!(unmounted_virtual_threads_get_their_shares: jdk21, jdk25; newest);

fn the_first_virtual_threads_are_found_when_they_begin_after_the_recording(jdk: &Jdk) {
    let mut jvm =
        jdk.java("Truth virtual 5").agent("start,event=wall,interval=10ms,file=out.collapsed").spawn();
    jvm.finish().success();
    let profile = Collapsed::read(jvm.path("out.collapsed"));
    assert_shares(&profile, &[("Truth.awaitDatabase", 75.0), ("Truth.awaitCache", 25.0)], 5.0);
}
on_jdks!(the_first_virtual_threads_are_found_when_they_begin_after_the_recording: jdk21, jdk25; others);

fn assert_first_screen_names_the_lock_and_the_call(jdk: &Jdk, endpoint: &str) {
    let Some(service) = gradle::service(jdk, &format!("{endpoint} 900")) else { return };
    let jvm = service.start();
    let output = jprof("-e wall -d 3").arg(jvm.pid()).run().success();
    println!("{}", output.stdout);
    let names = |words: [&str; 2]| {
        output.stdout.lines().take(SCREEN_LINES).any(|line| words.iter().all(|word| line.contains(word)))
    };
    assert!(names(["PriceClient.currentPrice", " lock "]) && names(["PriceClient.callBackend", " io "]));
}

fn the_first_screen_explains_a_slow_endpoint_on_a_pool(jdk: &Jdk) {
    assert_first_screen_names_the_lock_and_the_call(jdk, "slow");
}
on_jdks!(the_first_screen_explains_a_slow_endpoint_on_a_pool: jdk8, jdk17, jdk25; others);

fn the_first_screen_explains_a_slow_endpoint_on_virtual_threads(jdk: &Jdk) {
    assert_first_screen_names_the_lock_and_the_call(jdk, "slow-virtual");
}
on_jdks!(the_first_screen_explains_a_slow_endpoint_on_virtual_threads: jdk21, jdk25; others);

fn blocking_calls_stay_right_at_a_thousand_samples_a_second(jdk: &Jdk) {
    let mut jvm = stress(jdk, "io").start();
    assert!(record(&jvm, "-e wall -i 1ms -d 3").count("Stress$Io") > 0);
    assert_verdict(&mut jvm);
}
on_two_jdks!(blocking_calls_stay_right_at_a_thousand_samples_a_second);

/// The newest JDK brings the newest glibc with it.
fn a_native_wait_has_the_state_of_its_call(jdk: &Jdk) {
    let expected = [
        (
            "sleep",
            "nanosleep sleep clock_nanosleep empty-poll empty-select raw-nanosleep raw-clock_nanosleep",
        ),
        ("wait", "sem_wait sem_timedwait raw-futex"),
        ("io", "poll ppoll epoll_wait recv raw-ppoll"),
    ];
    let calls = expected.iter().flat_map(|(_, calls)| calls.split(' '));
    let jvm = jdk.java("NativeWaits").args(calls).native("native_waits").start();
    let recording = Recording::start(&jvm, "-e wall -i 10ms");
    wait_until("every thread has waited for a while", || {
        let dump = jprof("dump -o collapsed -t --state sleep,wait,io").arg(jvm.pid()).run().success();
        let waiting = Collapsed::parse(&dump.stdout).under("NativeWaits.waitIn");
        let mut calls = expected.iter().flat_map(|(_, calls)| calls.split(' '));
        calls.all(|call| waiting.count(&format!("[{call} ")) >= 10)
    });
    let recorded = recording.stop();
    for (state, calls) in expected {
        let profile = recorded.collapsed(&format!("-t --state {state}")).under("NativeWaits.waitIn");
        let waiting = profile.stacks.iter().filter(|stack| stack.count >= 10);
        let threads: BTreeSet<&str> =
            waiting.filter_map(|stack| stack.frames[0].strip_prefix('[')?.split(' ').next()).collect();
        assert_eq!(threads, calls.split(' ').collect(), "in state {state}");
    }
}
on_jdks!(a_native_wait_has_the_state_of_its_call: jdk8, jdk25; newest);

fn no_call_is_interrupted_whether_it_blocks_for_good_or_between_bursts_of_work(jdk: &Jdk) {
    let mut jvm = system_calls(jdk);
    order(&mut jvm, "block 7");
    order(&mut jvm, "alternate 7");
    let recording = Recording::start(&jvm, "-e wall -i 1ms");
    wait_until("the threads have been sampled at work", || {
        jvm.wait_for_cpu(Duration::from_millis(250));
        recording.dump().collapsed("--state running").count("SystemCalls.work") >= 50
    });
    let profile = recording.stop().collapsed("--state all");
    assert_eq!(order(&mut jvm, "interruptions 0"), 0);
    let blocked = profile.under("SystemCalls.blockForGood");
    assert!(blocked.total() > 700 && blocked.count("[unknown native") == 0, "{blocked}");
}
on_jdks!(no_call_is_interrupted_whether_it_blocks_for_good_or_between_bursts_of_work: jdk8, jdk25; newest);

#[test]
fn without_the_own_walker_a_blocked_call_is_interrupted_at_most_once() {
    let mut jvm = without_layout(Jdk::any().java("SystemCalls").native("system_calls")).start();
    order(&mut jvm, "block 1");
    let profile = record(&jvm, "-e wall -i 1ms -d 1");
    assert!(profile.count("SystemCalls.blockForGood") > 300, "{profile}");
    let interruptions = order(&mut jvm, "interruptions 0");
    assert!(interruptions <= 1, "{interruptions} times EINTR");
}
