//! `jfrsync`: one file with the JVM's events and jprof's samples.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use super::{Listing, command, obey};
use crate::formats::{collapse, collapse_with_converter};
use crate::harness::{Java, Jdk, Jvm, Run, asprof_layout, jprof, scratch, wait_until};

const SECRET: &str = "hunter2-s3cret";
/// Only the JVM writes this type.
const COLLECTION: &str = "jdk.GCPhasePauseLevel1";

/// A JVM that collects only when it is told to, and has a secret wherever one can be.
fn obedient(jdk: &Jdk, orders: &str) -> Java {
    let flags = ["-XX:+UseSerialGC", "-Xmn1g", "-Xmx2g", "-XX:MetaspaceSize=200m"];
    let java = jdk.java(&format!("Obedient {orders} ping={SECRET}")).flags(flags);
    java.flag(format!("-Dpassword={SECRET}")).env("PASSWORD", SECRET).env("TMPDIR", ".")
}

fn has_secret(file: &Path) -> bool {
    String::from_utf8_lossy(&fs::read(file).unwrap()).contains(SECRET)
}

#[track_caller]
fn assert_no_temporary_file(jvm: &Jvm) {
    let names = Vec::from_iter(fs::read_dir(jvm.path("")).unwrap().map(|entry| entry.unwrap().file_name()));
    assert!(names.iter().all(|name| !name.to_string_lossy().starts_with("jprof-jvm-")), "{names:?}");
}

fn jvm_recordings(jdk: &Jdk, jvm: &Jvm) -> String {
    jdk.tool("jcmd").args([&jvm.pid(), "JFR.check"]).run().success().stdout
}

/// The file has one collection, and the samples of `labour` once.
#[track_caller]
fn assert_has_both(
    listing: &Listing,
    file: &Path,
    work: &RangeInclusive<u64>,
    collection: &RangeInclusive<u64>,
) {
    let ours = collapse(file, "-e cpu");
    assert!(ours.count("Obedient.labour") > 50, "{ours}");
    assert_eq!(listing.count("jdk.ExecutionSample"), ours.total());
    assert_eq!(listing.count("jdk.ExecutionSample/labour"), ours.count("Obedient.labour"));
    assert_eq!(listing.count("jdk.GarbageCollection"), 1);
    listing.assert_within("jdk.ExecutionSample/labour", work);
    listing.assert_within("jdk.GarbageCollection", collection);
    listing.assert_within(COLLECTION, collection);
    assert!(!has_secret(file));
}

/// The application's own recording enables what jprof's disables, and both get the same chunks.
fn every_reader_finds_both_once_beside_the_applications_own_recording(jdk: &Jdk) {
    let own = "-XX:StartFlightRecording=name=own,settings=profile,dumponexit=true,filename=own.jfr";
    let mut jvm = obedient(jdk, "").flag(own).checking_jni().start();
    let file = jvm.path("both.jfr");
    command(&jvm, "start -i 2ms --jfrsync profile");
    let (work, collection) = (obey(&mut jvm, "work"), obey(&mut jvm, "collect"));
    command(&jvm, "dump -f so-far.jfr");
    command(&jvm, "stop -f both.jfr");
    let later = obey(&mut jvm, "text");
    assert_no_temporary_file(&jvm);
    jvm.close_stdin();
    let output = jvm.finish().success();
    let since_attach = output.stdout.split_once("READY").unwrap().1;
    assert!(since_attach.split_whitespace().all(|word| word == "PONG"), "{output}");
    assert!(!output.stderr.contains("jprof: "), "{output}");

    let (listing, reader) = (Listing::by_jdk(jdk, &file), if jdk.version >= 17 { jdk } else { Jdk::any() });
    for listing in [Some(&listing), Listing::by_jmc(&file).as_ref()].into_iter().flatten() {
        assert_has_both(listing, &file, &work, &collection);
    }
    let summary = reader.tool("jfr").arg("summary").arg(&file).run().success().stdout;
    for name in ["jdk.ExecutionSample", "jdk.GarbageCollection", COLLECTION] {
        let rows = summary.lines().filter_map(|line| line.trim().strip_prefix(name)?.strip_prefix(' '));
        let count: u64 = rows.map(|row| row.split_whitespace().next().unwrap().parse::<u64>().unwrap()).sum();
        assert_eq!(count, listing.count(name), "{summary}");
    }
    let printed =
        reader.tool("jfr").args(["print", "--events", "ExecutionSample,GarbageCollection"]).arg(&file).run();
    assert!(printed.success().stdout.contains("System.gc()"));
    if let Some(converted) = collapse_with_converter(&file, "--cpu") {
        assert_eq!(converted.total(), listing.count("jdk.ExecutionSample"));
    }
    let report = jprof("report -e cpu").arg(&file).run().success().stdout;
    assert!(report.contains("1 GC pause"), "{report}");
    assert_eq!(
        collapse(&jvm.path("so-far.jfr"), "-e cpu").count("Obedient.labour"),
        listing.count("jdk.ExecutionSample/labour")
    );

    let own = Listing::by_jdk(jdk, &jvm.path("own.jfr"));
    assert!(own.0["jdk.ExecutionSample"][2] >= *later.start() && has_secret(&jvm.path("own.jfr")), "{own:?}");
}
on_jdks!(every_reader_finds_both_once_beside_the_applications_own_recording: jdk25; ignored jdk8, jdk11, jdk17, jdk21, jdk27);

fn intellijs_options_write_the_file_at_exit(jdk: &Jdk) {
    let options = "start,jfr,event=wall,interval=10ms,jfrsync=profile,cstack=no,file=out.jfr";
    let agent = format!("-agentpath:{}={options}", asprof_layout().join("lib/libasyncProfiler.so").display());
    let mut jvm = obedient(jdk, "").flag(agent).start();
    let (work, collection) = (obey(&mut jvm, "work"), obey(&mut jvm, "collect"));
    jvm.send_line("exit=3");
    jvm.finish().exits_with(3);
    assert_no_temporary_file(&jvm);
    let listing = Listing::by_jdk(jdk, &jvm.path("out.jfr"));
    listing.assert_within("profiler.WallClockSample/labour", &work);
    listing.assert_within(COLLECTION, &collection);
    assert_eq!((listing.count("jdk.GarbageCollection"), listing.count("jdk.ExecutionSample")), (1, 0));
    assert!(!has_secret(&jvm.path("out.jfr")));
}
on_jdks!(intellijs_options_write_the_file_at_exit: jdk17; ignored jdk8, jdk11, jdk21, jdk25, jdk27);

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn a_foreground_recording_has_both_and_a_killed_launcher_leaves_nothing_running() {
    let jdk = Jdk::any();
    let mut jvm = obedient(jdk, "").start();
    let record = |jvm: &Jvm, arguments: &str| {
        let launcher = jprof(arguments).arg(jvm.pid()).current_dir(jvm.path("")).start();
        wait_until("the recording", || jprof("status").arg(jvm.pid()).run().stdout.contains("foreground"));
        launcher
    };
    let mut launcher = record(&jvm, "-d 600 -i 2ms --jfrsync profile -f out.jfr");
    let (work, collection) = (obey(&mut jvm, "work"), obey(&mut jvm, "collect"));
    launcher.signal(crate::harness::Signal::INT);
    launcher.finish().success();
    let file = jvm.path("out.jfr");
    assert_has_both(&Listing::by_jdk(jdk, &file), &file, &work, &collection);

    let mut launcher = record(&jvm, "-d 600 --jfrsync default -f killed.jfr");
    assert!(jvm_recordings(jdk, &jvm).contains("jprof"));
    launcher.kill();
    wait_until("the JVM's recording to end", || !jvm_recordings(jdk, &jvm).contains("jprof"));
    wait_until("jprof's to end", || !jprof("status").arg(jvm.pid()).run().stdout.contains("foreground"));
    assert_no_temporary_file(&jvm);
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn each_window_and_each_resume_has_its_own_events() {
    let jdk = Jdk::any();
    let mut jvm = obedient(jdk, "").start();
    let list = "+jdk.GarbageCollection#threshold=0ms+jdk.GCPhasePauseLevel1";
    command(&jvm, &format!("start --loop 1s --jfrsync {list} -f window-%n.jfr"));
    let window = |number: usize| format!("window-{number}.jfr");
    for number in 0..2 {
        obey(&mut jvm, "collect");
        wait_until("a later window", || jvm.path(&window(2 * number + 1)).exists());
    }
    command(&jvm, "stop");
    let windows = (0..).map(|number| jvm.path(&window(number))).take_while(|file| file.exists());
    let counts: Vec<u64> =
        windows.map(|file| Listing::by_jdk(jdk, &file).count("jdk.GarbageCollection")).collect();
    assert_eq!(counts.iter().sum::<u64>(), 2, "{counts:?}");

    for (name, flag) in [("in-place.jfr", "--inplace"), ("replaced.jfr", "")] {
        command(&jvm, &format!("start -i 2ms --jfrsync {list} {flag} -f {name}"));
        let work = obey(&mut jvm, "work");
        let first = obey(&mut jvm, "collect");
        command(&jvm, "dump");
        command(&jvm, "stop");
        obey(&mut jvm, "collect");
        command(&jvm, "resume");
        let (text, second) = (obey(&mut jvm, "text"), obey(&mut jvm, "collect"));
        command(&jvm, "stop");
        let file = jvm.path(name);
        for listing in [Some(Listing::by_jdk(jdk, &file)), Listing::by_jmc(&file)].iter().flatten() {
            assert_eq!(listing.count("jdk.GarbageCollection"), 2);
            listing.assert_within(COLLECTION, &(*first.start()..=*second.end()));
            listing.assert_within("jdk.ExecutionSample/labour", &work);
            listing.assert_within("jdk.ExecutionSample/text", &text);
        }
    }
    assert_no_temporary_file(&jvm);
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn run_takes_a_configurations_file_and_keeps_the_arguments_if_told_to() {
    let (jdk, directory) = (Jdk::any(), scratch());
    let event = |name| format!("<event name='{name}'><setting name='enabled'>true</setting></event>");
    let events = ["jdk.GarbageCollection", "jdk.InitialSystemProperty"].map(event).concat();
    fs::write(
        directory.path().join("my.jfc"),
        format!("<configuration version='2.0'>{events}</configuration>"),
    )
    .unwrap();
    let mut run = jprof("run --jfrsync my.jfc --with-args -f out.jfr --");
    run.args(obedient(jdk, "work collect exit=0").argv()).current_dir(&directory).run().success();
    let file = directory.path().join("out.jfr");
    let listing = Listing::by_jdk(jdk, &file);
    assert_eq!((listing.count("jdk.GarbageCollection"), listing.count(COLLECTION)), (1, 0));
    assert!(
        listing.count("jdk.InitialSystemProperty") > 0 && listing.count("jdk.ExecutionSample/labour") > 0
    );
    assert!(has_secret(&file));
}

#[test]
fn a_jvm_without_a_flight_recorder_says_so_and_can_still_be_profiled() {
    let jvm = obedient(Jdk::any(), "").flag("--limit-modules=java.base,java.management").start();
    let refusal = jprof("start --jfrsync default").arg(jvm.pid()).run().exits_with(1).stderr;
    assert!(refusal.contains("this JVM has no Flight Recorder"), "{refusal}");
    assert_no_temporary_file(&jvm);
    command(&jvm, "-d 100ms");
}

/// JDK-8373439: a recording that starts after the JDK's shutdown hook never returns.
fn an_exit_at_any_moment_does_not_hang(jdk: &Jdk) {
    for pause in (0..12).map(|step| std::time::Duration::from_millis(step * 90)) {
        let mut jvm = obedient(jdk, "").start();
        let mut launcher = jprof("--loop 100ms --jfrsync default -f %n.jfr")
            .arg(jvm.pid())
            .current_dir(jvm.path(""))
            .start();
        wait_until("the first file", || {
            fs::read_dir(jvm.path(""))
                .unwrap()
                .flatten()
                .any(|it| it.path().extension() == Some("jfr".as_ref()))
        });
        std::thread::sleep(pause);
        jvm.send_line("exit=3");
        jvm.finish().exits_with(3);
        launcher.finish();
        assert_no_temporary_file(&jvm);
    }
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn an_exit_while_the_flight_recorder_starts_or_stops_does_not_hang() {
    [8, 25].into_iter().filter_map(Jdk::find).for_each(an_exit_at_any_moment_does_not_hang);
}
