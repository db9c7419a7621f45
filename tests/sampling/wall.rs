//! Wall-clock profiles: their shares, their first screen, and what their signals do to blocked calls.

use std::collections::BTreeSet;

use super::{assert_shares, order, system_calls, truth};
use crate::harness::trial::{assert_verdict, stress};
use crate::harness::{Collapsed, Jdk, Recording, Run, gradle, jprof, record, wait_until};

const SCREEN_LINES: usize = 24;

fn waiting_and_computing_get_their_shares(jdk: &Jdk) {
    let mut jvm = jdk.java("Truth wall 18").start();
    let profile = record(&jvm, "-e wall -i 10ms -d 17");
    // A loaded machine stretches the two phases unequally, so the program measures its own truth.
    let output = jvm.finish().success();
    let shares = [("Truth.waiting", "TRUTH waiting"), ("Truth.computing", "TRUTH computing")];
    assert_shares(&profile, &shares.map(|(method, line)| (method, output.figure(line))), 5.0);
}
on_every_jdk!(waiting_and_computing_get_their_shares);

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
on_every_jdk!(blocking_calls_stay_right_at_a_thousand_samples_a_second);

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

fn a_blocked_poll_is_interrupted_at_most_once(jdk: &Jdk) {
    let mut jvm = system_calls(jdk);
    order(&mut jvm, "poll 0");
    let profile = record(&jvm, "-e wall -i 1ms -d 2");
    assert!(profile.count("SystemCalls.pollForGood") > 1000, "{profile}");
    let interruptions = order(&mut jvm, "interruptions 0");
    assert!(interruptions <= 1, "{interruptions} times EINTR");
}
on_jdks!(a_blocked_poll_is_interrupted_at_most_once: jdk8, jdk25; others);
