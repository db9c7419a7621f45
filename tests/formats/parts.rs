//! Files that were written in parts, or cut off while they grew, in other people's readers.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jprof_profile::formats::jfr::{Appender, Disk};
use jprof_profile::model::{
    Event, EventKind, Frame, FrameKind, Function, Nanos, Profile, Sample, Thread, Unit,
};
use jprof_profile::options::{Destination, Selection, View};
use jprof_profile::output::Outputs;

use super::{collapse, collapse_with_converter, count_in, go_pprof, jfr_summary, read_otlp};
use crate::harness::{Collapsed, Jdk, Run, maven, scratch};

const INTERVAL: u64 = 10_000_000;
const PAGE: usize = 4096;

/// A part of so many samples, each in a method of its own. Every part gives other things the same ids.
fn part(number: u64, samples: u64) -> Profile {
    let mut profile = Profile::default();
    (profile.origin.start, profile.origin.duration) = (Nanos(1 << 60), Nanos((number + 1) * 1_000_000_000));
    let (kind, unit) = (EventKind::Cpu, Unit::Nanoseconds);
    profile.events.push(Event { name: "cpu".into(), kind, unit, interval: INTERVAL, ..Event::default() });
    profile.threads.push(Thread { name: format!("task{number}"), os_id: 7, java_id: 1, is_virtual: false });
    for sample in 0..samples {
        let frames =
            [("app/Main".into(), "main".into()), (format!("app/Part{number}"), format!("work{sample}"))];
        let frames = frames.map(|(class, name): (String, String)| {
            let function = profile.functions.intern(Function {
                class,
                name,
                signature: "()V".into(),
                ..Function::default()
            });
            profile.frames.intern(Frame { function, kind: FrameKind::C2, line: 5, bci: 0 })
        });
        let (stack, time) = (profile.stacks.intern(frames), Nanos(number * 1_000_000_000 + sample));
        profile.samples.push(Sample { stack, time, weight: INTERVAL, count: 1, ..Sample::default() });
    }
    profile
}

/// Writes parts of 10, 8,000 and 30 samples. The second has more names than writers keep for the third.
fn write_parts(file: &Path) {
    let destination = Destination { files: vec![file.display().to_string()], ..Destination::default() };
    let parts = [part(0, 10), part(1, 8000), part(2, 30)];
    Outputs::open(&destination, 1).unwrap().write_parts(&mut &parts[..], &View::default()).unwrap();
}

fn assert_counts(profile: &Collapsed, weight: u64) {
    let counts = ["Main.main", "Part0.work", "Part1.work", "Part2.work"].map(|name| profile.count(name));
    assert_eq!(counts, [8040, 10, 8000, 30].map(|samples| samples * weight));
}

#[test]
fn every_reader_joins_the_chunks_of_a_recording() {
    let (Some(jdk), Some(jars)) = (Jdk::find(17), maven::jars(maven::JMC)) else { return };
    let directory = scratch();
    let file = directory.path().join("parts.jfr");
    write_parts(&file);
    assert_counts(&collapse(&file, ""), 1);
    let summary = jfr_summary(jdk, &file);
    assert!(summary.stdout.contains("Chunks: 3") && summary.stdout.contains("Duration: 3 s"), "{summary}");
    let read = jdk.java("recording/ReadRecording").arg(&file).run().success();
    for number in 0..3 {
        assert_eq!(count_in(&read, &format!("task{number}/app.Part{number}.work0:5")), 1);
    }
    for read in [summary, read, jdk.java("jmc/ReadWithJmc").jars(jars).arg(&file).run().success()] {
        assert_eq!(count_in(&read, "jdk.ExecutionSample"), 8040);
    }
    collapse_with_converter(&file, "--cpu").inspect(|theirs| assert_counts(theirs, 1));
}

#[test]
fn pprof_and_opentelemetry_join_the_fragments_of_a_message() {
    let directory = scratch();
    let [pprof, otlp, rewritten] = ["a.pb.gz", "a.otlp", "rewritten"].map(|name| directory.path().join(name));
    write_parts(&pprof);
    write_parts(&otlp);
    let (Some(mut go), Some(read)) = (go_pprof("-proto"), read_otlp(&[otlp])) else { return };
    assert_counts(&Collapsed::parse(&read.stdout), INTERVAL);
    fs::write(&rewritten, go.arg(&pprof).run().success().stdout_bytes).unwrap();
    assert_counts(&collapse(&rewritten, ""), 1);
}

/// Every state in which a kill could leave a file: a write may be cut between any two pages.
#[derive(Default)]
struct States(RefCell<Vec<Vec<u8>>>);

impl Disk for States {
    fn put(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut states, start) = (self.0.borrow_mut(), offset as usize);
        let end = start + bytes.len();
        for cut in (start + 1..=end).filter(|&cut| cut % PAGE == 0 || cut == end) {
            let mut file = states.last().cloned().unwrap_or_default();
            file.resize(file.len().max(cut), 0);
            file[start..cut].copy_from_slice(&bytes[..cut - start]);
            states.push(file);
        }
        Ok(())
    }

    fn cut(&self, _: u64) -> io::Result<()> {
        unreachable!("no write fails")
    }
}

/// Writes each state of a growing recording to a file, and gives the samples that jprof finds in each.
fn states_of_a_growing_file(directory: &Path) -> Vec<(PathBuf, u64)> {
    let (disk, mut appender) = (States::default(), Appender::new(&Selection::default(), Default::default()));
    for parts in [vec![part(0, 2)], vec![part(0, 3)], vec![part(0, 200)], vec![part(0, 210), part(1, 5)]] {
        appender.append(&disk, &mut &parts[..]).unwrap();
    }
    let save = |(number, state)| {
        let file = directory.join(format!("{number}.jfr"));
        fs::write(&file, state).unwrap();
        let samples = jprof_profile::formats::read(&file).unwrap().profile.samples.len();
        (file, samples as u64)
    };
    let states: Vec<_> = disk.0.take().into_iter().enumerate().map(save).collect();
    let mut counts: Vec<u64> = states.iter().map(|&(_, samples)| samples).collect();
    counts.dedup();
    assert_eq!(counts, [0, 2, 3, 200, 210, 215]);
    states
}

/// The recordings as one, for a tool that takes only one.
fn joined(files: &[PathBuf]) -> PathBuf {
    let path = files[0].with_file_name("joined.jfr");
    fs::write(&path, files.iter().flat_map(|file| fs::read(file).unwrap()).collect::<Vec<_>>()).unwrap();
    path
}

fn the_jdk_reads_a_growing_file_wherever_it_is_cut_off(jdk: &Jdk) {
    let directory = scratch();
    let (files, counts): (Vec<_>, Vec<_>) = states_of_a_growing_file(directory.path()).into_iter().unzip();
    let read = jdk.java("recording/ReadRecording").args(&files).run().success();
    assert_eq!(count_in(&read, "jdk.ExecutionSample"), counts.iter().sum::<u64>());
    assert_eq!(
        count_in(&jfr_summary(jdk, &joined(&files)), "jdk.ExecutionSample"),
        counts.iter().sum::<u64>()
    );
}
on_jdks!(the_jdk_reads_a_growing_file_wherever_it_is_cut_off: jdk11, jdk17, jdk25; newest);

#[test]
fn jmc_and_the_converter_read_a_growing_file_wherever_it_is_cut_off() {
    let (Some(jdk), Some(jars)) = (Jdk::find(17), maven::jars(maven::JMC)) else { return };
    let directory = scratch();
    let (files, counts): (Vec<_>, Vec<_>) = states_of_a_growing_file(directory.path()).into_iter().unzip();
    let read = jdk.java("jmc/ReadWithJmc").jars(jars).args(&files).run().success();
    assert_eq!(count_in(&read, "jdk.ExecutionSample"), counts.iter().sum::<u64>());
    let Some(theirs) = collapse_with_converter(&joined(&files), "--cpu") else { return };
    assert_eq!(theirs.count("Main.main"), counts.iter().sum::<u64>());
}
