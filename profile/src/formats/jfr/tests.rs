//! jprof's recordings, read back by jprof. Other readers are in the end-to-end tests.

use std::io::Write;

use proptest::prelude::*;

use super::*;
use crate::fixture::{INTERVAL, SECOND, add_context, collapsed, profile_of, timeline_of};
use crate::formats::{self, Loaded};
use crate::model::{
    Coverage, Event, EventId, EventKind, Frame, FrameKind, Function, Id, Nanos, Origin, Profile, Sample,
    Thread, ThreadId, ThreadState, Unit,
};
use crate::options::Selection;
use crate::transform::Selected;

/// What format version 1 made of `varied()`. It must keep opening, so it is never made again.
const VERSION_1: &[u8] = include_bytes!("../../../../tests/recordings/version-1.jfr");

/// A profile with every kind of event, frame and thread, and with regular and irregular samples.
pub(crate) fn varied() -> Profile {
    let mut profile = profile_of(&[
        ("app/Main.main:3;app/Work.spin:20", 1),
        ("app/Main.main:4;app/Work.read:31;read;vfs_read_[k]", 1),
        ("[truncated];app/Deep$Inner.call:9", 1),
        ("app/Main.main:5;new byte[]", 1),
        ("app/Main.main:6;new java/util/concurrent/locks/ReentrantLock$NonfairSync", 1),
        ("[broken: no frame]", 1),
        ("", 1),
    ]);
    profile.origin = Origin {
        jvm_name: "OpenJDK 64-Bit Server VM".into(),
        jvm_version: "21.0.1+12".into(),
        command: "app.Main --größe 3".into(),
        main_path: String::new(),
        application: None,
        pid: 4121,
        start: Nanos(1_770_000_000 * SECOND),
        duration: Nanos(30 * SECOND),
        jvms: Vec::new(),
    };
    profile.threads.push(Thread { name: "GC Thread#0".into(), os_id: 7, java_id: 0, is_virtual: false });
    profile.threads.push(Thread { name: "😀\n".into(), os_id: 0, java_id: 99, is_virtual: true });
    let mut stacks: Vec<_> = profile.samples.drain(..).map(|sample| sample.stack).collect();
    let method = |class: &str, signature: &str, file: &str| Function {
        class: class.into(),
        name: "run".into(),
        signature: signature.into(),
        file: file.into(),
        modifiers: 9,
    };
    let functions = [
        method("a/B$C", "([I)V", "B.java"),
        method("a/BKt", "()J", "B.kt"),
        method("", "(Label*)", "libjvm.so"),
    ];
    for function in functions.map(|function| profile.functions.intern(function)) {
        let kinds = (0..).map_while(|kind| FrameKind::try_from(kind).ok());
        let frames: Vec<_> = kinds
            .map(|kind| profile.frames.intern(Frame { function, kind, line: 70_000, bci: 300 }))
            .collect();
        stacks.push(profile.stacks.intern(frames));
    }
    use {EventKind::*, Unit::*};
    for (name, kind, unit) in [
        ("wall", Wall, Nanoseconds),
        ("alloc", Alloc, Bytes),
        ("live", Live, Bytes),
        ("lock", Lock, Nanoseconds),
        ("safepoint", Safepoint, Nanoseconds),
        ("page-faults", PerfEvent, Count),
    ] {
        profile.events.push(Event { name: name.into(), kind, unit, interval: INTERVAL, ..Event::default() });
    }
    profile.events[0].coverage =
        Coverage { engine: "perf".into(), used_cpu: Some(Nanos(SECOND)), dropped: 2, ..Coverage::default() };
    for event in (0..profile.events.len()).map(EventId::from_index) {
        for (number, &stack) in stacks.iter().enumerate() {
            let (thread, time) = (ThreadId::from_index(number % 3), Nanos(number as u64 * SECOND + 1));
            let regular =
                Sample { event, thread, stack, time, weight: INTERVAL, count: 1, ..Sample::default() };
            let (weight, state) = (INTERVAL * number as u64 / 3, ThreadState::ALL[number % 6]);
            profile
                .samples
                .extend([regular, Sample { weight, state, count: 2, size: 24, inexact: true, ..regular }]);
        }
    }
    profile
}

/// The same with labels, markers and counters.
pub(crate) fn varied_with_context() -> Profile {
    let mut profile = varied();
    add_context(&mut profile);
    profile
}

/// Everything that a profile says, with no ids.
pub(crate) fn spelled_out(profile: &Profile) -> Vec<String> {
    let samples = profile.samples.iter().map(|sample| {
        let frames = profile.stacks.leaf_first(sample.stack).map(|id| {
            let Frame { kind, line, bci, .. } = profile.frames[id];
            (profile.function_of(id), kind, line, bci)
        });
        let rest =
            Sample { thread: ThreadId(0), stack: Default::default(), labels: Default::default(), ..*sample };
        let (thread, labels) = (&profile.threads[sample.thread.index()], &profile.label_sets[sample.labels]);
        format!("{rest:?} {thread:?} {labels:?} {:?}", frames.collect::<Vec<_>>())
    });
    [format!("{:?} {:?}", profile.origin, profile.events)]
        .into_iter()
        .chain(samples)
        .chain(timeline_of(profile))
        .collect()
}

pub(crate) fn recording(profile: &Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&Selected::whole(profile), &mut bytes).unwrap();
    bytes
}

fn read_file(bytes: &[u8]) -> Result<Loaded, formats::ReadError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    formats::read(file.path())
}

fn assert_same(found: &Profile, expected: &Profile) {
    let (found, expected) = (spelled_out(found), spelled_out(expected));
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());
}

#[test]
fn everything_in_the_model_comes_back() {
    let mut with_application = varied_with_context();
    with_application.origin.application = Some(vec!["shop".into(), String::new()]);
    for profile in [varied(), with_application] {
        let loaded = read_file(&recording(&profile)).unwrap();
        assert_same(&loaded.profile, &profile);
        assert_eq!(loaded.warnings, [""; 0]);
    }
}

#[test]
fn a_recording_of_format_version_1_keeps_opening() {
    assert_same(&read_file(VERSION_1).unwrap().profile, &varied());
}

#[test]
fn a_regular_cpu_sample_takes_at_most_14_bytes() {
    let size = |samples: usize| {
        let mut profile = profile_of(&[("a/B.c", 1)]);
        profile.threads[0].os_id = 2_000_000;
        profile.samples = vec![Sample { time: Nanos(3600 * SECOND), ..profile.samples[0] }; samples];
        recording(&profile).len()
    };
    assert!(size(2000) - size(1000) <= 14 * 1000);
}

#[test]
fn wall_samples_at_even_steps_are_stored_as_one_and_come_back_apart() {
    let with = |samples: u64| {
        let mut profile = profile_of(&[("a/B.c", 1)]);
        profile.events[0].kind = EventKind::Wall;
        profile.samples =
            (0..samples).map(|step| Sample { time: Nanos(5 + step * 77), ..profile.samples[0] }).collect();
        profile
    };
    assert!(recording(&with(900)).len() < recording(&with(1)).len() + 30);
    assert_same(&read_file(&recording(&with(2500))).unwrap().profile, &with(2500));
}

#[test]
fn totals_too_large_to_repeat_are_kept_as_weights() {
    let mut profile = profile_of(&[("a/B.c", 1)]);
    (profile.events[0].interval, profile.samples[0].weight) = (1, 1 << 50);
    assert_same(&read_file(&recording(&profile)).unwrap().profile, &profile);
}

#[test]
fn an_appended_file_is_whole_each_time_and_repeats_no_constants() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut appender = Appender::new(&Selection::default(), Default::default());
    let mut profile = varied_with_context();
    let all = std::mem::take(&mut profile.samples);
    for part in [&all[..0], &all[..50], &all[50..], &all[..3]] {
        profile.samples.extend(part);
        profile.origin.duration.0 += SECOND;
        profile.events[0].coverage.dropped += 1;
        profile.threads[0].name.push('+');
        appender.append(file.as_file(), &mut &profile).unwrap();
        // Live objects come last in a file that grows.
        let mut expected = profile.clone();
        expected.samples.sort_by_key(|sample| profile.events[sample.event.index()].kind == EventKind::Live);
        assert_same(&formats::read(file.path()).unwrap().profile, &expected);
    }
    let bytes = std::fs::read(file.path()).unwrap();
    assert_eq!(bytes.windows(8).filter(|window| window == b"vfs_read").count(), 1);
}

#[test]
fn joined_recordings_add_up_in_either_order() {
    let window = |start: u64, stack| {
        let mut profile = profile_of(&[(stack, 2)]);
        (profile.origin.start, profile.origin.duration) = (Nanos(start * SECOND), Nanos(SECOND));
        profile.events[0].coverage.dropped = 3;
        recording(&profile)
    };
    let profile = read_file(&[window(11, "a/B.late"), window(10, "a/B.early")].concat()).unwrap().profile;
    assert_eq!(collapsed(&profile), "a/B.early 2\na/B.late 2\n");
    assert_eq!((profile.origin.start, profile.origin.duration), (Nanos(10 * SECOND), Nanos(2 * SECOND)));
    assert_eq!((profile.samples[0].time, profile.events[0].coverage.dropped), (Nanos(SECOND), 6));
}

#[test]
fn a_cut_file_yields_its_whole_chunks_or_the_offset() {
    let chunk = recording(&profile_of(&[("a/B.c", 2)]));
    let loaded = read_file(&[&chunk, &chunk[..chunk.len() - 9]].concat()).unwrap();
    assert_eq!(collapsed(&loaded.profile), "a/B.c 2\n");
    assert!(
        loaded.warnings[0]
            .ends_with("ends 9 bytes before its chunk does; only its whole chunks were read, 1 of 2")
    );
    assert!(read_file(&chunk[..500]).unwrap_err().to_string().contains("damaged at offset 500"));
}

#[test]
fn a_file_larger_than_the_window_reads_the_same() {
    let mut profile = profile_of(&[("a/B.c:1;a/B.c:2;a/B.c:3", 1)]);
    let frames: Vec<_> = profile.frames.iter().map(|(frame, _)| frame).collect();
    for number in 0..300usize {
        let path =
            (0..1000 + number).map(|depth| frames[if depth < 990 { 0 } else { number * depth / 7 % 3 }]);
        let stack = profile.stacks.intern(path);
        profile.samples.push(Sample { stack, ..profile.samples[0] });
    }
    let bytes = recording(&profile);
    assert!(bytes.len() > 1 << 20);
    assert_same(&read_file(&bytes).unwrap().profile, &profile);
}

proptest! {
    #![proptest_config(formats::tests::seeded())]

    #[test]
    fn any_call_tree_comes_back(paths in prop::collection::vec(prop::collection::vec(0..6usize, 0..6), 1..30)) {
        const NAMES: [&str; 6] = ["a/B.c:1", "a/B.c:129", "a/B.c:16385", "a/B.d:1", "read", "[truncated]"];
        let texts: Vec<String> = paths.iter().map(|path| path.iter().map(|&at| NAMES[at].to_owned() + ";").collect()).collect();
        let profile = profile_of(&texts.iter().map(|text| (text.as_str(), 1)).collect::<Vec<_>>());
        assert_same(&formats::from_stream(&mut &recording(&profile)[..], None).unwrap().profile, &profile);
    }
}
