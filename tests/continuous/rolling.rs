//! `--last` and `--when`, in the foreground, under `run` and in the agent.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jprof_profile::formats;
use jprof_profile::model::{Incident, Profile, Span};

use crate::harness::{Collapsed, Jdk, Jvm, MemoryCgroup, Process, Recording, Run, Signal};
use crate::harness::{jprof, scratch, skip, wait_until};

fn obey(jvm: &mut Jvm, line: &str) {
    jvm.send_line(line);
    jvm.wait_for_line(&format!("DONE {line}"));
}

fn names(directory: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(fs::read_dir(directory).unwrap().map(|it| it.unwrap().file_name()));
    names.sort();
    names.into_iter().map(|name| name.into_string().unwrap()).collect()
}

fn read(path: &Path) -> Profile {
    formats::read(path).unwrap().profile
}

fn stacks(path: &Path) -> Collapsed {
    Collapsed::parse(&jprof("convert -o collapsed").arg(path).run().success().stdout)
}

fn seconds(profile: &Profile) -> f64 {
    Duration::from(profile.origin.duration).as_secs_f64()
}

/// The one incident that a file was written for, which its note tells too.
#[track_caller]
fn incident(path: &Path) -> Incident {
    let profile = read(path);
    let [incident] = &Incident::in_profile(&profile)[..] else { panic!("{:?}", profile.timeline.markers) };
    assert!(profile.events[0].coverage.notes[0].contains(&incident.describe()), "{:?}", profile.events);
    assert!(incident.time <= profile.origin.duration);
    incident.clone()
}

/// A launcher that has begun to record.
fn watch(jvm: &Jvm, options: &str, file: PathBuf) -> Process {
    let launcher = jprof(options).arg("--no-recompile").arg("-f").arg(file).arg(jvm.pid()).start();
    launcher.wait_for_stderr("keeping the last");
    launcher
}

#[test]
fn last_alone_gives_the_recent_past_at_a_dump_and_at_the_exit() {
    let directory = scratch();
    let [at_exit, dumped] = ["exit.jfr", "dump.jfr"].map(|name| directory.path().join(name));
    let options = format!("start,last=1s,interval=1ms,file={}", at_exit.display());
    let mut jvm = Jdk::any().java("RareEvents").agent(&options).start();
    obey(&mut jvm, "early 500");
    obey(&mut jvm, "late 3000");
    jprof("dump -f").arg(&dumped).arg(jvm.pid()).run().success();
    jvm.close_stdin();
    jvm.finish().success();
    for path in [dumped, at_exit] {
        let (profile, stacks) = (read(&path), stacks(&path));
        assert_eq!(stacks.count("RareEvents.early"), 0);
        assert!((1.0..3.0).contains(&seconds(&profile)), "{:?}", profile.origin);
        assert!(profile.samples.iter().all(|sample| sample.time <= profile.origin.duration));
        let (sampled, used) =
            (stacks.total() as f64, profile.events[0].coverage.used_cpu.unwrap().0 as f64 / 1e6);
        assert!((sampled - used).abs() <= 30.0 + used / 10.0, "{sampled} ms sampled of {used}");
    }
}

#[test]
fn a_slow_request_is_written_with_its_span_and_the_next_is_suppressed() {
    let (mut jvm, directory) = (Jdk::any().java("RareEvents").start(), scratch());
    obey(&mut jvm, "request 0");
    let mut launcher = watch(&jvm, "--last 1m --when span>=0.7s", directory.path().join("slow.jfr"));
    obey(&mut jvm, "request 0");
    obey(&mut jvm, "request 750");
    obey(&mut jvm, "request 750");
    let file = directory.path().join("slow-0.jfr");
    launcher.wait_for_stderr(&format!("next: jprof diagnose {}", file.display()));
    launcher.signal(Signal::INT);
    let output = launcher.finish().success();
    assert!(output.stderr.contains("span>700ms fired 1 time; the rate limit suppressed"), "{output}");
    assert_eq!(names(directory.path()), ["slow-0.jfr"]);
    assert!(incident(&file).observed.starts_with("GET /slow"));
    let markers = read(&file).timeline.markers;
    let ended = markers.iter().filter(|marker| Span::of(marker).is_some_and(|span| !span.is_unfinished));
    assert!(ended.filter(|marker| marker.duration.0 >= 700_000_000).count() >= 1);
    assert!(stacks(&file).count("RareEvents.work") > 0);
}

#[test]
fn the_agent_writes_a_hung_span_once_and_a_pause_that_the_exit_follows() {
    let (mut jvm, directory) = (Jdk::any().java("RareEvents").flag("-XX:+UseSerialGC").start(), scratch());
    obey(&mut jvm, "collect 1500");
    let file = directory.path().join("%n.jfr");
    let options = "--last 1s --trace RareEvents.work --when span>200ms --no-recompile";
    let recording = Recording::start(&jvm, &format!("{options} -f {}", file.display()));
    obey(&mut jvm, "hang 600000");
    wait_until("the span is written", || names(directory.path()) == ["0.jfr"]);
    assert!(incident(&directory.path().join("0.jfr")).observed.starts_with("RareEvents.work was still open"));
    obey(&mut jvm, "late 1500");
    let status = jprof("status").arg(jvm.pid()).run().success().stdout;
    assert!(status.contains("fired 1 time\n") && status.contains("0.jfr"), "{status}");
    assert!(recording.stop().collapsed("").count("RareEvents.work") > 0);

    Recording::start(&jvm, &format!("--when pause>3ms -f {}", file.display()));
    obey(&mut jvm, "collect 0");
    jvm.close_stdin();
    jvm.finish().success();
    assert_eq!(names(directory.path()), ["0.jfr", "1.jfr"], "the exit writes what is pending");
    assert_eq!(incident(&directory.path().join("1.jfr")).condition, "pause>3ms");
}

#[test]
fn run_prints_the_summary_of_a_busy_spell_and_nothing_without_one() {
    let java = Jdk::any().java("RareEvents").argv();
    let mut launcher = jprof("run --last 1s --when cpu>0.1% --").args(&java).start();
    launcher.send_line("late 60000");
    launcher.wait_for_stderr("cpu>0.1%: the JVM used");
    launcher.signal(Signal::TERM);
    let output = launcher.finish();
    assert!(output.stdout.contains("Incident at") && output.stderr.contains("fired 1 time"), "{output}");

    let directory = scratch();
    let mut launcher =
        jprof("run --when pause>1h -f").arg(directory.path().join("a.html")).arg("--").args(&java).start();
    launcher.close_stdin();
    assert!(launcher.finish().success().stderr.contains("never fired, so nothing is written"));
    assert!(names(directory.path()).is_empty());
}

#[test]
fn a_ring_that_memlimit_cannot_hold_stays_small_and_says_what_it_kept() {
    let mut jvm = Jdk::any().java("RareEvents").start();
    let recording = Recording::start(&jvm, "--last 1h --memlimit 1m -i 500us --no-recompile");
    jvm.send_line("wander 600000");
    jvm.wait_for_cpu(Duration::from_secs(2));
    let before = jvm.resident_bytes();
    jvm.wait_for_cpu(Duration::from_secs(3));
    // That is millions of new call-tree nodes.
    assert!(jvm.resident_bytes() < before + (12 << 20), "{} bytes after {before}", jvm.resident_bytes());
    let trust = &recording.stop().trust()[0];
    assert!(trust["notes"].to_string().contains("of 60 min were kept"), "{trust}");
    assert!((1..2500).contains(&trust["samples"].as_u64().unwrap()), "{trust}");
}

#[test]
fn memory_is_written_before_the_cgroup_kills_the_jvm() {
    let Some(group) = MemoryCgroup::new("rolling", 160 << 20).or_else(|| skip("no cgroup can be made"))
    else {
        return;
    };
    for is_in_agent in [true, false] {
        let java = Jdk::any().java("RareEvents").flags([
            "-XX:+UseSerialGC",
            "-Xmx32m",
            "-XX:MaxDirectMemorySize=1g",
        ]);
        let (mut jvm, directory) = (java.under(group.wrapper()).start(), scratch());
        let (options, file) = ("--last 30s --when memory>60% --keep 2", directory.path().join("%n.jfr"));
        let launcher = (!is_in_agent).then(|| watch(&jvm, options, file.clone()));
        if is_in_agent {
            Recording::start(&jvm, &format!("{options} -f {}", file.display()));
        }
        obey(&mut jvm, "leak 5");
        jvm.send_line("leak 1000");
        assert!(!jvm.finish().status.success());
        launcher.into_iter().for_each(|mut launcher| _ = launcher.finish());
        let files = Vec::from_iter(names(directory.path()).iter().map(|name| directory.path().join(name)));
        // The kill may come between a file and the deletion of an older one, or before the agent's later files.
        match is_in_agent {
            true => assert!((1..=3).contains(&files.len()), "{files:?}"),
            false => assert!(files.len() == 2 && !files[0].ends_with("0.jfr"), "{files:?}"),
        }
        assert!(incident(&files[0]).observed.contains("of the cgroup's limit was in use"));
        assert!(stacks(&files[0]).count("RareEvents.leak") > 0);
        let last = Incident::in_profile(&read(files.last().unwrap()));
        assert_eq!(last.iter().any(|it| it.condition == "death"), !is_in_agent, "{last:?}");
    }
}

#[test]
fn what_makes_no_sense_is_refused_by_name() {
    for (arguments, told) in [
        ("--when span 1", "the shell takes >"),
        ("--last 1m --loop 1s 1", "--loop writes all"),
        ("--last 1m --otlp http://127.0.0.1:9 1", "--otlp send all"),
        ("start --when cpu>90 1", "incident of --when"),
        ("top --last 1m 1", "'--last'"),
        ("compare --when cpu>90 1", "'--when'"),
    ] {
        let output = jprof(arguments).run().exits_with(2);
        assert!(output.stderr.contains(told), "{output}");
    }
}
