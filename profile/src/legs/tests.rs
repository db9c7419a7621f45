use super::*;
use crate::model::{Coverage, EventKind, Origin};
use crate::wire::{Batch, SampleRecord};

const SECOND: u64 = 1_000_000_000;

fn header(start: u64, seconds: u64, events: &[(EventKind, u64)]) -> Header {
    let event = |&(kind, interval)| {
        let notes = vec![format!("It missed {seconds} threads."), "It sees no kernel.".into()];
        Event {
            interval,
            coverage: Coverage { dropped: 1, notes, ..Coverage::default() },
            ..Event::of_kind(kind)
        }
    };
    let origin =
        Origin { start: Nanos(start * SECOND), duration: Nanos(seconds * SECOND), ..Origin::default() };
    Header { origin, events: events.iter().map(event).collect(), ..Header::default() }
}

/// Adds a leg with one sample of each event, a second after its start, whose weight is the interval.
fn with_leg(earlier: Option<&Legs>, leg: Header) -> Legs {
    let resumed = earlier.map(|legs| legs.resume(&leg));
    let sample = |(event, it): (u32, &Event)| SampleRecord {
        event,
        time: SECOND,
        weight: it.interval,
        ..Default::default()
    };
    let batch = Batch { samples: (0..).zip(&leg.events).map(sample).collect(), ..Batch::default() };
    let mut part = PartWriter::default();
    part.add(batch.shifted(resumed.as_ref().map_or(Nanos(0), Resumed::offset)));
    let mut legs = resumed.map_or(Legs::new(leg.clone()), |it| it.stop(leg));
    legs.parts.push(part.finish());
    legs
}

fn samples(legs: &Legs) -> Vec<(EventKind, u64, u64)> {
    let (events, mut found) = (legs.header().events, Vec::new());
    for part in &legs.parts {
        let describe = |it: &SampleRecord| (events[it.event as usize].kind, it.time / SECOND, it.weight);
        let read = part.read(|batch| {
            found.extend(batch.samples.iter().map(describe));
            Ok(())
        });
        read.unwrap();
    }
    found
}

#[test]
fn legs_keep_their_times_and_weights_as_the_events_change() {
    use EventKind::{Alloc, Cpu, Live, Wall};
    let first = with_leg(None, header(100, 2, &[(Cpu, 10), (Live, 5), (Alloc, 7)]));
    let second = with_leg(Some(&first), header(110, 3, &[(Wall, 50), (Cpu, 2)]));
    assert!(samples(&second).contains(&(Live, 1, 5)));
    // The calendar has been set back before this one.
    let third = with_leg(Some(&second), header(90, 4, &[(Live, 6), (Cpu, 10)]));
    let expected = [(Cpu, 1, 10), (Alloc, 1, 7), (Wall, 11, 50), (Cpu, 11, 2), (Live, 14, 6), (Cpu, 14, 10)];
    assert_eq!(samples(&third), expected);
    let Header { origin, events, .. } = third.header();
    assert_eq!([origin.start.0, origin.duration.0], [100 * SECOND, 17 * SECOND]);
    let figures =
        |it: &Event| (it.kind, it.interval, it.coverage.recorded.unwrap().0 / SECOND, it.coverage.dropped);
    let expected = [(Live, 6, 4, 1), (Cpu, 2, 9, 3), (Wall, 50, 3, 1), (Alloc, 7, 2, 1)];
    assert_eq!(events.iter().map(figures).collect::<Vec<_>>(), expected);
    let notes = &events[1].coverage.notes;
    assert!(notes[0].contains("resumed 2 times"), "{notes:?}");
    assert_eq!(notes[1..], ["It missed 4 threads. That is since the last resume.", "It sees no kernel."]);
}
