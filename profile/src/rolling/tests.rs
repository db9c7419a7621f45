//! Rings of made-up slices.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::assemble::Assembler;
use crate::model::{Event, EventId, EventKind, Incident, Origin, Profile};
use crate::symbols::TargetFiles;
use crate::wire::{Batch, Header, Record, SampleRecord, ThreadRecord};

const EPOCH: u64 = 1 << 60;
const CPU: u32 = 0;
const LIVE: u32 = 1;

fn ring(last: u64, memory_limit: usize) -> Ring {
    Ring::new(&Rolling { last: Duration::from_nanos(last), conditions: Vec::new(), memory_limit })
}

fn header(offset: u64, length: u64) -> Header {
    let mut events = [EventKind::Cpu, EventKind::Live].map(Event::of_kind).to_vec();
    events[0].coverage.used_cpu = Some(Nanos(length));
    events[0].coverage.notes = vec!["No kernel frames.".into(), format!("It took {offset} ms.")];
    let origin = Origin { start: Nanos(EPOCH + offset), duration: Nanos(length), ..Origin::default() };
    Header { origin, events, offset: Nanos(offset), ..Header::default() }
}

fn samples(event: u32, times: impl Iterator<Item = u64>) -> Batch {
    let sample = |time| SampleRecord { event, time, weight: 1, count: 1, ..SampleRecord::default() };
    Batch { samples: times.map(sample).collect(), ..Batch::default() }
}

/// Adds complete slices with a sample in each nanosecond, and an object from each that stays alive. Gives their end.
fn record(ring: &mut Ring, lengths: &[u64]) -> u64 {
    lengths.iter().fold(0, |offset, &length| {
        let end = offset + length;
        ring.apply(Record::Header(header(offset, 0)));
        ring.apply(Record::Batch(Batch {
            threads: vec![ThreadRecord::default()],
            ..samples(CPU, offset..end)
        }));
        ring.apply(Record::Header(header(offset, length)));
        for known in [offset, end] {
            ring.apply(Record::Batch(Batch { retracted_events: vec![LIVE], ..samples(LIVE, 0..known) }));
        }
        ring.apply(Record::WindowEnd);
        end
    })
}

fn assemble(recent: Option<Recent>) -> Profile {
    recent.unwrap().assemble(&mut Assembler::new(TargetFiles::own())).unwrap()
}

fn times(profile: &Profile, event: u32) -> Vec<u64> {
    profile.samples_of(EventId(event as u16)).map(|sample| sample.time.0).collect()
}

#[test]
fn an_incident_is_written_once_with_its_marker_and_its_note() {
    let mut ring = ring(30, usize::MAX);
    let end = record(&mut ring, &[10; 10]);
    assert!(ring.unwritten().is_none());
    let incident = Incident { condition: "span>1ns".into(), time: Nanos(95), observed: "a took 2 ns".into() };
    let firings = Firings { fired: 1, suppressed: 2, pending: vec![incident.clone()], ..Firings::default() };
    ring.apply(Record::Header(Header { firings, ..header(end, 1) }));
    let profile = assemble(ring.take_unwritten());
    assert!(ring.unwritten().is_none());
    assert_eq!(Incident::in_profile(&profile), [Incident { time: Nanos(25), ..incident }]);
    assert_eq!(times(&profile, LIVE).len(), 30, "the last snapshot outlasts its slice");
    let notes = &profile.events[0].coverage.notes;
    assert!(notes[0].ends_with("25 ns into this profile: span>1ns: a took 2 ns."), "{notes:?}");
    assert!(notes[1].contains("suppressed 2 firings"), "{notes:?}");
    assert_eq!(notes[2..], ["No kernel frames.", "It took 90 ms. That is for 10 ns of this profile."]);
}

#[test]
fn an_incident_that_is_written_late_still_has_what_led_up_to_it() {
    let mut ring = ring(30, usize::MAX);
    let end = record(&mut ring, &[10; 10]);
    let incident = Incident { condition: "span>1ns".into(), time: Nanos(95), ..Incident::default() };
    let firings = Firings { fired: 1, pending: vec![incident], ..Firings::default() };
    ring.apply(Record::Header(Header { firings, ..header(end, 500) }));
    assert_eq!(Incident::in_profile(&assemble(ring.take_unwritten()))[0].time, Nanos(25));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..ProptestConfig::default() })]

    #[test]
    fn a_ring_gives_its_last_time_whole_or_says_what_it_kept(
        lengths in prop::collection::vec(1..20u64, 1..25),
        last in 1..200u64,
        limit in 2_000..40_000usize,
    ) {
        let mut ring = ring(last, limit);
        let end = record(&mut ring, &lengths);
        prop_assert!(ring.bytes() <= limit);
        let profile = assemble(ring.recent(Vec::new()));
        let (Nanos(kept), coverage) = (profile.origin.duration, &profile.events[0].coverage);
        prop_assert_eq!((profile.origin.start.0 + kept, coverage.used_cpu), (EPOCH + end, Some(Nanos(kept))));
        prop_assert_eq!([CPU, LIVE].map(|event| times(&profile, event)), [(); 2].map(|()| Vec::from_iter(0..kept)));
        prop_assert!(kept < last + 20);
        prop_assert_eq!(coverage.notes[0].starts_with("Only the last"), kept < last.min(end));
        prop_assert!(kept >= last.min(end) || ring.bytes() + 2_000 > limit);
    }
}
