//! Thread filters, `--begin` and `--end`.

use std::collections::BTreeSet;
use std::fs;
use std::ops::RangeInclusive;

use jprof_profile::formats;
use jprof_profile::model::{Marker, Profile};

use crate::harness::*;

/// The threads of stacks that begin with `[NAME tid=N]`.
fn threads(profile: &Collapsed) -> BTreeSet<&str> {
    profile.stacks.iter().map(|stack| stack.frames[0][1..].split(" tid=").next().unwrap()).collect()
}

fn wall_samples_only_the_chosen_threads(jdk: &Jdk) {
    let output = jdk.java("Chosen").arg(agent_library()).run().success();
    let recording = |name: &str| {
        let lines = output.stdout.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        Collapsed::parse(&Vec::from_iter(lines).join("\n"))
    };
    let named = recording("named");
    let mut named = threads(&named);
    // Some builds of JDK 8 do not tell the kernel that name.
    assert!(named.remove("VM Thread") || jdk.version == 8);
    assert_eq!(named, ["pool-1", "pool-new"].into());

    let excluded = recording("excluded");
    let (pool, others): (Vec<_>, Vec<_>) =
        threads(&excluded).into_iter().partition(|it| it.starts_with("pool-"));
    assert_eq!(pool, ["pool-2"]);
    assert!(others.contains(&"main") && others.contains(&"other-new"), "{others:?}");

    assert_eq!(threads(&recording("added")), ["pool-2"].into());

    let resumed = recording("resumed");
    assert_eq!(threads(&resumed), ["pool-1", "pool-2"].into());
    assert!(resumed.count("pool-2") > resumed.count("pool-1") + recording("added").total() / 2, "{resumed}");

    let tasks = recording("tasks");
    assert_eq!((threads(&tasks), tasks.count("leftOutTask")), (["worker"].into(), 0));
    // The error of 400 samples is 5%, and a loaded machine makes some stand for several.
    let covered = tasks.count("chosenTask") as f64 / 1e6 / output.figure("CHOSEN_MS");
    assert!((0.6..1.4).contains(&covered), "{covered}");

    if jdk.version >= 21 {
        let virtual_threads = recording("virtual");
        let chosen = virtual_threads.under("chosenVirtualThread");
        assert!(chosen.count("Chosen.spin") > 0 && chosen.count("parkNanos") > 0);
        assert_eq!(virtual_threads.count("leftOutVirtualThread"), 0);
    }
}
on_jdks!(wall_samples_only_the_chosen_threads: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

#[test]
fn a_filter_is_told_of_and_leaves_cpu_whole() {
    let mut jvm = Jdk::any().java("Truth split 900").start();
    let recorded = Recording::of_cpu_seconds(&mut jvm, "-e cpu,wall --ithread Finalizer", 0.7);
    assert_eq!(threads(&recorded.collapsed("-e wall --threads --state all")), ["Finalizer"].into());
    assert!(recorded.collapsed("-e cpu").count("Truth.split") > 0);
    let notes = Vec::from_iter(recorded.trust().iter().map(|trust| trust["notes"].to_string()));
    assert!(
        !notes[0].contains("filter") && notes[1].contains("only the threads named 'Finalizer'"),
        "{notes:?}"
    );
}

const PAIR: &str = "--begin open_gate --end close_gate";
/// What async-profiler's `ttsp` stands for.
const TIME_TO_SAFEPOINT: &str =
    "--begin SafepointSynchronize::begin --end RuntimeService::record_safepoint_synchronized";

fn gated(jdk: &Jdk) -> Java {
    jdk.java("Gated").native("gated").unprivileged()
}

/// Records one command of `Gated`. It gives the least and the most nanoseconds that the windows can have lasted.
fn record_command(jvm: &mut Jvm, arguments: &str, command: &str) -> (Recorded, RangeInclusive<u64>) {
    let recording = Recording::start(jvm, arguments);
    jvm.send_line(command);
    let figures = Vec::from_iter(jvm.wait_for_line("DONE").split_whitespace().map(|it| it.parse().unwrap()));
    (recording.stop(), figures[0]..=figures[1])
}

fn windows(recorded: &Recorded) -> Vec<Marker> {
    let Profile { mut timeline, .. } = formats::read(&recorded.path()).unwrap().profile;
    timeline.markers.retain(|marker| timeline.schemas[marker.schema].name == "profiling window");
    timeline.markers
}

fn perf_events(jvm: &Jvm) -> usize {
    let links = fs::read_dir(format!("/proc/{}/fd", jvm.pid())).unwrap().flatten();
    links
        .flat_map(|entry| fs::read_link(entry.path()))
        .filter(|it| it.ends_with("anon_inode:[perf_event]"))
        .count()
}

fn samples_are_kept_only_between_the_calls(jdk: &Jdk) {
    let mut jvm = gated(jdk).start();
    let events = "-e cpu -i 1ms --wall 1ms --alloc 64k";
    let (recorded, bounds) = record_command(&mut jvm, &format!("{events} {PAIR}"), "windows 150");
    let found = windows(&recorded);
    let total: u64 = found.iter().map(|window| window.duration.0).sum();
    assert!(found.len() == 150 && bounds.contains(&total), "{} of {total} ns, not {bounds:?}", found.len());
    let printed =
        Jdk::any().tool("jfr").args(["print", "--events", "profiler.Window"]).arg(recorded.path()).run();
    assert_eq!(printed.success().stdout.matches("profiler.Window {").count(), 150);
    for event in ["cpu", "alloc"] {
        let profile = recorded.collapsed(&format!("-e {event}"));
        assert!(profile.count("Gated.inside") > 0 && profile.count("Gated.outside") == 0, "{profile}");
    }
    // A look that is held up has the time of its tick.
    let wall = recorded.collapsed("-e wall --state all --total");
    let covered = wall.count("Gated.inside") as f64 / *bounds.start() as f64;
    assert!((0.6..1.4).contains(&covered) && wall.share("Gated.outside") < 1.0, "{covered} in {wall}");
    // Every thread that sleeps throughout has the windows' time, and not the recording's.
    let asleep = wall.count("Finalizer") as f64 / total as f64;
    assert!((0.6..1.4).contains(&asleep), "{asleep}");
    let trust = recorded.trust().remove(0);
    assert!(trust["notes"].to_string().contains("close_gate are kept: 150 windows"), "{trust}");
    assert!(trust["used_cpu_ns"].is_null() && !trust["warnings"].to_string().contains("CPU time"), "{trust}");

    let (recorded, _) = record_command(&mut jvm, &format!("-e wall -i 1ms {PAIR} --nostop"), "windows 30");
    let profile = recorded.collapsed("--state all");
    assert!(windows(&recorded).len() == 30 && profile.count("Gated.outside") > 0, "{profile}");

    for (flag, kept, left_out) in [("--begin", "after", "before"), ("--end", "before", "after")] {
        let (recorded, _) =
            record_command(&mut jvm, &format!("--alloc 64k {flag} Java_Gated_open"), "once 1");
        let profile = recorded.collapsed("-e alloc");
        assert!(profile.count(&format!("Gated.{kept}")) > 0, "{profile}");
        assert_eq!((profile.count(&format!("Gated.{left_out}")), windows(&recorded).len()), (0, 1));
    }

    let (recorded, _) = record_command(&mut jvm, "--nativemem 1 --leak --begin open_gate", "once 1");
    let unfreed = recorded.collapsed("--leak");
    assert!(unfreed.count("Gated.after") > 0 && unfreed.count("Gated.before") == 0, "{unfreed}");

    // With a breakpoint at each call, this would outlast the harness's patience in a virtual machine.
    let (recorded, _) = record_command(&mut jvm, PAIR, "storm 20000000");
    assert!(recorded.trust()[0]["notes"].to_string().contains("they came so often"));
    assert_eq!(perf_events(&jvm), 0);

    for (arguments, complaint) in [
        ("--begin no_such_gate", "the function of --begin, 'no_such_gate', was not found"),
        ("--begin open_gate --end Gated.inside", "not a Java method"),
        ("--begin open_gate --end open_gate*", "the same function"),
    ] {
        let stderr = jprof(&format!("start {arguments}")).arg(jvm.pid()).run().exits_with(1).stderr;
        assert!(stderr.contains(complaint), "{stderr}");
    }
    jvm.close_stdin();
    jvm.finish().success();
}
on_jdks!(samples_are_kept_only_between_the_calls: jdk25; ignored jdk8, jdk17);

/// The windows of 20 collections, and the notes. A JVM has a few other safepoints too.
fn record_safepoints(jvm: &mut Jvm) -> String {
    let (recorded, _) = record_command(jvm, TIME_TO_SAFEPOINT, "gc 20");
    let (found, profile) = (windows(&recorded), formats::read(&recorded.path()).unwrap().profile);
    let total: u64 = found.iter().map(|window| window.duration.0).sum();
    let notes = recorded.trust()[0]["notes"].to_string();
    // A poller that has no processor takes several for one.
    let least = if notes.contains("polling") { 5 } else { 20 };
    assert!(found.len() >= least && 0 < total && 2 * total < profile.origin.duration.0, "{found:?}");
    notes
}

fn the_time_to_each_safepoint_is_a_window(jdk: &Jdk) {
    // With the performance counters no symbol is looked up, and without them both are.
    for flag in ["-XX:+UsePerfData", "-XX:-UsePerfData"] {
        assert!(!record_safepoints(&mut gated(jdk).flag(flag).start()).contains("polling"));
    }
    let mut jvm = gated(jdk).under([c_program("seccomp_filter", &[]), "refuse".into()]).start();
    assert!(record_safepoints(&mut jvm).contains("polling"));
    let stderr = jprof(&format!("start {PAIR}")).arg(jvm.pid()).run().exits_with(1).stderr;
    assert!(stderr.contains("hardware breakpoints") && stderr.contains("seccomp"), "{stderr}");
}
on_jdks!(the_time_to_each_safepoint_is_a_window: jdk25; ignored jdk8, jdk11, jdk17, jdk21);
