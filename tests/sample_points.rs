//! The sample points that the agent itself puts in TLABs: all of them on JDK 8, and the first of each thread later.

use crate::allocation::{assert_bytes, step};
use crate::harness::{Collapsed, Java, Jdk, Jvm, Output, Run, assert_share, jprof, record};

const VERIFY: [&str; 3] = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+VerifyBeforeGC", "-XX:+VerifyAfterGC"];
const JDK_8_COLLECTORS: [&str; 4] =
    ["-XX:+UseParallelGC", "-XX:+UseG1GC", "-XX:+UseConcMarkSweepGC", "-XX:+UseSerialGC"];
const KINDS: [(&str, &str); 4] = [
    ("instances", "Allocations$Pair"),
    ("references", "java/lang/String[]"),
    ("large", "short[]"),
    ("copies", "double[]"),
];

/// Has the program do its one step, and stops the recording. It gives the bytes, and what the program printed.
fn finish(mut jvm: Jvm) -> (Collapsed, Output) {
    step(&mut jvm, "DONE");
    let stopped = jprof("stop --total -o collapsed").arg(jvm.pid()).run().success();
    jvm.send_line("");
    (Collapsed::parse(&stopped.stdout), jvm.finish().success())
}

fn record_step(java: Java, options: &str) -> (Collapsed, Output) {
    let jvm = java.start();
    jprof(&format!("start -e alloc {options}")).arg(jvm.pid()).run().success();
    finish(jvm)
}

/// `percent` is for the total, and `points` for the share of what each thread allocates first.
fn assert_old_threads_are_sampled(java: Java, options: &str, percent: f64, points: f64) {
    let (profile, output) = record_step(java, options);
    let (first, tiny) = (output.figure("BYTES first"), output.figure("BYTES tiny"));
    let sampled = profile.among(&["Allocations.first", "Allocations.tiny"]);
    let share = 100.0 * sampled.count("Allocations.first") as f64 / sampled.total() as f64;
    println!("not sampled: {:.1}%; first: {share:.1}%", profile.share("[not sampled]"));
    println!("{} bytes have other stacks", profile.total() - sampled.total());
    assert_eq!(profile.count("[not sampled]"), 0);
    assert_bytes("old threads", sampled.total(), first + tiny, percent);
    assert!((share - 100.0 * first / (first + tiny)).abs() <= points, "{share}");
}

fn threads_older_than_the_recording_are_sampled_from_their_first_byte(jdk: &Jdk) {
    // 13,000 points vary by under 1%, and the share among 3,200 samples by 0.8 points.
    assert_old_threads_are_sampled(jdk.java("Allocations pool").flag("-Xmx256m"), "-i 64k", 5.0, 3.5);
}
on_every_jdk!(threads_older_than_the_recording_are_sampled_from_their_first_byte);

fn a_pool_with_large_tlabs_is_sampled_at_the_default_interval_across_collections(jdk: &Jdk) {
    let flags = ["-XX:+UseParallelGC", "-Xmx1g", "-Xmn800m", "-XX:TLABSize=2m", "-XX:-ResizeTLAB"];
    // At least 2,400 points vary by 2%. If the interval is raised, the share among 600 samples varies by 1.8 points.
    assert_old_threads_are_sampled(jdk.java("Allocations server").flags(flags), "", 9.0, 7.5);
}
on_jdks!(a_pool_with_large_tlabs_is_sampled_at_the_default_interval_across_collections: jdk21; ignored jdk8, jdk11,
    jdk17, jdk22, jdk23, jdk24, jdk25, jdk26, jdk27);

fn old_threads_are_sampled_under_every_collector(jdk: &Jdk) {
    for collector in jdk.collectors() {
        println!("{collector}");
        let java = jdk.java("Allocations pool").collector(collector).flag("-Xmx1g");
        assert_old_threads_are_sampled(java, "-i 64k", 5.0, 3.5);
    }
}
on_jdks!(old_threads_are_sampled_under_every_collector: ; ignored jdk8, jdk11, jdk17, jdk21, jdk25, jdk27);

/// With no TLAB, the agent cannot try the JVM's sampler on its own thread, so it changes no thread's.
fn where_points_cannot_be_placed_old_threads_are_still_counted_in_full(jdk: &Jdk) {
    let java = jdk.java("Allocations pool").flags(["-Xmx256m", "-XX:+UseG1GC", "-XX:-UseTLAB"]);
    let (profile, output) = record_step(java, "-i 64k");
    let found = profile.among(&["Allocations.first", "Allocations.tiny", "[not sampled]"]).total();
    assert_bytes("no TLABs", found, output.figure("BYTES first") + output.figure("BYTES tiny"), 5.0);
    assert!(profile.count("[not sampled]") > 0, "{profile:?}");
}
on_jdks!(where_points_cannot_be_placed_old_threads_are_still_counted_in_full: jdk21; ignored jdk11, jdk25);

/// A heap walk would, with biased locking, visit every frame of every thread.
fn a_recording_begins_with_one_safepoint_and_no_collection(jdk: &Jdk) {
    let mut jvm = jdk
        .java("Allocations pool")
        .flags(["-Xms1g", "-XX:+UseParallelGC", "-XX:TLABSize=64k"])
        .flag("-Xlog:safepoint:file=safepoints.log")
        .start();
    record(&jvm, "-d 0.1 -e alloc");
    let log = std::fs::read_to_string(jvm.path("safepoints.log")).unwrap();
    let counts = ["GetStackTrace", "HeapWalkOperation", "ParallelGC"].map(|name| log.matches(name).count());
    assert_eq!(counts, if jdk.version == 11 { [1, 0, 0] } else { [0, 1, 0] }, "{log}");
    jvm.kill();
}
on_jdks!(a_recording_begins_with_one_safepoint_and_no_collection: jdk11, jdk25; ignored jdk17, jdk21, jdk27);

fn assert_heap_stays_sound(jdk: &Jdk, collector: &str, recordings: usize) {
    let java = jdk.java("Allocations checked").collector(collector).flags(VERIFY);
    let mut jvm = java.flags(["-Xmx160m", "-Xmn24m"]).start();
    let mut samples = 0;
    for interval in ["1k", "16k", "256k"].into_iter().cycle().take(recordings) {
        let profile =
            record(&jvm, &format!("-d 0.2 -e alloc -i {interval}")).under("Allocations.fillAndCheck");
        assert_eq!(profile.count("[unknown class]"), 0, "{collector}");
        samples += profile.total();
    }
    step(&mut jvm, "DONE");
    jvm.send_line("");
    let checked = jvm.finish().success().figure("CHECKED");
    println!("{collector}: {checked} arrays, {samples} samples");
    assert!(checked > 0.0 && samples > 0, "{collector}");
}

fn the_heap_stays_sound_while_recordings_start_and_stop(jdk: &Jdk) {
    assert_heap_stays_sound(jdk, "-XX:+UseParallelGC", 6);
}
on_two_jdks!(the_heap_stays_sound_while_recordings_start_and_stop);

fn the_heap_stays_sound_under_every_collector(jdk: &Jdk) {
    let collectors = if jdk.version == 8 { JDK_8_COLLECTORS.to_vec() } else { jdk.collectors() };
    collectors.into_iter().for_each(|collector| assert_heap_stays_sound(jdk, collector, 15));
}
on_jdks!(the_heap_stays_sound_under_every_collector: ; ignored jdk8, jdk11, jdk17, jdk21, jdk25, jdk27);

fn assert_kinds_are_unbiased(jdk: &Jdk, flags: &[&str]) {
    let (profile, output) =
        record_step(jdk.java("Allocations kinds").flag("-Xmx256m").flags(flags), "-i 64k");
    let counted = |method: &str| output.figure(&format!("BYTES {method}"));
    let total: f64 = KINDS.iter().map(|(method, _)| counted(method)).sum();
    // 12,000 points vary by under 1%.
    assert_bytes(&flags.join(" "), profile.total(), total, 4.0);
    for (method, class) in KINDS {
        let frame = format!("Allocations.{method}");
        assert_share(&profile, &frame, 100.0 * counted(method) / total, 3.5);
        let own = profile.under(&frame);
        assert!(own.self_share(class) > 99.0 && own.count("Allocations.main") == own.total(), "{own:?}");
        // The application's own count is as it was without a recording. The JVM counts a TLAB twice where C1's stub finds
        // eden full, which it does only then.
        let change = counted(method) / output.figure(&format!("BEFORE {method}"));
        assert!((0.9..1.001).contains(&change), "{method}: {change}");
    }
}

fn jdk_8_samples_interpreted_and_compiled_code_alike(jdk: &Jdk) {
    for tier in ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"] {
        assert_kinds_are_unbiased(jdk, &["-XX:+UseParallelGC", tier]);
    }
}
on_jdks!(jdk_8_samples_interpreted_and_compiled_code_alike: jdk8);

fn jdk_8_samples_under_every_collector_and_layout(jdk: &Jdk) {
    for collector in &JDK_8_COLLECTORS[1..] {
        for tier in ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"] {
            assert_kinds_are_unbiased(jdk, &[collector, tier]);
        }
    }
    for flag in
        ["-XX:-UseCompressedOops", "-XX:ObjectAlignmentInBytes=32", "-XX:+UseNUMA", "-XX:-FastTLABRefill"]
    {
        assert_kinds_are_unbiased(jdk, &[&VERIFY[..], &["-XX:+UseParallelGC", flag]].concat());
    }
}
on_jdks!(jdk_8_samples_under_every_collector_and_layout: ; ignored jdk8);

fn jdk_8_samples_from_the_start_at_the_interval_that_is_named(jdk: &Jdk) {
    let mut jvm = jdk.java("Allocations kinds").agent("start,event=alloc,interval=128k").start();
    let samples = Collapsed::parse(&jprof("dump -o collapsed").arg(jvm.pid()).run().success().stdout);
    step(&mut jvm, "DONE");
    jvm.send_line("");
    let bytes = jvm.finish().success().figure("BEFORE instances");
    // 1,900 points, and their thinning among those of other methods, vary by 4.2%.
    assert_bytes("intervals", samples.count("Allocations.instances") * (128 << 10), bytes, 17.0);
}
on_jdks!(jdk_8_samples_from_the_start_at_the_interval_that_is_named: jdk8);

fn jdk_8_refuses_what_it_cannot_do_with_the_reason_and_goes_on(jdk: &Jdk) {
    for (flag, options, reason) in [
        ("-XX:+UseTLAB", "--live", "--live needs JDK 11"),
        ("-XX:-UseTLAB", "-e cpu,alloc", "it runs with -XX:-UseTLAB; remove that flag"),
    ] {
        let jvm = jdk.java("Truth alloc 600").flag(flag).start();
        let refusal = jprof(&format!("-d 1 {options}")).arg(jvm.pid()).run().exits_with(1).stderr;
        assert!(refusal.contains(reason) && refusal.lines().count() == 1, "{refusal}");
        assert!(record(&jvm, "-d 0.3 -e wall -i 10ms").count("Truth.alloc") > 0);
    }
}
on_jdks!(jdk_8_refuses_what_it_cannot_do_with_the_reason_and_goes_on: jdk8);
