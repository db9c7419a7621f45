//! The JDK's types for the JVM's story, written and read. Real recordings and readers are in the end-to-end tests.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::Appender;
use super::tests::{recording, spelled_out};
use crate::fixture::{SECOND, add_readings, add_stall, profile_of};
use crate::formats::{self, Loaded};
use crate::model::{
    Event, EventKind, JvmCounter, LabelSet, Marker, MarkerValue, Nanos, Profile, Sample, Stall, StallTotal,
    ThreadId, ThreadState, blame, code_cache_full,
};
use crate::options::Selection;
use crate::transform::Selected;

const MILLISECOND: u64 = SECOND / 1000;

fn several(count: u64, total: u64, longest: u64) -> StallTotal {
    StallTotal { count, total: Nanos(total * MILLISECOND), longest: Nanos(longest * MILLISECOND) }
}

/// Three seconds with each kind of stall and counter. Some markers stand for several stalls, and one for none.
pub(crate) fn with_story() -> Profile {
    let mut profile = profile_of(&[("a/B.c", 1)]);
    profile.origin.duration = Nanos(3 * SECOND);
    let at = |from: u64, to: u64| from * MILLISECOND..to * MILLISECOND;
    let pause = add_stall(&mut profile, Stall::Gc, at(102, 110), several(1, 8, 8));
    pause.name = "Pause Young".into();
    pause.values.push(MarkerValue::Text("Allocation Failure".into()));
    pause.values.extend([900, 300].map(MarkerValue::Number));
    add_stall(&mut profile, Stall::Gc, at(1000, 1100), several(7, 30, 9));
    add_stall(&mut profile, Stall::TimeToSafepoint, at(100, 102), several(1, 2, 2));
    add_stall(&mut profile, Stall::Safepoint, at(100, 111), several(1, 11, 11));
    add_stall(&mut profile, Stall::Safepoint, at(1000, 1100), several(9, 40, 10));
    add_stall(&mut profile, Stall::TimeToSafepoint, at(1000, 1100), several(9, 3, 1));
    add_stall(&mut profile, Stall::Allocation, at(500, 520), several(1, 20, 20)).thread = Some(ThreadId(0));
    add_stall(&mut profile, Stall::Throttled, at(0, 1000), several(6, 300, 50));
    add_stall(&mut profile, Stall::Throttled, at(2000, 3000), several(2, 100, 50));
    add_stall(&mut profile, Stall::RunQueue, at(0, 0), StallTotal::default());
    let schema = profile.timeline.schemas.intern(code_cache_full());
    profile.timeline.markers.push(Marker { schema, start: Nanos(SECOND), ..Marker::default() });
    for counter in JvmCounter::ALL {
        add_readings(&mut profile, counter, |second| match counter {
            JvmCounter::CpuLimit => SECOND / 2,
            JvmCounter::CpuPeriods => 700 + 10 * second,
            JvmCounter::CodeCacheLimit | JvmCounter::HeapCommitted | JvmCounter::HeapMax => 1 << 30,
            _ => (5 + second) * MILLISECOND,
        });
    }
    profile
}

/// A recording of jprof's in which only the standard types are known, as they are to any other reader.
pub(crate) fn as_foreign(mut recording: Vec<u8>) -> Vec<u8> {
    let own: Vec<usize> = memchr::memmem::find_iter(&recording, b"jprof.").collect();
    own.into_iter().for_each(|at| recording[at] = b'x');
    recording
}

fn read(bytes: &[u8]) -> Loaded {
    formats::from_stream(&mut &bytes[..], None).unwrap()
}

fn totals(profile: &Profile) -> BTreeMap<Stall, StallTotal> {
    Selected::whole(profile).stalls.totals
}

fn values(profile: &Profile, counter: JvmCounter) -> Vec<u64> {
    let timeline = &profile.timeline;
    let readings = timeline.readings.iter().filter(|it| timeline.counters[it.counter].name == counter.name());
    readings.map(|reading| reading.value).collect()
}

#[test]
fn the_story_comes_back_once() {
    assert_eq!(spelled_out(&read(&recording(&with_story())).profile), spelled_out(&with_story()));
}

#[test]
fn the_standard_types_alone_have_the_counts_the_totals_and_the_longest() {
    let (written, found) = (with_story(), read(&as_foreign(recording(&with_story()))).profile);
    let mut expected = totals(&written);
    expected.remove(&Stall::RunQueue);
    assert_eq!(totals(&found), expected);
    let sums = Selected::whole(&found).stalls;
    assert_eq!((sums.causes[&Stall::Gc]["Allocation Failure"].count, sums.code_cache_full), (1, 1));
    assert_eq!(values(&found, JvmCounter::CpuLimit), [SECOND / 2]);
    assert_eq!(values(&found, JvmCounter::CpuPeriods), [0, 10, 20, 30]);
    for counter in [JvmCounter::Compilations, JvmCounter::CompilationTime] {
        assert_eq!(values(&found, counter), values(&written, counter));
    }
    assert_eq!(values(&found, JvmCounter::HeapUsed)[..3], [5 * MILLISECOND, 900, 300]);
    assert_eq!(values(&found, JvmCounter::CodeCacheLimit), [0; 0], "jprof does not know its addresses");
}

#[test]
fn safepoints_that_were_added_up_apart_from_their_waits_each_get_one() {
    let mut profile = profile_of(&[("a/B.c", 1)]);
    add_stall(&mut profile, Stall::Safepoint, 0..SECOND, several(3, 30, 20));
    add_stall(&mut profile, Stall::Safepoint, 5..SECOND, several(4, 40, 10));
    add_stall(&mut profile, Stall::TimeToSafepoint, 0..SECOND, several(7, 5, 2));
    assert_eq!(totals(&read(&as_foreign(recording(&profile))).profile), totals(&profile));
}

#[test]
fn a_file_that_grows_has_the_same_standard_events() {
    let (file, mut appender) =
        (tempfile::NamedTempFile::new().unwrap(), Appender::new(&Selection::default(), Default::default()));
    let (whole, mut profile) = (with_story(), with_story());
    (profile.timeline.markers, profile.timeline.readings) = Default::default();
    for second in 0..=3 {
        let is_due = |time: Nanos| time.0.div_ceil(SECOND) == second;
        profile.timeline.markers.extend(whole.timeline.markers.iter().filter(|it| is_due(it.end())).cloned());
        profile.timeline.readings.extend(whole.timeline.readings.iter().filter(|it| is_due(it.time)));
        appender.append(file.as_file(), &mut &profile).unwrap();
    }
    let [grown, at_once] = [std::fs::read(file.path()).unwrap(), recording(&whole)].map(as_foreign);
    assert_eq!(totals(&read(&grown).profile), totals(&read(&at_once).profile));
}

#[test]
fn a_recording_without_samples_has_its_story_and_a_warning() {
    let loaded = read(&as_foreign(recording(&Profile { samples: Vec::new(), ..with_story() })));
    assert_eq!(totals(&loaded.profile)[&Stall::Gc], several(8, 38, 9));
    assert!(loaded.warnings[0].starts_with("it has no samples"), "{:?}", loaded.warnings);
}

#[test]
fn every_state_comes_back_and_other_readers_see_the_broader_one() {
    let mut profile = profile_of(&[("a/B.c", 1)]);
    let (first, labels) =
        (profile.samples[0], LabelSet::new([(blame::HOLDER, "a.B.slow"), (blame::WAITER, "a.B.c")]));
    let labels = profile.label_sets.intern(labels);
    profile.events = [EventKind::Wall, EventKind::Holder, EventKind::Ttsp].map(Event::of_kind).into();
    profile.samples.clear();
    for (event, weight) in profile.each_event().map(|(id, event)| (id, event.interval)).collect::<Vec<_>>() {
        for labels in [first.labels, labels] {
            profile.samples.extend(ThreadState::ALL.map(|state| Sample {
                event,
                weight,
                state,
                labels,
                ..first
            }));
        }
    }
    assert_eq!(spelled_out(&read(&recording(&profile)).profile), spelled_out(&profile));
    let seen: Vec<_> =
        read(&as_foreign(recording(&profile))).profile.samples.iter().map(|it| it.state).collect();
    assert_eq!(seen, [ThreadState::ALL.map(ThreadState::broader); 2].concat());
}

fn any_amount() -> impl Strategy<Value = u64> {
    prop_oneof![0..300u64, 0..SECOND, Just(u64::MAX), any::<u64>()]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..formats::tests::seeded() })]

    #[test]
    fn any_stalls_are_written_and_come_back(
        stalls in prop::collection::vec((0..Stall::ALL.len(), 0..SECOND, 0..SECOND, [any_amount(), any_amount(), any_amount()]), 1..6),
    ) {
        let mut profile = with_story();
        for (kind, start, duration, [count, total, longest]) in stalls {
            let total = StallTotal { count, total: Nanos(total), longest: Nanos(longest) };
            add_stall(&mut profile, Stall::ALL[kind], start..start + duration, total);
        }
        let bytes = recording(&profile);
        prop_assert_eq!(spelled_out(&read(&bytes).profile), spelled_out(&profile));
        let (written, found) = (totals(&profile)[&Stall::Gc], totals(&read(&as_foreign(bytes)).profile)[&Stall::Gc]);
        prop_assert!(written.total == found.total || written.total.0 > i64::MAX as u64);
    }
}
