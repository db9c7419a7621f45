//! `--loop` and `--keep`, from the launcher and under `-agentpath`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jprof_profile::formats;
use jprof_profile::model::Profile;

use crate::harness::{Collapsed, Jdk, Run, Signal, jprof, scratch};

/// The JFR files in a directory, by the start of their window.
fn windows(directory: &Path) -> Vec<(PathBuf, Profile)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "jfr"));
    let mut windows: Vec<_> =
        paths.map(|path| (path.clone(), formats::read(&path).unwrap().profile)).collect();
    windows.sort_by_key(|(_, profile)| profile.origin.start);
    windows
}

/// The windows must leave no gap, and hold what an unbroken recording would: the CPU time that was used.
///
/// A clock on the busy thread samples it evenly, so the count's standard deviation is a few samples in thousands.
fn assert_windows_add_up(directory: &Path) {
    let windows = windows(directory);
    assert!(windows.len() >= 3, "{} windows", windows.len());
    for pair in windows.windows(2) {
        let (first, second) = (&pair[0].1.origin, &pair[1].1.origin);
        assert!(
            (first.start.0 + first.duration.0).abs_diff(second.start.0) < 1_000_000,
            "{first:?} {second:?}"
        );
    }
    let used: u64 = windows.iter().map(|(_, profile)| profile.events[0].coverage.used_cpu.unwrap().0).sum();
    let merged =
        jprof("convert -o collapsed --total").args(windows.iter().map(|(path, _)| path)).run().success();
    let sampled = Collapsed::parse(&merged.stdout).total();
    eprintln!("{} windows: {sampled} ns sampled of {used}", windows.len());
    assert!(sampled.abs_diff(used) <= used / 50, "{sampled} ns sampled of {used}");
}

#[test]
fn the_launchers_windows_add_up_to_within_2_percent() {
    let (mut jvm, directory) = (Jdk::any().java("Truth split 120").start(), scratch());
    // With a clock on each processor, each turn on a shared one gains or loses part of a sample: 0.3% in all, at this size.
    let mut recording = jprof("--loop 500ms -i 1ms -f %n.jfr").arg(jvm.pid()).current_dir(&directory).start();
    recording.wait_for_stderr("wrote");
    jvm.wait_for_cpu(Duration::from_secs(7));
    recording.signal(Signal::INT);
    recording.finish().success();
    assert_windows_add_up(directory.path());
}

#[test]
fn the_agents_windows_add_up_to_within_2_percent() {
    let mut jvm =
        Jdk::any().java("Truth split 120").agent("start,interval=2ms,loop=500ms,file=%n.jfr").start();
    jvm.wait_for_cpu(Duration::from_secs(3));
    jvm.signal(Signal::TERM);
    jvm.finish();
    assert_windows_add_up(&jvm.path(""));
}

#[test]
fn keep_deletes_only_the_older_windows_of_its_own_recording() {
    let (jvm, directory) = (Jdk::any().java("Truth split 120").start(), scratch());
    fs::write(directory.path().join("w-999.collapsed"), "older 1\n").unwrap();
    let mut command = jprof("--loop 200ms --keep 2 -f w-%n.collapsed");
    let mut recording = command.arg(jvm.pid()).current_dir(&directory).start();
    recording.wait_for_stderr("w-4.collapsed");
    recording.signal(Signal::INT);
    let output = recording.finish().success();
    let written: Vec<_> =
        output.stderr.lines().filter_map(|line| Some(line.split_once("; wrote ")?.1)).collect();
    assert!(
        written[written.len() - 2..]
            .iter()
            .chain(&["w-999.collapsed"])
            .all(|name| directory.path().join(name).exists())
    );
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 3, "{output}");
}

#[test]
fn the_agent_keeps_only_its_last_windows() {
    let mut jvm = Jdk::any().java("Truth split 0.5").agent("start,loop=200ms,keep=2,file=%n.jfr").spawn();
    jvm.finish().success();
    let number =
        |(path, _): &(PathBuf, Profile)| path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    let numbers: Vec<u32> = windows(&jvm.path("")).iter().map(number).collect();
    assert!(matches!(numbers[..], [first, last] if first > 1 && last == first + 1), "{numbers:?}");
}
