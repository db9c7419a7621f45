//! Records arrive whole, and handlers spread over as many rings as they need.

use std::collections::BTreeSet;

use super::queue::{CROWDED, WINDOW};
use super::*;
use crate::record::Reader;

const EVENT: EventIndex = EventIndex(3);

fn rings(count: usize) -> Rings<'static> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping that is never unmapped, and all zeros is an empty ring.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), count * size_of::<Ring>(), access, flags, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        Rings::new(std::slice::from_raw_parts(start.cast(), count))
    }
}

/// Takes a sample on each processor while those before it are still taking theirs, and gives the ring of each.
fn sample_at_once(rings: &Rings, processors: &[usize]) -> Vec<usize> {
    let Some((&first, rest)) = processors.split_first() else { return Vec::new() };
    let mut chosen = Vec::new();
    assert!(rings.produce(first, EVENT, |_, workspace| {
        chosen.push(workspace.ring);
        chosen.extend(sample_at_once(rings, rest));
    }));
    chosen
}

#[test]
fn records_arrive_whole_and_in_order_from_competing_producers() {
    let rings = &rings(1);
    std::thread::scope(|scope| {
        for producer in 0..3 {
            scope.spawn(move || {
                for serial in 0..2000 {
                    let fill = |writer: &mut Writer, _: &mut Workspace| {
                        writer.push(producer);
                        (0..serial % 100 + 1).for_each(|_| writer.push(serial));
                    };
                    while !rings.produce(producer as usize, EVENT, fill) {
                        std::thread::yield_now();
                    }
                }
            });
        }
        let mut next = [0; 3];
        while next != [2000; 3] {
            let mut words = Vec::new();
            rings.in_use().iter().for_each(|ring| ring.consume(&mut words));
            let mut reader = Reader(&words);
            while let Some([producer, rest @ ..]) = reader.counted() {
                let serial = &mut next[*producer as usize];
                assert_eq!(rest, vec![*serial; *serial as usize % 100 + 1]);
                *serial += 1;
            }
            std::thread::yield_now();
        }
    });
}

#[test]
fn a_record_that_does_not_fit_is_counted_and_spoils_no_other() {
    let (rings, mut words) = (rings(1), Vec::new());
    assert!(rings.produce(0, EVENT, |writer, _| writer.push_bytes(b"nine byte")));
    assert!(!rings.produce(0, EVENT, |writer, _| (0..CAPACITY).for_each(|_| writer.push(7))));
    rings.in_use()[0].consume(&mut words);
    let mut reader = Reader(&words);
    assert!(Reader(reader.counted().unwrap()).bytes().unwrap().eq(*b"nine byte"));
    assert!(reader.0.is_empty());
    assert_eq!([EventIndex(0), EVENT, EVENT].map(|event| rings.take_dropped(event)), [0, 1, 0]);
}

#[test]
fn a_full_ring_is_passed_over_until_all_are_full() {
    let rings = rings(2);
    let fill_half = || rings.produce(0, EVENT, |writer, _| (0..CAPACITY / 2).for_each(|_| writer.push(7)));
    assert_eq!([fill_half(), fill_half(), fill_half()], [true, true, false]);
    assert_eq!((rings.in_use().len(), rings.take_dropped(EVENT)), (2, 1));
}

#[test]
fn processors_that_seldom_meet_share_one_ring() {
    let rings = rings(count_for(128));
    for round in 0..4 * WINDOW as usize {
        rings.in_use().iter().for_each(|ring| ring.consume(&mut Vec::new()));
        assert_eq!(sample_at_once(&rings, &[round % 128]), [0]);
        if round % (2 * WINDOW / CROWDED) as usize == 0 {
            assert_eq!(sample_at_once(&rings, &[5, 6]), [0, 1]);
        }
    }
    assert_eq!(rings.in_use().len(), 2);
}

#[test]
fn handlers_that_preempt_each_other_on_one_processor_add_no_homes() {
    let rings = rings(count_for(128));
    (0..WINDOW).for_each(|_| assert_eq!(sample_at_once(&rings, &[9, 9]), [0, 1]));
}

#[test]
fn processors_that_keep_meeting_each_get_a_ring_and_keep_it() {
    for count in [2, 8, MAX_HOMES] {
        let (rings, processors) = (rings(count_for(count)), Vec::from_iter((0..count).rev()));
        for _ in 0..WINDOW {
            assert_eq!(BTreeSet::from_iter(sample_at_once(&rings, &processors)).len(), count);
        }
        assert_eq!(sample_at_once(&rings, &processors), processors);
        processors.iter().for_each(|&alone| assert_eq!(sample_at_once(&rings, &[alone]), [alone]));
        assert_eq!(rings.in_use().len(), count);
    }
}

#[test]
fn on_128_processors_all_handlers_find_a_ring_and_only_the_homes_are_used_between_bursts() {
    let (rings, processors) = (rings(count_for(128)), Vec::from_iter(0..128));
    for _ in 0..WINDOW {
        assert_eq!(BTreeSet::from_iter(sample_at_once(&rings, &processors)).len(), 128);
    }
    for processor in processors {
        assert_eq!(sample_at_once(&rings, &[processor]), [processor % MAX_HOMES]);
    }
}
