//! The Java API: with no agent, and with one that came in each of the ways that it can.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::formats::{collapse, labels_by_method};
use crate::harness::trial::other_agent;
use crate::harness::{Java, Jdk, Jvm, Recording, Run, agent_library, gradle, jprof, scratch, wait_until};

const CPU: &str = "start:event=cpu,interval=1ms";

fn api_user(jdk: &Jdk) -> Option<Java> {
    Some(jdk.java("api/ApiUser").jars([gradle::java_jar("api")?]).portable())
}

/// Gives `ApiUser.java` an order, and waits for its answer.
fn ask(jvm: &mut Jvm, order: &str) -> String {
    jvm.send_line(order);
    jvm.wait_for_line("DONE").trim().to_owned()
}

#[track_caller]
fn expect(jvm: &mut Jvm, order: &str, start: &str) {
    let answer = ask(jvm, order);
    assert!(answer.starts_with(start), "{order}: {answer}");
}

/// Checks that the samples under each method of `Scopes.java` have just these labels, or one of those between `|`.
#[track_caller]
fn assert_labels(file: PathBuf, expected: &[(&str, &str)]) {
    let Some(found) = labels_by_method(&[file]) else { return };
    for (method, labels) in expected {
        let labels = BTreeSet::from_iter(labels.split('|').map(String::from));
        assert_eq!(found.get(&format!("Scopes.{method}")), Some(&labels), "{method}");
    }
}

fn span_count(report: &Value, name: &str) -> Option<u64> {
    report["spans"].as_array()?.iter().find(|span| span["name"] == name)?["count"].as_u64()
}

fn the_api_does_nothing_until_an_attach_and_then_labels_samples_however_it_is_used(jdk: &Jdk) {
    let Some(java) = api_user(jdk) else { return };
    let permission = (jdk.version >= 21).then_some("-XX:+EnableDynamicAgentLoading");
    let mut jvm = java.checking_jni().flags(permission).start();
    expect(&mut jvm, "state", "false false");
    assert_eq!(ask(&mut jvm, "allocate"), "0");
    for order in ["start", "dump:file=a.html", "stop"] {
        expect(&mut jvm, order, "failed: jprof's agent is not in this JVM");
    }
    ["hold", "isolate", "isolated:state"].iter().for_each(|order| _ = ask(&mut jvm, order));

    Recording::start(&jvm, "-e cpu -i 1ms");
    expect(&mut jvm, "state", "true true");
    for order in ["work", "isolated:brief:before", "isolate", "isolated:brief:after", "release", "hold"] {
        ask(&mut jvm, order);
    }
    expect(&mut jvm, "dump:file=first.pb.gz", "ok, wrote");
    expect(&mut jvm, "stop:file=first.jfr", "ok, wrote");
    expect(&mut jvm, "state", "true false");
    assert_eq!(ask(&mut jvm, "allocate"), "0");
    let odd = format!("jprof.overflow=true long={} odd=<b>é😀{}", "x".repeat(256), "\u{fffd}".repeat(3));
    let linked =
        "endpoint=GET /cart span_id=000000000000000c tenant=inner trace_id=00000000000000abffffffffffffffff";
    assert_labels(
        jvm.path("first.pb.gz"),
        &[
            ("labelled", "tenant=acme|tenant=before|tenant=after"),
            ("unlabelled", ""),
            ("nested", linked),
            ("afterNested", "endpoint=GET /cart tenant=outer"),
            ("withOddTexts", &odd),
            ("afterStaleClose", "tenant=fresh"),
            ("afterClosingOutOfOrder", "kept=1 too=2"),
            ("afterClosingElsewhere", "kept=1"),
            ("afterManyValues", "user=u7"),
            ("onEvenThread", "parity=even"),
            ("onOddThread", "parity=odd"),
        ],
    );
    let report = jprof("report --json").arg(jvm.path("first.jfr")).run().success().stdout;
    // Some builds of JDK 21 keep their compiled code, and some do not.
    assert!(jdk.version == 21 || report.contains("do not follow tasks") == (jdk.version < 23), "{report}");
    let report: Value = serde_json::from_str(&report).unwrap();
    let counts = ["GET /cart", "step", "closed elsewhere"].map(|name| span_count(&report, name));
    assert_eq!(counts, [1, 100, 200].map(Some));

    // The texts are cached from the first recording, and the span that is held is that recording's.
    expect(&mut jvm, &format!("{CPU},file=second.pb.gz"), "ok");
    ["release", "brief"].iter().for_each(|order| _ = ask(&mut jvm, order));
    expect(&mut jvm, "stop", "ok, wrote");
    assert_labels(
        jvm.path("second.pb.gz"),
        &[("labelled", "tenant=acme"), ("afterStaleClose", "tenant=fresh")],
    );
    jvm.close_stdin();
    let output = jvm.finish().success();
    assert!(output.stderr.is_empty() && !output.stdout.contains("WARNING"), "{output}");
}
on_two_jdks!(the_api_does_nothing_until_an_attach_and_then_labels_samples_however_it_is_used);

fn with_an_agent_from_the_start_labels_follow_tasks_in_a_plain_recording(jdk: &Jdk) {
    let Some(java) = api_user(jdk) else { return };
    let mut jvm = java.agent("").arg(CPU).start();
    wait_until("a task with its submitter's label", || {
        ask(&mut jvm, "task");
        expect(&mut jvm, "dump:file=tasks.collapsed,where=tenant=submitter", "ok");
        fs::read_to_string(jvm.path("tasks.collapsed")).unwrap().contains("Scopes.inTask")
    });
    assert_eq!(collapse(&jvm.path("tasks.collapsed"), "").count("Scopes.inLaterTask"), 0);
}
on_jdks!(with_an_agent_from_the_start_labels_follow_tasks_in_a_plain_recording: jdk8);

#[test]
fn a_mistake_gets_the_agents_message_and_loses_no_recording() {
    let Some(java) = api_user(Jdk::any()) else { return };
    let mut jvm = java.agent("").start();
    for (order, answer) in [
        ("state", "true false"),
        ("stop", "failed: no recording is running"),
        ("start:evnet=cpu", "failed: unknown option 'evnet'"),
        ("start:file=-", "failed: the agent never writes to the application's output"),
        ("start:connect=x", "failed: option 'connect'"),
        ("start:file=/dev/null/a.html", "failed: cannot write"),
        (CPU, "ok"),
        ("start", "failed: a recording is already active"),
        ("brief", ""),
        ("dump", "failed: the options name no file"),
        ("stop:file=a.html,event=wall", "failed: option 'event' says what to record"),
        ("stop:file=/dev/null/a.html", "failed: cannot write"),
        ("state", "true true"),
        ("stop:file=/dev/full,collapsed", "failed: "),
        ("stop", "ok"),
        ("dump:file=kept é.collapsed,where=tenant=acme", "ok, wrote"),
        ("start:timeout=1ms", "ok"),
    ] {
        expect(&mut jvm, order, answer);
    }
    assert!(collapse(&jvm.path("kept é.collapsed"), "").count("Scopes.labelled") > 0);
    assert_eq!(jvm.stderr(), "");
}

#[test]
fn a_module_reaches_whichever_of_two_agents_is_recording_and_needs_no_native_access() {
    let Some(jar) = gradle::java_jar("api") else { return };
    let java = api_user(Jdk::any()).unwrap().flag(other_agent("")).agent("");
    // A module's package hides the one on the class path.
    let mut jvm = java.flag("--module-path").flag(jar).flag("--add-modules=jprof").start();
    for round in 0..3 {
        // The first agent has the API's own recordings until the launcher's has had one.
        match round {
            1 => _ = Recording::start(&jvm, "-e cpu -i 1ms"),
            _ => expect(&mut jvm, CPU, "ok"),
        }
        [if round == 0 { "state" } else { "release" }, "brief", "hold"]
            .iter()
            .for_each(|it| _ = ask(&mut jvm, it));
        expect(&mut jvm, &format!("stop:file={round}.collapsed,where=tenant=acme"), "ok, wrote");
        assert!(collapse(&jvm.path(&format!("{round}.collapsed")), "").count("Scopes.labelled") > 0);
    }
    assert_eq!(jvm.stderr(), "");
}

#[test]
fn under_jprof_run_labels_work_and_the_recording_is_the_launchers() {
    let (Some(java), directory) = (api_user(Jdk::any()), scratch()) else { return };
    let mut run = jprof("run -e cpu -i 1ms -f run.pb.gz --");
    let mut run = run.current_dir(&directory).args(java.args(["stop", "brief"]).argv()).start();
    assert!(run.wait_for_line("DONE").contains("failed: another jprof is recording"));
    run.close_stdin();
    assert!(!run.finish().success().stderr.contains("WARNING"));
    assert_labels(directory.path().join("run.pb.gz"), &[("labelled", "tenant=acme")]);
}

fn the_api_loads_the_agent_for_every_class_loader(jdk: &Jdk) {
    let Some(java) = api_user(jdk) else { return };
    let (mut jvm, load) = (java.start(), format!("load:{}", agent_library().display()));
    for (order, answer) in [
        ("load", "failed: give the path"),
        ("load:absent.so", "failed: cannot load the agent"),
        (&load, "ok"),
        ("isolate", ""),
        ("isolated:state", "true false"),
        (&format!("isolated:{load}"), "ok"),
        (&format!("isolated:{CPU},file=exit.pb.gz"), "ok"),
        ("brief", ""),
    ] {
        expect(&mut jvm, order, answer);
    }
    jvm.close_stdin();
    jvm.finish().success();
    assert_labels(jvm.path("exit.pb.gz"), &[("labelled", "tenant=acme")]);
}
on_jdks!(the_api_loads_the_agent_for_every_class_loader: jdk8, jdk25);
