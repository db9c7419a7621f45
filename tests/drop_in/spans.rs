//! The spans of async-profiler's Java API. `jvm-tests/outputs/Tagged.java` makes each around a method of its own.

use std::path::Path;

use serde_json::Value;

use crate::formats::{collapse, collapse_with_converter};
use crate::harness::{Collapsed, Java, Jdk, Jvm, Run, Signal, agent_library, jprof, maven};

fn program(jdk: &Jdk, name: &str) -> Option<Java> {
    let java = jdk.java(&format!("outputs/{name}")).jars(maven::jars(maven::ASYNC_PROFILER)?).portable();
    Some(java.checking_jni().flags((jdk.version >= 24).then_some("--enable-native-access=ALL-UNNAMED")))
}

/// What it prints until it exits, but for the complaints of JDK 8 about its own launcher.
fn printed(jvm: &mut Jvm) -> String {
    let stdout = jvm.finish().success().stdout;
    stdout.split_inclusive('\n').filter(|line| !line.ends_with("from CallStaticObjectMethod\n")).collect()
}

/// The numbers of CPU samples, which add up exactly.
fn samples(file: &Path, selection: &str) -> Collapsed {
    collapse(file, &format!("-e cpu --classic {selection}"))
}

fn report(file: &Path) -> Value {
    serde_json::from_str(&jprof("report --json").arg(file).run().success().stdout).unwrap()
}

fn count_of(report: &Value, name: &str) -> u64 {
    let rows = report["spans"].as_array().unwrap().iter();
    rows.filter(|row| row["name"] == name).map(|row| row["count"].as_u64().unwrap()).sum()
}

/// Asserts that a selection has every sample of some methods, and none of the others.
#[track_caller]
fn assert_holds(all: &Collapsed, selected: &Collapsed, inside: &[&str], outside: &[&str]) {
    let in_full = |method| format!("Tagged.{method}");
    for method in inside.iter().map(in_full) {
        let method = method.as_str();
        assert!(all.count(method) > 0, "{method} has no samples");
        assert_eq!(selected.count(method), all.count(method), "{method}");
    }
    for method in outside.iter().map(in_full) {
        let method = method.as_str();
        assert!(all.count(method) > 0, "{method} has no samples");
        assert_eq!(selected.count(method), 0, "{method}");
    }
}

#[track_caller]
fn assert_nested(file: &Path) {
    let (all, report) = (samples(file, ""), report(file));
    assert_holds(&all, &samples(file, "--span outer"), &["inOuter", "inInner"], &["inNone"]);
    assert_holds(&all, &samples(file, "--span inner"), &["inInner"], &["inOuter", "inNone"]);
    let counts = ["outer", "inner", "[no tag]", "before", "after"].map(|name| count_of(&report, name));
    assert_eq!(counts, [10, 10, 10, 0, 0]);
}

fn spans_have_their_thread_s_samples_for_every_reader(jdk: &Jdk) {
    let Some(java) = program(jdk, "Tagged") else { return };
    let mut jvm = java.arg("all").arg(agent_library()).spawn();
    assert_eq!(printed(&mut jvm), "STATE 1\nSTATE 2\nSTATE 1\n");
    let file = jvm.path("spans.jfr");
    assert_nested(&file);
    let (all, report) = (samples(&file, ""), report(&file));
    assert_holds(&all, &samples(&file, "--latency 15ms"), &["inOuter", "inInner"], &[]);
    assert_eq!(["flood", "backwards", "mistimed"].map(|name| count_of(&report, name)), [1_000_000, 0, 0]);
    assert!(report.to_string().contains("2 tagged spans are missing"), "{report}");

    // Each sample's span was kept, and each span that was kept has a sample.
    let profiled = samples(&file, "--span maybe");
    assert_holds(&all, &profiled, &["inMaybe"], &["inOuter"]);
    assert!(count_of(&report, "maybe") <= profiled.total(), "{report}");

    if jdk.version >= 21 {
        assert_holds(&all, &samples(&file, "--span virtual"), &["inVirtual"], &["inNoneVirtual", "inOuter"]);
        assert_eq!(count_of(&report, "virtual"), 40);
        assert!(!samples(&file, "--by span").stacks.iter().any(|stack| stack.has("span=unknown")));
    }

    // A page and a second JFR file have them as jprof's own.
    for name in ["again.html", "again.jfr"] {
        jprof("convert").arg(&file).arg("-f").arg(jvm.path(name)).run().success();
        assert_nested(&jvm.path(name));
    }
    let printed =
        Jdk::any().tool("jfr").args(["print", "--events", "profiler.Span"]).arg(&file).run().success();
    let tags = ["\"outer\"", "\"inner\"", "N/A"]
        .map(|tag| printed.stdout.matches(&format!("tag = {tag}\n")).count());
    assert_eq!(tags, [10; 3]);
    if let [Some(all), Some(inner)] = ["", "--tag inner"].map(|it| collapse_with_converter(&file, it)) {
        assert_holds(&all, &inner, &["inInner"], &["inOuter"]);
    }
}
on_jdks!(spans_have_their_thread_s_samples_for_every_reader: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

fn the_class_is_bound_whenever_it_is_initialised_and_wherever_it_is(jdk: &Jdk) {
    let cases =
        [("Tagged", "early", "STATE 0\n"), ("Shading", "early", "STATE 0\n"), ("Shading", "late", "")];
    for (name, mode, first) in cases {
        let Some(java) = program(jdk, name) else { return };
        let mut jvm = java.arg(mode).arg(agent_library()).spawn();
        assert_eq!(printed(&mut jvm), format!("{first}STATE 1\nSTATE 2\nSTATE 1\n"), "{name} {mode}");
        assert_eq!(count_of(&report(&jvm.path("spans.jfr")), "outer"), 10, "{name} {mode}");
    }
}
on_jdks!(the_class_is_bound_whenever_it_is_initialised_and_wherever_it_is: jdk8; ignored jdk11, jdk17, jdk21, jdk25);

#[test]
fn a_recording_that_attaches_gets_the_spans_and_selects_by_them() {
    let Some(java) = program(Jdk::any(), "Tagged") else { return };
    let mut jvm = java.arg("served").start();
    let mut recording =
        jprof("-d 600 -e cpu -i 1ms --wall 5ms -f").arg(jvm.path("all.jfr")).arg(jvm.pid()).start();
    jvm.wait_for_line("DONE");
    recording.signal(Signal::INT);
    recording.finish().success();
    jvm.close_stdin();
    assert_eq!(jvm.finish().success().stdout, "STATE 0\nREADY\nDONE\nSTATE 1\n");
    assert_nested(&jvm.path("all.jfr"));
    // A sleeping thread is sampled from outside, which can be a moment after the sample's time.
    let naps = collapse(&jvm.path("all.jfr"), "-e wall --span nap");
    assert!(naps.count("Tagged.inNap") > naps.count("Tagged.inNoNap"), "{naps}");

    let mut jvm = java_with_agent("start,event=cpu,interval=1ms,span=inner,file=inner.collapsed").start();
    jvm.wait_for_line("DONE");
    jvm.close_stdin();
    jvm.finish().success();
    let inner = Collapsed::read(jvm.path("inner.collapsed"));
    assert!(inner.count("Tagged.inInner") > 0 && inner.count("Tagged.inOuter") == 0);
}

fn java_with_agent(options: &str) -> Java {
    program(Jdk::any(), "Tagged").unwrap().agent(options).arg("served")
}

#[test]
fn a_program_under_run_has_its_spans_and_a_text_of_so_many_rows() {
    let Some(java) = program(Jdk::any(), "Tagged") else { return };
    let mut run = jprof("run -e cpu -i 1ms --span inner -o flat=20,traces=1 --")
        .args(java.arg("served").argv())
        .start();
    run.wait_for_line("DONE");
    run.close_stdin();
    let output = run.finish().success();
    let text = output.stdout + &output.stderr;
    assert!(text.contains("Tagged.inInner") && !text.contains("Tagged.inOuter"), "{text}");
    assert!(text.matches("\n--- ").count() == 1 && text.contains("METHOD\n"), "{text}");
}
