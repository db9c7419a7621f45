//! The hooks do no harm, lose no free, and keep within `--memlimit`.

use std::time::Duration;

use super::{assert_near, bytes_under, leaked, program, run, truths};
use crate::harness::peak::FIXED_BYTES;
use crate::harness::{Collapsed, Jdk, Jvm, Recording, Run, Signal, jprof, wait_until};

fn a_storm_of_threads_survives_starts_and_stops_and_leaks_nothing(jdk: &Jdk) {
    let mut jvm = program(jdk).start();
    run(&mut jvm, "storm");
    for options in ["--leak", "--nativemem 64k", "--nofree", "-e nativemem,cpu", "--leak"] {
        jprof(&format!("start {options}")).arg(jvm.pid()).run().success();
        jvm.wait_for_cpu(Duration::from_millis(50));
        let stopped = jprof("stop -o text").arg(jvm.pid()).run().success();
        assert!(stopped.stdout.contains("storm_thread") || options == "--leak", "{stopped}");
    }
    // The rings overflow, and addresses pass between threads before their samples are read.
    let recording = Recording::start(&jvm, "--leak --nativemem 1");
    jvm.wait_for_cpu(Duration::from_millis(500));
    run(&mut jvm, "calm");
    let profile = leaked(&recording.stop());
    assert_eq!(bytes_under(&profile, "storm_thread"), 0, "{profile}");
    assert!(profile.count("[broken: dropped]") < 64 << 10, "{profile}");
}
on_jdks!(a_storm_of_threads_survives_starts_and_stops_and_leaks_nothing: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

fn children_run_as_ever_and_are_not_sampled(jdk: &Jdk) {
    let mut jvm = program(jdk).start();
    let recording = Recording::start(&jvm, "--nativemem 1");
    run(&mut jvm, "forks");
    assert_eq!(bytes_under(&super::allocated(&recording.stop()), "keep_in_child"), 0);
}
on_jdks!(children_run_as_ever_and_are_not_sampled: jdk25; ignored jdk8, jdk11, jdk17, jdk21);

fn peak_bytes(jvm: &Jvm) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", jvm.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

#[track_caller]
fn assert_ten_million_blocks_fit(options: &str) {
    const LIMIT: u64 = 16 << 20;
    let mut alone = program(Jdk::any()).start();
    run(&mut alone, "many 10000000");
    let without = peak_bytes(&alone);
    drop(alone);
    let mut jvm = program(Jdk::any()).start();
    let recording = Recording::start(&jvm, &format!("{options} --memlimit {LIMIT}"));
    run(&mut jvm, "many 10000000");
    let (profile, above) = (leaked(&recording.stop()), peak_bytes(&jvm).saturating_sub(without));
    println!("{options}: {} MiB above the JVM alone", above >> 20);
    assert!(above <= LIMIT + FIXED_BYTES, "{above} bytes");
    let found = bytes_under(&profile, "keep_linked") + profile.count("[broken: dropped]");
    assert_near(options, found, truths(&jvm)[0].kept, 10.0);
}

#[test]
fn ten_million_live_blocks_stay_within_the_limit() {
    assert_ten_million_blocks_fit("--leak --nativemem 1");
}

#[test]
#[ignore = "it takes ten million stacks"]
fn ten_million_live_blocks_stay_within_the_limit_at_other_settings() {
    assert_ten_million_blocks_fit("-e nativemem");
    assert_ten_million_blocks_fit("--nativemem 1");
}

#[test]
fn a_jvm_that_is_killed_leaves_a_recent_snapshot() {
    let mut jvm = program(Jdk::any()).start();
    let mut launcher = jprof("--leak -d 1h --total -o collapsed").arg(jvm.pid()).start();
    let status = || jprof("status").arg(jvm.pid()).run().stdout;
    wait_until("it records", || status().contains("foreground"));
    run(&mut jvm, "large");
    // A snapshot is sent every second, and `status` is served by the thread that sends it.
    for _ in 0..3 {
        std::thread::sleep(Duration::from_millis(600));
        jprof("status").arg(jvm.pid()).run().success();
    }
    jvm.signal(Signal::KILL);
    let profile = Collapsed::parse(&launcher.finish().stdout);
    assert_eq!(bytes_under(&profile, "keep_large"), truths(&jvm)[0].kept, "{profile}");
}
