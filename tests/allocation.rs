//! `-e alloc` and `--live`, against the JVM's own count of bytes.

use std::collections::BTreeSet;

use crate::harness::{Collapsed, Jdk, Jvm, Run, assert_share, jprof};

const MB: f64 = 1e6;

/// Has the program do its next step, and waits for the line that ends it.
pub fn step(jvm: &mut Jvm, until: &str) {
    jvm.send_line("");
    jvm.wait_for_line(until);
}

/// Records exactly the one step of a scenario, in bytes.
fn record_scenario(jdk: &Jdk, scenario: &str, options: &str) -> (Collapsed, impl Fn(&str) -> f64 + use<>) {
    let mut jvm = jdk.java(&format!("Allocations {scenario}")).flag("-Xmx256m").start();
    jprof(&format!("start -e alloc {options}")).arg(jvm.pid()).run().success();
    step(&mut jvm, "DONE");
    let profile = Collapsed::parse(&jprof("stop --total -o collapsed").arg(jvm.pid()).run().success().stdout);
    jvm.send_line("");
    let output = jvm.finish().success();
    (profile, move |method: &str| output.figure(&format!("BYTES {method}")))
}

#[track_caller]
pub fn assert_bytes(what: &str, found: u64, counted: f64, percent: f64) {
    let error = 100.0 * (found as f64 / counted - 1.0);
    println!("{what}: {error:+.1}% of {:.0} MB", counted / MB);
    assert!(error.abs() <= percent, "{what}: {found} bytes, where the JVM counted {counted}");
}

fn bytes_are_unbiased_by_the_size_of_objects(jdk: &Jdk) {
    let (profile, counted) = record_scenario(jdk, "sizes", "-i 256k");
    let methods = [("tiny", "byte[]"), ("medium", "int[]"), ("huge", "java/lang/Object[]")];
    let total: f64 = methods.iter().map(|(method, _)| counted(method)).sum();
    // With 5,000 samples, a standard deviation is under 1% of the total and 0.7 points of a share.
    assert_bytes("all sizes", profile.total(), total, 5.0);
    for (method, class) in methods {
        let frame = format!("Allocations.{method}");
        println!("{method}: {:+.1} points", profile.share(&frame) - 100.0 * counted(method) / total);
        assert_share(&profile, &frame, 100.0 * counted(method) / total, 3.0);
        assert!(profile.under(&frame).self_share(class) > 99.0);
    }
}
on_jdks!(bytes_are_unbiased_by_the_size_of_objects: jdk8, jdk11, jdk17, jdk21, jdk25; newest);

fn what_follows_a_large_object_is_sampled_no_more_often(jdk: &Jdk) {
    let (profile, counted) = record_scenario(jdk, "alternating", "-i 32k");
    // The standard deviation is 1.5%. Uncorrected, JDK 11 gives 23% too much.
    assert_bytes("small objects", profile.count("Allocations.tiny"), counted("tiny"), 7.0);
}
on_jdks!(what_follows_a_large_object_is_sampled_no_more_often: jdk11; ignored jdk8, jdk17, jdk21, jdk25);

fn only_the_default_interval_is_raised_under_load_and_the_total_stays_right(jdk: &Jdk) {
    for (option, is_raised) in [("", true), ("-i 512k", false)] {
        let mut jvm = jdk.java("Allocations fast").flag("-Xmx256m").start();
        jprof(&format!("start -e alloc {option}")).arg(jvm.pid()).run().success();
        step(&mut jvm, "DONE");
        let stopped = jprof("stop --total -o collapsed").arg(jvm.pid()).run().success();
        assert_eq!(stopped.stderr.contains("the interval was raised"), is_raised, "{}", stopped.stderr);
        jvm.send_line("");
        let counted = jvm.finish().success().figure("BYTES deep");
        // The JVM takes at least 2,000 samples, whose number has a standard deviation of 2.2%.
        assert_bytes("fast", Collapsed::parse(&stopped.stdout).count("Allocations.deep"), counted, 9.0);
    }
}
on_jdks!(only_the_default_interval_is_raised_under_load_and_the_total_stays_right: jdk8, jdk11, jdk25; others);

#[test]
fn a_sample_has_the_name_that_its_thread_had_at_that_moment() {
    let mut jvm = Jdk::any().java("Allocations renamed").start();
    jprof("start -e alloc -i 256k").arg(jvm.pid()).run().success();
    step(&mut jvm, "DONE");
    let profile = Collapsed::parse(&jprof("stop -t -o collapsed").arg(jvm.pid()).run().success().stdout);
    for (method, name) in [("Allocations.tiny", "[tâche-0 tid="), ("Allocations.medium", "[tâche-1 tid=")] {
        let named = profile.filter(|stack| stack.has(method) && stack.frames[0].starts_with(name));
        assert!(named.total() > 0 && named.total() == profile.count(method), "{profile:?}");
    }
}

fn the_own_walker_gives_the_stacks_and_lines_that_jvmti_does(jdk: &Jdk) {
    let [own, by_jvmti] = ["vm", "agct"].map(|walker| {
        let (profile, _) = record_scenario(jdk, "sizes", &format!("-i 256k --lines -n --walker {walker}"));
        let common = profile.stacks.iter().filter(|stack| stack.count > profile.total() / 20);
        common.map(|stack| stack.frames.join(";")).collect::<BTreeSet<_>>()
    });
    assert!(own.len() == 3 && own == by_jvmti, "{own:#?} {by_jvmti:#?}");
}
on_jdks!(the_own_walker_gives_the_stacks_and_lines_that_jvmti_does: jdk11, jdk25; others);

#[test]
fn a_thread_for_each_task_is_counted() {
    // A later JVM seeds each thread's countdown from its address, so these samples are not independent.
    for jdk in [Some(Jdk::any()), Jdk::find(8)].into_iter().flatten() {
        let (profile, counted) = record_scenario(jdk, "brief", "-i 64k");
        assert_bytes("brief", profile.count("Allocations.tiny"), counted("tiny"), 15.0);
    }
}

fn a_leak_is_told_from_garbage(jdk: &Jdk) {
    let mut jvm = jdk.java("Truth leak 600").flags(["-Xmx512m", "-Xmn32m"]).start();
    let started = jprof("start --live -i 64k").arg(jvm.pid()).run().success();
    assert!(!started.stderr.contains("Reachability"), "{started}");
    let mut profile = Collapsed::default();
    // One object of `garbage` is reachable at any time, and is 1 sample of these 40 at most.
    while profile.total() < 40 {
        jvm.wait_for_cpu(std::time::Duration::from_millis(200));
        profile = Collapsed::parse(&jprof("dump -o collapsed").arg(jvm.pid()).run().success().stdout);
    }
    println!("retained: {:.1}%", profile.share("Truth.retained"));
    assert!(profile.share("Truth.retained") >= 95.0, "{profile:?}");
}
on_jdks!(a_leak_is_told_from_garbage: jdk11, jdk17, jdk21, jdk25; others);

#[test]
fn only_reachable_objects_are_live_under_every_collector_before_and_after_a_collection() {
    let jdk = Jdk::any();
    for collector in jdk.collectors() {
        let java =
            jdk.java("Allocations live").collector(collector).flags(["-Xms1g", "-Xmn600m"]).checking_jni();
        let mut jvm = java.start();
        jprof("start --live -i 16k").arg(jvm.pid()).run().success();
        let dump = |jvm: &Jvm| jprof("dump --total -o collapsed").arg(jvm.pid()).run().success();
        step(&mut jvm, "ALLOCATED");
        let early = Collapsed::parse(&dump(&jvm).stdout);
        step(&mut jvm, "COLLECTED");
        let both = Collapsed::parse(&dump(&jvm).stdout);
        step(&mut jvm, "DONE");
        let last = Collapsed::parse(&dump(&jvm).stdout);
        // Each 16 MB is 630 samples with a standard deviation of 2.4%.
        assert_bytes(collector, early.count("Allocations.dropped"), 16.0 * MB, 15.0);
        assert_bytes(collector, both.count("Allocations.dropped"), 16.0 * MB, 15.0);
        assert_bytes(collector, last.count("Allocations.kept"), 16.0 * MB, 15.0);
        assert_eq!(last.count("Allocations.uncollected"), 0, "{collector}");
        assert_eq!(last.under("Allocations.dropped").count("long[]"), 0, "{collector}");
        assert!(!jvm.stdout().contains("WARNING"), "{}", jvm.stdout());
    }
}

#[test]
fn a_subset_stands_for_more_live_objects_than_are_followed() {
    let (profile, counted) = record_scenario(Jdk::any(), "many", "--live -i 1k");
    assert_bytes("many", profile.count("Allocations.many"), counted("kept"), 5.0);
}

#[test]
fn a_leak_is_written_when_it_kills_the_jvm() {
    let mut jvm = Jdk::any().java("Allocations live").flag("-Xmx256m").start();
    let mut recording = jprof("-d 600 --live -i 16k -f").arg(jvm.path("leak.folded")).arg(jvm.pid()).start();
    crate::harness::wait_until("the recording", || {
        jprof("status").arg(jvm.pid()).run().stdout.contains("alloc")
    });
    step(&mut jvm, "ALLOCATED");
    step(&mut jvm, "COLLECTED");
    // Survivors are sent within a second of a collection.
    std::thread::sleep(std::time::Duration::from_secs(3));
    jvm.kill();
    recording.finish().exits_with(4);
    assert!(Collapsed::read(jvm.path("leak.folded")).count("Allocations.kept") > 0);
}
