//! Feeds the assembler records as an agent would, and as a damaged one might.

use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::fixture::{collapsed, timeline_of};
use crate::model::{Counter, Event, Function, LabelSet, MarkerSchema, Origin};
use crate::wire::{DefinitionRecord, LibraryRecord, MarkerRecord, ReadingRecord};

fn header() -> Record {
    let event = Event { name: "cpu".into(), interval: 1, ..Event::default() };
    Record::Header(Header {
        origin: Origin { pid: 7, ..Origin::default() },
        events: vec![event],
        ..Header::default()
    })
}

fn sample(stack: u32) -> SampleRecord {
    SampleRecord { stack, weight: 1, count: 1, ..SampleRecord::default() }
}

/// One sample of `A.run`, which calls the code at 0x1000, which calls a library that has no file.
fn first_batch(library: &str) -> Record {
    let frame =
        |place: Place, address| FrameRecord { place: place.into(), address, ..FrameRecord::default() };
    Record::Batch(Batch {
        functions: vec![Function { class: "A".into(), ..Function::named("run") }.into()],
        libraries: vec![LibraryRecord { path: library.into(), ..LibraryRecord::default() }],
        frames: vec![frame(Place::Function, 0), frame(Place::Generated, 0x1000), frame(Place::Library, 0x20)],
        stack_callers: vec![1, 1, 1],
        stack_frames: vec![0, 1, 2],
        threads: vec![ThreadRecord::default()],
        samples: vec![sample(3)],
        ..Batch::default()
    })
}

fn another_sample() -> Record {
    Record::Batch(Batch { samples: vec![sample(3)], ..Batch::default() })
}

#[test]
fn a_late_line_names_earlier_samples_and_a_reused_address_does_not_rename_them() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("tmp")).unwrap();
    let mut assembler = Assembler::new(TargetFiles::under(root.path()));
    assembler.apply(header()).unwrap();
    assembler.apply(first_batch("/lib/libx.so")).unwrap();
    assert_eq!(collapsed(assembler.profile()), "A.run;[unknown code];[libx.so] 1\n");

    let mut map = std::fs::File::create(root.path().join("tmp/perf-7.map")).unwrap();
    writeln!(map, "1000 10 first").unwrap();
    assembler.apply(another_sample()).unwrap();
    writeln!(map, "1000 10 second").unwrap();
    assembler.apply(another_sample()).unwrap();
    assert_eq!(collapsed(&assembler.take()), "A.run;first;[libx.so] 2\nA.run;second;[libx.so] 1\n");
}

#[test]
fn a_retraction_removes_one_events_samples_and_leaves_the_others_to_be_named() {
    let root = tempfile::tempdir().unwrap();
    let mut assembler = Assembler::new(TargetFiles::own().with_perf_map(Some(root.path().join("map"))));
    let Record::Header(mut two_events) = header() else { unreachable!() };
    two_events.events.push(Event::default());
    let live = || SampleRecord { event: 1, ..sample(3) };
    let batches = [(vec![], vec![live(), live(), sample(3), live()]), (vec![1], vec![live()])]
        .map(|(retracted_events, samples)| Batch { retracted_events, samples, ..Batch::default() });
    for record in
        [Record::Header(two_events), first_batch("/x")].into_iter().chain(batches.map(Record::Batch))
    {
        assembler.apply(record).unwrap();
    }
    std::fs::write(root.path().join("map"), "1000 10 late\n").unwrap();
    let profile = assembler.take();
    assert_eq!((collapsed(&profile).as_str(), profile.samples.len()), ("A.run;late;[x] 2\n", 3));
}

#[test]
fn a_thread_that_reset_tables_define_again_keeps_its_entry() {
    let thread =
        |number, name: &str| ThreadRecord { number, name: name.into(), os_id: 5, ..ThreadRecord::default() };
    let samples = [1, 2, 3].map(|thread| SampleRecord { thread, ..sample(3) }).into();
    let renewed =
        Batch { threads: vec![thread(1, "a"), thread(2, "b"), thread(3, "a")], samples, ..Batch::default() };
    let mut assembler = Assembler::new(TargetFiles::own());
    for record in [header(), first_batch("/x"), Record::Batch(renewed)] {
        assembler.apply(record).unwrap();
    }
    let profile = assembler.take();
    let threads: Vec<u32> = profile.samples.iter().map(|sample| sample.thread.0).collect();
    assert_eq!((threads, profile.threads.len()), (vec![0, 1, 2, 1], 3));
}

#[test]
fn what_could_not_be_read_is_noted() {
    let mut assembler = Assembler::new(TargetFiles::own().with_perf_map(Some("/no/such.map".into())));
    for record in [header(), first_batch("/no/such/libx.so"), header()] {
        assembler.apply(record).unwrap();
    }
    let notes = assembler.take().events.remove(0).coverage.notes;
    assert!(notes[0].contains("libx.so") && notes[1].contains("/no/such.map"), "{notes:?}");
}

#[test]
fn nothing_grows_over_many_windows_that_each_load_a_new_library() {
    let mut assembler = Assembler::new(TargetFiles::own());
    for window in 0..500 {
        assembler.apply(header()).unwrap();
        assembler.apply(first_batch(&format!("/no/such/lib{window}.so"))).unwrap();
        let profile = assembler.take();
        assert_eq!(collapsed(&profile), format!("A.run;[unknown code];[lib{window}.so] 1\n"));
        assert_eq!((profile.functions.len(), profile.threads.len()), (3, 1));
        assert!(assembler.symbolizer.library_count() <= 8);
    }
}

fn any_record() -> impl Strategy<Value = Record> {
    let number = || prop_oneof![9 => 0..3u32, 1 => any::<u32>()];
    let frames = prop::collection::vec(
        (prop_oneof![Just(0), Just(1), Just(3), Just(9)], number(), any::<i32>()),
        0..3,
    );
    let triples = || prop::collection::vec((number(), number(), number()), 0..3);
    let batch = (frames, triples(), triples(), triples(), number()).prop_map(
        |(frames, stacks, samples, markers, thread)| Batch {
            frames: Vec::from_iter(frames.into_iter().map(|(place, owner, kind)| FrameRecord {
                place,
                owner,
                kind,
                ..Default::default()
            })),
            stack_callers: stacks.iter().map(|stack| stack.0).collect(),
            stack_frames: stacks.iter().map(|stack| stack.1).collect(),
            threads: vec![ThreadRecord { number: thread, ..ThreadRecord::default() }],
            samples: Vec::from_iter(samples.into_iter().map(|(event, thread, stack)| SampleRecord {
                event,
                thread,
                attributes: vec![stack.into(); event as usize % 3],
                ..sample(stack)
            })),
            label_sets: vec![(&LabelSet::new([("key", "value")])).into()],
            schemas: vec![DefinitionRecord::of(&MarkerSchema::default())],
            counters: vec![DefinitionRecord::of(&Counter::default())],
            markers: Vec::from_iter(markers.iter().map(|&(schema, thread, labels)| MarkerRecord {
                schema,
                thread: thread.checked_sub(1),
                labels,
                ..MarkerRecord::default()
            })),
            readings: Vec::from_iter(markers.iter().map(|it| ReadingRecord {
                counter: it.0,
                time: 0,
                value: 0,
            })),
            ..Batch::default()
        },
    );
    prop_oneof![8 => batch.prop_map(Record::Batch), 1 => Just(header()), 1 => Just(Record::Header(Header::default()))]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_records_leave_a_profile_whose_ids_are_all_defined(records in prop::collection::vec(any_record(), 0..12)) {
        let mut assembler = Assembler::new(TargetFiles::own());
        for record in [header(), first_batch("/no/such/libx.so")].into_iter().chain(records) {
            let _ = assembler.apply(record);
        }
        let profile = assembler.take();
        prop_assert_eq!(timeline_of(&profile).len(), profile.timeline.markers.len() + profile.timeline.readings.len());
        for sample in &profile.samples {
            prop_assert!(sample.labels.index() < profile.label_sets.id_limit());
            prop_assert!(sample.event.index() < profile.events.len() && sample.thread.index() < profile.threads.len());
            prop_assert!(profile.stacks.leaf_first(sample.stack).all(|frame| !profile.function_of(frame).name.is_empty()));
        }
    }
}
