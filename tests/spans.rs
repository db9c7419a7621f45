//! Spans' counts and times, and the samples in them, on programs that know their own.

use serde_json::Value;

use crate::harness::{Collapsed, Java, Jdk, Jvm, Recorded, Recording};

#[track_caller]
fn span<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report["spans"].as_array().unwrap().iter().find(|span| span["name"] == name);
    found.unwrap_or_else(|| panic!("no span {name} in {}", report["spans"]))
}

fn play(jvm: &mut Jvm, scenario: &str) {
    jvm.send_line(scenario);
    jvm.wait_for_line("DONE");
}

/// They mostly sleep, so all run at once.
#[test]
fn the_tail_is_timed_as_the_program_times_it_and_is_traced_to_its_rare_path() {
    let platform = [8, 11, 17, 21, 25].map(|version| (version, ""));
    let start = |(version, threads)| {
        let recorded = Recorded::empty();
        let options = format!("start,trace=Incidents.handle,file={}", recorded.path().display());
        let jvm = Jdk::find(version)?.java(&format!("Incidents tail 12 {threads}")).agent(&options).start();
        Some((format!("JDK {version} {threads}"), jvm, recorded))
    };
    let runs: Vec<_> =
        platform.into_iter().chain([(21, "virtual"), (25, "virtual")]).filter_map(start).collect();
    for (name, mut jvm, recorded) in runs {
        let own = jvm.wait_for_line("LATENCY");
        let own: Vec<f64> = own.split(' ').filter_map(|word| word.parse().ok()).collect();
        jvm.finish().success();
        let report = recorded.report("--slow");
        let handle = span(&report, "Incidents.handle");
        let [count, p50, p99] = ["count", "p50_ns", "p99_ns"].map(|field| handle[field].as_f64().unwrap());
        println!("{name}: {count} calls; p50 {:.4} and p99 {:.4} of its own", p50 / own[1], p99 / own[2]);
        assert_eq!(count, own[0], "{name}");
        assert!(
            (p50 / own[1] - 1.0).abs() < 0.05 && (p99 / own[2] - 1.0).abs() < 0.05,
            "{name}: {handle} {own:?}"
        );
        assert_eq!(report["slow"][0]["method"], "Incidents.reloadCatalogue", "{name}: {}", report["slow"]);
    }
}

/// A sample at a method's very edge can have its frame and not yet its span.
#[track_caller]
fn assert_is_all_of(selected: &Collapsed, all: &Collapsed, method: &str, event: &str) {
    let (inside, missed) = (selected.count(method), all.count(method).abs_diff(selected.count(method)));
    let others = selected.total() - inside;
    assert!(inside >= 10 && (missed + others) * 10 <= inside, "{event}: {missed} missed\n{selected}");
}

fn assert_samples_are_in_their_spans(java: Java, events: &str) {
    let mut jvm = java.checking_jni().start();
    let recording = Recording::start(&jvm, &format!("-e {events} -i 2ms --trace Spans.traced*"));
    play(&mut jvm, "mixed");
    let recorded = recording.stop();
    for event in events.split(',') {
        let all = recorded.collapsed(&format!("-e {event}"));
        for method in ["Spans.tracedFirst", "Spans.tracedSecond"] {
            assert_is_all_of(
                &recorded.collapsed(&format!("-e {event} --span {method}")),
                &all,
                method,
                event,
            );
        }
    }
    assert!(!jvm.stdout().contains("WARNING in native method"), "{}", jvm.stdout());
}

fn samples_of_every_event_are_in_their_spans(jdk: &Jdk) {
    assert_samples_are_in_their_spans(jdk.java("Spans"), "cpu,wall,lock,alloc");
}
on_jdks!(samples_of_every_event_are_in_their_spans: jdk8, jdk25; others);

/// On JDK 21 the mounted thread is found through its object, which ZGC has in another form.
fn a_virtual_thread_keeps_its_span_across_mounts(jdk: &Jdk) {
    let java = jdk.java("Spans virtual").collector("-XX:+UseZGC");
    assert_samples_are_in_their_spans(java, "cpu,wall,lock,alloc");
}
on_jdks!(a_virtual_thread_keeps_its_span_across_mounts: jdk21, jdk25; others);

#[test]
fn a_hot_method_is_counted_exactly_while_its_caller_is_timed_and_a_hung_call_is_shown() {
    let mut jvm = Jdk::any().java("Spans").start();
    let recording = Recording::start(&jvm, "--trace Spans.traced*");
    play(&mut jvm, "hang");
    play(&mut jvm, "hot");
    // A dump in between must count nothing twice.
    recording.dump();
    let report = recording.stop().report("");
    let [tiny, batch, hang] =
        ["Tiny", "Batch", "Hang"].map(|name| span(&report, &format!("Spans.traced{name}")));
    assert_eq!(
        [&tiny["count"], &batch["count"], &hang["count"]],
        [20_000_000, 200, 1],
        "{}",
        report["spans"]
    );
    assert!(tiny["p50_ns"].is_null() && batch["p50_ns"].as_u64() > Some(100_000), "{}", report["spans"]);
    assert!(hang["max_ns"].as_u64() > batch["max_ns"].as_u64(), "{hang}");
    let notes = report["events"][0]["trust"].to_string();
    assert!(
        notes.contains("counted only while they were: Spans.tracedTiny") && notes.contains("Tracing cost"),
        "{notes}"
    );
}

#[test]
fn sampled_calls_and_slow_calls_keep_their_stacks_with_either_walker() {
    let mut jvm = Jdk::any().java("Spans").start();
    for walker in ["vm", "agct"] {
        let options = format!("-e Spans.sampled -i 2 --trace Spans.sampled:25ms --walker {walker}");
        let recording = Recording::start(&jvm, &options);
        play(&mut jvm, "callers");
        let recorded = recording.stop();
        let calls = recorded.collapsed("-e Spans.sampled");
        assert_eq!(
            calls.filter(|stack| stack.frames.last().unwrap() == "Spans.sampled").total(),
            2000,
            "{calls}"
        );
        // Four standard deviations of 2,000 fair draws.
        assert!(calls.count("Spans.even").abs_diff(1000) <= 90, "{calls}");
        // On a loaded machine, a quick call can be preempted for that long too.
        let slow = recorded.report("-e trace")["events"][0]["trust"]["samples"].as_u64().unwrap();
        let stacks = recorded.collapsed("-e trace");
        assert!((20..30).contains(&slow) && stacks.share("Spans.sampled") == 100.0, "{slow}: {stacks}");
        assert!(stacks.count("JprofProbes") == 0 && stacks.count("Spans.even") >= 10, "{stacks}");
    }
}
