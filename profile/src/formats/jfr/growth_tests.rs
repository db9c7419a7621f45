//! A recording that grows, as jprof reads it after every write. Other readers are in the end-to-end tests.

use std::cell::{Cell, RefCell};
use std::io;

use super::tests::{spelled_out, varied_with_context};
use super::write::write_in_chunks;
use super::{Appender, Disk, Shape, Stage, write_shaped};
use crate::fixture::{SECOND, split};
use crate::formats;
use crate::model::{EventKind, Id, JvmChunks, Nanos, Profile, Sample, TickClock};
use crate::options::{JfrOptions, Selection};
use crate::transform::{Selected, select};

const PAGE: usize = 4096;

/// A file that keeps each state in which a kill could leave it.
#[derive(Default)]
struct Replay {
    bytes: RefCell<Vec<u8>>,
    states: RefCell<Vec<Vec<u8>>>,
    /// The length at which the disk is full.
    room: Cell<Option<usize>>,
}

impl Disk for Replay {
    fn put(&self, mut bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut file, mut at) = (self.bytes.borrow_mut(), offset as usize);
        while !bytes.is_empty() {
            let (page, rest) = bytes.split_at(bytes.len().min(PAGE - at % PAGE));
            let end = file.len().max(at + page.len());
            if let Some(room) = self.room.get().filter(|&room| end > room) {
                file.resize(room, 0);
                return Err(io::ErrorKind::StorageFull.into());
            }
            file.resize(end, 0);
            file[at..][..page.len()].copy_from_slice(page);
            self.states.borrow_mut().push(file.clone());
            (bytes, at) = (rest, at + page.len());
        }
        Ok(())
    }

    fn cut(&self, length: u64) -> io::Result<()> {
        self.bytes.borrow_mut().truncate(length as usize);
        Ok(())
    }
}

fn read(bytes: &[u8]) -> Profile {
    let loaded = formats::from_stream(&mut &bytes[..], None).unwrap();
    assert_eq!(loaded.warnings, [""; 0]);
    loaded.profile
}

fn in_any_order(profile: &Profile) -> Vec<String> {
    let mut lines = spelled_out(profile);
    lines[1..].sort();
    lines
}

/// The window at each append, whole and in parts: it grows, gains parts, and its live objects come and go.
fn stages() -> Vec<(Profile, Vec<Profile>)> {
    let all = varied_with_context();
    let (live, others): (Vec<Sample>, Vec<Sample>) =
        all.samples.iter().partition(|sample| all.events[sample.event.index()].kind == EventKind::Live);
    let stage = |(number, (ends, alive)): (u64, (&[usize], std::ops::Range<usize>))| {
        let mut whole =
            Profile { samples: [&others[..ends[ends.len() - 1]], &live[alive]].concat(), ..all.clone() };
        whole.origin.duration.0 += number * SECOND;
        whole.events[0].coverage.dropped += number;
        whole.timeline.markers.truncate(number as usize);
        whole.timeline.readings.truncate(number as usize);
        let mut parts = split(&whole, &ends[..ends.len() - 1]);
        // The last part keeps its ids while it grows.
        let samples = whole.samples[ends.iter().rev().nth(1).copied().unwrap_or(0)..].to_vec();
        let timeline = if parts.len() == 1 { whole.timeline.clone() } else { Default::default() };
        *parts.last_mut().unwrap() = Profile { samples, timeline, ..whole.clone() };
        (whole, parts)
    };
    let steps: [(&[usize], _); 5] =
        [(&[0], 0..0), (&[10], 0..8), (&[30], 4..20), (&[40, 70, 80], 18..20), (&[40, 70, 120], 0..3)];
    (0..).zip(steps).map(stage).collect()
}

#[test]
fn a_kill_within_any_write_leaves_all_that_was_appended_before() {
    let (disk, mut appender, mut before) =
        (Replay::default(), Appender::new(&Selection::default(), Shape::default()), Vec::new());
    let is_live = |sample: &str| sample.contains("EventId(3)");
    for (whole, parts) in stages() {
        appender.append(&disk, &mut &parts[..]).unwrap();
        let after = in_any_order(&whole);
        assert_eq!(in_any_order(&read(&disk.bytes.borrow())), after);
        before.retain(|sample: &String| !is_live(sample));
        for state in disk.states.take() {
            let found = in_any_order(&read(&state));
            assert!(before.iter().all(|sample| found.contains(sample)));
            assert!(found[1..].iter().all(|sample| after.contains(sample) || is_live(sample)));
        }
        before = after[1..].to_vec();
    }
}

#[test]
fn a_full_disk_leaves_the_file_readable_and_loses_nothing_once_there_is_room() {
    let (disk, mut appender, mut failures) =
        (Replay::default(), Appender::new(&Selection::default(), Shape::default()), 0);
    for (whole, parts) in stages() {
        disk.room.set(Some(disk.bytes.borrow().len() + PAGE + 100));
        while appender.append(&disk, &mut &parts[..]).is_err() {
            failures += 1;
            read(&disk.bytes.borrow());
            disk.room.set(disk.room.get().map(|room| room + PAGE));
        }
        assert_eq!(in_any_order(&read(&disk.bytes.borrow())), in_any_order(&whole));
    }
    assert!(failures >= 5, "{failures}");
}

#[test]
fn no_state_of_the_file_has_a_name_that_the_selection_removes() {
    let selection = Selection {
        exclude: vec!["*Work.read".into()],
        threads: vec!["main".into()],
        ..Selection::default()
    };
    let (disk, mut appender) = (Replay::default(), Appender::new(&selection, Shape::default()));
    for (mut whole, parts) in stages() {
        appender.append(&disk, &mut &parts[..]).unwrap();
        select(&mut whole, &selection);
        assert_eq!(in_any_order(&read(&disk.bytes.borrow())), in_any_order(&whole));
    }
    let has =
        |name: &str| disk.states.borrow().iter().any(|state| String::from_utf8_lossy(state).contains(name));
    assert!(has("spin") && !has("vfs_read") && !has("GC Thread"));
}

#[test]
fn a_full_chunk_is_followed_by_another() {
    let (mut profile, mut written) = (varied_with_context(), Vec::new());
    profile.samples[0].weight *= 30_000;
    let mut shape = Shape::default();
    shape.full = 100_000;
    write_in_chunks(&Selected::whole(&profile), shape, &mut written).unwrap();
    let (disk, mut appender) =
        (tempfile::NamedTempFile::new().unwrap(), Appender::new(&Selection::default(), shape));
    appender.append(disk.as_file(), &mut &profile).unwrap();
    for bytes in [written, std::fs::read(disk.path()).unwrap()] {
        assert!(u64::from_be_bytes(bytes[8..16].try_into().unwrap()) < bytes.len() as u64);
        assert_eq!(in_any_order(&read(&bytes)), in_any_order(&profile));
    }
}

#[test]
fn a_flushed_chunk_never_changes_and_the_coverage_counts_once() {
    let (disk, mut appender) =
        (Replay::default(), Appender::in_place(&Selection::default(), Shape::default(), 0));
    let (stages, mut finished) = (stages(), Vec::new());
    for (number, (_, parts)) in stages.iter().enumerate() {
        let stage = [Stage::Growing, Stage::Flushed, Stage::Flushed, Stage::Growing, Stage::Complete][number];
        appender.append_at(&disk, &mut &parts[..], stage).unwrap();
        assert!(disk.states.take().iter().all(|state| state.starts_with(&finished)));
        if stage != Stage::Growing {
            finished.clone_from(&disk.bytes.borrow());
        }
    }
    assert_eq!(in_any_order(&read(&finished)), in_any_order(&stages[4].0));
}

#[test]
fn times_come_back_from_another_clock_and_from_chunks_of_limited_age() {
    let profile = varied_with_context();
    let options =
        JfrOptions { chunk_time: Some(Nanos(profile.origin.duration.0 / 8).into()), ..JfrOptions::default() };
    let clock = TickClock {
        time: Nanos(profile.origin.start.0 + 7),
        ticks: 1 << 40,
        ticks_per_second: 2_900_000_000,
    };
    let (shape, mut written, disk) =
        (Shape::new(&options).beside(Some(clock)), Vec::new(), Replay::default());
    write_in_chunks(&Selected::whole(&profile), shape, &mut written).unwrap();
    Appender::new(&Selection::default(), shape).append(&disk, &mut &profile).unwrap();
    for bytes in [written, disk.bytes.take()] {
        assert_eq!(bytes[56..64], clock.ticks_per_second.to_be_bytes());
        assert_eq!(in_any_order(&read(&bytes)), in_any_order(&profile));
    }
}

#[test]
fn a_kill_or_a_full_disk_while_anothers_chunk_is_added_leaves_a_whole_file() {
    let (profile, mut other) = (varied_with_context(), Vec::new());
    write_shaped(&Selected::whole(&profile), (&JfrOptions::default(), &JvmChunks::default()), &mut other)
        .unwrap();
    let (mut chunks, mut added) = (JvmChunks::default(), 0);
    // The second is cut short, as when a launcher has not had all of it.
    chunks.extend(&[&other[..], &other[..other.len() / 2]].concat());
    let (disk, mut appender) =
        (Replay::default(), Appender::in_place(&Selection::default(), Shape::default(), 0));
    appender.append_at(&disk, &mut &profile, Stage::Complete).unwrap();
    let (_, before, once) = (disk.states.take(), disk.bytes.borrow().clone(), profile.samples.len());
    disk.room.set(Some(before.len() + PAGE + 100));
    assert!(appender.add_jvm_chunks(&disk, &profile.origin, &chunks, &mut added).is_err());
    assert!(*disk.bytes.borrow() == before && added == 0);
    disk.room.set(None);
    appender.add_jvm_chunks(&disk, &profile.origin, &chunks, &mut added).unwrap();
    let counts: Vec<usize> = disk.states.take().iter().map(|state| read(state).samples.len()).collect();
    assert_eq!(counts, [vec![once; counts.len() - 1], vec![2 * once]].concat());
    assert_eq!(added, other.len() as u64);
}

proptest::proptest! {
    #![proptest_config(proptest::prelude::ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 64,
        ..Default::default()
    })]

    #[test]
    fn any_damage_to_the_jvms_chunks_is_an_error_or_is_left_out(at in 0..400usize, byte: u8, cut in 0..2usize) {
        let (mut bytes, mut chunks) = (Vec::new(), JvmChunks::default());
        let profile = varied_with_context();
        super::write(&Selected::whole(&profile), &mut bytes).unwrap();
        bytes[at % if cut == 0 { 68 } else { 400 }] = byte;
        chunks.extend(&bytes);
        write_shaped(&Selected::whole(&profile), (&JfrOptions::default(), &chunks), &mut io::sink()).unwrap();
        let (from, to, mut copy) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap(), super::JvmCopy::default());
        from.put(&bytes, 0).unwrap();
        let _ = copy.add(&from, &to, &["jdk.ExecutionSample"]);
        assert!(copy.length <= bytes.len() as u64);
    }
}
