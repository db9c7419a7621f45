//! The forms of `jprof diagnose`, what it records, and what it leaves alone.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Jdk, Jvm, Output, Process, Recorded, Run, Signal, jprof, scratch, wait_until};

/// The JVM's own word for each class that is retransformed.
const LOG_REWRITING: &str = "-Xlog:redefine+class+load=info";
const REWRITTEN: &str = "redefined name=";

fn json(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}: {}", output.stdout))
}

fn diagnose(jvm: &Jvm, arguments: &str) -> (Value, Recorded) {
    let kept = Recorded::empty();
    let output =
        jprof(&format!("diagnose --json {arguments} -f")).arg(kept.path()).arg(jvm.pid()).run().success();
    (json(&output), kept)
}

fn kinds(report: &Value) -> Vec<&str> {
    let mut kinds =
        Vec::from_iter(report["events"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()));
    // That one depends on the resident size.
    kinds.retain(|&kind| kind != "unfreed");
    kinds
}

/// All of a diagnosis's findings but their next steps, which name the JVM or the file.
fn findings(diagnosis: &Value) -> Vec<[&Value; 4]> {
    let all = diagnosis["findings"].as_array().unwrap().iter();
    all.map(|finding| ["cause", "method", "stack", "text"].map(|key| &finding[key])).collect()
}

/// Starts a long diagnosis, and returns once it records.
fn begin(jvm: &Jvm) -> Process {
    let launcher = jprof("diagnose --json -d 10m").arg(jvm.pid()).start();
    wait_until("the recording has begun", || {
        let status = jprof("status").arg(jvm.pid()).run();
        status.stdout.contains("holder")
    });
    launcher
}

#[test]
fn a_leaking_jvm_has_every_event_and_no_class_is_rewritten_and_the_file_says_the_same() {
    let jvm =
        Jdk::any().java("Incidents heap-leak 900").flags(["-Xmn16m", "-Xmx256m", LOG_REWRITING]).start();
    let (diagnosis, kept) = diagnose(&jvm, "-d 5");
    assert_eq!(diagnosis["origin"]["pid"], jvm.id());
    assert!(!jvm.stdout().contains(REWRITTEN), "{}", jvm.stdout());
    assert!(diagnosis["notes"].to_string().contains("no known framework is loaded"), "{diagnosis}");

    let report = kept.report("");
    assert_eq!(kinds(&report), ["cpu", "wall", "holder", "ttsp", "alloc", "live"]);
    assert_eq!(report["jvm"]["heap"]["max_bytes"], 256 << 20);
    assert!(report["memory"].is_array(), "it grows, so native memory is recorded");
    let bytes = |event: &str| kept.collapsed(&format!("-e {event} --total")).count("Incidents.openSession");
    let (allocated, survived) = (bytes("alloc"), bytes("live --where growth=*"));
    assert!(0 < survived && survived <= allocated, "{survived} of {allocated}");

    let page = jvm.path("again.html");
    let again = json(&jprof("diagnose --json -f").arg(&page).arg(kept.path()).run().success());
    assert_eq!(findings(&again), findings(&diagnosis));
    assert_eq!([&again["checked"], &again["notes"]], [&diagnosis["checked"], &diagnosis["notes"]]);
    assert!(page.exists());
}

fn an_event_that_the_jvm_lacks_is_left_out_with_its_reason(jdk: &Jdk) {
    let (diagnosis, kept) = diagnose(&jdk.java("Incidents healthy 900").start(), "-d 1");
    assert!(diagnosis["notes"].to_string().contains("Not recorded: live (it needs JDK 11"), "{diagnosis}");
    let report = kept.report("");
    assert!(kinds(&report).contains(&"alloc") && !kinds(&report).contains(&"live"), "{:?}", kinds(&report));
}
on_jdks!(an_event_that_the_jvm_lacks_is_left_out_with_its_reason: jdk8);

#[test]
fn a_known_server_has_request_spans_unless_they_are_refused() {
    let jvm = Jdk::any().java("Greeter 900").flags(["-Xint", LOG_REWRITING]).start();
    let (refused, _) = diagnose(&jvm, "-d 500ms --no-requests");
    assert!(refused["notes"].to_string().contains("--no-requests"), "{refused}");
    assert!(!jvm.stdout().contains(REWRITTEN), "{}", jvm.stdout());
    let (_, kept) = diagnose(&jvm, "-d 3");
    assert_eq!(kept.report("")["spans"][0]["name"], "GET /hello/*");
    assert!(jvm.stdout().contains(REWRITTEN));
}

#[test]
fn ctrl_c_and_the_death_of_the_jvm_both_end_in_a_diagnosis() {
    let mut jvm = Jdk::any().java("Incidents healthy 900").start();
    let mut launcher = begin(&jvm);
    launcher.signal(Signal::INT);
    assert!(json(&launcher.finish().success())["origin"]["command"] == "Incidents");
    let mut launcher = begin(&jvm);
    jvm.signal(Signal::KILL);
    assert!(json(&launcher.finish().exits_with(4))["origin"]["command"] == "Incidents");
    jvm.kill();
}

#[test]
fn a_commands_jvms_are_diagnosed_apart_and_its_status_and_output_are_kept() {
    let (directory, jdk) = (scratch(), Jdk::any());
    let line = |program: &str| {
        jdk.java(program).flag(LOG_REWRITING).argv().join(" ".as_ref()).into_string().unwrap()
    };
    let script = format!("{} >plain.txt; {}; exit 7", line("Incidents healthy 1"), line("Greeter 3"));
    let mut command = jprof("diagnose --json -f %p.jfr -f lead.jfr -- sh -c");
    let output = command.arg(script).current_dir(&directory).run().exits_with(7);
    let diagnosis = json(&output);
    assert!(diagnosis["notes"].to_string().contains("The command ran 2 JVMs"), "{diagnosis}");
    assert!(output.stderr.contains("READY") && output.stderr.contains(REWRITTEN), "{}", output.stderr);
    assert!(!fs::read_to_string(directory.path().join("plain.txt")).unwrap().contains(REWRITTEN));

    let report = |file: &Path| json(&jprof("report --json").arg(file).run().success());
    assert_eq!(report(&directory.path().join("lead.jfr"))["origin"]["pid"], diagnosis["origin"]["pid"]);
    let files = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
    let of_each = files.filter(|file| file.file_stem().unwrap().to_str().unwrap().parse::<u32>().is_ok());
    let summary = |report: Value| {
        (report["origin"]["command"].to_string(), report["spans"].to_string().contains("/hello"))
    };
    let mut found = Vec::from_iter(of_each.map(|file| summary(report(&file))));
    found.sort();
    assert_eq!(found, [("\"Greeter\"".into(), true), ("\"Incidents\"".into(), false)]);
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_done() {
    let (directory, own) = (scratch(), std::process::id().to_string());
    for name in ["a.collapsed", &own] {
        fs::write(directory.path().join(name), "a;b 1\n").unwrap();
    }
    for (arguments, status, message) in [
        ("", 2, "give a TARGET, or FILE..., or -- COMMAND"),
        ("4121 -- true", 2, "takes one thing"),
        ("a.collapsed MyService", 2, "either one JVM or only files"),
        (&own, 2, "both a file and a process"),
        ("missing.jfr", 1, "there is no file missing.jfr"),
        ("NoSuchService", 1, "no JVM has the main class"),
        ("-d 5 a.collapsed", 2, "-d is for recording"),
        ("--agent-dir x a.collapsed", 2, "--agent-dir is for recording"),
        ("-f a.collapsed a.collapsed", 2, "both an input and the output"),
        ("--by endpoint a.collapsed", 2, "add -f FILE"),
        ("-e cpu NoSuchService", 2, "picks the events itself"),
        ("-d soon NoSuchService", 2, "soon"),
        ("--requests --no-requests 4121", 2, "cannot be used with"),
        ("-f - 4121", 2, "standard output has the findings"),
        ("-f nowhere/kept.jfr -- touch ran", 1, "nowhere"),
    ] {
        let output = jprof(&format!("diagnose {arguments}")).current_dir(&directory).run().exits_with(status);
        assert!(output.stderr.contains(message), "{arguments}: {}", output.stderr);
    }
    assert!(!directory.path().join("ran").exists());
    let nothing = json(&jprof("diagnose --json -- true").run().success());
    assert_eq!(nothing["checked"].as_array().unwrap().len(), 0, "{nothing}");
}
