//! `-e holder`, and the holders that `wall` and `lock` name, on programs that know who holds whom up.

use std::time::Duration;

use serde_json::Value;

use crate::harness::{Collapsed, Java, Jdk, Jvm, Recorded, Recording, Stack, record, wait_until};

const SCENARIOS: [&str; 11] = [
    "monitor", "lock", "busy", "writer", "reader", "stamped", "chain", "permit", "queue", "future", "promise",
];
/// So many that one is idle when a virtual thread is woken, though JDK 21 pins some.
const CARRIERS: &str = "-Djdk.virtualThreadScheduler.parallelism=16";

fn planted(scenario: &str) -> String {
    format!("Holders.hold{}{}", scenario[..1].to_uppercase(), &scenario[1..])
}

/// Each JDK meets one of G1, Parallel and ZGC, and with `JPROF_ALL_JDKS` every collector that it has.
fn collectors(jdk: &Jdk) -> Vec<&'static str> {
    match jdk.version {
        _ if std::env::var_os("JPROF_ALL_JDKS").is_some() => jdk.collectors(),
        8 | 21 => vec!["-XX:+UseParallelGC"],
        17 | 25 => vec!["-XX:+UseZGC"],
        _ => vec!["-XX:+UseG1GC"],
    }
}

/// A dump ends the waits in progress, so they are far apart.
fn record_samples(jvm: &Jvm, arguments: &str, samples: u64) -> Recorded {
    let recording = Recording::start(jvm, arguments);
    wait_until("there are enough samples", || {
        std::thread::sleep(Duration::from_secs(3));
        recording.dump().trust()[0]["samples"].as_u64() >= Some(samples)
    });
    recording.stop()
}

/// A waiter that has got its turn is a true holder too, and on a loaded machine it is one for long.
#[track_caller]
fn assert_charged(profile: &Collapsed, cause: &str, waiters: &[&str]) {
    let is_waiter = |stack: &Stack| waiters.iter().any(|waiter| stack.has(waiter));
    let rest = profile.filter(|stack| stack.has("[unknown holder]") || !is_waiter(stack));
    println!("{cause}: {:.1}% of {}", profile.share(cause), profile.total());
    assert!(rest.share(cause) >= 85.0 && profile.share(cause) > 50.0, "{cause}: {profile}");
}

fn assert_each_cause_is_charged(java: Java) {
    let mut jvm = java.checking_jni().start();
    let profile = record_samples(&jvm, "-e holder -i 5ms", 1500).collapsed("-t");
    for scenario in SCENARIOS {
        let own = profile.filter(|stack| stack.frames[0].starts_with(&format!("[{scenario}-")));
        assert_charged(&own, &planted(scenario), &["Holders.await", "Holders.passOn"]);
    }
    assert!(profile.share("shipMetrics") < 1.0 && profile.share("[deadlock]") == 0.0, "{profile}");
    assert!(
        jvm.is_alive() && !jvm.stdout().split("READY").last().unwrap().contains("WARNING in native method")
    );
}

fn waits_are_charged_to_their_cause(jdk: &Jdk) {
    for collector in collectors(jdk) {
        assert_each_cause_is_charged(
            jdk.java(&format!("Holders {} 900", SCENARIOS.join(","))).collector(collector),
        );
    }
}
on_jdks!(
    waits_are_charged_to_their_cause: jdk8, jdk25;
    ignored jdk11, jdk17, jdk21, jdk22, jdk23, jdk24, jdk26, jdk27
);

fn so_are_the_waits_of_virtual_threads(jdk: &Jdk) {
    for collector in collectors(jdk) {
        let java = jdk.java(&format!("Holders {} 900 virtual", SCENARIOS.join(",")));
        assert_each_cause_is_charged(java.collector(collector).flag(CARRIERS));
    }
}
on_jdks!(so_are_the_waits_of_virtual_threads: jdk21, jdk25; newest);

#[test]
fn holders_are_found_in_a_crowd_of_virtual_threads() {
    let jvm = Jdk::any().java("Holders lock,permit 900 virtual 1000").flag(CARRIERS).start();
    let recording = Recording::start(&jvm, "-e holder -i 5ms");
    wait_until("both waits have been drawn often", || {
        std::thread::sleep(Duration::from_secs(3));
        let profile = recording.dump().collapsed("");
        profile.count("holdLock").min(profile.count("holdPermit")) > 600
    });
    assert_charged(&recording.stop().collapsed(""), "Holders.hold", &["Holders.await"]);
}

#[test]
fn the_total_is_the_time_that_was_waited() {
    let agent = "start,event=holder,interval=2ms,total,file=h.folded";
    let mut jvm = Jdk::any().java("Holders lock 3").agent(agent).start();
    let (output, profile) = (jvm.finish().success(), Collapsed::read(jvm.path("h.folded")));
    // The program's clock also counts the waits for a processor after each wake-up.
    let ratio = profile.total() as f64 / output.figure("WAITED");
    assert!((0.75..1.15).contains(&ratio), "{ratio}: {profile}");
}

#[test]
fn a_brief_hold_is_charged_to_the_code_inside_it() {
    let mut jvm = Jdk::any().java("Holders brief 900").start();
    let profile = Recording::of_cpu_seconds(&mut jvm, "-e holder -i 1ms", 3.0).collapsed("");
    let profile = profile.among(&["holdBrief", "prepareBrief"]);
    assert!(profile.total() > 100 && profile.share("holdBrief") > 95.0, "{profile}");
}

#[test]
fn idle_workers_blame_no_one_and_a_wait_that_nobody_ends_says_so() {
    let jvm = Jdk::any().java("Holders lost 900").start();
    let profile = record(&jvm, "-e holder -i 5ms -d 2");
    assert!(
        profile.share_where(|it| it.frames[0] == "[unknown holder]" && it.has("awaitLost")) > 95.0,
        "{profile}"
    );
}

fn assert_deadlocks(java: Java, events: &[&str]) {
    let jvm = java.start();
    for event in events {
        let recording = Recording::start(&jvm, &format!("-e {event}"));
        let mut cycles = Vec::new();
        wait_until("both cycles are reported", || {
            std::thread::sleep(Duration::from_millis(500));
            cycles = recording.dump().report("")["deadlocks"].as_array().cloned().unwrap_or_default();
            cycles.len() >= 2
        });
        recording.stop();
        let text = Value::from(cycles.clone()).to_string();
        assert_eq!(cycles.len(), 2, "{text}");
        for expected in ["Holders.debit", "Holders.credit", "Holders.upgrade"] {
            assert!(text.contains(expected), "{event} lacks {expected}: {text}");
        }
        assert!(!text.contains("lock-holder") && !text.contains("lock-waiter"), "{text}");
    }
}

fn a_deadlock_older_than_the_recording_is_reported_with_its_stacks(jdk: &Jdk) {
    let events: &[&str] = if jdk.version == 25 { &["holder", "wall", "lock"] } else { &["holder"] };
    assert_deadlocks(jdk.java("Holders deadlock,upgrade,lock 900"), events);
    if jdk.version >= 21 {
        assert_deadlocks(jdk.java("Holders deadlock,upgrade,lock 900 virtual").flag(CARRIERS), &["holder"]);
    }
}
on_jdks!(a_deadlock_older_than_the_recording_is_reported_with_its_stacks: jdk8, jdk21, jdk25; newest);

#[test]
fn wall_and_lock_name_the_holder_beside_a_wait() {
    for (scenario, event, waiter, cause) in [
        ("lock", "lock", "readRate", "Incidents.refreshRates"),
        ("lock", "wall", "readRate", "Incidents.refreshRates"),
        ("pool", "wall", "withConnection", "Incidents.exportOrders"),
    ] {
        let jvm = Jdk::any().java(&format!("Incidents {scenario} 900")).start();
        let recording = Recording::start(&jvm, &format!("-e {event}"));
        wait_until(&format!("{event} names {cause}"), || {
            std::thread::sleep(Duration::from_secs(1));
            let document = recording.dump().report("--thread main");
            let sites = document["events"][0]["sites"].as_array().cloned().unwrap_or_default();
            assert_eq!(document["events"].as_array().unwrap().len(), 1);
            sites.iter().any(|site| site.to_string().contains(waiter) && site["holder"] == cause)
        });
    }
}

#[test]
fn an_owner_that_hangs_on_a_future_is_named_while_it_does() {
    let jvm = Jdk::any().java("Holders stuck 900").start();
    let recorded = record_samples(&jvm, "-e holder,wall", 20);
    let early = recorded.collapsed("-e wall --to 2s --where jprof.holder=Holders.holdStuck");
    assert!(early.count("awaitMonitor") > 0, "{}", recorded.collapsed("-e wall"));
    let of_monitor = recorded.collapsed("-e holder --where jprof.waiter=Holders.awaitMonitor");
    assert_eq!(of_monitor.share("holdStuck"), 100.0, "{of_monitor}");
}
